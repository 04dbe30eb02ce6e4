"""The lines of a capture file. docs/capture-format.md describes them."""

from msgspec import Struct
from xxhash import xxh3_64

from replay.model.call import Origin, Outcome, Visible
from replay.store.layout import Layout

FORMAT = 1


class Header(Struct, tag="capture", omit_defaults=True):
    format: int
    session: str
    origin: Origin = Origin()


class Derived(Struct, omit_defaults=True, gc=False):
    """A piece that is an earlier one without its markers, or one that is not UTF-8."""

    of: int | None = None
    cut: list[tuple[int, int]] = []
    base64: bytes = b""


class Pieces(Struct, gc=False):
    """The pieces that a line adds to its file."""

    first: int
    texts: list[str | Derived]
    checksum: str


class RequestRecord(Struct, tag="request", omit_defaults=True, gc=False):
    id: str
    ts: float | None
    envelope: int
    body: Layout
    new: Pieces
    visible: Visible = Visible.ALL


class ReplyRecord(Struct, tag="reply", omit_defaults=True, gc=False):
    id: str
    outcome: Outcome
    body: Layout | None
    new: Pieces


Record = Header | RequestRecord | ReplyRecord


def pieces_checksum(first: int, pieces: list[bytes]) -> str:
    digest = xxh3_64(seed=first)
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()


def without(piece: bytes, cuts: list[tuple[int, int]]) -> bytes:
    starts, stops = [0, *(stop for _, stop in cuts)], [*(start for start, _ in cuts), len(piece)]
    return b"".join(piece[start:stop] for start, stop in zip(starts, stops, strict=True))
