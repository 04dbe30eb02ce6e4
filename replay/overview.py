"""What `why` says of a target. Of a large one, it never holds all calls."""

from bisect import bisect_right
from collections.abc import Mapping
from functools import cache, partial

from msgspec import Struct
from msgspec.structs import replace

from replay.analysis.stages import JudgedCall
from replay.diagnosis.diagnosed import DiagnosedLog
from replay.diagnosis.digest import Digest, diagnosis_from
from replay.diagnosis.releases import JudgedOf
from replay.diagnosis.results import CallReport, Diagnosis
from replay.folders import is_rerun
from replay.loading import NO_FILTERS, Filters, Loader, Opened, Place, none_passes, rerun_notes
from replay.model.call import session_of
from replay.sources.locating import located
from replay.sources.repository import Repository
from replay.survey.packed import Packed, PackedCalls, PackedReports, pack
from replay.survey.workers import Workers


class Answer(Struct, frozen=True):
    diagnosis: Diagnosis
    reports: Mapping[str, CallReport]
    """By id: at least the calls of its findings."""
    judged: JudgedOf
    session: str | None = None
    """The one that the target names."""

    @classmethod
    def of(cls, opened: Opened) -> "Answer":
        return cls(opened.diagnosis(), opened.diagnosed.reports, opened.diagnosed.judged, opened.session)

    def with_sources(self, repository: Repository | None) -> "Answer":
        return replace(self, diagnosis=located(self.diagnosis, self.reports, self.judged, repository))


class _Diagnosed(Struct, frozen=True):
    digest: Digest
    calls: Packed
    reruns: int
    lanes: set[str]


def why(target: Place = None, *, within: Place = None, repo: Place = None) -> Diagnosis:
    """Diagnose a file, a folder or a session, as `replay why --json` does. Raises ReplayError.

    `within` is where to look a session's name up, and the capture folder by default. `repo` has the program's source,
    and is by default the repository around the working folder.
    """
    repository = Repository.at(repo)
    with Workers() as workers:
        diagnosis = answer(Loader(target, within, NO_FILTERS, workers)).with_sources(repository).diagnosis
    return replace(diagnosis, calls=list(diagnosis.calls))


def answer(loader: Loader) -> Answer:
    if (done := loader.in_parts(partial(_diagnosed, loader.filters))) is None:
        return Answer.of(loader.open())
    survey, seen = done.survey, done.seen
    if not (count := sum(each.digest.subtotals[0].calls for each in seen)):
        if any(each.reruns for each in seen) or loader.filters == NO_FILTERS:
            return Answer.of(loader.open())
        raise none_passes(loader.filters, (lane for each in seen for lane in each.lanes), survey.index.span)
    packed, firsts, index = [each.calls for each in seen], [part.own[0] for part in done.parts], survey.index
    session_alone = cache(lambda name: survey.alone([name]))

    def judged(call: str) -> JudgedCall:
        return session_alone(session_of(call)).judged(call)

    notes = rerun_notes(sum(each.reruns for each in seen))
    return Answer(
        diagnosis_from([each.digest for each in seen], PackedCalls(packed, count), judged, notes, done.warnings),
        PackedReports(packed, lambda session: bisect_right(firsts, index.ranks[session]) - 1),
        judged,
    )


def _diagnosed(filters: Filters, diagnosed: DiagnosedLog, own: list[CallReport]) -> _Diagnosed:
    calls = filters.among(own)
    reruns = set(filter(is_rerun, {call.session for call in calls}))
    calls = [call for call in calls if call.session not in reruns] if reruns else calls
    lanes = set() if calls else {call.agent or call.lane for call in own}
    return _Diagnosed(diagnosed.digest(calls), pack(calls), len(reruns), lanes)
