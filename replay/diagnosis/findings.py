"""From calls' causes to findings and totals."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Literal, get_args

from replay.analysis.cause import Category
from replay.causes.catalog import kind_of
from replay.diagnosis.results import CallReport, Cause, Finding, Loss, Totals

Hit = tuple[CallReport, Cause]

_UNSERVED = frozenset({"error", "local"})
_ROLES = ("counted", "hidden", "advice")


def findings_of(calls: Sequence[CallReport], by_id: dict[str, CallReport]) -> list[Finding]:
    """One for each cause at each place, the costliest first. `by_id` also has the calls' parents."""
    groups: defaultdict[tuple[str, str, str], dict[str, Hit]] = defaultdict(dict)
    for call in calls:
        for cause in call.causes:
            group = groups[cause.topic]
            if call.id not in group or cause.role == "counted":
                group[call.id] = (call, cause)
    related = (hits for group in groups.values() for hits in _related(list(group.values()), by_id))
    return sorted((_finding(hits, by_id) for hits in related), key=_rank)


def totals_of(calls: Sequence[CallReport]) -> Totals:
    verdicts = Counter([call.verdict for call in calls])
    served = [call for call in calls if call.verdict not in _UNSERVED] if verdicts.keys() & _UNSERVED else calls
    input_tokens = measured_input = read = expected = without_usage = without_price = without_cost = 0
    for call in served:
        tokens = call.input_tokens or 0
        input_tokens += tokens
        expected += call.expected_tokens or 0
        if call.read_tokens is None:
            without_usage += 1
        else:
            read += call.read_tokens
            measured_input += tokens
        without_price += call.lost_usd is None
        without_cost += call.cost_usd is None and tokens > 0
    losing = [call for call in served if call.lost_tokens]
    lost = sum(call.lost_tokens or 0 for call in losing)
    advice = [cause for call in calls if call.causes and (cause := call.best_advice)]
    return Totals(
        calls=len(calls),
        sessions=len({call.session for call in calls}),
        misses=verdicts["miss"],
        uncached=sum(call.verdict == "uncached" for call in losing),
        errors=verdicts["error"],
        served_locally=verdicts["local"],
        without_usage=without_usage,
        without_price=without_price,
        without_cost=without_cost,
        input_tokens=input_tokens,
        read_tokens=read,
        expected_tokens=expected,
        lost_tokens=lost,
        cost_usd=known_sum([call.cost_usd for call in calls]),
        lost_usd=known_sum([call.lost_usd for call in calls]),
        hit_rate=read / measured_input if measured_input else None,
        reuse_rate=(expected - lost) / expected if expected else None,
        lost_by_category=by_category(
            (cause.category if (cause := call.main_cause) else "unknown", call) for call in losing
        ),
        avoidable_tokens=sum(cause.avoidable_tokens for cause in advice),
        avoidable_usd=known_sum(cause.avoidable_usd for cause in advice),
        from_transcripts=any(call.coding_agent for call in calls),
        unlinked=sum(call.turn > 1 for call in served if not (call.parent or call.request_logged or call.coding_agent)),
    )


def by_category(losses: Iterable[tuple[Category, CallReport | Finding]]) -> dict[Category, Loss]:
    groups: dict[Category, list[CallReport | Finding]] = {category: [] for category in get_args(Category)}
    for category, loss in losses:
        groups[category].append(loss)
    return {
        category: Loss(
            tokens,
            known_sum(each.lost_usd for each in group),
            sum(each.lost_tokens or 0 for each in group if each.evidence == "suspected"),
        )
        for category, group in groups.items()
        if (tokens := sum(each.lost_tokens or 0 for each in group))
    }


def known_sum(amounts: Iterable[float | None]) -> float | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known else None


def _related(hits: list[Hit], by_id: dict[str, CallReport]) -> Iterable[list[Hit]]:
    """Two programs that each add a tool have two faults, and so have two agents.

    An agent is known by its name, or else by its session, its program or the same change. An edit between the calls
    of two agents is the fault of both, as when the nodes of a graph share one prompt.
    """
    leaders: dict[Hashable, Hashable] = {}

    def leader(member: Hashable) -> Hashable:
        while (above := leaders.setdefault(member, member)) != member:
            leaders[member] = member = leaders.setdefault(above, above)
        return member

    def owner(call: CallReport) -> Hashable:
        return call.agent or ("session", call.session)

    for call, cause in hits:
        ties: list[Hashable] = []
        if not call.agent:
            ties += [("variant", cause.variant), *(("program", each) for each in cause.program)]
        if call.parent in by_id and kind_of(cause.code).is_edit:
            ties.append(owner(by_id[call.parent]))
        for tie in ties:
            leaders[leader(tie)] = leader(owner(call))
    groups: defaultdict[Hashable, list[Hit]] = defaultdict(list)
    for hit in hits:
        groups[leader(owner(hit[0]))].append(hit)
    return groups.values()


def _finding(hits: list[Hit], by_id: dict[str, CallReport]) -> Finding:
    counted = [call for call, cause in hits if cause.role == "counted"]
    example, cause = min(hits, key=_rank_as_example)
    is_confirmed = any(each.role == cause.role and each.evidence == "confirmed" for _, each in hits)
    is_plain_edit = kind_of(cause.code).is_edit and not cause.handoff
    priced = any(call.lost_usd is not None for call, _ in hits)
    return Finding(
        code=cause.code,
        category=cause.category,
        path=cause.path,
        calls=[call.id for call, _ in hits],
        lost_tokens=sum(call.lost_tokens or 0 for call in counted),
        lost_usd=known_sum(call.lost_usd for call in counted) if counted else 0.0 if priced else None,
        summary=cause.summary,
        fix=cause.fix,
        evidence="confirmed" if is_confirmed else cause.evidence,
        role=cause.role,
        example=example.id,
        place=cause.place,
        agent=example.agent,
        sessions=len({call.session for call, _ in hits}),
        began_unix_s=hits[0][0].started_unix_s,
        avoidable_tokens=sum(each.avoidable_tokens for _, each in hits),
        avoidable_usd=known_sum(each.avoidable_usd for _, each in hits),
        follows=_follows([call for call, _ in hits], by_id) if is_plain_edit else None,
        handoff=cause.handoff,
    )


def _rank_as_example(hit: Hit) -> tuple[int, float, int, bool, bool]:
    """The costliest call comes first. Where none cost anything, one that failed does."""
    call, cause = hit
    usd, tokens = cause.avoidable_usd, cause.avoidable_tokens
    if cause.role == "counted":
        usd, tokens = call.lost_usd, call.lost_tokens or 0
    return _ROLES.index(cause.role), -(usd or 0), -tokens, call.verdict != "error", cause.evidence != "confirmed"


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
