"""The diff pane."""

from itertools import takewhile
from typing import ClassVar

from textual.binding import Binding, BindingType

from replay.diagnosis.comparison import on_one_path
from replay.report.diff_layout import Row
from replay.report.diff_text import SPLIT_FROM_WIDTH, diff_lines
from replay.report.lines import Line, as_text, paragraph
from replay.tui.line_view import LineView, next_index


class DiffView(LineView):
    HELP_TEXT = (
        "What changed against the parent, the previous turn or a baseline, block by block. Equal stretches are "
        "folded, and characters that a terminal would hide are drawn as symbols."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("s", "screen.split", "Split", tooltip="Side by side, or unified"),
        Binding("w", "screen.whitespace", "Spaces", tooltip="Show spaces and tabs"),
    ]

    def __init__(self, *, id: str) -> None:
        super().__init__(id=id)
        self.split: bool | None = None
        """None leaves it to the width."""
        self._rows: list[Row] = []
        self._origins: list[Row] = []
        self._target = ""
        self._message = ""
        self._match = -1

    @property
    def is_split(self) -> bool:
        return self.text_width >= SPLIT_FROM_WIDTH if self.split is None else self.split

    def show(self, rows: list[Row], target: str, message: str = "") -> None:
        """`target` is the path to scroll to."""
        self._rows, self._target, self._message = rows, target, message
        self.lay_out()

    def toggle_split(self) -> None:
        self.split = not self.is_split
        self.lay_out()

    def lay_out(self) -> None:
        drawn = list(diff_lines(self._rows, self.text_width, split=self.is_split))
        lead = paragraph([], self._message, self.text_width or None, "dim") if self._message else []
        self._origins = [Row("fold")] * len(lead) + [row for row, _ in drawn]
        lines = lead + [line for _, line in drawn]
        self.show_lines(lines, self._line_of(self._target, lines))
        self._match = self.position - 1

    def on_resize(self) -> None:
        self.lay_out()

    def path_in_view(self) -> str:
        above, below = self._origins[: self.position + 1], self._origins[self.position :]
        return next((row.path for row in (*reversed(above), *below) if row.path), "")

    def as_text(self) -> str:
        return as_text(line for _, line in diff_lines(self._rows, None))

    def find(self, step: int) -> bool:
        def matches(index: int) -> bool:
            return self.highlight in "".join(span.text for span in self.lines[index]).lower()

        if (found := next_index(self.count, self._match, step, matches)) is not None:
            self._match = found
            self.go_to(max(found - 1, 0))
        self.refresh()
        return found is not None

    def _line_of(self, path: str, lines: list[Line]) -> int:
        """The top line at which the change at this path is in view."""
        related = (
            index for index, row in enumerate(self._origins) if path and row.path and on_one_path(row.path, path)
        )
        if (heading := next(related, None)) is None:
            return 0
        start = next((i for i in range(heading, len(self._origins)) if self._origins[i].kind == "change"), heading)
        # A long line wraps, and its changed words may lie some rows down.
        rows = takewhile(lambda i: self._origins[i] is self._origins[start], range(start, len(lines)))
        change = next((i for i in rows if any(span.style.endswith("-word") for span in lines[i])), start)
        height = self.content_size.height
        return heading if change + 2 <= heading + height else max(change - (height > 3), heading)
