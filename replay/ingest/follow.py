"""Reads a file or a folder that is still being written."""

import time
from pathlib import Path

from msgspec import Struct

from replay.ingest.files import LogFile
from replay.ingest.intake import Intake
from replay.ingest.targets import log_files


class _Watched(Struct):
    """How far one file has been read."""

    size: int = 0
    calls: int = 0
    problems: int = 0
    """How many calls and problems earlier polls gave."""
    sessions: tuple[str, ...] = ()
    log: LogFile | None = None
    """None while the file is idle."""


class Follower:
    """With `idle_s`, a file that is quiet for so long is dropped from memory, and read again if it ever grows.

    With `most_calls`, a backlog comes in portions of about that many, its oldest files first.
    """

    def __init__(self, path: Path, *, idle_s: float | None = None, most_calls: int | None = None) -> None:
        self._path = path
        self._idle_s = idle_s
        self._most_calls = most_calls
        self._files: dict[Path, _Watched] = {}
        self.gone: set[str] = set()
        """The files that the last poll found deleted or cut short."""
        self.ended_sessions: set[str] = set()
        """The sessions that have no file left since the last poll."""

    def poll(self) -> Intake:
        """The calls that have ended since the last poll, and any new problems."""
        news, now, files, grown = Intake(), time.time(), {}, []
        for path in log_files(self._path):
            try:
                stat = path.stat()
            except OSError:
                continue
            known = self._files.get(path)
            watched = files[path] = known if known and stat.st_size >= known.size else _Watched()
            if stat.st_size > watched.size:
                grown.append((stat.st_mtime, stat.st_size, path))
            elif self._is_idle(now - stat.st_mtime):
                watched.log = None
        gone = {path: old for path, old in self._files.items() if files.get(path) is not old}
        self.gone = set(map(str, gone))
        self.ended_sessions = _sessions_in(gone) - _sessions_in(files) if gone else set()
        self._files = files
        for modified, size, path in sorted(grown):
            if self._most_calls is not None and len(news.calls) >= self._most_calls:
                break
            files[path].size = size
            self._read(path, files[path], news)
            if self._is_idle(now - modified):
                files[path].log = None
        return news

    def _is_idle(self, quiet_s: float) -> bool:
        return self._idle_s is not None and quiet_s > self._idle_s

    def _read(self, path: Path, watched: _Watched, news: Intake) -> None:
        known_calls = known_problems = 0
        if watched.log is None:  # Then it is read from its start, and what was handed on before is dropped.
            watched.log = LogFile(path, Intake(), lenient=path != self._path)
            known_calls, known_problems = watched.calls, watched.problems
        watched.log.read(growing=True)
        intake = watched.log.intake
        calls, problems = intake.calls[known_calls:], intake.problems[known_problems:]
        intake.calls.clear()
        intake.problems.clear()
        watched.calls += len(calls)
        watched.sessions = tuple({*watched.sessions, *(call.session for call in calls)})
        watched.problems += len(problems)
        news.calls += calls
        news.problems += problems


def _sessions_in(files: dict[Path, _Watched]) -> set[str]:
    return {session for watched in files.values() for session in watched.sessions}
