from collections.abc import Iterator

from msgspec.structs import replace

from replay.analysis.cause import CauseKind, DetectedCause, Facts, Page, Quoting, Revision, Words
from replay.analysis.detection import CHANGED, MISSED, Step
from replay.analysis.diffing.texts import text_differences
from replay.analysis.pair import Pair
from replay.causes._blocks import ANYWHERE, Subject, edit_cause, safe_place
from replay.causes._values import earlier_changes, volatile_kind
from replay.model.jsontext import as_text
from replay.model.location import Location
from replay.wording import with_article

VOLATILE_VALUE = CauseKind(
    code="volatile-value",
    is_edit=True,
    check="changed-request",
    provider_reasons_at=ANYWHERE,
    may_be_loggers=True,
    remedy="the value is frozen",
    page=Page(
        title="A time, date, id, counter, temporary path or signature changed.",
        meaning="The cache matches from the first character, so one value that changes spoils all that follows it. "
        "A number or a name counts from its second change. Moving it to the first user message saves only the system "
        "prompt. Put it in the newest message, and leave it there.",
        broken='system = f"You are a support agent. The time is {now()}."',
        repaired='system = "You are a support agent."\nhistory.append(user(f"{question}\\n\\nThe time is {now()}."))',
    ),
)


class ValueChanges(Facts, frozen=True):
    kind = VOLATILE_VALUE
    subject: Subject
    value: str
    has_markers: bool

    def words(self, quote: Quoting) -> Words:
        subject, value = self.subject.phrase(quote), self.value
        if self.subject.kind == "tool" or self.subject.in_system:
            fix = f"move the {value} out of {subject}, {safe_place(self.has_markers)}"
        else:
            fresh = ", and put a fresh one in the newest message" if value in ("time", "date", "counter") else ""
            fix = f"keep the {value} that was first sent{fresh}"
        return Words(f"{with_article(value)} in {subject} changes between requests", fix)


class BillingHeader(Facts, frozen=True):
    kind = VOLATILE_VALUE
    cleared_by_hits = True

    def words(self, quote: Quoting) -> Words:
        summary = "Claude Code's billing header changes, and only api.anthropic.com removes it from the prompt"
        return Words(summary, "set CLAUDE_CODE_ATTRIBUTION_HEADER=0")

    def texts(self, pair: Pair) -> tuple[str, str] | None:
        old, new = pair.old.unhashed, pair.new.unhashed
        return (as_text(old.value), as_text(new.value)) if old and new and old.key != new.key else None


@CHANGED.detector(order=50)
def changing_values(step: Step) -> Iterator[DetectedCause]:
    for edit in step.changes.edits:
        if value := volatile_kind(step, edit):
            facts = ValueChanges(Subject.of(edit.block, edit.section), value, step.child.breakpoints)
            cause = edit_cause(step, edit, facts)
            # One clock may be in every tool. Two values on different lines of one system prompt are two findings.
            where = ("tool",) if edit.block.kind == "tool" else cause.group
            anchor = edit.difference.anchor.rstrip() if edit.section != "messages" else ""
            sort = "clock" if value in ("time", "date") else "other"  # An id that is all digits looks like a counter.
            cause = replace(cause, volatile_kind=value, group=(*where, anchor, sort))
            if earlier := earlier_changes(step, edit):
                first = ((call, was) for call, was in earlier if was.kind is not VOLATILE_VALUE)
                cause = replace(
                    cause, revisions=tuple(Revision(call.id, was, _revised(was, cause)) for call, was in first)
                )
            yield cause


def _revised(first: DetectedCause, later: DetectedCause) -> DetectedCause:
    """The value's first change passed for an edit. Now that it has changed again, that one is volatile too."""
    return replace(
        first, facts=later.facts, group=later.group, volatile_kind=later.volatile_kind, variant=0, program=()
    )


@MISSED.detector(order=60)
def billing_header(step: Step) -> Iterator[DetectedCause]:
    pair, facts = step.pair, BillingHeader()
    if (texts := facts.texts(pair)) and not pair.is_opaque and not step.child.rules.drops_unhashed_lead:
        difference = text_differences(*texts)[0]
        yield DetectedCause(
            facts,
            Location(("system", 0, "text"), difference.offset, difference.line),
            pair.old.position(pair.old.tools_end),
            # A gateway may pass it on to Anthropic; a server with an automatic cache is not Anthropic.
            evidence="suspected" if step.child.breakpoints else "confirmed",
            excerpt=difference.excerpt,
            group=("billing header",),
        )
