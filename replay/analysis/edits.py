"""The changes between two prompts that could have cost the cache, sorted for the detectors."""

from collections.abc import Iterator

from msgspec import Struct

from replay.analysis.blind_spots import Note
from replay.analysis.diffing.alignment import Change
from replay.analysis.diffing.cuts import Cut
from replay.analysis.diffing.texts import Difference, excerpt_of
from replay.analysis.loggers import Cuts, cuts_in, is_sorted
from replay.analysis.pair import Pair
from replay.model.blocks import Block
from replay.model.location import JsonPath
from replay.model.placeholders import LOST_TEXT
from replay.model.settings import Section

_MOST_EXAMINED = 60  # Edited blocks, and runs, in one call.
_REASONING_REACH = 8  # Blocks. What a piece of reasoning led to follows it closely.


class Edit(Struct, frozen=True):
    """One way in which a block differs from its earlier version."""

    change: Change
    block: Block
    section: Section
    path: JsonPath
    inside: JsonPath
    """The end of `path`, from the block on."""
    difference: Difference


class Changes(Struct, frozen=True, kw_only=True):
    edits: tuple[Edit, ...] = ()
    tools: tuple[Change, ...] = ()
    """Tools that came, went or moved."""
    reasoning: tuple[Change, ...] = ()
    """Reasoning that went, while the words or calls that it led to stayed."""
    runs: tuple[list[Change], ...] = ()
    """Any other neighbouring blocks that came, went or moved together."""
    doubtful_cuts: tuple[Edit, ...] = ()
    """Texts that were cut short, by the program or only in the log."""
    hidden: tuple[tuple[Edit, int], ...] = ()
    """Texts that changed behind a cut's mark, each with how many characters it gained."""
    notes: tuple[Note, ...] = ()
    """What kept other changes from being seen."""


def changes_in(pair: Pair, end: int, *, with_history: bool) -> Changes:
    """Those that strike within the parent's first `end` blocks."""
    if pair.is_opaque:
        return Changes()
    old, new = pair.old, pair.new
    changes, notes = _changes_shown(pair, with_history)
    edits: list[Change] = []
    tools: list[Change] = []
    reasoning: list[Change] = []
    others: list[Change] = []
    for change in changes:
        if change.strikes_at >= end:
            continue
        if change.op == "edited":
            edits.append(change)
        elif change.block(old, new).kind == "tool":
            tools.append(change)
        else:
            (reasoning if _is_dropped_reasoning(pair, change) else others).append(change)
    edits = edits[:_MOST_EXAMINED]
    if cuts := cuts_in(pair, edits):  # A program's own cut is an edit like any other.
        cuts = {place: found for place, found in cuts.items() if found[1] != "program"}
    doubtful, hidden = _cut_texts(pair, cuts, notes) if cuts else ((), ())
    found: list[Edit] = []
    for change in edits:
        for each in _edits_in(pair, change, cuts):
            if isinstance(each, Edit):
                found.append(each)
            else:
                notes.append(each)
    return Changes(
        edits=tuple(found),
        tools=tuple(tools),
        reasoning=tuple(reasoning),
        runs=tuple(_runs(pair, others)[:_MOST_EXAMINED]),
        doubtful_cuts=doubtful,
        hidden=hidden,
        notes=tuple(notes),
    )


def _changes_shown(pair: Pair, with_history: bool) -> tuple[list[Change], list[Note]]:
    """Without those that may only be gaps in the log. The notes say why any were left out."""
    old, new, changes = pair.old, pair.new, list(pair.head_changes)
    notes: list[Note] = []
    if old.partial != new.partial and not pair.same_history:
        notes.append(Note.HISTORY_NOT_LOGGED)
    elif with_history:
        changes += pair.history_changes
    if old.body.damaged or new.body.damaged:
        notes.append(Note.DAMAGED)
        edited = (change for change in changes if change.op == "edited")
        changes = [each for each in edited if LOST_TEXT not in (old.blocks[each.old].value, new.blocks[each.new].value)]
    return changes, notes


