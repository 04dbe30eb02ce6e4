"""When the bill changed, what came with that, and what the change is made of."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import astuple

from replay.diagnosis.results import Totals
from replay.diagnosis.spending.results import Change, Spending
from replay.report import figures
from replay.report.lines import Line, label, paragraph
from replay.report.spend_chart import chart_lines
from replay.wording import counted, duration, listed

_PARTS = (
    ("more calls", "fewer calls"),
    ("dearer models", "cheaper models"),
    ("longer prompts", "shorter prompts"),
    ("cache misses", "fewer cache misses"),
    ("longer replies", "shorter replies"),
    ("more new text", "less new text"),
)
_MIX = ("a dearer mix of calls", "a cheaper mix of calls")
_LONG_PERIOD_S = 30 * 3600  # Between two such periods, dollars are told by the day.
_CHANGES_SHOWN = 3
_SPIKE_S, _SPIKE_RATIO = 4 * 3600, 3  # A working day is longer, and most daily swings are lower.
_TRAFFIC_TO_LOSS = 5  # More calls are seldom a fault, so they must cost this many times the loss to come before it.


class ChangeWords(NamedTuple):
    sentence: str
    """Without its full stop, in lower case."""
    came_with: str
    split: str
    """Its parts add up as they are shown."""


def by_weight(changes: list[Change]) -> list[Change]:
    """Rises first, and of those the one that has cost most."""
    return sorted(changes, key=lambda each: (each.is_rise, not each.is_only_traffic, abs(each.usd)), reverse=True)


def leading_change(spending: Spending | None, totals: Totals) -> Change | None:
    """The change that is the answer, ahead of the totals. A fall or a busy afternoon must not bury a loss."""
    if spending is None or not spending.changes or not (change := by_weight(spending.changes)[0]).is_rise:
        return None
    split = change.split_usd_per_hour
    if totals.sessions == 1 and split.prompts >= max(astuple(split)[1:]):  # Every conversation grows.
        return None
    before, after, lost = change.before, change.after, totals.lost_usd or 0
    if not change.is_only_traffic:
        return change if change.usd * 2 > lost else None
    is_spike = (
        after.until_unix_s - after.since_unix_s < _SPIKE_S and after.usd_per_hour > before.usd_per_hour * _SPIKE_RATIO
    )
    lasts = after.until_unix_s > spending.since_unix_s + spending.step_s * (len(spending.cost_usd) - 2)
    return change if (is_spike or lasts) and change.usd > lost * _TRAFFIC_TO_LOSS else None


def spending_lines(spending: Spending, width: int | None, *, leads: bool) -> list[Line]:
    """If it `leads`, the main change stands above the chart."""
    main = capitalised(change_words(by_weight(spending.changes)[0]).sentence) if leads else ""
    lines = paragraph([], main, width, "bold") if main else []
    return [*lines, *chart_lines(spending, width), *fact_lines(spending, width, leads=leads)]


def fact_lines(spending: Spending, width: int | None, *, leads: bool, room: float = math.inf) -> list[Line]:
    """As many whole facts as fit into so many rows."""
    lines: list[Line] = []
    for word, text in change_facts(spending, leads=leads):
        if len(more := lines + paragraph([label(word)], text, width)) > room:
            break
        lines = more
    return lines


def change_facts(spending: Spending, *, leads: bool) -> Iterator[tuple[str, str]]:
    """Each with its label. If it `leads`, the main change has been told."""
    for rank, change in enumerate(by_weight(spending.changes)[:_CHANGES_SHOWN]):
        told = change_words(change)
        if rank or not leads:
            yield "also" if rank else "change", told.sentence + (told.came_with and f", with {told.came_with}")
        elif told.came_with:
            yield "with", told.came_with
        if change.is_rise or not rank:
            yield "split", told.split
    if count := spending.calls_left_out:
        yield "note", f"the chart leaves out {counted(count, 'call')} with no time or no known cost"


def capitalised(sentence: str) -> str:
    return f"{sentence[0].upper()}{sentence[1:]}."


def change_words(change: Change) -> ChangeWords:
    unit, levels, amounts = _by_time(change) if change.shows_in_bill else _by_call(change)
    digits = figures.decimals(min(levels))
    was, now = (round(each * 10**digits) for each in levels)
    rounded = figures.adding_up([each * 10**digits for each in amounts], now - was)

    def shown(amount: int, sign: str = "") -> str:
        return f"{'-' if amount < 0 else sign}${abs(amount) / 10**digits:,.{digits}f}"

    names = (_PARTS[0] if change.shows_in_bill else _MIX, *_PARTS[1:])
    ranked = sorted(zip(rounded, names, strict=True), key=lambda part: -abs(part[0]))
    parts = ", ".join(
        f"{shown(amount, '+')} {more if amount > 0 else less}" for amount, (more, less) in ranked if amount
    )
    what = "the bill" if change.shows_in_bill else "the cost of a call"
    how = f"up {levels[1] / levels[0]:,.1f}×" if change.is_rise and levels[0] else "up" if change.is_rise else "down"
    is_exact = change.release or change.model or change.agent_is_new
    when = f"{'at' if is_exact else 'around'} {figures.minute(change.after.since_unix_s)}"
    if change.is_gradual:
        hours = round((change.after.until_unix_s - change.before.since_unix_s) / 3600)
        when = f"gradually, over {duration(hours * 3600)}"
    sentence = f"{what} went {how} {when}, from {shown(was)} to {shown(now)}{f' {unit}' * change.shows_in_bill}"
    return ChangeWords(sentence, _came_with(change), f"{shown(now - was, '+')} {unit}" + (parts and f" = {parts}"))


def _by_time(change: Change) -> tuple[str, list[float], list[float]]:
    """The unit, the levels before and after, and the parts of their difference."""
    periods = change.before, change.after
    is_long = min(each.until_unix_s - each.since_unix_s for each in periods) >= _LONG_PERIOD_S * (
        0.5 if change.is_gradual else 1
    )
    hours, unit = (24, "a day") if is_long else (1, "an hour")
    return (
        unit,
        [each.usd_per_hour * hours for each in periods],
        [usd * hours for usd in astuple(change.split_usd_per_hour)],
    )


def _by_call(change: Change) -> tuple[str, list[float], list[float]]:
    """As `_by_time`. The number of calls plays no part here, but which agents make them does."""
    was, now = change.before.usd_per_call, change.after.usd_per_call
    hours_per_call = now / (change.after.usd_per_hour or 1)
    parts = [usd * hours_per_call for usd in astuple(change.split_usd_per_hour)[1:]]
    return "a call", [was, now], [now - was - sum(parts), *parts]


def _came_with(change: Change) -> str:
    model = change.model and f"model {change.model}"
    if change.model and change.former_model:
        is_same = change.model == change.former_model
        model = f"another price for {change.model}" if is_same else f"{change.model} in place of {change.former_model}"
    new_agent = change.agent_is_new and f"the new agent {change.agent}"
    came = listed([each for each in (change.release and f"release {change.release}", new_agent, model) if each])
    if change.agent and not change.agent_is_new:
        return f"{came}, in agent {change.agent}" if came else f"a change in agent {change.agent}"
    return came
