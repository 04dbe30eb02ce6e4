"""The chart of spend over time, and what changed."""

from textual.content import Content

from replay.diagnosis.spending.results import Spending
from replay.report.lines import Line
from replay.report.spend_chart import chart_lines
from replay.report.spending_text import fact_lines
from replay.tui.line_view import LineView

_SHORT_BARS, _TALL_BARS = 3, 6


class Overview(LineView, can_focus=False):
    _spending: Spending | None = None
    _leads = False
    _room = 0

    def show(self, spending: Spending | None, *, leads: bool) -> None:
        """If it `leads`, the headline tells the main change."""
        self._spending, self._leads = spending, leads
        lines: list[Line] = []
        if spending:
            *chart, caption = chart_lines(
                spending, self.text_width, _TALL_BARS if self._room >= 2 * _TALL_BARS else _SHORT_BARS
            )
            lines = chart + fact_lines(spending, self.text_width, leads=leads, room=self._room - 1 - len(chart))
            self.border_title = Content(f"[0] {''.join(span.text for span in caption).strip()}")
        self.styles.height = len(lines) + 1
        self.show_lines(lines)

    def fit_into(self, rows: int) -> None:
        self._room = rows
        self.on_resize()

    def on_resize(self) -> None:
        self.show(self._spending, leads=self._leads)
