"""Finds the calls whose parent lies in another part, by hashes that are the same in every process.

Each part *offers* the heads and histories that its calls sent, and *wants* those that it found no parent for.
"""

import math
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Literal

from msgspec import Struct

from replay.analysis.cache.entries import ESTIMATE_MARGIN, tokens_in
from replay.analysis.cache.rules import LONG_LIFETIME_S, lifetime
from replay.analysis.lineage.shared_heads import head_hashes
from replay.analysis.stages import JudgedCall

Kind = Literal["history", "head", "agent"]

_OFFERS_TRIED = 64  # Of sessions that began later, and had already ended.


class Want(Struct, frozen=True, gc=False):
    """For a call that was sent between two times."""

    kind: Kind
    key: int
    since: float
    until: float


class Offers(Struct, frozen=True, gc=False):
    """Parallel arrays: a hash, the rank of a session that sent it, and when it did so first and last."""

    keys: "array[int]"
    ranks: "array[int]"
    firsts: "array[float]"
    lasts: "array[float]"


class Crossings:
    """Watches the calls of one part."""

    def __init__(self, own: Mapping[str, int]) -> None:
        """`own` has the rank of each of the part's own sessions."""
        self.wants = set[Want]()
        self._own = own
        self._first: dict[tuple[int, int], float] = {}
        self._last: dict[tuple[int, int], float] = {}
        self._agents_last_seen: dict[int, float] = {}

    def watch(self, judged: JudgedCall) -> None:
        if judged.call.lacks_request or judged.failure:
            return
        started, (agent, head) = judged.call.started or 0.0, head_hashes(judged)
        agent >>= 1  # It has to fit a signed number, as the other hashes do.
        if (rank := self._own.get(judged.call.session)) is not None:
            if not (judged.continues and judged.judgement.verdict == "hit"):
                self.wants.update(self._wants_of(judged, started, agent, head))
            for key in ((judged.history_hash, rank), (head, rank), (agent, rank)):
                self._first.setdefault(key, started)
                self._last[key] = started
        self._agents_last_seen[agent] = started

    def offers(self) -> Offers:
        keys, ranks = array("q", [key for key, _ in self._first]), array("I", [rank for _, rank in self._first])
        return Offers(keys, ranks, array("d", self._first.values()), array("d", self._last.values()))

    def _wants_of(self, judged: JudgedCall, started: float, agent: int, head: int) -> Iterator[Want]:
        prompt, parent = judged.keyless_prompt, judged.parent
        if not prompt.is_opening and not judged.held_from:
            extended = prompt.history_hash(prompt.newest_turn)
            if not (parent and judged.continues and parent.history_hash in (extended, judged.history_hash)):
                yield Want("history", extended, -math.inf, started)
        # A call that read its whole head has lost nothing, whoever wrote that.
        if parent is None and judged.read_tokens * ESTIMATE_MARGIN < tokens_in(judged, prompt.history_start):
            since = started - (lifetime(judged, prompt.history_start) or LONG_LIFETIME_S)
            yield Want("head", head, since, started)
            if self._agents_last_seen.get(agent, -math.inf) < since:
                yield Want("agent", agent, since, started)


class Market:
    """The offers that anybody wants."""

    def __init__(self, wants: Iterable[Want], all_offers: Iterable[Offers]) -> None:
        wanted = {want.key for want in wants}
        self._offers = defaultdict[int, list[tuple[float, float, int]]](list)
        for offers in all_offers if wanted else ():
            for at in [at for at, key in enumerate(offers.keys) if key in wanted]:
                self._offers[offers.keys[at]].append((offers.firsts[at], offers.lasts[at], offers.ranks[at]))
        for own in self._offers.values():
            own.sort()

    def session_for(self, want: Want, had: Container[int]) -> int | None:
        """The latest session that meets it, unless that is one which the part `had` already."""
        offers = self._offers.get(want.key, [])
        stop = bisect_right(offers, (want.until, math.inf, 0))
        for first, last, rank in reversed(offers[max(stop - _OFFERS_TRIED, 0) : stop]):
            if last >= want.since and not (rank in had and first == want.until):  # Else it is the call itself.
                return None if rank in had else rank
        return None
