"""Adds up what each agent's cache writes cost and what they earned, for advice that only a whole log can give."""

from collections import defaultdict
from collections.abc import Container, Iterator
from typing import Literal

from msgspec import Struct

from replay.analysis.cache.entries import ESTIMATE_MARGIN
from replay.analysis.cache.rules import LONG_LIFETIME_S, default_lifetime, lifetime
from replay.analysis.cause import DetectedCause, Evidence, Facts
from replay.analysis.stages import JudgedCall
from replay.causes._blocks import marked_path
from replay.causes.write_wasted import LifetimeUnused, NeverRead
from replay.diagnosis.pricing import bill_of
from replay.model.location import Location
from replay.providers.common.prices import PriceBook

_FEWEST_CALLS = 5  # Fewer show no habit.
_LEAST_SHARE = 0.05  # Of the agent's bill. A smaller saving is not worth a change.
_FOLLOW_UP_S = 60  # Where no call ever had a follow-up, one whose tenant went on for this long without is done.

_Rate = Literal["input", "read", "write", "write_long"]


class Advice(Struct, frozen=True):
    call: str
    cause: DetectedCause
    usd: float


class _Use(Struct, gc=False):
    """One call's use of the cache. Counts are in tokens."""

    judged: JudgedCall
    agent: int
    started: float
    cost: float
    read: int
    cached: int
    """Read or written."""
    written_long: int
    """Without those that a miss already counts."""
    last_used: float
    after_pause: int = 0
    """Read from an entry that the default lifetime would have let expire."""
    of_unknown_age: int = 0
    """Read from an entry that the log does not account for."""
    read_by_others: int = 0
    is_followed: bool = False
    """It has a next turn, or a later call's cause already tells what became of its entry."""