def _cut_texts(pair: Pair, cuts: Cuts, notes: list[Note]) -> tuple[tuple[Edit, ...], tuple[tuple[Edit, int], ...]]:
    """The `doubtful_cuts` and the `hidden` of `Changes`. Each cut that a logger made is added to `notes`."""
    doubtful: list[Edit] = []
    hidden: list[tuple[Edit, int]] = []
    for (change, path), (cut, cutter) in cuts.items():
        if cutter == "unknown" and cut.shortened:
            doubtful.append(_edit_at(pair, change, path, cut))
        elif cut.hidden_growth:
            hidden.append((_edit_at(pair, change, path, cut), cut.hidden_growth))
        if cutter == "logger":
            notes.append(Note.CUT_BY_LOGGER)
    return tuple(doubtful), tuple(hidden)


def _edit_at(pair: Pair, change: Change, inside: JsonPath, cut: Cut) -> Edit:
    """At a cut's mark, which is not quoted, since it may never have been sent."""
    new, difference = pair.new, Difference("unseen", offset=cut.new.start if cut.new else None)
    return Edit(
        change, new.blocks[change.new], new.section(change.new), new.path(change.new, inside), inside, difference
    )


def _edits_in(pair: Pair, change: Change, cuts: Cuts) -> Iterator[Edit | Note]:
    """The first volatile value, the first change of key order, and the first other difference that is no cut."""
    before, block, section = pair.old.blocks[change.old], pair.new.blocks[change.new], pair.new.section(change.new)
    if not (differences := pair.differences(change)):
        role = Difference("edit", "role", excerpt=excerpt_of(before.role, block.role))
        yield Edit(change, block, section, _role_path(pair.new.path(change.new, ())), ("role",), role)
    if cuts:
        differences = [(leaf, difference) for leaf, difference in differences if (change, leaf.path) not in cuts]
    # In a block that was rewritten anyway, only a system prompt's clock is a cause of its own.
    only_edits = section != "system" and any(difference.is_edit for _, difference in differences)
    seen = set()
    for leaf, difference in differences:
        sort = difference.nature if difference.nature in ("volatile", "key-order") else "other"
        if difference.hidden_by:
            yield difference.hidden_by
        elif leaf.kind == "key-order" and is_sorted(pair.old) != is_sorted(pair.new):
            yield Note.SORTED_BY_LOGGER
        elif sort not in seen and (difference.is_edit or not only_edits):
            seen.add(sort)
            yield Edit(change, block, section, pair.new.path(change.new, leaf.path), leaf.path, difference)


def _role_path(path: JsonPath) -> JsonPath:
    """A role belongs to the message that holds the block, which is the first item of a list on the way to it."""
    return next(((*path[: at + 1], "role") for at, step in enumerate(path) if type(step) is int), path)


def _is_dropped_reasoning(pair: Pair, change: Change) -> bool:
    if change.op != "removed" or pair.old.blocks[change.old].kind != "thinking":
        return False
    after = pair.old.blocks[change.old : change.old + _REASONING_REACH]
    led_to = next((block for block in after if block.kind != "thinking"), None)
    if led_to is None or led_to.role != "assistant" or led_to.key in pair.new_keys:
        return True
    return any(block.ident == led_to.ident for block in pair.new.blocks[change.new : change.new + _REASONING_REACH])


def _runs(pair: Pair, changes: list[Change]) -> list[list[Change]]:
    runs: list[list[Change]] = []
    for change in changes:
        if runs and _belong_together(pair, runs[-1][-1], change):
            runs[-1].append(change)
        else:
            runs.append([change])
    return runs


def _belong_together(pair: Pair, last: Change, change: Change) -> bool:
    if last.op != change.op or change.op == "moved":
        return last.op == change.op
    if change.op == "removed":
        return last.new == change.new and pair.old.section(last.old) == pair.old.section(change.old)
    return last.old == change.old and pair.new.section(last.new) == pair.new.section(change.new)
