"""How far long work has come, for whoever shows that."""

from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import TypeVar

Step = TypeVar("Step")

listener: ContextVar[Callable[[str, float], None] | None] = ContextVar("listener", default=None)
"""Is told what is being done, and the share of it that is done."""


def tracked(doing: str, steps: Iterable[Step], total: int) -> Iterable[Step]:
    tell = listener.get()
    return steps if tell is None or total < 2 else _told(doing, steps, total, tell)


def _told(doing: str, steps: Iterable[Step], total: int, tell: Callable[[str, float], None]) -> Iterator[Step]:
    every = total // 100 + 1
    tell(doing, 0)
    for done, step in enumerate(steps, 1):
        if done % every == 0:
            tell(doing, done / total)
        yield step
