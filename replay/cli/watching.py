"""`check --follow`: the step from the follower's I/O to the pure monitor."""

import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from replay.cli import terminal
from replay.cli.printing import print_alerts
from replay.diagnosis.results import CallReport
from replay.errors import ReplayError
from replay.folders import capture_folder, is_rerun
from replay.ingest.follow import Follower
from replay.ingest.ordering import failed, in_order
from replay.ingest.targets import Target, resolve
from replay.loading import Filters
from replay.model.call import Logged
from replay.monitor.alerts import Alert, Policy
from replay.monitor.live import WINDOW_CALLS, Monitor

if TYPE_CHECKING:
    from replay.report.metrics import Metrics

_POLL_S = 0.5
_IDLE_S = 120
_RETRY_WAIT_S = 60
_BACKLOG_PORTION = 10_000
_BATCH = WINDOW_CALLS // 2


class News(Struct):
    calls: list[CallReport]
    alerts: list[Alert]
    warnings: list[str]


class Watcher:
    def __init__(self, target: Target, monitor: Monitor, filters: Filters) -> None:
        self._follower = Follower(target.path, idle_s=_IDLE_S, most_calls=_BACKLOG_PORTION)
        self._session = target.name
        self._monitor = monitor
        self._filters = filters
        self._waiting: list[Logged] = []
        self._failures: list[Logged] = []

    def poll(self) -> Iterator[News]:
        """What is new, in batches that fit the monitor's window."""
        intake = self._follower.poll()
        for session in self._follower.ended_sessions:
            self._monitor.forget(session)
        if intake.problems:
            yield News([], [], intake.warnings())
        ready = self._settled([call for call in intake.calls if self._is_watched(call.session)])
        reports = self._monitor.diagnose(ready)
        while batch := list(islice(reports, _BATCH)):
            calls = list(filter(self._filters.admit, batch))
            yield News(calls, self._monitor.judge(calls), [])

    def _is_watched(self, session: str) -> bool:
        return not is_rerun(session) if self._session is None else session == self._session

    def _settled(self, fresh: list[Logged]) -> list[Logged]:
        """A call waits for one poll, since its parent may have ended in a file that this poll had already passed."""
        latest = max((call.started or 0 for call in self._waiting), default=-1)
        ready = self._waiting + [call for call in fresh if (call.started or 0) <= latest]
        self._waiting = [call for call in fresh if (call.started or 0) > latest]
        return self._without_likely_retries(in_order([*self._failures, *ready]))

    def _without_likely_retries(self, calls: list[Logged]) -> list[Logged]:
        """A session's last call waits longer if it failed: folded into its retry, it takes no turn of its own."""
        last, since = {call.session: call for call in calls}, time.time() - _RETRY_WAIT_S
        self._failures = [call for call in last.values() if failed(call) and (call.started or 0) > since]
        held = set(map(id, self._failures))
        return [call for call in calls if id(call) not in held]


def live_target(text: str | None, within: str | None) -> Target:
    if not text and not within:
        return Target(capture_folder())  # The service may not have made its first call yet.
    target = resolve(text, Path(within) if within else None)
    if target.turn is not None:
        raise ReplayError("--follow watches a folder, a file or a session, not one turn")
    return target


def watch(target: Target, filters: Filters, policy: Policy, form: str, port: int | None) -> None:
    monitor = Monitor(policy)
    watcher, metrics = Watcher(target, monitor, filters), None if port is None else _serve_metrics(port)
    session = f"session {target.name} in " if target.name else ""
    terminal.tell(f"Watching {session}{target.within or target.path}. Ctrl+C stops.")
    while True:
        began = time.monotonic()
        for news in watcher.poll():
            for warning in news.warnings:
                terminal.complain("warning", warning)
            if metrics:
                metrics.add(news.calls, monitor.recent, monitor.active)
            print_alerts(news.alerts, monitor.reports, monitor.result, target, form)
        # Looking through a large folder must not keep a core busy.
        time.sleep(min(max(_POLL_S, (time.monotonic() - began) * 2), 10))


def _serve_metrics(port: int) -> "Metrics":
    from replay.report.metrics import Metrics

    metrics = Metrics()
    try:
        terminal.tell(f"Metrics are at {metrics.serve(port)}")
    except OSError as error:
        raise ReplayError(f"cannot serve metrics on port {port}: {error.strerror or error}") from error
    return metrics
