from collections.abc import Iterator

from replay.analysis.cache.rules import LONG_LIFETIME_S, USUAL_LIFETIME_S, lifetime, longest_lifetime
from replay.analysis.cause import CauseKind, DetectedCause, Facts, Page, Quoting, Words
from replay.analysis.detection import MISSED, Step
from replay.model.call import Visible
from replay.model.rules import Rules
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


class SatIdle(Facts, frozen=True, kw_only=True):
    kind = EXPIRED
    idle_s: float
    lifetime_s: int
    is_longest: bool
    """The entry cannot outlast `lifetime_s`."""
    limiter_wait_s: float
    has_markers: bool
    rules: Rules

    def words(self, quote: Quoting) -> Words:
        lasts = "lasts" if self.is_longest else "usually lasts"
        summary = f"the cache sat idle for {duration(self.idle_s)}, and it {lasts} {duration(self.lifetime_s)}"
        if self.idle_s - self.limiter_wait_s > self.lifetime_s:
            return Words(summary, self._longer_lifetime())
        summary += f"; it expired during a wait of {duration(self.limiter_wait_s)} for the rate limiter"
        return Words(summary, "raise the limiter's rate, or let conversations under way go ahead of new ones")

    def _longer_lifetime(self) -> str:
        if not self.has_markers:
            if self.lifetime_s == USUAL_LIFETIME_S and self.rules.ttl_documented:
                return 'set prompt_cache_retention to "24h"'
            return "keep pauses short, or ask for longer retention if the provider offers it"
        if self.rules.implicit_breakpoints:
            return 'set prompt_cache_options.ttl to "12h" if such pauses are common'
        if self.idle_s <= LONG_LIFETIME_S:
            return 'set "ttl": "1h" on the markers; `replay whatif --ttl 1h` shows whether that pays'
        return "no lifetime covers this pause; compact before long waits, so that less is written again"


@MISSED.detector(order=10)
def sat_idle(step: Step) -> Iterator[DetectedCause]:
    owner, end, started = step.expected.owner, step.expected.end, step.child.call.started
    usual, longest = lifetime(owner, end), longest_lifetime(owner, end)
    if usual is None or started is None or started - (owner.call.started or started) <= usual:
        return
    if (idle := started - (step.descendants.last_use(owner, end) or started)) > usual:
        facts = SatIdle(
            idle_s=idle,
            lifetime_s=usual,
            is_longest=longest == usual,
            limiter_wait_s=(step.child.call.outcome.waited_ms or 0) / 1000,
            has_markers=owner.breakpoints,
            rules=owner.rules,
        )
        yield DetectedCause(facts, evidence="confirmed" if longest is not None and idle > longest else "suspected")
