"""Signs that a logger changed a request on its way into the log, so that the program is not blamed for it."""

from collections.abc import Iterator
from typing import Literal

from replay.analysis.blind_spots import Note
from replay.analysis.cache.entries import ESTIMATE_MARGIN
from replay.analysis.cache.tolerances import DENSEST_BYTES_PER_TOKEN, PROVIDERS_OWN_TOKENS, SPARSEST_BYTES_PER_TOKEN
from replay.analysis.diffing.alignment import Change
from replay.analysis.diffing.cuts import Cut, cut_between
from replay.analysis.pair import Pair
from replay.model import placeholders
from replay.model.call import IMPORT_MARK, Call, Visible
from replay.model.jsontext import Json, members, parse_or_none
from replay.model.location import JsonPath
from replay.model.prompt import Prompt

Cutter = Literal["logger", "program", "unknown"]
Cuts = dict[tuple[Change, JsonPath], tuple[Cut, Cutter]]


def cuts_in(pair: Pair, changes: list[Change]) -> Cuts:
    """By block and place in it, the texts that differ only in what was cut from them, and who did that.

    Programs and loggers both cut a text and write "truncated". Only a program's cut lowers the tokens counted.
    """
    cuts = {
        (change, leaf.path): cut
        for change in changes
        if change.op == "edited"
        for leaf, difference in pair.differences(change)
        if difference.volatile_kind != "time" and type(leaf.before) is str and type(leaf.after) is str
        if (cut := cut_between(leaf.before, leaf.after))
    }
    if not cuts:
        return {}
    shortened = {change for (change, _), cut in cuts.items() if cut.shortened > 0}
    gone = sum(max(pair.old.blocks[each.old].size - pair.new.blocks[each.new].size, 0) for each in shortened)
    return {place: (cut, _cutter(pair, place[0], cut, gone)) for place, cut in cuts.items()}


def _cutter(pair: Pair, change: Change, cut: Cut, gone: int) -> Cutter:
    if cut.is_loggers:
        return "logger"
    if _is_as_sent(pair.parent.call) and _is_as_sent(pair.child.call):
        return "program"
    # No program brings back what it has cut, and no provider takes a remark for an attachment.
    if cut.shortened < 0 or pair.new.blocks[change.new].kind == "media":
        return "logger"
    old, new = pair.parent.reply, pair.child.reply
    if cut.new and not cut.shortened:  # Only the mark's number changed. Was the text that it stands for counted?
        fewest_if_sent = (pair.new.offsets[-1] + cut.new.characters) / SPARSEST_BYTES_PER_TOKEN
        return "program" if new.usage and new.usage.input < fewest_if_sent else "unknown"
    if not old.usage or not new.usage:
        return "program"  # The verdict is only a prediction from what the log shows.
    if old.summed or new.summed or pair.parent.model != pair.child.model:
        return "unknown"
    return _cutter_by_growth(pair, gone, old.usage.input, new.usage.input)


def _cutter_by_growth(pair: Pair, gone: int, old_tokens: int, new_tokens: int) -> Cutter:
    """The log lacks `gone` bytes that it had for the parent. Do the provider's counts lack them too?"""
    grown, tokens = pair.new.offsets[-1] - pair.old.offsets[-1] + gone, new_tokens - old_tokens
    if tokens > max(grown, 0) / DENSEST_BYTES_PER_TOKEN - gone / SPARSEST_BYTES_PER_TOKEN:
        return "logger"
    if tokens < grown / (SPARSEST_BYTES_PER_TOKEN if grown > 0 else DENSEST_BYTES_PER_TOKEN):
        return "program"
    # Between those bounds, the parent's own rate tells, but only if the cut is well beyond that rate's error.
    if_whole, if_cut = (size * old_tokens / (pair.old.offsets[-1] or 1) for size in (grown, grown - gone))
    return "logger" if tokens >= if_whole / ESTIMATE_MARGIN > if_cut * ESTIMATE_MARGIN else "unknown"


def _is_as_sent(call: Call) -> bool:
    """Whether no logger can have changed it, as when our own hook or proxy recorded it."""
    return bool(call.uid) and IMPORT_MARK not in call.uid and Visible.WIRE_FORM in call.visible


def what_may_hide_a_cause(pair: Pair) -> Iterator[Note]:
    """For a miss that nothing visible explains."""
    if not _is_as_sent(pair.child.call) and _holds_less_than_was_sent(pair):
        yield Note.CUT_BY_LOGGER
    if pair.new.tools_end and is_sorted(pair.new):
        yield Note.SORTED_BY_LOGGER
    if pair.gap is None:
        yield Note.NO_TIMES


def is_sorted(prompt: Prompt) -> bool:
    """No SDK sorts a whole request, so sorted keys at every level are a logger's work."""
    outline = prompt.body.outline()
    samples = [parse_or_none(piece) for items in prompt.body.holes.values() for piece in items.pieces()[:3]]
    return all(map(_keys_sorted, (outline, *samples)))


def _keys_sorted(value: Json, depth: int = 0) -> bool:
    in_order = type(value) is not dict or list(value) == sorted(value)
    return in_order and (depth > 8 or all(_keys_sorted(child, depth + 1) for child in members(value)))


def _holds_less_than_was_sent(pair: Pair) -> bool:
    child, new = pair.child, pair.new
    pieces = (piece for items in new.body.holes.values() for piece in items.pieces()[-200:])
    if any(placeholders.true_size(piece) != len(piece) and placeholders.HIDDEN_START not in piece for piece in pieces):
        return True
    # Attachments, hosted tools and whatever the server stores add tokens that no log shows.
    is_stored = child.held_from or new.partial or child.options.names_stored_cache or child.options.names_stored_prompt
    if is_stored or child.reply.summed or child.usage is None:
        return False
    is_all_text = all(block.kind in ("text", "call", "result") for block in new.blocks[new.tools_end :])
    return is_all_text and child.usage.input > PROVIDERS_OWN_TOKENS + new.offsets[-1] / DENSEST_BYTES_PER_TOKEN
