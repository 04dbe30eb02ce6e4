"""The full request and reply of one call, as a tree or as raw text."""

from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.screen import Screen

from replay.model.call import Logged
from replay.report.lines import Line, Span, visible
from replay.tui import clipboard
from replay.tui.dialogs import Prompt
from replay.tui.key_bar import KeyBar
from replay.tui.line_view import CursorView
from replay.tui.payload_rows import Address, JsonTree, WrappedText, path_of


class PayloadView(CursorView):
    HELP_TEXT = "The request and the reply as they were recorded. Enter opens or closes a branch or a long string."
    json_tree: JsonTree | None = None
    raw: WrappedText | None = None
    is_raw = False

    @property
    def count(self) -> int:
        return len(self.raw or ()) if self.is_raw else len(self.json_tree.rows) if self.json_tree else 0

    def empty(self) -> Line:
        return [Span("Reading…", "dim")]

    def line(self, index: int) -> Line:
        if self.is_raw and self.raw:
            return [Span(self.raw.row(index))]
        return self.json_tree.line(index) if self.json_tree else []


class PayloadScreen(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,p", "back", "Back"),
        Binding("r", "raw", "Raw/tree", tooltip="Switch between the tree and the raw text"),
        Binding("slash", "search", "Search"),
        Binding("n", "match(1)", "Next", tooltip="Next match"),
        Binding("N", "match(-1)", "Previous match", show=False),
        Binding("y", "copy_path", "Copy path"),
        Binding("right,l", "fold(True)", "Open a branch", show=False),
        Binding("left,h", "fold(False)", "Close a branch", show=False),
    ]

    def __init__(self, name: str, call: Logged, path: str) -> None:
        """`path` is the place in the request to open on."""
        super().__init__()
        self._call_name, self._call, self._path = name, call, path
        self.view = PayloadView(id="payload")
        self._matches: list[Address] | list[int] = []
        self._match = -1
        self._width = 0

    def compose(self) -> ComposeResult:
        yield self.view
        yield KeyBar()

    def on_resize(self) -> None:
        if self._width != (width := max(self.size.width - 2, 20)):
            self._width, self.view.raw, self.view.json_tree = width, None, None
            self._load()

    @work(thread=True, exclusive=True)
    def _load(self) -> None:
        """Build the form that is asked for, and find the search's matches in it."""
        view, call, is_raw = self.view, self._call, self.view.is_raw
        bodies = {"request": call.request} | ({"reply": call.reply} if call.reply else {})
        start = None
        if is_raw and view.raw is None:
            texts = (body.raw().decode(errors="replace") for body in bodies.values())
            view.raw = WrappedText("\n\n".join(texts), self._width)
        if not is_raw and view.json_tree is None:
            values = {name: body.value() or body.raw().decode(errors="replace") for name, body in bodies.items()}
            tree = JsonTree(values, self._width)
            start = tree.reveal(tree.address_of(self._path))
            view.json_tree = tree
        matches: list[Address] | list[int] = []
        if view.highlight and is_raw and view.raw:
            matches = view.raw.rows_with(view.highlight)
        elif view.highlight and view.json_tree:
            matches = view.json_tree.matches(view.highlight)
        self.app.call_from_thread(self._loaded, is_raw, matches, start)

    def _loaded(self, is_raw: bool, matches: list[Address] | list[int], start: int | None) -> None:
        if is_raw != self.view.is_raw:
            return
        self._matches, self._match = matches, -1
        self._moved_to(self.view.cursor if start is None else start)
        self.action_match(1)
        self.refresh_bindings()

    def _moved_to(self, row: int) -> None:
        view = self.view
        view.resized()
        view.place_cursor(row)
        found = f"match {self._match + 1} of {len(self._matches):,}" if self._matches else "no match"
        search = f" · /{view.highlight}: {found}" if view.highlight else ""
        view.border_title = Content(visible(f"{self._call_name} · {'raw' if view.is_raw else 'tree'}{search}"))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return bool(self._matches) if action == "match" else action not in ("copy_path", "fold") or not self.view.is_raw

    def on_cursor_view_opened(self) -> None:
        self.action_fold(None)

    def action_fold(self, wanted: bool | None) -> None:
        if self.view.is_raw or (tree := self.view.json_tree) is None:
            return
        row = tree.rows[self.view.cursor]
        is_open = row.address in tree.opened and tree.can_open(row)
        address = row.address[:-1] if wanted is False and not is_open else row.address
        if address and not (wanted and is_open):
            tree.toggled(address)
            self._moved_to(next(index for index, each in enumerate(tree.rows) if each.address == address))

    def action_raw(self) -> None:
        self.view.is_raw, self._matches = not self.view.is_raw, []
        self._moved_to(0)
        self._load()

    def action_search(self) -> None:
        self.app.push_screen(Prompt("Search"), self._searched)

    def _searched(self, query: str | None) -> None:
        self.view.highlight = (query or "").lower()
        self._load()

    def action_match(self, step: int) -> None:
        if self._matches:
            self._match = (self._match + step) % len(self._matches)
            match, tree = self._matches[self._match], self.view.json_tree
            self._moved_to(match if isinstance(match, int) else tree.reveal(match, self.view.highlight) if tree else 0)

    def action_copy_path(self) -> None:
        if tree := self.view.json_tree:
            path = path_of(tree.rows[self.view.cursor].address)
            clipboard.send(self.app, path, path)

    def action_back(self) -> None:
        if self.view.highlight:
            self._searched(None)
        else:
            self.dismiss()
