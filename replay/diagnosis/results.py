"""What a diagnosis says. `replay why --json` prints exactly these fields; None means unknown."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from replay.analysis.cause import Category, Evidence, Role
from replay.analysis.diffing.texts import Excerpt
from replay.analysis.stages import Verdict
from replay.diagnosis.spending.results import Spending
from replay.model.call import Frame, session_of
from replay.model.rates import Rates
from replay.wording import counted

SCHEMA = 1
LOOKUP_LANE = "response cache"


class Handoff(Struct, frozen=True, gc=False):
    """A conversation passes to another agent. A name is empty if it is not known."""

    from_agent: str
    to_agent: str
    named_by: Literal["log", "tool"]
    """Where the names come from: the calls' own, or a tool call such as `transfer_to_billing`."""


class Cause(Struct, frozen=True, gc=False):
    code: str
    category: Category
    path: str
    summary: str
    fix: str
    offset: int | None = None
    text_line: int | None = None
    """The line of the changed string that `offset` is in, from 1."""
    excerpt: Excerpt | None = None
    evidence: Evidence = "confirmed"
    role: Role = "hidden"
    """The counted cause bears the call's loss. A hidden one would cost tokens once that is fixed."""
    position: float = 0.0
    """How far into the parent's prompt it strikes, from 0 to 1."""
    place: str = ""
    """Causes with one code and place, in one agent, are one finding."""
    variant: int = 0
    """A hash of what changed. Unless it is 0, unnamed agents share a finding only by this or by `program`."""
    program: tuple[int, ...] = ()
    """Hashes, of which two sessions of one program are likely to share one."""
    avoidable_tokens: int = 0
    """For advice: the tokens of this call that following it would have made cheaper."""
    avoidable_usd: float | None = None
    volatile_kind: str = ""
    """For `volatile-value`: "time", "date", "id" and so on."""
    handoff: Handoff | None = None

    @property
    def topic(self) -> tuple[str, str, str]:
        """What the causes of one finding have in common. Those of a hand-off have several codes."""
        return "" if self.handoff else self.code, self.place, self.category


class CallReport(Struct, frozen=True, gc=False):  # With `kw_only`, it would take five times as long to pickle.
    id: str
    session: str
    turn: int
    uid: str = ""
    source: str = ""
    line: int | None = None
    parent: str | None = None
    relation: Literal["continues", "branches"] | None = None
    lane: str = ""
    agent: str = ""
    model: str = ""
    provider: str = ""
    verdict: Verdict = "cold"
    evidence: Evidence = "confirmed"
    input_tokens: int | None = None
    read_tokens: int | None = None
    written_tokens: int | None = None
    output_tokens: int | None = None
    expected_tokens: int | None = 0
    lost_tokens: int | None = 0
    estimated: bool = False
    """Whether the expected and lost tokens are estimates."""
    cost_usd: float | None = None
    lost_usd: float | None = None
    started_unix_s: float | None = None
    gap_s: float | None = None
    """Since the parent started."""
    lifetime_s: int | None = None
    """Of the parent's entry."""
    latency_ms: float | None = None
    limiter_wait_ms: float | None = None
    attempts: int = 1
    error: str | None = None
    worker: str | None = None
    release: str | None = None
    provider_reason: str | None = None
    provider_agrees: bool | None = None
    request_logged: bool = True
    coding_agent: str | None = None
    """The one whose transcript it is from. Its user may pay by subscription, and not the list prices."""
    causes: list[Cause] = []
    notes: list[str] = []
    tenant: str = ""
    rates: Rates | None = None
    """Its model's list prices."""

    @property
    def owner(self) -> str:
        """Its agent's name, or else that of the coding agent whose transcript it is from."""
        return self.agent or self.coding_agent or ""

    @property
    def missed(self) -> bool:
        """It is a miss, or is `uncached` and lost tokens by that. A short prompt that never asked loses none."""
        return self.verdict == "miss" or bool(self.lost_tokens)

    @property
    def is_lookup(self) -> bool:
        """It is a look-up in LangChain's response cache, which has a key but no prompt."""
        return self.verdict == "local" or (self.lane == LOOKUP_LANE and self.agent != LOOKUP_LANE)

    @property
    def has_parent_elsewhere(self) -> bool:
        """Whether its parent is in another session."""
        return self.parent is not None and session_of(self.parent) != self.session

    def name_of(self, other: str) -> str:
        """Another call's id, shortened to its turn if it is of this session."""
        session, _, turn = other.rpartition(":")
        return f"turn {turn}" if session == self.session else other

    @property
    def main_cause(self) -> Cause | None:
        return next((cause for cause in self.causes if cause.role == "counted"), next(iter(self.causes), None))

    @property
    def best_advice(self) -> Cause | None:
        """The one that saves most. Two savings on one call may be for the same tokens, so they are never added."""
        saving = [cause for cause in self.causes if cause.avoidable_tokens]
        return max(saving, key=lambda cause: (cause.avoidable_usd or 0, cause.avoidable_tokens)) if saving else None


