"""What came with a change in the bill: a release, a model, or one agent's doing."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from itertools import accumulate
from math import inf
from operator import attrgetter
from typing import NamedTuple, TypeVar

from replay.diagnosis.spending.change_points import BATCHES, LEAST_RATIO, Series
from replay.diagnosis.spending.minutes import Minutes
from replay.diagnosis.spending.split import Traffic
from replay.diagnosis.spending.tally import Kind

Value = TypeVar("Value", bound=Hashable)

_ARRIVAL_SHARE = 0.2  # Of the later spend. A release or a model that has less did not make the change.
_ARRIVAL_GROWTH = 3  # Its share of the calls must grow this many times, since a canary may have run before.
_NEAR = 0.15  # This share of the shorter period, on each side of a change, counts as the same time.
_AGENT_SHARE = 0.75  # Of all that the agents' spend moved by. With less, no one agent is named.

_release: Callable[[Kind], str] = attrgetter("release")
_agent: Callable[[Kind], str] = attrgetter("agent")
_model: Callable[[Kind], str] = attrgetter("model")


class Arrivals(NamedTuple):
    """As in `Change`."""

    release: str | None = None
    model: str | None = None
    former_model: str | None = None
    agent: str | None = None
    agent_is_new: bool = False


def arrivals_at(minutes: Minutes, start: int, cut: int, end: int) -> Arrivals:
    """A release or a model must be new both to the whole stretch after the cut, and to its first few minutes."""
    before, after = minutes.traffic(start, cut), minutes.traffic(cut, end)
    first, last = _near(start, cut, end)
    sides = [(before, after), (minutes.traffic(first, cut), minutes.traffic(cut, last))]
    agent = _main_agent(before, after)
    agent = agent if agent and _stands_out(minutes, agent, start, cut, end) else None
    is_new = agent is not None and all(kind.agent != agent for kind in before.amounts)
    return Arrivals(_arrival(_release, sides) or None, *_new_model(sides), agent, is_new)


def arrivals_between(before: Traffic, after: Traffic) -> Arrivals:
    """For a gradual change, only a model that took over little by little."""
    return Arrivals(None, *_new_model([(before, after)]))


def at_arrival(minutes: Minutes, start: int, cut: int, end: int) -> int:
    """Costs are noisy, so a cut is only roughly right. What came near it tells the minute."""
    sides = [(minutes.traffic(start, cut), minutes.traffic(cut, end))]
    for value_of in (_release, _model, _agent):
        value = _arrival(value_of, sides)
        at = _first_slot(minutes, value_of, value, *_near(start, cut, end)) if value else None
        if at and min(at - start, end - at) >= BATCHES:
            return at
    return cut


def _near(start: int, cut: int, end: int) -> tuple[int, int]:
    reach = max(round(min(cut - start, end - cut) * _NEAR), BATCHES)
    return max(cut - reach, start), min(cut + reach, end)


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
