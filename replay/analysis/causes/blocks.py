"""Causes in which one block was edited."""

from collections.abc import Iterator

from replay.analysis.causes.blind_spots import SORTED_BY_LOGGER, is_sorted
from replay.analysis.causes.places import cause_at, moving_text_advice, noun_for, position, variant_of
from replay.analysis.diffing.alignment import Change
from replay.analysis.diffing.leaves import Leaf
from replay.analysis.diffing.texts import Difference, excerpt_of
from replay.analysis.pair import Pair
from replay.diagnosis.results import Cause
from replay.wording import brief, with_article

_ROLE = ".role"


def block_edit_causes(pair: Pair, change: Change, notes: list[str]) -> Iterator[Cause]:
    before, after = pair.old.blocks[change.old], pair.new.blocks[change.new]
    differences = pair.differences(change)
    if not differences:
        differences = [(Leaf(_ROLE, "value", before.role, after.role), Difference("edit", "its role changed"))]
        differences[0][1].excerpt = excerpt_of(before.role, after.role)
    edited = any(difference.is_edit for _, difference in differences)
    seen = set()
    for leaf, difference in differences:
        if difference.nature == "unseen":
            notes.append(difference.detail)
            continue
        if leaf.kind == "key-order" and is_sorted(pair.old) != is_sorted(pair.new):
            notes.append(SORTED_BY_LOGGER)
            continue
        # In a block that was rewritten anyway, only a system prompt's clock is a cause of its own.
        if edited and not difference.is_edit and pair.new.section(change.new) != "system":
            continue
        cause = cause_at(pair, change, *_edit_words(pair, change, difference), difference.excerpt)
        if cause.code not in seen:
            seen.add(cause.code)
            cause.path = pair.new.path(change.new, leaf.path)
            if leaf.path == _ROLE and leaf.before == before.role:
                cause.path = (
                    cause.path.partition("]")[0] + "].role" if "]" in cause.path else cause.path.removesuffix(_ROLE)
                )
                cause.fix = f"send it with the role {brief(before.role)} on every turn"
            cause.offset, cause.text_line = difference.offset, difference.line
            cause.position = position(pair.old, change.old, difference.offset or 0)
            cause.volatile_kind = difference.detail if difference.nature == "volatile" else ""
            if cause.code == "volatile-value" and change.new < pair.new.history_start:
                cause.place += f" {difference.anchor}".rstrip()
            elif cause.code in ("system-changed", "tools-changed"):
                cause.variant = variant_of(difference.anchor, leaf.path, difference.line)
            if cause.code == "key-order":
                cause.place = "tools" if after.kind == "tool" else cause.place
                if not (pair.child.rules.key_order_documented or leaf.kind == "value" or pair.child.reply.self_hosted):
                    cause.evidence = "suspected"
            yield cause


def _edit_words(pair: Pair, change: Change, difference: Difference) -> tuple[str, str, str]:
    block, in_system = pair.new.blocks[change.new], pair.new.section(change.new) == "system"
    is_tool = block.kind == "tool"
    subject = (
        f"tool {brief(block.name)}"
        if is_tool
        else "the system prompt"
        if in_system
        else f"an earlier {noun_for(block)}"
    )
    detail = f": {difference.detail}" if difference.detail else ""
    if difference.nature == "volatile":
        value = difference.detail
        fix = f"move the {value} out of {subject}, {moving_text_advice(pair)}"
        if not is_tool and not in_system:
            fresh = ", and put a fresh one in the newest message" if value in ("time", "date", "counter") else ""
            fix = f"keep the {value} that was first sent{fresh}"
        return "volatile-value", f"{with_article(value)} in {subject} changes between requests", fix
    if difference.nature == "key-order":
        fix = "serialise it the same way every time: keep the original order, or always sort the keys"
        return "key-order", f"{subject} has the same JSON with its keys in another order", fix
    if difference.nature == "shuffled":
        fix = "sort these items before they go into the prompt"
    elif difference.nature == "spelling":
        fix = "send the very same characters: normalise the text once, before it is first sent, or never"
    elif is_tool:
        fix = f"keep the definition of {brief(block.name)} fixed, and tell the model what varies in a message"
    elif in_system:
        fix = "keep the system prompt fixed, and append what changes as a new message"
    elif difference.shortened:
        fix = "shorten it before it is first sent, or clear old results rarely and many at once"
    else:
        fix = "send old messages back unchanged, and put the correction in a new one"
    return (
        "tools-changed" if is_tool else "system-changed" if in_system else "history-edited",
        f"{subject} changed{detail}",
        fix,
    )
