"""Reads a file or a folder that is still being written."""

import time
from pathlib import Path

from msgspec import Struct

from replay.store.files import LogFile
from replay.store.intake import Intake
from replay.store.targets import log_files, read_file


class _Watched(Struct):
    size: int = 0
    changed: float = 0.0
    calls: int = 0
    problems: int = 0
    """How many of each have been handed on."""
    log: tuple[LogFile, Intake] | None = None


class Follower:
    """With `idle_s`, a quiet file's pieces are let go, and read again if it ever grows."""

    def __init__(self, path: Path, *, idle_s: float | None = None) -> None:
        self._path = path
        self._idle_s = idle_s
        self._files: dict[Path, _Watched] = {}

    def poll(self) -> Intake:
        """The calls that have ended since the last poll, and any new problems."""
        news, now, files = Intake(), time.monotonic(), {}
        for path in log_files(self._path):
            try:
                size = path.stat().st_size
            except OSError:
                continue
            known = self._files.get(path)
            watched = files[path] = known if known and size >= known.size else _Watched()
            if size > watched.size:
                watched.size, watched.changed = size, now
                self._read(path, watched, news)
            elif self._idle_s is not None and now - watched.changed > self._idle_s:
                watched.log = None
        self._files = files
        return news

    def _read(self, path: Path, watched: _Watched, news: Intake) -> None:
        known_calls = known_problems = 0
        if watched.log is None:
            fresh = Intake()
            watched.log, known_calls, known_problems = (LogFile(path, fresh), fresh), watched.calls, watched.problems
        log, intake = watched.log
        read_file(log, intake, lenient=path != self._path, growing=True)
        calls, problems = intake.calls[known_calls:], intake.problems[known_problems:]
        intake.calls.clear()
        intake.problems.clear()
        watched.calls += len(calls)
        watched.problems += len(problems)
        news.calls += calls
        news.problems += problems
