"""A log of which only the reports are at hand. A call's payload is read again when it is asked for."""

from collections import UserDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import itemgetter

from msgspec import Struct, msgpack

from replay.diagnosis.diagnosed import DiagnosedLog
from replay.diagnosis.notes import Limits
from replay.diagnosis.results import CallReport
from replay.diagnosis.stream import Result
from replay.errors import ReplayError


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


def joined(parts: Sequence[Summary], read_again: Callable[[int], DiagnosedLog], warnings: list[str]) -> DiagnosedLog:
    """No session lies in two parts."""
    log, timed, part_of = DiagnosedLog((), warnings), list[tuple[float, CallReport]](), dict[str, int]()
    for number, part in enumerate(parts):
        clock = 0.0
        for report, place in zip(part.reports, part.limits_of, strict=True):
            timed.append((clock := report.started_unix_s or clock, report))
            part_of[report.session] = number
            if limits := part.limits[place]:
                log.limits[report.id] = limits
    timed.sort(key=itemgetter(0))
    for _, report in timed:
        log.register(report)

    def results_beside(session: str) -> dict[str, Result]:
        results = read_again(part := part_of[session]).results
        return {name: result for name, result in results.items() if part_of.get(result.report.session) == part}

    log.results = _OnDemand(log.reports, results_beside)
    return log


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
