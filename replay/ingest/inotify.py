"""Linux's inotify, which reports what changes in a set of folders."""

import ctypes
import os
import struct
import sys
import weakref
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_MODIFY, _MOVED, _CREATE, _DELETE, _OVERFLOW, _WATCH_ENDED = 0x2, 0xC0, 0x100, 0x200, 0x4000, 0x8000
_EVENT = struct.Struct("iIII")


class Inotify:
    """Only a hint: it misses what another machine writes to a shared disk, and the folders past the user's quota."""

    def __init__(self) -> None:
        """Raises OSError where it cannot be had."""
        if sys.platform != "linux":
            raise OSError("inotify is Linux's")
        # The quota is shared with the user's other programs.
        self._most_folders = int(Path("/proc/sys/fs/inotify/max_user_watches").read_text()) // 2
        self._libc = ctypes.CDLL(None)
        self._descriptor: int = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if self._descriptor < 0:
            raise OSError("inotify is used up")
        weakref.finalize(self, os.close, self._descriptor)
        self._folders: dict[int, str] = {}

    def watch(self, folder: str) -> None:
        if len(self._folders) < self._most_folders:
            wanted = _MODIFY | _MOVED | _CREATE | _DELETE
            if (watch := self._libc.inotify_add_watch(self._descriptor, os.fsencode(folder), wanted)) >= 0:
                self._folders[watch] = folder

    def changed(self) -> set[str] | None:
        """The files that were written to and the folders whose names changed. None if the kernel lost count."""
        paths, is_complete = set(), True
        for watch, kind, name in self._events():
            is_complete &= not kind & _OVERFLOW
            if folder := self._folders.get(watch):
                paths.add(os.path.join(folder, os.fsdecode(name)) if kind & _MODIFY else folder)
            if kind & _WATCH_ENDED:
                self._folders.pop(watch, None)
        return paths if is_complete else None

    def _events(self) -> Iterator[tuple[int, int, bytes]]:
        with suppress(BlockingIOError):
            data, at = os.read(self._descriptor, 2**21), 0
            while at < len(data):
                watch, kind, _, size = _EVENT.unpack_from(data, at)
                at += _EVENT.size + size
                yield watch, kind, data[at - size : at].rstrip(b"\0")
