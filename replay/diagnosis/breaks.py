"""The changes that break a request's prefix, whatever they would cost. The pytest fixture and `on_change` ask this."""

from typing import Literal

from replay.analysis.blame import request_changes
from replay.analysis.cause import DetectedCause
from replay.analysis.detection import Step
from replay.analysis.diffing.settings import setting_changes
from replay.analysis.stages import JudgedCall
from replay.causes.catalog import DETECTORS
from replay.causes.model_changed import MODEL_CHANGED
from replay.causes.no_breakpoint import NO_BREAKPOINT
from replay.causes.setting_changed import SETTING_CHANGED
from replay.model.location import dotted
from replay.model.rules import Rule

ChangedPart = Literal["model", "settings", "tools", "system", "history"]

ANY_SIZE = Rule({"minimum_tokens": 0})
"""With this rule a small prompt, as in a test, stands for one that is long enough to cache."""


def prefix_breaks(judged: JudgedCall) -> list[DetectedCause]:
    """For a call that was judged under ANY_SIZE, and without its usage."""
    return [cause for cause in judged.judgement.causes if cause.kind.is_edit] + _accidents(judged)


def missing_marker(judged: JudgedCall) -> DetectedCause | None:
    """No break, since nothing changed. Only a next turn counts: one-off calls may be right not to pay for a write."""
    parent = judged.parent
    if parent is None or not judged.continues or judged.history_hash == parent.history_hash:
        return None
    return next((cause for cause in judged.judgement.causes if cause.kind is NO_BREAKPOINT), None)


def first_changed_part(judged: JudgedCall) -> tuple[ChangedPart, object, object] | None:
    """The part that its first break lies in, and two unequal values that stand for that part before and after."""
    breaks = [cause for cause in prefix_breaks(judged) if not _lies_in_new_turn(judged, cause)]
    if not breaks or (parent := judged.parent) is None:
        return None
    first, old, new = min(breaks, key=lambda cause: cause.position.share), _parts(parent), _parts(judged)
    part: ChangedPart
    if first.kind is MODEL_CHANGED:
        part = "model"
    elif first.kind is SETTING_CHANGED:
        part, changes = "settings", setting_changes(parent, judged)
        old[part] = [(change.setting.name, change.before) for change in changes]
        new[part] = [(change.setting.name, change.after) for change in changes]
    elif old["tools"] != new["tools"]:
        part = "tools"
    elif old["system"] != new["system"] or first.position.block < parent.prompt.history_start:
        part = "system"
    else:
        part = "history"
    if repr(old[part]) != repr(new[part]):
        return part, old[part], new[part]
    # No value shows it, as when the conversation has moved to another API.
    before, after = ((each.call.envelope.url, each.call.request.raw()) for each in (parent, judged))
    return part, before, after


def _parts(judged: JudgedCall) -> dict[ChangedPart, object]:
    keys, tools_end, history_start = judged.prompt.keys, judged.prompt.tools_end, judged.prompt.history_start
    return {
        "model": judged.model,
        "tools": keys[:tools_end],
        "system": keys[tools_end:history_start],
        "history": keys[history_start:],
    }


def _lies_in_new_turn(judged: JudgedCall, cause: DetectedCause) -> bool:
    """If the history is on the server and unseen, the messages are all new, even instructions at their start."""
    prompt = judged.prompt
    if not prompt.partial or judged.held_from:
        return False
    return prompt.dialect.inherits_head or cause.location.path[:1] == dotted(prompt.dialect.layout[-1][0])


def _accidents(judged: JudgedCall) -> list[DetectedCause]:
    """A clock spoils the system prompt for a new conversation too, even where no marker ends it yet."""
    parent = judged.parent
    if parent is None or judged.continues or judged.judgement.verdict in ("miss", "uncached"):
        return []
    step = Step.between(parent, judged, parent.prompt.history_start, continues=False)
    if not all(map(step.pair.is_accident, step.pair.head_changes)):
        return []
    return [cause for cause in request_changes(DETECTORS, step) if cause.kind is not SETTING_CHANGED]
