from collections.abc import Iterator

from replay.analysis.cache.entries import is_surely_cacheable
from replay.analysis.cache.expectation import WORTH_ADVICE_TOKENS
from replay.analysis.cache.rules import cacheable
from replay.analysis.cause import CauseKind, DetectedCause, Facts, Page, Quoting, Words
from replay.analysis.detection import ADVICE, MISSED, Step
from replay.analysis.diffing.alignment import likeness
from replay.analysis.openings import OPENING, Opening
from replay.analysis.stages import LinkedCall
from replay.causes._blocks import marked_path
from replay.causes._frameworks import Framework, framework_of
from replay.causes._throw_away import ThrowAwayMarked
from replay.causes.lookback import entry_end_in_child
from replay.causes.varying_start import tokens_gained_by_moving
from replay.model.blocks import STOCK_SIZE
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
        "request writes an entry that no other can read. A throw-away last message does that, and so do one "
        "conversation's details at the end of the marked block.",
        broken="content = [text(RUBRIC), mark(text(item))]",
        repaired="content = [mark(text(RUBRIC)), text(item)]",
    ),
)

_SAME_NOTE = 0.5  # A text this like the one that ended the parent is that note again, with other figures.


class MovedBack(Facts, frozen=True):
    kind = BREAKPOINT_MISPLACED
    entry: JsonPath

    def words(self, quote: Quoting) -> Words:
        summary = "the last marker moved back, ahead of the entry that the parent wrote"
        return Words(summary, f"keep a marker at or after {quote.path(self.entry)}")


class HistoryUnmarked(Facts, frozen=True):
    kind = BREAKPOINT_MISPLACED
    has_spare_marker: bool
    framework: Framework | None

    def words(self, quote: Quoting) -> Words:
        how = "put a marker on" if self.has_spare_marker else "all markers are in use, so move the last one to"
        fix = f"{how} the newest message of every request"
        if self.framework:  # Added to the present markers, its own could be too many, or be overridden.
            fix = f"to mark the newest message too, replace the present cache settings: {self.framework.to_mark}"
        return Words("the history is sent again after the last marker", fix)


class SharedStartUnmarked(Facts, frozen=True):
    kind = BREAKPOINT_MISPLACED
    block: JsonPath
    ends_inside: bool

    def words(self, quote: Quoting) -> Words:
        fix = f"put a marker on {quote.path(self.block)}, the last block that these requests share"
        if self.ends_inside:
            fix = f"split {quote.path(self.block)} where its fixed text ends, and put a marker on the fixed part"
        return Words("the shared start of these requests never ends at a marker", fix)


class QuestionMarked(ThrowAwayMarked, frozen=True):
    kind = BREAKPOINT_MISPLACED


class MessageExtended(Facts, frozen=True):
    kind = BREAKPOINT_MISPLACED
    entry: JsonPath

    def words(self, quote: Quoting) -> Words:
        return Words(
            "the message that ended the cached entry has grown, and this model reads only up to a message's end or a "
            "marker",
            f"send what is added as a new user message, or keep a marker on {quote.path(self.entry)}",
        )


@MISSED.detector(order=40)
def message_extended(step: Step) -> Iterator[DetectedCause]:
    child, end = step.child, entry_end_in_child(step)
    if end and is_passed_over(child, end):
        facts, location = MessageExtended(marked_path(child, end)), Location(child.prompt.path(end))
        position = step.pair.old.position(step.expected.end)
        yield DetectedCause(facts, location, position, group=("extended",), readable_blocks=position.block - 1)


def is_passed_over(linked: LinkedCall, end: int) -> bool:
    """Whether a provider that places its own markers looks for no entry here: inside a message or a run of results."""
    prompt = linked.prompt
    if not linked.rules.implicit_breakpoints or linked.options.explicit_only or not 0 < end < len(prompt.keys):
        return False
    in_results = prompt.blocks[end - 1].role == prompt.blocks[end].role == "tool"
    is_inside = in_results or prompt.part_of(end - 1) == prompt.part_of(end)
    return is_inside and all(marker.end != end for marker in linked.markers)


@MISSED.detector(order=40)
def moved_back(step: Step) -> Iterator[DetectedCause]:
    child, end = step.child, entry_end_in_child(step)
    if end and child.markers and (last := child.cached_end) < end:
        facts, location = MovedBack(marked_path(child, end)), Location(marked_path(child, last))
        yield DetectedCause(facts, location, step.pair.old.position(last), group=("moved back",))


@ADVICE.detector()
def unmarked_prefix(step: Step) -> Iterator[DetectedCause]:
    if unmarked := step.unmarked:
        end, inside = unmarked.end, unmarked.ends_inside_block
        path = step.pair.new.path(end) if inside else marked_path(step.child, end)
        has_spare = len(step.pair.new.markers) != step.child.rules.max_breakpoints
        facts: Facts = (
            HistoryUnmarked(has_spare, framework_of(step.child))
            if step.continues
            else SharedStartUnmarked(path, inside)
        )
        group = "history" if step.continues else "shared start"
        if not step.continues and not inside and (question := _question_marked(step, end)):
            facts, path, group = question, marked_path(step.child, step.child.cached_end), "throw-away"
        yield DetectedCause(
            facts,
            Location(path),
            step.pair.old.position(end),
            role="advice",
            group=(group,),
            avoidable_tokens=unmarked.avoidable_tokens,
        )


def _question_marked(step: Step, shared: int) -> QuestionMarked | None:
    """The history has grown where the parent had its last message. Else the two are just different questions."""
    old, new = step.pair.old, step.pair.new
    if len(new.keys) <= len(old.keys) or not (facts := QuestionMarked.behind(step, shared)):
        return None
    has_new_turn = any(block.role == "assistant" for block in new.blocks[shared:])
    asks_again = old.keys[-1] == new.keys[-1] or likeness(old.blocks[-1], new.blocks[-1]) >= _SAME_NOTE
    return facts if has_new_turn or asks_again else None


@OPENING.detector(order=20)
def unmarked_start_of_strangers(opening: Opening) -> Iterator[DetectedCause]:
    """For calls that are not each other's parents, since their system prompts differ. Three must part at one block."""
    call, start, prompt = opening.call, min(opening.differences), opening.call.prompt
    parts_at_one_place = all(spot.block == start.block for spot in opening.differences)
    if not call.breakpoints or not parts_at_one_place or start.block >= len(prompt.keys):
        return
    inside = start.character >= STOCK_SIZE
    shared = opening.tokens(start.size if inside else prompt.offsets[start.block])
    tokens = cacheable(call, shared) - opening.settled_tokens
    if tokens < WORTH_ADVICE_TOKENS or not is_surely_cacheable(call, shared) or tokens_gained_by_moving(opening):
        return
    if inside or all(marker.end != start.block for marker in call.markers):
        path = prompt.path(start.block) if inside else marked_path(call, start.block)
        line = prompt.blocks[start.block].value.count("\n", 0, start.character) + 1 if inside else None
        yield DetectedCause(
            SharedStartUnmarked(path, inside),
            Location(path, start.character if inside else None, line),
            prompt.position(start.block, start.character),
            evidence="confirmed" if call.usage else "predicted",
            role="advice",
            group=("shared start",),
            avoidable_tokens=tokens,
            against=opening.previous.id,
        )
