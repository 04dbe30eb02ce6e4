"""Finds, for a call that opens a session, the call of another session whose head it should have read."""

from collections import deque
from functools import lru_cache

from xxhash import xxh3_64_intdigest

from replay.analysis.cache.rules import lifetime
from replay.analysis.diffing.alignment import Change
from replay.analysis.diffing.texts import are_unrelated
from replay.analysis.latest import Latest
from replay.analysis.pair import Match, Pair
from replay.analysis.stages import JudgedCall, ParsedCall
from replay.model import placeholders
from replay.model.jsontext import utf8

_RECENT = 12  # Sessions. A head with a volatile value has no equal to look up, so each of these is compared.
_TOOL_LISTS_KEPT = 1024
_VOLATILE_BYTES, _VOLATILE_SHARE = 200, 0.02  # Volatile values change a head's size by no more than their sum.
_UNSTATED_LIFETIME_S = 3600  # With no known lifetime, nothing older is expected to be in the cache.


class SharedHeads:
    def __init__(self) -> None:
        self._by_head: dict[int, JudgedCall] = {}
        self._recent: dict[int, deque[JudgedCall]] = {}
        self._hashes: dict[str, list[tuple[int, int]]] = {}
        """By session, for forgetting it."""
        self._other_tools = Latest[int, None](_TOOL_LISTS_KEPT)
        """A hash for each two lists of tools that were found to differ on purpose."""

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
        other_agents = set()  # Their heads, since agents without names take turns among the recent calls.
        for other in (self._by_head.get(head), *reversed(self._recent.get(agent, ()))):
            # Its own session was searched already.
            if other is None or other.call.session == child.call.session or other.head_hash in other_agents:
                continue
            pair = Pair(other, child)
            is_alive = (pair.gap or 0) <= (lifetime(other, pair.old.history_start) or _UNSTATED_LIFETIME_S)
            if is_alive and pair.same_tenant and _may_have_one_name(pair):
                if pair.same_head or self._is_version_of_head(pair):
                    return Match(pair, continues=False)
                if not pair.other_keys:
                    other_agents.add(other.head_hash)
        return None

    def _is_version_of_head(self, pair: Pair) -> bool:
        """Whether the heads are equal, volatile values and order aside. Of hashed heads, only the sizes can tell."""
        old, new = pair.old, pair.new
        old_size, new_size = old.offsets[old.history_start], new.offsets[new.history_start]
        if abs(old_size - new_size) > _VOLATILE_BYTES + old_size * _VOLATILE_SHARE:
            return False
        if pair.is_opaque:
            return True
        if (tools := hash((*old.keys[: old.tools_end], *new.keys[: new.tools_end]))) in self._other_tools:
            return False
        for change in pair.head_changes:
            if _is_other_text(pair, change) or not pair.is_accident(change):
                if min(change.old, change.new) < old.tools_end:
                    self._other_tools.keep(tools, None)
                return False
        return True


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


def _is_other_text(pair: Pair, change: Change) -> bool:
    if change.op != "edited":
        return False
    before, after = pair.old.blocks[change.old].value, pair.new.blocks[change.new].value
    return type(before) is str and type(after) is str and are_unrelated(before, after)


def _may_have_one_name(pair: Pair) -> bool:
    return placeholders.may_be_equal(pair.parent.call.envelope.agent, pair.child.call.envelope.agent)
