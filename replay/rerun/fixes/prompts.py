"""Undoes edits: a call takes its parent's mended tools, system prompt and history, up to the first edit that stays."""

from collections.abc import Sequence
from itertools import pairwise

from replay.analysis.blame import request_changes
from replay.analysis.cause import DetectedCause
from replay.analysis.detection import Step
from replay.analysis.diffing.alignment import Change, align_head, align_history
from replay.analysis.diffing.sequences import common_prefix
from replay.analysis.stages import JudgedCall
from replay.causes._throw_away import ThrowAwayMarked
from replay.causes.catalog import DETECTORS
from replay.causes.compaction import COMPACTION
from replay.causes.model_changed import MODEL_CHANGED
from replay.causes.reply_altered import REPLY_ALTERED
from replay.causes.setting_changed import SETTING_CHANGED
from replay.causes.volatile_value import BillingHeader
from replay.model.prompt import Marker, Prompt
from replay.rerun.fixes.drafts import Draft, Kinds, Pieces, joined, pieces_of, reply_pieces, writable_dialect
from replay.rerun.fixes.marker_writing import with_markers, written_markers
from replay.rerun.fixes.tools import tool_parts

_TOOLS, _SYSTEM, _HISTORY = range(3)


class Splice:
    """Rebuilds a call's prompt on its parent's.

    If `child` was sent with an edit of `parent`'s text, it gets that text as it stands in `mended`, the parent after
    its own fixes, followed by whatever is new in `child`.
    """

    def __init__(
        self, parent: JudgedCall, child: JudgedCall, mended: JudgedCall, kinds: Kinds, *, caches_all: bool
    ) -> None:
        """`caches_all` says that the parent will get a marker on its newest message."""
        self._continues = child.continues
        self._expected = len(parent.prompt.keys) if caches_all or not child.continues else parent.cached_end
        step = Step.between(parent, child, self._expected, continues=child.continues)
        pair = self._pair = step.pair
        self._mended = mended.keyless_prompt if pair.other_keys else mended.prompt
        causes: Sequence[DetectedCause] = child.judgement.causes
        self._undone = [cause.facts for cause in causes if cause.kind in kinds]
        self._summary = next((cause.location.path for cause in causes if cause.kind is COMPACTION), None)
        self._on_server = any(span.held for prompt in (pair.old, pair.new) for span in prompt.spans)
        if not pair.intact and self._summary is None:
            causes = [
                each for each in request_changes(DETECTORS, step) if each.kind not in (MODEL_CHANGED, SETTING_CHANGED)
            ]
        self._unchosen = {
            cause.position.block
            for cause in causes
            if cause.location.path and (cause.kind not in kinds or isinstance(cause.facts, ThrowAwayMarked))
        } | {edit.change.old for edit, _ in step.changes.hidden}
        """The blocks that were changed by causes which are not to be undone, or are undone by moving a marker."""

    def tools(self) -> Pieces:
        return self._head(_TOOLS)

    def system(self) -> Pieces:
        new = self._pair.new
        pieces = self._head(_SYSTEM)
        if new.unhashed and self._mended.unhashed:
            # No edit shows a billing header, since it is no block. A changed one is only undone if it is blamed.
            blamed = any(isinstance(facts, BillingHeader) for facts in self._undone)
            source = self._mended if blamed or new.unhashed == self._pair.old.unhashed else new
            for path, lead in pieces_of(source, tool_parts(source), tool_parts(source) + 1).items():
                pieces[path][:1] = lead
        return pieces

    def history(self) -> Pieces:
        pair, old, new = self._pair, self._pair.old, self._pair.new
        if self._on_server:
            return pieces_of(new, new.history_part)
        if pair.same_history:
            return self._with_reply(self._cut(_HISTORY, len(self._mended.keys), pair.new_turn))
        if not self._continues or self._summary is not None:
            stop = new.history_start + common_prefix(old.keys[old.history_start :], new.keys[new.history_start :])
            return self._mended_until(_HISTORY, stop)
        changes = align_history(old, new, pair.new_turn)
        appended = [change for change in changes if change.op == "added" and change.old >= len(old.keys)]
        stop = appended[0].new if appended else pair.new_turn
        if kept := [change.new for change in changes if change.new <= stop and self._stays(change, appended)]:
            return self._mended_until(_HISTORY, min(kept))
        return self._with_reply(self._cut(_HISTORY, len(self._mended.keys), stop))

    def _head(self, section: int) -> Pieces:
        old, new = self._pair.old, self._pair.new
        before, after = _blocks(old, section), _blocks(new, section)
        own = pieces_of(new, *_parts(new, section))
        changes = [
            change
            for change in self._pair.head_changes
            if (change.old in before if change.op == "removed" else change.new in after)
        ]
        kept = [change.new for change in changes if self._stays(change, [])]
        if self._summary is not None:
            kept += [index for index in after if new.path(index) == self._summary]
        theirs = _blocks(self._mended, section)
        unchanged = not changes and self._mended.keys[theirs.start : theirs.stop] == new.keys[after.start : after.stop]
        if unchanged or (self._on_server and (kept or new.dialect.inherits_head)):
            return own
        if kept:
            return self._mended_until(section, min(max(min(kept), after.start), after.stop))
        taken = pieces_of(self._mended, *_parts(self._mended, section))
        if self._on_server:  # Instructions among the messages are already there.
            messages = new.dialect.layout[-1][0]
            return {path: pieces for path, pieces in taken.items() if path != messages} | (
                {messages: own[messages]} if messages in own else {}
            )
        return taken

    def _stays(self, change: Change, appended: list[Change]) -> bool:
        """Whether an edit is kept: it cost nothing, its cause was not chosen, or a new conversation meant it."""
        if change in appended:
            return False
        strikes = change.strikes_at
        if strikes >= self._expected or strikes in self._unchosen or change.old in self._unchosen:
            return True
        return not self._continues and not self._pair.is_accident(change)

    def _mended_until(self, section: int, index: int) -> Pieces:
        """The mended parent's version of this call's blocks before `index`, then the call's own."""
        mended, new = self._mended, self._pair.new
        before, after = _blocks(mended, section), _blocks(new, section)
        if mended.keys[before.start : before.start + index - after.start] == new.keys[after.start : index]:
            return pieces_of(new, *_parts(new, section))
        changes = align_history(mended, new, len(new.keys)) if section == _HISTORY else align_head(mended, new)
        removed = sum(each.op == "removed" and each.old in before and each.new < index for each in changes)
        added = sum(each.op == "added" and after.start <= each.new < index for each in changes)
        stop = min(before.start + index - after.start + removed - added, before.stop)
        if any(each.op == "moved" and (each.old < stop) != (each.new < index) for each in changes):
            return pieces_of(new, *_parts(new, section))  # A block that moved across would be lost, or sent twice.
        return self._cut(section, stop, index)

    def _cut(self, section: int, mended_stop: int, start: int) -> Pieces:
        """The mended parent's blocks up to one place, then this call's from another. Messages stay whole."""
        mended, new = self._mended, self._pair.new
        (first, last), (own_first, own_last) = _parts(mended, section), _parts(new, section)
        if start <= new.part_starts[own_first] and mended_stop <= mended.part_starts[first]:
            return pieces_of(new, own_first, own_last)
        stop, resume = mended.part_of(mended_stop), new.part_of(start)
        if mended.part_starts[stop] != mended_stop or new.part_starts[resume] != start:
            stop, resume = mended.part_of(mended_stop - 1), new.part_of(start - 1)
        stop, resume = min(max(stop, first), last), min(max(resume, own_first), own_last)
        if mended.keys[mended.part_starts[first] : mended_stop] == new.keys[new.part_starts[own_first] : start]:
            return pieces_of(new, own_first, own_last)
        return joined([pieces_of(mended, first, stop), pieces_of(new, resume, own_last)])

    def _with_reply(self, history: Pieces) -> Pieces:
        """Put the parent's reply back as the model wrote it."""
        pair, new = self._pair, self._pair.new
        if all(facts.kind is not REPLY_ALTERED for facts in self._undone):
            return history
        end = next((i for i, block in new.blocks_from(pair.new_turn) if block.role != "assistant"), len(new.keys))
        for pieces in history.values():
            start, stop = (len(pieces) - len(new.parts) + new.part_of(index) for index in (pair.new_turn, end))
            pieces[start:stop] = reply_pieces(pair.parent.call, writable_dialect(pair.parent.call))
        return history


