from collections.abc import Iterator

from replay.analysis.cause import CauseKind, DetectedCause, Facts, Page, Quoting, Words
from replay.analysis.detection import REFUSED
from replay.analysis.stages import LinkedCall
from replay.causes._blocks import marked_path
from replay.model.call import Visible
from replay.model.location import Location

TOO_MANY_BREAKPOINTS = CauseKind(
    code="too-many-breakpoints",
    needs=Visible.MARKERS,
    check="changed-request",
    remedy="the oldest markers are removed",
    page=Page(
        title="The request has more than four markers.",
        meaning="Claude refuses the call. Markers pile up when they are saved with the history, or when middleware "
        "adds its own. A top-level cache_control counts as one.",
        broken="history.append(mark(user(question)))",
        repaired="history.append(user(question))\nmessages = [*history[:-1], mark(copy(history[-1]))]",
    ),
)


class TooMany(Facts, frozen=True):
    kind = TOO_MANY_BREAKPOINTS
    count: int
    most: int

    def words(self, quote: Quoting) -> Words:
        return Words(
            f"the request has {self.count} cache markers, and the provider accepts {self.most}",
            "remove the markers of earlier turns, and check whether middleware adds its own",
        )


@REFUSED.detector()
def too_many(linked: LinkedCall) -> Iterator[DetectedCause]:
    most, found = linked.rules.max_breakpoints, linked.prompt.markers
    if most is not None and len(found) > most:
        yield DetectedCause(TooMany(len(found), most), Location(marked_path(linked, found[most].end)))
