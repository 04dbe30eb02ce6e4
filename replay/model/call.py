"""The one record that every hook and reader produces."""

from msgspec import Struct

from replay.model.body import Body
from replay.model.dialect import Dialect


class Envelope(Struct, omit_defaults=True, gc=False):
    """What surrounds a request's body. Consecutive calls usually share one."""

    url: str = ""
    headers: dict[str, str] = {}
    agent: str = ""
    tenant: str = ""


class Origin(Struct, frozen=True, omit_defaults=True, gc=False):
    """The program that made a call."""

    host: str = ""
    process: int | None = None
    release: str = ""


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


class Outcome(Struct, omit_defaults=True, gc=False):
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


class Call(Struct, gc=False):
    session: str
    dialect: Dialect
    request: Body
    reply: Body | None
    """Always one body: a stream has been added up."""
    envelope: Envelope
    outcome: Outcome
    started: float | None = None
    """Unix time."""
    uid: str = ""
    """Permanent, where the source gives one."""
    origin: Origin = Origin()
    source: str = ""
    line: int | None = None
    attempts: int = 1
    missed_lookup: "Call | None" = None
    """The look-up in the response cache that this call answers."""

    @property
    def headers(self) -> dict[str, str]:
        """Of the request and of the reply."""
        return self.envelope.headers | self.outcome.headers
