"""The main screen: lists on one side choose the call that the other side explains."""

import time
from typing import Any, ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, Vertical
from textual.screen import Screen
from textual.timer import Timer
from textual.widgets import Footer

from replay.diagnosis.results import CallReport, Finding
from replay.errors import ReplayError
from replay.report.headline import totals_lines
from replay.report.lines import Line, Span, visible
from replay.report.source_text import own_place
from replay.tui import clipboard, editor
from replay.tui.detail import Detail
from replay.tui.dialogs import Prompt
from replay.tui.exporting import ask_and_export
from replay.tui.headline import Headline
from replay.tui.line_view import CursorView, LineView, next_index
from replay.tui.lists import FindingList, ItemList, SessionList, TurnList
from replay.tui.payload import PayloadScreen
from replay.tui.source import Snapshot, Source
from replay.wording import counted

_WIDE_FROM = 130
_TALL_FROM = 34
_POLL_S = 0.5
_FIRST_PAINT_S = 0.25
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
    AUTO_FOCUS = "#turns"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("n", "next(1)", "Next miss", tooltip="Next miss, or next match of a search"),
        Binding("N", "next(-1)", "Previous miss, or previous match", show=False),
        Binding("right_square_bracket", "turn(1)", "Next turn", show=False),
        Binding("left_square_bracket", "turn(-1)", "Previous turn", show=False),
        Binding("c", "cause", "Cause", tooltip="Step to this turn's next cause"),
        Binding("p", "payload", "Payload", tooltip="Open the full request and reply"),
        Binding("E", "open_source", "Edit", tooltip="Open the editor at the source, or at the caller"),
        Binding("slash", "search", "Find", tooltip="Filter the list, or search the diff"),
        Binding("v", "versus", "Compare with the parent, the previous turn or the baseline", show=False),
        Binding("b", "baseline", "Make this turn the baseline, or clear it", show=False),
        Binding("s", "split", "Side by side, or unified", show=False),
        Binding("w", "whitespace", "Show spaces and tabs", show=False),
        Binding("right_curly_bracket", "context(1)", "More context", show=False),
        Binding("left_curly_bracket", "context(-1)", "Less context", show=False),
        Binding("z", "zoom", "Give the diff the whole screen", show=False),
        Binding("f", "follow", "Follow new calls", show=False),
        Binding("y", "copy_path", "Copy the path", show=False),
        Binding("Y", "copy_diff", "Copy the diff", show=False),
        Binding("e", "export", "Export", tooltip="Export this turn, session or finding, masked"),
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
        self.snapshot = Snapshot()
        self.headline = Headline(id="headline")
        self.sessions, self.findings = SessionList(id="sessions"), FindingList(id="findings")
        self.turns, self.detail = TurnList(id="turns"), Detail(source)
        self.diff = self.detail.diff
        self._panes: list[LineView] = [self.sessions, self.findings, self.turns, self.diff]
        self._finding: Finding | None = None
        """Set while the turns are a finding's, and not a session's."""
        self._following: Timer | None = None
        self._polling = False
        self._moved = False
        self._offered: tuple[bool, ...] | None = None
        """Which of the footer's keys were last on offer. It is slow to draw, so that is done only when this changes."""

    def compose(self) -> ComposeResult:
        yield self.headline
        with Container(id="body"):
            with Vertical(id="lists"):
                yield from (self.sessions, self.findings, self.turns)
            yield self.detail
        yield Footer(compact=True, show_command_palette=False)

    def on_mount(self) -> None:
        self.turns.add_class("-shown")
        self.headline.show([[Span(visible(f"Reading {self.source.target.path}…"), "dim")]])
        self._load()

    def on_resize(self) -> None:
        self.set_class(self.size.width >= _WIDE_FROM, "-wide")
        self.set_class(self.size.height < _TALL_FROM, "-short")
        self.detail.answer.compact = self.size.height < _TALL_FROM
        lists: tuple[ItemList[Any], ...] = (self.sessions, self.findings, self.turns)
        for view in lists:
            others = " ".join(other.NAME for other in lists if other is not view)
            view.elsewhere = "" if self.has_class("-wide") else others
            view.show_title()

    # Loading and following.

    @work(thread=True)
    def _load(self) -> None:
        try:
            if preview := self.source.preview():
                self.app.call_from_thread(self._take, preview)
                time.sleep(_FIRST_PAINT_S)  # Reading the rest would hold the interpreter, and delay it.
            snapshot = self.source.load()
        except ReplayError as error:
            self.app.call_from_thread(self.app.exit, error)
        else:
            self._take_and_locate(snapshot)

    def _take_and_locate(self, snapshot: Snapshot) -> None:
        self.app.call_from_thread(self._take, snapshot)
        if located := self.source.locate(snapshot):
            self.app.call_from_thread(lambda: self._take(located) if self.snapshot is snapshot else None)

    @work(thread=True, group="follow")
    def _poll(self) -> None:
        try:
            if snapshot := self.source.poll():
                self._take_and_locate(snapshot)
        except ReplayError as error:
            self.notify(visible(str(error)), severity="error", markup=False)
            if self._following:
                self.app.call_from_thread(self.action_follow)
        finally:
            self._polling = False

    def _take(self, snapshot: Snapshot) -> None:
        shown, earlier, self.snapshot = self.turns.current, self.snapshot, snapshot
        self.sessions.fill(snapshot.summaries)
        self.findings.fill(snapshot.findings)
        self._show_headline()
        if not snapshot.summaries:
            self.turns.show_turns("", [], None)
            self.diff.show([], "")
            self.detail.answer.show(_NOTHING_YET)
        elif shown is None or shown.session not in snapshot.sessions or (earlier.partial and not self._moved):
            named = snapshot.named
            self._show_session(named.session if named else self.sessions.items[0].session, named)
        elif self._finding is None:
            at_end = self._following and shown is earlier.sessions[shown.session][-1]
            self._show_session(shown.session, snapshot.sessions[shown.session][-1] if at_end else shown)
        else:
            self._show_call()

    def _show_headline(self) -> None:
        first, *rest = totals_lines(self.snapshot.totals) if self.snapshot.totals else [[Span("No calls yet.", "dim")]]
        state = "Reading… so far " if self.snapshot.partial else "● following  " if self._following else ""
        warned = f"! {counted(len(self.snapshot.warnings), 'warning')}  " if self.snapshot.warnings else ""
        self.headline.show([[Span(state + warned, "warn"), *first], *rest])

    def action_warnings(self) -> None:
        told = "\n\n".join(map(visible, self.snapshot.warnings[:5])) or "All of the input was read."
        self.notify(told, title="Warnings", severity="warning", timeout=30, markup=False)

    def action_follow(self) -> None:
        def poll() -> None:
            if not self._polling and not self.snapshot.partial:
                self._polling = True
                self._poll()

        if self._following:
            self._following.stop()
            self._following = None
        else:
            self._following = self.set_interval(_POLL_S, poll)
            self.turns.action_jump(-1)
            poll()
        self._show_headline()

    # Choosing a call.

    def _show_session(self, name: str, call: CallReport | None = None) -> None:
        calls, self._finding = self.snapshot.sessions[name], None
        shown = self.source.diagnosed.chosen(calls) or calls
        call = call or next((each for each in shown if each.missed), None)
        call = call or next((each for each in shown if each.causes and each.verdict != "uncached"), shown[-1])
        if self.sessions.current is None or self.sessions.current.session != name:
            self.sessions.fill(keep=name)
        self.turns.show_turns(name, calls, call.id)
        self._show_call()

    def _show_finding(self, finding: Finding) -> None:
        self._finding = finding
        self.turns.clear_filters()
        self.turns.show_turns(finding.code, [self.snapshot.reports[name] for name in finding.calls], finding.example)
        self._show_call()

    def on_cursor_view_moved(self, event: CursorView.Moved) -> None:
        self._moved = True
        if event.view is self.sessions and self.sessions.current:
            self._show_session(self.sessions.current.session)
        elif event.view is self.findings and self.findings.current:
            self._show_finding(self.findings.current)
        elif event.view is self.turns:
            self._show_call()

    def on_cursor_view_opened(self, event: CursorView.Opened) -> None:
        if event.view is self.findings or (event.view is self.sessions and self._finding):
            self.on_cursor_view_moved(CursorView.Moved(event.view))
        self.action_pane("diff" if event.view is self.turns else "turns")

    def action_turn(self, step: int) -> None:
        self.turns.action_move(step)

    def action_next(self, step: int) -> None:
        turns = self.turns
        if self.diff.highlight:
            self.diff.find(step)
        elif (found := next_index(turns.count, turns.cursor, step, lambda i: turns.items[i].missed)) is not None:
            turns.go_to(found)

    def _show_call(self) -> None:
        if call := self.turns.current:
            self.detail.explain(self.snapshot, call, self._finding.cause_in(call) if self._finding else call.main_cause)
        self._offer_keys()

    def _offer_keys(self) -> None:
        offered = (*(self.check_action(each, ()) for each in ("cause", "next", "open_source")), not self.turns.current)
        if offered != self._offered:
            self._offered = offered
            self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        call = self.turns.current
        if action == "cause":
            return call is not None and len(call.causes) > 1
        if action == "open_source":
            return bool((finding := self.detail.finding) and own_place(finding))
        if action == "next":
            return bool(self.diff.highlight) or any(each.missed for each in self.turns.items)
        return call is not None or action not in ("payload", "export", "baseline", "copy_path", "copy_diff")

    # The detail's keys work from every pane.

    def action_cause(self) -> None:
        self.detail.next_cause()
        self._offer_keys()

    def action_versus(self) -> None:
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
        if pane is not self.diff:
            self.remove_class("-zoomed")
            for other in self._panes[:-1]:
                other.set_class(other is pane, "-shown")
        self.set_class(pane is self.diff, "-reading")
        self.set_focus(pane)

    def action_cycle(self, step: int) -> None:
        index = self._panes.index(self.focused) if isinstance(self.focused, LineView) else 0
        self.action_pane(self._panes[(index + step) % len(self._panes)].id or "")

    def action_zoom(self) -> None:
        self.toggle_class("-zoomed")
        self.action_pane("diff")

    def action_back(self) -> None:
        self.app.clear_notifications()
        pane = self.focused
        if self.diff.highlight:
            self._searched(None)
        elif isinstance(pane, ItemList) and pane.clear_filters():
            pane.refilter()
        elif pane is self.diff:
            self.action_pane("turns")
        elif pane is self.turns:
            self.action_pane("findings" if self._finding else "sessions")

    def action_search(self) -> None:
        if not isinstance(pane := self.focused, ItemList):
            self.app.push_screen(Prompt("Search the diff"), self._searched)
            return

        def narrow(text: str | None, pane: ItemList[Any] = pane) -> None:
            pane.query_text = text or ""
            pane.refilter()

        self.app.push_screen(Prompt("Filter", pane.query_text, narrow), narrow)

    def _searched(self, query: str | None) -> None:
        self.diff.highlight = (query or "").lower()
        if not self.diff.find(1 if query else 0) and query:
            self.notify("Not in the diff. Press p to search the whole payload.")
        self.refresh_bindings()

    # The payload, copying and exporting.

    def action_payload(self) -> None:
        if call := self.turns.current:
            try:
                recorded = self.source.diagnosed.with_request(call.id)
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
        if self.focused is self.sessions:
            calls = self.snapshot.sessions[call.session]
        elif self.focused is self.findings and (finding := self.findings.current):
            calls = [self.snapshot.reports[each] for each in finding.calls]
        ask_and_export(self.app, self.source, calls)
