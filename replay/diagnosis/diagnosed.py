"""All the results of one target, and the questions that the CLI, the TUI and exports ask of them."""

from collections import Counter
from collections.abc import Callable, Iterable, MutableMapping, Sequence
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from replay.analysis.stages import JudgedCall
from replay.diagnosis.comparison import Comparison, Picture, compare, key_changes, key_parts, picture
from replay.diagnosis.digest import Digest, diagnosis_from
from replay.diagnosis.findings import tallies_of
from replay.diagnosis.notes import Limits, pricings_of, without_request
from replay.diagnosis.releases import release_tallies
from replay.diagnosis.reporting import worded
from replay.diagnosis.results import CallReport, Diagnosis, SessionSummary
from replay.diagnosis.spending.tally import spend_tally
from replay.diagnosis.stream import Diagnoser, Result
from replay.diagnosis.totals import subtotals_of, totals_of
from replay.diagnosis.unused_writes import UnusedWrites
from replay.errors import ReplayError
from replay.folders import is_rerun
from replay.ingest.ordering import in_order
from replay.model.call import Call, Logged, Reported
from replay.model.lookup import CacheLookup
from replay.progress import tracked

Seen = TypeVar("Seen")
View = Callable[["DiagnosedLog", list[CallReport]], Seen]
"""May run in a worker, on a part of a log and some of its calls. What it gives is all that is kept."""


class AdoptedCall(Struct, frozen=True):
    """A call that was diagnosed elsewhere, with what it takes to show it without its payload."""

    report: CallReport
    picture: Picture
    comparison: Comparison | None = None
    """Against its parent. A call that is only here as another's parent has none."""
    chosen: bool = False
    """The sender asked about this call."""