def with_pieces(version: JudgedCall, tools: Pieces, system: Pieces, history: Pieces) -> JudgedCall:
    """The call with another prompt, and its own markers at the matching places."""
    pieces = joined([tools, system, history])
    if pieces == pieces_of(version.prompt):
        return version
    draft = Draft(version)
    draft.pieces = pieces
    changed = draft.finished()
    return with_markers(
        changed, (_moved(marker, version.prompt, changed.prompt) for marker in written_markers(version))
    )


def own_pieces(prompt: Prompt) -> list[Pieces]:
    """Its tools, its system prompt and its history."""
    return [pieces_of(prompt, *_parts(prompt, section)) for section in (_TOOLS, _SYSTEM, _HISTORY)]


def _moved(marker: Marker, old: Prompt, new: Prompt) -> Marker:
    """A marker keeps its distance from the start of the system prompt, or from the end of the history."""
    section = next((each for each in (_TOOLS, _SYSTEM) if marker.end <= _blocks(old, each).stop), _HISTORY)
    before, after = _blocks(old, section), _blocks(new, section)
    count = marker.end - before.start
    same_start = old.keys[before.start : marker.end] == new.keys[after.start : after.start + count]
    if marker.end < before.stop and (section != _HISTORY or same_start):
        return Marker(min(after.start + count, after.stop), marker.ttl)
    return Marker(max(after.stop - (before.stop - marker.end), after.start), marker.ttl)


def _parts(prompt: Prompt, section: int) -> tuple[int, int]:
    return list(pairwise((0, tool_parts(prompt), prompt.history_part, len(prompt.parts))))[section]


def _blocks(prompt: Prompt, section: int) -> range:
    first, stop = _parts(prompt, section)
    return range(prompt.part_starts[first], prompt.part_starts[stop])
