"""Keeps the garbage collector away from a loaded log. For our own processes, never the user's."""

import gc
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

Step = TypeVar("Step")

_OBJECTS_IN_A_STEP = 200_000
_STEPS_BETWEEN_COLLECTIONS = 1000


@contextmanager
def no_collection() -> Iterator[list[object]]:
    """Loading makes many objects and no garbage, and each later collection would walk them all.

    What is added to the list is never freed, which spares a command that work just before it exits.
    """
    kept: list[object] = []
    kept.append(kept)  # Only the collector can free a cycle, and it will not look at this one.
    _reuse_large_blocks()
    gc.disable()
    try:
        yield kept
    finally:
        gc.freeze()
        gc.enable()


def with_rare_collection(steps: Iterable[Step]) -> Iterator[Step]:
    """For a process that runs for ever on a large heap. Forgotten calls are in no cycle, so they need no collector."""
    _reuse_large_blocks()
    gc.set_threshold(_OBJECTS_IN_A_STEP)
    for number, step in enumerate(steps, 1):
        yield step
        if number % _STEPS_BETWEEN_COLLECTIONS == 0:
            gc.unfreeze()
            gc.collect()
        gc.freeze()


def _reuse_large_blocks() -> None:
    """Once it has freed a block this large, glibc reuses the memory of long lines and stops asking the kernel."""
    bytes(30 * 2**20)
