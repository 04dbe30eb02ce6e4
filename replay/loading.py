"""Opens a TARGET for a command: reads it, diagnoses it, and picks out the calls that it names."""

import os
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Generic

from msgspec import Struct
from msgspec.structs import asdict, replace

from replay.diagnosis.diagnosed import DiagnosedLog, Seen, View
from replay.diagnosis.results import CallReport, Diagnosis
from replay.errors import ReplayError
from replay.folders import is_rerun
from replay.ingest import targets
from replay.ingest.intake import Intake, Problem
from replay.ingest.targets import Target
from replay.model.call import Logged
from replay.store.disk import background
from replay.survey.parts import Part, plan
from replay.survey.scanning import Listing
from replay.survey.surveyed import Summary, SurveyedLog
from replay.survey.surveying import Outcome, Survey, large_listing
from replay.survey.transcripts import holds_transcripts, survey_transcripts
from replay.survey.workers import Workers
from replay.wording import counted, listed

Place = str | os.PathLike[str] | None

_NAMES_COMPARED = 500


class Filters(Struct, frozen=True, kw_only=True):
    """`--since`, `--until` and `--agent`."""

    since: float | None = None
    until: float | None = None
    agent: str | None = None

    def admit(self, call: CallReport) -> bool:
        started = call.started_unix_s
        return (
            (self.since is None or (started is not None and started >= self.since))
            and (self.until is None or (started is not None and started <= self.until))
            and (self.agent is None or self.agent in (call.owner, call.lane))
        )

    def among(self, calls: list[CallReport]) -> list[CallReport]:
        return calls if self == NO_FILTERS else list(filter(self.admit, calls))

    @property
    def has_times(self) -> bool:
        return self.since is not None or self.until is not None


NO_FILTERS = Filters()


class Opened(Struct, frozen=True, kw_only=True):
    target: Target
    diagnosed: DiagnosedLog
    """All that was read, parents of the chosen calls included."""
    calls: list[CallReport]
    """Those that the target names."""
    session: str | None
    turn: int | None
    reruns: list[CallReport]
    """The calls of offline reruns that the target holds too. They are in no total."""
    too_new: ReplayError | None
    """Why a file of the folder was left unread, if a later release wrote it."""
    unreadable: Sequence[Problem] = ()
    """What kept a log, or the rest of one, from being read."""

    @property
    def is_one_request(self) -> bool:
        """Whether the target is a whole file, and that holds a single call."""
        is_file = self.target.name is None and self.turn is None and not self.target.path.is_dir()
        return is_file and len(self.diagnosed.reports) == len(self.diagnosed.sent()) == 1

    def diagnosis(self) -> Diagnosis:
        return self.diagnosed.diagnosis(self.calls, self.notes())

    def notes(self) -> list[str]:
        return rerun_notes(len({call.session for call in self.reruns}))

    def listing_warnings(self) -> list[str]:
        """A list of a bundle's calls adds up to less than its sender's totals."""
        excerpts = (sent for sent in self.diagnosed.adopted_diagnoses if len(sent.calls) < sent.totals.calls)
        told = "a bundle holds only {:,} of its sender's {:,} calls; `replay why` has the totals of all"
        return [*self.diagnosed.warnings, *(told.format(len(sent.calls), sent.totals.calls) for sent in excerpts)]

    def one_call(self) -> CallReport:
        """The call that the target names, or else its first miss, or else its last call."""
        if len({call.session for call in self.calls}) > 1:
            raise ReplayError(f"{self.target.path} holds several sessions; name a call, such as {self.calls[0].id}")
        return next((call for call in self.calls if call.missed), self.calls[-1])


class InParts(Struct, Generic[Seen], frozen=True):
    survey: Survey
    parts: list[Part]
    seen: list[Seen]
    """For each part."""
    account: Intake

    @property
    def warnings(self) -> list[str]:
        return self.account.warnings()


