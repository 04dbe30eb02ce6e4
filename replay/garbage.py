"""Keeps the garbage collector away from a loaded log. For our own processes, never the user's."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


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


def collect_seldom() -> None:
    """For a process that runs for ever on a large heap. Calls are freed without the collector, so it finds little."""
    _reuse_large_blocks()
    gc.set_threshold(100_000, 50, 1)


def _reuse_large_blocks() -> None:
    """Once it has freed a block this large, glibc reuses the memory of long lines and stops asking the kernel."""
    bytes(30 * 2**20)
