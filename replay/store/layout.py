"""A body as references to numbered pieces: what the splitter writes and the pool reads."""

import struct
from collections.abc import Iterable, Sequence

from msgspec import Struct
from xxhash import xxh3_64, xxh3_64_intdigest

from replay.model.body import Body


class Listing(Struct, omit_defaults=True, gc=False):
    """A new list of pieces, which later layouts can name by its number, unless that is 0."""

    number: int
    items: list[int | tuple[int, int]]
    """Piece numbers, and [start, stop) runs of the base list."""
    base: list[int] = []
    """The list that runs come from, then that list's own base, to fall back on if its line is damaged."""
    separator: str = ","


Entry = int | Listing | tuple[int, ...]


class Layout(Struct, omit_defaults=True, gc=False):
    """A body: the number of its frame, and for each hole an earlier list's number, a new list, or just its pieces."""

    frame: int
    holes: dict[str, Entry] = {}
    checksum: str | None = None
    """Only in format 1."""


def _checksum(frame_hash: int, holes: Iterable[tuple[bytes, Sequence[int]]]) -> str:
    digest = xxh3_64(struct.pack("<Q", frame_hash))
    for separator, hashes in holes:
        digest.update(separator + struct.pack(f"<{len(hashes) + 1}Q", len(hashes), *hashes))
    return digest.hexdigest()


def is_whole(body: Body) -> bool:
    """Whether a body from the store is what was written. Other bodies have nothing to check."""
    if body.checksum is None:
        return not body.damaged
    holes = ((items.separator, list(map(xxh3_64_intdigest, items.pieces()))) for items in body.holes.values())
    return _checksum(xxh3_64_intdigest(body.frame), holes) == body.checksum
