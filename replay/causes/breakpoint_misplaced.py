from collections.abc import Iterator

from replay.analysis.cache.rules import cached_end, markers
from replay.analysis.cause import CauseKind, DetectedCause, Facts, Page, Quoting, Words
from replay.analysis.detection import ADVICE, MISSED, Step
from replay.causes._blocks import marked_path
from replay.causes.lookback import entry_end_in_child
from replay.model.call import Visible
from replay.model.location import JsonPath, Location

BREAKPOINT_MISPLACED = CauseKind(
    code="breakpoint-misplaced",
    needs=Visible.MARKERS,
    check="changed-request",
    remedy="a marker is added at the end of the repeated part",
    page=Page(
        title="The shared part never ended at a marker, or the marker moved back.",
        meaning="Entries are written at markers and nowhere else. If the only marker follows text that varies, each "
        "request writes an entry that no other can read.",
        broken="content = [text(RUBRIC), mark(text(item))]",
        repaired="content = [mark(text(RUBRIC)), text(item)]",
    ),
)


class MovedBack(Facts, frozen=True):
    kind = BREAKPOINT_MISPLACED
    entry: JsonPath

    def words(self, quote: Quoting) -> Words:
        summary = "the last marker moved back, ahead of the entry that the parent wrote"
        return Words(summary, f"keep a marker at or after {quote.path(self.entry)}")


class HistoryUnmarked(Facts, frozen=True):
    kind = BREAKPOINT_MISPLACED

    def words(self, quote: Quoting) -> Words:
        return Words(
            "the history is sent again after the last marker", "put a marker on the newest message of every request"
        )


class SharedStartUnmarked(Facts, frozen=True):
    kind = BREAKPOINT_MISPLACED
    block: JsonPath
    ends_inside: bool

    def words(self, quote: Quoting) -> Words:
        fix = f"put a marker on {quote.path(self.block)}, the last block that these requests share"
        if self.ends_inside:
            fix = f"split {quote.path(self.block)} where its fixed text ends, and put a marker on the fixed part"
        return Words("the shared start of these requests never ends at a marker", fix)


@MISSED.detector(order=40)
def moved_back(step: Step) -> Iterator[DetectedCause]:
    child, end = step.child, entry_end_in_child(step)
    if end and markers(child) and (last := cached_end(child)) < end:
        facts, location = MovedBack(marked_path(child, end)), Location(marked_path(child, last))
        yield DetectedCause(facts, location, step.pair.old.position(last), group=("moved back",))


@ADVICE.detector()
def unmarked_prefix(step: Step) -> Iterator[DetectedCause]:
    if unmarked := step.unmarked:
        end, inside = unmarked.end, unmarked.ends_inside_block
        path = step.pair.new.path(end) if inside else marked_path(step.child, end)
        yield DetectedCause(
            HistoryUnmarked() if step.continues else SharedStartUnmarked(path, inside),
            Location(path),
            step.pair.old.position(end),
            role="advice",
            group=("history" if step.continues else "shared start",),
            avoidable_tokens=unmarked.avoidable_tokens,
        )
