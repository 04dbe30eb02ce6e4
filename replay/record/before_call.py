"""What LangChain did just before an HTTP call: waited for a rate limiter, or missed in its response cache.

The records are mutable, since the call may be made in another task, which gets only a copy of the context.
"""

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


def note_call(uid: str) -> None:
    """Tell the pending look-up, if there is one, which call answers it."""
    if pending := lookup.get():
        pending.answered_by = uid


def take_wait_ms() -> float | None:
    """How long the rate limiter has just made this call wait. Each wait is given out once."""
    if (waited := wait.get()) is None or time.monotonic() - waited.until > _FRESH_S:
        return None
    waited.until = float("-inf")
    return round(waited.seconds * 1000, 1)
