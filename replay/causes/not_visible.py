"""Misses in a part that the log lacks: the whole request, some of its parts, or a text that was cut."""

from collections.abc import Iterator
from typing import Literal

from msgspec.structs import replace

from replay.analysis.blame import reads_past
from replay.analysis.blind_spots import Note
from replay.analysis.cause import CauseKind, DetectedCause, Facts, Page, Quoting, Words
from replay.analysis.detection import CHANGED, LAPSED, MISSED, UNEXPLAINED, Lapse, Puzzle, Step
from replay.causes._blocks import Subject, edit_cause
from replay.causes._lapses import RECORD, how_to_record, told_cause
from replay.causes.history_edited import HISTORY_EDITED
from replay.causes.system_changed import SYSTEM_CHANGED
from replay.causes.tools_changed import TOOLS_CHANGED
from replay.model.call import Visible
from replay.wording import counted, listed

NOT_VISIBLE = CauseKind(
    code="not-visible",
    category="unknown",
    predicts_miss=True,
    obstacle="the log lacks the text that changed",
    page=Page(
        title="Usage shows a miss, and the log lacks the part that could explain it.",
        meaning="Transcripts give only usage, traces often only a part of the request, and loggers cut long texts. "
        "The token counts still show what was paid twice. Only a whole request can show why.",
        broken='log.write(json.dumps({"request": shortened(request), "response": reply}))',
        repaired="replay.capture()  # Records each request as it is sent.\n# For any program: replay run -- COMMAND",
    ),
)

PART_NAMES = {
    Visible.TOOLS: "the tools",
    Visible.SYSTEM: "the system prompt",
    Visible.HISTORY: "the messages",
    Visible.MARKERS: "the cache markers",
    Visible.KEY_ORDER: "the order of keys",
    Visible.SETTINGS: "the settings",
}
_REMOVED_TOKENS = 1024  # A prompt also shrinks a little when a reminder or the last reasoning is dropped.


Sign = Literal["uncached", "shorter", "at-prompt", "none"]
"""The little that a log without requests shows of a miss."""


class RequestUnseen(Facts, frozen=True, kw_only=True):
    kind = NOT_VISIBLE
    to_record: str
    sign: Sign
    is_automatic: bool

    def words(self, quote: Quoting) -> Words:
        summary = {
            "uncached": "the provider cached nothing, as when a request has no cache marker",
            "shorter": "the prompt shrank, and what was left of it was paid for again",
            "at-prompt": "the cache missed at a new prompt",
            "none": "the cache missed",
        }[self.sign]
        may_be_chance = self.is_automatic and self.sign != "shorter"
        chance = ", and this provider also drops entries at random" if may_be_chance else ""
        return Words(f"{summary}; only the request could show why{chance}", f"to see it next time, {self.to_record}")


class PartsUnseen(Facts, frozen=True):
    kind = NOT_VISIBLE
    parts: tuple[str, ...]
    to_record: str

    def words(self, quote: Quoting) -> Words:
        summary = f"the cache missed with no change that the log shows, and it lacks {listed(self.parts, 6)}"
        return Words(summary, self.to_record)


class HiddenPartChanged(Facts, frozen=True):
    kind = NOT_VISIBLE
    subject: Subject
    growth: int

    def words(self, quote: Quoting) -> Words:
        by = f"{'longer' if self.growth > 0 else 'shorter'} by about {counted(abs(self.growth), 'character')}"
        summary = f"{self.subject.phrase(quote)} changed in a part that the log hides: its mark shows it {by}"
        return Words(summary, f"{RECORD}, or raise the logger's limit")


class MessageMaybeCut(Facts, frozen=True):
    kind = HISTORY_EDITED
    subject: Subject

    def words(self, quote: Quoting) -> Words:
        summary = f"{self.subject.phrase(quote)} was cut short, unless a logger did that: the token counts cannot tell"
        return Words(summary, f"if your program cuts it, do so before it is first sent; to be sure, {RECORD}")


class SystemMaybeCut(MessageMaybeCut, frozen=True):
    kind = SYSTEM_CHANGED


class ToolMaybeCut(MessageMaybeCut, frozen=True):
    kind = TOOLS_CHANGED


@CHANGED.detector(order=50)
def maybe_cut(step: Step) -> Iterator[DetectedCause]:
    for edit in step.changes.doubtful_cuts:
        facts = {"tools": ToolMaybeCut, "system": SystemMaybeCut}.get(edit.section, MessageMaybeCut)
        yield replace(edit_cause(step, edit, facts(Subject.of(edit.block, edit.section))), evidence="suspected")


@MISSED.detector(order=5)
def hidden_part_changed(step: Step) -> Iterator[DetectedCause]:
    """Only the first that can have stopped the provider."""
    for edit, growth in step.changes.hidden:
        cause = edit_cause(step, edit, HiddenPartChanged(Subject.of(edit.block, edit.section), growth))
        if not reads_past(step, replace(cause, position=step.pair.old.position(edit.change.old + 1))):
            yield replace(cause, evidence="suspected")
            return


@UNEXPLAINED.detector(order=95)
def parts_unseen(puzzle: Puzzle) -> Iterator[DetectedCause]:
    child = puzzle.step.child
    # Markers, and the order of keys, are beside the point in most automatic caches.
    harmless = Visible(0) if child.breakpoints else Visible.MARKERS | Visible.KEY_ORDER
    parts = [name for part, name in PART_NAMES.items() if part not in puzzle.visible | harmless]
    if Note.CUT_BY_LOGGER in puzzle.notes:
        parts.append("some of the text")
    if parts:
        facts = PartsUnseen(tuple(parts), how_to_record(child.call.writer))
        yield DetectedCause(facts, evidence="suspected", group=("parts",))


@LAPSED.detector()
def request_unseen(lapse: Lapse) -> Iterator[DetectedCause]:
    sign, is_automatic = _sign_of(lapse), not lapse.child.breakpoints
    facts = RequestUnseen(to_record=how_to_record(lapse.told.writer), sign=sign, is_automatic=is_automatic)
    yield told_cause(lapse, facts, sign)


def _sign_of(lapse: Lapse) -> Sign:
    child = lapse.child
    if child.breakpoints and child.usage and not (child.usage.read or child.usage.write):
        return "uncached"
    if "prompt" in lapse.told.events:
        return "at-prompt"
    return "shorter" if lapse.removed_tokens > _REMOVED_TOKENS else "none"
