"""Tells a volatile value from an edit. A value is volatile if it keeps changing at one spot, or plainly would."""

from collections.abc import Iterator
from itertools import islice

from replay.analysis.cause import DetectedCause
from replay.analysis.detection import Step
from replay.analysis.diffing.texts import Difference, Excerpt
from replay.analysis.diffing.volatile import steady
from replay.analysis.edits import Edit
from replay.analysis.stages import JudgedCall

_CALLS_SEEN = 12  # A value need not change on every call.
_LONGEST_VALUE = 40  # Characters. A longer text that is replaced is content.
_LEAD = 16  # Characters ahead of a value, by which its spot is known after the text before it has shifted.

Earlier = tuple[JudgedCall, DetectedCause]


def volatile_kind(step: Step, edit: Edit) -> str:
    """Such as "time", or empty for an edit. Somebody may have changed a number or a word on purpose, but only once."""
    difference = edit.difference
    if _is_sure(difference):
        return difference.volatile_kind
    return (difference.volatile_kind or "value") if earlier_changes(step, edit) else ""


def earlier_changes(step: Step, edit: Edit) -> list[Earlier]:
    """The earlier changes at this spot, for a value such as a number, which is only volatile if it changes again."""
    difference, now = edit.difference, edit.difference.excerpt
    if now is None or _is_sure(difference) or not (difference.volatile_kind or _is_one_short_text(difference, now)):
        return []
    found = [
        (call, cause)
        for call in islice(_ancestors(step.parent), _CALLS_SEEN)
        for cause in call.judgement.causes
        if cause.kind.is_edit and _is_same_spot(cause, edit, now)
    ]
    is_mode = any(cause.excerpt and cause.excerpt.removed == now.added for _, cause in found)  # It goes back and forth.
    return [] if is_mode and not (difference.volatile_kind or found[0][1].volatile_kind) else found


def _ancestors(call: JudgedCall | None) -> Iterator[JudgedCall]:
    while call:
        yield call
        call = call.parent


def _is_sure(difference: Difference) -> bool:
    """Whether one change is proof. It is for a time, a signature or a random id, but not for a number or a name."""
    kind, excerpt = difference.volatile_kind, difference.excerpt
    is_name = kind == "id" and excerpt and not any(map(str.isdigit, excerpt.removed + excerpt.added))
    return kind not in ("", "counter") and not is_name


def _is_one_short_text(difference: Difference, now: Excerpt) -> bool:
    is_all = difference.lengths[0] - len(now.removed) == difference.lengths[1] - len(now.added)
    return difference.nature == "edit" and is_all and _is_value(now) and bool(now.removed and now.added)


def _is_value(excerpt: Excerpt) -> bool:
    return all(len(text) <= _LONGEST_VALUE and "\n" not in text for text in (excerpt.removed, excerpt.added))


def _is_same_spot(cause: DetectedCause, edit: Edit, now: Excerpt) -> bool:
    then, offset = cause.excerpt, cause.location.offset
    if then is None or offset is None or edit.difference.offset is None:
        return False
    if not (edit.difference.volatile_kind or _is_value(then)):
        return False
    if cause.location.path == edit.path and cause.location.line == edit.difference.line:
        return abs(offset - edit.difference.offset) <= _LONGEST_VALUE
    leads = (steady(each.lead).rstrip("\0")[-_LEAD:] for each in (then, now))
    return bool(edit.difference.volatile_kind and now.lead) and len(set(leads)) == 1