class Commit(Struct, frozen=True, omit_defaults=True, gc=False):
    """An export keeps only its id."""

    id: str
    date: str | None
    subject: str | None
    between_releases: tuple[str, str] | None = None
    """The last healthy one and the first broken one, if it lies between them."""


class WrittenAt(Struct, frozen=True, omit_defaults=True, gc=False):
    """The line of source that a changed text comes from."""

    file: str
    line: int
    text: str | None
    commit: Commit | None
    package: str | None = None
    """Its name and version, if the file is of an installed package and not of the repository."""


class Finding(Struct, frozen=True, kw_only=True, gc=False):
    code: str
    category: Category
    path: str
    calls: list[str]
    lost_tokens: int
    lost_usd: float | None
    summary: str
    fix: str
    evidence: Evidence
    role: Role
    example: str
    """Its costliest call, which `path`, `summary` and `fix` describe."""
    place: str
    agent: str
    sessions: int
    began_unix_s: float | None
    avoidable_tokens: int = 0
    avoidable_usd: float | None = None
    follows: Literal["process", "release"] | None = None
    calls_left_out: int = 0
    """In a bundle, the calls that it hit but that did not fit."""
    handoff: Handoff | None = None
    estimated: bool = False
    """Whether the tokens of any of its calls are estimates."""
    written_at: WrittenAt | None = None
    called_from: Frame | None = None

    @property
    def identity(self) -> tuple[str, ...]:
        """What stays the same while a followed log adds calls to it."""
        return self.code, self.place, self.category, self.calls[0]

    def is_about(self, cause: Cause) -> bool:
        return cause.topic == ("" if self.handoff else self.code, self.place, self.category)

    def cause_in(self, call: CallReport) -> Cause:
        return min(filter(self.is_about, call.causes), key=lambda cause: cause.role != "counted")


class Loss(Struct, frozen=True, gc=False):
    lost_tokens: int
    lost_usd: float | None
    suspected_tokens: int = 0
    """The part of `lost_tokens` whose cause is only suspected."""


class Totals(Struct, frozen=True, kw_only=True, gc=False):
    calls: int = 0
    sessions: int = 0
    misses: int = 0
    uncached: int = 0
    """The calls with that verdict that lost tokens. They are not in `misses`."""
    errors: int = 0
    served_locally: int = 0
    without_usage: int = 0
    without_price: int = 0
    without_cost: int = 0
    """The calls that report tokens, but are not in `cost_usd`."""
    input_tokens: int = 0
    read_tokens: int = 0
    expected_tokens: int = 0
    lost_tokens: int = 0
    cost_usd: float | None = None
    lost_usd: float | None = None
    hit_rate: float | None = None
    reuse_rate: float | None = None
    lost_by_category: dict[Category, Loss] = {}
    """Only those that lost tokens. They add up to the whole loss."""
    avoidable_tokens: int = 0
    avoidable_usd: float | None = None
    """What following the advice would have saved, with only the best advice counted on each call."""
    from_transcripts: bool = False
    unlinked: int = 0
    """The calls that may continue an earlier one of their session, which neither a prompt nor an id shows."""

    @property
    def lacks_cache_figures(self) -> bool:
        return 0 < self.without_usage == self.calls - self.errors - self.served_locally

    @property
    def scope(self) -> str:
        return counted(self.calls, "call") + (f" in {self.sessions:,} sessions" if self.sessions > 1 else "")


class SessionSummary(Struct, frozen=True, gc=False):
    session: str
    started_unix_s: float | None
    totals: Totals


class GroupSummary(Struct, frozen=True, gc=False):
    name: str | None
    """None for the calls whose log does not say."""
    started_unix_s: float | None
    totals: Totals


class ReleaseSummary(Struct, frozen=True, kw_only=True, gc=False):
    release: str
    calls: int
    cost_per_call_usd: float | None
    reuse_rate: float | None
    first_changed_block: str | None
    """Against the release before."""
    started_unix_s: float | None = None
    last_unix_s: float | None = None
    """When its last call started. After a rollback, that is later than the next release's."""


class Diagnosis(Struct, frozen=True, kw_only=True):
    schema: int = SCHEMA
    totals: Totals
    findings: list[Finding]
    calls: Sequence[CallReport]
    releases: list[ReleaseSummary] = []
    spending: Spending | None = None
    notes: list[str] = []
    warnings: list[str] = []
