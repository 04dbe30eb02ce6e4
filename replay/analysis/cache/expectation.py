"""What a call should have read from the cache, given its parent."""

from itertools import filterfalse

from msgspec import Struct
from msgspec.structs import replace

from replay.analysis.cache.entries import (
    Entry,
    entry_within,
    is_surely_cacheable,
    prompt_tokens,
    stored,
    stored_with_reply,
    tokens_in,
)
from replay.analysis.cache.rules import ignored_tokens
from replay.analysis.cache.tolerances import ROUNDING_TOKENS
from replay.analysis.diffing.sequences import common_prefix
from replay.analysis.diffing.settings import changed_model, first_spoiled_block
from replay.analysis.pair import Pair
from replay.analysis.stages import LinkedCall
from replay.model.blocks import STOCK_SIZE

WORTH_ADVICE_TOKENS = 1024
"""Below this a marker saves next to nothing, and most providers would not honour it."""
_CAUGHT_UP = 0.9  # A child that caches this share of its parent's prompt has moved its marker on, if a turn late.


class Unmarked(Struct, frozen=True):
    """A repeated prefix that is not cached, since no marker ends it."""

    end: int
    avoidable_tokens: int
    ends_inside_block: bool = False


class Expectation(Struct, frozen=True):
    entry: Entry
    """What it should have read."""
    shared_tokens: int = 0
    """How much of the parent's prompt it sends again, cached or not."""
    shared_blocks: int | None = None
    """The same in blocks, for a branch."""
    unmarked: Unmarked | None = None
    left_tokens: int = 0
    """All that the parent left, which is more than `entry` if the child is shorter."""


def of_continuation(pair: Pair, child: LinkedCall) -> Expectation:
    """The next turn of a conversation should read all that its parent left."""
    parent = pair.parent
    left, repeated, blocks = _left_for(pair, child), prompt_tokens(parent), len(pair.old.keys)
    tokens = min(left.tokens, child.reply.usage.input) if child.reply.usage else left.tokens  # At most what it sent.
    # Where only sizes can be compared, the parent may be another call of the same size.
    entry = Entry(parent, tokens, left.exact and not pair.is_opaque, left.blocks, left.has_reply)
    is_unmarked = (  # The parent cached only a start of what is repeated, and the child does no better.
        repeated - tokens >= WORTH_ADVICE_TOKENS
        and tokens > 0
        and parent.breakpoints
        and pair.intact
        and not (parent.reply.summed or left.has_reply)
        and stored(child).tokens < max(repeated * _CAUGHT_UP, tokens + ROUNDING_TOKENS)
        and child.cached_end < blocks
    )
    unmarked = Unmarked(blocks, repeated - tokens) if is_unmarked else None
    return Expectation(entry, min(repeated, prompt_tokens(child)), unmarked=unmarked, left_tokens=left.tokens)


def _left_for(pair: Pair, child: LinkedCall) -> Entry:
    """What the parent left for this child, or would have left had its last marker been honoured."""
    parent = pair.parent
    if (longer := stored_with_reply(parent, child)) and _carries_servers_blocks(pair):
        return longer
    left = stored(parent, child)
    ignored = ignored_tokens(parent) if parent.breakpoints and child.breakpoints else 0
    return replace(left, tokens=left.tokens + ignored) if ignored and child.read_tokens <= left.tokens else left


def _carries_servers_blocks(pair: Pair) -> bool:
    """Whether the child sends back the last of what the server's own passes put into the reply."""
    made = [block for block in pair.reply if block.kind in ("other", "compaction")]
    return bool(made) and any(block.name == made[-1].name for _, block in pair.new.blocks_from(pair.new_turn))


def of_branch(pair: Pair, child: LinkedCall) -> Expectation:
    """Another conversation should read the start that it shares, or would share but for a volatile value or order."""
    parent = pair.parent
    if changed_model(parent, child):
        return Expectation(Entry(parent, 0, False, 0), 0, 0)
    end, inside = _shared_start(pair)
    per_byte = tokens_in(parent, scale_of=child) / (pair.old.offsets[-1] or 1)
    shared = min(round((pair.old.offsets[end] + inside) * per_byte), prompt_tokens(child))
    is_cached = is_surely_cacheable(parent, shared) and stored(parent, child).tokens > 0
    if not parent.breakpoints:
        is_readable = is_cached and (parent.rules.reads_branches or not pair.same_head)
        return Expectation(Entry(parent, shared if is_readable else 0, False, end), shared, end)
    entry, unmarked = entry_within(parent, end, child), None
    if is_cached and (unread := shared - max(entry.tokens, child.read_tokens)) >= WORTH_ADVICE_TOKENS:
        ends_inside = inside * per_byte >= WORTH_ADVICE_TOKENS
        needs_marker = ends_inside or entry.end < end  # A marked prefix near the minimum can be estimated at 0 tokens.
        if not entry.tokens and pair.common < min(end, pair.old.history_start):
            # A volatile value would spoil the shared part even with a marker, so it is a loss, not only advice.
            entry, unread = Entry(parent, shared, False, end), 0
        unmarked = Unmarked(end, unread, ends_inside_block=ends_inside) if needs_marker else None
    return Expectation(entry, shared, end, unmarked)


def _shared_start(pair: Pair) -> tuple[int, int]:
    """How many of the parent's blocks a branch repeats, accidents aside, and how many characters of the next."""
    old, new = pair.old, pair.new
    if not pair.same_head and (deliberate := next(filterfalse(pair.is_accident, pair.head_changes), None)):
        end, new_end = deliberate.old, deliberate.new
    else:
        same = 0 if pair.is_opaque else common_prefix(old.keys[old.history_start :], new.keys[new.history_start :])
        turn = new.newest_turn - new.history_start
        if same > turn and new.offsets[-1] - new.offsets[new.newest_turn] < STOCK_SIZE:
            same = turn  # Another customer said "hi" too, which is no reason to expect it in the cache.
        end, new_end = old.history_start + same, new.history_start + same
    if (spoiled := first_spoiled_block(pair.parent, pair.child)) is not None and spoiled <= end:
        return spoiled, 0
    if end < len(old.keys) and new_end < len(new.keys) and not pair.is_opaque:
        before, after = old.blocks[end].value, new.blocks[new_end].value
        if type(before) is str and type(after) is str:
            return end, common_prefix(before, after)
    return end, 0
