"""The lines of format 1, which is only read: one session in a file, and checksums over the pieces alone."""

import re

import msgspec
from msgspec import Struct
from xxhash import xxh3_64

from replay.model.call import Origin, Outcome, Visible
from replay.model.jsontext import loads
from replay.store.layout import Layout
from replay.store.patches import around, patched
from replay.store.pool import LOST, Pool

CALL_START = re.compile(rb'\{"type":"re(?:quest|ply)","id":"[^"\\]*+(?:\\.[^"\\]*+)*+"(?:,"ts":(\d+(?:\.\d+)?),)?')


class Header(Struct, tag="capture"):
    format: int
    session: str
    origin: Origin = Origin()


class _Derived(Struct, gc=False):
    """A piece that is an earlier one without its markers, or one that is not UTF-8."""

    of: int | None = None
    cut: list[tuple[int, int]] = []
    base64: bytes = b""


class Pieces(Struct, gc=False):
    """The pieces that a line adds to its file."""

    first: int
    texts: list[str | _Derived]
    checksum: str

    def add_to(self, pool: Pool) -> None:
        """Raises ValueError if they are not what was written."""
        pieces, whole, digest = list[bytes](), True, xxh3_64(seed=self.first % 2**64)
        for text in self.texts:
            if isinstance(text, str):
                pieces.append(text.encode())
            elif text.of is None:
                pieces.append(text.base64)
            else:
                place = text.of - self.first
                marked = pieces[place] if 0 <= place < len(pieces) else pool.piece(text.of)
                whole &= marked is not LOST
                pieces.append(marked if marked is LOST else patched(marked, around(text.cut, len(marked))))
            digest.update(pieces[-1])
        if whole and digest.hexdigest() != self.checksum:
            raise ValueError("its text does not match its checksum")
        for number, piece in enumerate(pieces, self.first):
            if piece is not LOST:
                pool.add(number, piece)


class RequestRecord(Struct, tag="request", gc=False):
    id: str
    ts: float | None
    envelope: int
    body: Layout
    new: Pieces
    visible: Visible = Visible.ALL


class ReplyRecord(Struct, tag="reply", gc=False):
    id: str
    outcome: Outcome
    body: Layout | None
    new: Pieces


Record = Header | RequestRecord | ReplyRecord
_decode = msgspec.json.Decoder(Record).decode


def record_in(line: bytes) -> Record:
    """Raises ValueError if there is none."""
    try:
        record: Record = _decode(line)
    except msgspec.DecodeError:
        record = msgspec.convert(loads(line), Record)  # A name with a lone surrogate.
    return record
