"""Finds, in one session, the earlier call that a call continues or branches from."""

from collections import deque
from itertools import islice

from replay.analysis.causes.compaction import find_summary
from replay.analysis.diffing.alignment import likeness
from replay.analysis.diffing.texts import text_differences
from replay.analysis.node import Node
from replay.analysis.pair import Pair
from replay.dialects.blocks import Block

_TAIL = 96  # How many of a history's last blocks are indexed and looked up.
_RECENT = 4
_ENOUGH_SHARE = 0.2
_ENOUGH_SIZE = 4000  # About the least that a provider caches.
_NEARLY_EQUAL = 0.6


class Lineage:
    def __init__(self) -> None:
        self._holders: dict[int, Node] = {}
        """For a block, the latest call that brought it, in its newest turns or its reply."""
        self._by_opening: dict[int, Node] = {}
        self._by_name: dict[str, Node] = {}
        self._recent: deque[Node] = deque(maxlen=_RECENT)

    def named(self, name: str) -> Node | None:
        """The call behind a reply's id, or the latest in a conversation on the server."""
        return self._by_name.get(name)

    def remember(self, node: Node, pair: Pair | None) -> None:
        prompt = node.prompt
        start = pair.new_turn if pair and pair.continues else prompt.history_start
        start = max(min(start, len(prompt.keys) - 1), len(prompt.keys) - _TAIL, prompt.history_start)
        # The parent keeps its own reply, so that a sibling finds it.
        brought = [
            block
            for _, block in prompt.blocks_from(start)
            if not (pair and self._holders.get(block.ident) is pair.parent and block.role == "assistant")
        ]
        for block in (*brought, *node.reply.blocks):
            self._holders[block.ident] = node
        for opening in _openings(node):
            self._by_opening[opening] = node
        self._recent.append(node)
        if node.reply.id:
            self._by_name[node.reply.id] = node
        held = node.call.dialect.held_history(node.call.request.outline())
        if held and held[0] == "conversation":
            self._by_name[held[1]] = node

    def find(self, node: Node) -> Pair | None:
        if node.held_from:
            return Pair(node.held_from, node)
        tenant = node.call.envelope.tenant
        holders = [holder for holder in self._tail_holders(node) if holder.call.envelope.tenant == tenant]
        same_start, same_first_message = map(self._by_opening.get, _openings(node))
        if holders and _plainly_continues(pair := Pair(holders[0], node), holders, same_start):
            return self._settled(pair)
        known = filter(None, (same_start, same_first_message, *self._recent))
        others = (other for other in known if other.call.envelope.tenant == tenant)
        scored = [(_shared(pair), pair) for pair in _of_this_run([Pair(other, node) for other in {*holders, *others}])]
        if not scored:
            return None
        shared, pair = max(
            scored, key=lambda entry: (entry[0], _same_cache(entry[1]), entry[1].intact, entry[1].parent.order)
        )
        if shared < min(node.prompt.offsets[-1] * _ENOUGH_SHARE, _ENOUGH_SIZE) and not pair.carries_distinctive_reply:
            return None
        pair.continues = _continues(pair)
        return self._settled(pair)

    def _settled(self, pair: Pair) -> Pair:
        if not pair.same_history:
            pair.summary = find_summary(pair, {*self._recent, pair.parent})
            pair.continues |= pair.summary is not None
        return pair

    def _tail_holders(self, node: Node) -> list[Node]:
        """The calls that brought this one's last known blocks, from the end backwards."""
        found: list[Node] = []
        for _, block in islice(node.prompt.blocks_backwards(), _TAIL):
            if (holder := self._holders.get(block.ident)) and holder not in found:
                found.append(holder)
                if len(found) == 3:
                    break
        return found


def _openings(node: Node) -> tuple[int, int]:
    """Hashes of what a call starts with: its model and head, and its first message."""
    prompt = node.prompt
    first = prompt.keys[prompt.history_start : prompt.history_start + 1]
    return hash((node.model, *prompt.head())), hash(tuple(first))


