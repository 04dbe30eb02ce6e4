"""A piece as its difference from another."""

from collections.abc import Callable, Iterable, Sequence

Part = str | tuple[int, int]
"""New text, or the bytes [start, stop) of the base."""

_Match = tuple[int, int, int]
"""Where equal bytes start in the base and in the piece, and how many there are."""

_ANCHOR_BYTES = 32
_NEAR_BYTES = 64
_MOST_SEARCHES = 48
_SHORTEST_RUN = 16  # A shorter one takes more room than its text.


def patched(base: bytes, parts: Iterable[Part]) -> bytes:
    return b"".join([part.encode() if isinstance(part, str) else base[part[0] : part[1]] for part in parts])


def around(cuts: Sequence[tuple[int, int]], size: int) -> list[Part]:
    """All of a base but these stretches."""
    return list(zip([0, *(stop for _, stop in cuts)], [*(start for start, _ in cuts), size], strict=True))


def size_of(parts: Iterable[Part]) -> int:
    """About how many bytes they take in a line."""
    return sum(len(part) if isinstance(part, str) else _SHORTEST_RUN for part in parts)


def difference(base: bytes, piece: bytes) -> list[Part]:
    """The parts that make `piece`, which must be UTF-8. It takes little time, and finds a few changes well."""
    parts: list[Part] = []
    done = 0
    for old, start, length in _joined(sorted(_matches(base, piece))):
        shift, stop = old - start, start + length
        while start < stop and _is_within_character(piece, start):
            start += 1
        while start < stop and _is_within_character(piece, stop):
            stop -= 1
        if stop - start >= _SHORTEST_RUN:
            if start > done:
                parts.append(piece[done:start].decode())
            parts.append((start + shift, stop + shift))
            done = stop
    return [*parts, piece[done:].decode()] if done < len(piece) else parts


def _joined(matches: list[_Match]) -> list[_Match]:
    joined = matches[:1]
    for old, new, length in matches[1:]:
        last_old, last_new, last_length = joined[-1]
        if old - last_old == new - last_new == last_length:
            joined[-1] = (last_old, last_new, last_length + length)
        else:
            joined.append((old, new, length))
    return joined


def _is_within_character(text: bytes, at: int) -> bool:
    return at < len(text) and text[at] & 0xC0 == 0x80


def _matches(base: bytes, piece: bytes) -> list[_Match]:
    """Takes what two stretches start and end with, and divides the rest at some text that both have."""
    found, view = list[_Match](), memoryview(piece)
    stretches = [(0, len(base), 0, len(piece))]
    for old, old_end, new, new_end in stretches:
        most = min(old_end - old, new_end - new)
        head, tail = _equal_ends(base, view, (old, old_end, new, new_end), most)
        found += [(old, new, head), (old_end - tail, new_end - tail, tail)]
        old, old_end, new, new_end = old + head, old_end - tail, new + head, new_end - tail
        if new_end - new < 2 * _ANCHOR_BYTES or len(stretches) > _MOST_SEARCHES:
            continue
        for eighths in (4, 2, 6, 1, 7):
            at = new + (new_end - new - _ANCHOR_BYTES) * eighths // 8
            if (place := _nearest(base, piece[at : at + _ANCHOR_BYTES], old, old_end, old + at - new)) >= 0:
                stretches += [(old, place, new, at), (place, old_end, at, new_end)]
                break
    return [match for match in found if match[2]]


def _equal_ends(base: bytes, piece: memoryview, stretch: tuple[int, int, int, int], most: int) -> tuple[int, int]:
    old, old_end, new, new_end = stretch
    head = _longest(most, lambda low, high: base.startswith(piece[new + low : new + high], old + low))
    tail = _longest(
        most - head, lambda low, high: base.endswith(piece[new_end - high : new_end - low], 0, old_end - low)
    )
    return head, tail


def _longest(most: int, is_equal: Callable[[int, int], bool]) -> int:
    low, high = 0, most
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if is_equal(low, middle) else (low, middle - 1)
    return low


def _nearest(base: bytes, anchor: bytes, start: int, stop: int, expected: int) -> int:
    """Text that repeats itself has the anchor in many places, and the right one has moved least."""
    if expected + len(anchor) <= stop and base.startswith(anchor, expected):
        return expected
    near = base.find(anchor, max(start, expected - _NEAR_BYTES), min(stop, expected + _NEAR_BYTES + len(anchor)))
    return near if near >= 0 else base.find(anchor, start, stop)
