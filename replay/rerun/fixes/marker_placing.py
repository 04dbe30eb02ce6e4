"""Decides where cache markers go: adds those that the findings ask for, and removes those over the limit."""

from collections.abc import Sequence

from replay.analysis.cache.entries import prompt_tokens
from replay.analysis.cache.expectation import of_branch
from replay.analysis.cause import Facts
from replay.analysis.detection import Step
from replay.analysis.diffing.sequences import common_prefix
from replay.analysis.pair import Pair
from replay.analysis.stages import JudgedCall
from replay.causes._throw_away import ThrowAwayMarked
from replay.causes.breakpoint_misplaced import HistoryUnmarked, SharedStartUnmarked, message_extended, moved_back
from replay.causes.lookback import out_of_reach
from replay.causes.too_many_breakpoints import TOO_MANY_BREAKPOINTS
from replay.model.blocks import DEFAULT_TTL
from replay.model.prompt import Marker
from replay.rerun.fixes.drafts import Draft, Kinds, is_writable, relinked
from replay.rerun.fixes.marker_writing import markable_end, with_markers, with_split, written_markers

_MOST_MARKERS = 4
_WORTH_A_SPLIT = 2000  # Characters.

SharedStarts = dict[int, dict[int, str]]
"""By a prefix's length in blocks and its hash, the text with which the next block always starts."""


def needing_newest_marker(calls: Sequence[JudgedCall], kinds: Kinds) -> set[JudgedCall]:
    """The calls of each conversation whose history is sent again with no marker behind it."""
    needy: set[JudgedCall] = set()
    for version in calls:
        if version.continues and (version.parent in needy or _history_is_unmarked(version, kinds)):
            link: JudgedCall | None = version
            while link and link not in needy:
                needy.add(link)
                link = link.parent if link.continues else None
    return needy


def with_markers_fixed(
    recorded: Sequence[JudgedCall], calls: Sequence[JudgedCall], kinds: Kinds, newest: set[JudgedCall]
) -> list[JudgedCall]:
    """`calls` are the recorded calls with their edits undone."""
    starts, versions = _shared_starts(calls, kinds), dict[JudgedCall, JudgedCall]()
    throw_aways = _throw_aways(recorded, kinds)
    for original, version in zip(recorded, calls, strict=True):
        fixed, causes = relinked(version, versions), version.judgement.causes
        if fixed.breakpoints and is_writable(fixed.call):
            fixed, ends = _with_shared_starts(fixed, starts)
            if original in throw_aways:
                fixed = _with_marker_ahead(fixed, throw_aways[original])
            elif original in newest:
                ends = [len(fixed.prompt.keys), *ends, *([] if fixed.prompt.markers else [fixed.prompt.history_start])]
            if ends or any(each.kind is TOO_MANY_BREAKPOINTS and each.kind in kinds for each in causes):
                fixed = _with_more(fixed, ends)
            if (fixed is not original or causes) and (end := _unreached_end(fixed, kinds)):
                fixed = _with_more(fixed, [end, *ends])
        versions[version] = fixed
    return list(versions.values())


def _throw_aways(calls: Sequence[JudgedCall], kinds: Kinds) -> dict[JudgedCall, int]:
    """The calls whose marker is on a text that is never sent again, each with the number of that text's blocks."""
    found, parents = {}, {judged.parent for judged in calls}
    for judged in calls:
        for facts in (cause.facts for cause in judged.judgement.causes if cause.kind in kinds):
            if isinstance(facts, ThrowAwayMarked) and judged.parent:
                found[judged.parent] = facts.blocks
                if judged not in parents:  # No later call shows what it throws away, so it is taken to do the same.
                    found[judged] = facts.blocks
    return found


def _with_marker_ahead(version: JudgedCall, blocks: int) -> JudgedCall:
    """The call with no marker on its last blocks, and one just ahead of them."""
    prompt, end = version.prompt, len(version.prompt.keys) - blocks
    ttl = prompt.markers[-1].ttl if prompt.markers else DEFAULT_TTL
    if (syntax := prompt.dialect.marker) and prompt.dialect.automatic_marker(prompt.body.outline()):
        draft = Draft(version)
        draft.set(syntax.name, None)
        version = draft.finished()
    return with_markers(version, [*(each for each in written_markers(version) if each.end < end), Marker(end, ttl)])


