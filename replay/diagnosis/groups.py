"""Totals for each hour, day, agent, model, release or tenant."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial

from replay.diagnosis.results import CallReport, GroupSummary
from replay.diagnosis.totals import Subtotals, added_up, subtotals_of

GroupTally = dict[str, tuple[float | None, Subtotals]]
"""By the group's name, its first start and its totals."""


def _time(pattern: str, call: CallReport) -> str:
    return "" if call.started_unix_s is None else time.strftime(pattern, time.gmtime(call.started_unix_s))


_NAMES: dict[str, Callable[[CallReport], str]] = {
    "hour": partial(_time, "%Y-%m-%dT%H:00Z"),
    "day": partial(_time, "%Y-%m-%d"),
    "agent": lambda call: call.owner,
    "model": lambda call: call.model,
    "release": lambda call: call.release or "",
    "tenant": lambda call: call.tenant,
}
_IN_ORDER_OF_TIME = ("hour", "day", "release")


def group_tally(by: str, calls: Iterable[CallReport]) -> GroupTally:
    groups, name_of = defaultdict[str, list[CallReport]](list), _NAMES[by]
    for call in calls:
        groups[name_of(call)].append(call)
    return {name: (own[0].started_unix_s, subtotals_of(own)) for name, own in groups.items()}


def group_summaries(by: str, tallies: Iterable[GroupTally]) -> list[GroupSummary]:
    """In order of time, or else the costliest first. No session lies in two tallies."""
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
    return summaries
