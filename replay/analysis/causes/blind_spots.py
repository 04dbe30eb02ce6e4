"""What a log does not let us see, and the notes that say so."""

from replay.analysis.diffing.alignment import Change
from replay.analysis.diffing.sequences import common_prefix
from replay.analysis.pair import Pair
from replay.model import placeholders
from replay.model.jsontext import Json, parse_or_none
from replay.model.prompt import Prompt
from replay.regex import compiled

SORTED_BY_LOGGER = "the logger sorted the keys, so a change in their order cannot be seen"
DAMAGED = "part of the request was lost with a damaged line, so a change there cannot be seen"
PARTIAL = "the history starts on the server, in a call that was not logged, so a change in it cannot be seen"
LOGGED_TWICE = "the log holds this call twice"
OTHER_KEYS = (
    "the two calls were masked under different keys; with one REPLAY_KEY on every host, a change of {} would show"
)
NO_TIMES = "the log has no times, so expiry and concurrency cannot be seen"

_DENSEST_BYTES_PER_TOKEN, _SPARSEST_BYTES_PER_TOKEN = 2, 6
_STORED_PROMPTS = ("cachedContent", "prompt")
_ELLIPSIS = r"(?i)[^a-z]{0,12}(?:\.\.\.|…|truncated)[^\n]{0,60}\n?"


def other_keys_note(pair: Pair) -> str:
    return OTHER_KEYS.format(
        "any text, tool or API key" if pair.is_opaque else "a masked value or API key" if pair.other_keys else "API key"
    )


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


def _cut_size(pair: Pair, change: Change) -> int:
    """How much shorter a block became by cuts that end in an ellipsis. Negative if the old one had them."""
    total = 0
    for leaf, _ in pair.differences(change):
        if type(leaf.before) is not str or type(leaf.after) is not str:
            return 0
        short, long = sorted((leaf.before, leaf.after), key=len)
        kept = common_prefix(short, long)
        if kept < 20 or not compiled(_ELLIPSIS).fullmatch(short[len(short[:kept].rstrip(". ")) :]):
            return 0
        total += len(leaf.before) - len(leaf.after)
    return total


def holds_less_than_was_sent(pair: Pair) -> bool:
    pieces = (piece for items in pair.new.body.holes.values() for piece in items.pieces()[-200:])
    if any(placeholders.true_size(piece) != len(piece) and placeholders.HIDDEN_START not in piece for piece in pieces):
        return True
    child = pair.child
    # Attachments, hosted tools and stored prompts add tokens that no log shows.
    if child.held_from or pair.new.partial or child.reply.summed or any(map(child.call.request.get, _STORED_PROMPTS)):
        return False
    is_all_text = all(block.kind in ("text", "call", "result") for block in pair.new.blocks[pair.new.tools_end :])
    return bool(
        child.usage and is_all_text and child.usage.input > 2000 + pair.new.offsets[-1] / _DENSEST_BYTES_PER_TOKEN
    )


def is_sorted(prompt: Prompt) -> bool:
    """No SDK sorts a whole request, so sorted keys at every level are a logger's work."""
    outline = prompt.body.outline()
    samples = [parse_or_none(piece) for items in prompt.body.holes.values() for piece in items.pieces()[:3]]
    return len(outline) > 2 and all(map(_keys_sorted, (outline, *samples)))


def _keys_sorted(node: Json, depth: int = 0) -> bool:
    children = node.values() if type(node) is dict else node if type(node) is list else ()
    in_order = type(node) is not dict or list(node) == sorted(node)
    return in_order and (depth > 8 or all(_keys_sorted(child, depth + 1) for child in children))
