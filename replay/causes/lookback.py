from collections.abc import Iterator

from replay.analysis.cache.rules import is_in_reach, lookback, positions_between
from replay.analysis.cause import CauseKind, DetectedCause, Facts, Page, Quoting, Words
from replay.analysis.detection import MISSED, Step
from replay.causes._blocks import marked_path
from replay.model.call import Visible
from replay.model.location import JsonPath

LOOKBACK = CauseKind(
    code="lookback",
    needs=Visible.MARKERS,
    check="changed-request",
    remedy="a second marker stays where the previous request had its last",
    page=Page(
        title="The cached entry lies too far behind the marker.",
        meaning="From each marker, the provider looks for an entry at 20 positions and no further. A turn that adds "
        "more blocks than that puts the previous turn's entry out of reach.",
        broken="mark(history[-1])",
        repaired="mark(history[previous_length - 1])  # Where the last request had its marker.\nmark(history[-1])",
    ),
)


class OutOfReach(Facts, frozen=True):
    kind = LOOKBACK
    distance: int
    reach: int
    entry: JsonPath

    def words(self, quote: Quoting) -> Words:
        summary = f"the entry lies {self.distance} positions behind the marker, and the provider looks at {self.reach}"
        if self.reach <= 1:
            summary = "the marker moved on, and in explicit mode the provider reads only where a marker stands"
        return Words(
            summary, f"keep a second marker on {quote.path(self.entry)}, where the previous request had its last"
        )


@MISSED.detector(order=40)
def out_of_reach(step: Step) -> Iterator[DetectedCause]:
    """Only suspected if the entry is in reach once runs of tool calls are merged, as the rules say that they are."""
    child, end = step.child, entry_end_in_child(step)
    ends = [marker.end for marker in child.markers] if end else []
    if (marker := min((each for each in ends if each >= end), default=None)) is None:
        return
    if marker - end < lookback(child):  # There are never more positions than blocks.
        return
    is_sure = not is_in_reach(child, end, marker)
    distance = positions_between(child, end, marker, merge_runs=is_sure and child.rules.merges_tool_runs)
    if distance >= lookback(child):
        position = step.pair.old.position(end)
        yield DetectedCause(
            OutOfReach(distance, lookback(child), marked_path(child, end)),
            position=position,
            evidence="confirmed" if is_sure else "suspected",
            readable_blocks=max((each for each in ends if each < position.block), default=0),
        )


def entry_end_in_child(step: Step) -> int:
    """Where the expected entry ends among the child's blocks. 0 if markers play no part, or an edit hides the place."""
    pair, end = step.pair, step.expected.end
    if not step.child.breakpoints or not step.expected.owner.breakpoints:
        return 0
    if end <= pair.common:
        return end
    return end + pair.new.history_start - pair.old.history_start if pair.same_history else 0
