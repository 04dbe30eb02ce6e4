"""The one record that every hook and reader produces."""

import enum
from collections.abc import Callable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from replay.model import placeholders
from replay.model.body import Body
from replay.model.dialect import Dialect, Reply
from replay.model.jsontext import JsonObject, dumps, loads
from replay.model.usage import Usage


class Visible(enum.IntFlag):
    """The parts of a call that its log shows. Captures store the number, so a member's value never changes."""

    TOOLS = 1
    SYSTEM = 2
    HISTORY = 4
    MARKERS = 8
    KEY_ORDER = 16
    SETTINGS = 32
    TIMES = 64
    WIRE_FORM = 128
    """The request is as it went on the wire, not normalised by a framework."""
    ALL = 255

    def given_start(self, started: float | None) -> "Visible":
        """These parts, less TIMES for a call with no start time."""
        return self & ~Visible.TIMES if started is None else self


WITHOUT_REQUEST = (Visible(0), Visible.TIMES)
IMPORT_MARK = "+"
"""A call that is imported without a `uid` gets `HASH+NUMBER`: the number is its place among all imports."""


class Envelope(Struct, frozen=True, omit_defaults=True, gc=False):
    """What surrounds a request's body. Consecutive calls usually share one."""

    url: str = ""
    headers: dict[str, str] = {}
    agent: str = ""
    tenant: str = ""


class Frame(Struct, frozen=True, gc=False):
    """A stack frame in the user's own code."""

    file: str
    line: int
    function: str


class Stack(Struct, frozen=True, omit_defaults=True, gc=False):
    """The code that was running when a request was sent, the innermost first."""

    frames: tuple[Frame, ...] = ()
    packages: tuple[str, ...] = ()
    """The installed ones, by the names under which they are imported."""

    def masked(self, mask: Callable[[str], str]) -> "Stack":
        frames = tuple(Frame(mask(each.file), each.line, mask(each.function)) for each in self.frames)
        return Stack(frames, tuple(map(mask, self.packages)))


NO_STACK = Stack()


class Origin(Struct, frozen=True, omit_defaults=True, gc=False):
    """The program that made a call."""

    host: str = ""
    process: int | None = None
    release: str = ""
    stack: Stack = NO_STACK


class Lookup(Struct, omit_defaults=True, gc=False):
    """What LangChain's response cache did."""

    hit: bool
    entry: str
    tools: str = ""
    """Keyed hashes of the entry that was served or written, and of the tools in the key."""
    personal: list[str] = []
    """The kinds of personal data in the key."""
    answered_by: str = ""
    """After a miss, the id of the call to the provider."""


class Writer(Struct, frozen=True, omit_defaults=True, gc=False):
    """The tool that wrote a log which lacks parts of its calls. All of this is in our own words."""

    name: str
    to_record: str = ""
    """The exact setting or command with which it would keep the prompt next time, as an instruction."""
    compact_command: str = ""
    """Only a coding agent has one. Its user cannot change the requests, and may not pay by the token."""
    to_lengthen: str = ""
    """How its user asks for Claude's longer lifetime."""
    usual_lifetime_s: int | None = None
    """How long an automatic cache keeps its entries, where that is shorter than the provider's rules say."""


Event = Literal[
    "prompt",  # The user wrote.
    "summarising",  # This call writes a summary of the history.
    "compaction",  # A summary replaced the history.
    "clearing",  # Old tool results were removed.
    "tools",
    "system",
    "resume",
]


