"""Finds, for a call that opens a session, the call of another session whose head it should have read."""

from collections import deque
from functools import lru_cache

from xxhash import xxh3_64_intdigest

from replay.analysis.cache.rules import lifetime
from replay.analysis.pair import Match, Pair
from replay.analysis.stages import JudgedCall, ParsedCall
from replay.model import placeholders
from replay.model.jsontext import utf8

_RECENT = 12  # Sessions. A head with a volatile value has no equal to look up, so each of these is compared.
_VOLATILE_BYTES, _VOLATILE_SHARE = 200, 0.02  # Volatile values change a head's size by no more than their sum.
_UNSTATED_LIFETIME_S = 3600  # With no known lifetime, nothing older is expected to be in the cache.


class SharedHeads:
    def __init__(self) -> None:
        self._by_head: dict[int, JudgedCall] = {}
        self._recent: dict[int, deque[JudgedCall]] = {}
        self._hashes: dict[str, list[tuple[int, int]]] = {}
        """By session, for forgetting it."""

    def remember(self, judged: JudgedCall) -> None:
        agent, head = hashes = head_hashes(judged)
        if hashes not in (own := self._hashes.setdefault(judged.call.session, []))[-1:]:
            own.append(hashes)
        self._by_head[head] = judged
        if (recent := self._recent.get(agent)) is None:
            recent = self._recent[agent] = deque(maxlen=_RECENT)
        if recent and recent[-1].call.session == judged.call.session:
            recent.pop()  # A busy session must not push all the others out.
        recent.append(judged)

    def forget(self, session: str) -> None:
        hashes = self._hashes.pop(session, ())
        for _, head in hashes:
            if head in self._by_head and self._by_head[head].call.session == session:
                del self._by_head[head]
        for agent in dict(hashes):
            if others := [other for other in self._recent.pop(agent, ()) if other.call.session != session]:
                self._recent[agent] = deque(others, _RECENT)

    def find(self, child: ParsedCall) -> Match | None:
        if not child.prompt.history_start:  # It has no head to share.
            return None
        agent, head = head_hashes(child)
        for other in (self._by_head.get(head), *reversed(self._recent.get(agent, ()))):
            if other is None or other.call.session == child.call.session:  # Its own was searched already.
                continue
            pair = Pair(other, child)
            is_alive = (pair.gap or 0) <= (lifetime(other, pair.old.history_start) or _UNSTATED_LIFETIME_S)
            if is_alive and pair.same_tenant and _same_agent(pair):
                return Match(pair, continues=False)
        return None


def head_hashes(parsed: ParsedCall) -> tuple[int, int]:
    """Two hashes: one that all calls of an agent have (names and numbers of blocks), and one of its exact head too.

    Both are the same in every process.
    """
    prompt, envelope = parsed.prompt, parsed.call.envelope
    start = prompt.history_start
    agent = _agent_hash(envelope.agent, envelope.tenant, parsed.model, parsed.host, prompt.tools_end, start)
    return agent, hash((agent, *prompt.keys[:start]))


@lru_cache(maxsize=1024)
def _agent_hash(*traits: str | int) -> int:
    return xxh3_64_intdigest(placeholders.keyless(utf8("\0".join(map(str, traits)))))


def _same_agent(pair: Pair) -> bool:
    """Whether the heads are equal, volatile values and order aside. Of hashed heads, only the sizes can tell."""
    if not placeholders.may_be_equal(pair.parent.call.envelope.agent, pair.child.call.envelope.agent):
        return False
    if pair.same_head:
        return True
    old_size, new_size = pair.old.offsets[pair.old.history_start], pair.new.offsets[pair.new.history_start]
    if abs(old_size - new_size) > _VOLATILE_BYTES + old_size * _VOLATILE_SHARE:
        return False
    return pair.is_opaque or all(pair.is_accident(change) for change in pair.head_changes)
