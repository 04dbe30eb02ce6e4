"""Feeds a monitor from a file or a folder that is still being written, for `check --follow`."""

import time
from collections.abc import Callable, Iterator
from itertools import islice

from msgspec import Struct

from replay.diagnosis.results import CallReport
from replay.folders import is_rerun
from replay.ingest.follow import Follower
from replay.ingest.ordering import failed, in_order
from replay.ingest.targets import Target
from replay.model.call import Logged
from replay.monitor.alerts import Alert
from replay.monitor.live import WINDOW_CALLS, Monitor

_POLL_S, _LONGEST_POLL_S = 0.5, 10
_IDLE_S = 120
_RETRY_WAIT_S = 60
_BACKLOG_PORTION = 10_000
_BATCH = WINDOW_CALLS // 2


class News(Struct, frozen=True, kw_only=True):
    calls: list[CallReport] = []
    alerts: list[Alert] = []
    warnings: list[str] = []


class Watcher:
    """An alert cannot be taken back, so new calls are held until it is clear in which order they go."""

    def __init__(self, target: Target, monitor: Monitor, admit: Callable[[CallReport], bool]) -> None:
        self._follower = Follower(target.path, idle_s=_IDLE_S, most_calls=_BACKLOG_PORTION)
        self._session = target.name
        self._monitor = monitor
        self._admit = admit
        self._waiting: list[Logged] = []
        self._failures: list[Logged] = []

    def forever(self) -> Iterator[News]:
        while True:
            began = time.monotonic()
            yield from self.poll()
            # Looking through a large folder must not keep a core busy.
            time.sleep(min(max(_POLL_S, (time.monotonic() - began) * 2), _LONGEST_POLL_S))

    def poll(self) -> Iterator[News]:
        """What is new, in batches that fit the monitor's window."""
        intake = self._follower.poll()
        for session in self._follower.ended_sessions:
            self._monitor.forget(session)
        if intake.problems:
            yield News(warnings=intake.warnings())
        ready = self._settled([call for call in intake.calls if self._is_watched(call.session)])
        reports = self._monitor.diagnose(ready)
        while batch := list(islice(reports, _BATCH)):
            calls = list(filter(self._admit, batch))
            yield News(calls=calls, alerts=self._monitor.judge(calls))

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
