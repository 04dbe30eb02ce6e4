"""The TUI's access to a case. Every method may be slow, and is called from a worker thread."""

import os
import threading
from itertools import islice
from pathlib import Path

from msgspec import Struct

from replay.diagnosis.diagnosed import DiagnosedLog
from replay.diagnosis.results import CallReport, Finding, SessionSummary, Totals
from replay.errors import ReplayError
from replay.garbage import no_collection
from replay.ingest.follow import Follower
from replay.ingest.targets import log_files, read, resolve
from replay.loading import apart_from_reruns, open_target
from replay.model.call import Logged
from replay.report.why_text import is_worth_telling

_PREVIEW_CALLS = 100
_QUICK_BYTES = 8 * 2**20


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
    partial: bool = False


class Source:
    def __init__(self, text: str | None, within: str | None) -> None:
        self.target = resolve(text, Path(within) if within else None)
        self.lock = threading.Lock()
        """Held while `case` is in use."""
        self.diagnosed = DiagnosedLog()
        self._text, self._within = text, within
        self._session = self.target.name
        self._follower: Follower | None = None
        self._followed: list[Logged] = []

    def preview(self) -> Snapshot | None:
        """The first calls of a target that takes a while to read."""
        sizes = [os.path.getsize(file) for file in islice(log_files(self.target.path), _PREVIEW_CALLS) if file.exists()]
        if self.target.turn is not None or (len(sizes) < _PREVIEW_CALLS and sum(sizes) < _QUICK_BYTES):
            return None
        diagnosed = DiagnosedLog(read(self.target.path, lenient=True, most_calls=_PREVIEW_CALLS).calls)
        with self.lock:
            self.diagnosed = diagnosed
            snapshot = self._snapshot()
        snapshot.partial = True
        return snapshot if snapshot.summaries else None

    def load(self) -> Snapshot:
        if self.target.name is None and next(log_files(self.target.path), None) is None:
            return Snapshot()  # An empty folder can still be followed.
        with no_collection():
            opened = open_target(self._text, self._within)
        with self.lock:
            self.diagnosed, self._session = opened.diagnosed, opened.session
            snapshot = self._snapshot()
        snapshot.named = opened.calls[0] if opened.turn is not None else None
        return snapshot

    def poll(self) -> Snapshot | None:
        """None if nothing has been added."""
        if self.diagnosed.bundled:
            raise ReplayError("a bundle cannot be followed; open the capture on its own")
        first = self._follower is None
        self._follower = self._follower or Follower(self.target.path)
        news = self._follower.poll()
        gone = self._follower.gone
        if not news.calls and not gone:
            return None
        if gone:
            self._followed = [call for call in self._followed if call.source not in gone]
        self._followed += news.calls
        if first or gone or any(map(self._is_late, news.calls)):
            diagnosed = DiagnosedLog(self._followed, news.warnings())
            with self.lock:
                self.diagnosed = diagnosed
                return self._snapshot()
        with self.lock:
            self.diagnosed.add(news.calls)
            return self._snapshot()

    def _is_late(self, call: Logged) -> bool:
        """A call that started before a known one, or retries a failed one, renumbers the turns."""
        known = self.diagnosed.sessions.get(call.session)
        return bool(known and (known[-1].error or (call.started or 0) < (known[-1].started_unix_s or 0)))

    def _snapshot(self) -> Snapshot:
        diagnosed = self.diagnosed
        sessions = {name: list(calls) for name, calls in diagnosed.sessions.items() if self._session in (None, name)}
        calls = [call for call in diagnosed.reports.values() if call.session in sessions]
        diagnosis = diagnosed.diagnosis(apart_from_reruns(diagnosed.chosen(calls))[0])
        findings = list(filter(is_worth_telling, diagnosis.findings))
        return Snapshot(
            dict(diagnosed.reports),
            sessions,
            diagnosed.summaries(calls),
            findings,
            diagnosis.totals,
            diagnosed.warnings,
        )
