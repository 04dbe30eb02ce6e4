"""The four types of line in a bundle, and how they are written."""

import io
from collections.abc import Callable, Container, Iterable
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from replay.diagnosis.diagnosed import AdoptedCall
from replay.diagnosis.results import Finding, ReleaseSummary, Totals
from replay.diagnosis.spending.results import Spending
from replay.model.body import Body
from replay.model.call import Call, Envelope, Logged, Origin, Outcome, Visible
from replay.model.jsontext import dumps
from replay.store.layout import Layout, is_whole
from replay.store.splitter import Splitter

Content = Literal["none", "excerpts", "full"]


class HeaderLine(Struct, tag="bundle"):
    format: int
    content: Content
    calls: int


class DiagnosisLine(Struct, frozen=True, tag="diagnosis"):
    """The figures are for all the calls that the sender chose, and `Finding.calls` names those in the bundle."""

    totals: Totals
    findings: list[Finding]
    releases: list[ReleaseSummary] = []
    notes: list[str] = []
    spending: Spending | None = None


class Landmark(Struct, frozen=True, omit_defaults=True):
    """A block that a finding about markers turns on."""

    path: str
    title: str
    end: int
    """In bytes of the prompt."""
    is_shared: bool
    """The parent's prompt is the same up to its end."""
    marker: str = ""
    parents_marker: str = ""
    """The lifetime that a marker on it asks for, or "default"."""


class SectionSize(Struct, frozen=True, array_like=True):
    """A prompt's tools, system prompt or messages, without their text."""

    blocks: int
    size: int
    digest: str


class CallLine(AdoptedCall, frozen=True, tag="call", omit_defaults=True):
    sections: dict[str, SectionSize] = field(default_factory=dict)
    client: str = ""
    request_ids: list[str] = field(default_factory=list)
    landmarks: list[Landmark] = field(default_factory=list)

    def with_parent_among(self, ids: Container[str]) -> "CallLine":
        """A report must name no parent that the bundle lacks, so such a parent becomes a note."""
        report = self.report
        if report.parent is None or report.parent in ids:
            return self
        notes = [*report.notes, f"its parent, {report.parent}, is not in the bundle"]
        return replace(self, report=replace(report, parent=None, relation=None, notes=notes))


class PayloadLine(Struct, tag="payload", omit_defaults=True):
    """A call's request and reply. Pieces are numbered through the bundle, and each is written once."""

    call: str
    dialect: str
    envelope: Envelope
    outcome: Outcome
    origin: Origin
    request: Layout
    reply: Layout | None
    first: int
    pieces: list[str]
    damaged: bool = False
    visible: Visible = Visible.ALL


class PayloadPacker:
    """Turns calls into payload lines. `mask` sees each distinct piece of a body once."""

    def __init__(self, mask: Callable[[bytes], bytes]) -> None:
        self._mask = mask
        self._splitter = Splitter(numbers_every_list=True)

    def line(self, call_id: str, logged: Logged) -> PayloadLine:
        """All of `logged` but its bodies must be masked already."""
        request = self._layout(logged.request)
        reply = self._layout(logged.reply, reply=True) if logged.reply else None
        first, pieces = self._splitter.take_new()
        return PayloadLine(
            call=call_id,
            dialect=logged.dialect.name if isinstance(logged, Call) else "response-cache",
            envelope=logged.envelope,
            outcome=logged.outcome,
            origin=logged.origin,
            request=request,
            reply=reply,
            first=first,
            pieces=[self._mask(piece).decode(errors="surrogateescape") for piece in pieces],
            damaged=not is_whole(logged.request),
            visible=logged.visible,
        )

    def _layout(self, body: Body, *, reply: bool = False) -> Layout:
        layout = self._splitter.split(body.raw(), reply=reply).layout
        names = (self._mask(dumps(path))[1:-1].decode() for path in layout.holes)
        return replace(layout, holes=dict(zip(names, layout.holes.values(), strict=True)))


def encoded(lines: Iterable[Struct]) -> bytes:
    import jsonlines

    stream = io.BytesIO()
    with jsonlines.Writer(stream, dumps=dumps) as writer:
        writer.write_all(lines)
    return stream.getvalue()
