"""The capture folder as a writer sees it: one file per session, replaced whenever it cannot go on."""

import os
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from cachetools import LRUCache
from msgspec import Struct

from replay.masking.masker import Masker
from replay.model.call import Envelope, Origin, Outcome, Visible
from replay.store.capture_files import CaptureFiles
from replay.store.disk import Disk, File, Line, background
from replay.store.writer import LineWriter

MAX_FILE_BYTES = 64 * 2**20
_SESSIONS_REMEMBERED = 512
_TRIES = 64  # A pruner in a tight loop can win several races running.


class SessionFile(Struct):
    """A file, and the writer that knows which pieces it already holds."""

    writer: LineWriter
    file: File

    @property
    def is_usable(self) -> bool:
        return self.file.error is None and self.writer.is_whole


class OpenCall(Struct):
    """A request that is on disk, or on its way there, and waits for its reply."""

    session: str
    uid: str
    started: float | None
    envelope: Envelope
    body: bytes
    visible: Visible = Visible.ALL
    home: SessionFile | None = None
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
        for tries_left in reversed(range(_TRIES)):
            with self._lock:
                self._disk.require_room()
                # References never leave a file, so a new one gets the request too.
                home = call.home if call.home and call.home.is_usable else self._append_request(call)
                line = self._disk.append(home.file, home.writer.reply(call.uid, call.envelope, outcome, reply))
            try:
                self._disk.wait(line, self._on_lost)
                return
            except OSError as error:
                # A file can be pruned at any moment, and then the folder that was made for the next one.
                if not tries_left or (tries_left < _TRIES - 1 and not isinstance(error, FileNotFoundError)):
                    raise

    def _reset(self) -> None:
        self._lock = threading.RLock()
        self._sessions: LRUCache[str, SessionFile] = LRUCache(_SESSIONS_REMEMBERED)

    def _append_request(self, call: OpenCall) -> SessionFile:
        home = call.home = self._session_file(call.session)
        data = home.writer.request(call.uid, call.started, call.envelope, call.body, call.visible)
        call.request_line = self._disk.append(home.file, data)
        return home

    def _session_file(self, session: str) -> SessionFile:
        home = self._sessions.get(session)
        if home is None or not home.is_usable or home.writer.size > MAX_FILE_BYTES:
            name = self.masker.text(session)
            home = SessionFile(LineWriter(name, self._origin, self.masker), self._files.new_file(name))
            self._sessions[session] = home
        return home


_folders: weakref.WeakSet[CaptureFolder] = weakref.WeakSet()


def _after_fork() -> None:
    for folder in _folders:
        origin = folder._origin
        folder._origin = Origin(origin.host, origin.process and os.getpid(), origin.release)
        folder._reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
