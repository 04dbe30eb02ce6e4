"""The smallest values that differ between two versions of a block."""

import re
from collections.abc import Iterator
from functools import cache
from operator import ne
from typing import TYPE_CHECKING, Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from replay.analysis.blind_spots import Note
from replay.analysis.diffing.cuts import cut_between
from replay.analysis.diffing.readable import has_blob, readable
from replay.analysis.diffing.texts import Detail, Difference, excerpt_of, text_differences
from replay.model.blocks import is_ciphertext
from replay.model.jsontext import Json, dumps
from replay.model.location import JsonPath

if TYPE_CHECKING:
    from deepdiff.operator import BaseOperatorPlus

_DETAILS: dict[str, Detail] = {"shuffled": "items-shuffled", "added": "field-added", "removed": "field-removed"}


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
        if self.kind == "value" and type(before) is str and type(after) is str:
            if not has_blob(before, after):
                return text_differences(before, after)
            if (cut := cut_between(before, after)) and cut.is_loggers:
                return [Difference("unseen", hidden_by=Note.CUT_BY_LOGGER)]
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


def leaves(before: Json, after: Json, path: JsonPath = ()) -> list[Leaf]:
    """Sorted by path. Where nothing but the order of keys differs, only the first place is given."""
    if type(before) is not str:
        before, after, path = _narrowed(before, after, path)
    if type(before) is not type(after) or type(before) not in (dict, list):
        return [] if type(before) is type(after) and before == after else [Leaf(path, "value", before, after)]
    if before == after:
        return [] if list(before) == list(after) else [Leaf(path, "key-order", list(before), list(after))]
    try:
        found = sorted(_deepdiff(before, after), key=lambda leaf: [(type(step) is str, step) for step in leaf.path])
    except RecursionError:
        found = []
    return [replace(leaf, path=path + leaf.path) for leaf in found] or [Leaf(path, "value", before, after)]


def _narrowed(before: Json, after: Json, path: JsonPath) -> tuple[Json, Json, JsonPath]:
    """The smallest part that holds all differences. Most edits are of one text, and never wait for deepdiff to load."""
    while type(before) is type(after) and (steps := _steps(after)) and steps == _steps(before):
        differing = [step for step in steps if dumps(before[step]) != dumps(after[step])]
        if not differing or (len(differing) > 1 and before != after):
            break
        before, after, path = before[differing[0]], after[differing[0]], (*path, differing[0])
    return before, after, path


def _steps(value: Json) -> list[str | int]:
    return list(value) if type(value) is dict else list(range(len(value))) if type(value) is list else []


def _deepdiff(before: Json, after: Json) -> Iterator[Leaf]:
    from deepdiff import DeepDiff

    options: dict[str, Any] = {"view": "tree", "threshold_to_diff_deeper": 0, "ignore_private_variables": False}
    for report, levels in DeepDiff(before, after, custom_operators=[_as_a_cache_sees_it()], **options).items():
        for level in levels:
            path = tuple(level.path(output_format="list"))
            if report == "key-order":
                yield Leaf(path, "key-order", *_shared_keys(level.t1, level.t2))
            elif report.endswith("_added"):
                yield Leaf(path, "added", None, level.t2)
            elif report.endswith("_removed"):
                yield Leaf(path, "removed", level.t1, None)
            else:
                yield Leaf(path, "shuffled" if report == "shuffled" else "value", level.t1, level.t2)


def _shared_keys(before: Json, after: Json) -> tuple[list[str], list[str]]:
    return [key for key in before if key in after], [key for key in after if key in before]


@cache
def _as_a_cache_sees_it() -> "BaseOperatorPlus":
    from deepdiff.operator import BaseOperatorPlus

    class Operator(BaseOperatorPlus):
        """Tells of the order of keys, which deepdiff ignores, and spares it equal parts and the insides of texts."""

        def match(self, level: Any) -> bool:
            return type(level.t1) is type(level.t2)

        def give_up_diffing(self, level: Any, diff_instance: Any) -> bool:
            before, after = level.t1, level.t2
            if dumps(before) == dumps(after):
                return True
            if (
                type(before) is list
                and len(before) == len(after)
                and sorted(map(dumps, before)) == sorted(map(dumps, after))
            ):
                diff_instance.custom_report_result("shuffled", level)
                return True
            if type(before) is str or (type(before) is dict and ne(*_shared_keys(before, after))):
                diff_instance.custom_report_result("text" if type(before) is str else "key-order", level)
            return type(before) is str

        def normalize_value_for_hashing(self, parent: Any, obj: Any) -> Any:
            return obj

    return Operator()
