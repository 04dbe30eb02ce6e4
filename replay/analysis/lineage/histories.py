"""Finds the earlier call, of any session, whose whole history a call sends again."""

from collections.abc import Iterable

from replay.analysis.cache_model import SHORTEST_LIFETIME_S
from replay.analysis.pair import Pair
from replay.analysis.stages import JudgedCall

_ALIKE_KEPT = 64  # Many conversations open with the same words, and only the latest of them are still going.


class Histories:
    """Calls by a hash of their history, so that each question takes one look-up."""

    def __init__(self) -> None:
        self._calls: dict[int, list[JudgedCall]] = {}

    def remember(self, node: JudgedCall) -> None:
        alike = self._calls.setdefault(node.history_hash, [])
        alike.append(node)
        del alike[:-_ALIKE_KEPT]

    def forget(self, node: JudgedCall) -> None:
        if others := [other for other in self._calls.pop(node.history_hash, ()) if other is not node]:
            self._calls[node.history_hash] = others

    def repeated_by(self, node: JudgedCall) -> list[JudgedCall]:
        """The latest calls that may have had the very same history."""
        return self._calls.get(node.history_hash, [])

    def extended_by(self, node: JudgedCall, nearby: Iterable[JudgedCall]) -> Pair | None:
        """The call to whose history and reply this one only adds a turn. `nearby` are calls of its own session."""
        prompt = node.keyless_prompt
        if prompt.is_opening:
            return None
        wanted = prompt.history_hash(prompt.newest_turn, ends_only=True)
        found = {*self._calls.get(wanted, ()), *(other for other in nearby if other.history_hash == wanted)}
        changed, other_reply = [], None
        for other in sorted(found, key=lambda other: _preference(other, node), reverse=True):
            pair = Pair(other, node)
            if not pair.same_tenant or not pair.same_history:
                continue
            if pair.lacks_reply:  # Programs trim and reformat replies.
                other_reply = other_reply or (pair if pair.same_head_but_for_times and not pair.is_opaque else None)
            elif pair.same_head_but_for_times:
                return pair
            else:
                changed.append(pair)
        if not changed:
            return other_reply
        # If several customers said the same under heads of their own, nothing tells whose head was edited.
        own = [pair for pair in changed if pair.parent.call.session == node.call.session] or changed
        own[0].continues = len({pair.parent.head_hash for pair in own}) == 1
        return own[0]


def _preference(other: JudgedCall, node: JudgedCall) -> tuple[bool, bool, bool, int]:
    own_session = other.call.session == node.call.session
    # So that preferring an older call never makes it look expired.
    is_recent = (node.call.started or 0) - (other.call.started or 0) < SHORTEST_LIFETIME_S
    is_waiting = is_recent and other.successor is None
    return other.head_hash == node.head_hash and (own_session or is_waiting), own_session, is_waiting, other.order
