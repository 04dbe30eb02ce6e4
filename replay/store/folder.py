"""The capture folder as a writer sees it: one file per session, replaced whenever it cannot go on."""

import contextlib
import errno
import os
import shutil
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from replay.store.call import Envelope, Origin, Outcome
from replay.store.masking.masker import Masker
from replay.store.places import session_folder
from replay.store.writer import FileWriter

MIN_FREE_BYTES = 200 * 2**20
MAX_FILE_BYTES = 64 * 2**20
_SESSIONS_REMEMBERED = 512
_TRIES = 64  # A pruner in a tight loop can win several races running.
_BYTES_BETWEEN_DISK_CHECKS = 2**20
IGNORE_ALL = b"# Written by replay: captures hold prompts.\n*\n"

new_file_listeners: list[Callable[[Path], None]] = []
"""Told of each file that any folder in this process is about to start."""


class OpenCall(Struct):
    """A request that is on disk, and waits for its reply."""

    session: str
    uid: str
    started: float | None
    envelope: Envelope
    body: bytes
    writer: FileWriter | None = None


class CaptureFolder:
    """Safe for threads and forks. Raises OSError when it cannot write, and tries afresh on the next call."""

    def __init__(self, path: Path, masker: Masker, origin: Origin) -> None:
        self.path = path.absolute()
        self.masker = masker
        self._origin = origin
        self._reset()
        _folders.add(self)

    def begin(self, call: OpenCall) -> None:
        with self._lock:
            self._check_disk(len(call.body))
            _despite_pruning(lambda: self._write_request(call))

    def finish(self, call: OpenCall, outcome: Outcome, reply: bytes | None) -> None:
        with self._lock:
            if call.writer in self._usable:
                try:
                    self._write_reply(call, outcome, reply)
                    return
                except OSError:
                    pass
            _despite_pruning(lambda: self._write_anew(call, outcome, reply))

    def _reset(self) -> None:
        self._lock = threading.RLock()
        self._writers: OrderedDict[str, FileWriter] = OrderedDict()
        self._usable: weakref.WeakSet[FileWriter] = weakref.WeakSet()
        self._unchecked_bytes = _BYTES_BETWEEN_DISK_CHECKS

    def _write_anew(self, call: OpenCall, outcome: Outcome, reply: bytes | None) -> None:
        """References never leave a file, so the request goes into the new one too."""
        self.begin(call)
        self._write_reply(call, outcome, reply)

    def _write_request(self, call: OpenCall) -> None:
        writer = call.writer = self._writer(call.session)
        # Unusable while it writes: after any error its memory is ahead of its file.
        self._usable.discard(writer)
        writer.write_request(call.uid, call.started, call.envelope, call.body)
        self._usable.add(writer)

    def _write_reply(self, call: OpenCall, outcome: Outcome, reply: bytes | None) -> None:
        assert call.writer is not None
        self._usable.discard(call.writer)
        call.writer.write_reply(call.uid, call.envelope, outcome, reply)
        self._usable.add(call.writer)

    def _writer(self, session: str) -> FileWriter:
        writer = self._writers.get(session)
        if writer is None or writer not in self._usable or writer.size > MAX_FILE_BYTES:
            name = self.masker.text(session)
            path = self._make_folder(name) / f"{os.urandom(8).hex()}.jsonl"
            writer = self._writers[session] = FileWriter(path, name, self._origin, self.masker)
            for listener in new_file_listeners:
                listener(path)
        self._writers.move_to_end(session)
        if len(self._writers) > _SESSIONS_REMEMBERED:
            self._writers.popitem(last=False)
        return writer

    def _make_folder(self, session: str) -> Path:
        ignore = self.path / ".gitignore"
        if not ignore.exists():
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            with os.scandir(self.path) as entries:
                if next(entries, None) is None:
                    ignore.write_bytes(IGNORE_ALL)
        folder = session_folder(self.path, session)
        with contextlib.suppress(FileExistsError):  # With `exist_ok`, a folder that is pruned just now is an error.
            folder.mkdir(mode=0o700)
        # A folder that holds other things too must stay visible to git.
        if not ignore.exists() or ignore.read_bytes() != IGNORE_ALL:
            (folder / ".gitignore").write_bytes(IGNORE_ALL)
        return folder

    def _check_disk(self, size: int) -> None:
        self._unchecked_bytes += size + 4096
        if self._unchecked_bytes >= _BYTES_BETWEEN_DISK_CHECKS:
            existing = next(place for place in (self.path, *self.path.parents) if place.exists())
            if shutil.disk_usage(existing).free < MIN_FREE_BYTES + size:
                raise OSError(errno.ENOSPC, f"less than {MIN_FREE_BYTES >> 20} MB of disk is free")
            self._unchecked_bytes = 0


def _despite_pruning(write: Callable[[], None]) -> None:
    """A file can go at any moment, and then the folder that was made for the next one."""
    for _ in range(_TRIES - 1):
        with contextlib.suppress(FileNotFoundError):
            return write()
    return write()


_folders: weakref.WeakSet[CaptureFolder] = weakref.WeakSet()


def _after_fork() -> None:
    for folder in _folders:
        origin = folder._origin
        folder._origin = Origin(origin.host, origin.process and os.getpid(), origin.release)
        folder._reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
