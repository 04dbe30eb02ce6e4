"""What happened above HTTP just before a call. Each is mutable, so that a task which inherits it can report back."""

import time
from contextvars import ContextVar

from msgspec import Struct

_FRESH_S = 5  # A wait that no request follows must not be charged to a later one.


class Wait(Struct):
    seconds: float
    until: float


class PendingLookup(Struct):
    started: float
    answered_by: str = ""
    """The id of the latest call made since."""


wait: ContextVar[Wait | None] = ContextVar("replay_wait", default=None)
lookup: ContextVar[PendingLookup | None] = ContextVar("replay_lookup", default=None)


def claim(uid: str) -> float | None:
    """Tie a call to the look-up before it, and give how many milliseconds it waited for a rate limiter."""
    if pending := lookup.get():
        pending.answered_by = uid
    if (waited := wait.get()) is None or time.monotonic() - waited.until > _FRESH_S:
        return None
    waited.until = float("-inf")
    return round(waited.seconds * 1000, 1)
