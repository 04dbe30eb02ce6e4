"""Finds the passages that one text repeats from another, wherever they lie, in time that is linear in both."""

from collections.abc import Iterator

from replay.analysis.diffing.sequences import common_suffix, equal_from
from replay.model.blocks import STOCK_SIZE
from replay.regex import compiled

_SHORTEST_PASSAGE = 1000  # Characters. Two pages of one site, or two files of one project, often share shorter ones.
_LONGEST_ANCHOR = 2 * STOCK_SIZE  # A longer line is cut up, since a passage may start or end inside it.
_SHORTEST_ANCHOR = 20  # Characters. A shorter line is in too many places to tell where a passage lies.
_CLAUSE_END = r"[.,;。，]"


def anchors(text: str) -> list[str]:
    """Bits of a text, in order. Its content decides where they are cut, so a passage has the same ones anywhere."""
    bits = text.split("\n")
    for cut in (compiled(_CLAUSE_END).split, _ends):
        if max(map(len, bits)) > _LONGEST_ANCHOR:
            bits = [part for bit in bits for part in (cut(bit) if len(bit) > _LONGEST_ANCHOR else (bit,))]
    return [bit for bit in bits if len(bit) >= _SHORTEST_ANCHOR]


def _ends(text: str) -> list[str]:
    return [text[:STOCK_SIZE], text[-STOCK_SIZE:]]


class Passages:
    """A text in which others are looked up."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._places = dict(reversed(list(_placed_anchors(text))))

    def repeated_in(self, other: str, start: int, stop: int) -> Iterator[tuple[int, int]]:
        """Where each passage of `other[start:stop]` that this text has too starts and stops."""
        part, done = other[start:stop], 0
        for anchor, at in _placed_anchors(part):
            if at >= done and (own := self._places.get(anchor)) is not None:
                before, after = _equal_before(self._text, own, part, at, done), equal_from(self._text, own, part, at)
                if before + after >= _SHORTEST_PASSAGE:
                    done = at + after
                    yield start + at - before, start + done


def _placed_anchors(text: str) -> Iterator[tuple[str, int]]:
    end = 0
    for anchor in anchors(text):
        at = text.index(anchor, end)
        end = at + len(anchor)
        yield anchor, at


def _equal_before(first: str, first_at: int, second: str, second_at: int, floor: int) -> int:
    """As `equal_from`, backwards, and no further than `floor` in the second text."""
    reach = _LONGEST_ANCHOR
    while True:
        ours, theirs = first[max(first_at - reach, 0) : first_at], second[max(second_at - reach, floor) : second_at]
        if (same := common_suffix(ours, theirs)) < reach:
            return same
        reach *= 2
