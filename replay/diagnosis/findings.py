"""From calls' causes to findings. Each part of a log gives tallies, and those of all parts give the findings."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Literal

from msgspec import Struct

from replay.analysis.cause import Role
from replay.causes.catalog import kind_of
from replay.diagnosis.results import CallReport, Cause, Finding
from replay.diagnosis.ties import tied
from replay.diagnosis.totals import known_sum

Hit = tuple[CallReport, Cause]

_ROLES = ("counted", "hidden", "advice")


class Tally(Struct, frozen=True, kw_only=True):
    """What some sessions add to one finding."""

    ties: list[Hashable]
    """Tallies of one topic that share one of these are one finding."""
    calls: list[str]
    starts: list[float]
    """For their order."""
    first: CallReport
    example: Hit
    sessions: int
    lost_tokens: int
    lost_usd: float | None
    avoidable_tokens: int
    avoidable_usd: float | None
    is_priced: bool
    is_estimated: bool
    confirmed_roles: set[Role]
    handovers: set[tuple[bool, bool]]
    """For the calls that have a parent: whether it ran in another release, and whether in another process."""


def findings_of(calls: Sequence[CallReport], by_id: Mapping[str, CallReport]) -> list[Finding]:
    """One for each cause at each place, the costliest first. `by_id` also has the calls' parents."""
    return findings_from(tallies_of(calls, by_id))


def tallies_of(calls: Sequence[CallReport], by_id: Mapping[str, CallReport]) -> Iterator[Tally]:
    topics: defaultdict[tuple[str, str, str], dict[str, Hit]] = defaultdict(dict)
    for call in calls:
        for cause in call.causes:
            hits = topics[cause.topic]
            if call.id not in hits or cause.role == "counted":
                hits[call.id] = (call, cause)
    for hits in topics.values():
        for related, ties in tied([(hit, _ties(*hit, by_id)) for hit in hits.values()]):
            yield _tally(related, ties, by_id)


def findings_from(tallies: Iterable[Tally]) -> list[Finding]:
    topics: defaultdict[tuple[str, str, str], list[tuple[Tally, list[Hashable]]]] = defaultdict(list)
    for tally in tallies:
        topics[tally.example[1].topic].append((tally, tally.ties))
    return sorted((_finding(related) for own in topics.values() for related, _ in tied(own)), key=_rank)


def _ties(call: CallReport, cause: Cause, by_id: Mapping[str, CallReport]) -> list[Hashable]:
    """Two programs that each add a tool have two faults, and so have two agents.

    An agent is known by its name, or else by its session, its program or the same change. An edit between the calls
    of two agents is the fault of both, as when the nodes of a graph share one prompt.
    """
    ties = [_owner(call)]
    if not call.agent:
        ties += [("variant", cause.variant), *(("program", each) for each in cause.program)]
    if call.parent and call.parent in by_id and kind_of(cause.code).is_edit:
        ties.append(_owner(by_id[call.parent]))
    return ties


def _owner(call: CallReport) -> Hashable:
    return call.agent or ("session", call.session)


def _tally(hits: list[Hit], ties: list[Hashable], by_id: Mapping[str, CallReport]) -> Tally:
    calls = [call for call, _ in hits]
    counted = [call for call, cause in hits if cause.role == "counted"]
    clock = 0.0
    return Tally(
        ties=ties,
        calls=[call.id for call in calls],
        starts=[clock := call.started_unix_s or clock for call in calls],
        first=calls[0],
        example=min(hits, key=_rank_as_example),
        sessions=len({call.session for call in calls}),
        lost_tokens=sum([call.lost_tokens or 0 for call in counted]),
        lost_usd=known_sum([call.lost_usd for call in counted]),
        avoidable_tokens=sum([cause.avoidable_tokens for _, cause in hits]),
        avoidable_usd=known_sum([cause.avoidable_usd for _, cause in hits]),
        is_priced=any(call.lost_usd is not None for call in calls),
        is_estimated=any(call.estimated for call in calls),
        confirmed_roles={cause.role for _, cause in hits if cause.evidence == "confirmed"},
        handovers={_handover(by_id[call.parent], call) for call in calls if call.parent and call.parent in by_id},
    )


def _handover(parent: CallReport, call: CallReport) -> tuple[bool, bool]:
    return (
        bool(parent.release and call.release and parent.release != call.release),
        bool(parent.worker and call.worker and parent.worker != call.worker),
    )


def _finding(tallies: list[Tally]) -> Finding:
    examples = (each.example for each in tallies)
    example, cause = min(examples, key=lambda hit: (_rank_as_example(hit), hit[0].started_unix_s or 0))
    first = min(tallies, key=lambda each: each.starts[0]).first
    timed = sorted((call for each in tallies for call in zip(each.starts, each.calls, strict=True)), key=itemgetter(0))
    lost_usd = known_sum(each.lost_usd for each in tallies)
    is_free = cause.role != "counted" and any(each.is_priced for each in tallies)
    is_plain_edit = kind_of(cause.code).is_edit and not cause.handoff
    return Finding(
        code=cause.code,
        category=cause.category,
        path=cause.path,
        calls=[name for _, name in timed],
        lost_tokens=sum(each.lost_tokens for each in tallies),
        lost_usd=0.0 if is_free else lost_usd,
        summary=cause.summary,
        fix=cause.fix,
        evidence="confirmed" if any(cause.role in each.confirmed_roles for each in tallies) else cause.evidence,
        role=cause.role,
        example=example.id,
        place=cause.place,
        agent=example.agent,
        sessions=sum(each.sessions for each in tallies),
        began_unix_s=first.started_unix_s,
        avoidable_tokens=sum(each.avoidable_tokens for each in tallies),
        avoidable_usd=known_sum(each.avoidable_usd for each in tallies),
        follows=_follows(first, {each for tally in tallies for each in tally.handovers}) if is_plain_edit else None,
        handoff=cause.handoff,
        estimated=any(each.is_estimated for each in tallies),
    )


def _rank_as_example(hit: Hit) -> tuple[int, float, int, bool, bool]:
    """The costliest call comes first. Where none cost anything, one that failed does."""
    call, cause = hit
    usd, tokens = cause.avoidable_usd, cause.avoidable_tokens
    if cause.role == "counted":
        usd, tokens = call.lost_usd, call.lost_tokens or 0
    return _ROLES.index(cause.role), -(usd or 0), -tokens, call.verdict != "error", cause.evidence != "confirmed"


def _follows(first: CallReport, handovers: set[tuple[bool, bool]]) -> Literal["process", "release"] | None:
    """Whether the change came only when a call ran in another release, or process, than its parent."""
    if handovers and all(other_release for other_release, _ in handovers):
        return "release"
    if handovers and all(other_process for _, other_process in handovers):
        # A clock differs between any two calls, so it only seems to follow the process.
        return None if any(cause.volatile_kind == "time" for cause in first.causes) else "process"
    return None


def _rank(finding: Finding) -> tuple[bool, float, int, int, int]:
    usd = (finding.lost_usd if finding.lost_tokens else finding.avoidable_usd) or 0
    tokens = finding.lost_tokens or finding.avoidable_tokens
    return not finding.lost_tokens, -usd, -tokens, _ROLES.index(finding.role), -len(finding.calls)