class DiagnosedLog:
    def __init__(
        self,
        entries: Iterable[Logged] = (),
        warnings: Sequence[str] = (),
        diagnoser: Diagnoser | None = None,
        *,
        log_end: float = 0.0,
        watch: Callable[[JudgedCall], None] | None = None,
    ) -> None:
        """For a part of a log: `log_end` is when the whole ends, and `watch` sees each call as it is judged."""
        self._watch = watch
        self.diagnoser = diagnoser or Diagnoser()
        self.warnings = list(warnings)
        self.reports: dict[str, CallReport] = {}
        """By id, in order of start."""
        self.sessions: dict[str, list[CallReport]] = {}
        self.results: MutableMapping[str, Result] = {}
        """The calls whose payload is at hand."""
        self.limits: dict[str, Limits] = {}
        """For those of them that went to a provider."""
        self.bundled: dict[str, AdoptedCall] = {}
        """The calls that came in a bundle."""
        self.adopted_diagnoses: list[Diagnosis] = []
        """Each sender's own. Its totals also count the calls that did not fit into the bundle."""
        self._writes = UnusedWrites(self.diagnoser.prices, log_end)
        self._before_advice: dict[str, Result] = {}
        self.add(entries := list(entries))
        if self.diagnoser.start_again():
            self.reports, self.sessions, self.results, self._before_advice = {}, {}, {}, {}
            self._writes = UnusedWrites(self.diagnoser.prices, log_end)
            self.add(entries)

    def add(self, entries: Iterable[Logged]) -> None:
        """More calls, which started after those already here."""
        changed = self._before_advice  # The earlier results that are to be replaced.
        ordered = in_order(entries)
        for result in tracked("Diagnosing", self.diagnoser.stream(ordered), len(ordered)):
            for revision in (each for cause in result.causes for each in cause.revisions) if result.causes else ():
                if earlier := changed.get(revision.call) or self.results.get(revision.call):
                    changed[revision.call] = self.diagnoser.revised(earlier, revision)
            self.results[result.report.id] = result
            self.register(result.report)
            if judged := result.judged:
                self.limits[result.report.id] = Limits.of(judged)
                if self._watch:
                    self._watch(judged)
                if result.report.request_logged and not is_rerun(result.report.session):
                    self._writes.add(judged, result.report.cost_usd)
        self._advise(changed)

    def adopt(self, call: AdoptedCall, payload: Logged | None) -> None:
        """Takes a call's report as it stands. Its payload is analysed only so that it can be shown and rerun."""
        report = call.report
        self.bundled[report.id] = call
        self.register(report)
        if payload:
            logged = replace(payload, session=report.session, started=report.started_unix_s, uid=report.uid)
            parent = self.results[report.parent].judged if report.parent and report.parent in self.results else None
            named = (parent, report.relation == "continues") if parent else None
            result = self.diagnoser.diagnose(_with_zero_read(logged, report), report.turn, parent=named)
            self.results[report.id] = replace(result, report=report)
            if result.judged:
                self.limits[report.id] = Limits.of(result.judged)
            for revision in (each for cause in result.causes for each in cause.revisions):
                earlier = self.results[revision.call]
                self.results[revision.call] = replace(self.diagnoser.revised(earlier, revision), report=earlier.report)

    def in_parts(self, calls: Sequence[CallReport], view: View[Seen]) -> list[Seen]:
        """What `view` makes of each part of the log, with its payloads, and of these calls in it. This is one part."""
        return [view(self, list(calls))]

    def register(self, report: CallReport) -> None:
        self.reports[report.id] = report
        self.sessions.setdefault(report.session, []).append(report)

    def chosen(self, calls: Iterable[CallReport]) -> list[CallReport]:
        """Without those that a bundle holds only as parents."""
        if not self.bundled:
            return list(calls)
        return [call for call in calls if call.id not in self.bundled or self.bundled[call.id].chosen]

    def diagnosis(self, calls: Sequence[CallReport] | None = None, notes: Sequence[str] = ()) -> Diagnosis:
        calls = self.chosen(self.reports.values()) if calls is None else list(calls)
        for sent in self.adopted_diagnoses:
            if calls == sent.calls:
                return replace(sent, warnings=self.warnings)
        return diagnosis_from([self.digest(calls)], calls, self.judged, notes, self.warnings)

    def digest(self, calls: Sequence[CallReport]) -> Digest:
        sent = [call for call in calls if call.id in self.limits]
        limits = [self.limits[call.id] for call in sent]
        return Digest(
            subtotals_of(calls),
            list(tallies_of(calls, self.reports)),
            list(release_tallies(call for call in calls if call.release and call.id in self.results)),
            spend_tally(calls),
            Counter(limits),
            pricings_of(sent, limits),
        )

    def summaries(self, calls: Iterable[CallReport]) -> list[SessionSummary]:
        sessions: dict[str, list[CallReport]] = {}
        for call in calls:
            sessions.setdefault(call.session, []).append(call)
        return [SessionSummary(name, own[0].started_unix_s, totals_of(own)) for name, own in sessions.items()]

    def result(self, call: str) -> Result:
        if call not in self.results:
            raise ReplayError(
                f"the payload of {call} is not here: a bundle holds it only if it was exported with --full"
            )
        return self.results[call]

    def with_request(self, call: str) -> Logged:
        if (logged := self.result(call).logged).lacks_request:
            raise ReplayError(f"{call}: {without_request(logged)}.")
        return logged

    def judged(self, call: str) -> JudgedCall:
        if (judged := self.result(call).judged) is None:
            raise ReplayError(f"{call} is a look-up in the response cache, so it sent no prompt to compare")
        return judged

    def sent(self, calls: Iterable[CallReport] | None = None) -> list[JudgedCall]:
        """The calls that went to a provider. Look-ups in a response cache did not."""
        results = self.results.values() if calls is None else (self.result(call.id) for call in calls)
        return [result.judged for result in results if result.judged]

    def compare(self, call: str, baseline: str | None = None) -> Comparison:
        """A call against its parent, or against any other."""
        sent = self.bundled[call].comparison if call in self.bundled and call not in self.results else None
        if sent and baseline in (None, sent.before):
            return sent
        if isinstance(lookup := self.result(call).logged, CacheLookup):
            if baseline is None:
                return Comparison(None, call, key_parts(lookup)[1:])
            if isinstance(earlier := self.result(baseline).logged, CacheLookup):
                return Comparison(baseline, call, list(key_changes(earlier, lookup)))
        parent = self.reports[call].parent
        other = baseline or (parent if parent in self.results else None)
        return compare(self.judged(other) if other else None, self.judged(call), is_parent=other == parent)

    def picture(self, call: str) -> Picture:
        return self.bundled[call].picture if call in self.bundled else picture(self.result(call).judged)

    def _advise(self, changed: dict[str, Result]) -> None:
        """Gives the advice that rests on all calls so far. Later calls can prove it wrong, so it is given afresh."""
        self._before_advice = {}
        for advice in self._writes.advice():
            plain = self._before_advice[advice.call] = changed.get(advice.call) or self.results[advice.call]
            report = replace(plain.report, causes=[*plain.report.causes, worded(advice.cause, advice.usd)])
            changed[advice.call] = replace(plain, report=report, causes=(*plain.causes, advice.cause))
        self.results.update(changed)
        self.reports |= {name: result.report for name, result in changed.items()}
        for session in {result.report.session for result in changed.values()}:
            self.sessions[session] = [self.reports[call.id] for call in self.sessions[session]]


def _with_zero_read(logged: Logged, report: CallReport) -> Logged:
    """The sender may have learned, from calls that the bundle lacks, that a missing count of reads is zero."""
    usage = logged.read_reply().usage if isinstance(logged, Call) and report.read_tokens == 0 else None
    if usage is None or usage.read is not None:
        return logged
    reported = replace(logged.outcome.reported or Reported(), usage=replace(usage, read=0))
    return replace(logged, outcome=replace(logged.outcome, reported=reported))
