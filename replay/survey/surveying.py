"""Diagnoses the parts of an indexed target, and again those that turn out to need a session of another part."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Generic

from msgspec import Struct

from replay.analysis.cache.rules import LONG_LIFETIME_S
from replay.config import load_config
from replay.diagnosis.diagnosed import DiagnosedLog, Seen, View
from replay.diagnosis.results import CallReport
from replay.ingest.intake import Intake
from replay.ingest.places import Log, Stretch
from replay.model.call import Logged
from replay.progress import tracked
from replay.survey import parts
from replay.survey.crossings import Crossings, Kind, Market, Offers, Want
from replay.survey.index import Index
from replay.survey.parts import Job, Part
from replay.survey.scanning import Listing, listing_of, scanned
from replay.survey.surveyed import Rereading
from replay.survey.workers import Workers

LARGE_BYTES = 256 * 2**20
_LARGE_LINES = 8000
_SAMPLES, _SAMPLE_BYTES = 8, 2**17
_WORTH_AN_INDEX_BYTES = 2**20
_MOST_READ_AGAIN = 1.5  # Times the whole target.
# The heaviest session that is read again for one call's sake, in parts. A history is always worth it.
_AFFORDABLE: dict[Kind, float] = {"history": float("inf"), "head": 2, "agent": 0.1}


class Outcome(Struct, Generic[Seen], frozen=True):
    seen: Seen
    account: Intake
    offers: Offers
    wants: set[Want]


class Survey:
    def __init__(self, listing: Listing, files: list[tuple[Log, list[Stretch]]], workers: Workers) -> None:
        self.listing = listing
        self.config = load_config()
        self._files = files
        self._workers = workers

    @classmethod
    def of(cls, listing: Listing | None, workers: Workers) -> "Survey | None":
        """None if the target has to be read whole."""
        files = listing and scanned(listing, workers)
        return cls(listing, files, workers) if listing and files else None

    @cached_property
    def index(self) -> Index:
        return Index(self._files)

    def sessions(self) -> dict[str, None]:
        """Their names, far sooner than the index has them."""
        return dict.fromkeys(chain.from_iterable(each.sessions for _, stretches in self._files for each in stretches))

    def run(self, planned: Sequence[Part], view: View[Seen]) -> list[tuple[Part, Outcome[Seen]]] | None:
        """Each part as it was diagnosed in the end, with its outcome.

        None if the parts need so much of each other that the target is better read whole, as when conversations move
        between workers that each have one long session.
        """
        done = list(zip(planned, self._outcomes("Diagnosing", planned, view), strict=True))
        wider, weights = self._widened(done), self.index.weights
        if sum(weights[rank] for part in wider.values() for rank in part.context) > _MOST_READ_AGAIN * sum(weights):
            return None
        for (at, part), outcome in zip(wider.items(), self._outcomes("Linking", wider.values(), view), strict=True):
            done[at] = (part, outcome)
        return done

    def with_payloads(self, ranks: Sequence[int]) -> tuple[DiagnosedLog, Intake]:
        """These sessions as one part, in this process."""
        part = parts.part_of(self.index, ranks)
        crossings = Crossings((job := Job.of(part, self.index, self.config)).own)
        diagnosed, account = parts.diagnose(job, crossings.watch)
        wider = self._widened([(part, Outcome(None, account, crossings.offers, crossings.wants))])
        return self.again(wider[0]) if wider else (diagnosed, account)

    def again(self, part: Part) -> tuple[DiagnosedLog, Intake]:
        return self.rereading(part)()

    def rereading(self, part: Part) -> Rereading:
        return partial(parts.diagnose, Job.of(part, self.index, self.config))

    def alone(self, sessions: Iterable[str]) -> DiagnosedLog:
        """These sessions, as if there were no others. It is the quick way to their payloads."""
        return self.again(Part(sorted(self.index.ranks[name] for name in sessions), []))[0]

    def calls_of(self, sessions: Iterable[str]) -> list[Logged]:
        ranks = sorted(self.index.ranks[name] for name in sessions if name in self.index.ranks)
        return parts.read(Job.of(Part(ranks, []), self.index, self.config))[0] if ranks else []

    def fingerprint(self, part: Part) -> object:
        """It changes whenever the part's diagnosis may."""
        lines = [(log.path, each.places) for log, own in self.index.extracts(part.own) for each in own]
        return lines, [self.index.weights[rank] for rank in part.context], parts.log_end(part, self.index)

    def account(self, of_parts: Iterable[Intake]) -> Intake:
        """Of all that was not read, in the order of the files."""
        account = Intake()
        account.take_account_of(self.listing.account)
        self.index.account_for_other_lines(account)
        for other in of_parts:
            account.take_account_of(other)
        places = {file.log.source: file.log.place for file in self.listing.files}
        account.problems.sort(key=lambda problem: (places.get(problem.source, 0), problem.line or 0))
        # A remark on a whole file comes from each part that has lines of it.
        firsts = {(each.source, each.cause): each for each in reversed(account.problems) if not each.skipped}
        account.problems = [
            each for each in account.problems if each.skipped or firsts[each.source, each.cause] is each
        ]
        return account

    def _outcomes(self, doing: str, planned: Iterable[Part], view: View[Seen]) -> Iterable[Outcome[Seen]]:
        count = len(planned := list(planned))
        jobs = (Job.of(part, self.index, self.config) for part in planned)
        return tracked(doing, self._workers.map(partial(_work, view), jobs, count), count)

    def _widened(self, done: Sequence[tuple[Part, Outcome[Seen]]]) -> dict[int, Part]:
        """By their places, the parts that want a session of another, with that in their context."""
        if not (wants := [want for _, outcome in done for want in outcome.wants]):
            return {}
        others = parts.plan(self.index, sorted(set(self._looked_back_at(done))))
        offers = [outcome.offers for _, outcome in done]
        offers += (outcome.offers for outcome in self._outcomes("Looking back", others, _nothing))
        market, weights, wider = Market(wants, offers), self.index.weights, {}
        for at, (part, outcome) in enumerate(done):
            had = {*part.own, *part.context} if outcome.wants else set()
            found = ((want.kind, market.session_for(want, had)) for want in outcome.wants)
            more = {
                rank
                for kind, rank in found
                if rank is not None and weights[rank] <= parts.PART_WEIGHT * _AFFORDABLE[kind]
            }
            if more:
                wider[at] = Part(part.own, sorted({*part.context, *more}))
        return wider

    def _looked_back_at(self, done: Sequence[tuple[Part, Outcome[Seen]]]) -> Iterator[int]:
        """Where only some sessions are asked for: the others that may have what these want.

        A history is looked for in the hour before, and in one part's worth of sessions, however old.
        """
        index, asked = self.index, set(chain.from_iterable(part.own for part, _ in done))
        for part, outcome in done if len(asked) < len(index.names) else ():
            if wants := outcome.wants:
                since = min(want.until - LONG_LIFETIME_S if want.kind == "history" else want.since for want in wants)
                ranks = set(index.between(since, max(want.until for want in wants)))
                if any(want.kind == "history" for want in wants):
                    ranks.update(parts.sessions_before(index, part.own[0], parts.PART_WEIGHT))
                else:
                    ranks = {rank for rank in ranks if index.weights[rank] <= parts.PART_WEIGHT * _AFFORDABLE["head"]}
                yield from ranks.difference(asked, part.context)


