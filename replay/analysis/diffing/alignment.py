"""Which blocks of one prompt became which blocks of another."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import compress, count
from operator import attrgetter, ne
from typing import Literal

from msgspec import Struct

from replay.analysis.diffing.sequences import common_ends, common_prefix, matching_runs
from replay.analysis.diffing.texts import overlap, text_differences
from replay.model.blocks import Block
from replay.model.jsontext import dumps
from replay.model.location import JsonPath
from replay.model.placeholders import hidden_in
from replay.model.prompt import Prompt

_MAX_COMPARISONS = 400  # Pairing texts by likeness takes quadratic time.
_SAME_TEXT = 0.5  # A text that keeps this share of another is an edit of it, and no replacement.
_CLOCK_DRIFT = 8  # Two ways to write a time differ in length by less, so other texts are not worth a diff.
_SHORTEST_VERSION = 8  # "hi" and "thanks" are part of too many other texts.
_IDENT = attrgetter("ident")


class Change(Struct, frozen=True, gc=False):
    op: Literal["edited", "added", "removed", "moved"]
    old: int
    """The block's index in the earlier prompt; for an addition, where it would go."""
    new: int
    """Likewise in the later prompt."""

    @property
    def strikes_at(self) -> int:
        """The first block of the earlier prompt that it spoils."""
        return min(self.old, self.new) if self.op == "moved" else self.old

    def block(self, old: Prompt, new: Prompt) -> Block:
        return old.blocks[self.old] if self.op == "removed" else new.blocks[self.new]

    def path(self, old: Prompt, new: Prompt) -> JsonPath:
        return old.path(self.old) if self.op == "removed" else new.path(self.new)


def align_head(old: Prompt, new: Prompt) -> list[Change]:
    """The changes to tools and system prompt, in render order."""
    tools = _align_section(old, new, range(old.tools_end), range(new.tools_end))
    systems = range(old.tools_end, old.history_start), range(new.tools_end, new.history_start)
    return tools + _align_section(old, new, *systems)


def align_history(old: Prompt, new: Prompt, new_end: int) -> list[Change]:
    """The changes to the messages. Blocks of `new` from `new_end` on are left out."""
    return _align_section(old, new, range(old.history_start, len(old.keys)), range(new.history_start, new_end))


def _align_section(old: Prompt, new: Prompt, gone: range, come: range) -> list[Change]:
    old_keys, new_keys = old.keys[gone.start : gone.stop], new.keys[come.start : come.stop]
    if old_keys == new_keys:
        return []
    start, end = common_ends(old_keys, new_keys)
    gone, come = gone[start : len(gone) - end], come[start : len(come) - end]
    if len(gone) == len(come) == 1 and _stands_for(old.blocks[gone[0]], new.blocks[come[0]]):  # As with a clock.
        return [Change("edited", gone[0], come[0])]
    changes, gaps = [], []
    for equal, old_run, new_run in _runs(old, new, gone, come):
        if equal:
            differ = map(ne, old.keys[old_run.start : old_run.stop], new.keys[new_run.start : new_run.stop])
            changes += [Change("edited", old_run[at], new_run[at]) for at in compress(count(), differ)]
        else:
            gaps.append((old_run, new_run))
    moves = _moves(old, new, gaps)
    for i, j in moves.items():
        changes += [Change("moved", i, j), *([Change("edited", i, j)] if old.keys[i] != new.keys[j] else [])]
    arrived = set(moves.values())
    for old_run, new_run in gaps:
        left, right = [i for i in old_run if i not in moves], [j for j in new_run if j not in arrived]
        edits = dict(_counterparts(old, new, left, right))
        paired = set(edits.values())
        changes += [Change("edited", i, edits[i]) if i in edits else Change("removed", i, new_run.start) for i in left]
        changes += [Change("added", old_run.start, j) for j in right if j not in paired]
    return sorted(changes, key=lambda change: (change.new, change.op != "removed", change.old))


def _stands_for(old: Block, new: Block) -> bool:
    return old.ident == new.ident or (old.kind != "tool" and _sort_of(old) == _sort_of(new))


def _sort_of(block: Block) -> tuple[str, str]:
    """The role and the kind. "developer" is a newer name for the role of the system prompt."""
    return "system" if block.role == "developer" else block.role, block.kind


def _runs(old: Prompt, new: Prompt, gone: range, come: range) -> Iterator[tuple[bool, range, range]]:
    """Stretches of blocks on either side, each with whether they are the same blocks by their idents."""
    before, after = (list(map(_IDENT, each.blocks[at.start : at.stop])) for each, at in ((old, gone), (new, come)))
    i = j = 0
    for start, new_start, length in (*matching_runs(before, after), (len(before), len(after), 0)):
        if start > i or new_start > j:
            yield False, gone[i:start], come[j:new_start]
        i, j = start + length, new_start + length
        if length:
            yield True, gone[start:i], come[new_start:j]


def _moves(old: Prompt, new: Prompt, gaps: list[tuple[range, range]]) -> dict[int, int]:
    """The old and new index of each block that left one gap between equal runs, and is now in a gap elsewhere."""
    waiting: defaultdict[int, list[int]] = defaultdict(list)
    for _, new_run in reversed(gaps):
        for j in reversed(new_run):
            waiting[new.blocks[j].ident].append(j)
    left = (i for old_run, _ in gaps for i in old_run)
    return {i: places.pop() for i in left if (places := waiting.get(old.blocks[i].ident))}


def _counterparts(old: Prompt, new: Prompt, left: list[int], right: list[int]) -> Iterator[tuple[int, int]]:
    """Pair the blocks of one gap that stand for each other. Tools only ever pair by name."""
    sorts: defaultdict[tuple[str, str], tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for side, (prompt, indexes) in enumerate(((old, left), (new, right))):
        for index in indexes:
            block = prompt.blocks[index]
            if block.kind != "tool":
                sorts[_sort_of(block)][side].append(index)
    for (_, kind), (gone, come) in sorts.items():
        if len(gone) == len(come):  # A block in the place of another is an edit, however unlike.
            yield from zip(gone, come, strict=True)
        elif kind == "text" and len(gone) * len(come) <= _MAX_COMPARISONS:
            for j in come:
                best = max(gone, key=lambda i: likeness(old.blocks[i], new.blocks[j]), default=None)
                if best is not None and likeness(old.blocks[best], new.blocks[j]) >= _SAME_TEXT:
                    gone.remove(best)
                    yield best, j


def is_version(old: Block, new: Block) -> bool:
    """Whether one text is the other with something put around it, such as a reminder, or with another time in it."""
    if type(old.value) is not str or type(new.value) is not str:
        return False
    short, long = sorted((old.value, new.value), key=len)
    if short in long:
        return len(short) >= _SHORTEST_VERSION
    return len(long) - len(short) < _CLOCK_DRIFT and all(
        each.volatile_kind == "time" for each in text_differences(old.value, new.value)
    )


def common_size(old: Block, new: Block) -> int:
    """How much of a block's size lies in the start that it shares with another."""
    before, after = (dumps((block.role, block.value)).decode("latin-1") for block in (old, new))
    return old.size * common_prefix(before, after) // len(before)


def likeness(old: Block, new: Block) -> float:
    """How alike two texts are, from 0 to 1. Hashed texts are alike only if they are equal but for volatile values."""
    if type(old.value) is not str or type(new.value) is not str:
        return 0.0
    if (before := hidden_in(old.value)) and (after := hidden_in(new.value)):
        return float(before["steady"] == after["steady"])
    return overlap(old.value, new.value) / max(len(old.value), len(new.value), 1)
