"""Spend over time as bars, with the loss at the foot of each. Its characters carry the meaning without colour."""

from itertools import groupby

from replay.diagnosis.spending.results import Spending
from replay.report import figures
from replay.report.lines import Line, Span, Style
from replay.wording import duration

_EIGHTHS = " ▁▂▃▄▅▆▇█"
_LOST, _SOME_LOST = "▒", "━"
_DAY_S = 86_400
_TICKS_S = (600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200, _DAY_S, 2 * _DAY_S)
_LABEL_ROOM = 9
_WIDEST = 80

_Cell = tuple[str, Style]


def chart_lines(spending: Spending, width: int | None, height: int = 5) -> list[Line]:
    """`height` rows of bars, an axis with ▲ or ▼ at each change, its times, and a caption."""
    top = max(spending.cost_usd)
    scale = figures.usd(top)
    wide = min(max((min(width or _WIDEST, 2 * _WIDEST) - len(scale) - 3) // len(spending.cost_usd), 1), 3)
    bars = [_bar(cost / (top or 1) * height, lost / (top or 1) * height, height) for cost, lost in columns(spending)]
    axis: list[_Cell] = [
        (_SOME_LOST, "bad") if lost else ("─", "dim") for _, lost in columns(spending) for _ in range(wide)
    ]
    for change in spending.steps:
        at = int(place_of(spending, change.after.since_unix_s) * wide)
        axis[min(max(at, 0), len(axis) - 1)] = ("▲" if change.is_rise else "▼", "warn")
    lines = [
        [
            Span(f"{scale} ┤" if row == height - 1 else f"{'':{len(scale)}} │", "dim"),
            *_joined([bar[row] for bar in bars for _ in range(wide)]),
        ]
        for row in reversed(range(height))
    ]
    margin, times = " " * (len(scale) + 2), ""
    for column, label in ticks(spending, -(-_LABEL_ROOM // wide)):
        times = times.ljust(column * wide) + label if column * wide + len(label) <= len(axis) + 1 else times
    legend = [Span("  "), Span(_LOST + _SOME_LOST, "bad"), Span(" lost to misses", "dim")] * any(spending.lost_usd)
    legend += [Span("  "), Span("▲▼", "warn"), Span(" change", "dim")] * bool(spending.steps)
    return [
        *lines,
        [Span(f"{'$0':>{len(scale)}} └", "dim"), *_joined(axis)],
        [Span(margin + times, "dim")],
        [Span(margin + caption(spending), "dim"), *legend],
    ]


def caption(spending: Spending) -> str:
    step = {3600: "hour", _DAY_S: "day"}.get(spending.step_s) or duration(spending.step_s)
    return f"spend per {step} from {figures.clock(spending.since_unix_s, '%Y-%m-%d')}, UTC"


def columns(spending: Spending) -> list[tuple[float, float]]:
    """Each one's cost, and the loss in that."""
    return [(cost, min(lost, cost)) for cost, lost in zip(spending.cost_usd, spending.lost_usd, strict=False)]


def place_of(spending: Spending, unix_s: float) -> float:
    """In columns from the left."""
    return (unix_s - spending.since_unix_s) / spending.step_s


def ticks(spending: Spending, apart: int) -> list[tuple[int, str]]:
    """Round times, each with its column, at least so many columns apart. Midnight is told by its date."""
    step, first = spending.step_s, int(spending.since_unix_s)
    every = next((each for each in _TICKS_S if each >= step * apart and not each % step), step * apart)
    times = range(
        -(-first // every) * every if every <= _DAY_S else first, first + step * len(spending.cost_usd), every
    )
    return [((at - first) // step, figures.clock(at, "%H:%M" if at % _DAY_S else "%b %d")) for at in times]


def _bar(cost: float, lost: float, height: int) -> list[_Cell]:
    """From the foot up, with amounts in rows. A row counts as lost if most of what it holds is."""
    cells: list[_Cell] = []
    for row in range(height):
        held = min(max(cost - row, 0), 1)
        eighths = max(round(held * 8), row == 0 and cost > 0)
        is_lost = (lost - row) * 2 > held
        cells.append((_LOST if is_lost and eighths > 4 else _EIGHTHS[eighths], "bad" if is_lost else "path"))
    return cells


def _joined(cells: list[_Cell]) -> Line:
    return [Span("".join(sign for sign, _ in run), style) for style, run in groupby(cells, key=lambda cell: cell[1])]
