"""Which call is explained. All three lists point at it, so that no pane tells of anything else."""

from functools import partial
from typing import Any

from replay.diagnosis.results import CallReport, Finding
from replay.tui.detail import Detail
from replay.tui.item_list import ItemList
from replay.tui.labels import Labels
from replay.tui.line_view import next_index
from replay.tui.lists import FindingList, SessionList
from replay.tui.source import Snapshot
from replay.tui.turn_list import TurnList


class Choice:
    def __init__(self, labels: Labels, detail: Detail) -> None:
        self.sessions, self.findings = SessionList(labels, id="sessions"), FindingList(id="findings")
        self.turns = TurnList(labels, id="turns")
        self.finding: Finding | None = None
        """Set while the turns are a finding's, and not a session's."""
        self._labels, self._detail = labels, detail
        self._snapshot = Snapshot()

    def take(self, snapshot: Snapshot, *, follows: bool) -> bool:
        """Fills the lists. Whether the choice that was made before still stands."""
        shown, earlier, self._snapshot = self.turns.current, self._snapshot, snapshot
        self.sessions.calls = snapshot.sessions
        self.sessions.fill(snapshot.summaries)
        self.findings.fill(snapshot.findings)
        if shown is None or shown.session not in snapshot.sessions:
            self.turns.show_turns("", [], None)
            return False
        was = self.finding and self.finding.identity
        if finding := next((each for each in snapshot.findings if each.identity == was), None):
            self.show_finding(finding, shown)
        else:
            is_at_end = follows and not was and shown is earlier.sessions[shown.session][-1]
            self.show_session(shown.session, snapshot.sessions[shown.session][-1] if is_at_end else shown)
        return True

    def show_session(self, name: str, call: CallReport | None = None) -> None:
        """By default on its first miss, or else its first advice, or else its last call."""
        calls, self.finding = self._snapshot.sessions[name], None
        shown = [each for each in calls if each.id not in self._snapshot.only_parents] or calls
        call = call or next((each for each in shown if each.missed), None)
        call = call or next((each for each in shown if each.causes and each.verdict != "uncached"), shown[-1])
        self.turns.show_turns(name, calls, call.id)
        self.show_call()

    def show_finding(self, finding: Finding, call: CallReport | None = None) -> None:
        """By default on the call that it cost most."""
        if call is None:
            self.turns.clear_filters()
        self.finding, calls = finding, [self._snapshot.reports[name] for name in finding.calls]
        self.turns.show_turns(finding.code, calls, call.id if call else finding.example)
        self.show_call()

    def show_costliest(self) -> None:
        """Without prices, the one with most tokens that were not read."""
        call = max(
            self._snapshot.counted,
            key=lambda each: (each.cost_usd or 0, (each.input_tokens or 0) - (each.read_tokens or 0)),
        )
        self.turns.clear_filters()
        self.show_session(call.session, call)

    def show_call(self) -> None:
        if call := self.turns.current:
            self._detail.explain(self._snapshot, call, self.finding.cause_in(call) if self.finding else call.main_cause)
            self.sessions.point_at(call.session)
            self._point_at_finding()

    def next_cause(self) -> None:
        self._detail.next_cause()
        self._point_at_finding()

    def next_miss(self, step: int) -> None:
        turns = self.turns
        if (found := next_index(turns.count, turns.cursor, step, lambda at: turns.items[at].missed)) is not None:
            turns.go_to(found)

    def follow_cursor(self, view: object) -> None:
        if view is self.sessions and self.sessions.current:
            self.turns.query_text = self.sessions.query_text
            self.show_session(self.sessions.current.session)
        elif view is self.findings and self.findings.current:
            self.show_finding(self.findings.current)
        elif view is self.turns:
            self.show_call()

    def narrow(self, pane: ItemList[Any], text: str | None) -> None:
        """Filters a list by its own words at once, and by the text of its turns as that is searched."""
        pane.query_text, self.turns.found, self.sessions.found = text or "", {}, set()
        if pane is not self.findings:
            every = (call for each in self.sessions.everything for call in self._snapshot.sessions[each.session])
            pane.is_searching = True
            calls = list(every) if pane is self.sessions else self.turns.everything
            self._labels.search(calls, pane.query_text, partial(self._found, pane))
        pane.refilter()

    def _found(self, pane: ItemList[Any], found: dict[str, str], is_done: bool) -> None:
        self.turns.found, self.sessions.found = (
            found,
            {self._snapshot.reports[call].session for call in found.keys() & self._snapshot.reports.keys()},
        )
        self.turns.is_searching = self.sessions.is_searching = False
        pane.is_searching = not is_done
        pane.refilter()

    def _point_at_finding(self) -> None:
        self.findings.point_at((finding := self._detail.finding) and finding.identity)
