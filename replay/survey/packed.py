"""The reports of a large target, packed so that a million fit in memory, and unpacked a few at a time."""

import pickle
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from heapq import merge
from itertools import chain, islice
from operator import itemgetter
from typing import Any

from replay.diagnosis.results import CallReport
from replay.model.call import session_of

Packed = list[bytes]
"""One part's reports, in order of start."""

_PER_CHUNK = 200  # Where all parts overlap in time, one chunk of each is unpacked at once.
_PARTS_KEPT = 4


def pack(calls: list[CallReport]) -> Packed:
    return [zlib.compress(pickle.dumps(calls[at : at + _PER_CHUNK]), 1) for at in range(0, len(calls), _PER_CHUNK)]


def _unpack(chunk: bytes) -> list[CallReport]:
    calls: list[CallReport] = pickle.loads(zlib.decompress(chunk))
    return calls


def _unpacked(part: Packed) -> Iterator[CallReport]:
    return chain.from_iterable(map(_unpack, part))


class PackedCalls(Sequence[CallReport]):
    """In order of start. It is meant to be gone through, and any index is slow."""

    def __init__(self, parts: list[Packed], count: int) -> None:
        self._parts = parts
        self._count = count

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[CallReport]:
        return map(itemgetter(1), merge(*map(_timed, self._parts), key=itemgetter(0)))

    def __getitem__(self, index: Any) -> Any:
        return next(islice(self, range(self._count)[index], None))


def _timed(part: Packed) -> Iterator[tuple[float, CallReport]]:
    clock = 0.0
    return ((clock := call.started_unix_s or clock, call) for call in _unpacked(part))


class PackedReports(Mapping[str, CallReport]):
    """By id."""

    def __init__(self, parts: list[Packed], part_of: Callable[[str], int]) -> None:
        """`part_of` gives the place in `parts` of a session."""
        self._parts = parts
        self._part_of = part_of
        self._reports = lru_cache(_PARTS_KEPT)(lambda number: {call.id: call for call in _unpacked(parts[number])})

    def __getitem__(self, name: str) -> CallReport:
        return self._reports(self._part_of(session_of(name)))[name]

    def __iter__(self) -> Iterator[str]:
        return (call.id for part in self._parts for call in _unpacked(part))

    def __len__(self) -> int:
        return sum(1 for _ in self)
