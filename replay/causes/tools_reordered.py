from collections.abc import Iterator

from replay.analysis.cause import CauseKind, DetectedCause, Facts, Page, Quoting, Words
from replay.analysis.detection import CHANGED, Step
from replay.analysis.diffing.texts import Excerpt
from replay.causes._blocks import EXCERPT_LENGTH
from replay.model.call import Visible
from replay.model.location import Location
from replay.wording import brief

TOOLS_REORDERED = CauseKind(
    code="tools-reordered",
    needs=Visible.TOOLS,
    is_edit=True,
    check="changed-request",
    provider_reasons=("tools_changed",),
    remedy="the tools keep their first order",
    page=Page(
        title="The same tools were sent in another order.",
        meaning="Order is part of the prompt. A Python set is ordered differently in each process, and tool servers "
        "list their tools in the order in which they answer.",
        broken="tools = list({*builtin_tools, *server_tools})",
        repaired="tools = sorted({*builtin_tools, *server_tools}, key=lambda tool: tool.name)",
    ),
)


class OtherOrder(Facts, frozen=True):
    kind = TOOLS_REORDERED
    before: tuple[str, ...]
    after: tuple[str, ...]
    """The tools' names, from the first that is out of place."""
    follows_others: bool

    def words(self, quote: Quoting) -> Words:
        before, after = (
            brief(", ".join(map(quote.name, names)), EXCERPT_LENGTH) for names in (self.before, self.after)
        )
        return Words(
            "the same tools were sent in another order",
            "sort the tools by name before binding them; a set or a tool server does not keep their order",
            Excerpt("…, " if self.follows_others else "", before, after, ""),
        )


@CHANGED.detector(order=31)
def other_order(step: Step) -> Iterator[DetectedCause]:
    pair = step.pair
    if any(change.op == "moved" for change in step.changes.tools):
        old, new = ([block.name for block in each.blocks[: each.tools_end]] for each in (pair.old, pair.new))
        old, new = [name for name in old if name in new], [name for name in new if name in old]
        same = next((i for i, (before, after) in enumerate(zip(old, new, strict=False)) if before != after), 0)
        at = next((i for i, block in enumerate(pair.new.blocks) if new and block.name == new[same]), pair.common)
        facts = OtherOrder(tuple(old[same:]), tuple(new[same:]), follows_others=same > 0)
        yield DetectedCause(facts, Location(pair.new.path(at)), pair.old.position(at), group=("tools",))
