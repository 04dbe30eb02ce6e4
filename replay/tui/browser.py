"""The main screen: its keys, and which panes show. The lists choose the call that the panes below explain."""

from functools import partial
from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.screen import Screen

from replay.errors import ReplayError
from replay.report.lines import Line, Span, visible
from replay.report.source_text import own_place
from replay.report.spending_text import leading_change
from replay.tui import clipboard, editor
from replay.tui.choice import Choice
from replay.tui.detail import Detail
from replay.tui.dialogs import Prompt
from replay.tui.exporting import ask_and_export
from replay.tui.feed import Feed
from replay.tui.headline import Headline
from replay.tui.item_list import ItemList
from replay.tui.key_bar import KeyBar
from replay.tui.labels import Labels
from replay.tui.line_view import CursorView, LineView
from replay.tui.overview import Overview
from replay.tui.payload import PayloadScreen
from replay.tui.source import Snapshot, Source

_WIDE_FROM = 130
_TALL_FROM = 34
_ROWS_UNDER_OVERVIEW = 13  # A few findings, the answer down to its fix, and the footer.
_ABOUT_A_CALL = ("payload", "export", "versus", "baseline", "copy_path", "copy_diff", "costliest", "overview")
_NOTHING_YET: list[Line] = [
    [Span("No calls are recorded here yet.", "bold")],
    [
        Span("Add "),
        Span("import replay; replay.capture()", "path"),
        Span(" to your program, and press f to follow it."),
    ],
    [Span("Or quit, and try "), Span("replay demo", "path"), Span(".")],
]


