"""How each release of a program used the cache."""

from collections.abc import Sequence

from replay.analysis.diffing.settings import changed_model, setting_changes
from replay.analysis.pair import Pair
from replay.diagnosis.findings import totals_of
from replay.diagnosis.results import ReleaseSummary
from replay.diagnosis.stream import Result
from replay.model.location import JsonPath, path_text


def release_summaries(results: Sequence[Result]) -> list[ReleaseSummary]:
    """In order of first call. Empty unless there are several releases."""
    releases: dict[str, list[Result]] = {}
    for result in results:
        if result.report.release and not result.logged.is_coding_agents:  # Its user has no say in those.
            releases.setdefault(result.report.release, []).append(result)
    summaries, earlier = [], list[Result]()
    for name, own in releases.items() if len(releases) > 1 else ():
        totals = totals_of([result.report for result in own])
        summary = ReleaseSummary(
            release=name,
            calls=totals.calls,
            cost_per_call_usd=None if totals.cost_usd is None else totals.cost_usd / totals.calls,
            reuse_rate=totals.reuse_rate,
            first_changed_block=path_text(_first_change(earlier, own)) or None,
        )
        summaries.append(summary)
        earlier = own
    return summaries


def _first_change(earlier: list[Result], later: list[Result]) -> JsonPath:
    """In the first agent that both releases run and that differs. Accidents come last, as every call has them."""
    before = {each.report.agent or each.report.lane: each.judged for each in earlier if each.judged}
    after = {each.report.agent or each.report.lane: each.judged for each in reversed(later) if each.judged}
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
