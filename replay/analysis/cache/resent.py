"""How much of what a call did not read it paid for twice. Content that it no longer sends is not lost."""

from collections.abc import Iterator

from replay.analysis.blind_spots import Note
from replay.analysis.cache.entries import BYTES_PER_TOKEN, ESTIMATE_MARGIN, entry_within, tokens_in
from replay.analysis.cache.tolerances import DENSEST_BYTES_PER_TOKEN, PROVIDERS_OWN_TOKENS, SPARSEST_BYTES_PER_TOKEN
from replay.analysis.detection import Step
from replay.analysis.diffing.alignment import Change, common_size
from replay.analysis.diffing.readable import readable
from replay.analysis.diffing.sequences import common_ends
from replay.analysis.pair import Pair
from replay.model.blocks import Block
from replay.model.placeholders import hidden_in

_UNSIZED = ("media", "thinking")  # Their bytes say little about their tokens.
_UNSIZED_MARGIN = 3  # How many times more or fewer tokens such a block may have than its size suggests.
_LEAST_CUT = 256  # Tokens. Counts differ by less for other reasons, such as a template.
_SAMPLES, _SAMPLE_LENGTH = 64, 48  # So many characters in a row are hardly equal by chance.
_MOST_MEASURED = 60  # Edits in one call. Each takes time, and any further one is judged by its size alone.
_LOOKS_REMOVED = {Note.HISTORY_NOT_LOGGED, Note.DAMAGED}


def paid_twice(step: Step, read: int) -> int:
    """Of the expected tokens, those that the call sent again and that lie beyond the first `read`."""
    pair, unread = step.pair, max(step.expected.tokens - read, 0)
    if not step.continues or step.changes_format or pair.is_opaque or _LOOKS_REMOVED.intersection(step.changes.notes):
        return unread
    end = step.expected.end
    gone = {index: size for index, size in _gone(step) if size and index < end}
    if not gone:
        return min(unread, _left_by_server(step) - read) if pair.intact else unread
    old, left = pair.old, step.left_tokens or step.expected.tokens
    start = _where_reading_stopped(step, read, min(gone))
    gone_size = sum(gone.values())
    kept_size = max(old.offsets[end] - start - gone_size, 0)
    gone_tokens = (left - read) * gone_size / (gone_size + kept_size)
    if any(old.blocks[index].kind in _UNSIZED or _holds_media(old.blocks[index]) for index in gone):
        # Measure the text that stayed instead, at the rate of the text that was read.
        is_rate_known = read * DENSEST_BYTES_PER_TOKEN <= start <= read * SPARSEST_BYTES_PER_TOKEN and read
        kept_tokens = kept_size * (read / start if is_rate_known else 1 / BYTES_PER_TOKEN)
        gone_tokens = min(max(left - read - kept_tokens, gone_tokens / _UNSIZED_MARGIN), gone_tokens * _UNSIZED_MARGIN)
        gone_tokens = gone_tokens if kept_size else left - read
    else:
        gone_tokens = min(gone_tokens, gone_size + _allowance(step))  # No token is shorter than a byte.
    return max(min(round(left - read - gone_tokens), unread), 0)


def _gone(step: Step) -> Iterator[tuple[int, int]]:
    """The parent's blocks that left wholly or in part, each with the size of what left."""
    pair, old = step.pair, step.pair.old
    changes = pair.head_changes if step.summary is not None else pair.head_changes + pair.history_changes
    for count, change in enumerate(each for each in changes if each.op in ("removed", "edited")):
        block = old.blocks[change.old]
        if change.op == "removed":
            yield change.old, 0 if block.key in pair.new_keys else block.size
        elif Note.CUT_BY_LOGGER in step.changes.notes and change not in {edit.change for edit in step.changes.edits}:
            continue  # Only the log lacks what went.
        elif count < _MOST_MEASURED:
            yield change.old, block.size - _kept_size(pair, change)
        else:
            yield change.old, max(block.size - pair.new.blocks[change.new].size, 0)
    if step.summary is not None:  # Nothing behind a summary can be read, so turns that it spares are its price.
        start = old.history_start if step.parent.breakpoints else pair.common
        yield from ((index, block.size) for index, block in old.blocks_from(start))


