"""The blocks of a list of messages, worked out once and shared by every prompt that repeats the list."""

from itertools import accumulate, chain, compress, count
from operator import attrgetter

from replay.model.blocks import Block, Part

_KEYS, _BLOCKS, _MARKERS, _SIZE, _MASKED_WITH = map(attrgetter, ("keys", "blocks", "markers", "size", "masked_with"))


class FlatParts:
    """It only grows, so a prompt can use its first parts while later prompts add more."""

    __slots__ = ("blocks", "keys", "marked", "masked_with", "offsets", "parts", "starts")

    def __init__(self, parts: list[Part]) -> None:
        self.parts: list[Part] = []
        self.keys: list[int] = []
        self.blocks: list[Block] = []
        self.starts = [0]
        """How many blocks the first n parts have."""
        self.offsets = [0]
        """The size of the first n blocks."""
        self.marked: list[int] = []
        self.masked_with: set[str] = set()
        self.extend(parts)

    def extend(self, parts: list[Part]) -> None:
        blocks = list(chain.from_iterable(map(_BLOCKS, parts)))
        self.marked += compress(count(len(self.parts)), map(_MARKERS, parts))
        self.masked_with.update(*filter(None, map(_MASKED_WITH, parts)))
        self.parts += parts
        self.blocks += blocks
        self.keys += chain.from_iterable(map(_KEYS, parts))
        self.starts += accumulate(map(len, map(_KEYS, parts)), initial=self.starts.pop())
        self.offsets += accumulate(map(_SIZE, blocks), initial=self.offsets.pop())


class RunningTotal:
    """Several lists' running totals, read as one list without adding them up."""

    __slots__ = ("_length", "_stretches", "_total")

    def __init__(self) -> None:
        self._stretches: list[tuple[int, int, list[int]]] = []
        self._length = 0
        self._total = 0

    def append(self, totals: list[int], length: int) -> None:
        self._stretches.append((self._length, self._total, totals))
        self._length += length
        self._total += totals[length]

    def __len__(self) -> int:
        return self._length + 1

    def __getitem__(self, index: int) -> int:
        if index in (-1, self._length):
            return self._total
        if 0 <= index < self._length:
            for first, before, totals in reversed(self._stretches):
                if index >= first:
                    return before + totals[index - first]
        raise IndexError(index)
