"""Two calls side by side, and one call's prefix to scale: the data behind every diff and picture."""

import re
from itertools import islice
from typing import Literal

from msgspec import Struct

from replay.analysis import cache_model
from replay.analysis.causes.places import position
from replay.analysis.causes.settings import setting_changes
from replay.analysis.diffing.alignment import Change, align_history
from replay.analysis.diffing.leaves import leaves, readable
from replay.analysis.pair import Pair
from replay.analysis.stages import JudgedCall
from replay.model import placeholders
from replay.model.blocks import Block
from replay.model.jsontext import Json, as_text, dig, parse_or_none
from replay.wording import brief

_MAX_LEAVES = 200


class Hunk(Struct, omit_defaults=True):
    op: Literal["edited", "added", "removed", "moved", "new"]
    """`new` is the newest turn, which no cache could have held."""
    path: str
    title: str
    before: str = ""
    after: str = ""
    equal_blocks: int = 0
    """How many equal blocks lie between the hunk before and this one."""
    first_line: int = 1
    """Where `before` and `after` start, if they were cut from longer texts."""


class Comparison(Struct):
    before: str | None
    after: str
    hunks: list[Hunk]
    equal_blocks: int = 0
    """After the last hunk."""


class Picture(Struct):
    """Places in a prompt, as shares of its size from 0 to 1."""

    tools_end: float
    system_end: float
    markers: list[float]
    read: float | None
    first_change: float | None


def compare(old: JudgedCall | None, new: JudgedCall) -> Comparison:
    if old is None:
        return Comparison(None, new.report.id, _new_blocks(new, new.prompt.history_start, 0))
    pair = Pair(old, new)
    hunks = [Hunk("edited", "model", "model", old.model, new.model)] if old.model != new.model else []
    for setting in setting_changes(old, new):
        before, after = ("" if value is None else readable(value) for value in (setting.before, setting.after))
        hunks.append(Hunk("edited", setting.path, "setting", before, after))
    for name in ("prompt_cache_key", "cache_salt"):
        before, after = (as_text(node.call.request.get(name)) for node in (old, new))
        hunks += (
            [Hunk("edited", name, "setting", before, after)] if not placeholders.may_be_equal(before, after) else []
        )
    end = pair.new_turn if new.parent is old or pair.same_history else len(pair.new.keys)
    done = 0
    for change in (*pair.head_changes, *align_history(pair.old, pair.new, end)):
        found = _hunks(pair, change)
        found[0].equal_blocks = max(change.new - done, 0)
        done = max(done, change.new + (change.op != "removed"))
        hunks += found
    if tail := _new_blocks(new, end, max(end - done, 0)):
        return Comparison(old.report.id, new.report.id, hunks + tail)
    return Comparison(old.report.id, new.report.id, hunks, max(end - done, 0))


def picture(node: JudgedCall) -> Picture:
    prompt, usage = node.prompt, node.usage
    first_change = None
    if node.parent and not node.intact:
        pair = Pair(node.parent, node)
        offset = next((cause.offset for cause in node.report.causes if cause.code != "reply-altered"), None)
        first_change = position(prompt, pair.common, offset or 0)
    marked = cache_model.markers(node) if node.breakpoints else prompt.markers
    return Picture(
        position(prompt, prompt.tools_end),
        position(prompt, prompt.history_start),
        [position(prompt, marker.end) for marker in marked],
        min((usage.read or 0) / usage.input, 1.0) if usage else None,
        first_change,
    )


def on_one_path(first: str, second: str) -> bool:
    """Whether one place in a request lies within the other."""
    return first.startswith(second) or second.startswith(first)


def title_of(block: Block) -> str:
    match block.kind:
        case "tool":
            return f"tool {brief(block.name)}"
        case "call":
            return f"call to {brief(block.name)}"
        case "result":
            return "tool result"
        case "thinking":
            return "reasoning"
        case "text":
            return f"{brief(block.role)} text"
    return f"{brief(block.role)} {brief(block.name) or block.kind}".strip()


def _hunks(pair: Pair, change: Change) -> list[Hunk]:
    block, path = change.block(pair.old, pair.new), change.path(pair.old, pair.new)
    title = title_of(block)
    if change.op == "moved":
        return [Hunk("moved", path, f"{title}, moved from {pair.old.path(change.old)}")]
    if change.op == "added":
        return [Hunk("added", path, title, after=_text_of(block))]
    if change.op == "removed":
        return [Hunk("removed", path, title, before=_text_of(block))]
    before = pair.old.blocks[change.old]
    found = []
    for leaf in islice(leaves(before.value, block.value), _MAX_LEAVES):
        about = f"{title}, order of keys" if leaf.kind == "key-order" else title
        found.append(Hunk("edited", pair.new.path(change.new, leaf.path), about, *_unfolded(*leaf.texts())))
    return found or [Hunk("edited", path, "role", before.role, block.role)]


def _unfolded(before: str, after: str) -> tuple[str, str]:
    """Long JSON inside a string is easier to compare indented, unless its spacing is the change."""
    if len(before) > 200 and before[0] in "{[" and "\n" not in before:
        old, new = parse_or_none(before), parse_or_none(after)
        if old is not None and new is not None and readable(old) != readable(new):
            return readable(old), readable(new)
    return before, after


def _new_blocks(node: JudgedCall, start: int, equal_blocks: int) -> list[Hunk]:
    prompt = node.prompt
    hunks = [
        Hunk("new", prompt.path(i), title_of(block), after=_text_of(block)) for i, block in prompt.blocks_from(start)
    ]
    if hunks:
        hunks[0].equal_blocks = equal_blocks
    return hunks


def _text_of(block: Block) -> str:
    """A result or a call is mostly envelope, so show what it carries."""
    carried: Json = None
    if block.kind in ("result", "call"):
        paths = ("content", "output", "input", "arguments", "function.arguments")
        carried = next((found for path in paths if (found := dig(block.value, path)) is not None), None)
    shown = block.value if carried is None else carried
    if type(shown) is str:
        return readable(shown)
    return re.sub(r"\\.", lambda escape: "\n      " if escape[0] == "\\n" else escape[0], readable(shown))
