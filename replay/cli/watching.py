"""Watches a live folder: the step from the follower's I/O to the pure monitor."""

import time
from collections.abc import Iterator

from msgspec import Struct

from replay.analysis.alerts import Alert
from replay.analysis.monitor import WINDOW_CALLS, Monitor
from replay.analysis.results import CallReport
from replay.analysis.retries import failed, in_order
from replay.loading import Filters
from replay.store.call import Call
from replay.store.follow import Follower
from replay.store.targets import Target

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
        self._waiting: list[Call] = []
        self._failures: list[Call] = []

    def poll(self) -> Iterator[News]:
        """What is new, in batches that fit the monitor's window."""
        intake = self._follower.poll()
        if intake.problems:
            yield News([], [], intake.warnings())
        ready = self._settled([call for call in intake.calls if self._session in (None, call.session)])
        for start in range(0, len(ready), _BATCH):
            calls = list(filter(self._filters.admit, map(self._monitor.diagnose, ready[start : start + _BATCH])))
            yield News(calls, self._monitor.judge(calls), [])

    def _settled(self, fresh: list[Call]) -> list[Call]:
        """A call waits for one poll, since its parent may have ended in a file that this poll had already passed."""
        latest = max((call.started or 0 for call in self._waiting), default=-1)
        ready = self._waiting + [call for call in fresh if (call.started or 0) <= latest]
        self._waiting = [call for call in fresh if (call.started or 0) > latest]
        return self._without_likely_retries(in_order([*self._failures, *ready]))

    def _without_likely_retries(self, calls: list[Call]) -> list[Call]:
        """A session's last call waits longer if it failed: folded into its retry, it takes no turn of its own."""
        last, since = {call.session: call for call in calls}, time.time() - _RETRY_WAIT_S
        self._failures = [call for call in last.values() if failed(call) and (call.started or 0) > since]
        held = set(map(id, self._failures))
        return [call for call in calls if id(call) not in held]
