"""The blocks of a list of messages, worked out once and shared by every prompt that repeats the list."""

from collections.abc import Iterable
from functools import cached_property

from msgspec import Struct

from replay.model.blocks import Block, Part


class Marker(Struct, frozen=True, gc=False):
    end: int
    """How many blocks it covers."""
    ttl: int


class FlatParts(Struct, eq=False, gc=False):
    """It only grows, so a prompt can use its first parts while later prompts add more."""

    parts: list[Part]
    blocks: list[Block]
    keys: list[int]
    starts: list[int]
    """How many blocks the first n parts have."""
    offsets: list[int]
    """The size of the first n blocks."""
    markers: list[tuple[int, Marker]]
    """Each with the index of its part."""
    masked_with: frozenset[str]

    @classmethod
    def of(cls, parts: Iterable[Part]) -> "FlatParts":
        return cls([], [], [], [0], [0], [], frozenset()).extend(parts)

    def copy(self) -> "FlatParts":
        return FlatParts(
            self.parts.copy(),
            self.blocks.copy(),
            self.keys.copy(),
            self.starts.copy(),
            self.offsets.copy(),
            self.markers.copy(),
            self.masked_with,
        )

    def extend(self, more: Iterable[Part]) -> "FlatParts":
        parts, blocks, keys, starts, offsets = self.parts, self.blocks, self.keys, self.starts, self.offsets
        size = offsets[-1]
        for part in more:
            if part.markers:
                for end, ttl in part.markers:
                    self.markers.append((len(parts), Marker(len(keys) + end, ttl)))
            if part.masked_with:
                self.masked_with |= part.masked_with
            for block in part.blocks:
                size += block.size
                blocks.append(block)
                keys.append(block.key)
                offsets.append(size)
            parts.append(part)
            starts.append(len(keys))
        return self


Run = tuple[FlatParts, int]
"""The first so many of these parts."""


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


class JoinedRuns:
    """Several runs read as one. Little is copied unasked, since a run may be a history of thousands of blocks."""

    def __init__(self, runs: list[Run]) -> None:
        self._runs = runs
        self.keys: list[int] = []
        self.starts, self.offsets = RunningTotal(), RunningTotal()
        self.markers: list[tuple[int, Marker]] = []
        self.masked_with: frozenset[str] = frozenset()
        first = 0
        for run, length in runs:
            for part, marker in run.markers:
                if part < length:
                    self.markers.append((first + part, Marker(len(self.keys) + marker.end, marker.ttl)))
            self.keys += run.keys[: run.starts[length]]
            self.starts.append(run.starts, length)
            self.offsets.append(run.offsets, run.starts[length])
            self.masked_with |= run.masked_with
            first += length

    @cached_property
    def parts(self) -> list[Part]:
        return [part for run, length in self._runs for part in run.parts[:length]]

    @cached_property
    def blocks(self) -> list[Block]:
        blocks: list[Block] = []
        for run, length in self._runs:
            blocks += run.blocks[: run.starts[length]]
        return blocks
