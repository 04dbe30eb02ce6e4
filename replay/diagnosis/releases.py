"""How each release of a program used the cache."""

from collections.abc import Iterable, Mapping, Sequence

from replay.analysis.diffing.settings import changed_model, setting_changes
from replay.analysis.pair import Pair
from replay.analysis.stages import JudgedCall
from replay.diagnosis.findings import totals_of
from replay.diagnosis.results import CallReport, ReleaseSummary
from replay.diagnosis.stream import Result
from replay.model.location import JsonPath, path_text


def release_summaries(calls: Sequence[CallReport], results: Mapping[str, Result]) -> list[ReleaseSummary]:
    """In order of first call. Empty unless there are several releases."""
    releases: dict[str, list[CallReport]] = {}
    for call in calls:
        if call.release and not call.coding_agent and call.id in results:  # An agent's user has no say in its releases.
            releases.setdefault(call.release, []).append(call)
    summaries, earlier = [], list[CallReport]()
    for name, own in releases.items() if len(releases) > 1 else ():
        totals = totals_of(own)
        summary = ReleaseSummary(
            release=name,
            calls=totals.calls,
            cost_per_call_usd=None if totals.cost_usd is None else totals.cost_usd / totals.calls,
            reuse_rate=totals.reuse_rate,
            first_changed_block=path_text(_first_change(earlier, own, results)) or None,
        )
        summaries.append(summary)
        earlier = own
    return summaries


def _latest_by_agent(calls: Iterable[CallReport], results: Mapping[str, Result]) -> dict[str, JudgedCall]:
    ids = {call.agent or call.lane: call.id for call in calls if not call.is_lookup and call.request_logged}
    return {agent: judged for agent, name in ids.items() if (judged := results[name].judged)}


def _first_change(earlier: list[CallReport], later: list[CallReport], results: Mapping[str, Result]) -> JsonPath:
    """In the first agent that both releases run and that differs. Accidents come last, as every call has them."""
    before, after = _latest_by_agent(earlier, results), _latest_by_agent(reversed(later), results)
    accident: JsonPath = ()
    for agent in sorted(before.keys() & after.keys(), key=lambda name: after[name].order):
        pair = Pair(before[agent], after[agent])
        if changed_model(pair.parent, pair.child):
            return ("model",)
        for change in () if pair.is_opaque else pair.head_changes:
            if not pair.is_accident(change):
                return change.path(pair.old, pair.new)
            accident = accident or change.path(pair.old, pair.new)
        if settings := setting_changes(pair.parent, pair.child):
            return settings[0].setting.path
    return accident