def _of_this_run(pairs: list[Pair]) -> list[Pair]:
    """When a task runs twice, the first run shares the user's words. Only the replies tell the two runs apart."""
    backwards = pairs[0].new.blocks_backwards() if pairs else ()
    last = next((block for _, block in backwards if block.role == "assistant"), None)
    if last is None or not any(
        pair.same_history
        and pair.carries_distinctive_reply
        and last.ident in {b.ident for b in pair.parent.reply.blocks}
        for pair in pairs
    ):
        return pairs
    return [pair for pair in pairs if pair.reply_at is not None or any(b.ident == last.ident for b in pair.old.blocks)]


def _plainly_continues(pair: Pair, holders: list[Node], same_start: Node | None) -> bool:
    """The usual turn, settled without scoring: nothing else can share more."""
    if pair.parent.heirs or any(other.order > pair.parent.order for other in holders):
        return False
    if same_start and not pair.same_head:  # The conversation may be back with an agent that had it before.
        return False
    return (pair.intact and _same_cache(pair)) or pair.carries_distinctive_reply


def _same_cache(pair: Pair) -> bool:
    return pair.parent.model == pair.child.model and pair.parent.host == pair.child.host


def _shared(pair: Pair) -> float:
    """The size of what the child has of the parent's prompt and reply, wherever it sits."""
    known = {block.key: block for block in (*pair.old.blocks[pair.common :], *pair.parent.reply.blocks)}
    rest = {block.key: block for block in pair.new.blocks[pair.common :]}
    equal = sum(rest[key].size for key in known.keys() & rest.keys())
    gone, come = [known[key] for key in known.keys() - rest.keys()], [rest[key] for key in rest.keys() - known.keys()]
    return pair.new.offsets[pair.common] + equal + _nearly_shared(gone, come)


def _nearly_shared(gone: list[Block], come: list[Block]) -> float:
    versions = {block.ident: block for block in gone}
    total = 0.9 * sum(min(block.size, versions[block.ident].size) for block in come if block.ident in versions)
    old_texts, new_texts = (
        sorted((block for block in blocks if block.kind == "text"), key=lambda block: (-block.size, block.key))[:4]
        for blocks in (gone, come)
    )
    for block in new_texts:
        alike = max((likeness(other, block) for other in old_texts if other.role == block.role), default=0.0)
        total += 0.99 * alike * block.size if alike >= _NEARLY_EQUAL else 0
    return total


def _continues(pair: Pair) -> bool:
    old = pair.old
    if pair.reply_at is not None or pair.intact:
        return True
    history = old.blocks[old.history_start :]
    if not history or _is_side_call(pair, history):
        return False
    return pair.same_history or _repeats_newest_turn(pair, history)


def _is_side_call(pair: Pair, history: list[Block]) -> bool:
    """A title generator or a classifier gets the user's words under a prompt of its own."""
    if any(block.role == "assistant" for block in history):
        return False
    if pair.parent.model == pair.child.model and sum(block.size for block in history) >= _ENOUGH_SIZE:
        return False
    gone, come = pair.old.blocks[: pair.old.history_start], pair.new.blocks[: pair.new.history_start]
    equal = sum(block.size for block in come if block.key in pair.old_keys)
    near = _nearly_shared(
        [b for b in gone if b.key not in pair.new_keys], [b for b in come if b.key not in pair.old_keys]
    )
    return (equal + near) * 2 < min(sum(block.size for block in gone), sum(block.size for block in come)) or (
        bool(gone) != bool(come)
    )


def _repeats_newest_turn(pair: Pair, history: list[Block]) -> bool:
    start = max((i + 1 for i, block in enumerate(history) if block.role == "assistant"), default=0)
    turn = history[start:] or history[-1:]
    idents = {block.ident for block in pair.new.blocks}
    missing = [block for block in turn if block.ident not in idents]
    if len(missing) == len(turn):
        return False
    if not pair.parent.reply.blocks and pair.new_turn < len(pair.new.keys):
        return True  # The log has no replies, and the history has grown by one.
    come = [block for block in pair.new.blocks[pair.new.history_start :] if block.key not in pair.old_keys][:8]
    return turn[-1] not in missing and all(any(_only_volatile(gone, other) for other in come) for gone in missing[:8])


def _only_volatile(old: Block, new: Block) -> bool:
    if type(old.value) is not str or type(new.value) is not str or old.value == new.value:
        return False
    return all(found.nature in ("volatile", "unseen") for found in text_differences(old.value, new.value))
