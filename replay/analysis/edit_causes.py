"""Causes that are a change to the prompt's blocks."""

import re
from collections import Counter
from collections.abc import Iterator

from replay.analysis.alignment import Change
from replay.analysis.leaves import Leaf, readable
from replay.analysis.pair import Pair
from replay.analysis.results import Cause, Excerpt
from replay.analysis.texts import Difference, excerpt_of
from replay.analysis.wording import brief, counted, listed, with_article
from replay.dialects.blocks import Block
from replay.dialects.jsontext import Json, loads
from replay.dialects.marks import LOST_TEXT
from replay.dialects.prompt import Prompt

SORTED_BY_LOGGER = "the logger sorted the keys, so a change in their order cannot be seen"
DAMAGED = "part of the request was lost with a damaged line, so a change there cannot be seen"
PARTIAL = "the history starts on the server, in a call that was not logged, so a change in it cannot be seen"

_MAX_EDITS_EXAMINED = 60
_MAX_ALIKE = 5
_NOUNS = {"call": "tool call", "result": "tool result", "media": "attachment", "thinking": "reasoning block"}


def edit_causes(pair: Pair, end: int, notes: list[str]) -> list[Cause]:
    """Every change to the parent's first `end` blocks, in render order. What cannot be seen goes to `notes`."""
    changes = list(pair.head_changes)
    if pair.old.partial != pair.new.partial and not pair.same_history:
        notes.append(PARTIAL)
    elif pair.continues and pair.summary is None:
        changes += pair.history_changes
    if pair.old.body.damaged or pair.new.body.damaged:
        notes.append(DAMAGED)
        changes = [c for c in changes if c.op == "edited" and all(block.value != LOST_TEXT for block in _both(pair, c))]
    changes = [change for change in changes if _strikes_at(change) < end]
    found = [*_tool_list_causes(pair, changes), *_thinking_causes(pair, changes), *_block_list_causes(pair, changes)]
    for change in [change for change in changes if change.op == "edited"][:_MAX_EDITS_EXAMINED]:
        found += _block_edit_causes(pair, change, notes)
    if pair.summary is not None:
        found.append(compaction_cause(pair, pair.summary))
    return _without_repeats(sorted(found, key=lambda cause: cause.position))


def is_accidental(pair: Pair, change: Change) -> bool:
    """A change of order or of a volatile value, which nobody means to make."""
    if change.op != "edited":
        return change.op == "moved"
    return all(difference.nature != "edit" for _, difference in pair.differences(change))


def position(prompt: Prompt, block: int, characters: int = 0) -> float:
    block = min(block, len(prompt.keys))
    return min((prompt.offsets[block] + characters) / (prompt.offsets[-1] or 1), 1.0)


def moving_text_advice(pair: Pair) -> str:
    return "after the last cache marker" if pair.child.breakpoints else "to the end of the newest message"


def _both(pair: Pair, change: Change) -> tuple[Block, Block]:
    return pair.old.blocks[change.old], pair.new.blocks[change.new]


def _strikes_at(change: Change) -> int:
    return min(change.old, change.new) if change.op == "moved" else change.old


def _cause(pair: Pair, change: Change, code: str, summary: str, fix: str, excerpt: Excerpt | None = None) -> Cause:
    path = change.path(pair.old, pair.new)
    at = position(pair.old, _strikes_at(change))
    return Cause(code, path, summary, fix, excerpt=excerpt, position=at, place=_general(pair, change, path))


def _general(pair: Pair, change: Change, path: str) -> str:
    """A place that stays the same while a conversation grows and its indexes shift."""
    block = change.block(pair.old, pair.new)
    if block.kind == "tool":
        return f"tool {block.name}"
    return path if change.new < pair.new.history_start else f"{block.role} {block.kind}"


