"""Reads a file or a folder that is still being written."""

import math
import time
from bisect import bisect_right
from collections import OrderedDict
from heapq import heappop, heappush
from itertools import count
from operator import itemgetter
from pathlib import Path

from cachetools import FIFOCache

from replay.ingest import batches
from replay.ingest.changes import Changes, Stamp
from replay.ingest.files import LogFile
from replay.ingest.followed_file import FollowedFile
from replay.ingest.intake import Intake, Problem
from replay.ingest.names import SessionNames
from replay.ingest.traces.following import FollowedTraces
from replay.model.call import Logged

_IDLE_S = 120
_FILES_AWAKE = 2000
_FIRST_CALLS_KEPT = 10_000
_BACKLOG_BYTES = 2**25
_TURNS_IN_A_PORTION = 4  # Files that were written side by side take turns.
_PORTIONS_HELD = 25
# Calls share the text that they repeat. The index of it starts afresh after so many calls or bytes.
_CALLS_SHARING, _BYTES_SHARED = 20_000, 2**28


class Follower:
    """With `portion`, its memory is bounded: a poll reads about so many calls, and a backlog comes in order of time."""

    def __init__(self, path: Path, *, portion: int | None = None) -> None:
        self.gone: set[str] = set()
        """The files that the last poll found deleted, replaced or cut short."""
        self.deleted: set[str] = set()
        """Those of them that lay in a followed folder, and that no other file has replaced."""
        self.seen_bytes = self.unread_bytes = 0
        """Of all that has been written so far."""
        self._path = path
        self._portion = portion or math.inf
        self._changes = Changes(path)
        self._polls = 0
        self._files: dict[str, FollowedFile] = {}
        self._queue: list[tuple[float, int, FollowedFile]] = []
        """A heap of the files with something to read, by the time that each has reached."""
        self._tickets = count()
        self._awake: OrderedDict[FollowedFile, float] = OrderedDict()
        """Those that may soon grow, with when each was read to its end. The longest quiet comes first."""
        self._by_first_call = FIFOCache[int, FollowedFile](_FIRST_CALLS_KEPT)
        self._held: list[tuple[float, Logged]] = []
        self._names = SessionNames()
        self._pieces: dict[bytes, bytes] = {}
        self._calls_sharing = 0
        self._traces = FollowedTraces(self._new_intake(), is_bounded=portion is not None)
        self._has_new_batches = False
        self._handed_on: set[str | Problem] = set()
        """Of batches, which are joined afresh whenever one of their files grows: the calls' ids, and the problems."""

    def poll(self) -> Intake:
        """The calls that have ended since the last poll, and any new problems."""
        news, calls_read = Intake(), 0
        self._polls += 1
        self._take_in(self._changes.look(), news)
        while self._queue and calls_read < self._portion:
            file = heappop(self._queue)[2]
            if file.is_queued:
                file.is_queued = False
                calls_read += self._take_turn(file, news)
        self._held += ((call.started or 0, call) for call in self._traces.ripe_calls())
        news.calls += self._released()
        if self._has_new_batches:
            self._join_batches(news)
        if self._portion < math.inf:
            self._free_memory(calls_read)
        return news

    def _take_in(self, changes: dict[str, Stamp | None], news: Intake) -> None:
        gone: dict[int, FollowedFile] = {}
        for path, stamp in changes.items():
            file = self._files.get(path)
            if file and (stamp is None or stamp.inode != file.stamp.inode or stamp.size < file.stamp.size):
                # By inode, to recognise a rename. Hard links share one, so any further link gets a key of its own.
                gone[id(file) if file.stamp.inode in gone else file.stamp.inode] = self._files.pop(path)
        files = [self._updated(path, stamp, gone) for path, stamp in changes.items() if stamp]
        self._names.expect(Path(file.path) for file in files if file.found_at == self._polls)
        # Rotated files keep the order of their names, since copying or compressing them changes their times.
        for file in sorted(files, key=lambda file: 0 if file.is_rotated else file.stamp.modified):
            if file.unread_bytes and not file.is_queued:
                file.ticket = next(self._tickets)
                self._enqueue(file)
        self.gone = {str(Path(file.path)) for file in gone.values()}
        self.deleted = {str(Path(path)) for path in changes if changes[path] is None and path != str(self._path)}
        self.deleted &= self.gone
        for file in gone.values():
            self._give_up(file, news)
        self._traces.forget(self.gone)

    def _updated(self, path: str, stamp: Stamp, gone: dict[int, FollowedFile]) -> FollowedFile:
        if (file := self._files.get(path)) is None:
            old = gone.get(stamp.inode)
            is_renamed = old and old.stamp.size <= stamp.size and old.may_be_renamed_to(path)
            file = gone.pop(stamp.inode) if is_renamed else FollowedFile(path, Stamp(0, 0, 0), self._polls)
            self._files[path], file.path = file, path
        growth, file.stamp = stamp.size - file.stamp.size, stamp
        file.has_grown |= growth > 0 and file.found_at < self._polls
        self.seen_bytes += growth
        self.unread_bytes += growth
        return file

    def _give_up(self, file: FollowedFile, news: Intake) -> None:
        if file.is_queued:
            cause = f"it was deleted or cut with {file.unread_bytes:,} bytes unread"
            news.problems.append(Problem(str(Path(file.path)), None, cause, skipped=False))
        self.unread_bytes -= file.unread_bytes
        self._awake.pop(file, None)
        file.is_queued = False
        file.drop()

    def _enqueue(self, file: FollowedFile) -> None:
        file.is_queued = True
        self._awake.pop(file, None)
        heappush(self._queue, (file.reached or 0, file.ticket, file))

    def _take_turn(self, file: FollowedFile, news: Intake) -> int:
        """Gives how many calls were read."""
        if file.reached is None and self._portion < math.inf and self._queue and self.unread_bytes > _BACKLOG_BYTES:
            file.reached = self._start_of(file)
            self._enqueue(file)
            return 1
        log, calls_read = self._read(file, news)
        # A buffer may have reached the file's end while its lines are still to come.
        read_bytes = file.stamp.size if log.stopped_at is None else min(log.stopped_at, file.stamp.size - 1)
        self.unread_bytes -= read_bytes - file.read_bytes
        file.read_bytes = read_bytes
        if log.stopped_at is not None:
            self._enqueue(file)
        elif self._portion < math.inf and not file.has_grown and time.time() - file.stamp.modified > _IDLE_S:
            self._rest(file)
        else:
            self._awake[file] = time.monotonic()
        return max(calls_read, 1)

    def _start_of(self, file: FollowedFile) -> float:
        """When its first call began. Nothing is kept, since a backlog may have more files than fit into memory."""
        log = LogFile(Path(file.path), Intake(self._names), lenient=True)
        log.read_portion(1)
        log.close()
        return (log.intake.calls[0].started or 0) if log.intake.calls else 0

    def _read(self, file: FollowedFile, news: Intake) -> tuple[LogFile, int]:
        lenient, traces = file.path != str(self._path), self._traces.intake
        log = file.log or file.start(self._new_intake(), lenient=lenient)
        before = len(log.intake.calls)
        log.read_portion(max(self._portion / _TURNS_IN_A_PORTION, 1))
        intake, calls_read = log.intake, max(len(log.intake.calls) - before, 0)
        if file.first_call is None and calls_read:
            self._recognise(file, intake.calls[before])
        if intake is not traces and intake.spans is not None and not file.calls:
            file.start(traces, lenient=lenient)
            return self._read(file, news)
        started = file.reached or 0
        file.reached = (calls_read and intake.calls[-1].started) or started
        if intake is traces:
            file.calls += calls_read
            news.problems += intake.problems
            intake.problems.clear()
        else:
            calls, problems = file.take(intake)
            self._held += [(started := call.started or started, call) for call in calls]
            news.problems += problems
            self._has_new_batches |= bool(file.batches)
        return log, calls_read

    def _recognise(self, file: FollowedFile, call: Logged) -> None:
        """A rotated file may be the copy of one that has been read."""
        file.first_call = hash((call.session, call.started, call.request.raw(), call.reply and call.reply.raw()))
        original = self._by_first_call.get(file.first_call)
        if original and original.found_at < file.found_at and file.is_rotated:
            file.go_on_from(original)
            self.gone.discard(str(Path(original.path)))
            self.deleted &= self.gone
        self._by_first_call[file.first_call] = file

    def _new_intake(self) -> Intake:
        intake = Intake(self._names)
        intake.interned = self._pieces
        return intake

    def _released(self) -> list[Logged]:
        """A call is held while a file that is still to be read may have earlier ones."""
        is_full = len(self._held) > self._portion * _PORTIONS_HELD
        reached = self._queue[0][0] if self._queue and not is_full else math.inf
        self._held.sort(key=itemgetter(0))
        end = bisect_right(self._held, reached, key=itemgetter(0))
        ready, self._held = self._held[:end], self._held[end:]
        return [call for _, call in ready]

    def _join_batches(self, news: Intake) -> None:
        """A request is held back until its result is there."""
        joined, self._has_new_batches = Intake(self._names), False
        joined.batches = [batch for file in self._files.values() for batch in file.batches]
        batches.join(joined, [self._path], answered_only=True)
        news.calls += (call for call in joined.calls if call.uid not in self._handed_on)
        news.problems += (problem for problem in joined.problems if problem not in self._handed_on)
        self._handed_on.update(joined.problems, (call.uid for call in joined.calls))

    def _free_memory(self, calls_read: int) -> None:
        long_ago = time.monotonic() - _IDLE_S
        while len(self._awake) > _FILES_AWAKE or next(iter(self._awake.values()), math.inf) < long_ago:
            self._rest(self._awake.popitem(last=False)[0])
        self._calls_sharing += calls_read
        if calls_read and (self._calls_sharing > _CALLS_SHARING or sum(map(len, self._pieces)) > _BYTES_SHARED):
            self._pieces.clear()
            self._calls_sharing = 0
            for file in (*self._awake, *(file for _, _, file in self._queue)):
                if file.log:
                    file.log.forget_pieces()

    def _rest(self, file: FollowedFile) -> None:
        # The calls of traces cannot be counted off file by file, so those files are never read twice.
        file.rest(keep_place=file.log is not None and file.log.intake is self._traces.intake)
