"""What long strings and lists have in common, at the speed of slice comparison."""

from collections import Counter
from itertools import count
from typing import TypeVar

Sliceable = TypeVar("Sliceable", str, list[int])
EqualRun = tuple[int, int, int]
"""Where a run starts in the first list and in the second, and its length."""

_MOST_SEARCHED = 200  # Items. The search of difflib takes quadratic time where many of them changed.
_FIRST_REACH = 64
_NEAR = 32  # A change is often a few characters near one end, so that is tried before the search by halves.


def common_prefix(first: Sliceable, second: Sliceable) -> int:
    if first[:1] != second[:1]:
        return 0
    low, high = 0, min(len(first), len(second))
    if high > _NEAR and first[:_NEAR] != second[:_NEAR]:
        high = _NEAR
    elif first[:high] == second[:high]:
        return high
    while high - low > 1:
        middle = (low + high) // 2
        if first[low:middle] == second[low:middle]:
            low = middle
        else:
            high = middle
    return low


def common_ends(first: Sliceable, second: Sliceable) -> tuple[int, int]:
    """The lengths of the common start and, in what is left, of the common end."""
    start = common_prefix(first, second)
    return start, common_suffix(first, second, start)


def common_suffix(first: Sliceable, second: Sliceable, skipped: int = 0) -> int:
    """The first `skipped` items of both are left out. Reversing a long text would cost more than the whole search."""
    if first[-1:] != second[-1:]:
        return 0
    low, high = 0, min(len(first), len(second)) - skipped + 1
    middle = max(high - _NEAR, high // 2)
    while high - low > 1:
        if first[-middle : -low or None] == second[-middle : -low or None]:
            low = middle
        else:
            high = middle
        middle = (low + high) // 2
    return low


def equal_from(first: Sliceable, first_at: int, second: Sliceable, second_at: int) -> int:
    """How many items are equal from these places on. The reach doubles, so that a short match costs little."""
    reach = _FIRST_REACH
    while (same := common_prefix(first[first_at : first_at + reach], second[second_at : second_at + reach])) == reach:
        reach *= 2
    return same


def matching_runs(first: list[int], second: list[int]) -> list[EqualRun]:
    """In order. Long lists are first pinned together at the items that each has once, unless some of those moved."""
    pinned = _pinned_runs(first, second) if min(len(first), len(second)) > _MOST_SEARCHED else []
    runs, i, j = list[EqualRun](), 0, 0
    for start, other_start, length in (*pinned, (len(first), len(second), 0)):
        if not set(first[i:start]).isdisjoint(second[j:other_start]):
            from difflib import SequenceMatcher

            found = SequenceMatcher(None, first[i:start], second[j:other_start]).get_matching_blocks()
            runs += [(i + at, j + other_at, size) for at, other_at, size in found if size]
        if length:
            runs.append((start, other_start, length))
        i, j = start + length, other_start + length
    return runs


def _pinned_runs(first: list[int], second: list[int]) -> list[EqualRun]:
    places = dict(zip(second, count()))
    for items, distinct in ((first, set(first)), (second, places)):
        if len(distinct) < len(items):
            for item in [item for item, times in Counter(items).items() if times > 1]:
                places.pop(item, None)
    runs, i, j = list[EqualRun](), 0, 0
    while i < len(first):
        if (at := places.get(first[i])) is None:
            i += 1
        elif at < j:
            return []
        else:
            runs.append((i, at, length := equal_from(first, i, second, at)))
            i, j = i + length, at + length
    return runs
