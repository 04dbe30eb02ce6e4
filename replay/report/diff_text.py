"""Draws diff rows as lines of a given width, unified or side by side."""

from collections.abc import Iterable, Iterator
from itertools import groupby, zip_longest

from replay.diagnosis.comparison import Comparison
from replay.diagnosis.results import CallReport, Cause
from replay.report.diff_layout import Row, Side
from replay.report.lines import Line, Span, Style, clipped, padded, paragraph, visible, wrapped
from replay.report.why_text import cause_label

SPLIT_FROM_WIDTH = 140
SAME_KEY = "The two look-ups have the same key."
_GUTTER = 7
_NO_PARENT = " has no parent: no earlier call shares enough with it"
_LOOKUP = " is a look-up in the response cache, so it sent no prompt. These are the messages in its key."
_RELATIONS = {"continues": ", the call that it continues", "branches": ", the call that it shares most with"}


def diff_lines(rows: Iterable[Row], width: int | None, *, split: bool = False) -> Iterator[tuple[Row, Line]]:
    """Each line with the row that it draws. With no width, nothing is wrapped or cut."""
    for changed, run in groupby(rows, key=lambda row: row.kind == "change"):
        if changed and not (split and width):
            together = list(run)
            yield from ((row, line) for row in together for line in _side(row.before, "-", width))
            yield from ((row, line) for row in together for line in _side(row.after, "+", width))
            continue
        for row in run:
            yield from ((row, line) for line in _row(row, width, split))


def _row(row: Row, width: int | None, split: bool) -> list[Line]:
    if row.kind in ("heading", "fold"):
        line = [Span(" " * _GUTTER), *row.note] if row.kind == "fold" else row.note
        return wrapped(line, width) if width else [line]
    if not (split and width):
        return _side(row.after, " ", width)
    half, (minus, plus) = (width - 1) // 2, "-+" if row.kind == "change" else "  "
    sides = zip_longest(_side(row.before, minus, half), _side(row.after, plus, half), fillvalue=Line())
    return [[*padded(left, half), Span("│", "dim"), *right] for left, right in sides]


def _side(side: Side | None, sign: str, width: int | None) -> list[Line]:
    if side is None:
        return []
    style: Style = "removed" if sign == "-" else "added" if sign == "+" else ""
    if width is None:
        texts = [side.text]
    else:
        texts = wrapped(side.text, width - _GUTTER) if style else [clipped(side.text, width - _GUTTER)]
    numbers = (f"{side.number % 10_000:>4} ", *["     "] * (len(texts) - 1))
    return [[Span(number, "dim"), Span(f"{sign} ", style), *text] for number, text in zip(numbers, texts, strict=True)]


def diff_title(comparison: Comparison, call: CallReport, causes: list[Cause], width: int | None) -> list[Line]:
    """Which calls are compared and why those, and what the diagnosis made of the changes."""
    if comparison.before is None:
        lines = [[Span(visible(call.id), "bold"), Span(_LOOKUP if call.is_lookup else _NO_PARENT)]]
    else:
        why_that = _RELATIONS[call.relation] if call.relation and comparison.before == call.parent else ""
        before = Span(visible(comparison.before), "bold")
        lines = [[Span(visible(call.id), "bold"), Span(" against "), before, Span(why_that)]]
    for cause in causes:
        lines += paragraph(cause_label(call, cause), cause.summary, width)
    if comparison.unseen:
        lines += paragraph([], comparison.unseen, width, "warn")
    elif comparison.before and all(hunk.op == "new" for hunk in comparison.hunks):
        intact = "The prefix is intact: nothing that was sent before has changed."
        lines.append([Span(SAME_KEY if call.is_lookup else intact, "good")])
    return lines
