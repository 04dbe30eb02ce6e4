"""Chooses the calls that an export holds, and makes the masked bundle that every format is drawn from."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest

from msgspec.structs import replace

from replay.diagnosis.bundle import Bundle, BundledCall, Overview, cut_loose
from replay.diagnosis.diagnosed import DiagnosedLog
from replay.diagnosis.results import CallReport, Finding
from replay.errors import ReplayError
from replay.export.censor import Censor
from replay.export.entries import EntryMaker, with_histories
from replay.masking.pattern import Pattern
from replay.model.jsontext import dumps
from replay.store.bundle import Content, Packer, Payload

BYTES_PER_FINDING = 45_000
_CALLS_PER_FINDING = 40  # More than ever fit.
_MAX_FURTHER_CALLS = 600


class Extract:
    """With `examples_only`, it holds one call for each of that many findings, which is all that a page shows."""

    def __init__(
        self,
        diagnosed: DiagnosedLog,
        calls: Sequence[CallReport],
        content: Content,
        patterns: Sequence[Pattern],
        examples_only: int | None = None,
    ) -> None:
        self.diagnosed = diagnosed
        self.diagnosis = diagnosed.diagnosis(calls)
        """Unmasked: take only figures and codes from it."""
        self.findings = self.diagnosis.findings[:examples_only]
        self.plain_call = next((call for call in calls if call.verdict == "error"), calls[-1])
        """The call to show when there is no finding."""
        needed = [call.id for call in calls] if content == "full" else [each.example for each in self.findings]
        if examples_only or not needed:
            needed.append(self.plain_call.id)
        wanted = dict.fromkeys(needed if examples_only else chain(needed, self._further_calls()))
        names = list(dict.fromkeys(name for call in wanted for name in self._with_parent(call)))
        self._results = with_histories(diagnosed, names)
        if content == "full":
            if not all(name in diagnosed.results for name in names):
                raise ReplayError("--full needs the calls' text, and this is a bundle that was exported without it")
            names = [result.report.id for result in self._results]
        self.censor = Censor([result.logged for result in self._results], patterns, hides=content == "none")
        maker = self._maker = EntryMaker(diagnosed, self._results, self.censor)
        self.entries = {name: maker.entry(diagnosed.reports[name], chosen=name in wanted) for name in names}
        """By the sender's ids."""
        if content != "full" and not examples_only:
            self._fit(needed, list(wanted))

    def bundle(self) -> Bundle:
        held = {entry.report.id: entry for name in self.diagnosed.reports if (entry := self.entries.get(name))}
        held = {name: cut_loose(entry, held) for name, entry in held.items()}
        censor, diagnosis = self.censor, self.diagnosis
        releases = [
            replace(
                each,
                release=censor.name(each.release),
                first_changed_block=each.first_changed_block and censor.path(each.first_changed_block),
            )
            for each in diagnosis.releases[-10:]
        ]
        findings = list(map(self.masked_finding, self.findings))
        return Bundle(held, Overview(diagnosis.totals, findings, releases, [*self.notes(), *self._sampling_notes()]))

    def notes(self) -> list[str]:
        return list(map(self.censor.words, self.diagnosis.notes))

    def masked_finding(self, finding: Finding) -> Finding:
        original, report = self.diagnosed.reports[finding.example], self.entries[finding.example].report
        cause = report.causes[original.causes.index(finding.cause_in(original))]
        held = [entry.report.id for name in finding.calls if (entry := self.entries.get(name)) and entry.chosen]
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
        )

    def payloads(self) -> Iterator[Payload]:
        packer = Packer(self.censor.piece)
        for each in self._results:
            yield packer.payload(self.entries[each.report.id].report.id, each.logged, self.censor.facts(each.logged))

    def _further_calls(self) -> Iterator[str]:
        """The calls that each finding hit, in turns, and then the rest, the nearest to the first example first."""
        hit = chain.from_iterable(zip_longest(*(finding.calls for finding in self.findings)))
        names = [call.id for call in self.diagnosis.calls]
        centre = names.index(self.findings[0].example if self.findings else self.plain_call.id)
        near = sorted(range(len(names)), key=lambda index: abs(index - centre))
        ranked = dict.fromkeys(chain(filter(None, hit), (names[index] for index in near)))
        return islice(ranked, min(_CALLS_PER_FINDING * max(len(self.findings), 1), _MAX_FURTHER_CALLS))

    def _with_parent(self, name: str) -> list[str]:
        """Another session may be another customer's, so its call is taken along only to show a cause."""
        call = self.diagnosed.reports[name]
        parent = call.parent and self.diagnosed.reports[call.parent]
        return [parent.id, name] if parent and (call.causes or parent.session == call.session) else [name]

    def _fit(self, needed: list[str], wanted: list[str]) -> None:
        room = BYTES_PER_FINDING * max(len(self.findings), 1)
        room -= sum(len(dumps(self.masked_finding(finding))) for finding in self.findings)
        kept: dict[str, BundledCall] = {}
        chosen = set(needed)
        for name in wanted:
            more = {each: self.entries[each] for each in self._with_parent(name) if each not in kept}
            room -= sum(len(dumps(entry)) for entry in more.values())
            if room < 0 and name not in chosen:
                break
            kept |= more
            chosen.add(name)
        for name in kept.keys() - chosen:
            kept[name] = self._maker.entry(self.diagnosed.reports[name], chosen=False)
        self.entries = kept

    def _sampling_notes(self) -> Iterator[str]:
        held, total = sum(entry.chosen for entry in self.entries.values()), len(self.diagnosis.calls)
        if held < total:
            yield (
                f"This bundle holds {held:,} of the sender's {total:,} calls, and lists only those. "
                "Totals and costs are for all of them."
            )
