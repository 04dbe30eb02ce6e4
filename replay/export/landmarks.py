"""The few blocks of a prompt that a finding about markers turns on."""

from collections.abc import Sequence

from replay.analysis.stages import JudgedCall
from replay.causes.catalog import kind_of
from replay.diagnosis.comparison import title_of
from replay.diagnosis.results import Cause
from replay.export.bundle.lines import Landmark
from replay.export.censor import Censor
from replay.model.blocks import DEFAULT_TTL
from replay.model.call import Visible
from replay.model.location import path_text
from replay.wording import duration

_MOST = 12


def is_about_markers(cause: Cause) -> bool:
    return Visible.MARKERS in kind_of(cause.code).needs


def landmarks(call: JudgedCall, parent: JudgedCall | None, causes: Sequence[Cause], censor: Censor) -> list[Landmark]:
    """Those with a marker in either call, the last that the two share, and the first that they do not."""
    prompt = call.prompt
    if not any(map(is_about_markers, causes)) or not prompt.keys:
        return []
    own, parents = _markers(call), _markers(parent) if parent else {}
    shared = call.common if parent else 0
    places = {*own, *(at for at in parents if at < shared), shared - 1, shared, len(prompt.keys) - 1}
    return [
        Landmark(
            path=censor.path(path_text(prompt.path(at))),
            title=censor.title(title_of(prompt.blocks[at])),
            end=prompt.offsets[at + 1],
            is_shared=at < shared,
            marker=own.get(at, ""),
            parents_marker=parents.get(at, "") if at < shared else "",
        )
        for at in sorted(at for at in places if 0 <= at < len(prompt.keys))[-_MOST:]
    ]


def _markers(call: JudgedCall) -> dict[int, str]:
    """By the block that each stands on, its lifetime."""
    return {each.end - 1: "default" if each.ttl == DEFAULT_TTL else duration(each.ttl) for each in call.prompt.markers}
