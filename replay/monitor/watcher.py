"""Feeds a monitor from a file or a folder that is still being written, for `check --follow`."""

import time
from collections.abc import Callable, Iterator

from msgspec import Struct

from replay.diagnosis.results import CallReport
from replay.folders import is_rerun
from replay.ingest.follow import Follower
from replay.ingest.ordering import failed, in_order
from replay.ingest.targets import Target
from replay.model.call import Logged
from replay.monitor.alerts import Alert
from replay.monitor.conversations import Conversations
from replay.monitor.live import WINDOW_CALLS, Monitor
from replay.monitor.shortfalls import Shortfalls

_POLL_S = 0.5
_POLLS_OF_A_LULL = 4
_RETRY_WAIT_S = 60
_BATCH = WINDOW_CALLS // 2


class News(Struct, frozen=True, kw_only=True):
    calls: list[CallReport] = []
    alerts: list[Alert] = []
    warnings: list[str] = []


class Watcher:
    """An alert cannot be taken back, so new calls are held until it is clear in which order they go."""

    def __init__(
        self,
        target: Target,
        monitor: Monitor,
        admit: Callable[[CallReport], bool],
        conversations: Conversations | None = None,
    ) -> None:
        self.conversations = conversations or Conversations()
        self.shortfalls = Shortfalls()
        self._follower = Follower(target.path, portion=WINDOW_CALLS)
        self._session = target.name
        self._monitor = monitor
        self._admit = admit
        self._waiting: list[Logged] = []
        self._failures: list[Logged] = []
        self._quiet_polls = 0

    def forever(self) -> Iterator[News]:
        while True:
            began = time.monotonic()
            yield from self.poll()
            if not self._follower.unread_bytes:
                time.sleep(max(began + _POLL_S - time.monotonic(), 0))

    def poll(self) -> Iterator[News]:
        """What is new, in batches that fit the monitor's window."""
        follower, conversations = self._follower, self.conversations
        intake = follower.poll()
        if follower.deleted:
            conversations.end(follower.deleted)
        if intake.problems:
            yield News(warnings=intake.warnings())
        ready = self._settled([call for call in intake.calls if self._is_watched(call.session)])
        trails = [trail for trail in conversations.diagnose(ready) if self._admit(trail[-1])]
        for start in range(0, len(trails), _BATCH):
            batch = trails[start : start + _BATCH]
            yield News(calls=[trail[-1] for trail in batch], alerts=self._monitor.judge(batch))
        self._quiet_polls = 0 if trails or follower.unread_bytes else self._quiet_polls + 1
        if self._quiet_polls == _POLLS_OF_A_LULL:
            yield News(alerts=self._monitor.settle())
        conversations.make_room()
        now, shortfalls = time.monotonic(), self.shortfalls
        lag = shortfalls.of_reading(now, follower.seen_bytes, follower.unread_bytes)
        if warnings := [*lag, *shortfalls.of_memory(now, conversations.lost)]:
            yield News(warnings=warnings)

    def _is_watched(self, session: str) -> bool:
        return not is_rerun(session) if self._session is None else session == self._session

    def _settled(self, fresh: list[Logged]) -> list[Logged]:
        """A call waits for one poll, since its parent may have ended in a file that this poll had already passed."""
        latest = max((call.started or 0 for call in self._waiting), default=-1)
        ready = self._waiting + [call for call in fresh if (call.started or 0) <= latest]
        self._waiting = [call for call in fresh if (call.started or 0) > latest]
        # In a backlog, a retry that was made long ago is still to be read.
        now = latest if self._waiting or self._follower.unread_bytes else time.time()
        return self._without_likely_retries(in_order([*self._failures, *ready]), now - _RETRY_WAIT_S)

    def _without_likely_retries(self, calls: list[Logged], since: float) -> list[Logged]:
        """A session's last call waits longer if it failed: folded into its retry, it takes no turn of its own."""
        last = {call.session: call for call in calls}
        self._failures = [call for call in last.values() if failed(call) and (call.started or 0) > since]
        held = set(map(id, self._failures))
        return [call for call in calls if id(call) not in held]
