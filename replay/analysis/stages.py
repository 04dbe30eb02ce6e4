"""A call at each stage of the analysis: parsed, linked to its parent, and judged. None is changed once it is made."""

from typing import TYPE_CHECKING, Literal
from weakref import ref

from msgspec import Struct

from replay.analysis.blind_spots import Note
from replay.analysis.cause import DetectedCause, Evidence
from replay.model.blocks import Block
from replay.model.call import Call, Outcome, Visible
from replay.model.dialect import Reply
from replay.model.prompt import Marker, Prompt
from replay.model.rules import Rules
from replay.model.settings import CacheOptions
from replay.model.usage import Usage

if TYPE_CHECKING:
    from replay.analysis.parsing import Prompts

Verdict = Literal["hit", "miss", "cold", "uncached", "error", "local"]


class ParsedCall(Struct, frozen=True, eq=False, weakref=True):
    """What one call says by itself."""

    call: Call
    turn: int
    order: int
    """Its number among the calls of all sessions."""
    reply: Reply
    usage: Usage | None
    """The reply's usage, but only if that tells how much was read from the cache."""
    model: str
    host: str
    rules: Rules
    options: CacheOptions
    held_from: "JudgedCall | None"
    """The call whose prompt and reply the server puts ahead of this request."""
    prompts: "Prompts"
    head_hash: int
    history_hash: int
    masked_with: frozenset[str]
    """The names of the keys behind its placeholders."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id}>"

    @property
    def id(self) -> str:
        return f"{self.call.session}:{self.turn}"

    @property
    def visible(self) -> Visible:
        return self.call.visible

    @property
    def prompt(self) -> Prompt:
        return self.prompts.of(self.call, self.held_from)

    @property
    def keyless_prompt(self) -> Prompt:
        """With its placeholders blanked, to compare it with a call that was masked under another key."""
        return self.prompts.keyless.of(self.call, self.held_from) if self.masked_with else self.prompt

    @property
    def keyless_reply(self) -> list[Block]:
        return (self.call.read_reply(keyless=True) if self.masked_with else self.reply).blocks

    @property
    def read_tokens(self) -> int:
        return (self.usage and self.usage.read) or 0

    @property
    def failure(self) -> str:
        return failure_of(self.call.outcome, self.reply)


def failure_of(outcome: Outcome, reply: Reply) -> str:
    """Why there is no successful reply, or nothing."""
    if outcome.status is not None and outcome.status >= 300:
        return f"HTTP {outcome.status}" + (f": {reply.error}" if reply.error else "")
    # A stream that broke after it reported usage was still served from the cache, and billed.
    return "" if reply.usage else outcome.error or reply.error


class Link(Struct, frozen=True):
    """How a call stands to its parent."""

    parent: "JudgedCall | ref[JudgedCall]"
    """Weak between sessions, or a service's latest session would keep all earlier ones in memory."""
    continues: bool
    """It is the next turn of its parent's conversation. Otherwise it branches: the two only share a start."""
    intact: bool
    """Its prompt starts with the whole of its parent's."""
    common: int
    """How many blocks both prompts start with."""


class Server(Struct, frozen=True, gc=False):
    """What was known of a call's server when it answered."""

    step_tokens: int
    """How far an automatic cache may fall short on an intact prefix."""
    work_tokens: int
    """How many prompt tokens it had processed afresh, in all the calls before."""
    counts_cache_twice: bool = False
    """It counts cached tokens as input too, in a format that leaves them out. The call's usage is corrected."""


class LinkedCall(ParsedCall, frozen=True, eq=False):
    link: Link | None
    server: Server
    lane: str
    breakpoints: bool
    """Its cache has entries only where a marker stands. The other kind, automatic, stores any prefix."""
    # What its cache keeps, as `entries.placed` works it out. Each is asked for often, and spares building a prompt.
    markers: tuple[Marker, ...]
    """The request's markers, and those that the provider or a gateway adds."""
    cached_end: int
    """How many of its blocks it asks to have cached."""
    shorter_entry: "ref[JudgedCall] | None"
    """The nearest ancestor that cached fewer blocks, all of which this prompt starts with."""
    generation: int
    """How many ancestors it has."""

    @property
    def parent(self) -> "JudgedCall | None":
        parent = self.link.parent if self.link else None
        return parent() if isinstance(parent, ref) else parent

    @property
    def continues(self) -> bool:
        return self.link is not None and self.link.continues

    @property
    def intact(self) -> bool:
        return self.link is not None and self.link.intact

    @property
    def common(self) -> int:
        return self.link.common if self.link else 0


class Judgement(Struct, frozen=True, kw_only=True):
    verdict: Verdict
    evidence: Evidence = "confirmed"
    expected_tokens: int = 0
    lost_tokens: int = 0
    estimated: bool = False
    causes: tuple[DetectedCause, ...] = ()
    notes: tuple[Note, ...] = ()

    @property
    def main_cause(self) -> DetectedCause | None:
        return min(self.causes, key=lambda cause: cause.role != "counted", default=None)


class JudgedCall(LinkedCall, frozen=True, eq=False):
    judgement: Judgement
