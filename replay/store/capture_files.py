"""All that recording does to the file system. Any of it may hang, so the hook has it done in the background."""

import contextlib
import errno
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from replay.store.disk import File
from replay.store.file_names import new_path

MIN_FREE_BYTES = 200 * 2**20
IGNORE_ALL = b"# Written by replay: captures hold prompts.\n*\n"
_BYTES_BETWEEN_DISK_CHECKS = 2**20
_OPEN_FLAGS = os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0)

new_file_listeners: list[Callable[[Path], None]] = []
"""Told of each file that any folder in this process is about to start."""


class CaptureFiles:
    """The files of one capture folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._ignore = folder / ".gitignore"
        self._ignores_all_since: int | None = None
        self._unchecked_bytes = _BYTES_BETWEEN_DISK_CHECKS

    def new_file(self, began: float) -> File:
        """Nothing is on disk until its first line is written."""
        path, size = new_path(self._folder, began), 0

        def write(data: bytes) -> None:
            nonlocal size
            self._check_disk(len(data))
            if not size:
                self._make_folder(path.parent)
                for listener in new_file_listeners:
                    listener(path)
            _append(path, size, data)
            size += len(data)

        return File(write)

    def _make_folder(self, day: Path) -> None:
        is_ignored = self._is_ignored()
        with contextlib.suppress(FileExistsError):  # With `exist_ok`, a folder that is pruned just now is an error.
            day.mkdir(mode=0o700)
        if not is_ignored:  # A folder that holds other things too must stay visible to git.
            (day / ".gitignore").write_bytes(IGNORE_ALL)

    def _is_ignored(self) -> bool:
        """Whether git ignores the whole capture folder, which is made if it is missing."""
        try:
            written = self._ignore.stat().st_mtime_ns
        except (FileNotFoundError, NotADirectoryError):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with os.scandir(self._folder) as entries:
                return next(entries, None) is None and self._ignore.write_bytes(IGNORE_ALL) > 0
        if written != self._ignores_all_since and self._ignore.read_bytes() == IGNORE_ALL:
            self._ignores_all_since = written
        return written == self._ignores_all_since

    def _check_disk(self, size: int) -> None:
        self._unchecked_bytes += size + 4096
        if self._unchecked_bytes >= _BYTES_BETWEEN_DISK_CHECKS:
            existing = next(place for place in (self._folder, *self._folder.parents) if place.exists())
            if shutil.disk_usage(existing).free < MIN_FREE_BYTES + size:
                raise OSError(errno.ENOSPC, f"less than {MIN_FREE_BYTES >> 20} MB of disk is free")
            self._unchecked_bytes = 0


def _append(path: Path, size: int, data: bytes) -> None:
    # Opened for each write: no descriptor outlives it, and a deleted file is noticed.
    descriptor = os.open(path, _OPEN_FLAGS | (0 if size else os.O_CREAT | os.O_EXCL), 0o600)
    try:
        if size and os.fstat(descriptor).st_size != size:  # As after logrotate. Our references would lead nowhere.
            raise FileNotFoundError(f"{path} was changed by another program")
        if os.write(descriptor, data) < len(data):
            raise OSError(f"short write to {path}")
    except OSError:
        if not size:
            path.unlink(missing_ok=True)
        raise
    finally:
        os.close(descriptor)