class UnusedWrites:
    def __init__(self, prices: PriceBook | None, log_end: float = 0.0) -> None:
        """`log_end` is the Unix time at which the whole log ends, if only a part of it will be added."""
        self._prices = prices
        self._uses: dict[int, _Use] = {}
        """By the call's order."""
        self._agents: defaultdict[int, list[_Use]] = defaultdict(list)
        """Where agents have no names, the tools with which their conversations start tell them apart."""
        self._heads: dict[int, tuple[float, int]] = {}
        """When each head was last marked, and about how many tokens it has."""
        self._log_end = log_end

    def add(self, judged: JudgedCall, cost: float | None) -> None:
        usage, started, parent = judged.usage, judged.call.started, judged.parent
        read = judged.read_tokens
        if started and started > self._log_end:
            self._log_end = started
        if before := self._uses.get(parent.order) if parent else None:
            before.read_by_others = max(before.read_by_others, read)
            before.is_followed |= judged.continues or bool(judged.judgement.causes)
        if not judged.breakpoints or usage is None or started is None or cost is None:
            return
        prompt, name = judged.prompt, judged.call.envelope.agent
        if before and judged.continues and before.judged.call.envelope.agent == name:
            agent = before.agent
        else:
            agent = hash((name, judged.model, judged.host, *prompt.keys[: prompt.tools_end]))
        cached = read + (usage.write or 0)
        long = usage.write_long and max(usage.write_long - judged.judgement.lost_tokens, 0)
        use = self._uses[judged.order] = _Use(judged, agent, started, cost, read, cached, long, started)
        self._agents[agent].append(use)
        if read:
            self._note_age(use, before)
        if before and read >= before.cached:
            before.last_used = started
        if prompt.markers and 0 < prompt.markers[0].end <= prompt.history_start:
            head = usage.input * prompt.offsets[prompt.history_start] // prompt.offsets[-1]
            self._heads[judged.head_hash] = (started, head)

    def advice(self) -> Iterator[Advice]:
        for uses in self._agents.values():
            least = sum(use.cost for use in uses) * _LEAST_SHARE
            never_read = {each.call: each for each in self._never_read(uses, least)}
            yield from never_read.values()
            yield from self._lifetime_unused(uses, never_read, least)

    def _note_age(self, use: _Use, before: _Use | None) -> None:
        """Sorts what a call read by how long it had lain unused."""
        judgement, since = use.judged.judgement, use.started - default_lifetime(use.judged)
        of_parent = judgement.expected_tokens * (ESTIMATE_MARGIN if judgement.estimated else 1) if before else 0
        head_used, head = self._heads.get(use.judged.head_hash, (0.0, 0))
        known = min(use.read, round(max(of_parent, head * ESTIMATE_MARGIN)))
        use.of_unknown_age = use.read - known
        if before is None or before.last_used < since:
            kept_warm = head if head_used >= since else 0
            use.after_pause = 0 if known <= kept_warm * ESTIMATE_MARGIN else known - kept_warm

    def _lifetime_unused(self, uses: list[_Use], advised: Container[str], least: float) -> Iterator[Advice]:
        writers = [use for use in uses if use.written_long and use.judged.id not in advised]
        if not writers or sum(use.read > 0 for use in uses) < _FEWEST_CALLS:
            return
        premiums = [self._extra(use, use.written_long, "write_long", "write") for use in writers]
        saved = sum(premiums) - sum(self._extra(use, use.after_pause, "write", "read") for use in uses)
        # It must hold even if the long lifetime is what kept the entries from before the log.
        if saved - sum(self._extra(use, use.of_unknown_age, "write", "read") for use in uses) <= least:
            return
        facts = LifetimeUnused(default_lifetime(writers[0].judged), sum(use.after_pause > 0 for use in uses))
        is_sure, share = self._log_end - writers[0].started >= LONG_LIFETIME_S, saved / sum(premiums)
        for use, usd in zip(writers, premiums, strict=True):
            cause = _cause(facts, Location(), "lifetime", use.written_long, is_sure=is_sure)
            yield Advice(use.judged.id, cause, usd * share)

    def _never_read(self, uses: list[_Use], least: float) -> Iterator[Advice]:
        """For calls that stand alone. The last turn of a conversation cannot know that it is the last."""
        if len(uses) < _FEWEST_CALLS or len(unread := self._unread(uses)) < _FEWEST_CALLS - 1:  # The last may yet be.
            return
        shared = sorted(use.read for use in unread)[len(unread) // 2]  # The start that most read keeps its marker.
        wasted = ((use, use.cached - max(use.read, use.read_by_others, shared)) for use in unread)
        premiums = [(use, tokens, self._premium(use, tokens)) for use, tokens in wasted if tokens > 0]
        # The same marker pays where a first call's own text is read: by its second turn, or by another first call.
        readers = (use for use in uses if not _is_past_second_turn(use.judged))
        earned = sum(self._extra(use, max(use.read - shared, 0), "input", "read") for use in readers)
        if (paid := sum(usd for _, _, usd in premiums)) - earned <= least:
            return
        is_sure = sum(map(self._has_expired, unread)) >= _FEWEST_CALLS
        for use, tokens, usd in premiums:
            judged = use.judged
            facts = NeverRead(judged.rules.implicit_breakpoints and not judged.options.explicit_only)
            cause = _cause(facts, Location(marked_path(judged, judged.cached_end)), "unread", tokens, is_sure=is_sure)
            yield Advice(judged.id, cause, usd * (1 - earned / paid))

    def _unread(self, uses: list[_Use]) -> list[_Use]:
        """The calls that stand alone, and whose last entry had its chance to be read."""
        sizes_read = {use.read for use in uses}  # A read has the exact size of its entry, whoever the parent is.
        any_followed = any(use.judged.continues for use in uses)
        latest = {use.judged.call.envelope.tenant: use.started for use in uses}

        def was_passed_by(use: _Use) -> bool:
            return not any_followed and latest[use.judged.call.envelope.tenant] - use.started >= _FOLLOW_UP_S

        return [
            use
            for use in uses
            if not (use.judged.continues or use.is_followed or use.judged.judgement.causes or use.judged.reply.summed)
            and use.cached > use.read
            and use.cached not in sizes_read
            and (self._has_expired(use) or was_passed_by(use))
        ]

    def _has_expired(self, use: _Use) -> bool:
        # Only a long write needs the prompt, which may have to be built again.
        seconds = lifetime(use.judged) if use.written_long else default_lifetime(use.judged)
        return self._log_end - use.started > (seconds or 0)

    def _premium(self, use: _Use, tokens: int) -> float:
        """Of a call's last written tokens, over plain input. Long writes come first in a prompt."""
        short = min(tokens, use.cached - use.read - use.written_long)
        return self._extra(use, short, "write", "input") + self._extra(use, tokens - short, "write_long", "input")

    def _extra(self, use: _Use, tokens: int, dearer: _Rate, cheaper: _Rate) -> float:
        """How many dollars more these tokens of a call cost at one rate than at another."""
        rates = bill_of(use.judged, self._prices).rates if tokens else None
        return tokens * float(getattr(rates, dearer) - getattr(rates, cheaper)) / 1e6 if rates else 0.0


def _is_past_second_turn(judged: JudgedCall) -> bool:
    return judged.continues and judged.parent is not None and judged.parent.continues


def _cause(facts: Facts, location: Location, group: str, tokens: int, *, is_sure: bool) -> DetectedCause:
    evidence: Evidence = "confirmed" if is_sure else "suspected"
    return DetectedCause(facts, location, evidence=evidence, role="advice", group=(group,), avoidable_tokens=tokens)