class Loader:
    """Reads a small target whole, and a large one through its index."""

    def __init__(self, text: Place, within: Place, filters: Filters, workers: Workers) -> None:
        self.target = resolve(text, within)
        self.filters = filters
        self.workers = workers
        self.fewest_parts = 1 if workers.cluster else 2
        """With fewer, workers are of no use."""
        self._is_narrowed = self.target.name is not None or filters.has_times

    @cached_property
    def listing(self) -> Listing | None:
        """Of a large target's files."""
        if holds_transcripts(self.target.path):
            return None
        return large_listing(
            self.target.path, for_some_sessions=self._is_narrowed, on_cluster=bool(self.workers.cluster)
        )

    @cached_property
    def survey(self) -> Survey | None:
        return Survey.of(self.listing, self.workers)

    def planned(self) -> list[Part]:
        """No parts if it names a session or a turn, which are diagnosed in this process."""
        if not self.survey or self.target.name is not None or self.target.turn is not None:
            return []
        return plan(self.survey.index, self.survey.index.between(self.filters.since, self.filters.until))

    def run(self, planned: Sequence[Part], view: View[Seen]) -> list[tuple[Part, Outcome[Seen]]] | None:
        """As `Survey.run`. After a None, the target is read whole."""
        if (done := self.survey.run(planned, view) if self.survey else None) is None:
            self.survey = None
        return done

    def in_parts(self, view: View[Seen]) -> InParts[Seen] | None:
        """What `view` makes of each part of a large target. None if it is to be opened whole."""
        if not (survey := self.survey) or len(planned := self.planned()) < self.fewest_parts:
            return None
        if (done := self.run(planned, view)) is None:
            return None
        account = survey.account(outcome.account for _, outcome in done)
        return InParts(survey, [part for part, _ in done], [outcome.seen for _, outcome in done], account)

    def open(self, *, with_payloads: bool = False) -> Opened:
        """Without payloads, those of a large target are read again when they are asked for."""
        target = self.target
        diagnosed, intake = self._by_index(with_payloads) or self._whole()
        if not diagnosed.reports:
            raise targets.no_calls(target.path, intake)
        session, turn = _named(target, diagnosed.sessions)
        if session is not None and turn is not None:
            _require_turn(diagnosed.sessions[session], turn)
        admit = None if self.filters == NO_FILTERS else self.filters.admit
        opened = select(target, diagnosed, session=session, turn=turn, admit=admit, too_new=intake.too_new)
        if not opened.calls:
            calls = diagnosed.reports.values()
            lanes, starts = (call.agent or call.lane for call in calls), (call.started_unix_s for call in calls)
            raise none_passes(self.filters, lanes, starts)
        return replace(opened, unreadable=intake.unreadable)

    def _by_index(self, with_payloads: bool) -> tuple[DiagnosedLog, Intake] | None:
        if (with_payloads and not self._is_narrowed) or not (survey := self.survey):
            return None
        if self.target.name is not None or self.target.turn is not None:
            if not (sessions := survey.sessions()):
                return None
            ranks: Sequence[int] = [survey.index.ranks[_named(self.target, sessions)[0] or ""]]
        elif not with_payloads and (done := self.in_parts(Summary.of)):
            log = SurveyedLog(done.seen, lambda at: survey.rereading(done.parts[at]), self.workers, done.warnings)
            return log, done.account
        elif not (self.survey and self._is_narrowed):
            return None
        elif not (ranks := survey.index.between(self.filters.since, self.filters.until)):
            raise none_passes(self.filters, (), survey.index.span)
        diagnosed, of_part = survey.with_payloads(ranks)
        account = survey.account([of_part])
        diagnosed.warnings = account.warnings()
        return diagnosed, account

    def _whole(self) -> tuple[DiagnosedLog, Intake]:
        if surveyed := survey_transcripts(self.target.path, self.workers):
            return surveyed
        intake, bundles = targets.read(self.target.path), []
        if intake.bundles:
            from replay.export.bundle.reading import read_bundles

            bundles = read_bundles(intake)
        diagnosed = DiagnosedLog(intake.calls, intake.warnings())
        # A bundle that lies beside the log that it was made from would count each loss twice.
        logged = {_facts(call) for call in diagnosed.reports.values() if call.started_unix_s} if bundles else set()
        for bundle in bundles:
            if not (logged and logged.issuperset(map(_facts, bundle.chosen()))):
                bundle.add_to(diagnosed)
        return diagnosed, intake


def open_recorded(
    folders: Iterable[Path], sessions: Collection[str], admit: Callable[[CallReport], bool] = NO_FILTERS.admit
) -> Opened | None:
    """The calls that `run` or `resend` has just recorded in these sessions, or None if there are none."""
    background.flush()
    folders = [folder for folder in dict.fromkeys(folders) if folder.is_dir()]
    if not (logged := [call for folder in folders for call in _calls_of(sessions, folder)]):
        return None
    opened = select(Target(Path(os.path.commonpath(folders))), DiagnosedLog(logged), admit=admit)
    return opened if opened.calls else None


