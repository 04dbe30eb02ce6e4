"""Two calls side by side, and one call's prefix to scale: the data behind every diff and picture."""

import re
from collections.abc import Iterator
from itertools import islice, zip_longest
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from replay.analysis.diffing.alignment import Change, align_history
from replay.analysis.diffing.leaves import leaves
from replay.analysis.diffing.readable import readable
from replay.analysis.diffing.settings import setting_changes
from replay.analysis.pair import Pair
from replay.analysis.stages import JudgedCall
from replay.diagnosis.notes import without_request
from replay.model import placeholders
from replay.model.blocks import Block
from replay.model.jsontext import Json, as_text, dig, parse_or_none
from replay.model.location import path_text
from replay.model.lookup import CacheLookup
from replay.model.prompt import Prompt
from replay.providers.common.scopes import SCOPE_FIELDS
from replay.wording import brief

_MAX_LEAVES = 200


class Hunk(Struct, frozen=True, omit_defaults=True):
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


class Comparison(Struct, frozen=True):
    before: str | None
    after: str
    hunks: list[Hunk]
    equal_blocks: int = 0
    """After the last hunk."""
    unseen: str = ""
    """Why nothing can be compared."""


class Picture(Struct, frozen=True):
    """Places in a prompt, as shares of its size from 0 to 1."""

    tools_end: float
    system_end: float
    markers: list[float]
    read: float | None
    first_change: float | None
    has_sections: bool = True
    blames_change: bool = True
    """Otherwise the two prompts only part there, as a question does from a warm-up's."""


def compare(old: JudgedCall | None, new: JudgedCall, *, is_parent: bool = False) -> Comparison:
    if blind := next((each.call for each in (new, old) if each and each.call.lacks_request), None):
        return Comparison(old.id if old else None, new.id, [], unseen=f"There is no diff: {without_request(blind)}.")
    if old is None:
        return Comparison(None, new.id, _new_blocks(new.prompt, new.prompt.history_start, 0))
    pair = Pair(old, new)
    hunks = [Hunk("edited", "model", "model", old.model, new.model)] if old.model != new.model else []
    for change in setting_changes(old, new):
        before, after = ("" if value is None else readable(value) for value in (change.before, change.after))
        hunks.append(Hunk("edited", path_text(change.setting.path), "setting", before, after))
    for name in reversed(SCOPE_FIELDS):
        before, after = (as_text(each.call.request.get(name)) for each in (old, new))
        hunks += [] if placeholders.may_be_equal(before, after) else [Hunk("edited", name, "setting", before, after)]
    end, done = pair.new_turn if is_parent or pair.same_history else len(pair.new.keys), 0
    for edit in (*pair.head_changes, *align_history(pair.old, pair.new, end)):
        first, *others = _hunks(pair, edit)
        hunks += [replace(first, equal_blocks=max(edit.new - done, 0)), *others]
        done = max(done, edit.new + (edit.op != "removed"))
    tail = _new_blocks(new.prompt, end, max(end - done, 0))
    return Comparison(old.id, new.id, hunks + tail, 0 if tail else max(end - done, 0))


def key_parts(lookup: CacheLookup) -> list[Hunk]:
    """A key of the response cache, as if all of it were new: the model's settings, and then each message."""
    parts = [Hunk("new", "llm_string", "model text", after=as_text(lookup.request.get("llm_string")))]
    for index, message in enumerate(map(parse_or_none, lookup.messages())):
        title = f"{brief(as_text(dig(message, 'type')))} message"
        parts.append(Hunk("new", f"messages[{index}]", title, after=readable(message)))
    return parts


def key_changes(old: CacheLookup, new: CacheLookup) -> Iterator[Hunk]:
    for before, after in zip_longest(key_parts(old), key_parts(new)):
        if after is None:
            yield Hunk("removed", before.path, before.title, before=before.after)
        elif before is None:
            yield replace(after, op="added")
        elif before != after:
            yield replace(after, op="edited", before=before.after)


def picture(judged: JudgedCall | None) -> Picture:
    """It is empty for a look-up in the response cache, which has no prompt."""
    if judged is None:
        return Picture(tools_end=0, system_end=0, markers=[], read=None, first_change=None)
    prompt, usage, causes = judged.prompt, judged.usage, judged.judgement.causes
    read = min(judged.read_tokens / usage.input, 1.0) if usage else None
    if judged.call.lacks_request:
        return Picture(tools_end=0, system_end=0, markers=[], read=read, first_change=None, has_sections=False)
    first_change = prompt.position(judged.common, (causes and causes[0].location.offset) or 0)
    return Picture(
        tools_end=prompt.position(prompt.tools_end).share,
        system_end=prompt.position(prompt.history_start).share,
        markers=[
            prompt.position(each.end).share for each in (judged.markers if judged.breakpoints else prompt.markers)
        ],
        read=read,
        first_change=first_change.share if judged.link and not judged.intact else None,
        blames_change=any(cause.kind.is_edit for cause in causes),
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
    block, path = change.block(pair.old, pair.new), path_text(change.path(pair.old, pair.new))
    title = title_of(block)
    if change.op == "moved":
        return [Hunk("moved", path, f"{title}, moved from {path_text(pair.old.path(change.old))}")]
    if change.op == "added":
        return [Hunk("added", path, title, after=_text_of(block))]
    if change.op == "removed":
        return [Hunk("removed", path, title, before=_text_of(block))]
    before = pair.old.blocks[change.old]
    found = []
    for leaf in islice(leaves(before.value, block.value), _MAX_LEAVES):
        about = f"{title}, order of keys" if leaf.kind == "key-order" else title
        found.append(Hunk("edited", path_text(pair.new.path(change.new, leaf.path)), about, *_unfolded(*leaf.texts())))
    return found or [Hunk("edited", path, "role", before.role, block.role)]


def _unfolded(before: str, after: str) -> tuple[str, str]:
    """Long JSON inside a string is easier to compare indented, unless its spacing is the change."""
    if len(before) > 200 and before[0] in "{[" and "\n" not in before:
        old, new = parse_or_none(before), parse_or_none(after)
        if old is not None and new is not None and readable(old) != readable(new):
            return readable(old), readable(new)
    return before, after


def _new_blocks(prompt: Prompt, start: int, equal_blocks: int) -> list[Hunk]:
    return [
        Hunk(
            "new",
            path_text(prompt.path(i)),
            title_of(block),
            after=_text_of(block),
            equal_blocks=0 if n else equal_blocks,
        )
        for n, (i, block) in enumerate(prompt.blocks_from(start))
    ]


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
