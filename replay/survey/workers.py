"""Hands jobs to the machine's cores."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

Job = TypeVar("Job")
Answer = TypeVar("Answer")

_SHARES_PER_CORE = 16  # Jobs differ in size, so each core takes several shares.


def on_all_cores(work: Callable[[Job], Answer], jobs: Sequence[Job]) -> Iterator[Answer]:
    """In the order of the jobs."""
    # A fork is only safe with one thread, and a process that starts afresh would run the user's script again.
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" and threading.active_count() == 1 else 1
    if cores == 1 or len(jobs) < 2:
        yield from map(work, jobs)
        return
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    with ProcessPoolExecutor(min(cores, len(jobs)), get_context("fork")) as pool:
        yield from pool.map(work, jobs, chunksize=-(-len(jobs) // (cores * _SHARES_PER_CORE)))
