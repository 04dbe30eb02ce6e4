"""Gives findings their `written_at` and `called_from`."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from replay.analysis.stages import JudgedCall
from replay.diagnosis.releases import JudgedOf
from replay.diagnosis.results import CallReport, Commit, Diagnosis, Finding, ReleaseSummary, WrittenAt
from replay.errors import ReplayError
from replay.model.call import Frame
from replay.sources.clues import Clue, clues_of
from replay.sources.history import commit_of
from replay.sources.packages import installed, release_of
from replay.sources.repository import Repository
from replay.sources.searching import Candidate, Search, sole_best
from replay.wording import brief

MOST_FINDINGS = 12  # Each adds to the search, and in a large log has its session read again.
_LINE_SHOWN = 160


class _Lead(Struct, frozen=True):
    """What one finding's costliest call gives to go on."""

    clues: list[Clue]
    caller: Frame | None
    running: set[str]
    """The repository's files that were on its stack."""
    packages: tuple[str, ...]
    is_of_repository: bool


def located(
    diagnosis: Diagnosis, reports: Mapping[str, CallReport], judged: JudgedOf, repository: Repository | None
) -> Diagnosis:
    findings = with_sources(diagnosis.findings, reports, judged, repository, diagnosis.releases)
    return replace(diagnosis, findings=findings)


def with_sources(
    findings: Sequence[Finding],
    reports: Mapping[str, CallReport],
    judged: JudgedOf,
    repository: Repository | None,
    releases: Sequence[ReleaseSummary] = (),
) -> list[Finding]:
    """A bundle's findings keep what their sender found."""
    leads: dict[int, _Lead] = {}
    for index, finding in enumerate(findings[:MOST_FINDINGS]):
        call = reports[finding.example]
        if not (finding.written_at or finding.called_from or call.coding_agent):
            with suppress(ReplayError):  # It has no payload.
                leads[index] = _lead(judged(call.id), finding, call, repository)
    searches = _searches(leads.values(), repository)
    blame = cache(commit_of)  # Several alerts may share one line.
    result = list(findings)
    for index, lead in leads.items():
        finding = findings[index]
        broken = reports[finding.calls[0]].release
        around = next((pair for pair in pairwise(releases) if pair[1].release == broken), None)
        written_at = _written_at(best, around, blame) if (best := _best(lead, searches)) else None
        result[index] = replace(finding, written_at=written_at, called_from=lead.caller)
    return result


def _lead(judged: JudgedCall, finding: Finding, call: CallReport, repository: Repository | None) -> _Lead:
    stack = judged.call.origin.stack
    names = [repository.own_name(frame.file) if repository else None for frame in stack.frames]
    caller = replace(stack.frames[0], file=names[0] or stack.frames[0].file) if names else None
    # A program none of whose files is here is another program, whatever its prompts have in common with this one's.
    is_of_repository = bool(repository and (repository.is_named or any(names) or not names))
    clues = list(clues_of(judged, finding.cause_in(call)))
    return _Lead(clues, caller, set(filter(None, names)), stack.packages, is_of_repository)


def _searches(leads: Collection[_Lead], repository: Repository | None) -> list[Search]:
    own = [clue for lead in leads if lead.is_of_repository for clue in lead.clues]
    searches = [Search(repository, own)] if repository else []
    if hooked := [lead for lead in leads if lead.packages and lead.clues]:
        clues = [clue for lead in hooked for clue in lead.clues]
        names = {name for lead in hooked for name in lead.packages}
        searches += (Search(site, clues, packages) for site, packages in installed(names, repository))
    return searches


def _best(lead: _Lead, searches: Sequence[Search]) -> Candidate | None:
    for clue in lead.clues:
        if candidates := [each for search in searches for each in search.candidates(clue, lead.running)]:
            return sole_best(candidates)
    return None


def _written_at(
    found: Candidate, releases: tuple[ReleaseSummary, ReleaseSummary] | None, blame: Callable[..., Commit | None]
) -> WrittenAt:
    line, text = found.fragment.line, _shown(found)
    if found.in_package:
        return WrittenAt(found.file, line, text, None, release_of(found.folder, found.file))
    return WrittenAt(found.file, line, text, blame(found.folder, found.file, line, releases))


def _shown(found: Candidate) -> str:
    """Source may hold a key, and a finding may end up in a CI log. It is masked before it is cut."""
    from replay.masking.starring import Starrer

    line = Starrer().text(found.text.strip())
    start = max(line.find(found.fragment.text.strip()) - _LINE_SHOWN // 3, 0) if len(line) > _LINE_SHOWN else 0
    return brief("…" * bool(start) + line[start:], _LINE_SHOWN)
