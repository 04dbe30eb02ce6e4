"""The changes that break a request's prefix, whatever they would cost. The pytest fixture and `on_change` ask this."""

from replay.analysis.blame import request_changes
from replay.analysis.cause import DetectedCause
from replay.analysis.detection import Step
from replay.analysis.stages import JudgedCall
from replay.causes.catalog import DETECTORS
from replay.causes.setting_changed import SETTING_CHANGED
from replay.model.rules import Rule

ANY_SIZE = Rule({"minimum_tokens": 0})
"""With this rule a small prompt, as in a test, stands for one that is long enough to cache."""


def prefix_breaks(judged: JudgedCall) -> list[DetectedCause]:
    """For a call that was judged under ANY_SIZE, and without its usage."""
    return [cause for cause in judged.judgement.causes if cause.kind.is_edit] + _accidents(judged)


def _accidents(judged: JudgedCall) -> list[DetectedCause]:
    """A clock spoils the system prompt for a new conversation too, even where no marker ends it yet."""
    parent = judged.parent
    if parent is None or judged.continues or judged.judgement.verdict in ("miss", "uncached"):
        return []
    step = Step.between(parent, judged, parent.prompt.history_start, continues=False)
    if not all(map(step.pair.is_accident, step.pair.head_changes)):
        return []
    return [cause for cause in request_changes(DETECTORS, step) if cause.kind is not SETTING_CHANGED]
