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
    # Once it has freed a block this large, glibc reuses the memory of long lines and stops asking the kernel for it.
    bytes(30 * 2**20)
    gc.disable()
    try:
        yield kept
    finally:
        gc.freeze()
        gc.enable()
