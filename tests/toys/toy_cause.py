"""An example of a cause: a server that keeps one cache for each `voice`. Copied into `replay/causes/`, it works."""

from collections.abc import Iterator

from replay.analysis.cause import CauseKind, DetectedCause, Facts, Page, Quoting, Words
from replay.analysis.detection import CHANGED, Step
from replay.model.call import Visible
from replay.model.jsontext import as_text
from replay.model.location import Location

VOICE_CHANGED = CauseKind(
    code="voice-changed",
    needs=Visible.SETTINGS,
    is_edit=True,
    check="changed-request",
    page=Page(
        title="The call asked for another voice.",
        meaning="Each voice has a cache of its own.",
        broken="ask(history, voice=random.choice(VOICES))",
        repaired='ask(history, voice="dry")',
    ),
)


class OtherVoice(Facts, frozen=True):
    kind = VOICE_CHANGED
    before: str
    after: str

    def words(self, quote: Quoting) -> Words:
        before, after = quote.label(self.before), quote.label(self.after)
        return Words(f"the voice changed from {before} to {after}", "keep one voice for the whole conversation")


@CHANGED.detector()
def other_voice(step: Step) -> Iterator[DetectedCause]:
    before, after = (as_text(each.call.request.get("voice")) for each in (step.parent, step.child))
    if before != after:
        yield DetectedCause(OtherVoice(before, after), Location(("voice",)))