def _tool_list_causes(pair: Pair, changes: list[Change]) -> Iterator[Cause]:
    tools = [change for change in changes if change.block(pair.old, pair.new).kind == "tool"]
    added, removed, moved = (
        [brief(change.block(pair.old, pair.new).name) for change in tools if change.op == op]
        for op in ("added", "removed", "moved")
    )
    if added or removed:
        first = next(change for change in tools if change.op in ("added", "removed"))
        told = [
            f"{'tool' if len(names) == 1 else 'tools'} {listed(names)} {'was' if len(names) == 1 else 'were'} {verb}"
            for names, verb in ((added, "added"), (removed, "removed"))
            if names
        ]
        if not pair.new.tools_end:
            fix = "send the same tools with this call too, and set tool_choice to none if it must not use them"
        elif removed:
            fix = f"keep {listed(removed + added)} bound on every turn, and restrict the choice in a message instead"
        else:
            fix = (
                f"bind {listed(added)} from the first turn, or mark {'it' if len(added) == 1 else 'them'} defer_loading"
            )
        cause = _cause(pair, first, "tools-changed", ", and ".join(told), fix)
        cause.excerpt, cause.place = Excerpt("", listed(removed, 8), listed(added, 8), ""), "tools"
        yield cause
    if moved:
        old, new = ([block.name for block in each.blocks[: each.tools_end]] for each in (pair.old, pair.new))
        old, new = [name for name in old if name in new], [name for name in new if name in old]
        same = next((i for i, (before, after) in enumerate(zip(old, new, strict=False)) if before != after), 0)
        at = next((i for i, block in enumerate(pair.new.blocks) if new and block.name == new[same]), pair.common)
        cause = _cause(
            pair,
            Change("moved", at, at),
            "tools-reordered",
            "the same tools were sent in another order",
            "sort the tools by name before binding them; a set or a tool server does not keep their order",
            Excerpt("…, " if same else "", brief(", ".join(old[same:]), 140), brief(", ".join(new[same:]), 140), ""),
        )
        cause.place = "tools"
        yield cause


def _thinking_causes(pair: Pair, changes: list[Change]) -> Iterator[Cause]:
    dropped = [
        change for change in changes if change.op == "removed" and pair.old.blocks[change.old].kind == "thinking"
    ]
    dropped = [change for change in dropped if not _turn_left(pair, change)]
    if dropped:
        yield _cause(
            pair,
            dropped[0],
            "thinking-dropped",
            f"{counted(len(dropped), 'reasoning block')} left the history",
            "send assistant turns back exactly as they came, with their reasoning blocks and signatures",
        )


def _turn_left(pair: Pair, change: Change) -> bool:
    """Whether the words or calls that this reasoning led to are gone as well."""
    following = next(
        (block for block in pair.old.blocks[change.old : change.old + 8] if block.kind != "thinking"), None
    )
    if following is None or following.role != "assistant" or following.key in pair.new_keys:
        return False
    return all(block.ident != following.ident for block in pair.new.blocks[change.new : change.new + 8])


def _block_list_causes(pair: Pair, changes: list[Change]) -> Iterator[Cause]:
    """Blocks of the system prompt or the history that came, went or moved."""
    runs: list[list[Change]] = []
    for change in changes:
        block = change.block(pair.old, pair.new)
        if change.op == "edited" or block.kind == "tool":
            continue
        if change.op == "removed" and block.kind == "thinking" and not _turn_left(pair, change):
            continue
        last = runs[-1][-1] if runs else None
        if last and last.op == change.op and (change.op == "moved" or _adjacent(pair, last, change)):
            runs[-1].append(change)
        else:
            runs.append([change])
    for run in runs[:_MAX_EDITS_EXAMINED]:
        first = run[0]
        text = brief(readable(first.block(pair.old, pair.new).value), 140)
        excerpt = (
            None if first.op == "moved" else Excerpt("", *((text, "") if first.op == "removed" else ("", text)), "")
        )
        in_head = first.old < pair.old.history_start if first.op == "removed" else first.new < pair.new.history_start
        yield _cause(pair, first, *(_system_list_words(run) if in_head else _history_list_words(pair, run)), excerpt)


