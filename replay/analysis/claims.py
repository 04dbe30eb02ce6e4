"""What a call is owed by the cache."""

from msgspec import Struct

from replay.analysis.cache_model import (
    ESTIMATE_MARGIN,
    Entry,
    cached_end,
    entry_within,
    prompt_tokens,
    stored,
    tokens_in,
)
from replay.analysis.causes.edits import is_accidental
from replay.analysis.causes.markers import unmarked_share
from replay.analysis.causes.settings import changed_model, setting_changes
from replay.analysis.diffing.sequences import common_prefix
from replay.analysis.pair import Pair
from replay.diagnosis.results import Cause
from replay.model.blocks import STOCK_SIZE

_WORTH_ADVICE = 1024  # Tokens.


class Claim(Struct):
    entry: Entry
    """What it should have read."""
    shared_blocks: int | None = None
    """For a branch, how much of the parent's prompt it repeats, cached or not."""
    shared_tokens: int = 0
    advice: Cause | None = None


def claim_of(pair: Pair) -> Claim:
    return _continuation(pair) if pair.continues else _branch(pair)


def _continuation(pair: Pair) -> Claim:
    parent, child = pair.parent, pair.child
    entry = stored(parent, child)
    repeated = prompt_tokens(parent)
    if child.reply.usage and child.reply.usage.input < entry.tokens:  # It cannot lose more than it sent.
        entry = Entry(parent, child.reply.usage.input, entry.exact, entry.blocks)
    if pair.is_opaque:  # The parent may be another call of the same size.
        entry = Entry(parent, entry.tokens, False, entry.blocks)
    claim = Claim(entry, None, min(repeated, prompt_tokens(child)))
    unmarked = repeated - entry.tokens
    if entry.tokens and unmarked >= _WORTH_ADVICE and parent.breakpoints and pair.intact and not parent.reply.summed:
        still_unmarked = stored(child).tokens < repeated * 0.9 and cached_end(child) < len(pair.old.keys)
        claim.advice = unmarked_share(pair, len(pair.old.keys), unmarked) if still_unmarked else None
    return claim


def _branch(pair: Pair) -> Claim:
    parent, child = pair.parent, pair.child
    if changed_model(parent, child):
        return Claim(Entry(parent, 0, False, 0), 0)
    end, inside = _shared_start(pair)
    per_byte = tokens_in(parent, scale_of=child) / (pair.old.offsets[-1] or 1)
    shared = min(round((pair.old.offsets[end] + inside) * per_byte), prompt_tokens(child))
    enough = shared >= parent.rules.minimum_tokens * ESTIMATE_MARGIN
    if not parent.breakpoints:
        owed = (
            shared
            if enough and stored(parent, child).tokens and (parent.rules.reads_branches or not pair.same_head)
            else 0
        )
        return Claim(Entry(parent, owed, False, end), end, shared)
    claim = Claim(entry_within(parent, end, child), end, shared)
    unread = shared - max(claim.entry.tokens, (child.usage and child.usage.read) or 0)
    if enough and unread >= _WORTH_ADVICE and stored(parent, child).tokens:
        split = inside * per_byte >= _WORTH_ADVICE
        claim.advice = unmarked_share(pair, end, unread, inside_block=split)
        if not claim.entry.tokens and pair.common < min(end, pair.old.history_start):
            # A volatile value would spoil the shared part even with a marker, so it is a loss, not only advice.
            claim.entry, claim.advice.avoidable_tokens = Entry(parent, shared, False, end), 0
    return claim


def _shared_start(pair: Pair) -> tuple[int, int]:
    """How many of the parent's blocks a branch repeats, accidents aside, and how many characters of the next."""
    old, new = pair.old, pair.new
    meant = next((change for change in pair.head_changes if not is_accidental(pair, change)), None)
    if meant:
        end, new_end = meant.old, meant.new
    else:
        same = 0 if pair.is_opaque else common_prefix(old.keys[old.history_start :], new.keys[new.history_start :])
        turn = new.newest_turn - new.history_start
        if same > turn and new.offsets[-1] - new.offsets[new.newest_turn] < STOCK_SIZE:
            same = turn  # Another customer said "hi" too, which is no reason to expect it in the cache.
        end, new_end = old.history_start + same, new.history_start + same
    settings = (change.setting for change in setting_changes(pair.parent, pair.child))
    spoiled = min((old.section_start(setting.spoils) for setting in settings if setting.documented), default=None)
    if spoiled is not None and spoiled <= end:
        return spoiled, 0
    if end < len(old.keys) and new_end < len(new.keys) and not pair.is_opaque:
        before, after = old.blocks[end].value, new.blocks[new_end].value
        if type(before) is str and type(after) is str:
            return end, common_prefix(before, after)
    return end, 0
