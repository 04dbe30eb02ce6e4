"""The times at which spend changed, each with its split and with what came at that time."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from itertools import accumulate, pairwise
from math import inf
from operator import attrgetter
from typing import TypeVar

from replay.diagnosis.spending.change_points import BATCHES, LEAST_RATIO, Series
from replay.diagnosis.spending.minutes import Minutes
from replay.diagnosis.spending.results import Change, Period
from replay.diagnosis.spending.split import Traffic, split_of, usd_per_hour
from replay.diagnosis.spending.tally import Kind

Value = TypeVar("Value", bound=Hashable)

_ARRIVAL_SHARE = 0.2  # Of the later spend. A release or a model that has less did not make the change.
_ARRIVAL_GROWTH = 3  # Its share of the calls must grow this many times, since a canary may have run before.
_NEAR = 0.15  # This share of the shorter period, on each side of a change, counts as the same time.
_AGENT_SHARE = 0.75  # Of all that the agents' spend moved by. With less, no one agent is named.
_LEAST_RATIO_ALONE = 1.5  # For a change that nothing came with. Two sessions of one person differ by less.

_release: Callable[[Kind], str] = attrgetter("release")
_agent: Callable[[Kind], str] = attrgetter("agent")
_model: Callable[[Kind], str] = attrgetter("model")


def changes_in(minutes: Minutes) -> list[Change]:
    """The most marked change or two, and between those any other that has a cause to show."""
    per_call, pace = Series(minutes.cost_usd, minutes.calls), Series(minutes.calls, minutes.durations())
    prices = minutes.per_slot(lambda kind, amounts: amounts.calls * kind.rates.input if kind.rates else 0)
    # These two show a change of model, or the first misses, however much the calls' costs vary.
    signs = [Series(amounts, minutes.calls) for amounts in (prices, minutes.lost_usd)]

    def rough_cuts(start: int, end: int) -> list[int]:
        """The cost of a call comes first, as it does not swing with the time of day."""
        for series in (per_call, *signs):
            if (cuts := series.cuts(start, end)) and per_call.is_marked(*[start, *cuts, end][:3]):
                return cuts
        return pace.cuts(start, end)

    def cuts_in(start: int, end: int) -> list[int]:
        edges = [start, *rough_cuts(start, end), end]
        for at in range(1, len(edges) - 1):
            edges[at] = _at_arrival(minutes, *edges[at - 1 : at + 2])
        return edges[1:-1]

    def changes_at(edges: list[int]) -> list[Change]:
        return [_change(minutes, per_call, *edges[at : at + 3]) for at in range(len(edges) - 2)]

    edges = [0, *cuts_in(0, len(minutes.times)), len(minutes.times)]
    for start, end in list(pairwise(edges)) if len(edges) > 2 else ():
        inner = [start, *cuts_in(start, end), end]
        edges += [cut for cut, change in zip(inner[1:-1], changes_at(inner), strict=True) if _has_cause(change)]
    return [change for change in changes_at(sorted(edges)) if _is_worth_telling(change)]


def _is_worth_telling(change: Change) -> bool:
    levels = [(each.usd_per_hour, each.usd_per_call) for each in (change.before, change.after)]
    least = LEAST_RATIO if change.release or change.model or change.agent else _LEAST_RATIO_ALONE
    return any(max(pair) > min(pair) * least for pair in zip(*levels, strict=True))


def _has_cause(change: Change) -> bool:
    split = change.split_usd_per_hour
    is_of_misses = abs(split.misses) * 2 > abs(change.usd_per_hour - split.calls) and not change.is_only_traffic
    return bool(change.release or change.model or change.agent_is_new or is_of_misses)


def _change(minutes: Minutes, per_call: Series, start: int, cut: int, end: int) -> Change:
    before, after = minutes.traffic(start, cut), minutes.traffic(cut, end)
    first, last = _near(start, cut, end)
    sides = [(before, after), (minutes.traffic(first, cut), minutes.traffic(cut, last))]
    release, (model, former), split = _arrival(_release, sides) or None, _new_model(sides), split_of(before, after)
    agent = _main_agent(before, after)
    agent = agent if agent and _stands_out(minutes, agent, start, cut, end) else None
    beyond_calls = abs(usd_per_hour(after) - usd_per_hour(before) - split.calls)
    calls_differ = beyond_calls > usd_per_hour(after) * (1 - 1 / LEAST_RATIO) and per_call.is_lasting(start, cut, end)
    return Change(
        before=_period(minutes, start, cut, before),
        after=_period(minutes, cut, end, after),
        split_usd_per_hour=split,
        release=release,
        model=model,
        former_model=former,
        agent=agent,
        agent_is_new=agent is not None and all(kind.agent != agent for kind in before.amounts),
        is_only_traffic=not (release or model or agent or calls_differ),
    )


def _near(start: int, cut: int, end: int) -> tuple[int, int]:
    reach = max(round(min(cut - start, end - cut) * _NEAR), BATCHES)
    return max(cut - reach, start), min(cut + reach, end)


def _at_arrival(minutes: Minutes, start: int, cut: int, end: int) -> int:
    """Costs are noisy, so a cut is only roughly right. A release or a model that came near it tells the minute."""
    sides = [(minutes.traffic(start, cut), minutes.traffic(cut, end))]
    for value_of in (_release, _model):
        value = _arrival(value_of, sides)
        at = _first_slot(minutes, value_of, value, *_near(start, cut, end)) if value else None
        if at and min(at - start, end - at) >= BATCHES:
            return at
    return cut


def _first_slot(minutes: Minutes, value_of: Callable[[Kind], str], value: str, start: int, end: int) -> int | None:
    """The one from which this value is common, if that lies between these two."""
    own = minutes.per_slot(lambda kind, amounts: amounts.calls * (value_of(kind) == value))[start:end]
    calls = minutes.calls[start:end]
    level = sum(own) / sum(calls)
    excess = [0.0, *accumulate(mine - level * every for mine, every in zip(own, calls, strict=True))]
    at = start + excess.index(min(excess))
    return (
        at if start < at < end and sum(own[: at - start]) * _ARRIVAL_GROWTH < level * sum(calls[: at - start]) else None
    )


def _period(minutes: Minutes, start: int, end: int, traffic: Traffic) -> Period:
    calls = sum(each.calls for each in traffic.amounts.values())
    return Period(
        since_unix_s=minutes.times[start] * 60,
        until_unix_s=(minutes.times[end - 1] + 1) * 60,
        calls=calls,
        usd_per_hour=usd_per_hour(traffic),
        usd_per_call=sum(minutes.cost_usd[start:end]) / calls,
    )


def _sums(value_of: Callable[[Kind], Value], traffic: Traffic, of: str) -> dict[Value, float]:
    sums = defaultdict[Value, float](float)
    for kind, amounts in traffic.amounts.items():
        sums[value_of(kind)] += getattr(amounts, of)
    return sums


def _shares(value_of: Callable[[Kind], Value], traffic: Traffic, of: str) -> dict[Value, float]:
    sums = _sums(value_of, traffic, of)
    whole = sum(sums.values()) or 1
    return {value: each / whole for value, each in sums.items()}


def _arrival(value_of: Callable[[Kind], Value], sides: list[tuple[Traffic, Traffic]]) -> Value | None:
    """The costliest value that is much more common after than before, in each of these pairs."""
    votes = Counter[Value]()
    for before, after in sides:
        was, now = (_shares(value_of, traffic, "calls") for traffic in (before, after))
        spend = _shares(value_of, after, "cost_usd")
        for value in sorted(spend, key=spend.__getitem__, reverse=True):
            votes[value] += spend[value] >= _ARRIVAL_SHARE and now[value] >= was.get(value, 0) * _ARRIVAL_GROWTH
    return next((value for value, count in votes.items() if count == len(sides)), None)


def _new_model(sides: list[tuple[Traffic, Traffic]]) -> tuple[str | None, str | None]:
    """The model that an agent took up, and the one that it gave up for that."""

    def use(kind: Kind) -> Kind:
        return kind._replace(release="")

    if (new := _arrival(use, sides)) is None:
        return None, None
    was, now = (_shares(use, traffic, "calls") for traffic in sides[0])
    own = [each for each in was if each.agent == new.agent]
    if not own:  # The agent is new, which says enough if its model is not.
        return None if any(each.model == new.model for each in was) else new.model, None
    whole_was, whole_now = (
        sum(share for each, share in side.items() if each.agent == new.agent) for side in (was, now)
    )
    if now[new] / whole_now < was.get(new, 0) / whole_was * _ARRIVAL_GROWTH:  # The agent only got busier.
        return None, None
    return new.model, max(own, key=lambda each: was[each] / whole_was - now.get(each, 0) / whole_now).model


def _main_agent(before: Traffic, after: Traffic) -> str | None:
    """The one whose spend moved most of all, beyond the swing in traffic that the steadiest of them shows."""
    (was, calls_were), (now, calls_are) = (
        [_hourly(each, "cost_usd"), _hourly(each, "calls")] for each in (before, after)
    )
    if len(names := sorted(was.keys() | now.keys())) == 1:
        return None
    usual = sum(calls_were.values()) / len(calls_were) / 2  # The swing of an agent with few calls is mostly noise.
    swings = [calls_are.get(name, 0) / calls for name, calls in calls_were.items() if calls >= usual]
    swing = min(swings, key=lambda each: max(each, 1 / each) if each else inf)
    moved = {name: abs(now.get(name, 0) - was.get(name, 0) * swing) for name in names}
    name = max(names, key=moved.__getitem__)
    is_marked = moved[name] > min(sum(was.values()) * swing, sum(now.values())) * (LEAST_RATIO - 1)
    return name if name and is_marked and moved[name] >= sum(moved.values()) * _AGENT_SHARE else None


def _stands_out(minutes: Minutes, agent: str, *edges: int) -> bool:
    """Whether its share of the calls, or its cost for each of all calls, moved by more than the noise."""
    calls = minutes.per_slot(lambda kind, amounts: amounts.calls * (kind.agent == agent))
    cost = minutes.per_slot(lambda kind, amounts: amounts.cost_usd * (kind.agent == agent))
    return any(Series(own, minutes.calls).is_lasting(*edges) for own in (calls, cost))


def _hourly(traffic: Traffic, of: str) -> dict[str, float]:
    return {name: each / traffic.hours for name, each in _sums(_agent, traffic, of).items()}
