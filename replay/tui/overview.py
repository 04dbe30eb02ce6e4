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
    compact = False

    def show(self, spending: Spending | None, *, leads: bool) -> None:
        """If it `leads`, the headline tells the main change."""
        self._spending, self._leads = spending, leads
        lines: list[Line] = []
        if spending:
            *chart, caption = chart_lines(spending, self.text_width, _SHORT_BARS if self.compact else _TALL_BARS)
            lines = chart + fact_lines(spending, self.text_width, leads=leads, main_only=self.compact)
            self.border_title = Content(f"[0] {''.join(span.text for span in caption).strip()}")
        self.styles.height = len(lines) + 1
        self.show_lines(lines)

    def on_resize(self) -> None:
        self.show(self._spending, leads=self._leads)
