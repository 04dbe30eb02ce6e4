from collections.abc import Iterator
from typing import Literal

from msgspec.structs import replace

from replay.analysis.cache.entries import stored
from replay.analysis.cache.rules import (
    LONG_LIFETIME_S,
    USUAL_LIFETIME_S,
    default_lifetime,
    lifetime,
    lifetimes_offered,
    longest_lifetime,
)
from replay.analysis.cause import Category, CauseKind, DetectedCause, Evidence, Facts, Page, Quoting, Words
from replay.analysis.detection import LAPSED, MISSED, NO_SUSPECT, Lapse, Step
from replay.analysis.stages import LinkedCall
from replay.causes._frameworks import HOUR, Framework, framework_of
from replay.causes._lapses import told_cause
from replay.causes._turns import earlier_turns
from replay.model.blocks import TTL_SECONDS
from replay.model.call import Visible, Writer
from replay.model.usage import Usage
from replay.wording import duration

EXPIRED = CauseKind(
    code="expired",
    category="tradeoff",
    needs=Visible.TIMES,
    outranks_suspects=True,
    obstacle="no change to the prompt shortens a pause; try --ttl",
    page=Page(
        title="The pause between two calls outlasted the cache.",
        meaning="An entry's clock starts when the request that wrote or last read it starts. Approvals, slow tools "
        "and rate limiters all count. A longer lifetime costs more for each write; `replay whatif` tells whether it "
        "pays.",
        broken='cache_control = {"type": "ephemeral"}  # Five minutes.\ninterrupt("Approve this refund?")',
        repaired='cache_control = {"type": "ephemeral", "ttl": "1h"}\ninterrupt("Approve this refund?")',
    ),
)


Longer = Literal["marker", "option", "retention", "none", "unknown"]
_FIXES: dict[Longer, str] = {
    "marker": 'set "ttl": "{ttl}" on the markers; `replay whatif --ttl {ttl}` shows whether that pays',
    "option": 'set prompt_cache_options.ttl to "{ttl}"; `replay whatif --ttl {ttl}` shows whether that pays',
    "retention": 'set prompt_cache_retention to "24h"',
    "none": "no lifetime that this API offers covers the pause; compact before long waits, so that less is sent again",
    "unknown": "keep pauses short, or ask for longer retention if the provider offers it",
}
# In public transcripts, the prompt after a compaction has 21,000 to 63,000 tokens. The summary's size is a guess.
_COMPACTING = Usage(input=40_000, read=40_000, write=0, output=4000)


class _Pause(Facts, frozen=True):
    idle_s: float
    lifetime_s: int
    is_longest: bool
    """The entry cannot outlast `lifetime_s`."""

    def _summary(self) -> str:
        lasts = "lasts" if self.is_longest else "usually lasts"
        return f"the cache sat idle for {duration(self.idle_s)}, and it {lasts} {duration(self.lifetime_s)}"


class SatIdle(_Pause, frozen=True, kw_only=True):
    kind = EXPIRED
    limiter_wait_s: float
    longer: Longer
    """How the API lets a request ask for a lifetime that covers the pause."""
    longer_ttl: str
    framework: Framework | None

    def words(self, quote: Quoting) -> Words:
        summary = self._summary()
        if self.idle_s - self.limiter_wait_s > self.lifetime_s:
            return Words(summary, self._to_lengthen())
        summary += f"; it expired during a wait of {duration(self.limiter_wait_s)} for the rate limiter"
        return Words(summary, "raise the limiter's rate, or let conversations under way go ahead of new ones")

    def _to_lengthen(self) -> str:
        if not self.framework or (self.longer, self.longer_ttl) != ("marker", HOUR):
            return _FIXES[self.longer].format(ttl=self.longer_ttl)
        how = f"in place of the present cache settings, {self.framework.to_mark_for_an_hour}"
        return f"{how}; `replay whatif --ttl {HOUR}` shows whether that pays"


class TookABreak(_Pause, frozen=True, kw_only=True):
    """For the user of a coding agent."""

    kind = EXPIRED
    agent: Writer
    longer_ttl: str

    def words(self, quote: Quoting) -> Words:
        fix = f"in a long session, run {self.agent.compact_command} before a break, while the cache is still warm"
        if self.longer_ttl:
            fix = f"{self.agent.to_lengthen}; `replay whatif --ttl {self.longer_ttl}` shows whether that pays"
        return Words(self._summary(), fix)


class LifetimeDropped(Facts, frozen=True):
    kind = EXPIRED
    obstacle = "the longer lifetime is asked for, and something on the way drops it"
    idle_s: float
    asked_s: int

    @property
    def category(self) -> Category:
        return "fixable"

    def words(self, quote: Quoting) -> Words:
        return Words(
            f"the cache sat idle for {duration(self.idle_s)}; the markers ask for {duration(self.asked_s)}, "
            "but the usage shows no write with that lifetime",
            "look for a gateway that drops the markers' ttl, and check that this model and platform offer it",
        )


