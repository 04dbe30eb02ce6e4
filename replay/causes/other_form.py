"""A last suspect, under `system-changed` or `history-edited`: the same text as a string and as a list of one block."""

from collections.abc import Iterator

from replay.analysis.cause import DetectedCause, Facts, Quoting, Words
from replay.analysis.detection import NO_SUSPECT, Step
from replay.causes.history_edited import HISTORY_EDITED
from replay.causes.system_changed import SYSTEM_CHANGED
from replay.model.call import Visible
from replay.model.location import Location


class MessageInOtherForm(Facts, frozen=True):
    kind = HISTORY_EDITED
    obstacle = "only a gateway would tell the two forms apart"
    cleared_by_hits = True

    def words(self, quote: Quoting) -> Words:
        return Words(
            "the same text was sent in another form, which the provider should ignore but a gateway may not",
            "send each message in the same form on every turn: always a string, or always a list of blocks",
        )


class SystemInOtherForm(MessageInOtherForm, frozen=True):
    kind = SYSTEM_CHANGED


@NO_SUSPECT.detector()
def other_form(step: Step) -> Iterator[DetectedCause]:
    pair, old, new = step.pair, step.pair.old, step.pair.new
    if pair.is_opaque or Visible.WIRE_FORM not in step.visible:
        return
    for index in range(min(step.expected.end, pair.common)):
        before, after = old.blocks[index], new.blocks[index]
        if before is after or (before.path, before.wrapped_text) == (after.path, after.wrapped_text):
            continue
        if old.part_of(index) == new.part_of(index) and before.text_path and after.text_path:
            continue  # Only its neighbours moved, as around a marker that is a list item of its own.
        facts = MessageInOtherForm() if index >= new.history_start else SystemInOtherForm()
        yield DetectedCause(
            facts, Location(new.path(index)), old.position(index), evidence="suspected", group=("form",)
        )
        return
