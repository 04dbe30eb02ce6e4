"""Finds, for a call with no parent, the call of another session whose prefix it should have read."""

from collections import OrderedDict, deque

from replay.analysis.cache_model import lifetime
from replay.analysis.edit_causes import is_accidental
from replay.analysis.node import Node
from replay.analysis.pair import Pair

_RECENT = 12
_HEADS_KEPT = 20_000
_UNSTATED_LIFETIME = 3600


class Peers:
    def __init__(self) -> None:
        self._by_head: OrderedDict[int, Node] = OrderedDict()
        self._recent: OrderedDict[int, deque[Node]] = OrderedDict()

    def remember(self, node: Node) -> None:
        kin, head = _hashes(node)
        self._by_head[head] = node
        self._by_head.move_to_end(head)
        recent = self._recent.setdefault(kin, deque(maxlen=_RECENT))
        self._recent.move_to_end(kin)
        if recent and recent[-1].call.session == node.call.session:
            recent.pop()
        recent.append(node)
        for kept in (self._by_head, self._recent):
            if len(kept) > _HEADS_KEPT:
                kept.popitem(last=False)

    def find(self, node: Node) -> Pair | None:
        if not node.prompt.history_start:
            return None
        kin, head = _hashes(node)
        for other in (self._by_head.get(head), *reversed(self._recent.get(kin, ()))):
            if other is None or other.call.session == node.call.session:
                continue
            pair = Pair(other, node)
            pair.continues = False
            if (pair.gap or 0) <= (lifetime(other, pair.old.history_start) or _UNSTATED_LIFETIME) and _same_agent(pair):
                return pair
        return None


def _hashes(node: Node) -> tuple[int, int]:
    prompt, envelope = node.prompt, node.call.envelope
    kin = hash((envelope.agent, envelope.tenant, node.model, node.host, prompt.tools_end, prompt.history_start))
    return kin, hash((kin, *prompt.head()))


def _same_agent(pair: Pair) -> bool:
    """Equal tools and system prompt, volatile values and order aside."""
    if pair.same_head:
        return True
    old_size, new_size = pair.old.offsets[pair.old.history_start], pair.new.offsets[pair.new.history_start]
    if abs(old_size - new_size) > 200 + old_size // 50:
        return False
    return all(is_accidental(pair, change) for change in pair.head_changes)
