"""What in a set of diagnosed calls is worth failing a build, or waking somebody, for."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, groupby, pairwise
from math import sqrt
from typing import Literal, TypeVar

from msgspec import Struct

from replay.causes.below_minimum import BELOW_MINIMUM
from replay.causes.breakpoint_misplaced import BREAKPOINT_MISPLACED
from replay.causes.catalog import kind_of
from replay.diagnosis.findings import findings_of
from replay.diagnosis.results import CallReport, Cause, Finding
from replay.wording import counted

Kind = Literal["changed-request", "never-cached", "low-reuse", "write-heavy", "cost-growth", "response-cache"]
Level = Literal["critical", "warning"]
Lanes = Mapping[tuple[str, str], Sequence[CallReport]]
"""By session and lane."""
Key = TypeVar("Key")

_MANY_SESSIONS = 5
"""With this many sessions some user has surely paused, so an agent's rates are pooled over all of its sessions."""
_POOLED_MISSES = 3  # Among many sessions, one or two misses are a pause or an eviction.
_LIVE_CALLS = 20  # A service that has just started has no rate to speak of.
_STREAK = 3  # Turns in a row. Two may be one compaction and the turn after it.
EARLIER_TURNS = _STREAK
"""So many turns before a call show whether it ends a streak."""
_CHANCE = 4  # Standard errors. Hundreds of agents are each judged again and again, so some will be unlucky.
_PLENTY_OF_CALLS = 1000  # A rate over so many is no bad luck.
_UNCACHED_SLOPE = 0.8  # The share of a history's growth that is paid in full when the cache does not work.
_TOO_SHORT, _UNMARKED = BELOW_MINIMUM.code, BREAKPOINT_MISPLACED.code


class Policy(Struct, frozen=True):
    accept: frozenset[str] = frozenset()
    """Causes whose losses are meant. They raise nothing, and count in no rate."""
    warn_below: float = 0.8
    critical_below: float = 0.5


class Alert(Struct, frozen=True):
    kind: Kind
    level: Level
    agent: str
    session: str | None
    """None if it is about all of the agent's sessions."""
    summary: str
    finding: Finding
    reuse_rate: float | None = None


def alerts_of(calls: Sequence[CallReport], by_id: Mapping[str, CallReport], policy: Policy) -> list[Alert]:
    """Critical ones first, then the costliest."""
    pooled = len({call.session for call in calls}) >= _MANY_SESSIONS
    scope = partial(_Scope, by_id=by_id, policy=policy, pooled=pooled)
    alerts: list[Alert] = []
    for of_agent in _grouped(calls, lambda call: call.agent).values():
        whole = scope(of_agent)
        alerts += whole.of_findings()
        for part in [whole] if pooled else map(scope, _grouped(of_agent, lambda call: call.session).values()):
            alerts += part.of_rates()
    return by_urgency(alerts)


def live_alerts(
    calls: list[CallReport], earlier: Lanes, by_id: Mapping[str, CallReport], policy: Policy
) -> tuple[list[Alert], list[Alert]]:
    """The alerts on one agent's latest calls, and those of them whose rate may be bad luck.

    A busy agent's latest calls hold one turn of each conversation, so a streak also takes the `earlier` ones.
    """
    scope = _Scope(calls, by_id, policy, pooled=True, earlier=earlier)
    return [*scope.of_findings(), *scope.of_rates()], scope.doubtful


def by_urgency(alerts: Iterable[Alert]) -> list[Alert]:
    return sorted(alerts, key=lambda a: (a.level != "critical", -(a.finding.lost_usd or 0), -a.finding.lost_tokens))


