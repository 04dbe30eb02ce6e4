"""Gathers the causes that could explain a miss, and picks the one that the tokens read point to."""

from collections.abc import Iterator, Sequence
from operator import attrgetter

from msgspec.structs import replace

from replay.analysis.cache.entries import ESTIMATE_MARGIN, Entry, entry_within, prompt_tokens
from replay.analysis.cache.tolerances import SLACK_TOKENS
from replay.analysis.cause import DetectedCause
from replay.analysis.detection import CHANGED, MISSED, NO_SUSPECT, PROVIDER_TOLD, UNCACHED, Detectors, Step
from replay.analysis.stages import LinkedCall
from replay.model.location import path_text

_MOST_ALIKE = 5
_SHARE = attrgetter("position.share")


def request_changes(detectors: Detectors, step: Step) -> list[DetectedCause]:
    """In render order. Only the first few of one kind and place are kept, and `more_alike` counts the others."""
    causes = sorted(detectors.run(CHANGED, step), key=_SHARE)
    if len(causes) <= _MOST_ALIKE:
        return causes
    alike: dict[object, list[int]] = {}
    for index, cause in enumerate(causes):
        # Thirty tools with a timestamp each are one sort of place.
        alike.setdefault((cause.kind, "tool" if cause.group[:1] == ("tool",) else cause.group), []).append(index)
    for first, *others in alike.values():
        if left_out := others[_MOST_ALIKE - 1 :]:
            causes[first] = replace(causes[first], more_alike=len(left_out))
    return [causes[index] for index in sorted(index for group in alike.values() for index in group[:_MOST_ALIKE])]


def all_causes(detectors: Detectors, step: Step) -> list[DetectedCause]:
    causes = request_changes(detectors, step) + detectors.run(MISSED, step)
    has_no_marker = step.child.breakpoints and not step.child.cached_end
    return causes + detectors.run(UNCACHED, step.child) if has_no_marker else causes


def without_loggers_values(
    detectors: Detectors, causes: list[DetectedCause], hits: Sequence[LinkedCall]
) -> list[DetectedCause]:
    """A value that also changed on a hit, well inside what was read, changes only in the log."""
    if not hits or not any(cause.kind.may_be_loggers for cause in causes):
        return causes
    with_other_head = [hit for hit in hits if not hit.intact and hit.parent and hit.parent.head_hash != hit.head_hash]
    heads = (_up_to(hit, hit.pair.old.history_start) for hit in _steps_to(with_other_head) if not hit.pair.same_head)
    harmless = {
        (each.kind, each.group) for hit in heads for each in detectors.run(CHANGED, hit) if reads_past(hit, each)
    }
    return [cause for cause in causes if not (cause.kind.may_be_loggers and (cause.kind, cause.group) in harmless)]


def likeliest(
    detectors: Detectors, step: Step, suspects: list[DetectedCause], hits: Sequence[LinkedCall]
) -> list[DetectedCause]:
    """The suspects that fit how far the provider read, and that did no harm on a recent hit."""
    suspects = suspects or [cause for cause in detectors.run(NO_SUSPECT, step) if not reads_past(step, cause)]
    if any(cause.facts.cleared_by_hits for cause in suspects):
        wholes = [_up_to(hit, len(hit.pair.old.keys)) for hit in _steps_to(hits)]
        on_hits = (
            each for hit in wholes for when in (CHANGED, MISSED, NO_SUSPECT) for each in detectors.run(when, hit)
        )
        cleared = {cause.group for cause in on_hits if cause.facts.cleared_by_hits}
        suspects = [cause for cause in suspects if cause.group not in cleared]
    return [cause for cause in suspects if not stops_well_before(step, cause)]


def as_provider_told(detectors: Detectors, step: Step, suspects: list[DetectedCause]) -> list[DetectedCause]:
    """Where the reply names the part that changed, the suspects in that part, or else the provider's word."""
    if not (reason := step.child.reply.miss_reason):
        return suspects
    return [cause for cause in suspects if is_meant(cause, reason)] or detectors.run(PROVIDER_TOLD, step) or suspects


def is_meant(cause: DetectedCause, reason: str) -> bool:
    """Whether a provider's reason for a miss stands for this cause."""
    if (field := cause.kind.provider_reasons_at.get(reason)) is not None:
        return path_text(cause.location.path).startswith(field)
    return reason in cause.kind.provider_reasons


def first_to_strike(step: Step, causes: list[DetectedCause]) -> DetectedCause:
    """The earliest cause that the provider did not read past. One that is confirmed outranks any suspect."""
    if len(causes) == 1:
        return causes[0]
    fitting = [cause for cause in causes if not (cause.kind.is_edit and reads_past(step, cause))]
    return min(fitting or causes, key=lambda cause: (cause.evidence != "confirmed", cause.position.share))


def readable_before(step: Step, cause: DetectedCause) -> int:
    """How many tokens the rules leave readable when the prompt is spoiled from this cause on."""
    if not step.parent.breakpoints:
        return round(cause.position.share * prompt_tokens(step.parent))
    blocks = cause.position.block if cause.readable_blocks is None else cause.readable_blocks
    return entry_within(step.parent, blocks, step.child).tokens


def reads_past(step: Step, cause: DetectedCause) -> bool:
    """Whether the provider read more than lies before this cause, which therefore did not stop it."""
    old, share = step.pair.old, cause.position.share
    # A chat template decides in which order tools and system prompt come.
    if cause.kind.is_edit and not step.parent.breakpoints:
        share = max(share, old.position(old.history_start).share)
    return step.read_tokens > share * prompt_tokens(step.parent) * ESTIMATE_MARGIN + SLACK_TOKENS


def stops_well_before(step: Step, cause: DetectedCause) -> bool:
    """Whether far less was read than a cause in the history leaves readable, so that something else came first."""
    read, rules = step.read_tokens, step.child.rules
    if not cause.position.share or cause.position.block < step.pair.old.history_start:
        return False
    if step.parent.breakpoints:
        return not read and bool(step.parent.usage) and readable_before(step, cause) > 0
    # An automatic cache has a minimum and stores in steps, so only a gap of half a sizeable prefix is beyond doubt.
    readable = readable_before(step, cause)
    return readable > rules.minimum_tokens * 2 and read < readable / 2 - step.child.server.step_tokens


def _steps_to(hits: Sequence[LinkedCall]) -> Iterator[Step]:
    """Made again on demand, since a step holds two prompts and each open session would keep several."""
    for hit in hits:
        if parent := hit.parent:
            yield Step.between(parent, hit, continues=hit.continues)


def _up_to(step: Step, end: int) -> Step:
    """The step, with only the parent's first `end` blocks open to the detectors."""
    return replace(step, expected=Entry(step.parent, 0, False, end))
