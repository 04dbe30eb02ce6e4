"""The smallest values that differ between two versions of a block."""

import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

from msgspec import Struct
from xxhash import xxh3_64_hexdigest

from replay.analysis.diffing.texts import Detail, Difference, excerpt_of, text_differences
from replay.model.blocks import is_ciphertext
from replay.model.jsontext import Json, dumps
from replay.model.location import JsonPath, step_text
from replay.regex import compiled

if TYPE_CHECKING:
    from deepdiff.operator import BaseOperatorPlus

_MAX_DEPTH = 40
_DETAILS: dict[str, Detail] = {"shuffled": "items-shuffled", "added": "field-added", "removed": "field-removed"}
_BLOB = r"(?:data:(?P<type>[\w.+/-]+)(?:;[\w=-]+)*;base64,)?(?P<data>[A-Za-z0-9+/_-]{200,}+={0,2})"
_BASE64_TO_ZEROS = bytes(0 if chr(byte).isalnum() or chr(byte) in "+/_-" else 32 for byte in range(256))
_MAGIC = {
    "iVBOR": "image/png",
    "/9j/": "image/jpeg",
    "R0lGOD": "image/gif",
    "UklGR": "image/webp",
    "JVBER": "application/pdf",
}


class Leaf(Struct, frozen=True, gc=False):
    path: JsonPath
    kind: Literal["value", "added", "removed", "key-order", "shuffled"]
    before: Json
    after: Json

    def texts(self) -> tuple[str, str]:
        """Both sides as people should see them."""
        if self.kind == "key-order":
            return ", ".join(self.before), ", ".join(self.after)
        as_json = type(self.before) is not type(self.after) and self.kind == "value"
        return (
            "" if self.kind == "added" else readable(self.before, as_json=as_json),
            "" if self.kind == "removed" else readable(self.after, as_json=as_json),
        )

    def differences(self) -> list[Difference]:
        before, after = self.before, self.after
        if self.kind == "value" and type(before) is str and type(after) is str and not _has_blob(before, after):
            return text_differences(before, after)
        old, new = (re.sub(r"\n *", " ", text) for text in self.texts())
        excerpt = excerpt_of(old, new)
        if self.kind in ("key-order", "shuffled"):
            return [Difference(self.kind, _DETAILS.get(self.kind, ""), excerpt=excerpt)]
        if self.kind == "value" and self.path and is_ciphertext(str(self.path[-1])):
            return [Difference("volatile", volatile_kind="signature", excerpt=excerpt)]
        if self.kind == "value" and type(before) is str and type(after) is str:
            # Two attachments differ in their hashes, which are no volatile values.
            first = text_differences(*self.texts())[0]
            nature = "edit" if first.nature == "volatile" else first.nature
            return [Difference(nature, hidden_by=first.hidden_by, excerpt=excerpt)]
        return [Difference("edit", _DETAILS.get(self.kind, ""), excerpt=excerpt)]


def leaves(before: Json, after: Json, path: JsonPath = (), depth: int = 0) -> Iterator[Leaf]:
    """Walks what has the same shape on both sides, and gives deepdiff only what does not."""
    kind = type(before)
    if kind is not type(after) or kind not in (dict, list) or depth > _MAX_DEPTH:
        if kind is not type(after) or before != after or (kind in (dict, list) and dumps(before) != dumps(after)):
            yield Leaf(path, "value", before, after)
    elif kind is dict and before.keys() == after.keys():
        if list(before) != list(after):
            yield Leaf(path, "key-order", list(before), list(after))
        for key, value in after.items():
            yield from leaves(before[key], value, (*path, key), depth + 1)
    elif kind is list and len(before) == len(after):
        if before != after and sorted(map(dumps, before)) == sorted(map(dumps, after)):
            yield Leaf(path, "shuffled", before, after)
        else:
            for index, pair in enumerate(zip(before, after, strict=True)):
                yield from leaves(*pair, (*path, index), depth + 1)
    else:
        yield from _reshaped(before, after, path)


def readable(value: Json, *, as_json: bool = False) -> str:
    """A value as text, with base64 replaced by its type, size and hash."""
    if type(value) is not str or as_json:
        import json

        try:
            value = json.dumps(value, indent=2, ensure_ascii=False)
        except RecursionError:
            value = dumps(value).decode()
    return compiled(f"(?<![A-Za-z0-9+/_-]){_BLOB}").sub(_describe_blob, value) if _may_hold_blob(value) else value


def _may_hold_blob(text: str) -> bool:
    """Some fifty times faster than the search itself."""
    return len(text) >= 200 and b"\0" * 200 in text.encode("ascii", "ignore").translate(_BASE64_TO_ZEROS)


def _has_blob(*texts: str) -> bool:
    return any(len(text) >= 200 and (found := compiled(_BLOB).match(text)) and _is_blob(found) for text in texts)


def _is_blob(found: re.Match[str]) -> bool:
    return bool(found["type"]) or len(set(found["data"][:400])) > 8 or found["data"].startswith(tuple(_MAGIC))


def _describe_blob(found: re.Match[str]) -> str:
    if not _is_blob(found):
        return found[0]
    data = found["data"]
    kind = found["type"] or next((name for magic, name in _MAGIC.items() if data.startswith(magic)), "base64")
    return f"‹{kind}, {len(data.rstrip('=')) * 3 // 4:,} bytes, hash {xxh3_64_hexdigest(data.encode())[:8]}›"


def _reshaped(before: Json, after: Json, path: JsonPath) -> list[Leaf]:
    from deepdiff import DeepDiff

    try:
        tree = DeepDiff(
            before,
            after,
            view="tree",
            custom_operators=[_key_order_operator()],
            threshold_to_diff_deeper=0,
            ignore_private_variables=False,
        )
    except RecursionError:
        return [Leaf(path, "value", before, after)]
    found = []
    for report, levels in tree.items():
        for level in levels:
            place = (*path, *level.path(output_format="list"))
            if report == "key_order":
                found.append(Leaf(place, "key-order", *_shared_keys(level.t1, level.t2)))
            elif report.endswith("_added"):
                found.append(Leaf(place, "added", None, level.t2))
            elif report.endswith("_removed"):
                found.append(Leaf(place, "removed", level.t1, None))
            else:
                found.append(Leaf(place, "value", level.t1, level.t2))
    return sorted(found, key=lambda leaf: "".join(map(step_text, leaf.path))) or [Leaf(path, "value", before, after)]


def _shared_keys(before: Json, after: Json) -> tuple[list[str], list[str]]:
    return [key for key in before if key in after], [key for key in after if key in before]


@cache
def _key_order_operator() -> "BaseOperatorPlus":
    from deepdiff.operator import BaseOperatorPlus

    class KeyOrder(BaseOperatorPlus):
        """deepdiff ignores the order of keys, and a cache does not."""

        def match(self, level: Any) -> bool:
            return type(level.t1) is dict and type(level.t2) is dict

        def give_up_diffing(self, level: Any, diff_instance: Any) -> bool:
            old, new = _shared_keys(level.t1, level.t2)
            if old != new:
                diff_instance.custom_report_result("key_order", level)
            return False

        def normalize_value_for_hashing(self, parent: Any, obj: Any) -> Any:
            return obj

    return KeyOrder()