def _calls_of(sessions: Collection[str], folder: Path) -> list[Logged]:
    with Workers() as workers:
        if survey := Survey.of(large_listing(folder, for_some_sessions=True, on_cluster=False), workers):
            return survey.calls_of(sessions)
    return [call for call in targets.read(folder).calls if call.session in sessions]


def resolve(text: Place, within: Place = None) -> Target:
    return targets.resolve(os.fspath(text) if text else None, Path(within) if within else None, has_session)


def has_session(place: Path, name: str) -> bool:
    with Workers() as workers:
        if survey := Survey.of(large_listing(place, for_some_sessions=True, on_cluster=False), workers):
            return name in survey.sessions()
    return any(call.session == name for call in targets.read(place, lenient=True).calls)


def rerun_notes(reruns: int) -> list[str]:
    note = f"Left out: {counted(reruns, 'offline rerun')}, which cost nothing. `replay ls` lists them."
    return [note] if reruns else []


def none_passes(filters: Filters, lanes: Iterable[str], starts: Iterable[float | None]) -> ReplayError:
    told = [
        "no call passes " + " and ".join(f"--{name}" for name, value in asdict(filters).items() if value is not None)
    ]
    if filters.has_times:
        times = [datetime.fromtimestamp(start, UTC) for start in starts if start is not None]
        told.append(f"the calls ran from {min(times):%F %T} to {max(times):%F %T} UTC" if times else "none has a time")
    if filters.agent is not None and (names := sorted(set(lanes))):
        told.append(f"the agents are {listed(names, 8)}")
    return ReplayError("; ".join(told))


def select(
    target: Target,
    diagnosed: DiagnosedLog,
    *,
    session: str | None = None,
    turn: int | None = None,
    admit: Callable[[CallReport], bool] | None = None,
    too_new: ReplayError | None = None,
) -> Opened:
    """Picks the calls that count. Offline reruns, and the parents in a bundle, count only if nothing else does."""
    of_session = diagnosed.reports.values() if session is None else diagnosed.sessions.get(session, [])
    named = list(of_session) if turn is None else [call for call in of_session if call.turn == turn]
    calls = diagnosed.chosen(named) or named
    calls = calls if admit is None else list(filter(admit, calls))
    sessions = {call.session for call in calls}
    reruns = set() if all(map(is_rerun, sessions)) else set(filter(is_rerun, sessions))
    return Opened(
        target=target,
        diagnosed=diagnosed,
        calls=[call for call in calls if call.session not in reruns] if reruns else calls,
        session=session,
        turn=turn,
        reruns=[call for call in calls if call.session in reruns] if reruns else [],
        too_new=too_new,
    )


def _facts(call: CallReport) -> tuple[object, ...]:
    """What masking leaves of a call's identity."""
    return call.turn, call.started_unix_s, call.input_tokens, call.read_tokens


def _named(target: Target, sessions: Collection[str]) -> tuple[str | None, int | None]:
    """The session and the turn that the target names, if any. Raises ReplayError if the log has no such session."""
    name, turn = target.name, target.turn
    if name is not None and name not in sessions:
        name, turn = targets.split_turn(name)
    if name is not None and name not in sessions:
        raise ReplayError(
            f"{target.name} is not a file, a folder, or a session in {target.within}.",
            f"It has {counted(len(sessions), 'session')}: {listed(_nearest(name, sessions), 5)}.",
        )
    if name is None and turn is not None:
        name = next(iter(sessions))
        if len(sessions) > 1:
            example = f"{name}:{turn} --in {target.path}"
            raise ReplayError(f"{target.path} holds {len(sessions)} sessions, so name one: {example}")
    return name, turn


def _require_turn(calls: list[CallReport], turn: int) -> None:
    if all(call.turn != turn for call in calls):
        first, last = calls[0], calls[-1]
        raise ReplayError(f"{first.session} has no turn {turn}: its turns run from {first.turn} to {last.turn}")


def _nearest(name: str, sessions: Collection[str]) -> list[str]:
    """Comparing takes time, so only the latest are tried, and those that start or end alike: a typo spares one half."""
    from difflib import get_close_matches

    start, end = name[: len(name) // 2 + 1], name[len(name) // 2 + 1 :] or name
    alike = (
        [each for each in sessions if has(each, part)] for has, part in ((str.startswith, start), (str.endswith, end))
    )
    tried = {each for some in (*alike, list(sessions)) for each in some[-_NAMES_COMPARED:]}
    return list(dict.fromkeys([*get_close_matches(name, tried), *sessions]))
