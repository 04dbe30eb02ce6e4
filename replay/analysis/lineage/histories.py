"""Finds the earlier call, of any session, whose whole history a call sends again."""

from collections.abc import Iterator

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
        if alike := self._calls.get(judged.history_hash):
            alike.append(judged)
            del alike[:-_ALIKE_KEPT]
        else:
            self._calls[judged.history_hash] = [judged]

    def forget(self, judged: JudgedCall) -> None:
        if others := [other for other in self._calls.pop(judged.history_hash, ()) if other is not judged]:
            self._calls[judged.history_hash] = others

    def repeated_by(self, child: ParsedCall) -> list[JudgedCall]:
        """The latest calls that may have had the very same history."""
        return self._calls.get(child.history_hash, [])

    def extended_by(self, child: ParsedCall, nearby: list[JudgedCall]) -> Match | None:
        """The call to whose history and reply this one only adds a turn. `nearby` are calls of its own session.

        Best is one with the same head, a clock aside. Next comes one with another head, then one with another reply.
        """
        prompt = child.keyless_prompt
        if prompt.is_opening:  # Or it would extend the empty history of any call that warmed the cache.
            return None
        wanted = prompt.history_hash(prompt.newest_turn)
        found = self._calls.get(wanted, [])
        for other in nearby:
            if other.history_hash == wanted and other not in found:
                found = [*found, other]
        with_other_head, with_other_reply = [], None
        for other in self._by_preference(found, child) if len(found) > 1 else found:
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

    def _by_preference(self, found: list[JudgedCall], child: ParsedCall) -> Iterator[JudgedCall]:
        """Of calls with one history, prefer the same head, the same session, one that awaits its next turn, the latest.

        An old call does not count as waiting: it would make the child look expired while another kept the entry alive.
        """
        session, head, started = child.call.session, child.head_hash, child.call.started or 0

        def preference(other: JudgedCall) -> tuple[bool, bool, bool, int]:
            is_own, is_recent = other.call.session == session, started - (other.call.started or 0) < SHORTEST_LIFETIME_S
            is_waiting = is_recent and self._descendants.next_turn(other) is None
            return other.head_hash == head and (is_own or is_waiting), is_own, is_waiting, other.order

        # The best usually fits, so the strangers who only greeted alike are not ranked until it does not.
        own = [other for other in found if other.call.session == session]
        rivals = [other for other in own if other.head_hash == head]
        rivals = rivals or ([*own, *(other for other in found if other.head_hash == head)] if own else found)
        yield (first := rivals[0] if len(rivals) == 1 else max(rivals, key=preference))
        yield from sorted((other for other in found if other is not first), key=preference, reverse=True)
