"""Scrolling panes that draw only their visible lines, and never read text as markup."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, get_args

from rich.segment import Segment
from rich.style import Style as RichStyle
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from replay.report.lines import Line, Span, Style

# The app holds these, since each pane would work them all out again whenever the focus moves.
LINE_CLASSES = {f"line--{name}" for name in (*get_args(Style), "cursor", "focused-cursor", "match") if name}


class LineView(ScrollView, can_focus=True, inherit_bindings=False):
    HELP_TEXT: ClassVar[str] = ""
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down,j", "move(1)", "Down", show=False),
        Binding("up,k", "move(-1)", "Up", show=False),
        Binding("pagedown", "page(1)", "Page down", show=False),
        Binding("pageup", "page(-1)", "Page up", show=False),
        Binding("g,home", "jump(0)", "Top", show=False),
        Binding("G,end", "jump(-1)", "Bottom", show=False),
    ]

    def __init__(self, *, id: str) -> None:
        super().__init__(id=id)
        self.lines: Sequence[Line] = []
        self.highlight = ""
        """Text to emphasise wherever it shows, in lower case."""
        self._resolved: dict[str, RichStyle] = {}

    @property
    def count(self) -> int:
        return len(self.lines)

    @property
    def text_width(self) -> int:
        """The scrollbar always has its column, so that text never has to be laid out twice."""
        return max(self.content_size.width - 1, 10)

    @property
    def position(self) -> int:
        return self.scroll_offset.y

    def line(self, index: int) -> Line:
        return self.lines[index]

    def show_lines(self, lines: Sequence[Line], top: int = 0) -> None:
        self.lines = lines
        self.resized()
        self.go_to(top)

    def resized(self) -> None:
        self.virtual_size = Size(0, self.count)
        self.refresh()

    def go_to(self, index: int) -> None:
        self.scroll_to(y=index, animate=False, immediate=True, force=True)

    def action_move(self, step: int) -> None:
        self.go_to(max(self.position + step, 0))

    def action_page(self, step: int) -> None:
        self.action_move(step * max(self.content_size.height - 1, 1))

    def action_jump(self, index: int) -> None:
        self.go_to(index % max(self.count, 1))

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._resolved.clear()

    def render_line(self, y: int) -> Strip:
        index = self.scroll_offset.y + y
        return self.drawn(self.line(index) if index < self.count else [])

    def drawn(self, line: Line, *, cursor: bool = False) -> Strip:
        base = self._style("")
        if cursor:
            base += self._style("focused-cursor" if self.has_focus else "cursor")
        parts = _with_matches(line, self.highlight)
        segments = [Segment(text, base + self._style(style) if style else base) for text, style in parts]
        return Strip(segments).adjust_cell_length(self.content_size.width, base)

    def _style(self, name: str) -> RichStyle:
        if name not in self._resolved:
            style = self.app.get_component_styles(f"line--{name}").partial_rich_style if name else self.rich_style
            self._resolved[name] = style
        return self._resolved[name]


class CursorView(LineView):
    """A list with a cursor, and optionally a fixed header."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "open", "Open", show=False)]

    @dataclass
    class Moved(Message):
        view: "CursorView"

    @dataclass
    class Opened(Message):
        view: "CursorView"

    header_lines = 0
    cursor = 0
    shows_cursor = True

    @property
    def position(self) -> int:
        return self.cursor

    def header(self) -> Line:
        return []

    def empty(self) -> Line:
        return []

    def resized(self) -> None:
        self.virtual_size = Size(0, self.count + self.header_lines)
        self.refresh()

    def place_cursor(self, index: int) -> None:
        """Moves the cursor without posting `Moved`."""
        self.cursor, self.shows_cursor = max(min(index, self.count - 1), 0), True
        self._scroll_to_cursor()

    def hide_cursor(self) -> None:
        if self.shows_cursor:
            self.shows_cursor = False
            self.refresh()

    def _scroll_to_cursor(self) -> None:
        rows = max(self.content_size.height - self.header_lines, 1)
        margin = min((rows - 1) // 2, 3)
        top = min(max(self.scroll_offset.y, self.cursor + margin - rows + 1), self.cursor - margin)
        super().go_to(max(top, 0))
        self.refresh()

    def go_to(self, index: int) -> None:
        self.place_cursor(index)
        self.post_message(self.Moved(self))

    def action_open(self) -> None:
        if self.count:
            self.post_message(self.Opened(self))

    def on_resize(self) -> None:
        self.call_after_refresh(self._scroll_to_cursor)

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset and offset.y >= self.header_lines and (index := self._index_at(offset.y)) < self.count:
            self.go_to(index)
            if event.chain > 1:
                self.action_open()

    def render_line(self, y: int) -> Strip:
        if not self.count:
            return self.drawn([Span(" "), *self.empty()] if y == 0 else [])
        if y < self.header_lines:
            return self.drawn([Span(" "), *(Span(span.text, "dim") for span in self.header())])
        if (index := self._index_at(y)) >= self.count:
            return self.drawn([])
        chosen = index == self.cursor and self.shows_cursor
        return self.drawn([Span("›" if chosen else " ", "bold"), *self.line(index)], cursor=chosen)

    def _index_at(self, y: int) -> int:
        return self.scroll_offset.y + y - self.header_lines


def next_index(count: int, start: int, step: int, wanted: Callable[[int], bool]) -> int | None:
    """The nearest wanted index after `start` in that direction, going round the end."""
    return next((index for n in range(1, count + 1) if wanted(index := (start + n * step) % count)), None)


def _with_matches(line: Line, query: str) -> list[tuple[str, str]]:
    parts: list[tuple[str, str]] = []
    for text, style in line:
        while query and (at := text.lower().find(query)) >= 0:
            parts += [(text[:at], style), (text[at : at + len(query)], "match")]
            text = text[at + len(query) :]
        parts.append((text, style))
    return [part for part in parts if part[0]]
