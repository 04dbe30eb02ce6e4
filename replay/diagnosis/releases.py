"""How each release of a program used the cache."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec import Struct

from replay.analysis.diffing.settings import changed_model, setting_changes
from replay.analysis.pair import Pair
from replay.analysis.stages import JudgedCall
from replay.diagnosis.results import CallReport, ReleaseSummary
from replay.diagnosis.totals import Subtotals, added_up, subtotals_of
from replay.model.location import JsonPath, path_text

JudgedOf = Callable[[str], JudgedCall]


class ReleaseTally(Struct, frozen=True):
    """What some sessions add to one release's summary."""

    release: str
    started: float
    last: float
    subtotals: Subtotals
    ends: list[CallReport]
    """Each agent's first call and its last."""


def release_tallies(calls: Iterable[CallReport]) -> Iterator[ReleaseTally]:
    releases = defaultdict[str, list[CallReport]](list)
    for call in calls:
        if call.release and not call.coding_agent:  # An agent's user has no say in its releases.
            releases[call.release].append(call)
    for name, own in releases.items():
        sent = [call for call in own if call.request_logged and not call.is_lookup]
        ends = {call.id for each in (sent, reversed(sent)) for call in _latest_by_agent(each).values()}
        yield ReleaseTally(
            name,
            own[0].started_unix_s or 0,
            own[-1].started_unix_s or 0,
            subtotals_of(own),
            [c for c in sent if c.id in ends],
        )


def release_summaries(tallies: Sequence[ReleaseTally], judged: JudgedOf) -> list[ReleaseSummary]:
    """In order of first call. Empty unless there are several releases."""
    releases = defaultdict[str, list[ReleaseTally]](list)
    for tally in sorted(tallies, key=lambda each: each.started):
        releases[tally.release].append(tally)
    summaries, earlier = [], list[CallReport]()
    for name, own in releases.items() if len(releases) > 1 else ():
        totals = added_up([each.subtotals for each in own])
        ends = sorted((call for each in own for call in each.ends), key=lambda call: call.started_unix_s or 0)
        summary = ReleaseSummary(
            release=name,
            calls=totals.calls,
            cost_per_call_usd=None if totals.cost_usd is None else totals.cost_usd / totals.calls,
            reuse_rate=totals.reuse_rate,
            first_changed_block=path_text(_first_change(earlier, ends, judged)) or None,
            started_unix_s=own[0].started or None,
            last_unix_s=max(each.last for each in own) or None,
        )
        summaries.append(summary)
        earlier = ends
    return summaries


def _latest_by_agent(calls: Iterable[CallReport]) -> dict[str, CallReport]:
    return {call.agent or call.lane: call for call in calls}


def _first_change(earlier: list[CallReport], later: list[CallReport], judged: JudgedOf) -> JsonPath:
    """In the first agent that both releases run and that differs. Accidents come last, as every call has them."""
    before, after = _latest_by_agent(earlier), _latest_by_agent(reversed(later))
    accident: JsonPath = ()
    for agent in filter(before.__contains__, _latest_by_agent(later)):
        pair = Pair(judged(before[agent].id), judged(after[agent].id))
        if changed_model(pair.parent, pair.child):
            return ("model",)
        for change in () if pair.is_opaque else pair.head_changes:
            if not pair.is_accident(change):
                return change.path(pair.old, pair.new)
            accident = accident or change.path(pair.old, pair.new)
        if settings := setting_changes(pair.parent, pair.child):
            return settings[0].setting.path
    return accident
