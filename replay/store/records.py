"""The lines of a capture file. docs/reference/formats.md describes them."""

import re

import msgspec
from msgspec import Struct
from xxhash import xxh3_64, xxh3_64_intdigest

from replay.model.call import Envelope, Origin, Outcome, Visible
from replay.model.jsontext import dumps, loads
from replay.store.layout import Layout, Listing
from replay.store.patches import Part

FORMAT = 2

LINE_START = b'{"sum":"'
_SUM = LINE_START + b'%016x",'
_SUM_BYTES = len(_SUM % 0)
_BACKSLASH = ord("\\")
_CALL_START = re.compile(
    rb'\{"sum":".{16}","type":"re(?:quest|ply)","session":"([^"\\]*+(?:\\.[^"\\]*+)*+)"(?:,"ts":(\d[\d.]*+),)?'
).match


class Header(Struct, tag="capture"):
    format: int


class Sender(Struct, omit_defaults=True, gc=False):
    """What surrounds a request. It is stored as a piece, since many calls share one."""

    envelope: Envelope
    origin: Origin = Origin()


class Derived(Struct, omit_defaults=True, gc=False):
    """A piece that is put together from an earlier one, or one that is not UTF-8."""

    of: int | None = None
    parts: list[Part] = []
    base64: bytes = b""


Text = str | Derived


class Spares(Struct, omit_defaults=True, gc=False):
    """Second copies of what earlier lines hold, so that one damaged line does not take much with it.

    A piece gets its copy when a second session needs it. A frame, a sender or a list gets it when it is next needed.
    """

    pieces: dict[int, Text] = {}
    lists: list[Listing] = []


class Gap(Struct, gc=False):
    """Calls that could not be written, and when the first and the last of them began."""

    calls: int
    since: float
    until: float

    def joined(self, other: "Gap | None") -> "Gap":
        if other is None:
            return self
        return Gap(self.calls + other.calls, min(self.since, other.since), max(self.until, other.until))


class RequestRecord(Struct, tag="request", omit_defaults=True, gc=False):
    session: str
    ts: float | None
    n: int
    first: int
    id: str
    sender: int
    body: Layout
    new: tuple[Text, ...] = ()
    spare: Spares | None = None
    visible: Visible = Visible.ALL


class ReplyRecord(Struct, tag="reply", omit_defaults=True, gc=False):
    session: str
    n: int
    first: int
    id: str
    outcome: Outcome
    body: str | Layout | None = None
    new: tuple[Text, ...] = ()
    spare: Spares | None = None
    lost: Gap | None = None


Record = Header | RequestRecord | ReplyRecord
_decode = msgspec.json.Decoder(Record).decode


def line_of(record: Record) -> bytes:
    digest = xxh3_64(rest := memoryview(dumps(record))[1:])
    digest.update(b"\n")
    return b"".join((_SUM % digest.intdigest(), rest, b"\n"))


def record_in(line: bytes) -> Record | None:
    """None if the line does not match its checksum. What an editor puts around a line does not count."""
    if not line.startswith(_SUM % xxh3_64_intdigest(line[_SUM_BYTES:])):
        bare = line.strip() + b"\n"
        return None if bare == line else record_in(bare)
    try:
        record: Record = _decode(line)
    except msgspec.DecodeError:
        record = msgspec.convert(loads(line), Record, str_keys=True)  # A name with a lone surrogate.
    return record


def session_and_start(line: bytes) -> tuple[str, float | None] | None:
    """From the first bytes of a request's or a reply's line, unchecked."""
    if (found := _CALL_START(line)) is None:
        return None
    name, start = found.groups()
    try:
        return loads(b'"%b"' % name) if _BACKSLASH in name else name.decode(), float(start) if start else None
    except ValueError:
        return None