def _kept_size(pair: Pair, change: Change) -> int:
    """How much of an edited block is still there. A value that is only spelled or ordered anew has stayed."""
    before, after = pair.old.blocks[change.old], pair.new.blocks[change.new]
    if all(difference.nature != "edit" for _, difference in pair.differences(change)):
        return before.size
    smaller, larger = sorted((before, after), key=lambda block: block.size)
    part, whole = readable(smaller.value), readable(larger.value)
    if any(type(leaf.before) is str and hidden_in(leaf.before) for leaf, _ in pair.differences(change)):
        return smaller.size
    return 0 if before.kind == "media" else round(smaller.size * _share_within(part, whole))


def _share_within(part: str, whole: str) -> float:
    """Roughly how much of one text is in another."""
    start, end = common_ends(part, whole)
    middle, other = part[start : len(part) - end], whole[start : len(whole) - end]
    starts = range(0, len(middle) - _SAMPLE_LENGTH + 1, max(len(middle) // _SAMPLES, _SAMPLE_LENGTH))
    found = sum(middle[at : at + _SAMPLE_LENGTH] in other for at in starts)
    return (start + end + len(middle) * found / (len(starts) or 1)) / (len(part) or 1)


def _holds_media(block: Block) -> bool:
    return block.kind == "result" and "‹" in readable(block.value)


def _where_reading_stopped(step: Step, read: int, first_gone: int) -> int:
    """As an offset in the parent's prompt: where the rules say, if the count fits that, or else by the count."""
    parent, child, old, new = step.parent, step.child, step.pair.old, step.pair.new
    blocks = min(step.pair.common, first_gone)
    if parent.breakpoints:
        offset = old.offsets[entry_within(parent, blocks, child).end]
    else:
        is_inside = blocks == step.pair.common < len(new.keys)
        offset = old.offsets[blocks] + (common_size(old.blocks[blocks], new.blocks[blocks]) if is_inside else 0)
    rates = tokens_in(parent, scale_of=child) / old.offsets[-1], tokens_in(child) / (new.offsets[-1] or 1)
    ends = (old.offsets[marker.end] for marker in parent.markers)
    is_first_entry = parent.breakpoints and read and min(ends, default=0) >= offset
    least = 0 if is_first_entry else offset * min(rates) / ESTIMATE_MARGIN - _allowance(step)
    if least <= read <= offset * max(rates) * ESTIMATE_MARGIN + PROVIDERS_OWN_TOKENS:
        return offset
    return min(round(read / rates[0]), max(offset, old.offsets[first_gone])) if rates[0] else 0


def _allowance(step: Step) -> int:
    return 0 if step.parent.breakpoints else step.child.server.step_tokens


def is_cut_by_server(step: Step) -> bool:
    """For a prompt that only grew: whether its count grew by less than the new text can have."""
    parent, child = step.parent, step.child
    if not parent.usage or not child.usage or parent.reply.summed or child.reply.summed or step.expected.has_reply:
        return False
    if (parent.reply.model, parent.reply.upstream) != (child.reply.model, child.reply.upstream):
        return False  # Each counts in its own way.
    return child.usage.input - parent.usage.input < _added_size(step) / SPARSEST_BYTES_PER_TOKEN - _LEAST_CUT


def _left_by_server(step: Step) -> int:
    """How many tokens the parent's prompt has in this call."""
    if step.child.usage is None or not is_cut_by_server(step):
        return step.expected.tokens
    return max(step.child.usage.input - round(_added_size(step) / BYTES_PER_TOKEN), step.read_tokens)


def _added_size(step: Step) -> int:
    added = (block for _, block in step.pair.new.blocks_from(step.pair.new_turn))
    return sum(block.size for block in added if block.kind in ("text", "call", "result") and not _holds_media(block))
