"""Finds the logs that have changed under a path, at a cost that does not grow with the number of old ones."""

import os
import time
from collections import OrderedDict
from contextlib import suppress
from heapq import nlargest
from pathlib import Path
from stat import S_ISDIR
from typing import TYPE_CHECKING

from msgspec import Struct

from replay.ingest.names import is_log, may_hold_logs, reading_order

if TYPE_CHECKING:
    from replay.ingest.inotify import Inotify

_LATEST = 100  # So many of the paths that changed last are checked at every look,
_IN_TURN = 150  # and so many of all.
_ACTIVE_LOOKS = 20  # A path that has changed within these stays among the latest, however many there are.
_CLOCK_STEP_S = 2  # Of the coarsest file system. A second change within it leaves a folder's time as it was.


class Stamp(Struct, frozen=True, gc=False):
    inode: int
    size: int
    modified: float


class _Folder(Struct, gc=False):
    modified: float
    is_settled: bool
    paths: tuple[str, ...]


class Changes:
    """A small folder is checked whole at each look. Of a large one, the kernel tells what to check, where it can."""

    def __init__(self, path: Path) -> None:
        self._root = str(path)
        self._files: dict[str, Stamp] = {}
        self._folders: dict[str, _Folder] = {}
        self._looks = 0
        self._latest: OrderedDict[str, int] = OrderedDict()
        """With the look at which each last changed."""
        self._turns: list[str] = []
        self._inotify: Inotify | None = None
        self._has_asked_kernel = False
        self._found: dict[str, Stamp | None] = {}

    def look(self) -> dict[str, Stamp | None]:
        """The logs that are new or changed, and with None those that are gone. New ones come in reading order."""
        self._looks += 1
        for path in dict.fromkeys((self._root, *self._suspects())):
            if path in self._files or path in self._folders or path == self._root:
                self._check(path)
        if self._looks == 1:  # All was new, so only the times tell what is in use.
            known: dict[str, Stamp | _Folder] = {**self._files, **self._folders}
            self._latest = OrderedDict.fromkeys(nlargest(_LATEST, known, lambda path: known[path].modified)[::-1], 1)
        while len(self._latest) > _LATEST and next(iter(self._latest.values())) < self._looks - _ACTIVE_LOOKS:
            self._latest.popitem(last=False)
        found, self._found = self._found, {}
        return found

    def _suspects(self) -> list[str]:
        if len(self._files) + len(self._folders) <= _LATEST + _IN_TURN:
            return self._all()
        if not self._has_asked_kernel:
            self._ask_kernel()
            return self._all()
        if (told := self._inotify.changed() if self._inotify else ()) is None:
            return self._all()
        self._turns = self._turns or self._all()
        in_turn = self._turns[-_IN_TURN:]
        del self._turns[-_IN_TURN:]
        return [*told, *self._latest, *in_turn]

    def _all(self) -> list[str]:
        return [*self._folders, *self._files]

    def _ask_kernel(self) -> None:
        from replay.ingest.inotify import Inotify

        self._has_asked_kernel = True
        with suppress(OSError):
            self._inotify = Inotify()
            for folder in sorted(self._folders, key=lambda path: -self._folders[path].modified):
                self._inotify.watch(folder)

    def _check(self, path: str) -> None:
        try:
            stat = os.stat(path)
        except OSError:
            self._remove(path)
            return
        if path in (self._files if S_ISDIR(stat.st_mode) else self._folders):
            self._remove(path)
        if S_ISDIR(stat.st_mode):
            known = self._folders.get(path)
            if known and known.is_settled and known.modified == stat.st_mtime:
                return
            self._list(path, stat.st_mtime, known.paths if known else ())
        elif (stamp := Stamp(stat.st_ino, stat.st_size, stat.st_mtime)) != self._files.get(path):
            self._files[path] = self._found[path] = stamp
        else:
            return
        self._latest[path] = self._looks
        self._latest.move_to_end(path)

    def _list(self, folder: str, modified: float, before: tuple[str, ...]) -> None:
        if self._inotify:
            self._inotify.watch(folder)
        is_settled, kept, new = abs(time.time() - modified) > _CLOCK_STEP_S, [], []
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                stamp = self._files.get(entry.path)
                if entry.path in self._folders or (stamp and stamp.inode == entry.inode()):
                    kept.append(entry.path)
                elif self._is_wanted(entry, folder):
                    new.append(entry)
        if len(new) > 1:
            new.sort(key=lambda entry: (True, entry.name) if entry.is_dir() else (False, reading_order(entry.name)))
        paths = (*kept, *(entry.path for entry in new))
        self._folders[folder] = _Folder(modified, is_settled, paths)
        for path in set(before).difference(paths):
            self._remove(path)
        for entry in new:
            self._check(entry.path)

    def _is_wanted(self, entry: os.DirEntry[str], folder: str) -> bool:
        if not entry.is_dir():
            return is_log(entry.name)
        return not entry.is_symlink() and may_hold_logs(entry.name, Path(folder) if folder == self._root else None)

    def _remove(self, path: str) -> None:
        self._latest.pop(path, None)
        if self._files.pop(path, None):
            self._found[path] = None
        for inner in folder.paths if (folder := self._folders.pop(path, None)) else ():
            self._remove(inner)
