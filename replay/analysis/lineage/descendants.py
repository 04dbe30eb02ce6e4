"""Which later calls came from each call. A judged call never changes, so this is kept beside it."""

from collections.abc import Sequence

from replay.analysis.pair import Match
from replay.analysis.stages import JudgedCall, LinkedCall


class Descendants:
    def __init__(self) -> None:
        self._children: dict[int, list[JudgedCall]] = {}
        self._next_turns: dict[int, JudgedCall] = {}

    def remember(self, judged: JudgedCall, match: Match) -> None:
        pair = match.pair
        if match.continues or pair.same_session:
            self._children.setdefault(pair.parent.order, []).append(judged)
        if match.continues and pair.new_turn < pair.new.newest_turn:  # It adds a turn, unlike a retry.
            self._next_turns[pair.parent.order] = judged

    def forget(self, parent: JudgedCall) -> None:
        self._children.pop(parent.order, None)
        self._next_turns.pop(parent.order, None)

    def children(self, parent: LinkedCall) -> Sequence[JudgedCall]:
        """Without the branches of other sessions, of which a busy service has thousands."""
        return self._children.get(parent.order, ())

    def next_turn(self, parent: LinkedCall) -> JudgedCall | None:
        """The latest call that added a turn to this one."""
        return self._next_turns.get(parent.order)

    def last_use(self, owner: LinkedCall, blocks: int) -> float | None:
        """When a call last read or wrote the first blocks of this one's prompt. A read renews an entry."""
        latest, waiting = owner.call.started, [owner]
        while waiting and latest is not None:
            for child in self.children(waiting.pop()):
                if child.common >= blocks:
                    latest = max(latest, child.call.started or latest)
                    waiting.append(child)
        return latest
