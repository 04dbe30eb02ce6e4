from collections.abc import Iterator

from replay.analysis.cause import CauseKind, DetectedCause, Facts, Page, Quoting, Words
from replay.analysis.detection import MISSED, Step
from replay.wording import brief

SERVER_EDIT = CauseKind(
    code="server-edit",
    category="provider",
    provider_reasons=("context_compacted",),
    obstacle="the provider made this edit",
    page=Page(
        title="The provider edited the context itself.",
        meaning="Context editing and automatic truncation remove old content on the server. The cache breaks there, "
        "with no change in your request.",
        broken='edit = {"type": "clear_tool_uses_20250919", "trigger": {"type": "input_tokens", "value": 30000}}',
        repaired='edit = {"type": "clear_tool_uses_20250919", "trigger": {"type": "input_tokens", "value": 100000},\n'
        '        "clear_at_least": {"type": "input_tokens", "value": 40000}}',
    ),
)


class ContextEdited(Facts, frozen=True):
    kind = SERVER_EDIT
    edits: str

    def words(self, quote: Quoting) -> Words:
        fix = "raise the trigger in context_management, and set clear_at_least so that it clears rarely and much"
        edits = ", ".join(map(quote.label, self.edits.split(", ")))
        return Words(f"the provider edited the context itself ({brief(edits)})", fix)


class Truncated(Facts, frozen=True):
    kind = SERVER_EDIT

    def words(self, quote: Quoting) -> Words:
        fix = 'set truncation to "disabled", and compact the history yourself in large steps'
        return Words("the provider dropped the oldest items to fit the context", fix)


@MISSED.detector(order=50)
def server_edits(step: Step) -> Iterator[DetectedCause]:
    parent, child, old = step.parent, step.child, step.pair.old
    # No reply tells of a truncation. It shows as fewer tokens for a longer request.
    shrank = parent.usage and child.usage and not parent.reply.summed and child.usage.input < parent.usage.input
    if step.continues and (child.reply.server_edit or (child.options.truncates and step.pair.intact and shrank)):
        facts = ContextEdited(child.reply.server_edit) if child.reply.server_edit else Truncated()
        yield DetectedCause(facts, position=old.position(old.history_start))
