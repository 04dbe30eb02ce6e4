"""The lines of a bundle that the store understands: its header, and the calls that `--full` adds.

docs/export.md describes the format. The lines that hold the diagnosis are in `analysis.bundle`.
"""

from collections.abc import Callable, Iterable
from typing import IO, Literal

from msgspec import Struct
from msgspec.structs import replace

from replay.model.body import Body
from replay.model.call import Call, Envelope, Logged, Origin, Outcome, Visible
from replay.model.jsontext import JsonObject, dumps
from replay.store.layout import Layout, is_whole
from replay.store.splitter import Splitter

Content = Literal["none", "excerpts", "full"]


class BundleHeader(Struct, tag="bundle"):
    format: int
    content: Content
    calls: int


class Payload(Struct, tag="payload", omit_defaults=True):
    """A call's request and reply. Pieces are numbered through the file, and each is written once."""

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


class BundleFile(Struct):
    """What was read from one bundle."""

    source: str
    records: list[tuple[int | None, JsonObject]] = []
    """The lines that hold the diagnosis, with their numbers."""
    calls: dict[str, Logged] = {}
    """By id. The diagnosis has their sessions and times."""


class Packer:
    """Turns calls into payloads. `mask` sees each distinct piece of a body once."""

    def __init__(self, mask: Callable[[bytes], bytes]) -> None:
        self._mask = mask
        self._splitter = Splitter()

    def payload(self, name: str, bodies: Logged, facts: Logged) -> Payload:
        """`facts` is the same call as `bodies`, masked."""
        request = self._layout(bodies.request)
        reply = self._layout(bodies.reply, reply=True) if bodies.reply else None
        first, pieces = self._splitter.take_new()
        texts = [self._mask(piece).decode(errors="surrogateescape") for piece in pieces]
        parts = (
            facts.dialect.name if isinstance(facts, Call) else "response-cache",
            facts.envelope,
            facts.outcome,
            facts.origin,
        )
        return Payload(name, *parts, request, reply, first, texts, not is_whole(bodies.request), facts.visible)

    def _layout(self, body: Body, *, reply: bool = False) -> Layout:
        layout = self._splitter.split(body.raw(), reply=reply).layout
        names = (self._mask(dumps(path))[1:-1].decode() for path in layout.holes)
        return replace(layout, holes=dict(zip(names, layout.holes.values(), strict=True)))


def write_lines(stream: IO[bytes], records: Iterable[Struct]) -> None:
    import jsonlines

    with jsonlines.Writer(stream, dumps=dumps) as writer:
        writer.write_all(records)