def _adjacent(pair: Pair, last: Change, change: Change) -> bool:
    if change.op == "removed":
        return last.new == change.new and pair.old.section(last.old) == pair.old.section(change.old)
    return last.old == change.old and pair.new.section(last.new) == pair.new.section(change.new)


def _system_list_words(run: list[Change]) -> tuple[str, str, str]:
    if run[0].op == "moved":
        return "system-changed", "the system prompt's blocks are in another order", "build them in a fixed order"
    verb = "added to" if run[0].op == "added" else "removed from"
    summary = f"{'a block was' if len(run) == 1 else f'{len(run)} blocks were'} {verb} the system prompt"
    return "system-changed", summary, "keep the system prompt fixed, and append what changes as a new message"


def _history_list_words(pair: Pair, run: list[Change]) -> tuple[str, str, str]:
    first, old = run[0], pair.old
    block = first.block(old, pair.new)
    if first.op == "moved":
        fix = "keep earlier messages where they were; sort parallel results once, when they first enter the history"
        return "history-reordered", f"{with_article(_noun(block))} moved within the history", fix
    if first.op == "added":
        fix = "add new context to the newest turn, and leave it there"
        return "history-edited", f"{with_article(_noun(block))} was inserted into the history", fix
    if block.key in pair.new.keys[pair.new_turn :] and len(run) <= 2:
        fix = f"leave it in the message where it was first sent, or put it {moving_text_advice(pair)}"
        return "history-edited", "a block rides on the newest message, and left the one before", fix
    parts = Counter(old.part_of(change.old) for change in run)
    if whole := sum(count == len(old.parts[part].keys) for part, count in parts.items()):
        summary = f"{counted(whole, 'message')} {'was' if whole == 1 else 'were'} dropped from the history"
        return "history-dropped", summary, "keep the history, or trim it rarely and in large steps"
    return (
        "history-edited",
        f"{with_article(_noun(block))} was cut from an earlier message",
        "send old messages back unchanged",
    )


def _noun(block: Block) -> str:
    return _NOUNS.get(block.kind) or f"{block.role or 'content'} {'text' if block.kind == 'text' else 'block'}"


def _block_edit_causes(pair: Pair, change: Change, notes: list[str]) -> Iterator[Cause]:
    before, after = _both(pair, change)
    differences = pair.differences(change)
    if not differences:
        differences = [(Leaf("", "value", before.role, after.role), Difference("edit", "its role changed"))]
        differences[0][1].excerpt = excerpt_of(before.role, after.role)
    edited = any(difference.nature == "edit" for _, difference in differences)
    seen = set()
    for leaf, difference in differences:
        if difference.nature == "unseen":
            notes.append(difference.detail)
            continue
        if leaf.kind == "key-order" and is_sorted(pair.old) != is_sorted(pair.new):
            notes.append(SORTED_BY_LOGGER)
            continue
        # In a block that was rewritten anyway, only a system prompt's clock is a cause of its own.
        if edited and difference.nature != "edit" and pair.new.section(change.new) != "system":
            continue
        cause = _cause(pair, change, *_edit_words(pair, change, difference), difference.excerpt)
        if cause.code not in seen:
            seen.add(cause.code)
            cause.path = _as_sent(pair.new, change.new, leaf.path)
            cause.offset, cause.text_line = difference.offset, difference.line
            cause.position = position(pair.old, change.old, difference.offset or 0)
            if cause.code == "volatile-value" and change.new < pair.new.history_start:
                cause.place += f" {difference.anchor}"
            if cause.code == "key-order":
                cause.place = "tools" if after.kind == "tool" else cause.place
                if not (pair.child.rules.key_order_documented or leaf.kind == "value" or pair.child.reply.self_hosted):
                    cause.evidence = "suspected"
            yield cause


