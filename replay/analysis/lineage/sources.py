"""Which call of a session brought each text, and so whether sharing it ties two calls together."""

from itertools import islice

from replay.analysis.diffing.alignment import likeness
from replay.analysis.node import Node
from replay.analysis.pair import Pair
from replay.dialects.blocks import STOCK_SIZE, Block

_TAIL = 96  # How many of a history's last blocks are indexed and looked up.
_MOST_HOLDERS = 3
_RESEMBLES = 0.5


class Sources:
    """A text is *stock* once two conversations have brought it, as with "thanks". Until then it is *particular*."""

    def __init__(self) -> None:
        self._latest: dict[int, Node] = {}
        self.stock: set[int] = set()
        """The blocks' idents."""
        self._scripted: set[int] = set()
        """The assistant's words that no call was seen to write, such as a greeting or a worked example."""

    def remember(self, node: Node, pair: Pair | None) -> None:
        prompt = node.prompt
        oldest = max(len(prompt.keys) - _TAIL, prompt.history_start)
        if pair and pair.continues:
            edits = (change.new for change in pair.history_changes[-_TAIL:] if change.op in ("added", "edited"))
            newest = prompt.blocks_from(max(min(pair.new_turn, prompt.newest_turn), oldest))
            # The parent keeps its own reply, so that a sibling finds it.
            reply = {block.ident for block in pair.parent.reply.blocks if block.ident in self._latest}
            brought = [*(prompt.blocks[i] for i in edits), *(block for _, block in newest if block.ident not in reply)]
        else:
            brought = [block for _, block in prompt.blocks_from(oldest)]
            self._scripted.update(b.ident for b in brought if b.role == "assistant" and b.ident not in self._latest)
        for block in {block.ident: block for block in (*brought, *node.reply.blocks)}.values():
            if block.ident in self._latest and block.ident not in self.stock and not _is_own_repeat(block, pair, node):
                self.stock.add(block.ident)
            self._latest[block.ident] = node
        self._scripted.difference_update(block.ident for block in node.reply.blocks)

    def holders(self, node: Node) -> list[Node]:
        """The calls that last brought this one's newest blocks, from the end backwards, particular blocks first."""
        particular: dict[Node, None] = {}
        stock: dict[Node, None] = {}
        for _, block in islice(node.prompt.blocks_backwards(), _TAIL):
            if holder := self._latest.get(block.ident):
                (stock if block.ident in self.stock else particular)[holder] = None
                if len(particular) == _MOST_HOLDERS:
                    break
        # A conversation may have gone on with nothing but stock since.
        return [*particular, *map(_latest_turn, islice(particular, 1)), *islice(stock, _MOST_HOLDERS)]

    def particular(self, pair: Pair) -> list[Block]:
        """The particular blocks that the child has from the parent. Its newest turn could be anybody's."""
        old, new = pair.old, pair.new
        theirs = {block.ident for block in (*old.blocks[old.history_start :], *pair.reply)}
        return [
            block
            for block in new.blocks[new.history_start : new.newest_turn]
            if block.ident in theirs and (pair.other_keys or self._is_particular(block))
        ]

    def has_particular_reply(self, pair: Pair) -> bool:
        """The usual proof, which is quick to check: the child has a reply that is too long or odd to be stock."""
        return pair.reply_at is not None and _is_weighty([block for block in pair.reply if self._is_particular(block)])

    def ties_firmly(self, pair: Pair) -> bool:
        return self.has_particular_reply(pair) or _is_weighty(self.particular(pair))

    def ties(self, pair: Pair) -> bool:
        """Whether the two calls are of one conversation, judging by the text that they share."""
        if self.ties_firmly(pair):
            return True
        # A few words may be stock that we have met only once, so they must outnumber what the parent never had.
        old, new = pair.old, pair.new
        theirs = [*old.blocks[old.history_start :][-_TAIL:], *pair.reply]
        idents = {block.ident for block in theirs}
        others = [
            block for block in new.blocks[new.history_start : pair.new_turn][-_TAIL:] if block.ident not in idents
        ]
        unknown = sum(not any(_resembles(other, block) for other in theirs) for block in others)
        return len(self.particular(pair)) > unknown

    def _is_particular(self, block: Block) -> bool:
        return block.ident in self._latest and block.ident not in self.stock and block.ident not in self._scripted


def _latest_turn(node: Node) -> Node:
    for _ in range(_TAIL):
        node = node.successor or node
    return node


def _is_own_repeat(block: Block, pair: Pair | None, node: Node) -> bool:
    """A conversation that says "OK" again, or edits a block of its own, shows nothing about other conversations."""
    if pair is None or not pair.continues:
        return False
    if pair.parent.history_hash == node.history_hash:  # Two customers can have said the very same.
        return pair.is_copy
    recent = islice(pair.old.blocks_backwards(), _TAIL)
    return any(block.ident == own.ident for own in (*pair.reply, *(own for _, own in recent)))


def _is_weighty(blocks: list[Block]) -> bool:
    """Whether they hold an id, or more text than a stock phrase has."""
    return any(block.ident != block.key for block in blocks) or sum(block.size for block in blocks) >= STOCK_SIZE


def _resembles(old: Block, new: Block) -> bool:
    return old.role == new.role and likeness(old, new) >= _RESEMBLES
