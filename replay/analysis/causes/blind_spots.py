"""What a log does not let us see, and the notes that say so."""

from replay.dialects.jsontext import Json, parse_or_none
from replay.dialects.prompt import Prompt

SORTED_BY_LOGGER = "the logger sorted the keys, so a change in their order cannot be seen"
DAMAGED = "part of the request was lost with a damaged line, so a change there cannot be seen"
PARTIAL = "the history starts on the server, in a call that was not logged, so a change in it cannot be seen"


def is_sorted(prompt: Prompt) -> bool:
    """No SDK sorts a whole request, so sorted keys at every level are a logger's work."""
    outline = prompt.body.outline()
    samples = [parse_or_none(piece) for items in prompt.body.holes.values() for piece in items.pieces()[:3]]
    return len(outline) > 2 and all(map(_keys_sorted, (outline, *samples)))


def _keys_sorted(node: Json, depth: int = 0) -> bool:
    children = node.values() if type(node) is dict else node if type(node) is list else ()
    in_order = type(node) is not dict or list(node) == sorted(node)
    return in_order and (depth > 8 or all(_keys_sorted(child, depth + 1) for child in children))
