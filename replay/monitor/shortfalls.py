"""Says when the watch falls behind or has forgotten a conversation, and not too often."""

from collections import deque
from collections.abc import Iterator

from replay.wording import counted, duration

_BEHIND_S = 10
_FIRST_GAP_S, _LONGEST_GAP_S = 60, 3600


class _Spacing:
    """Each gap is twice the last. A long silence starts them afresh."""

    def __init__(self) -> None:
        self._next = -float("inf")
        self._gap_s = _FIRST_GAP_S

    def allows(self, now: float) -> bool:
        if now < self._next:
            return False
        self._gap_s = _FIRST_GAP_S if now > self._next + _LONGEST_GAP_S else min(self._gap_s * 2, _LONGEST_GAP_S)
        self._next = now + self._gap_s
        return True


class Shortfalls:
    def __init__(self) -> None:
        self.unread_bytes = 0
        self.behind_s = 0.0
        """How long the oldest of them has waited since it was seen. A log's own times may be of any day."""
        self.lost = 0
        self._arrivals: deque[tuple[float, int]] = deque()
        self._has_told_of_lag = False
        self._lost_told = 0
        self._lag_spacing, self._loss_spacing = _Spacing(), _Spacing()

    def of_reading(self, now: float, seen_bytes: int, unread_bytes: int) -> Iterator[str]:
        if not self._arrivals or seen_bytes > self._arrivals[-1][1]:
            self._arrivals.append((now, seen_bytes))
        while self._arrivals and self._arrivals[0][1] <= seen_bytes - unread_bytes:
            self._arrivals.popleft()
        self.unread_bytes, self.behind_s = unread_bytes, now - self._arrivals[0][0] if self._arrivals else 0
        if self.behind_s >= _BEHIND_S and self._lag_spacing.allows(now):
            self._has_told_of_lag = True
            yield f"{duration(self.behind_s)} behind, with {unread_bytes / 1e6:,.1f} MB unread, so alerts come late"
        elif self._has_told_of_lag and not unread_bytes:
            self._has_told_of_lag = False
            yield "caught up"

    def of_memory(self, now: float, lost: int) -> Iterator[str]:
        self.lost = lost
        if lost > self._lost_told and self._loss_spacing.allows(now):
            self._lost_told = lost
            yield (
                f"{counted(lost, 'conversation')} so far went on after being forgotten for lack of memory, "
                "so a miss on that turn may go unseen; `replay check` sees all"
            )