@MISSED.detector(order=10)
def sat_idle(step: Step) -> Iterator[DetectedCause]:
    owner, end, started = step.expected.owner, step.expected.end, step.child.call.started
    usual = lifetime(owner, end)
    if usual is None or started is None or started - (owner.call.started or started) <= usual:
        return
    if (idle := started - (step.descendants.last_use(owner, end) or started)) > usual:
        waited_s = (step.child.call.outcome.waited_ms or 0) / 1000
        yield _sat_idle(owner, idle, usual, longest_lifetime(owner, end), waited_s)


@LAPSED.detector(order=10)
def lapsed_when_idle(lapse: Lapse) -> Iterator[DetectedCause]:
    parent, idle, agent = lapse.parent, lapse.idle_s, lapse.child.call.coding_agent
    if idle is None or (usual := lifetime(parent)) is None or idle <= usual:
        return
    longest = longest_lifetime(parent)
    if parent.breakpoints and not parent.options.lifetime_s and lifetimes_offered(parent):
        longest = max(LONG_LIFETIME_S, TTL_SECONDS[lifetimes_offered(parent)[-1]])  # The log does not say which it had.
    if agent is None:
        yield _sat_idle(parent, idle, usual, longest)
        return
    ttl = _ttl_that_covers(parent, idle) if agent.to_lengthen and not parent.rules.implicit_breakpoints else ""
    pause = TookABreak(idle, usual, longest == usual, agent=agent, longer_ttl=ttl)
    cause = told_cause(lapse, pause, "pause" if ttl else "break", evidence=_evidence(idle, longest))
    spared = 0 if ttl else lapse.lost_tokens + lapse.child.read_tokens - max(_COMPACTING.input, lapse.child.read_tokens)
    yield replace(cause, avoidable_tokens=spared, advice_costs=_COMPACTING) if spared > 0 else cause


def _sat_idle(
    owner: LinkedCall, idle_s: float, usual_s: int, longest_s: int | None, waited_s: float = 0
) -> DetectedCause:
    ttl = _ttl_that_covers(owner, idle_s)
    facts = SatIdle(
        idle_s=idle_s,
        lifetime_s=usual_s,
        is_longest=longest_s == usual_s,
        limiter_wait_s=waited_s,
        longer=_way_to_longer(owner, ttl),
        longer_ttl=ttl,
        framework=framework_of(owner),
    )
    return DetectedCause(facts, evidence=_evidence(idle_s, longest_s))


def _evidence(idle_s: float, longest_s: int | None) -> Evidence:
    return "confirmed" if longest_s is not None and idle_s > longest_s else "suspected"


def _ttl_that_covers(owner: LinkedCall, idle_s: float) -> str:
    return next((each for each in lifetimes_offered(owner) if TTL_SECONDS.get(each, 0) >= idle_s), "")


def _way_to_longer(owner: LinkedCall, ttl: str) -> Longer:
    if ttl:
        return "option" if owner.rules.implicit_breakpoints else "marker"
    if owner.rules.extended_retention and not owner.breakpoints and lifetime(owner) == USUAL_LIFETIME_S:
        return "retention"
    return "none" if owner.rules.ttl_documented else "unknown"


@MISSED.detector(order=11)
def lifetime_dropped(step: Step) -> Iterator[DetectedCause]:
    return (cause for cause in _lifetime_dropped(step) if cause.evidence == "confirmed")


@NO_SUSPECT.detector(order=10)
def lifetime_maybe_dropped(step: Step) -> Iterator[DetectedCause]:
    """Where the usage does not split writes by lifetime, the longer one may have been given."""
    return _lifetime_dropped(step)


def _lifetime_dropped(step: Step) -> Iterator[DetectedCause]:
    owner, idle = step.expected.owner, step.pair.gap or 0
    if not owner.breakpoints or idle <= default_lifetime(owner):
        return
    if idle > (asked := lifetime(owner, step.expected.end) or 0):
        return
    turns = [owner, *earlier_turns(owner)]
    writer = next((turn for turn in turns if turn.usage and turn.usage.write), None)
    if writer and writer.usage and not writer.usage.write_long and not any(map(_outlived_default, turns)):
        evidence: Evidence = "confirmed" if writer.reply.charge.splits_writes else "suspected"
        yield DetectedCause(LifetimeDropped(idle, asked), evidence=evidence, group=("lifetime",))


def _outlived_default(turn: LinkedCall) -> bool:
    """Whether it read all of an entry that only a longer lifetime can have kept."""
    parent = turn.parent
    if not turn.continues or parent is None or parent.call.started is None or turn.call.started is None:
        return False
    gap = turn.call.started - parent.call.started
    return gap > default_lifetime(parent) and turn.read_tokens >= stored(parent).tokens
