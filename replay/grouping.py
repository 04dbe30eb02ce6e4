"""What `ls --by` says: a target's totals for each hour, day, agent, model, release or tenant."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial

from msgspec import Struct

from replay.diagnosis.diagnosed import DiagnosedLog
from replay.diagnosis.results import CallReport, GroupSummary
from replay.diagnosis.totals import Subtotals, added_up, subtotals_of
from replay.folders import is_rerun
from replay.loading import Filters, Loader
from replay.report.figures import clock

_Tally = dict[str, tuple[float | None, Subtotals]]
"""By the group's name, its first start and its totals."""


_NAMES: dict[str, Callable[[CallReport], str]] = {
    "hour": lambda call: clock(call.started_unix_s, "%Y-%m-%dT%H:00Z"),
    "day": lambda call: clock(call.started_unix_s, "%Y-%m-%d"),
    "agent": lambda call: call.agent,
    "model": lambda call: call.model,
    "release": lambda call: call.release or "",
    "tenant": lambda call: call.tenant,
}
_IN_ORDER_OF_TIME = ("hour", "day", "release")


class Groups(Struct, frozen=True):
    summaries: list[GroupSummary]
    warnings: list[str]


def groups_of(loader: Loader, by: str) -> Groups:
    """In order of time, or else the costliest first."""
    done = loader.in_parts(partial(_tally_of_part, by, loader.filters))
    if done and any(done.seen):
        tallies, warnings = done.seen, done.warnings
    else:
        opened = loader.open()
        tallies, warnings = [_tally(by, opened.calls)], opened.diagnosed.warnings
    groups = defaultdict[str, list[tuple[float | None, Subtotals]]](list)
    for tally in tallies:
        for name, own in tally.items():
            groups[name].append(own)
    summaries = [
        GroupSummary(
            name or None,
            min((started for started, _ in own if started is not None), default=None),
            added_up([subtotals for _, subtotals in own]),
        )
        for name, own in groups.items()
    ]
    summaries.sort(key=lambda each: (each.started_unix_s is None, each.started_unix_s))
    if by not in _IN_ORDER_OF_TIME:
        summaries.sort(key=lambda each: (-(each.totals.cost_usd or 0), -each.totals.input_tokens))
    return Groups(summaries, warnings)


def _tally_of_part(by: str, filters: Filters, diagnosed: DiagnosedLog, own: list[CallReport]) -> _Tally:
    return _tally(by, [call for call in filters.among(own) if not is_rerun(call.session)])


def _tally(by: str, calls: list[CallReport]) -> _Tally:
    groups, name_of = defaultdict[str, list[CallReport]](list), _NAMES[by]
    for call in calls:
        groups[name_of(call)].append(call)
    return {name: (own[0].started_unix_s, subtotals_of(own)) for name, own in groups.items()}
