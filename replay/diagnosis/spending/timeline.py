"""From the tallies of a log's parts to its chart and its changes."""

from collections.abc import Sequence
from itertools import count, pairwise

from replay.diagnosis.spending.changes import ChangeFinder
from replay.diagnosis.spending.minutes import DAY, Minutes
from replay.diagnosis.spending.results import MOST_COLUMNS, Spending
from replay.diagnosis.spending.tally import SpendTally

_LEAST_MINUTES = 60
_LEAST_SLOTS = 10  # A few calls with a long pause between them have no course to show.
_STEPS = (2, 5, 10, 15, 30, 60, 120, 180, 360, 720, DAY, 2 * DAY)
_MOST_LEFT_OUT = 0.1  # With more, calls that move to a model without a price would look like a saving.


def spending_from(tallies: Sequence[SpendTally]) -> Spending | None:
    """None unless calls with a cost span an hour or more."""
    minutes = Minutes(tallies)
    times, left_out = minutes.times, sum(each.left_out for each in tallies)
    if len(times) < _LEAST_SLOTS or times[-1] - times[0] < _LEAST_MINUTES or not any(minutes.cost_usd):
        return None
    weeks = count((times[-1] - times[0]) // (7 * DAY * MOST_COLUMNS) * 7 * DAY + 7 * DAY, 7 * DAY)
    step = next(
        each for steps in (_STEPS, weeks) for each in steps if times[-1] // each - times[0] // each < MOST_COLUMNS
    )
    first = times[0] // step * step
    columns = list(pairwise(map(minutes.slot_at, range(first, times[-1] + step + 1, step))))
    return Spending(
        since_unix_s=first * 60,
        step_s=step * 60,
        cost_usd=[sum(minutes.cost_usd[start:end]) for start, end in columns],
        lost_usd=[sum(minutes.lost_usd[start:end]) for start, end in columns],
        changes=ChangeFinder(minutes).changes() if left_out <= sum(minutes.calls) * _MOST_LEFT_OUT else [],
        calls_left_out=left_out,
    )
