"""When the analysis asks for causes, and what it shows the detectors then."""

from collections.abc import Callable, Iterable
from typing import Any, Generic, Protocol, TypeVar

from msgspec import Struct

from replay.analysis.blind_spots import Note
from replay.analysis.cache.entries import Entry
from replay.analysis.cache.expectation import Unmarked
from replay.analysis.cause import DetectedCause
from replay.analysis.edits import Changes, changes_in
from replay.analysis.lazy import lazy
from replay.analysis.lineage.descendants import Descendants
from replay.analysis.lineage.summaries import compaction_item
from replay.analysis.pair import Pair
from replay.analysis.stages import JudgedCall, LinkedCall
from replay.model.call import Reported, Visible

_ALL_VISIBLE = Visible.ALL  # Tested first, since the operators of a flag are slow.


class Step(Struct, frozen=True, kw_only=True, dict=True):
    """From a parent to a child that should have read `expected`."""

    pair: Pair
    child: LinkedCall
    expected: Entry
    continues: bool = True
    found_summary: int | None = None
    """The block of the child that the search for its parent took for a summary of the history."""
    unmarked: Unmarked | None = None
    left_tokens: int = 0
    """All that the parent left, which is more than `expected` if the child is shorter."""
    descendants: Descendants = Descendants()

    @classmethod
    def between(
        cls, parent: JudgedCall, child: LinkedCall, end: int | None = None, *, continues: bool = True
    ) -> "Step":
        """For any two calls. Only the parent's first `end` blocks matter, by default all that it had cached."""
        return cls(pair=Pair(parent, child), child=child, expected=Entry(parent, 0, False, end), continues=continues)

    @property
    def parent(self) -> JudgedCall:
        return self.pair.parent

    @property
    def visible(self) -> Visible:
        before, after = self.pair.parent.call.visible, self.child.call.visible
        return before if before is after else before & after

    @property
    def read_tokens(self) -> int:
        """What the child read as it arrived. In usage that adds up passes, the second reads what the first wrote."""
        usage, read = self.child.usage, self.child.read_tokens
        if usage and self.child.reply.summed and self.expected.exact:
            expected = self.expected.tokens
            return read - expected if expected < read < 2 * expected <= read + (usage.write or 0) else read
        return read

    @property
    def changes_format(self) -> bool:
        """The conversation moved to another wire format, so every block differs in form and none of that matters."""
        return self.continues and self.pair.parent.call.dialect is not self.child.call.dialect

    @lazy
    def summary(self) -> int | None:
        """The block of the child that replaces the history, if one does."""
        if not self.continues or self.changes_format:
            return None
        return compaction_item(self.pair) if self.found_summary is None else self.found_summary

    @lazy
    def changes(self) -> Changes:
        """A branch is another conversation, so its history is meant to differ. So is one that was summarised."""
        if self.changes_format:
            return Changes()
        return changes_in(self.pair, self.expected.end, with_history=self.continues and self.summary is None)


class Puzzle(Struct, frozen=True, kw_only=True):
    """A miss that no cause accounts for."""

    step: Step
    notes: tuple[Note, ...]
    session_ever_read: bool
    stopped_early: bool
    """There is a change, but the provider stopped reading well before it."""

    @property
    def visible(self) -> Visible:
        return self.step.visible


class Lapse(Struct, frozen=True, kw_only=True):
    """From a parent to its next turn, in a log that lacks both requests."""

    parent: JudgedCall
    child: LinkedCall
    told: Reported
    idle_s: float | None
    lost_tokens: int
    removed_tokens: int
    """By how much the prompt shrank."""

    @property
    def visible(self) -> Visible:
        """Its causes rest on what the log tells outright, so none has to be left out."""
        return Visible.ALL


class _Shown(Protocol):
    @property
    def visible(self) -> Visible: ...


Shown = TypeVar("Shown", bound=_Shown)


class Detector(Struct, Generic[Shown], frozen=True):
    occasion: "Occasion[Shown]"
    order: int
    detect: Callable[[Shown], Iterable[DetectedCause]]


class Occasion(Generic[Shown]):
    """A point at which the analysis asks for causes. `Shown` is what it then gives to each detector."""

    def detector(self, order: int = 100) -> Callable[[Callable[[Shown], Iterable[DetectedCause]]], Detector[Shown]]:
        """Declares a function as a detector. Of two causes that strike at one place, the lower `order` is blamed."""
        return lambda detect: Detector(self, order, detect)


REFUSED = Occasion[LinkedCall]()
"""The call failed, or has no usage: is it one that the provider does not accept?"""
UNCACHED = Occasion[LinkedCall]()
"""It neither read nor wrote: why could it not be cached at all?"""
CHANGED = Occasion[Step]()
"""It missed, or failed: how does the request differ from its parent?"""
MISSED = Occasion[Step]()
"""It missed: what else stood between it and the entry?"""
NO_SUSPECT = Occasion[Step]()
"""It missed, and the two above found nothing: is there a difference that should have been harmless?"""
SHORT_READ = Occasion[Step]()
"""It fell short by less than a storage step may be: do the calls before it show that the step is not the reason?"""
PROVIDER_TOLD = Occasion[Step]()
"""It missed, the reply names the part that changed, and no cause that was found lies there."""
UNEXPLAINED = Occasion[Puzzle]()
"""It missed, and the two calls show no reason. Do the calls before them? The first cause that is found counts."""
REPLY_NOT_READ = Occasion[Step]()
"""It read its parent's prompt but not the reply, from a server that caches replies."""
HIT = Occasion[Step]()
"""For advice on a hit."""
ADVICE = Occasion[Step]()
"""For advice on any call that has a parent."""
LAPSED = Occasion[Lapse]()
"""The log lacks the request, and usage shows a miss. The causes that are confirmed count, or else the first."""
SUMMARISED = Occasion[Lapse]()
"""The log lacks the request, and says that the history was replaced."""


class Detectors:
    def __init__(self, detectors: Iterable[Detector[Any]]) -> None:
        self._by_occasion: dict[Occasion[Any], list[Detector[Any]]] = {}
        for detector in sorted(detectors, key=lambda detector: detector.order):
            self._by_occasion.setdefault(detector.occasion, []).append(detector)

    def run(self, occasion: Occasion[Shown], shown: Shown) -> list[DetectedCause]:
        """What cannot be seen is not guessed: a cause is left out if the log lacks a part that it needs."""
        found: list[DetectedCause] = []
        for detector in self._by_occasion.get(occasion, ()):
            found += detector.detect(shown)
        if not found or (visible := shown.visible) is _ALL_VISIBLE:
            return found
        return [cause for cause in found if cause.kind.needs in visible]
