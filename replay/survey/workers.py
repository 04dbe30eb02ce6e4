"""Hands jobs to the machine's cores, or to a Dask cluster."""

import gc
import math
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, redirect_stderr, suppress
from contextvars import Context
from functools import partial
from pathlib import Path
from traceback import walk_stack
from types import FrameType
from typing import TYPE_CHECKING, Self, TypeVar

from replay.errors import ReplayError

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

Job = TypeVar("Job")
Answer = TypeVar("Answer")

_MOST_PROCESSES = 16  # Each takes memory, and one process has to add up what all of them find.
_QUEUED_PER_WORKER = 3  # Enough that none waits for a slow job to be collected.
_CONNECT_S = 10

_interrupted = threading.Event()


class Workers:
    """They start with the first jobs, and stop when the `with` block ends."""

    def __init__(self, cluster: str | None = None, *, is_own_program: bool = False) -> None:
        """A process that is not forked runs the main script again, which is only safe if that is our own."""
        self.cluster = cluster
        self._is_own_program = is_own_program
        self._executor: Executor | None = None
        self._count = 1
        self._closing = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is KeyboardInterrupt and self._is_own_program:
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # A second one would hang a pool that is shutting down.
        self._executor = None
        self._closing.close()

    def start(self, jobs: int) -> None:
        if self._executor:
            return
        if self.cluster:
            self._connect(self.cluster)
            return
        can_fork = sys.platform == "linux" and threading.active_count() == 1  # A fork copies no other thread.
        if jobs > 1 and (cores := _cores()) > 1 and (can_fork or self._is_own_program):
            from concurrent.futures import ProcessPoolExecutor
            from multiprocessing import get_context

            self._count = min(cores, _MOST_PROCESSES)
            context = get_context("fork" if can_fork else "spawn")
            with redirect_stderr(sys.__stderr__):  # A new process needs the real one, which the TUI has replaced.
                pool = ProcessPoolExecutor(self._count, context, _prepare_process, (self._is_own_program,))
            self._executor = pool
            self._closing.callback(pool.shutdown, cancel_futures=True)
            for _ in range(self._count):
                pool.submit(int)  # It starts its processes now.

    def map(self, work: Callable[[Job], Answer], jobs: Iterable[Job], count: int) -> Iterator[Answer]:
        """In the order of the jobs, of which only a few are made ahead of their turn."""
        self.start(count)
        if self._executor is None or (count < 2 and not self.cluster):
            return map(partial(_do, work), jobs)
        return self._spread(self._executor, work, jobs)

    def _spread(self, executor: "Executor", work: Callable[[Job], Answer], jobs: Iterable[Job]) -> Iterator[Answer]:
        from concurrent.futures import BrokenExecutor

        queued: deque[Future[Answer]] = deque()
        try:
            for job in jobs:
                queued.append(executor.submit(_do, work, job))
                if len(queued) > self._count * _QUEUED_PER_WORKER:
                    yield queued.popleft().result()
            while queued:
                yield queued.popleft().result()
        except BrokenExecutor:
            raise ReplayError("a worker process was killed, perhaps for lack of memory. Try --since.") from None

    def _connect(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise ReplayError("--cluster needs Dask: pip install 'cache-replay[dask]'") from None
        from replay.survey.cache import code_version

        try:
            client = Client(address, timeout=_CONNECT_S, set_as_default=False)
            self._closing.enter_context(client)
            client.wait_for_workers(1, timeout=_CONNECT_S)
        except (OSError, ValueError) as error:
            raise ReplayError(f"cannot use the Dask cluster at {address}: {error}") from error
        versions = client.run(code_version, on_error="return")
        if others := [worker for worker, version in versions.items() if version != code_version()]:
            raise ReplayError(f"the Dask worker {others[0]} needs the same release of cache-replay as this machine has")
        self._executor, self._count = client.get_executor(pure=False), sum(client.nthreads().values())


def _do(work: Callable[[Job], Answer], job: Job) -> Answer:
    if _interrupted.is_set():
        raise KeyboardInterrupt
    answer = Context().run(work, job)  # Its own steps are not shown as progress.
    if not gc.isenabled():
        gc.collect(0)
    return answer


def _give_up_jobs(_: int, frame: FrameType | None) -> None:
    """Only a job is broken off. Between jobs, an exception would print a traceback, or cut an answer short."""
    _interrupted.set()
    if any(each.f_code is _do.__code__ for each, _ in walk_stack(frame)):
        raise KeyboardInterrupt


def _prepare_process(obeys_ctrl_c: bool) -> None:
    """Another program may mean to go on after Ctrl+C."""
    signal.signal(signal.SIGINT, _give_up_jobs if obeys_ctrl_c else signal.SIG_IGN)
    gc.disable()
    gc.freeze()
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
        os._exit(1)


def _cores() -> int:
    if sys.platform != "linux":
        return os.cpu_count() or 1
    cores = len(os.sched_getaffinity(0))
    with suppress(OSError, ValueError):  # A container sees all of its host's cores, and may use only a few.
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        return min(cores, math.ceil(quota / period))
    return cores
