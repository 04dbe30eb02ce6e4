"""Signs that a logger changed a request on its way into the log, so that the program is not blamed for it."""

from collections.abc import Iterator

from replay.analysis.blind_spots import Note
from replay.analysis.diffing.alignment import Change
from replay.analysis.diffing.sequences import common_prefix
from replay.analysis.pair import Pair
from replay.model import placeholders
from replay.model.jsontext import Json, members, parse_or_none
from replay.model.prompt import Prompt
from replay.regex import compiled

_DENSEST_BYTES_PER_TOKEN, _SPARSEST_BYTES_PER_TOKEN = 2, 6
_PROVIDERS_OWN_TOKENS = 2000  # The most that a provider adds to a prompt, such as its instructions for tools.
_LEAST_KEPT = 20  # Characters. A text that keeps fewer was replaced, not cut.
_ELLIPSIS = r"(?i)[^a-z]{0,12}(?:\.\.\.|…|truncated)[^\n]{0,60}\n?"


def cut_by_logger(pair: Pair, changes: list[Change]) -> list[Change]:
    """Programs and loggers both cut a text and write "truncated". Only a program's cut lowers the tokens counted."""
    cuts = [(change, size) for change in changes if change.op == "edited" and (size := _cut_size(pair, change))]
    old, new = pair.parent.reply, pair.child.reply
    if not cuts or not old.usage or not new.usage or old.summed or new.summed:
        return []
    cut = sum(size for _, size in cuts if size > 0)
    grown = pair.new.offsets[-1] - pair.old.offsets[-1] + cut
    most_if_sent = max(grown, 0) / _DENSEST_BYTES_PER_TOKEN - cut / _SPARSEST_BYTES_PER_TOKEN
    sent_whole = new.usage.input - old.usage.input > most_if_sent and pair.parent.model == pair.child.model
    # No program brings back what it has cut.
    return [change for change, size in cuts if sent_whole or size < 0]


def what_may_hide_a_cause(pair: Pair) -> Iterator[Note]:
    """For a miss that nothing visible explains."""
    if _holds_less_than_was_sent(pair):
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


def _cut_size(pair: Pair, change: Change) -> int:
    """How much shorter a block became by cuts that end in an ellipsis. Negative if the old one had them."""
    total = 0
    for leaf, _ in pair.differences(change):
        if type(leaf.before) is not str or type(leaf.after) is not str:
            return 0
        short, long = sorted((leaf.before, leaf.after), key=len)
        kept = common_prefix(short, long)
        if kept < _LEAST_KEPT or not compiled(_ELLIPSIS).fullmatch(short[len(short[:kept].rstrip(". ")) :]):
            return 0
        total += len(leaf.before) - len(leaf.after)
    return total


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
    return is_all_text and child.usage.input > _PROVIDERS_OWN_TOKENS + new.offsets[-1] / _DENSEST_BYTES_PER_TOKEN
