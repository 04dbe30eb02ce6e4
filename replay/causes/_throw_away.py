"""A last message that is sent once and never again, such as a judge's question or a status line, bears the marker."""

from typing import Literal, Self

from replay.analysis.cause import Category, Facts, Quoting, Words
from replay.analysis.detection import Step
from replay.analysis.diffing.alignment import Change
from replay.analysis.pair import Pair
from replay.model.dialect import Dialect

_MOST_BLOCKS = 2  # Unless they are one message. More are a stretch of the history.


class ThrowAwayMarked(Facts, frozen=True):
    """Which cause it is depends on how the two calls are linked, and on whether a whole message went."""

    blocks: int
    """How many of the parent's last blocks are not sent again."""
    placed_by: Literal["block", "request", "provider"]
    dialect: Dialect

    @property
    def category(self) -> Category:
        return "fixable"

    def words(self, quote: Quoting) -> Words:
        end = "the block before it, where the part that is sent again ends"
        field = self.dialect.marker.name if self.dialect.marker else "marker"
        fixes = {
            "block": f"move the marker off the throw-away text, to {end}",
            "request": f"move the marker off the throw-away text: drop the top-level {field}, and mark {end}",
            "provider": f"the throw-away text is marked for you, so put a marker of your own on {end}",
        }
        summary = "the marker is on a throw-away text that ends the request, so the history ahead of it is not read"
        return Words(summary, fixes[self.placed_by])

    @classmethod
    def of_run(cls, step: Step, run: list[Change]) -> Self | None:
        ended_parent = run[0].op == "removed" and run[-1].old == len(step.pair.old.keys) - 1
        return cls.behind(step, run[0].old) if ended_parent else None

    @classmethod
    def behind(cls, step: Step, resent: int) -> Self | None:
        """If the parent's blocks after the first `resent` are such a text, and no marker ends those before it."""
        parent, old = step.parent, step.pair.old
        count = len(old.keys) - resent
        if not parent.breakpoints or resent <= old.history_start or parent.cached_end <= resent:
            return None
        if step.continues and not _only_moved_on(step.pair, resent):
            return None
        if count > _MOST_BLOCKS and old.part_of(resent) != old.part_of(len(old.keys) - 1):
            return None
        if any(marker.end == resent for marker in parent.markers):
            return None
        if old.dialect.automatic_marker(old.body.outline()):
            return cls(count, "request", old.dialect)
        return cls(count, "block" if any(marker.end > resent for marker in old.markers) else "provider", old.dialect)


def _only_moved_on(pair: Pair, resent: int) -> bool:
    """A user who goes back and asks anew adds no turn. After an earlier edit, no marker here would be read."""
    return pair.new_turn < len(pair.new.keys) and all(change.strikes_at >= resent for change in pair.history_changes)
