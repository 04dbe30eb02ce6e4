"""A table with a cursor, a filter, and as many of its columns as fit."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import ClassVar, Generic, NamedTuple, TypeVar

from textual.content import Content

from replay.report.lines import Line, Span, cells, clipped, padded, visible
from replay.tui.line_view import CursorView

Item = TypeVar("Item")
Cells = Mapping[str, Span | Line]


class Column(NamedTuple):
    width: int
    """0 for one that is empty. One that `grows` takes the room that the others leave."""
    is_figure: bool = False
    grows: bool = False


class ItemList(CursorView, Generic[Item]):
    NAME: ClassVar[str]
    SPARE_COLUMNS: ClassVar[tuple[str, ...]] = ()
    """In the order in which they give way."""
    header_lines = 1

    def __init__(self, *, id: str) -> None:
        super().__init__(id=id)
        self.everything: Sequence[Item] = []
        self.items: list[Item] = []
        self.query_text = ""
        self.is_searching = False
        self.elsewhere = ""
        """The names of the lists that there is no room for, shown after this one's title."""
        self._places: dict[Hashable, int] = {}
        self._layout: tuple[int, dict[str, Column]] | None = None

    @property
    def count(self) -> int:
        return len(self.items)

    @property
    def current(self) -> Item | None:
        return self.items[self.cursor] if self.items else None

    def columns(self) -> dict[str, Column]:
        raise NotImplementedError

    def row(self, item: Item, columns: Mapping[str, Column]) -> Cells:
        raise NotImplementedError

    def key(self, item: Item) -> Hashable:
        raise NotImplementedError

    def matches(self, item: Item, query: str) -> bool:
        """`query` is in lower case."""
        raise NotImplementedError

    def arranged(self, items: list[Item]) -> list[Item]:
        return items

    def state(self) -> list[str]:
        """How the list is narrowed or sorted, for its title."""
        return [f"/{self.query_text}{' searching…' * self.is_searching}"] if self.query_text else []

    def fill(self, items: Sequence[Item] | None = None, keep: Hashable = None) -> None:
        """Show these items, with the cursor on the one whose key is `keep`, or where it was."""
        if keep is None and self.current is not None:
            keep = self.key(self.current)
        self.everything = self.everything if items is None else items
        self.highlight = query = self.query_text.lower()
        self.items = self.arranged([item for item in self.everything if not query or self.matches(item, query)])
        self._places, self._layout = {self.key(item): at for at, item in enumerate(self.items)}, None
        self.resized()
        self.place_cursor(self._places.get(keep, 0))
        self.show_title()

    def point_at(self, key: Hashable) -> None:
        """Puts the cursor on an item, or hides it if the list has no such item."""
        if (at := self._places.get(key)) is None:
            self.hide_cursor()
        elif at != self.cursor or not self.shows_cursor:
            self.place_cursor(at)

    def show_title(self) -> None:
        total = len(self.everything)
        amount = f"{total:,}" if self.count == total else f"{self.count:,} of {total:,}"
        title = visible(" · ".join([f"{self.NAME} ({amount})", *self.state()]))
        self.border_title = Content.assemble(title, (f"   {self.elsewhere}".rstrip(), "not bold dim"))

    def refilter(self) -> None:
        self.fill()
        self.post_message(self.Moved(self))

    def clear_filters(self) -> bool:
        """Whether there were any."""
        had, self.query_text = bool(self.query_text), ""
        return had

    def empty(self) -> Line:
        nothing = "Searching…" if self.is_searching else "Nothing matches. Esc clears the filter."
        return [Span(nothing if self.everything else "None.", "dim")]

    def header(self) -> Line:
        return self._laid_out(lambda columns: {title: Span(title) for title in columns})

    def line(self, index: int) -> Line:
        return self._laid_out(lambda columns: self.row(self.items[index], columns))

    def _laid_out(self, content: Callable[[Mapping[str, Column]], Cells]) -> Line:
        if self._layout is None or self._layout[0] != self.text_width:
            self._layout = self.text_width, self._fitting_columns()
        columns = self._layout[1]
        row, line = content(columns), Line()
        for title, column in columns.items():
            spans = row[title]
            cell = clipped([spans] if isinstance(spans, Span) else spans, column.width)
            filled = padded(cell, column.width)
            line += [filled[-1], *cell, Span(" ")] if column.is_figure else [*filled, Span(" ")]
        return line

    def _fitting_columns(self) -> dict[str, Column]:
        columns = {
            title: each._replace(width=max(each.width, len(title)))
            for title, each in self.columns().items()
            if each.width
        }

        def room() -> int:
            return self.text_width - sum(each.width + 1 for each in columns.values())

        for title in self.SPARE_COLUMNS:
            if room() < 0:
                columns.pop(title, None)
        return {
            title: each._replace(width=max(each.width + room(), 4)) if each.grows else each
            for title, each in columns.items()
        }


def end_of(name: str, width: int) -> str:
    """Cuts a name at its start, since long names tend to differ at their end."""
    name = visible(name[-width * 2 :])
    while cells(name) > width:
        name = "…" + name[2:]
    return name
