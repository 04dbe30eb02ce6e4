"""Finds the earlier call, of any session, whose whole history a call sends again."""

from collections.abc import Iterable

from replay.analysis.cache.rules import SHORTEST_LIFETIME_S
from replay.analysis.lineage.descendants import Descendants
from replay.analysis.pair import Match, Pair
from replay.analysis.stages import JudgedCall, ParsedCall

_ALIKE_KEPT = 64  # Many conversations open with the same words, and only the latest of them are still going.


class Histories:
    """Calls by a hash of their history, so that each question takes one look-up."""

    def __init__(self, descendants: Descendants) -> None:
        self._descendants = descendants
        self._calls: dict[int, list[JudgedCall]] = {}

    def remember(self, judged: JudgedCall) -> None:
        alike = self._calls.setdefault(judged.history_hash, [])
        alike.append(judged)
        del alike[:-_ALIKE_KEPT]

    def forget(self, judged: JudgedCall) -> None:
        if others := [other for other in self._calls.pop(judged.history_hash, ()) if other is not judged]:
            self._calls[judged.history_hash] = others

    def repeated_by(self, child: ParsedCall) -> list[JudgedCall]:
        """The latest calls that may have had the very same history."""
        return self._calls.get(child.history_hash, [])

    def extended_by(self, child: ParsedCall, nearby: Iterable[JudgedCall]) -> Match | None:
        """The call to whose history and reply this one only adds a turn. `nearby` are calls of its own session.

        Best is one with the same head, a clock aside. Next comes one with another head, then one with another reply.
        """
        prompt = child.keyless_prompt
        if prompt.is_opening:  # Or it would extend the empty history of any call that warmed the cache.
            return None
        wanted = prompt.history_hash(prompt.newest_turn)
        found = {*self._calls.get(wanted, ()), *(other for other in nearby if other.history_hash == wanted)}
        with_other_head, with_other_reply = [], None
        for other in sorted(found, key=lambda other: self._preference(other, child), reverse=True):
            pair = Pair(other, child)
            if not pair.same_tenant or not pair.same_history:  # The hash leaves out a long history's middle.
                continue
            if pair.lacks_reply:  # Programs trim replies, but under another head this may well be a stranger.
                if with_other_reply is None and pair.same_head_but_for_times and not pair.is_opaque:
                    with_other_reply = Match(pair)
            elif pair.same_head_but_for_times:
                return Match(pair)
            else:
                with_other_head.append(pair)
        if not with_other_head:
            return with_other_reply
        # If several customers said the same under heads of their own, nothing tells whose head was edited.
        own = [pair for pair in with_other_head if pair.same_session] or with_other_head
        return Match(own[0], continues=len({pair.parent.head_hash for pair in own}) == 1)

    def _preference(self, other: JudgedCall, child: ParsedCall) -> tuple[bool, bool, bool, int]:
        """Of calls with one history, prefer the same head, the same session, one that awaits its next turn, the latest.

        An old call does not count as waiting: it would make the child look expired while another kept the entry alive.
        """
        own_session = other.call.session == child.call.session
        is_recent = (child.call.started or 0) - (other.call.started or 0) < SHORTEST_LIFETIME_S
        is_waiting = is_recent and self._descendants.next_turn(other) is None
        return other.head_hash == child.head_hash and (own_session or is_waiting), own_session, is_waiting, other.order
