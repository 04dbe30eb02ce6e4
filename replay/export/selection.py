"""Chooses the calls that an export holds, and masks them. Every format is drawn from this."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest
from pathlib import PureWindowsPath

from msgspec.structs import asdict, replace

from replay.diagnosis.diagnosed import DiagnosedLog
from replay.diagnosis.results import Commit, Diagnosis, Finding, ReleaseSummary, WrittenAt
from replay.diagnosis.spending.results import Change, Spending
from replay.diagnosis.stream import Result
from replay.errors import ReplayError
from replay.export.bundle.lines import CallLine, Content, DiagnosisLine, PayloadLine, PayloadPacker
from replay.export.censor import Censor
from replay.export.masked_calls import CallMasker
from replay.masking.pattern import Pattern
from replay.model.call import Frame
from replay.model.jsontext import dumps

BYTES_PER_FINDING = 45_000
_CALLS_PER_FINDING = 40  # More than ever fit.
_MAX_FURTHER_CALLS = 600
_FINDINGS_ON_A_PAGE = 50
_MAX_RELEASES = 10


class Selection:
    """A page shows one call for each finding. A bundle holds as many more as fit, and a full one all."""

    def __init__(
        self,
        diagnosed: DiagnosedLog,
        diagnosis: Diagnosis,
        content: Content,
        patterns: Sequence[Pattern],
        *,
        for_page: bool,
    ) -> None:
        self.diagnosed = diagnosed
        self.diagnosis = diagnosis
        """Unmasked: take only figures and codes from it."""
        self.findings = diagnosis.findings[: _FINDINGS_ON_A_PAGE if for_page else None]
        calls = diagnosis.calls
        self._default_call = next((call for call in calls if call.verdict == "error"), calls[-1])
        self.shown_call = (
            None if for_page and diagnosis.spending and not self._default_call.error else self._default_call
        )
        """The call to show when there is no finding. A post-mortem needs none."""
        needed = [call.id for call in calls] if content == "full" else [each.example for each in self.findings]
        if self.shown_call and (for_page or not needed):
            needed.append(self.shown_call.id)
        wanted = dict.fromkeys(needed if for_page else chain(needed, self._further_calls()))
        ids = list(dict.fromkeys(each for call_id in wanted for each in self._with_parent(call_id)))
        self._results = self._with_histories(ids)
        if content == "full":
            if not all(call_id in diagnosed.results for call_id in ids):
                raise ReplayError("--full needs the calls' text, and this is a bundle that was exported without it")
            ids = [result.report.id for result in self._results]
        self.censor = Censor([result.logged for result in self._results], patterns, hides_text=content == "none")
        self._masker = CallMasker(diagnosed, self._results, self.censor)
        self.masked = {each: self._masker.line(diagnosed.reports[each], chosen=each in wanted) for each in ids}
        """By their unmasked ids."""
        if content != "full" and not for_page:
            self._keep_what_fits(needed, list(wanted))

    def diagnosis_line(self) -> DiagnosisLine:
        notes = self.notes()
        held, total = sum(line.chosen for line in self.masked.values()), len(self.diagnosis.calls)
        if held < total:
            notes.append(
                f"This bundle holds {held:,} of the sender's {total:,} calls, and lists only those. "
                "Totals and costs are for all of them."
            )
        findings = list(map(self.masked_finding, self.findings))
        return DiagnosisLine(self.diagnosis.totals, findings, self.releases(), notes, self.spending())

    def releases(self) -> list[ReleaseSummary]:
        return [
            replace(
                each,
                release=self.censor.name(each.release),
                first_changed_block=each.first_changed_block and self.censor.path(each.first_changed_block),
            )
            for each in self.diagnosis.releases[-_MAX_RELEASES:]
        ]

    def spending(self) -> Spending | None:
        def masked(change: Change) -> Change:
            return replace(
                change, **{field: self.censor.name(name) for field, name in asdict(change).items() if type(name) is str}
            )

        spending = self.diagnosis.spending
        return spending and replace(spending, changes=list(map(masked, spending.changes)))

    def call_lines(self) -> list[CallLine]:
        """In order of start."""
        held = {line.report.id: line for call_id in self.diagnosed.reports if (line := self.masked.get(call_id))}
        return [line.with_parent_among(held) for line in held.values()]

    def payload_lines(self) -> Iterator[PayloadLine]:
        packer = PayloadPacker(self.censor.piece)
        for each in self._results:
            yield packer.line(self.masked[each.report.id].report.id, self.censor.all_but_bodies(each.logged))

    def notes(self) -> list[str]:
        return list(map(self.censor.sentence, self.diagnosis.notes))

    def masked_finding(self, finding: Finding) -> Finding:
        original, report = self.diagnosed.reports[finding.example], self.masked[finding.example].report
        cause = report.causes[original.causes.index(finding.cause_in(original))]
        held = [line.report.id for call_id in finding.calls if (line := self.masked.get(call_id)) and line.chosen]
        return replace(
            finding,
            path=cause.path,
            calls=held,
            calls_left_out=finding.calls_left_out + len(finding.calls) - len(held),
            summary=cause.summary,
            fix=cause.fix,
            example=report.id,
            place=cause.place,
            agent=report.agent,
            handoff=cause.handoff,
            written_at=finding.written_at and self._masked_source(finding.written_at),
            called_from=finding.called_from and self._masked_frame(finding.called_from),
        )

    def _masked_source(self, written: WrittenAt) -> WrittenAt:
        """The source is the sender's own, so none of its text goes along."""
        name, commit = self.censor.name, written.commit
        between = commit and commit.between_releases
        commit = commit and Commit(commit.id, None, None, (name(between[0]), name(between[1])) if between else None)
        return WrittenAt(name(written.file), written.line, None, commit, written.package and name(written.package))

    def _masked_frame(self, frame: Frame) -> Frame:
        """A trace gives whole paths, which name the user."""
        path = PureWindowsPath(frame.file)
        return Frame(
            self.censor.name(path.name if path.anchor else frame.file), frame.line, self.censor.name(frame.function)
        )

    def _further_calls(self) -> Iterator[str]:
        """The calls that each finding hit, in turns, and then the rest, the nearest to the first example first."""
        hit = chain.from_iterable(zip_longest(*(finding.calls for finding in self.findings)))
        names = [call.id for call in self.diagnosis.calls]
        centre = names.index(self.findings[0].example if self.findings else self._default_call.id)
        near = sorted(range(len(names)), key=lambda index: abs(index - centre))
        ranked = dict.fromkeys(chain(filter(None, hit), (names[index] for index in near)))
        return islice(ranked, min(_CALLS_PER_FINDING * max(len(self.findings), 1), _MAX_FURTHER_CALLS))

    def _with_parent(self, call_id: str) -> list[str]:
        """Another session may be another customer's, so its call is taken along only to show a cause."""
        call = self.diagnosed.reports[call_id]
        parent = call.parent and self.diagnosed.reports[call.parent]
        return [parent.id, call_id] if parent and (call.causes or parent.session == call.session) else [call_id]

    def _with_histories(self, ids: Sequence[str]) -> list[Result]:
        """Those that have payloads, the exported calls that their causes quote, and the histories on the server."""
        results, found = self.diagnosed.results, set[str]()
        quoted = {cause.against for call_id in ids if call_id in results for cause in results[call_id].causes}
        compared = (call.id for call in self.diagnosis.calls if call.id in quoted)
        for call_id in filter(results.__contains__, (*ids, *compared)):
            judged = results[call_id].judged
            found.add(call_id)
            while (judged := judged and judged.held_from) and judged.id not in found:
                found.add(judged.id)
        return [results[call_id] for call_id in results if call_id in found]

    def _keep_what_fits(self, needed: list[str], wanted: list[str]) -> None:
        room = BYTES_PER_FINDING * max(len(self.findings), 1)
        room -= sum(len(dumps(self.masked_finding(finding))) for finding in self.findings)
        kept: dict[str, CallLine] = {}
        chosen = set(needed)
        for call_id in wanted:
            more = {each: self.masked[each] for each in self._with_parent(call_id) if each not in kept}
            room -= sum(len(dumps(line)) for line in more.values())
            if room < 0 and call_id not in chosen:
                break
            kept |= more
            chosen.add(call_id)
        for call_id in kept.keys() - chosen:
            kept[call_id] = self._masker.line(self.diagnosed.reports[call_id], chosen=False)
        self.masked = kept
