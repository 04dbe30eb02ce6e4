"""Telling a history that was summarised from one that was edited, cut or begun anew."""

from collections.abc import Callable, Iterable

from replay.analysis.diffing.alignment import likeness
from replay.analysis.pair import Pair
from replay.model import placeholders
from replay.model.blocks import Block
from replay.regex import compiled

_QUOTE = 60  # Characters. A shorter stretch of a reply could be in any text.
_HEADING_REACH = 400  # A summary says what it is at its start. Further down, a text only mentions one.
_SAME_TEXT = 0.5  # A block this like one that left is an edit of it.
_BLOCKS_COMPARED = 50  # Each comparison takes time.
_FEWEST_REPLACED = 2  # Blocks. One text in the place of one other is an edit.
_QUOTED_AT = (0, 0.5, 0.8)  # Where a reply is sampled. Clients often keep only a part of the summariser's answer.
_SAYS_SO = f"(?i){placeholders.SUMMARY_HEADING}"


def compaction_item(pair: Pair) -> int | None:
    """A provider's own compaction block that the parent did not send."""
    for index, block in pair.fresh_blocks:
        if block.kind == "compaction":
            return index
    return None


def find_summary(pair: Pair, replies: Iterable[Block], are_tied: Callable[[], bool]) -> int | None:
    """The block that stands for the history that left, if there is one.

    A summary quotes one of the recent `replies`, says what it is, or precedes turns that tie it to the parent.
    """
    if (item := compaction_item(pair)) is not None:
        return item
    old, new = pair.old, pair.new
    replaced = [old.blocks[change.old] for change in pair.history_changes if change.op in ("removed", "edited")]
    if len(replaced) < _FEWEST_REPLACED or all(block.role != "assistant" for block in replaced):
        return None
    idents = {block.ident for block in new.blocks}
    gone = [  # Providers drop reasoning by themselves, so it is no history that left.
        block for block in old.blocks[old.history_start :] if block.ident not in idents and block.kind != "thinking"
    ]
    if all(block.role != "assistant" for block in gone):  # Documents were swapped, and no turn left.
        return None
    spoken = {block.ident for block in (*old.blocks, *pair.reply) if block.role == "assistant"}
    survivor = next((i for i, block in new.blocks_from(pair.common) if block.ident in spoken), None)
    come = [
        (i, new.blocks[i])
        for i in range(max(pair.common, new.tools_end), len(new.keys) if survivor is None else survivor)
        if new.keys[i] not in pair.old_keys
    ]
    if len(come) >= len(gone):  # A summary has fewer blocks than it replaces.
        return None
    quotes = _quotes(replies)
    for index, block in come:
        if type(block.value) is not str:
            continue
        if index < new.history_start:  # In the system prompt it must quote a reply, which did not just quote it.
            before = "".join(str(earlier.value) for earlier in old.blocks[old.tools_end : old.history_start])
            if any(quote in block.value and quote not in before for quote in quotes):
                return index
        elif _reads_as_summary(block, quotes) or (
            survivor is not None
            and all(likeness(earlier, block) < _SAME_TEXT for earlier in gone[:_BLOCKS_COMPARED])
            and are_tied()
        ):
            return index
    return None


def _reads_as_summary(block: Block, quotes: list[str]) -> bool:
    has_heading = compiled(_SAYS_SO).search(block.value[:_HEADING_REACH]) is not None
    return has_heading or any(quote in block.value for quote in quotes)


def _quotes(replies: Iterable[Block]) -> list[str]:
    texts = [block.value for block in replies if type(block.value) is str and len(block.value) >= _QUOTE]
    starts = ((text, int((len(text) - _QUOTE) * share)) for text in texts for share in _QUOTED_AT)
    return [text[start : start + _QUOTE] for text, start in starts]
