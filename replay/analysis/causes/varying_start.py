"""Advice for separate conversations that share a long text, but behind a short one that varies."""

from collections import deque

from replay.analysis.cache_model import ESTIMATE_MARGIN, lifetime, prompt_tokens
from replay.analysis.causes.places import position
from replay.analysis.diffing.sequences import common_ends, common_prefix
from replay.analysis.diffing.texts import excerpt_of
from replay.analysis.stages import JudgedCall
from replay.diagnosis.results import Cause
from replay.model import placeholders

_MOST_VARYING = 600  # Characters.
_LEAST_SHARED_TOKENS = 1024
_AGENTS_KEPT = 256


class VaryingStarts:
    """Two such prompts may be two agents. From the third on, the text is taken to vary with the request."""

    def __init__(self) -> None:
        self._recent: dict[tuple[str, str, str], deque[JudgedCall]] = {}

    def advice(self, node: JudgedCall) -> Cause | None:
        """For a call that continues none."""
        kin = (node.call.envelope.agent, node.call.envelope.tenant, node.model)
        recent = self._recent[kin] = self._recent.pop(kin, deque(maxlen=2))
        if len(self._recent) > _AGENTS_KEPT:
            del self._recent[next(iter(self._recent))]
        earlier = list(recent)
        recent.append(node)
        if len(earlier) < 2 or (cause := _behind_varying_text(earlier[1], node)) is None:
            return None
        others = (_behind_varying_text(earlier[0], later) for later in (earlier[1], node))
        return cause if all(other and other.path == cause.path for other in others) else None


def _behind_varying_text(old: JudgedCall, new: JudgedCall) -> Cause | None:
    if placeholders.other_keys(old.masked_with, new.masked_with):
        return None
    before, after = old.prompt, new.prompt
    index = common_prefix(before.keys, after.keys)
    if index >= min(len(before.keys), len(after.keys)):
        return None
    was, now = before.blocks[index].value, after.blocks[index].value
    if type(was) is not str or type(now) is not str or abs(len(was) - len(now)) > _MOST_VARYING:
        return None
    start, end = common_ends(was, now)
    if max(len(was), len(now)) - start - end > _MOST_VARYING:
        return None
    stop = index + 1 + common_prefix(before.keys[index + 1 :], after.keys[index + 1 :])
    share = (end + after.offsets[stop] - after.offsets[index + 1]) / after.offsets[-1]
    total, read = prompt_tokens(new), (new.usage and new.usage.read) or 0
    tokens = min(round(share * total), total - read)
    gap = (new.call.started or 0) - (old.call.started or 0)
    if tokens < max(_LEAST_SHARED_TOKENS, new.rules.minimum_tokens * ESTIMATE_MARGIN) or gap > (lifetime(old) or gap):
        return None
    marker = ", and end the shared text with a marker" if new.breakpoints else ""
    return Cause(
        "varying-start",
        after.path(index, ""),
        "these requests share a long text, but a short one that varies comes ahead of it",
        f"move what varies behind the shared text{marker}",
        start,
        now.count("\n", 0, start) + 1,
        excerpt_of(was, now),
        role="advice",
        position=position(after, index, start),
        place=after.path(index),
        avoidable_tokens=tokens,
    )
