"""Finds, for a call with no parent, the call of another session whose prefix it should have read."""

from collections import defaultdict, deque

from replay.analysis.cache_model import lifetime
from replay.analysis.causes.edits import is_accidental
from replay.analysis.pair import Pair
from replay.analysis.stages import JudgedCall
from replay.model import placeholders
from replay.model.jsontext import utf8

_RECENT = 12
_VOLATILE_BYTES, _VOLATILE_SHARE = 200, 0.02  # Heads whose sizes differ by more are not worth aligning.
_UNSTATED_LIFETIME = 3600


class Peers:
    def __init__(self) -> None:
        self._by_head: dict[int, JudgedCall] = {}
        self._recent: dict[int, deque[JudgedCall]] = {}
        self._hashes: defaultdict[str, set[tuple[int, int]]] = defaultdict(set)

    def remember(self, node: JudgedCall) -> None:
        kin, head = _hashes(node)
        self._hashes[node.call.session].add((kin, head))
        self._by_head[head] = node
        recent = self._recent.setdefault(kin, deque(maxlen=_RECENT))
        if recent and recent[-1].call.session == node.call.session:
            recent.pop()
        recent.append(node)

    def forget(self, session: str) -> None:
        for kin, head in self._hashes.pop(session, ()):
            if head in self._by_head and self._by_head[head].call.session == session:
                del self._by_head[head]
            if others := [node for node in self._recent.pop(kin, ()) if node.call.session != session]:
                self._recent[kin] = deque(others, _RECENT)

    def find(self, node: JudgedCall) -> Pair | None:
        if not node.prompt.history_start:
            return None
        kin, head = _hashes(node)
        for other in (self._by_head.get(head), *reversed(self._recent.get(kin, ()))):
            if other is None or other.call.session == node.call.session:
                continue
            pair = Pair(other, node, continues=False)
            is_alive = (pair.gap or 0) <= (lifetime(other, pair.old.history_start) or _UNSTATED_LIFETIME)
            if is_alive and pair.same_tenant and _same_agent(pair):
                return pair
        return None


def _hashes(node: JudgedCall) -> tuple[int, int]:
    prompt, envelope = node.prompt, node.call.envelope
    names = placeholders.keyless(utf8(f"{envelope.agent}\0{envelope.tenant}\0{node.model}\0{node.host}"))
    kin = hash((names, prompt.tools_end, prompt.history_start))
    return kin, hash((kin, node.head_hash))


def _same_agent(pair: Pair) -> bool:
    """Equal tools and system prompt, volatile values and order aside."""
    if not placeholders.may_be_equal(pair.parent.call.envelope.agent, pair.child.call.envelope.agent):
        return False
    if pair.same_head:
        return True
    old_size, new_size = pair.old.offsets[pair.old.history_start], pair.new.offsets[pair.new.history_start]
    if abs(old_size - new_size) > _VOLATILE_BYTES + old_size * _VOLATILE_SHARE:
        return False
    return pair.is_opaque or all(is_accidental(pair, change) for change in pair.head_changes)
