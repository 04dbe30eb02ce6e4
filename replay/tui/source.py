"""The TUI's access to its target. Every method may be slow, and is called from a worker thread."""

import os
import threading
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from replay.analysis.stages import JudgedCall
from replay.diagnosis.diagnosed import DiagnosedLog
from replay.diagnosis.results import CallReport, Finding, ReleaseSummary, SessionSummary, Totals
from replay.diagnosis.spending.results import Spending
from replay.errors import ReplayError
from replay.garbage import no_collection
from replay.ingest.follow import Follower
from replay.ingest.targets import log_files, read
from replay.loading import NO_FILTERS, Loader, select
from replay.model.call import Logged
from replay.report.why_text import is_worth_telling
from replay.sources.locating import MOST_FINDINGS, with_sources
from replay.sources.repository import Repository
from replay.survey.surveyed import SurveyedLog
from replay.survey.workers import Workers
from replay.tui.payloads import Payloads

_PREVIEW_CALLS = 100
_QUICK_BYTES = 8 * 2**20


class Snapshot(Struct, frozen=True, kw_only=True):
    """What the lists show. The screen reads it without a lock, so it has its own copy of all that grows."""

    reports: dict[str, CallReport] = {}
    sessions: dict[str, list[CallReport]] = {}
    summaries: list[SessionSummary] = []
    findings: list[Finding] = []
    releases: list[ReleaseSummary] = []
    totals: Totals | None = None
    spending: Spending | None = None
    counted: list[CallReport] = []
    """The calls that `totals` are of."""
    only_parents: set[str] = set()
    """The calls that a bundle holds only as the parents of others."""
    warnings: list[str] = []
    named: CallReport | None = None
    """The call that the target names."""
    partial: bool = False
    """The rest of the target is still being read."""


class Source:
    def __init__(
        self, text: str | None, within: str | None, workers: Workers | None = None, repo: str | None = None
    ) -> None:
        self.repository = Repository.at(repo)
        self._located: dict[tuple[str, ...], Finding] = {}
        self._loader = Loader(text, within, NO_FILTERS, workers or Workers())
        self.target = self._loader.target
        self.lock = threading.Lock()
        """Held while `diagnosed` is in use."""
        self.diagnosed = DiagnosedLog()
        self.payloads = Payloads(self.diagnosed, self.lock, None)
        self._session = self.target.name
        self._follower = Follower(self.target.path)
        self._followed: list[Logged] = []

    def start_workers(self) -> None:
        """Once the TUI has threads, it is too late to fork."""
        if self._is_slow():
            self._loader.workers.start(2)

    def opens_on_overview(self, snapshot: Snapshot) -> bool:
        """A folder does, and so does a file that has several sessions and a chart."""
        has_chart = snapshot.spending is not None and len(snapshot.sessions) > 1
        return self._session is None and (has_chart or self.target.path.is_dir())

    def _is_slow(self) -> bool:
        """Whether the target takes a while to read."""
        sizes = [os.path.getsize(file) for file in islice(log_files(self.target.path), _PREVIEW_CALLS) if file.exists()]
        return self.target.turn is None and (len(sizes) == _PREVIEW_CALLS or sum(sizes) >= _QUICK_BYTES)

    def preview(self) -> Snapshot | None:
        """The first calls of a slow target."""
        if not self._is_slow():
            return None
        calls = read(self.target.path, lenient=True, most_calls=_PREVIEW_CALLS).calls
        snapshot = self._switch_to(DiagnosedLog(calls), partial=True)
        return snapshot if snapshot.summaries else None

    def load(self) -> Snapshot:
        if self.target.name is None and next(log_files(self.target.path), None) is None:
            return Snapshot()  # An empty folder can still be followed.
        with no_collection(), self._loader.workers:
            opened = self._loader.open()
        self._session = opened.session
        return self._switch_to(opened.diagnosed, named=None if opened.turn is None else opened.calls[0])

    def locate(self, snapshot: Snapshot) -> Snapshot | None:
        """With its findings' sources, or None if there are no new ones. The first screen does not wait for this."""

        def judged(call: str) -> JudgedCall:
            with self.lock:
                return self.diagnosed.judged(call)

        new = [finding for finding in snapshot.findings[:MOST_FINDINGS] if finding.identity not in self._located]
        found = with_sources(new, snapshot.reports, judged, self.repository, snapshot.releases)
        self._located |= {finding.identity: finding for finding in found}
        return None if found == new else replace(snapshot, findings=list(map(self._as_located, snapshot.findings)))

    def _as_located(self, finding: Finding) -> Finding:
        known = self._located.get(finding.identity, finding)
        return replace(finding, written_at=known.written_at, called_from=known.called_from)

    def poll(self) -> Snapshot | None:
        """None if nothing has changed. If calls that are shown must change too, all is diagnosed afresh."""
        if self.diagnosed.bundled:
            raise ReplayError("a bundle cannot be followed; open the capture on its own")
        news, gone, is_first = self._follower.poll(), self._follower.gone, not self._followed
        if not news.calls and not gone:
            return None
        self._followed = [call for call in self._followed if call.source not in gone] + news.calls
        if is_first or gone or any(map(self._is_late, news.calls)):
            return self._switch_to(DiagnosedLog(self._followed, news.warnings()))
        with self.lock:
            self.diagnosed.add(news.calls)
        return self._switch_to(self.diagnosed)

    def _is_late(self, call: Logged) -> bool:
        """A call that started before a known one, or retries a failed one, renumbers the turns."""
        known = self.diagnosed.sessions.get(call.session)
        return bool(known and (known[-1].error or (call.started or 0) < (known[-1].started_unix_s or 0)))

    def _switch_to(self, diagnosed: DiagnosedLog, named: CallReport | None = None, partial: bool = False) -> Snapshot:
        with self.lock:
            self.diagnosed = diagnosed
            self.payloads = Payloads(
                diagnosed, self.lock, self._loader.survey if isinstance(diagnosed, SurveyedLog) else None
            )
            sessions = {name: list(own) for name, own in diagnosed.sessions.items() if self._session in (None, name)}
            diagnosis = select(self.target, diagnosed, session=self._session).diagnosis()
            return Snapshot(
                reports=dict(diagnosed.reports),
                sessions=sessions,
                summaries=diagnosed.summaries(call for calls in sessions.values() for call in calls),
                findings=[self._as_located(each) for each in diagnosis.findings if is_worth_telling(each)],
                releases=diagnosis.releases,
                totals=diagnosis.totals,
                spending=diagnosis.spending,
                counted=list(diagnosis.calls),
                only_parents={name for name, call in diagnosed.bundled.items() if not call.chosen},
                warnings=diagnosed.warnings,
                named=named,
                partial=partial,
            )
