"""The capture folder as a writer sees it: one file for all sessions, replaced when it is full, old or cannot go on."""

import os
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from replay.masking.masker import Masker
from replay.model.call import Envelope, Origin, Outcome, Stack, Visible
from replay.store.capture_files import CaptureFiles
from replay.store.disk import Disk, File, Line, background
from replay.store.records import Gap, Sender
from replay.store.writer import LineWriter

FULL_BYTES = 64 * 2**20
MOST_PIECES = 250_000  # The writer's memory goes by these.
_OLD_S, _OLDEST_S = 3600, 86_400
# A new file stores heads and open histories again. It stays until it is this many times as large as those.
_FULL_GROWTH, _OLD_GROWTH = 4, 8
_TRIES = 64  # A pruner in a tight loop can win several races running.


class OpenFile(Struct):
    """A file, and the writer that knows which pieces it already holds."""

    writer: LineWriter
    file: File
    began: float

    @property
    def is_usable(self) -> bool:
        return self.file.error is None and self.writer.is_whole

    def takes_call_at(self, started: float | None) -> bool:
        age, size, text = (started or self.began) - self.began, self.writer.size, self.writer.text
        return self.is_usable and not (
            (size > FULL_BYTES and size > _FULL_GROWTH * text.carried_bytes)
            or (age > _OLD_S and size > _OLD_GROWTH * text.carried_bytes)
            or age > _OLDEST_S
            or text.pieces > MOST_PIECES
        )


class OpenCall(Struct):
    """A request that is on disk, or on its way there, and waits for its reply."""

    session: str
    uid: str
    started: float | None
    envelope: Envelope
    body: bytes
    visible: Visible = Visible.ALL
    origin: Origin | None = None
    """If it is not the folder's."""
    stack: Stack | None = None
    home: OpenFile | None = None
    """The file that has its request."""
    request_line: Line | None = None


class CaptureFolder:
    """Safe for threads and forks. Raises OSError when it cannot write, and tries afresh on the next call.

    With `on_lost`, it waits only briefly for the disk, and tells that function of a call that fails to get there later.
    """

    def __init__(
        self, path: Path, masker: Masker, origin: Origin, on_lost: Callable[[Exception], None] | None = None
    ) -> None:
        self.path = path.absolute()
        self.masker = masker
        self._origin = origin
        self._disk = Disk() if on_lost is None else background
        self._on_lost = on_lost
        self._files = CaptureFiles(self.path)
        self._reset()
        _folders.add(self)

    def _reset(self) -> None:
        self._lock = threading.RLock()
        self._current: OpenFile | None = None
        self._gap: Gap | None = None

    def begin(self, call: OpenCall) -> None:
        """The request is written while the model works. If that fails, `finish` tries again."""
        with self._lock:
            self._disk.require_room()
            self._append_request(call)

    def wait_for_request(self, call: OpenCall) -> None:
        line, call.request_line = call.request_line, None
        if line:
            with suppress(OSError):  # `finish` tries again, and tells of a loss.
                self._disk.wait(line, None)

    def finish(self, call: OpenCall, outcome: Outcome, reply: bytes | None) -> None:
        """A call that does not reach the disk is counted in the reply of the next one that does."""
        with self._lock:
            gap, self._gap = self._gap, None
        try:
            self._append_reply(call, outcome, reply, gap)
        except Exception:
            self._count_lost(call.started, gap)
            raise

    def _append_request(self, call: OpenCall) -> OpenFile:
        home = self._current
        if home is None or not home.takes_call_at(call.started):
            began = time.time() if call.started is None else call.started
            writer = LineWriter(self.masker, home.writer if home else None)
            home = self._current = OpenFile(writer, self._files.new_file(began), began)
        origin = call.origin or (replace(self._origin, stack=call.stack) if call.stack else self._origin)
        call.home, sender = home, Sender(call.envelope, origin)
        data = home.writer.request(call.session, call.uid, call.started, sender, call.body, call.visible)
        call.request_line = self._disk.append(home.file, data)
        return home

    def _append_reply(self, call: OpenCall, outcome: Outcome, reply: bytes | None, gap: Gap | None) -> None:
        for tries_left in reversed(range(_TRIES)):
            with self._lock:
                self._disk.require_room()
                # References never leave a file, so a new one gets the request too.
                home = call.home if call.home and call.home.is_usable else self._append_request(call)
                data = home.writer.reply(call.session, call.uid, call.envelope, outcome, reply, gap)
                line = self._disk.append(home.file, data)
            try:
                self._disk.wait(line, partial(self._lost_later, call.started, gap))
                return
            except OSError as error:
                # A file can be pruned at any moment, and then the folder that was made for the next one.
                if not tries_left or (tries_left < _TRIES - 1 and not isinstance(error, FileNotFoundError)):
                    raise

    def _lost_later(self, started: float | None, carried: Gap | None, error: Exception) -> None:
        self._count_lost(started, carried)
        if self._on_lost:
            self._on_lost(error)

    def _count_lost(self, started: float | None, carried: Gap | None) -> None:
        """`carried` are the earlier losses that this call was to tell of."""
        when = started or time.time()
        with self._lock:
            self._gap = Gap(1, when, when).joined(carried).joined(self._gap)


_folders: weakref.WeakSet[CaptureFolder] = weakref.WeakSet()


def _after_fork() -> None:
    for folder in _folders:
        origin = folder._origin
        folder._origin = Origin(origin.host, origin.process and os.getpid(), origin.release)
        folder._reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
