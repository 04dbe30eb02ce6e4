"""Where a change strikes, and what to call the place."""

from bisect import bisect_right

from xxhash import xxh32_intdigest

from replay.analysis.diffing.alignment import Change
from replay.analysis.pair import Pair
from replay.diagnosis.results import Cause, Excerpt
from replay.model.blocks import Block
from replay.model.jsontext import dumps
from replay.model.prompt import Prompt

_NOUNS = {"call": "tool call", "result": "tool result", "media": "attachment", "thinking": "reasoning block"}


def variant_of(*what: object) -> int:
    return xxh32_intdigest(dumps(what)) or 1


def position(prompt: Prompt, block: int, characters: int = 0) -> float:
    block = min(block, len(prompt.keys))
    return min((prompt.offsets[block] + characters) / (prompt.offsets[-1] or 1), 1.0)


def block_at(prompt: Prompt, position: float) -> int:
    """The block in which a cause strikes."""
    return bisect_right(prompt.offsets, position * prompt.offsets[-1] + 0.5) - 1


def strikes_at(change: Change) -> int:
    return min(change.old, change.new) if change.op == "moved" else change.old


def cause_at(pair: Pair, change: Change, code: str, summary: str, fix: str, excerpt: Excerpt | None = None) -> Cause:
    path = change.path(pair.old, pair.new)
    at = position(pair.old, strikes_at(change))
    return Cause(code, path, summary, fix, excerpt=excerpt, position=at, place=_general(pair, change, path))


def noun_for(block: Block) -> str:
    return _NOUNS.get(block.kind) or f"{block.role or 'content'} {'text' if block.kind == 'text' else 'block'}"


def moving_text_advice(pair: Pair) -> str:
    return "after the last cache marker" if pair.child.breakpoints else "to the end of the newest message"


def _general(pair: Pair, change: Change, path: str) -> str:
    """A place that stays the same while a conversation grows and its indexes shift."""
    block = change.block(pair.old, pair.new)
    if block.kind == "tool":
        return f"tool {block.name}"
    return path if change.new < pair.new.history_start else f"{block.role} {block.kind}"