def _edit_words(pair: Pair, change: Change, difference: Difference) -> tuple[str, str, str]:
    block, in_system = pair.new.blocks[change.new], pair.new.section(change.new) == "system"
    is_tool = block.kind == "tool"
    subject = (
        f"tool {brief(block.name)}" if is_tool else "the system prompt" if in_system else f"an earlier {_noun(block)}"
    )
    detail = f": {difference.detail}" if difference.detail else ""
    if difference.nature == "volatile":
        value = difference.detail
        fix = f"move the {value} out of {subject}, {moving_text_advice(pair)}"
        if not is_tool and not in_system:
            fix = f"keep the {value} that was first sent, and put a fresh one in the newest message"
        return "volatile-value", f"{with_article(value)} in {subject} changes between requests", fix
    if difference.nature == "key-order":
        fix = "serialise it the same way every time: keep the original order, or always sort the keys"
        return "key-order", f"{subject} has the same JSON with its keys in another order", fix
    if difference.nature == "shuffled":
        fix = "sort these items before they go into the prompt"
    elif difference.detail.startswith(("only", "the JSON")):
        fix = "send the very same characters: normalise the text once, before it is first sent, or never"
    elif is_tool:
        fix = f"keep the definition of {brief(block.name)} fixed, and tell the model what varies in a message"
    elif in_system:
        fix = "keep the system prompt fixed, and append what changes as a new message"
    elif difference.detail.startswith("it was cut"):
        fix = "shorten it before it is first sent, or clear old results rarely and many at once"
    else:
        fix = "send old messages back unchanged, and put the correction in a new one"
    return (
        "tools-changed" if is_tool else "system-changed" if in_system else "history-edited",
        f"{subject} changed{detail}",
        fix,
    )


def _as_sent(prompt: Prompt, index: int, inside: str) -> str:
    """A block's canonical form has a bare string where the request may have one text block."""
    path = prompt.path(index, inside)
    if inside in (".content", ".output") and prompt.blocks[index].wrapped_text:
        return f"{path}[0].text"
    return path


def compaction_cause(pair: Pair, index: int) -> Cause:
    block = pair.new.blocks[index]
    return Cause(
        "compaction",
        pair.new.path(index),
        "the history was replaced by a summary",
        "compact rarely, keep the tools and system prompt unchanged, and give the system prompt its own marker"
        if pair.child.breakpoints
        else "compact rarely, and keep the tools and system prompt unchanged",
        excerpt=Excerpt("", "", brief(readable(block.value), 140), "") if block.kind == "text" else None,
        position=position(
            pair.old, max(min(pair.common, index), pair.old.history_start if index >= pair.new.history_start else 0)
        ),
    )


def is_sorted(prompt: Prompt) -> bool:
    """No SDK sorts a whole request, so sorted keys at every level are a logger's work."""
    outline = prompt.body.outline()
    samples = [loads(piece) for items in prompt.body.holes.values() for piece in items.pieces()[:3]]
    return len(outline) > 2 and all(map(_keys_sorted, (outline, *samples)))


def _keys_sorted(node: Json, depth: int = 0) -> bool:
    children = node.values() if type(node) is dict else node if type(node) is list else ()
    in_order = type(node) is not dict or list(node) == sorted(node)
    return in_order and (depth > 8 or all(_keys_sorted(child, depth + 1) for child in children))


def _without_repeats(causes: list[Cause]) -> list[Cause]:
    """Keep a few causes of each kind at each sort of place, and count the rest in the first."""
    alike: dict[tuple[str, str], list[Cause]] = {}
    for cause in causes:
        alike.setdefault((cause.code, re.sub(r"^tool .*", "tool", cause.place)), []).append(cause)
    left_out = set()
    for group in alike.values():
        if len(group) > _MAX_ALIKE:
            group[0].summary += f" (and {len(group) - _MAX_ALIKE} more like it)"
            left_out |= set(map(id, group[_MAX_ALIKE:]))
    return [cause for cause in causes if id(cause) not in left_out]
