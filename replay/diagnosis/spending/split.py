"""Splits the difference between two periods' spend into more calls, dearer models, longer prompts, misses and so on.

Each later call is set against the earlier calls that it stands in for: its agent's, on its model or on one that lost
calls. So an agent that only gets busier is more calls, however its prompts and prices differ from the others'.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from replay.diagnosis.spending.results import Split
from replay.diagnosis.spending.tally import Amounts, Kind
from replay.model.rates import Rates
from replay.model.usage import Usage


class Traffic(NamedTuple):
    """The calls of one period."""

    amounts: Mapping[Kind, Amounts]
    hours: float


_Product = tuple[str, Rates | None]
"""A model at a price."""


class _Calls(NamedTuple):
    product: _Product
    amounts: Amounts


def split_of(before: Traffic, after: Traffic) -> Split:
    earlier, later = _by_agent(before.amounts), _by_agent(after.amounts)
    everyone = defaultdict[_Product, Amounts](Amounts)  # What a new agent is set against.
    for kind, amounts in before.amounts.items():
        everyone[kind.model, kind.rates].add(amounts)
    parts = [0.0] * 5
    for agent, own in later.items():
        for calls, old, new in _stand_ins(earlier.get(agent), own, everyone, after.hours / before.hours):
            parts = [part + calls / after.hours * each for part, each in zip(parts, _per_call(old, new), strict=True)]
    more_calls = usd_per_hour(after) - usd_per_hour(before) - sum(parts)
    models, prompts, misses, replies, cold = parts
    # Traffic keeps a cache warm, so what it saves in that way is taken off its cost.
    warmth = _between(cold, 0, -more_calls)
    return Split(more_calls + warmth, models, prompts, misses, replies, cold - warmth)


def usd_per_hour(traffic: Traffic) -> float:
    return sum(each.cost_usd for each in traffic.amounts.values()) / traffic.hours


def _by_agent(amounts: Mapping[Kind, Amounts]) -> dict[str, dict[_Product, Amounts]]:
    agents = defaultdict[str, dict[_Product, Amounts]](lambda: defaultdict(Amounts))
    for kind, each in amounts.items():
        agents[kind.agent][kind.model, kind.rates].add(each)
    return dict(agents)


def _stand_ins(
    earlier: dict[_Product, Amounts] | None,
    later: dict[_Product, Amounts],
    everyone: dict[_Product, Amounts],
    longer: float,
) -> Iterator[tuple[float, _Calls, _Calls]]:
    """How many of one agent's later calls stand in for which earlier ones. Their period is `longer` times as long."""
    old = earlier or everyone
    had = {product: each.calls * longer for product, each in old.items()}
    has = {product: each.calls for product, each in later.items()}
    left = {product: gone for product, calls in had.items() if earlier and (gone := calls - has.get(product, 0)) > 0}
    came = {product: max(calls - had.get(product, 0), 0) for product, calls in has.items()}
    moved = min(sum(left.values()) / (sum(came.values()) or 1), 1)
    sources = left or had
    for product, amounts in later.items():
        new = _Calls(product, amounts)
        switched = came[product] * moved if product in old else amounts.calls
        if product in old:
            yield amounts.calls - switched, _Calls(product, old[product]), new
        for source, calls in sources.items() if switched else ():
            yield switched * calls / sum(sources.values()), _Calls(source, old[source]), new


def _per_call(old: _Calls, new: _Calls) -> tuple[float, ...]:
    """What each part of a `Split` but the first adds to a call. All but the models' are at the old prices."""
    was, now, old_rates = old.amounts, new.amounts, _rates(old)
    new_rates = old_rates if old.product == new.product else _rates(new)
    usage = Usage(now.input, now.read, now.written, now.output)
    models = (new_rates.cost(usage) - old_rates.cost(usage)) / now.calls
    replies = (now.output / now.calls - was.output / was.calls) * old_rates.output / 1e6
    lost = now.lost_usd * (old_rates.input / new_rates.input if new_rates.input else 1)
    misses = lost / now.calls - was.lost_usd / was.calls
    rest = now.cost_usd / now.calls - was.cost_usd / was.calls - models - replies - misses
    # Length accounts for no more than the added tokens could have cost.
    at_most = (now.input / now.calls - was.input / was.calls) * max(old_rates.input, old_rates.write_long) / 1e6
    prompts = _between(rest, 0, at_most)
    return models, prompts, misses, replies, rest - prompts


def _between(amount: float, one_end: float, other_end: float) -> float:
    return sorted((amount, one_end, other_end))[1]


def _rates(calls: _Calls) -> Rates:
    """Where only the provider's bill is known, all tokens count as costing the same."""
    flat = calls.amounts.cost_usd / (calls.amounts.input + calls.amounts.output or 1) * 1e6
    return calls.product[1] or Rates(flat, flat, flat, flat, flat)
