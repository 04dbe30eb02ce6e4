"""Appends to capture files on threads of its own, so that a slow or hung disk never holds up a call.

While the disk is quick a call still waits for its last line, so one that has returned survives `kill -9`.
"""

import atexit
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue

MAX_BACKLOG_BYTES = 64 * 2**20
# Waiting is counted in naps and not by the clock, so that time spent queueing for the CPU is not held against the disk.
NAP_S = 0.001
NAPS_PER_CALL = 20
_NAPS_PER_LOOP = 12
_TRY_WAITING_AGAIN_S = 1
_HUNG_S = 5
_MOST_THREADS = 32  # A slow volume is slow for each file, and not for all of them together.
_IDLE_THREAD_S = 30
_LINE_OVERHEAD_BYTES = 2048


class Line:
    """One line on its way to a file. `pending` is locked until it has been written, or has failed."""

    __slots__ = ("data", "error", "naps", "on_lost", "pending")

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.error: Exception | None = None
        self.naps = 0
        """How long its caller has waited."""
        self.on_lost: Callable[[Exception], None] | None = None
        """Set once its caller no longer waits, and so cannot be told of an error."""
        self.pending = threading.Lock()
        self.pending.acquire()


class File:
    """Its lines are written in order. After one fails, so do the rest, since they refer to it."""

    def __init__(self, write: Callable[[bytes], None]) -> None:
        self.write = write
        self.error: Exception | None = None
        self.lines: list[Line] = []


class Disk:
    """Writes in the calling thread, however long that takes."""

    def require_room(self) -> None:
        """Raises OSError if no more lines can be taken for now."""

    def append(self, file: File, data: bytes) -> Line:
        _write(file, [line := Line(data)])
        line.pending.release()
        return line

    def wait(self, line: Line, on_lost: Callable[[Exception], None] | None) -> None:
        """Raises the error of a write that fails while its caller waits. A later one goes to `on_lost`."""
        if line.error:
            raise line.error


class BackgroundDisk(Disk):
    """Writes on a pool of threads. After a slow write, callers stop waiting until the disk has caught up."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Also for the child of a fork, which has none of our threads and must not write its parent's lines."""
        self._lock = threading.RLock()
        self._ready: SimpleQueue[File] = SimpleQueue()
        self._unwritten: set[File] = set()
        self._backlog = self._threads = self._idle_threads = 0
        self._progressed_at = self._caught_up_at = 0.0
        self._slow_since: float | None = None
        self._loop_naps_left = _NAPS_PER_LOOP
        self._finisher: threading.Thread | None = None

    def require_room(self) -> None:
        if self._backlog >= MAX_BACKLOG_BYTES:
            raise TimeoutError(f"the disk is too slow, and {MAX_BACKLOG_BYTES >> 20} MB are waiting for it")

    def append(self, file: File, data: bytes) -> Line:
        line = Line(data)
        with self._lock:
            if not self._unwritten:
                self._progressed_at = time.monotonic()
            if file not in self._unwritten:
                if self._idle_threads <= 0 and self._threads < _MOST_THREADS and not self._add_thread():
                    return super().append(file, data)
                self._idle_threads -= 1
                self._unwritten.add(file)
                self._ready.put(file)
            file.lines.append(line)
            self._backlog += len(data) + _LINE_OVERHEAD_BYTES
        return line

    def wait(self, line: Line, on_lost: Callable[[Exception], None] | None) -> None:
        if not (self._is_worth_waiting() and self._nap_until_written(line)):
            with self._lock:
                if line.pending.locked():
                    line.on_lost = on_lost
                    self._keep_process_alive()
                    return
        super().wait(line, on_lost)

    def flush(self) -> None:
        """Wait until all is written, or until the disk has done nothing for a while."""
        while self._unwritten and time.monotonic() - self._progressed_at < _HUNG_S:
            time.sleep(0.005)

    def close(self) -> None:
        self.flush()
        with self._lock:
            lost = [line for file in self._unwritten for line in file.lines]
        _report(lost, TimeoutError("the disk does not answer, and the latest calls are lost"))

    def _is_worth_waiting(self) -> bool:
        if (since := self._slow_since) is None:
            return True
        if self._caught_up_at > since and time.monotonic() - since > _TRY_WAITING_AGAIN_S:
            self._slow_since, self._loop_naps_left = None, _NAPS_PER_LOOP
        return self._slow_since is None

    def _nap_until_written(self, line: Line) -> bool:
        while not line.pending.acquire(timeout=NAP_S):
            line.naps += 1
            # One task's wait holds up all the others, so an event loop's tasks share one allowance.
            in_loop = _in_event_loop()
            self._loop_naps_left -= in_loop
            if line.naps >= NAPS_PER_CALL or (in_loop and self._loop_naps_left <= 0):
                self._slow_since = time.monotonic()
                return False
        return True

    def _add_thread(self) -> bool:
        try:
            threading.Thread(target=self._serve, name="replay-disk", daemon=True).start()
        except RuntimeError:  # The interpreter is shutting down.
            return self._threads > 0
        self._threads, self._idle_threads = self._threads + 1, self._idle_threads + 1
        return True

    def _keep_process_alive(self) -> None:
        """A worker of `multiprocessing` skips `atexit`, but waits for its threads.

        The writers are daemons, since they may hang, so this starts a thread that waits for them for a while.
        """
        if self._finisher is None or not self._finisher.is_alive():
            self._finisher = threading.Thread(target=self.flush, name="replay-flush", daemon=False)
            with suppress(RuntimeError):
                self._finisher.start()
        if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, self._finish_and_terminate)

    def _finish_and_terminate(self, number: int, _: object) -> None:
        """What `docker stop` sends. The program has no handler, so it still dies of it."""
        signal.signal(number, signal.SIG_DFL)
        self.close()
        signal.raise_signal(number)

    def _serve(self) -> None:
        while True:
            try:
                self._write_waiting_lines(self._ready.get(timeout=_IDLE_THREAD_S))
            except Empty:
                with self._lock:
                    if self._idle_threads > 0:
                        self._threads, self._idle_threads = self._threads - 1, self._idle_threads - 1
                        return

    def _write_waiting_lines(self, file: File) -> None:
        with self._lock:
            lines = file.lines.copy()
        began = time.monotonic()
        _write(file, lines)
        with self._lock:
            self._progressed_at = time.monotonic()
            if self._progressed_at - began < NAP_S:
                self._slow_since, self._loop_naps_left = None, min(self._loop_naps_left + 1, _NAPS_PER_LOOP)
            del file.lines[: len(lines)]
            if file.lines:
                self._ready.put(file)
            else:
                self._unwritten.remove(file)
                self._idle_threads += 1
            if not self._unwritten:
                self._caught_up_at = self._progressed_at
            for line in lines:
                self._backlog -= len(line.data) + _LINE_OVERHEAD_BYTES
                line.pending.release()
        if file.error:
            _report(lines, file.error)


def _write(file: File, lines: list[Line]) -> None:
    if file.error is None:
        try:
            file.write(b"".join(line.data for line in lines))
        except Exception as error:
            file.error = error
    for line in lines:
        line.error = file.error


def _report(lost: list[Line], error: Exception) -> None:
    for line in lost:
        if line.on_lost:
            line.on_lost(error)


def _in_event_loop() -> bool:
    asyncio, trio = sys.modules.get("asyncio.events"), sys.modules.get("trio.lowlevel")
    return bool((asyncio and asyncio._get_running_loop()) or getattr(trio, "in_trio_run", bool)())


background = BackgroundDisk()
atexit.register(background.close)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=background.reset)