def large_listing(target: Path, *, for_some_sessions: bool, on_cluster: bool) -> Listing | None:
    """None for a target that is quicker to read whole."""
    if (listing := listing_of(target)) is None or on_cluster or listing.size > LARGE_BYTES:
        return listing
    if listing.size < _WORTH_AN_INDEX_BYTES:
        return None
    return listing if for_some_sessions or _estimated_lines(listing) > _LARGE_LINES else None


def _estimated_lines(listing: Listing) -> float:
    """From a few samples, spread evenly over all of its bytes."""
    size, at, sampled, lines = listing.size, 0, 1, 0
    for file in listing.files:
        for offset in range((size // _SAMPLES // 2 - at) % (size // _SAMPLES), file.size, size // _SAMPLES):
            with suppress(OSError), open(file.log.path, "rb") as log:
                log.seek(offset)
                sample = log.read(_SAMPLE_BYTES)
                sampled, lines = sampled + len(sample), lines + sample.count(b"\n")
        at += file.size
    return size * lines / sampled


def _work(view: View[Seen], job: Job) -> Outcome[Seen]:
    crossings = Crossings(job.own)
    diagnosed, account = parts.diagnose(job, crossings.watch)
    own = [call for call in diagnosed.reports.values() if call.session in job.own]
    return Outcome(view(diagnosed, own), account, crossings.offers, crossings.wants)


def _nothing(diagnosed: DiagnosedLog, calls: list[CallReport]) -> None:
    return None
