"""Finds the calls whose parent lies in another part, by hashes that are the same in every process.

Each part *offers* the heads and histories that its calls sent, and *wants* those that it found no parent for.
"""

import math
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from itertools import compress, count
from operator import attrgetter
from typing import Literal

from msgspec import Struct

from replay.analysis.cache.entries import ESTIMATE_MARGIN, tokens_in
from replay.analysis.cache.rules import LONG_LIFETIME_S, lifetime
from replay.analysis.lineage.shared_heads import head_hashes
from replay.analysis.stages import JudgedCall

Kind = Literal["history", "head", "agent"]

_OFFERS_TRIED = 64  # Many calls may have the same time, or none.


class Want(Struct, frozen=True, gc=False):
    """For a call that was sent between two times."""

    kind: Kind
    key: int
    since: float
    until: float


class Offers(Struct, frozen=True, gc=False):
    """For each call: three hashes in `keys`, its session's rank, and its start."""

    keys: "array[int]"
    ranks: "array[int]"
    starts: "array[float]"


class Crossings:
    """Watches the calls of one part."""

    def __init__(self, own: Mapping[str, int]) -> None:
        """`own` has the rank of each of the part's own sessions."""
        self.wants = set[Want]()
        self.offers = Offers(array("q"), array("I"), array("d"))
        self._own = own
        self._agents_last_seen: dict[int, float] = {}

    def watch(self, judged: JudgedCall) -> None:
        call, verdict = judged.call, judged.judgement.verdict
        if verdict == "error" or call.lacks_request:
            return
        started, (agent, head) = call.started or 0.0, head_hashes(judged)
        agent >>= 1  # It has to fit a signed number, as the other hashes do.
        if (rank := self._own.get(call.session)) is not None:
            if verdict != "hit" or not judged.continues:
                self.wants.update(self._wants_of(judged, started, agent, head))
            self.offers.keys.fromlist([judged.history_hash, head, agent])
            self.offers.ranks.append(rank)
            self.offers.starts.append(started)
        self._agents_last_seen[agent] = started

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
        wanted = {want.key: want.until for want in sorted(wants, key=attrgetter("until"))}
        self._offers = defaultdict[int, list[tuple[float, int]]](list)
        for offers in all_offers:
            for at in compress(count(), map(wanted.__contains__, offers.keys)):
                if (started := offers.starts[at // 3]) <= wanted[offers.keys[at]]:
                    self._offers[offers.keys[at]].append((started, offers.ranks[at // 3]))
        for own in self._offers.values():
            own.sort()

    def session_for(self, want: Want, had: Container[int]) -> int | None:
        """That of the latest call that meets it, unless the part `had` that session already."""
        offers = self._offers.get(want.key, [])
        stop = bisect_right(offers, (want.until, math.inf))
        for started, rank in reversed(offers[max(stop - _OFFERS_TRIED, 0) : stop]):
            if not (rank in had and started == want.until):  # Else it may be the call that wants it.
                return None if rank in had or started < want.since else rank
        return None
