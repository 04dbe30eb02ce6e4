"""The times at which spend changed, each with its split and with what came at that time."""

from itertools import pairwise

from replay.diagnosis.spending.arrivals import Arrivals, arrivals_at, arrivals_between, at_arrival
from replay.diagnosis.spending.change_points import LEAST_RATIO, Series, Stretch
from replay.diagnosis.spending.minutes import Minutes
from replay.diagnosis.spending.results import Change, Period
from replay.diagnosis.spending.split import Traffic, split_of, usd_per_hour

_LEAST_RATIO_ALONE = 1.5  # For a change without a release or a model. Two sessions of one person differ by less.
_BRIEF = 0.03  # Of a log's time. A shorter lull, such as the thin start of any log, is no level to compare with.


class ChangeFinder:
    def __init__(self, minutes: Minutes) -> None:
        self._minutes, self._end = minutes, len(minutes.times)
        self._per_call = Series(minutes.cost_usd, minutes.calls)
        self._pace = Series(minutes.calls, minutes.durations())
        prices = minutes.per_slot(lambda kind, amounts: amounts.calls * kind.rates.input if kind.rates else 0)
        # These two show a change of model, or the first misses, however much the calls' costs vary.
        self._signs = [Series(amounts, minutes.calls) for amounts in (prices, minutes.lost_usd)]

    def changes(self) -> list[Change]:
        """A slope also fits two steps, so steps come first if there is a cause to show for one."""
        steps = self._steps()
        return steps if any(map(_has_cause, steps)) else self._slope() or steps

    def _steps(self) -> list[Change]:
        """The most marked one or two, and between those any other that has a cause to show."""
        edges = self._edges(0, self._end)
        for start, end in list(pairwise(edges)) if len(edges) > 2 else ():
            inner = self._edges(start, end)
            steps = zip(inner[1:-1], self._steps_at(inner), strict=True)
            edges += [cut for cut, step in steps if step and _has_cause(step)]
        return list(filter(None, self._steps_at(sorted(edges))))

    def _edges(self, start: int, end: int) -> list[int]:
        """These slots, with the cuts between them. The cost of a call comes first, as no daily swing moves it."""
        for series in (self._per_call, *self._signs):
            edges = self._edges_of(series, start, end)
            is_of_calls = any(step and not step.is_only_traffic for step in self._steps_at(edges))
            if is_of_calls and self._per_call.is_marked(*edges[:3]):
                return edges
        return self._edges_of(self._pace, start, end)

    def _edges_of(self, series: Series, start: int, end: int) -> list[int]:
        edges = [start, *series.cuts(start, end), end]
        for at in range(1, len(edges) - 1):
            edges[at] = at_arrival(self._minutes, *edges[at - 1 : at + 2])
        return edges

    def _steps_at(self, edges: list[int]) -> list[Change | None]:
        return [self._step(*edges[at : at + 3]) for at in range(len(edges) - 2)]

    def _step(self, start: int, cut: int, end: int) -> Change | None:
        came, pace_moved = arrivals_at(self._minutes, start, cut, end), self._pace.is_lasting(start, cut, end)
        change = self._change((start, cut), (cut, end), came, self._per_call.is_lasting(start, cut, end))
        times = self._minutes.times
        lows = [(start, cut) if is_up else (cut, end) for is_up in (change.is_rise, change.usd_per_hour > 0)]
        for first, last in lows:
            is_brief = times[last - 1] - times[first] < (times[-1] - times[0]) * _BRIEF
            is_cut_short = first == 0 or last == self._end  # By the log, so it may well have lasted.
            if is_brief and not (is_cut_short and (came.release or came.model)):
                return None
        return change if _is_marked(change, by_the_hour=pace_moved or any(came)) else None

    def _slope(self) -> list[Change]:
        """From the first fifth to the last, if the cost of a call or the traffic moves evenly all the way."""
        for series in (self._per_call, self._pace):
            if ends := series.slope_ends(0, self._end):
                came = arrivals_between(*(self._minutes.traffic(*stretch) for stretch in ends))
                change = self._change(*ends, came, series is self._per_call, is_gradual=True)
                if _is_marked(change, by_the_hour=series is self._pace):
                    return [change]
        return []

    def _change(
        self, earlier: Stretch, later: Stretch, came: Arrivals, per_call_moved: bool, *, is_gradual: bool = False
    ) -> Change:
        before, after = self._minutes.traffic(*earlier), self._minutes.traffic(*later)
        split = split_of(before, after)
        beyond_calls = abs(usd_per_hour(after) - usd_per_hour(before) - split.calls)
        calls_differ = per_call_moved and beyond_calls > usd_per_hour(after) * (1 - 1 / LEAST_RATIO)
        return Change(
            before=self._period(*earlier, before),
            after=self._period(*later, after),
            split_usd_per_hour=split,
            **came._asdict(),
            is_only_traffic=not (any(came) or calls_differ),
            is_gradual=is_gradual,
        )

    def _period(self, start: int, end: int, traffic: Traffic) -> Period:
        calls = sum(each.calls for each in traffic.amounts.values())
        return Period(
            since_unix_s=self._minutes.times[start] * 60,
            until_unix_s=(self._minutes.times[end - 1] + 1) * 60,
            calls=calls,
            usd_per_hour=usd_per_hour(traffic),
            usd_per_call=sum(self._minutes.cost_usd[start:end]) / calls,
        )


def _is_marked(change: Change, *, by_the_hour: bool) -> bool:
    """Unless it is known to be no noise, the spend `by_the_hour` does not count."""
    periods = change.before, change.after
    least = LEAST_RATIO if change.release or change.model else _LEAST_RATIO_ALONE
    levels = [sorted(each.usd_per_hour for each in periods)] if by_the_hour and change.shows_in_bill else []
    levels += [] if change.is_only_traffic else [sorted(each.usd_per_call for each in periods)]
    return any(high > low * least for low, high in levels)


def _has_cause(change: Change) -> bool:
    split = change.split_usd_per_hour
    is_of_misses = abs(split.misses) * 2 > abs(change.usd_per_hour - split.calls) and not change.is_only_traffic
    return bool(change.release or change.model or change.agent_is_new or is_of_misses)
