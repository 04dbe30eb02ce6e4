"""Which call of a session brought each text, and so whether sharing it ties two calls together."""

from collections.abc import Iterable
from itertools import islice

from replay.analysis.diffing.alignment import is_version, likeness
from replay.analysis.lineage.descendants import Descendants
from replay.analysis.pair import Pair
from replay.analysis.stages import JudgedCall, ParsedCall
from replay.model.blocks import STOCK_SIZE, Block
from replay.model.prompt import Prompt

_TAIL = 96  # How many of a history's last blocks are indexed and looked up, to bound time and memory.
_MOST_HOLDERS = 3  # Somebody else may have said a call's newest words since, so more than one call is tried.
_RESEMBLES = 0.5  # A text this like one of the parent's may be an edit of it, so it does not count against a tie.
_SIZES_THAT_TIE = 3  # Under different keys only sizes can be compared, and one or two often agree by chance.


class TextOrigins:
    """A text is *stock* once two conversations have brought it, as with "thanks". Until then it is *particular*.

    Only particular text *ties* two calls: shows that they are of one conversation. A block's content (its `key`) and
    its id (its `ident`) are judged apart, since some servers give every conversation a `call_0`.
    """

    def __init__(self, descendants: Descendants) -> None:
        self._descendants = descendants
        self._latest: dict[int, JudgedCall] = {}
        """The call that last brought each block, by the block's key and by its ident."""
        self._by_first_message: dict[int | None, JudgedCall] = {}
        self._stock: set[int] = set()
        self._scripted: set[int] = set()
        """The assistant's words that no call was seen to write, such as a greeting or a worked example."""
        self._lacks_calls = False
        """Some conversation has come into view midway, so a text that we have met once may be common."""

    def remember(self, judged: JudgedCall, pair: Pair | None) -> None:
        """Note the blocks that are new with this call. `pair` is with its parent, if it continues that."""
        prompt = judged.prompt
        self._by_first_message[_first_message(prompt)] = judged
        oldest = max(len(prompt.keys) - _TAIL, prompt.history_start)
        if pair:
            edits = (change.new for change in pair.history_changes[-_TAIL:] if change.op in ("added", "edited"))
            newest = prompt.blocks_from(max(min(pair.new_turn, prompt.newest_turn), oldest))
            brought = _hashes((*(prompt.blocks[index] for index in edits), *(block for _, block in newest)))
            # A reply stays credited to the call that wrote it, so that a second fork finds that call too.
            brought -= self._latest.keys() & _hashes(pair.parent.reply.blocks)
        else:
            history = [block for _, block in prompt.blocks_from(oldest)]
            brought = _hashes(history)
            spoken = _hashes(block for block in history if block.role == "assistant")
            self._lacks_calls |= bool(self._latest) and not spoken <= self._scripted
            self._scripted.update(each for each in spoken if each not in self._latest)
        brought |= (written := _hashes(judged.reply.blocks))
        if again := {each for each in brought if each in self._latest and each not in self._stock}:
            self._stock |= _from_elsewhere(again, judged, pair)
        self._latest.update(dict.fromkeys(brought, judged))
        self._scripted -= written

    @property
    def has_several_starts(self) -> bool:
        return len(self._by_first_message) > 1

    def of_first_message(self, child: ParsedCall) -> JudgedCall | None:
        """The latest call whose history starts as this one's does."""
        return self._by_first_message.get(_first_message(child.prompt))

    def is_stock(self, block: Block) -> bool:
        return block.key in self._stock

    def of_newest_blocks(self, child: ParsedCall) -> list[JudgedCall]:
        """The calls that last brought this one's newest blocks, from the end backwards, particular blocks first."""
        particular: dict[JudgedCall, None] = {}
        stock: dict[JudgedCall, None] = {}
        for _, block in islice(child.prompt.blocks_backwards(), _TAIL):
            known = block.key if block.key in self._latest else block.ident
            if holder := self._latest.get(known):
                (stock if known in self._stock else particular)[holder] = None
                if len(particular) == _MOST_HOLDERS:
                    break
        # A conversation may have gone on with nothing but stock since.
        return [*particular, *map(self._latest_turn, islice(particular, 1)), *islice(stock, _MOST_HOLDERS)]

    def particular(self, pair: Pair) -> list[Block]:
        """The particular blocks that the child has from the parent. Its newest turn could be anybody's."""
        old, new = pair.old, pair.new
        theirs = _hashes((*old.blocks[old.history_start :], *pair.reply))
        return [
            block
            for block in new.blocks[new.history_start : new.newest_turn]
            if any(each in theirs and self._is_particular(each) for each in (block.key, block.ident))
            or (pair.other_keys and block.key in theirs and block.key not in self._stock)
        ]

    def has_particular_reply(self, pair: Pair) -> bool:
        """Whether the child carries a reply of the parent's that is too long, or too odd, to be stock."""
        if pair.reply_at is None:
            return False
        carried = _hashes(block for _, block in pair.new.blocks_from(pair.reply_at))
        particular = {each for each in carried & _hashes(pair.reply) if self._is_particular(each)}
        return self._is_weighty([block for block in pair.reply if {block.key, block.ident} & particular])

    def ties_firmly(self, pair: Pair) -> bool:
        """Whether they share more than chance explains. Hashed texts that agree only in size never do."""
        return self.has_particular_reply(pair) or (not pair.is_opaque and self._is_weighty(self.particular(pair)))

    def ties(self, pair: Pair) -> bool:
        """Whether the two calls are of one conversation, judging by the text that they share."""
        if self.ties_firmly(pair):
            return True
        old, new = pair.old, pair.new
        theirs = [*old.blocks[old.history_start :][-_TAIL:], *pair.reply]
        idents = {block.ident for block in theirs}
        others = [b for b in new.blocks[new.history_start : new.newest_turn][-_TAIL:] if b.ident not in idents]
        shared = len(self.particular(pair))
        if pair.is_opaque:
            return shared >= max(_SIZES_THAT_TIE, len(others) + 1)
        if self._lacks_calls:
            shared = 0
        # A few words may be stock that we have met only once, so they must outnumber what the parent never had.
        for block in others:  # A version of the parent's text counts for a tie, unless others have said either.
            if any(is_version(other, block) and not self.is_stock(other) for other in theirs):
                shared += block.key not in self._latest
            elif not any(other.role == block.role and likeness(other, block) >= _RESEMBLES for other in theirs):
                shared -= 1
        return shared > 0

    def _latest_turn(self, judged: JudgedCall) -> JudgedCall:
        for _ in range(_TAIL):
            if (later := self._descendants.next_turn(judged)) is None:
                break
            judged = later
        return judged

    def _is_particular(self, key_or_ident: int) -> bool:
        return key_or_ident in self._latest and key_or_ident not in self._stock and key_or_ident not in self._scripted

    def _is_weighty(self, blocks: list[Block]) -> bool:
        """Whether they hold a particular id, or more text than a stock phrase has."""
        has_id = any(block.ident != block.key and self._is_particular(block.ident) for block in blocks)
        return has_id or sum(block.size for block in blocks) >= STOCK_SIZE


def _first_message(prompt: Prompt) -> int | None:
    return prompt.keys[prompt.history_start] if prompt.history_start < len(prompt.keys) else None


def _hashes(blocks: Iterable[Block]) -> set[int]:
    return {each for block in blocks for each in (block.key, block.ident)}


def _from_elsewhere(again: set[int], judged: JudgedCall, pair: Pair | None) -> set[int]:
    """Those of the blocks seen `again` that another conversation brought first. To repeat its own makes no stock."""
    if pair is None:
        return again
    if pair.parent.history_hash == judged.history_hash:  # Two customers can have said the very same.
        return set() if pair.is_copy else again
    return again - _hashes((*pair.reply, *(block for _, block in islice(pair.old.blocks_backwards(), _TAIL))))