class Browser(Screen[None]):
    # The footer shows as many as fit, in this order.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("dollar_sign", "costliest", "Costliest call", tooltip="Go to the call that cost most of all"),
        Binding("n", "next(1)", "Next miss", tooltip="Next miss, or next match of a search"),
        Binding("N", "next(-1)", "Previous miss, or previous match", show=False),
        Binding("right_square_bracket", "turn(1)", "Next turn", show=False),
        Binding("left_square_bracket", "turn(-1)", "Previous turn", show=False),
        Binding("slash", "search", "Find", tooltip="Search the text of the turns, or filter the list"),
        Binding("v", "versus", "Compare", tooltip="Compare with the parent, the previous turn or the baseline"),
        Binding("b", "baseline", "Baseline", tooltip="Make this turn the baseline, or clear it"),
        Binding("e", "export", "Export", tooltip="Export this turn, session or finding, or the overview, masked"),
        Binding("c", "next_cause", "Cause", tooltip="Step to this turn's next cause"),
        Binding("E", "open_source", "Edit", tooltip="Open the editor at the source, or at the caller"),
        Binding("p", "payload", "Payload", tooltip="Open the full request and reply"),
        Binding("0", "overview", "Overview", tooltip="Go to the overview"),
        Binding("s", "split", "Side by side, or unified", show=False),
        Binding("w", "whitespace", "Show spaces and tabs", show=False),
        Binding("right_curly_bracket", "context(1)", "More context", show=False),
        Binding("left_curly_bracket", "context(-1)", "Less context", show=False),
        Binding("z", "zoom", "Give the diff the whole screen", show=False),
        Binding("f", "follow", "Follow new calls", show=False),
        Binding("y", "copy_path", "Copy the path", show=False),
        Binding("Y", "copy_diff", "Copy the diff", show=False),
        Binding("exclamation_mark", "warnings", "Show the warnings about the input", show=False),
        Binding("1", "pane('sessions')", "Go to the sessions", show=False),
        Binding("2", "pane('findings')", "Go to the findings", show=False),
        Binding("3", "pane('turns')", "Go to the turns", show=False),
        Binding("4", "pane('diff')", "Go to the diff", show=False),
        Binding("tab", "cycle(1)", "Next pane", show=False),
        Binding("shift+tab", "cycle(-1)", "Previous pane", show=False),
        Binding("escape", "back", "Clear the filter, or go back", show=False),
    ]

    def __init__(self, source: Source) -> None:
        super().__init__()
        self.source = source
        self.feed = Feed(self, source, self._take, self.action_follow)
        self.headline, self.overview, self.detail = Headline(id="headline"), Overview(id="overview"), Detail(source)
        self.choice = choice = Choice(Labels(self, source, self._redraw_lists), self.detail)
        self.sessions, self.findings, self.turns = choice.sessions, choice.findings, choice.turns
        self.diff, self.keys = self.detail.diff, KeyBar()
        self._lists: list[ItemList[Any]] = [self.sessions, self.findings, self.turns]
        self._has_chosen = False
        """Whether the user has. Until then, a fuller reading of the target may open on another call."""

    @property
    def snapshot(self) -> Snapshot:
        return self.feed.snapshot

    def compose(self) -> ComposeResult:
        yield self.headline
        with Vertical(id="body"):
            yield self.overview
            with Horizontal(id="pickers"):
                yield from (self.sessions, self.findings)
            yield from (self.turns, self.detail)
        yield self.keys

    def on_mount(self) -> None:
        self._go_to(self.turns, in_overview=False)
        self.headline.show([[Span(visible(f"Reading {self.source.target.path}…"), "dim")]])
        self.feed.start()

    def on_resize(self) -> None:
        is_wide, is_short = self.size.width >= _WIDE_FROM, self.size.height < _TALL_FROM
        self.set_class(is_wide, "-wide")
        self.set_class(is_short, "-short")
        self.set_class(shows_all := is_wide and not is_short, "-roomy")
        for view in self._lists:
            view.elsewhere = "" if shows_all else " ".join(other.NAME for other in self._lists if other is not view)
            view.show_title()
        self.call_after_refresh(self._share_room)

    def _share_room(self) -> None:
        self.overview.fit_into(self.size.height - self.headline.count - _ROWS_UNDER_OVERVIEW)
        # Under the other lists it is as high as any list of turns can be, so that the answer does not jump.
        self.turns.styles.height = max(len(self.snapshot.reports), 1) + 2 if self.has_class("-roomy") else "auto"

    # What is shown.

    def _take(self, snapshot: Snapshot) -> None:
        stands = self.choice.take(snapshot, follows=self.feed.is_following)
        self._show_totals()
        self._share_room()
        if not snapshot.summaries:
            self.diff.show([], "")
            self.detail.answer.show(_NOTHING_YET)
        elif not (stands and self._has_chosen):
            self._open(snapshot)
        self.keys.update()

    def _open(self, snapshot: Snapshot) -> None:
        if named := snapshot.named:
            self.choice.show_session(named.session, named)
        elif self.source.opens_on_overview(snapshot) and not self.feed.is_following:
            self._show_overview()
        else:
            self.choice.show_session(self.sessions.worst.session)

    def _show_totals(self) -> None:
        spending, totals = self.snapshot.spending, self.snapshot.totals
        lead = leading_change(spending, totals) if totals else None
        self.headline.show_totals(self.snapshot, lead, is_following=self.feed.is_following)
        self.set_class(spending is not None, "-charted")
        self.overview.show(spending, leads=lead is not None)

    def _show_overview(self) -> None:
        if self.findings.items:
            self.choice.show_finding(self.findings.items[0])
        else:
            self.choice.show_costliest()
        self._go_to(self.findings if self.findings.items else self.sessions, in_overview=True)

    def _redraw_lists(self) -> None:
        self.sessions.refresh()
        self.turns.refresh()

    def on_cursor_view_moved(self, event: CursorView.Moved) -> None:
        self.choice.follow_cursor(event.view)
        self.keys.update()

    def on_cursor_view_opened(self, event: CursorView.Opened) -> None:
        if (event.view is self.findings) != (self.choice.finding is not None) and event.view is not self.turns:
            self.choice.follow_cursor(event.view)
        self.action_pane("diff" if event.view is self.turns else "turns")

    def on_descendant_focus(self) -> None:
        """The mouse can move the focus too."""
        if isinstance(pane := self.focused, LineView) and not self.has_class(f"-{pane.id}"):
            self._go_to(pane, in_overview=self.has_class("-overview") and pane in (self.sessions, self.findings))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        call = self.turns.current
        if action == "next_cause":
            return call is not None and len(call.causes) > 1
        if action == "open_source":
            return bool((finding := self.detail.finding) and own_place(finding))
        if action == "next":
            return bool(self.diff.highlight) or any(each.missed for each in self.turns.items)
        return call is not None or action not in _ABOUT_A_CALL

    # Choosing a call.

    def on_key(self) -> None:
        self._has_chosen = True

    on_click = on_key

    def action_overview(self) -> None:
        self._show_overview()

    def action_costliest(self) -> None:
        self.choice.show_costliest()
        self.action_pane("turns")

    def action_turn(self, step: int) -> None:
        self._leave_overview()
        self.turns.action_move(step)

    def action_next(self, step: int) -> None:
        if self.diff.highlight:
            self.diff.find(step)
        else:
            self._leave_overview()
            self.choice.next_miss(step)

    def action_follow(self) -> None:
        self.feed.toggle_following()
        if self.feed.is_following and not self.has_class("-overview"):
            self.turns.action_jump(-1)
        self._show_totals()

    def action_warnings(self) -> None:
        told = "\n\n".join(map(visible, self.snapshot.warnings[:5])) or "All of the input was read."
        self.notify(told, title="Warnings", severity="warning", timeout=30, markup=False)

    # The detail's keys work from every pane.

    def action_next_cause(self) -> None:
        self.choice.next_cause()
        self.keys.update()

    def action_versus(self) -> None:
        self._reveal_diff()
        self.detail.next_versus()

    def action_baseline(self) -> None:
        self.detail.toggle_baseline()

    def action_split(self) -> None:
        self.diff.toggle_split()

    def action_whitespace(self) -> None:
        self.detail.toggle_whitespace()

    def action_context(self, step: int) -> None:
        self.detail.change_context(step)

    # Panes.

    def action_pane(self, name: str) -> None:
        pane = self.query_one(f"#{name}", LineView)
        self._go_to(pane, in_overview=self.has_class("-overview") and pane in (self.sessions, self.findings))

    def _go_to(self, pane: LineView, *, in_overview: bool) -> None:
        states = {f"-{each.id}": each is pane for each in (*self._lists, self.diff)}
        self.update_classes(
            states | {"-overview": in_overview, "-zoomed": self.has_class("-zoomed") and pane is self.diff}
        )
        self.set_focus(pane)
        self.keys.left_out = ("next(1)", "overview") if in_overview else ("costliest",)
        if isinstance(pane, ItemList) and not pane.shows_cursor:
            self.choice.follow_cursor(pane)
        self.keys.update()

    def _leave_overview(self) -> None:
        if self.has_class("-overview"):
            self.action_pane("turns")

    def _reveal_diff(self) -> None:
        if self.has_class("-short") and not self.has_class("-wide"):
            self.action_pane("diff")

    def action_cycle(self, step: int) -> None:
        panes: list[LineView] = [*self._lists, self.diff]
        index = panes.index(self.focused) if isinstance(self.focused, LineView) else 0
        self.action_pane(panes[(index + step) % len(panes)].id or "")

    def action_zoom(self) -> None:
        self.toggle_class("-zoomed")
        self.action_pane("diff")

    def action_back(self) -> None:
        self.app.clear_notifications()
        pane = self.focused
        if self.diff.highlight:
            self._search_diff(None)
        elif isinstance(pane, ItemList) and pane.clear_filters():
            self.choice.narrow(pane, None)
        elif pane is self.diff:
            self.action_pane("turns")
        elif pane is self.turns:
            back = self.findings if self.choice.finding else self.sessions
            self._go_to(back, in_overview=self.source.opens_on_overview(self.snapshot))

    def action_search(self) -> None:
        if isinstance(pane := self.focused, ItemList):
            narrow = partial(self.choice.narrow, pane)
            self.app.push_screen(
                Prompt("Filter" if pane is self.findings else "Find in the turns", pane.query_text, narrow), narrow
            )
        else:
            self.app.push_screen(Prompt("Find in the diff"), self._search_diff)

    def _search_diff(self, query: str | None) -> None:
        """A text that is not in the diff is looked for in the other turns."""
        self.diff.highlight = (query or "").lower()
        if not self.diff.find(1 if query else 0) and query:
            self.diff.highlight = ""
            self.action_pane("turns")
            self.choice.narrow(self.turns, query)
        self.keys.update()

    # The payload, copying and exporting.

    def action_payload(self) -> None:
        if call := self.turns.current:
            try:
                with self.source.lock:
                    recorded = self.source.payloads.log_of([call.session]).with_request(call.id)
            except ReplayError as error:
                self.notify(visible(str(error)), markup=False)
            else:
                cause = self.detail.cause
                self.app.push_screen(PayloadScreen(call.id, recorded, cause.path if cause else ""))

    def action_open_source(self) -> None:
        finding, repository = self.detail.finding, self.source.repository
        if place := finding and own_place(finding):
            if file := repository and repository.path(place[0]):
                editor.open_at(self.app, file, place[1])
            else:
                self.notify(visible(f"{place[0]} is not here. Name its repository with --repo."), markup=False)

    def action_copy_path(self) -> None:
        call, cause = self.turns.current, None if self.focused is self.diff else self.detail.cause
        path = (cause and cause.path) or self.diff.path_in_view() or (call.id if call else "")
        clipboard.send(self.app, path, path)

    def action_copy_diff(self) -> None:
        clipboard.send(self.app, self.diff.as_text(), "the diff, with nothing masked")

    def action_export(self) -> None:
        if (call := self.turns.current) is None:
            return
        calls = [call]
        if self.has_class("-overview"):
            calls = self.snapshot.counted
        elif self.focused is self.sessions:
            calls = self.snapshot.sessions[call.session]
        elif self.focused is self.findings and (finding := self.findings.current):
            calls = [self.snapshot.reports[each] for each in finding.calls]
        ask_and_export(self.app, self.source, calls)
