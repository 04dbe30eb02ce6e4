from collections.abc import Iterator

from replay.analysis.cause import CauseKind, DetectedCause, Facts, Page, Quoting, Words
from replay.analysis.detection import MISSED, Step
from replay.model.call import Visible
from replay.wording import duration

CONCURRENT = CauseKind(
    code="concurrent",
    needs=Visible.TIMES,
    remedy="the calls wait until the first reply begins",
    page=Page(
        title="The call started before the entry that it needed was written.",
        meaning="An entry can be read once the reply of the request that writes it has begun. Requests that start "
        "together all miss, and all pay to write the same prefix.",
        broken="await asyncio.gather(*(ask(item) for item in items))",
        repaired="await ask(items[0])\nawait asyncio.gather(*(ask(item) for item in items[1:]))",
    ),
)

_SAME_MOMENT_S = 1.0  # Hardly any reply begins sooner.
_WAS_CACHED = 0.9  # A parent that read this share of the entry did not have to write it.


class StartedTooEarly(Facts, frozen=True):
    kind = CONCURRENT
    gap_s: float

    def words(self, quote: Quoting) -> Words:
        return Words(
            f"it started {duration(self.gap_s)} after the call that writes this prefix, before that reply began",
            "send one request first, and start the others once its reply begins",
        )


@MISSED.detector(order=20)
def started_too_early(step: Step) -> Iterator[DetectedCause]:
    parent, gap = step.parent, step.pair.gap
    wrote = (
        parent.read_tokens < step.expected.tokens * _WAS_CACHED if parent.usage else parent.judgement.verdict != "hit"
    )
    if gap is None or not wrote:
        return
    # A log with no timing can only hint, and one that gives every call the same time not even that.
    if (overlaps := step.pair.overlaps) or (overlaps is None and 0 < gap < _SAME_MOMENT_S):
        yield DetectedCause(StartedTooEarly(gap), evidence="confirmed" if overlaps else "suspected")