class _Scope:
    """The calls of one agent, in one session or in all."""

    def __init__(
        self,
        calls: list[CallReport],
        by_id: Mapping[str, CallReport],
        policy: Policy,
        pooled: bool,
        earlier: Lanes | None = None,
    ) -> None:
        """`earlier` is only given when following a log. It has the calls of each lane that came before `calls`."""
        self.doubtful: list[Alert] = []
        self._earlier = earlier or {}
        self._calls = calls
        self._by_id = by_id
        self._policy = policy
        self._pooled = pooled
        expecting = [call for call in calls if call.expected_tokens]
        self._enough = len(expecting) >= (1 if earlier is None else _LIVE_CALLS)
        self._excused = set(policy.accept)
        # Conversations start out too short to cache. That is a fault only if none is ever long enough.
        if not self._enough or any(call.verdict in ("hit", "miss") or call.written_tokens for call in calls):
            self._excused.add(_TOO_SHORT)
        self._expecting = [call for call in expecting if not call.lost_tokens or self._lost(call)]
        self._findings = self._findings_in(calls)

    def of_findings(self) -> Iterator[Alert]:
        for finding in self._findings:
            yield from self._of_finding(finding)

    def of_rates(self) -> Iterator[Alert]:
        if self._enough:
            yield from self._low_reuse()
            lanes = self._long_lanes() if self._findings else []
            yield from self._of_streaks("write-heavy", lanes, self._write_streaks)
            yield from self._of_streaks("cost-growth", lanes, self._growth_streaks)

    def _long_lanes(self) -> list[list[CallReport]]:
        answered = (call for call in self._calls if call.verdict != "error")
        lanes = _grouped(answered, lambda call: (call.session, call.lane))
        for name, lane in lanes.items() if self._earlier else ():
            lane[:0] = self._earlier[name]
        return [lane for lane in lanes.values() if len(lane) >= _STREAK]

    def _of_finding(self, finding: Finding) -> Iterator[Alert]:
        calls = [self._by_id[name] for name in finding.calls]
        hit = [call for call in calls if finding.cause_in(call).role == finding.role]
        check, sure = kind_of(finding.code).check, finding.evidence != "suspected"
        is_in_request = check == "changed-request" or (check == "changed-field" and finding.path and sure)
        if finding.role == "counted" and is_in_request:
            if finding.lost_tokens or any(call.verdict == "error" for call in hit):
                told = "because the request changed" if sure else "and a change in the request is suspected"
                summary = f"{counted(len(hit), 'call')} missed the cache{'' if sure else ','} {told}"
                yield self._alert("changed-request", "critical" if sure else "warning", summary, finding)
        elif check == "never-cached" and finding.lost_tokens:
            summary = f"{counted(len(hit), 'call')} repeated a prefix that is never cached"
            yield self._alert("never-cached", "critical", summary, finding)
        elif check in ("unsafe", "leak"):
            level: Level = "critical" if check == "leak" else "warning"
            summary = f"the response cache is unsafe for {counted(len(hit), 'call')}"
            yield self._alert("response-cache", level, summary, finding)
        elif finding.code == _UNMARKED and finding.role == "advice" and len(hit) > 1 and self._enough:
            expected, unmarked = self._expected_tokens(), sum(map(self._unmarked, hit))
            if unmarked and (rate := expected / (expected + unmarked)) < self._policy.warn_below:
                summary = f"{counted(len(hit), 'call')} repeated {unmarked:,} tokens that are never cached"
                yield self._weighed(self._alert("never-cached", "warning", summary, finding), rate)

    def _low_reuse(self) -> Iterator[Alert]:
        losses = [lost for call in self._expecting if (lost := self._lost(call))]
        if len(losses) < (_POOLED_MISSES if self._pooled else 1) or not self._findings:
            return
        rate, policy = max(1 - sum(losses) / self._expected_tokens(), 0), self._policy
        levels: tuple[tuple[Level, float], ...] = (("critical", policy.critical_below), ("warning", policy.warn_below))
        for level, limit in levels:
            if rate < limit:
                summary = f"the reuse rate is {int(rate * 100)}%, under {limit * 100:g}%"
                yield self._weighed(self._alert("low-reuse", level, summary, self._findings[0], rate), rate)
                return

    def _write_streaks(self, lane: list[CallReport]) -> Iterator[list[CallReport]]:
        """Turns in a row that write more than they read, and lose tokens. A large tool result only does the first."""

        def rewrites(call: CallReport) -> bool:
            heavy = (call.written_tokens or 0) > (call.read_tokens or 0)
            return heavy and (call.verdict == "cold" or bool(self._lost(call)))

        for heavy, calls in groupby(lane, rewrites):
            streak = list(calls)
            if heavy and len(streak) >= _STREAK and sum(bool(self._lost(call)) for call in streak) >= _STREAK - 1:
                yield streak

    def _growth_streaks(self, lane: list[CallReport]) -> Iterator[list[CallReport]]:
        """Turns in a row whose unread tokens grow with the history. With a working cache, they stay level."""

        def grows(step: tuple[CallReport, CallReport]) -> bool:
            before, after = step
            if before.read_tokens is None or after.read_tokens is None or after.parent != before.id:
                return False
            growth = (after.input_tokens or 0) - (before.input_tokens or 0)
            wasteful = bool(self._lost(after) or self._unmarked(after))
            return wasteful and growth > 0 and _unread(after) - _unread(before) >= growth * _UNCACHED_SLOPE

        for growing, steps in groupby(pairwise(lane), grows):
            if growing and len(streak := list(steps)) >= _STREAK:
                yield [streak[0][0], *(after for _, after in streak)]

    def _of_streaks(
        self, kind: Kind, lanes: list[list[CallReport]], find: Callable[[list[CallReport]], Iterable[list[CallReport]]]
    ) -> Iterator[Alert]:
        if not (streaks := list(chain.from_iterable(map(find, lanes)))):
            return
        calls, whole = [call for streak in streaks for call in streak], len(self._expecting)
        if self._earlier:  # Those count in the streaks, so they must count in the whole too.
            whole = max(whole, sum(bool(call.expected_tokens) for lane in lanes for call in lane))
        rare = len(calls) <= whole * (1 - self._policy.warn_below)
        if (self._pooled and rare) or not (findings := self._findings_in(calls)):
            return
        streak = max(streaks, key=len)
        first, last = streak[0], streak[-1]
        where = f"{len(streak)} turns running, from {first.id if self._pooled else f'turn {first.turn}'}"
        if kind == "write-heavy":
            summary = f"more was written than read for {where}"
        else:
            summary = f"cost per turn grew at the uncached rate for {where}: {_unread(first):,} tokens paid in full"
            summary += f", then {_unread(last):,}"
        yield self._weighed(self._alert(kind, "warning", summary, findings[0]), 1 - len(calls) / (whole or 1))

    def _weighed(self, alert: Alert, rate: float) -> Alert:
        """Adds the alert to `doubtful` if chance could have put the rate on this side of a limit."""
        calls, policy = len(self._expecting), self._policy
        # Once there is surely a fault, a doubt about its level must not hide it for long.
        has_levels = alert.kind == "low-reuse" and calls < _PLENTY_OF_CALLS / 10
        limits = (policy.warn_below, policy.critical_below) if has_levels else (policy.warn_below,)
        is_near = any(abs(rate - limit) * sqrt(calls) < _CHANCE * sqrt(limit * (1 - limit)) for limit in limits)
        if is_near and calls < _PLENTY_OF_CALLS:
            self.doubtful.append(alert)
        return alert

    def _alert(self, kind: Kind, level: Level, summary: str, finding: Finding, rate: float | None = None) -> Alert:
        first = self._calls[0]
        several = self._pooled or any(call.session != first.session for call in self._calls)
        return Alert(
            kind=kind,
            level=level,
            agent=first.agent,
            session=None if several else first.session,
            summary=summary,
            finding=finding,
            reuse_rate=rate,
        )

    def _findings_in(self, calls: Sequence[CallReport]) -> list[Finding]:
        return [finding for finding in findings_of(calls, self._by_id) if not self._is_excused(finding)]

    def _is_excused(self, cause: Cause | Finding) -> bool:
        """A hand-off is meant. Accepting it by its codes would also let accidents with those codes pass."""
        return cause.code in self._excused or cause.handoff is not None

    def _expected_tokens(self) -> int:
        return sum(call.expected_tokens or 0 for call in self._expecting)

    def _lost(self, call: CallReport) -> int:
        """Its lost tokens, unless their cause is excused."""
        cause = call.main_cause if call.lost_tokens else None
        return 0 if cause is None or self._is_excused(cause) else call.lost_tokens or 0

    def _unmarked(self, call: CallReport) -> int:
        """The tokens that it repeated behind its last marker."""
        avoidable = (cause.avoidable_tokens for cause in call.causes if cause.code == _UNMARKED)
        return 0 if _UNMARKED in self._excused else sum(avoidable)


def _unread(call: CallReport) -> int:
    return (call.input_tokens or 0) - (call.read_tokens or 0)


def _grouped(calls: Iterable[CallReport], key: Callable[[CallReport], Key]) -> dict[Key, list[CallReport]]:
    groups: defaultdict[Key, list[CallReport]] = defaultdict(list)
    for call in calls:
        groups[key(call)].append(call)
    return groups
