"""Reads the target in the background, and follows it on request."""

import time
from collections.abc import Callable

from textual.screen import Screen
from textual.timer import Timer

from replay.errors import ReplayError
from replay.report.lines import visible
from replay.tui.source import Snapshot, Source

_POLL_S = 0.5
_FIRST_PAINT_S = 0.25


class Feed:
    """`take` is given each new snapshot, and `stopped` is told if following ends by an error."""

    def __init__(
        self, screen: Screen[None], source: Source, take: Callable[[Snapshot], None], stopped: Callable[[], None]
    ) -> None:
        self.snapshot = Snapshot()
        self._screen, self._source, self._take, self._stopped = screen, source, take, stopped
        self._timer: Timer | None = None
        self._is_polling = False

    @property
    def is_following(self) -> bool:
        return self._timer is not None

    def start(self) -> None:
        self._screen.run_worker(self._load, thread=True)

    def toggle_following(self) -> None:
        if self._timer:
            self._timer.stop()
            self._timer = None
        else:
            self._timer = self._screen.set_interval(_POLL_S, self._start_poll)
            self._start_poll()

    def _start_poll(self) -> None:
        if not self._is_polling and not self.snapshot.partial:
            self._is_polling = True
            self._screen.run_worker(self._poll, group="follow", thread=True)

    def _publish(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._take(snapshot)

    # The rest runs in worker threads.

    def _load(self) -> None:
        app = self._screen.app
        try:
            if preview := self._source.preview():
                app.call_from_thread(self._publish, preview)
                time.sleep(_FIRST_PAINT_S)  # Reading the rest would hold the interpreter, and delay it.
            snapshot = self._source.load()
        except ReplayError as error:
            app.call_from_thread(app.exit, error)
        else:
            self._publish_and_locate(snapshot)

    def _poll(self) -> None:
        try:
            if snapshot := self._source.poll():
                self._publish_and_locate(snapshot)
        except ReplayError as error:
            self._screen.notify(visible(str(error)), severity="error", markup=False)
            if self.is_following:
                self._screen.app.call_from_thread(self._stopped)
        finally:
            self._is_polling = False

    def _publish_and_locate(self, snapshot: Snapshot) -> None:
        app = self._screen.app
        app.call_from_thread(self._publish, snapshot)
        if located := self._source.locate(snapshot):
            app.call_from_thread(lambda: self._publish(located) if self.snapshot is snapshot else None)