class Reported(Struct, frozen=True, omit_defaults=True, gc=False):
    """What a log says of a call outside its bodies, such as the token counts in a Bedrock record."""

    usage: Usage | None = None
    model: str = ""
    error: str = ""
    reply_format: str = ""
    """The name of the dialect in which the reply was logged, if that is not the request's."""
    service_tier: str = ""
    """As in `Reply`. It outranks the reply's own."""
    writer: Writer | None = None
    thread: int = 0
    """For a call without its prompt: a hash that the turns of one conversation share, or 0 if the log has none."""
    follows: str = ""
    """The `uid` of the call that it continues, where the log names one."""
    events: tuple[Event, ...] = ()
    """What happened since that call."""
    effort: str = ""
    miss_reason: str = ""
    splits_writes: bool = False
    """As in `Charge`."""

    def __post_init__(self) -> None:
        """The counts may come from a capture or a bundle that was damaged."""
        if usage := self.usage:
            # A negative count makes the union of their bits negative.
            bits = usage.input | (usage.read or 0) | (usage.write or 0) | usage.output | usage.write_long
            if not (usage.input and 0 < bits | usage.reasoning < 2**55):
                raise ValueError("its token counts are out of range")

    def masked(self, mask_body: Callable[[bytes], bytes]) -> "Reported":
        """With its texts masked as they would be in a reply's body, since an error may quote the prompt."""
        texts = {"model": self.model, "error": self.error, "effort": self.effort, "type": self.miss_reason}
        model, error, effort, reason = loads(mask_body(dumps(texts))).values()
        return replace(self, model=model, error=error, effort=effort, miss_reason=reason)

    def complete(self, reply: Reply) -> Reply:
        """Fills in what the reply leaves unsaid."""
        reply.usage = _fuller(reply.usage, self.usage) if reply.usage and self.usage else reply.usage or self.usage
        reply.model = reply.model or self.model
        reply.error = reply.error or self.error
        reply.miss_reason = reply.miss_reason or self.miss_reason
        reply.service_tier = self.service_tier or reply.service_tier
        if self.splits_writes:
            reply.charge = replace(reply.charge, splits_writes=True)
        return reply


class Outcome(Struct, frozen=True, omit_defaults=True, gc=False):
    """How a call ended, its reply's body aside."""

    status: int | None = None
    error: str = ""
    """A failure below HTTP, such as a timeout or a stream that was cut."""
    first_byte_ms: float | None = None
    duration_ms: float | None = None
    headers: dict[str, str] = {}
    waited_ms: float | None = None
    """For a rate limiter, before the request was sent."""
    lookup: Lookup | None = None
    """Set on a look-up in the response cache, which is no request to a provider."""
    reported: Reported | None = None

    @property
    def latency_ms(self) -> float | None:
        return self.duration_ms or self.first_byte_ms


class Logged(Struct, frozen=True, kw_only=True, gc=False):
    """An entry of a log: a `Call`, or a `CacheLookup`."""

    session: str
    request: Body
    """An empty object if the log does not hold the request."""
    reply: Body | None
    """As it was logged, except that a stream has been added up. `read_reply` gives its facts."""
    envelope: Envelope
    outcome: Outcome
    started: float | None = None
    """Unix time."""
    uid: str = ""
    """An id that is the same in every copy of the call, where the source gives one."""
    origin: Origin = Origin()
    source: str = ""
    line: int | None = None
    visible: Visible = Visible.ALL

    @property
    def lacks_request(self) -> bool:
        return self.visible in WITHOUT_REQUEST

    @property
    def writer(self) -> Writer | None:
        return self.outcome.reported.writer if self.outcome.reported else None

    @property
    def coding_agent(self) -> Writer | None:
        """The writer, if the call comes from a coding agent's transcript."""
        return writer if (writer := self.writer) and writer.compact_command else None

    @property
    def headers(self) -> dict[str, str]:
        """Of the request and of the reply."""
        return self.envelope.headers | self.outcome.headers


class Call(Logged, frozen=True, kw_only=True, gc=False):
    """One request to a model, and its reply."""

    dialect: Dialect
    attempts: int = 1

    def read_reply(self, *, keyless: bool = False) -> Reply:
        """What the reply says, completed by what the log reported.

        With `keyless`, placeholders are blanked, so that replies masked under different keys can be compared.
        """
        reply = Reply()
        if self.reply:
            body = Body(placeholders.keyless(self.reply.raw())) if keyless else self.reply
            reply = self.dialect.read_reply(self.in_own_format(body.outline()))
        return self.outcome.reported.complete(reply) if self.outcome.reported else reply

    def in_own_format(self, reply: JsonObject) -> JsonObject:
        """The logged reply in the request's format: the one in which a client gets it, and sends it back."""
        reported = self.outcome.reported
        return self.dialect.converted(reply, reported.reply_format) if reported and reported.reply_format else reply


def session_of(call_id: str) -> str:
    return call_id.rpartition(":")[0]


def _fuller(own: Usage, reported: Usage) -> Usage:
    """A reply's own counts, with the cache's counts that only the log has."""
    read = reported.read if own.read is None else own.read
    write = reported.write if own.write is None else own.write
    if (read, write) == (own.read, own.write):
        return own
    return replace(own, input=max(own.input, reported.input), read=read, write=write)
