"""A diagnosis less its calls, in a form that adds up over the parts of a log."""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from replay.diagnosis.findings import Tally, findings_from
from replay.diagnosis.notes import Limits, Pricing, notes_on
from replay.diagnosis.releases import JudgedOf, ReleaseTally, release_summaries
from replay.diagnosis.results import CallReport, Diagnosis
from replay.diagnosis.spending.tally import SpendTally
from replay.diagnosis.spending.timeline import spending_from
from replay.diagnosis.totals import Subtotals, added_up


class Digest(Struct, frozen=True):
    subtotals: Subtotals
    tallies: list[Tally]
    releases: list[ReleaseTally]
    spend: SpendTally
    limits: Counter[Limits]
    pricings: set[Pricing]


def diagnosis_from(
    digests: Sequence[Digest], calls: Sequence[CallReport], judged: JudgedOf, notes: Sequence[str], warnings: list[str]
) -> Diagnosis:
    """No session lies in two digests."""
    limits, pricings = Counter[Limits](), set[Pricing]()
    for digest in digests:
        limits.update(digest.limits)
        pricings |= digest.pricings
    return Diagnosis(
        totals=added_up([digest.subtotals for digest in digests]),
        findings=findings_from(tally for digest in digests for tally in digest.tallies),
        calls=calls,
        releases=release_summaries([tally for digest in digests for tally in digest.releases], judged),
        spending=spending_from([digest.spend for digest in digests]),
        notes=[*notes_on(limits, pricings), *notes],
        warnings=warnings,
    )
