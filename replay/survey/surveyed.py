"""A log of which only the reports are at hand. A call's payload is read again when it is asked for."""

from collections import UserDict, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from operator import itemgetter

from msgspec import Struct, msgpack

from replay.diagnosis.diagnosed import DiagnosedLog, Seen, View
from replay.diagnosis.notes import Limits
from replay.diagnosis.results import CallReport
from replay.diagnosis.stream import Result
from replay.errors import ReplayError
from replay.ingest.intake import Intake
from replay.progress import tracked
from replay.survey.workers import Workers

Rereading = Callable[[], tuple[DiagnosedLog, Intake]]
"""Diagnoses one part again, with its payloads. It can be sent to a worker."""


class Summary(Struct, frozen=True, array_like=True):
    """What is kept of one part's diagnosis."""

    reports: list[CallReport]
    limits: list[Limits | None]
    """Each distinct one once. A look-up in a response cache has none."""
    limits_of: list[int]
    """For each report, its place in `limits`."""

    @classmethod
    def of(cls, part: DiagnosedLog, calls: list[CallReport]) -> "Summary":
        places: dict[Limits | None, int] = {}
        limits_of = [places.setdefault(part.limits.get(call.id), len(places)) for call in calls]
        return cls(calls, list(places), limits_of)


# Pickle would take longer than the diagnosis.
pack, unpack = msgpack.Encoder().encode, msgpack.Decoder(Summary).decode


class SurveyedLog(DiagnosedLog):
    def __init__(
        self, parts: Sequence[Summary], rereading: Callable[[int], Rereading], workers: Workers, warnings: list[str]
    ) -> None:
        """No session lies in two parts. `rereading` is given a part's place among them."""
        super().__init__((), warnings)
        self._rereading, self._workers = rereading, workers
        self._part_of: dict[str, int] = {}
        timed: list[tuple[float, CallReport]] = []
        for number, part in enumerate(parts):
            clock = 0.0
            for report, place in zip(part.reports, part.limits_of, strict=True):
                timed.append((clock := report.started_unix_s or clock, report))
                self._part_of[report.session] = number
                if limits := part.limits[place]:
                    self.limits[report.id] = limits
        timed.sort(key=itemgetter(0))
        for _, report in timed:
            self.register(report)
        self.results = _OnDemand(self.reports, self._results_beside)

    def in_parts(self, calls: Sequence[CallReport], view: View[Seen]) -> list[Seen]:
        ids = defaultdict[int, list[str]](list)
        for call in calls:
            ids[self._part_of[call.session]].append(call.id)
        jobs = ((self._rereading(number), own) for number, own in ids.items())
        with self._workers as workers:
            return list(tracked("Playing", workers.map(partial(_viewed, view), jobs, len(ids)), len(ids)))

    def _results_beside(self, session: str) -> dict[str, Result]:
        part, _ = self._rereading(number := self._part_of[session])()
        return {name: each for name, each in part.results.items() if self._part_of.get(each.report.session) == number}


def _viewed(view: View[Seen], job: tuple[Rereading, list[str]]) -> Seen:
    part, _ = job[0]()
    if gone := next((name for name in job[1] if name not in part.reports), None):
        raise ReplayError(f"the log of {gone} has changed since it was read; run the command again")
    return view(part, [part.reports[name] for name in job[1]])


class _OnDemand(UserDict[str, Result]):
    def __init__(self, reports: Mapping[str, CallReport], read_again: Callable[[str], dict[str, Result]]) -> None:
        super().__init__()
        self._reports = reports
        self._read_again = read_again

    def __contains__(self, name: object) -> bool:
        return name in self._reports

    def __iter__(self) -> Iterator[str]:
        return iter(self._reports)

    def __len__(self) -> int:
        return len(self._reports)

    def __missing__(self, name: str) -> Result:
        self.data |= self._read_again(self._reports[name].session)
        if name not in self.data:
            raise ReplayError(f"{self._reports[name].source} has changed since it was read; run the command again")
        return self.data[name]
