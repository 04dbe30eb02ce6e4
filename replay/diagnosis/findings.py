"""From calls' causes to findings and totals."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal

from replay.diagnosis.results import EDIT_CODES, CallReport, Cause, Finding, SessionSummary, Totals

Hit = tuple[CallReport, Cause]

_ROLES = ("counted", "hidden", "advice")


def findings_of(calls: Sequence[CallReport], by_id: dict[str, CallReport]) -> list[Finding]:
    """One for each cause at each place, the costliest first. `by_id` also has the calls' parents."""
    groups: defaultdict[tuple[str, str, str], dict[str, Hit]] = defaultdict(dict)
    for call in calls:
        for cause in call.causes:
            group = groups[cause.code, cause.place, call.agent]
            if call.id not in group or cause.role == "counted":
                group[call.id] = (call, cause)
    findings = [_finding(hits, by_id) for group in groups.values() for hits in _related(list(group.values()))]
    return sorted(findings, key=_rank)


def totals_of(calls: Sequence[CallReport]) -> Totals:
    totals, reused, measured = Totals(len(calls), len({call.session for call in calls})), 0, 0
    for call in calls:
        if call.verdict in ("error", "local"):
            totals.errors += call.verdict == "error"
            totals.served_locally += call.verdict == "local"
            continue
        expected, lost = call.expected_tokens or 0, call.lost_tokens or 0
        totals.misses += call.missed
        totals.expected_tokens += expected
        totals.lost_tokens += lost
        reused += expected - lost
        totals.without_price += call.lost_usd is None
        totals.input_tokens += call.input_tokens or 0
        if call.read_tokens is None:
            totals.without_usage += 1
        else:
            totals.read_tokens += call.read_tokens
            measured += call.input_tokens or 0
    totals.cost_usd, totals.lost_usd = (
        known_sum(call.cost_usd for call in calls),
        known_sum(call.lost_usd for call in calls),
    )
    totals.hit_rate = totals.read_tokens / measured if measured else None
    totals.reuse_rate = reused / totals.expected_tokens if totals.expected_tokens else None
    return totals


def summary_of(calls: Sequence[CallReport]) -> SessionSummary:
    """For the calls of one session."""
    return SessionSummary(calls[0].session, calls[0].started_unix_s, totals_of(calls))


def known_sum(amounts: Iterable[float | None]) -> float | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known else None


def _related(hits: list[Hit]) -> Iterable[list[Hit]]:
    """Two programs that each add a tool have two faults. Hits belong together by session, or by the same change."""
    leaders: dict[str | int, str | int] = {}

    def leader(member: str | int) -> str | int:
        while (above := leaders.setdefault(member, member)) != member:
            leaders[member] = member = leaders.setdefault(above, above)
        return member

    for call, cause in hits:
        leaders[leader(call.session)] = leader(cause.variant)
    groups: defaultdict[str | int, list[Hit]] = defaultdict(list)
    for hit in hits:
        groups[leader(hit[0].session)].append(hit)
    return groups.values()


def _finding(hits: list[Hit], by_id: dict[str, CallReport]) -> Finding:
    counted = [call for call, cause in hits if cause.role == "counted"]
    example, cause = min(hits, key=lambda hit: (_ROLES.index(hit[1].role), hit[1].evidence != "confirmed"))
    priced = any(call.lost_usd is not None for call, _ in hits)
    return Finding(
        cause.code,
        cause.path,
        [call.id for call, _ in hits],
        sum(call.lost_tokens or 0 for call in counted),
        known_sum(call.lost_usd for call in counted) if counted else 0.0 if priced else None,
        cause.summary,
        cause.fix,
        cause.evidence,
        cause.role,
        example.id,
        cause.place,
        example.agent,
        len({call.session for call, _ in hits}),
        hits[0][0].started_unix_s,
        sum(each.avoidable_tokens for _, each in hits),
        known_sum(each.avoidable_usd for _, each in hits),
        _follows([call for call, _ in hits], by_id) if cause.code in EDIT_CODES else None,
    )


def _follows(calls: list[CallReport], by_id: dict[str, CallReport]) -> Literal["process", "release"] | None:
    """Whether the change came only when a call ran in another release, or process, than its parent."""
    pairs = [(by_id[call.parent], call) for call in calls if call.parent in by_id]
    if pairs and all(parent.release and call.release and parent.release != call.release for parent, call in pairs):
        return "release"
    if pairs and all(parent.worker and call.worker and parent.worker != call.worker for parent, call in pairs):
        # A clock differs between any two calls, so it only seems to follow the process.
        return None if any(cause.volatile_kind == "time" for cause in calls[0].causes) else "process"
    return None


def _rank(finding: Finding) -> tuple[bool, float, int, int, int]:
    usd = (finding.lost_usd or 0) + (finding.avoidable_usd or 0)
    tokens = finding.lost_tokens + finding.avoidable_tokens
    return not finding.lost_tokens, -usd, -tokens, _ROLES.index(finding.role), -len(finding.calls)
