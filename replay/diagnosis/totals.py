"""Adds calls up."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import get_args

from msgspec.structs import replace

from replay.analysis.cause import Category
from replay.diagnosis.results import CallReport, Finding, Loss, Totals

_UNSERVED = frozenset({"error", "local"})
_CATEGORIES: tuple[Category, ...] = get_args(Category)
_COUNTS = [name for name, kind in Totals.__annotations__.items() if kind is int]
_DOLLARS = [name for name in Totals.__annotations__ if name.endswith("_usd")]

Subtotals = tuple[Totals, int]
"""With the input tokens that the hit rate is a share of."""


def totals_of(calls: Sequence[CallReport]) -> Totals:
    return subtotals_of(calls)[0]


def added_up(parts: Sequence[Subtotals]) -> Totals:
    """No session lies in two parts."""
    totals = [each for each, _ in parts]
    counts = {name: sum(getattr(each, name) for each in totals) for name in _COUNTS}
    dollars = {name: known_sum(getattr(each, name) for each in totals) for name in _DOLLARS}
    losses = {
        kind: [each.lost_by_category[kind] for each in totals if kind in each.lost_by_category] for kind in _CATEGORIES
    }
    return replace(
        Totals(
            hit_rate=_share(counts["read_tokens"], sum(measured for _, measured in parts)),
            reuse_rate=_share(counts["expected_tokens"] - counts["lost_tokens"], counts["expected_tokens"]),
            lost_by_category={kind: _added_losses(own) for kind, own in losses.items() if own},
            from_transcripts=any(each.from_transcripts for each in totals),
        ),
        **counts,
        **dollars,
    )


def subtotals_of(calls: Sequence[CallReport]) -> Subtotals:
    verdicts = Counter([call.verdict for call in calls])
    served = [call for call in calls if call.verdict not in _UNSERVED] if verdicts.keys() & _UNSERVED else calls
    input_tokens = measured_input = read = expected = without_usage = without_price = without_cost = 0
    for call in served:
        tokens = call.input_tokens or 0
        input_tokens += tokens
        expected += call.expected_tokens or 0
        if call.read_tokens is None:
            without_usage += 1
        else:
            read += call.read_tokens
            measured_input += tokens
        without_price += call.lost_usd is None
        without_cost += call.cost_usd is None and tokens > 0
    losing = [call for call in served if call.lost_tokens]
    lost = sum(call.lost_tokens or 0 for call in losing)
    advice = [cause for call in calls if call.causes and (cause := call.best_advice)]
    totals = Totals(
        calls=len(calls),
        sessions=len({call.session for call in calls}),
        misses=verdicts["miss"],
        uncached=sum(call.verdict == "uncached" for call in losing),
        errors=verdicts["error"],
        served_locally=verdicts["local"],
        without_usage=without_usage,
        without_price=without_price,
        without_cost=without_cost,
        input_tokens=input_tokens,
        read_tokens=read,
        expected_tokens=expected,
        lost_tokens=lost,
        cost_usd=known_sum([call.cost_usd for call in calls]),
        lost_usd=known_sum([call.lost_usd for call in calls]),
        hit_rate=_share(read, measured_input),
        reuse_rate=_share(expected - lost, expected),
        lost_by_category=by_category(
            (cause.category if (cause := call.main_cause) else "unknown", call) for call in losing
        ),
        avoidable_tokens=sum(cause.avoidable_tokens for cause in advice),
        avoidable_usd=known_sum(cause.avoidable_usd for cause in advice),
        from_transcripts=any(call.coding_agent for call in calls),
        unlinked=sum(call.turn > 1 for call in served if not (call.parent or call.request_logged or call.coding_agent)),
    )
    return totals, measured_input


def by_category(losses: Iterable[tuple[Category, CallReport | Finding]]) -> dict[Category, Loss]:
    groups: dict[Category, list[CallReport | Finding]] = {category: [] for category in _CATEGORIES}
    for category, loss in losses:
        groups[category].append(loss)
    return {
        category: Loss(
            tokens,
            known_sum(each.lost_usd for each in group),
            sum(each.lost_tokens or 0 for each in group if each.evidence == "suspected"),
        )
        for category, group in groups.items()
        if (tokens := sum(each.lost_tokens or 0 for each in group))
    }


def known_sum(amounts: Iterable[float | None]) -> float | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known else None


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _added_losses(losses: list[Loss]) -> Loss:
    tokens, suspected = sum(each.lost_tokens for each in losses), sum(each.suspected_tokens for each in losses)
    return Loss(tokens, known_sum(each.lost_usd for each in losses), suspected)
