"""Values as text that people can compare, with attachments named instead of spelled out."""

import json
import re

from xxhash import xxh3_64_hexdigest

from replay.model.jsontext import Json, dumps
from replay.regex import compiled

_SHORTEST_BLOB = 200  # Characters. Ids and hashes are shorter.
_FEWEST_DISTINCT = 9  # Characters. A ruler of dashes is long too, but is no base64.
_BLOB = rf"(?:data:(?P<type>[\w.+/-]+)(?:;[\w=-]+)*;base64,)?(?P<data>[A-Za-z0-9+/_-]{{{_SHORTEST_BLOB},}}+={{0,2}})"
_BASE64_TO_ZEROS = bytes(0 if chr(byte).isalnum() or chr(byte) in "+/_-" else 32 for byte in range(256))
_MAGIC = {
    "iVBOR": "image/png",
    "/9j/": "image/jpeg",
    "R0lGOD": "image/gif",
    "UklGR": "image/webp",
    "JVBER": "application/pdf",
}


def readable(value: Json, *, as_json: bool = False) -> str:
    """A value as text, with base64 replaced by its type, size and hash."""
    if type(value) is not str or as_json:
        try:
            value = json.dumps(value, indent=2, ensure_ascii=False)
        except RecursionError:
            value = dumps(value).decode()
    return compiled(f"(?<![A-Za-z0-9+/_-]){_BLOB}").sub(_describe_blob, value) if _may_hold_blob(value) else value


def _may_hold_blob(text: str) -> bool:
    """Some fifty times faster than the search itself."""
    if len(text) < _SHORTEST_BLOB:
        return False
    return b"\0" * _SHORTEST_BLOB in text.encode("ascii", "ignore").translate(_BASE64_TO_ZEROS)


def has_blob(*texts: str) -> bool:
    for text in texts:
        if len(text) >= _SHORTEST_BLOB and (found := compiled(_BLOB).match(text)) and _is_blob(found):
            return True
    return False


def _is_blob(found: re.Match[str]) -> bool:
    return (
        bool(found["type"])
        or len(set(found["data"][:400])) >= _FEWEST_DISTINCT
        or found["data"].startswith(tuple(_MAGIC))
    )


def _describe_blob(found: re.Match[str]) -> str:
    if not _is_blob(found):
        return found[0]
    data = found["data"]
    kind = found["type"] or next((name for magic, name in _MAGIC.items() if data.startswith(magic)), "base64")
    return f"‹{kind}, {len(data.rstrip('=')) * 3 // 4:,} bytes, hash {xxh3_64_hexdigest(data.encode())[:8]}›"