def _lacks_marker(version: JudgedCall, kinds: Kinds, where: type[Facts]) -> bool:
    """Whether it is blamed for caching nothing, or for this unmarked part, and that is to be undone."""
    causes = (cause for cause in version.judgement.causes if cause.kind in kinds and version.breakpoints)
    return any(cause.kind.check == "never-cached" or isinstance(cause.facts, where) for cause in causes)


def _history_is_unmarked(version: JudgedCall, kinds: Kinds) -> bool:
    return prompt_tokens(version) >= version.rules.minimum_tokens and _lacks_marker(version, kinds, HistoryUnmarked)


def _shared_starts(versions: Sequence[JudgedCall], kinds: Kinds) -> SharedStarts:
    starts: SharedStarts = {}
    by_id = {version.id: version for version in versions}
    for version in versions:
        if version.continues or not _lacks_marker(version, kinds, SharedStartUnmarked):
            continue
        named = (each.against for each in version.judgement.causes if isinstance(each.facts, SharedStartUnmarked))
        if (other := by_id.get(next(named, ""), version.parent)) is None:
            continue
        expected = of_branch(pair := Pair(other, version), version)
        if expected.shared_tokens < version.rules.minimum_tokens:
            continue
        end = min(expected.shared_blocks or 0, pair.common)
        texts = [prompt.blocks[end].value for prompt in (pair.old, pair.new) if end < len(prompt.keys)]
        text = _common_text(*texts) if [type(text) for text in texts] == [str, str] else ""
        known, prefix = starts.setdefault(end, {}), hash(tuple(version.prompt.keys[:end]))
        known[prefix] = _common_text(known[prefix] + ".", text + ",") if known.get(prefix, text) != text else text
    return starts


def _common_text(first: str, second: str) -> str:
    """The start that two texts share, cut at a line end or else a space. Empty if it is not worth a marker."""
    shared = first[: min(common_prefix(first, second), len(first.rstrip()) - 1, len(second.rstrip()) - 1)]
    cuts = (shared[: shared.rfind(gap) + 1] for gap in "\n ")
    return next((cut for cut in cuts if len(cut) >= max(_WORTH_A_SPLIT, len(shared) * 0.9)), "")


def _with_shared_starts(version: JudgedCall, starts: SharedStarts) -> tuple[JudgedCall, list[int]]:
    """Where the shared starts end in this call, and the call with any block split in which one ends.

    Every request with such a start gets a marker, as it would once the program is mended.
    """
    ends: list[int] = []
    for end in sorted(starts, reverse=True):
        prompt = version.prompt
        if (text := starts[end].get(hash(tuple(prompt.keys[:end])))) is None:
            continue
        value = prompt.blocks[end].value if text and end < len(prompt.keys) else None
        if type(value) is str and value.startswith(text) and value[len(text) :].strip():
            version = with_split(version, end, len(text))
        grown = len(version.prompt.keys) - len(prompt.keys)
        ends = [*(later + grown for later in ends), end + grown]
    return version, ends


def _unreached_end(version: JudgedCall, kinds: Kinds) -> int:
    """The end of the parent's entry, if this call still starts with it and no marker reaches it."""
    if version.parent is None:
        return 0
    step, end = Step.between(version.parent, version), version.parent.cached_end
    causes = (*moved_back.detect(step), *out_of_reach.detect(step), *message_extended.detect(step))
    return end if end <= step.pair.common and any(cause.kind in kinds for cause in causes) else 0


def _with_more(version: JudgedCall, ends: list[int]) -> JudgedCall:
    """Add markers, the most needed first. Past the limit, the oldest in the history go, then those in the head."""
    prompt, written = version.prompt, {marker.end: marker for marker in written_markers(version)}
    automatic = [marker for marker in prompt.markers if marker.end not in written]
    head = [end for end in written if end <= prompt.history_start]
    ranked = [
        *([] if automatic else list(written)[-1:]),
        *(markable_end(version, end) for end in ends),
        *reversed(head),
        *reversed(written),
    ]
    free = [end for end in dict.fromkeys(ranked) if end and all(marker.end != end for marker in automatic)]

    def marker_at(end: int) -> Marker:
        # Long lifetimes must come first, which holds if it copies the next marker's.
        following = [marker for marker in prompt.markers if marker.end >= end][:1] or prompt.markers[-1:]
        return Marker(end, following[0].ttl if following else DEFAULT_TTL)

    room = (version.rules.max_breakpoints or _MOST_MARKERS) - len(automatic)
    return with_markers(version, map(marker_at, free[:room]))
