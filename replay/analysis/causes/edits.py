"""Causes that are a change to the prompt's blocks."""

import re

from replay.analysis.causes.blind_spots import DAMAGED, PARTIAL, cut_by_logger
from replay.analysis.causes.blocks import block_edit_causes
from replay.analysis.causes.lists import list_causes
from replay.analysis.causes.places import position, strikes_at
from replay.analysis.diffing.alignment import Change
from replay.analysis.diffing.leaves import readable
from replay.analysis.diffing.texts import CUT_BY_LOGGER
from replay.analysis.pair import Pair
from replay.diagnosis.results import Cause, Excerpt
from replay.model.placeholders import LOST_TEXT
from replay.wording import brief

_MAX_EDITS_EXAMINED = 60
_MAX_ALIKE = 5


def edit_causes(pair: Pair, end: int, notes: list[str]) -> list[Cause]:
    """Every change to the parent's first `end` blocks, in render order. What cannot be seen goes to `notes`."""
    if pair.is_opaque:
        return []
    changes = list(pair.head_changes)
    if pair.old.partial != pair.new.partial and not pair.same_history:
        notes.append(PARTIAL)
    elif pair.continues and pair.summary is None:
        changes += pair.history_changes
    if pair.old.body.damaged or pair.new.body.damaged:
        notes.append(DAMAGED)
        changes = [
            c
            for c in changes
            if c.op == "edited" and LOST_TEXT not in (pair.old.blocks[c.old].value, pair.new.blocks[c.new].value)
        ]
    changes = [change for change in changes if strikes_at(change) < end]
    if unseen := cut_by_logger(pair, changes[:_MAX_EDITS_EXAMINED]):
        notes.append(CUT_BY_LOGGER)
        changes = [change for change in changes if change not in unseen]
    found = list_causes(pair, changes)
    for change in [change for change in changes if change.op == "edited"][:_MAX_EDITS_EXAMINED]:
        found += block_edit_causes(pair, change, notes)
    if pair.summary is not None:
        found.append(compaction_cause(pair, pair.summary))
    return _without_repeats(sorted(found, key=lambda cause: cause.position))


def is_accidental(pair: Pair, change: Change) -> bool:
    """A change of order or of a volatile value, which nobody means to make."""
    if change.op != "edited":
        return change.op == "moved"
    return not any(difference.is_edit for _, difference in pair.differences(change))


def compaction_cause(pair: Pair, index: int) -> Cause:
    block = pair.new.blocks[index]
    fix = "compact less often, and as late as the context allows: each summary is written to the cache afresh"
    if pair.child.breakpoints and all(marker.end != pair.new.history_start for marker in pair.new.markers):
        fix = "give the system prompt a marker of its own, so that it outlives each compaction"
    return Cause(
        "compaction",
        pair.new.path(index),
        "the history was replaced by a summary",
        fix,
        excerpt=Excerpt("", "", brief(readable(block.value), 140), "") if block.kind == "text" else None,
        position=position(
            pair.old, max(min(pair.common, index), pair.old.history_start if index >= pair.new.history_start else 0)
        ),
    )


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
