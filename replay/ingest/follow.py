"""Reads a file or a folder that is still being written."""

import time
from pathlib import Path

from msgspec import Struct

from replay.ingest import batches
from replay.ingest.files import LogFile
from replay.ingest.intake import BatchFile, Intake, Problem
from replay.ingest.names import SessionNames, stem_and_rotation
from replay.ingest.targets import log_files
from replay.model.call import Logged


class _Watched(Struct):
    """How far one file has been read."""

    inode: int
    size: int = 0
    calls: int = 0
    problems: int = 0
    """How many calls and problems earlier polls gave."""
    first_call: int | None = None
    """A hash, by which the file is known again after a rotation."""
    sessions: tuple[str, ...] = ()
    batches: tuple[BatchFile, ...] = ()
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
        self._names = SessionNames()
        self._handed_on: set[str | Problem] = set()
        """Of batches, which are joined afresh whenever one of their files grows: the calls' ids, and the problems."""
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
            is_same = known and stat.st_size >= known.size and stat.st_ino == known.inode
            watched = files[path] = known if known and is_same else _Watched(stat.st_ino)
            if stat.st_size > watched.size:
                grown.append((stat.st_mtime, stat.st_size, path))
            elif self._is_idle(now - stat.st_mtime):
                watched.log = None
        before, self._files = self._files, files
        gone = {path: old for path, old in before.items() if files.get(path) is not old}
        self.gone = set(map(str, gone))
        self.ended_sessions = _sessions_in(gone) - _sessions_in(files) if gone else set()
        self._names.expect(path for _, _, path in grown if path not in before)
        # Rotated files keep the order of their names, since copying or compressing them changes their times.
        for modified, size, path in sorted(grown, key=lambda each: 0 if _is_rotated(each[2]) else each[0]):
            if self._most_calls is not None and len(news.calls) >= self._most_calls:
                break
            files[path].size = size
            self._read(path, files[path], news, before)
            if self._is_idle(now - modified):
                files[path].log = None
        if any(files[path].batches for _, _, path in grown):
            self._join_batches(news)
        return news

    def _is_idle(self, quiet_s: float) -> bool:
        return self._idle_s is not None and quiet_s > self._idle_s

    def _read(self, path: Path, watched: _Watched, news: Intake, before: dict[Path, _Watched]) -> None:
        known_calls = known_problems = 0
        if watched.log is None:  # Then it is read from its start, and what was handed on before is dropped.
            watched.log = LogFile(path, Intake(self._names), lenient=path != self._path)
            known_calls, known_problems = watched.calls, watched.problems
        watched.log.read(growing=True)
        intake = watched.log.intake
        if watched.first_call is None and intake.calls:
            watched.first_call = _hash_of(intake.calls[0])
            for old_path, old in before.items() if _is_rotated(path) else ():
                if old is not watched and old.first_call == watched.first_call:
                    known_calls, known_problems = watched.calls, watched.problems = old.calls, old.problems
                    watched.sessions = old.sessions
                    self.ended_sessions -= set(old.sessions)
                    self.gone.discard(str(old_path))
        calls, problems = intake.calls[known_calls:], intake.problems[known_problems:]
        intake.calls.clear()
        intake.problems.clear()
        watched.calls += len(calls)
        watched.sessions = tuple({*watched.sessions, *(call.session for call in calls)})
        watched.problems += len(problems)
        watched.batches = tuple(intake.batches)
        news.calls += calls
        news.problems += problems

    def _join_batches(self, news: Intake) -> None:
        """A request is held back until its result is there."""
        joined = Intake(self._names)
        joined.batches = [batch for watched in self._files.values() for batch in watched.batches]
        batches.join(joined, [self._path], answered_only=True)
        news.calls += (call for call in joined.calls if call.uid not in self._handed_on)
        news.problems += (problem for problem in joined.problems if problem not in self._handed_on)
        self._handed_on.update(joined.problems, (call.uid for call in joined.calls))


def _is_rotated(path: Path) -> bool:
    return bool(stem_and_rotation(path.name)[1])


def _hash_of(call: Logged) -> int:
    return hash((call.session, call.started, call.request.raw(), call.reply and call.reply.raw()))


def _sessions_in(files: dict[Path, _Watched]) -> set[str]:
    return {session for watched in files.values() for session in watched.sessions}
