"""JSON in and out, and tolerant access to values whose shape a log does not guarantee."""

import json
from collections.abc import Iterable
from typing import Any

import msgspec

Json = Any
JsonObject = dict[str, Any]

_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode


def loads(data: bytes) -> Json:
    """Raises ValueError on malformed text, and RecursionError on absurd nesting."""
    try:
        return _decode(data)
    except ValueError:
        # msgspec refuses lone surrogates and NaN, and real logs hold both.
        return json.loads(data.decode(errors="surrogateescape"))


def dumps(value: Json) -> bytes:
    try:
        return _encode(value)
    except UnicodeEncodeError:
        return json.dumps(msgspec.to_builtins(value), separators=(",", ":")).encode()


def parse_or_none(text: str | bytes) -> Json:
    try:
        return loads(text if isinstance(text, bytes) else utf8(text))
    except (ValueError, RecursionError):
        return None


def utf8(text: str) -> bytes:
    """Encode JSON text. A lone surrogate becomes the escape that means the same in JSON."""
    return text.encode(errors="backslashreplace")


def as_dict(value: Json) -> JsonObject:
    return value if type(value) is dict else {}


def as_list(value: Json) -> list[Json]:
    return value if type(value) is list else []


def first_item(value: Json) -> Json:
    """Of a list. None if it is empty, or is no list."""
    return value[0] if type(value) is list and value else None


def as_text(value: Json) -> str:
    return value if type(value) is str else ""


def members(value: Json) -> Iterable[Json]:
    """The values of an object, or the items of a list. Anything else has none."""
    return value.values() if type(value) is dict else as_list(value)


def as_count(value: Json) -> int | None:
    if type(value) is int:
        return value if 0 <= value < 2**53 else None
    if type(value) is str and value.isdecimal() and len(value) < 16:  # Some loggers quote every number.
        return int(value)
    return int(value) if type(value) is float and 0 <= value < 2**53 else None


def dig(value: Json, path: str) -> Json:
    """The value at a dotted path, or None."""
    if type(value) is not dict:
        return None
    if "." not in path:
        return value.get(path)
    key, _, rest = path.partition(".")
    return dig(value[key], rest) if key in value else None
