"""How each release of a program used the cache."""

from collections.abc import Sequence

from replay.analysis.causes.edits import is_accidental
from replay.analysis.causes.settings import changed_model, setting_changes
from replay.analysis.pair import Pair
from replay.analysis.stages import JudgedCall
from replay.diagnosis.findings import totals_of
from replay.diagnosis.results import ReleaseSummary


def release_summaries(nodes: Sequence[JudgedCall]) -> list[ReleaseSummary]:
    """In order of first call. Empty unless there are several releases."""
    releases: dict[str, list[JudgedCall]] = {}
    for node in nodes:
        if node.report.release:
            releases.setdefault(node.report.release, []).append(node)
    summaries, earlier = [], list[JudgedCall]()
    for name, own in releases.items() if len(releases) > 1 else ():
        totals = totals_of([node.report for node in own])
        per_call = None if totals.cost_usd is None else totals.cost_usd / totals.calls
        summaries.append(ReleaseSummary(name, totals.calls, per_call, totals.reuse_rate, _first_change(earlier, own)))
        earlier = own
    return summaries


def _first_change(earlier: list[JudgedCall], later: list[JudgedCall]) -> str | None:
    """In the first agent that both releases run and that differs. Accidents come last, as every call has them."""
    before = {node.report.agent or node.report.lane: node for node in earlier}
    after = {node.report.agent or node.report.lane: node for node in reversed(later)}
    accident = None
    for agent in sorted(before.keys() & after.keys(), key=lambda name: after[name].order):
        pair = Pair(before[agent], after[agent])
        if changed_model(pair.parent, pair.child):
            return "model"
        for change in () if pair.is_opaque else pair.head_changes:
            if not is_accidental(pair, change):
                return change.path(pair.old, pair.new)
            accident = accident or change.path(pair.old, pair.new)
        if settings := setting_changes(pair.parent, pair.child):
            return settings[0].path
    return accident
