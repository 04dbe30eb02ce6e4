"""The TUI's access to a case. Every method may be slow, and is called from a worker thread."""

import threading
from pathlib import Path

from msgspec import Struct

from replay.analysis.case import Case
from replay.analysis.findings import findings_of, totals_of
from replay.analysis.results import CallReport, Finding, SessionSummary, Totals
from replay.loading import new_engine, open_target
from replay.report.why_text import is_worth_telling
from replay.store.call import Call
from replay.store.follow import Follower
from replay.store.targets import log_files, resolve


class Snapshot(Struct):
    """What the lists show. The screen reads it without a lock, so it shares no container with the case."""

    reports: dict[str, CallReport] = {}
    sessions: dict[str, list[CallReport]] = {}
    summaries: list[SessionSummary] = []
    findings: list[Finding] = []
    totals: Totals | None = None
    warnings: list[str] = []
    named: CallReport | None = None
    """The call that the target names."""


class Source:
    def __init__(self, text: str | None, within: str | None) -> None:
        self.target = resolve(text, Path(within) if within else None)
        self.lock = threading.Lock()
        """Held while `case` is in use."""
        self.case = Case(new_engine())
        self._text, self._within = text, within
        self._session = self.target.name
        self._follower: Follower | None = None
        self._followed: list[Call] = []

    def load(self) -> Snapshot:
        if self._session is None and next(log_files(self.target.path), None) is None:
            return Snapshot()  # An empty folder can still be followed.
        opened = open_target(self._text, self._within)
        with self.lock:
            self.case, self._session = opened.case, opened.session
            snapshot = self._snapshot()
        snapshot.named = opened.calls[0] if opened.turn is not None else None
        return snapshot

    def poll(self) -> Snapshot | None:
        """None if nothing has been added."""
        if self.case.reports and not self.case.nodes:
            return None  # A bundle never grows.
        first = self._follower is None
        self._follower = self._follower or Follower(self.target.path)
        news = self._follower.poll()
        if not news.calls:
            return None
        self._followed += news.calls
        if first or any(map(self._is_late, news.calls)):
            case = Case(new_engine(), news.warnings())
            case.add(self._followed)
            with self.lock:
                self.case = case
                return self._snapshot()
        with self.lock:
            self.case.add(news.calls)
            return self._snapshot()

    def _is_late(self, call: Call) -> bool:
        """A call that started before a known one, or retries a failed one, renumbers the turns."""
        known = self.case.sessions.get(call.session)
        return bool(known and (known[-1].error or (call.started or 0) < (known[-1].started_unix_s or 0)))

    def _snapshot(self) -> Snapshot:
        case = self.case
        sessions = {name: list(calls) for name, calls in case.sessions.items() if self._session in (None, name)}
        calls = [call for call in case.reports.values() if call.session in sessions]
        findings = list(filter(is_worth_telling, findings_of(calls, case.reports)))
        return Snapshot(dict(case.reports), sessions, case.summaries(calls), findings, totals_of(calls), case.warnings)
