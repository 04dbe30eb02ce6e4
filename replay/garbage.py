"""Keeps the garbage collector away from a loaded log. For our own processes, never the user's."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def no_collection() -> Iterator[None]:
    """Loading makes many objects and no garbage, and each later collection would walk them all."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
