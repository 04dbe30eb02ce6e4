"""The totals at the top of the screen."""

from collections.abc import Sequence

from replay.diagnosis.spending.results import Change
from replay.report.headline import totals_lines
from replay.report.lines import Line, Span, line_width, visible, wrapped
from replay.report.spending_text import capitalised, change_words
from replay.tui.line_view import LineView
from replay.tui.source import Snapshot
from replay.wording import counted


class Headline(LineView, can_focus=False):
    """It takes as few rows as its sentences fit into."""

    _sentences: Sequence[Line] = ()

    def show_totals(self, snapshot: Snapshot, lead: Change | None, *, is_following: bool) -> None:
        sentences = totals_lines(snapshot.totals) if snapshot.totals else [[Span("No calls yet.", "dim")]]
        first, *rest = (
            [[Span(visible(capitalised(change_words(lead).sentence)), "bold")], *sentences] if lead else sentences
        )
        state = "Reading… so far " if snapshot.partial else "● following  " if is_following else ""
        warned = f"! {counted(len(snapshot.warnings), 'warning')}  " if snapshot.warnings else ""
        self.show([[Span(state + warned, "warn"), *first], *rest])

    def show(self, sentences: Sequence[Line]) -> None:
        self._sentences = sentences
        rows: list[Line] = []
        width = self.content_size.width or self.app.size.width
        for sentence in sentences:
            if rows and (line_width([*rows[-1], *sentence]) + 2 <= width or line_width(sentence) > width):
                sentence = [*rows.pop(), Span("  "), *sentence]
            rows += wrapped(sentence, width)
        self.styles.height = len(rows)
        self.show_lines(rows)

    def on_resize(self) -> None:
        self.show(self._sentences)
