"""Opens a TARGET for a command: reads it, diagnoses it, and picks out the calls that it names."""

import os
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from replay.analysis.pair import Pair
from replay.analysis.stages import JudgedCall
from replay.diagnosis.comparison import Comparison, compare
from replay.diagnosis.diagnosed import DiagnosedLog
from replay.diagnosis.results import CallReport, Diagnosis
from replay.diagnosis.stream import Diagnoser, Result
from replay.errors import ReplayError
from replay.folders import is_rerun
from replay.ingest import targets
from replay.ingest.intake import Problem
from replay.ingest.ordering import in_order
from replay.ingest.targets import Target
from replay.model.call import Logged, Visible
from replay.survey.transcripts import survey
from replay.wording import counted, listed

_CALLS_TRIED = 100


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
            and (self.agent is None or self.agent in (call.agent, call.lane))
        )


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
        reruns = len({call.session for call in self.reruns})
        note = f"Left out: {counted(reruns, 'offline rerun')}, which cost nothing. `replay ls` lists them."
        return [note] if reruns else []

    def one_call(self) -> CallReport:
        """The call that the target names, or else its first miss, or else its last call."""
        if len({call.session for call in self.calls}) > 1:
            raise ReplayError(f"{self.target.path} holds several sessions; name a call, such as {self.calls[0].id}")
        return next((call for call in self.calls if call.missed), self.calls[-1])


def why(target: str | os.PathLike[str] | None = None, *, within: str | os.PathLike[str] | None = None) -> Diagnosis:
    """Diagnose a file, a folder or a session, as `replay why --json` does. Raises ReplayError.

    `within` is where to look a session's name up, and the capture folder by default.
    """
    return open_target(target, within).diagnosis()


def open_target(
    text: str | os.PathLike[str] | None = None,
    within: str | os.PathLike[str] | None = None,
    filters: Filters = NO_FILTERS,
) -> Opened:
    target = targets.resolve(os.fspath(text) if text else None, Path(within) if within else None)
    diagnosed, intake = survey(target.path) or (None, targets.read(target.path))
    bundles = []
    if intake.bundles:
        from replay.export.bundle.reading import read_bundles

        bundles = read_bundles(intake)
    diagnosed = diagnosed or DiagnosedLog(intake.calls, intake.warnings())
    if target.is_session_folder:
        diagnosed = _with_neighbours(target.path, intake.calls, diagnosed)
    # A bundle that lies beside the log that it was made from would count each loss twice.
    logged = {_facts(call) for call in diagnosed.reports.values() if call.started_unix_s} if bundles else set()
    for bundle in bundles:
        if not (logged and logged.issuperset(map(_facts, bundle.chosen()))):
            bundle.add_to(diagnosed)
    if not diagnosed.reports:
        raise targets.no_calls(target.path, intake)
    session, turn = _named(target, diagnosed)
    admit = None if filters == NO_FILTERS else filters.admit
    opened = select(target, diagnosed, session=session, turn=turn, admit=admit, too_new=intake.too_new)
    if not opened.calls:
        lanes = listed(sorted({call.agent or call.lane for call in diagnosed.reports.values()}), 8)
        raise ReplayError(f"no call passes --since, --until and --agent. Times are UTC; the agents are {lanes}.")
    return replace(opened, unreadable=intake.unreadable)


def open_recorded(sessions: Iterable[Path], admit: Callable[[CallReport], bool] = NO_FILTERS.admit) -> Opened | None:
    """The calls that `run` or `resend` has just recorded in these sessions' folders, or None if there are none."""
    folders = list(dict.fromkeys(sessions))
    if not (logged := targets.read(*folders, lenient=True).calls):
        return None
    captures = Path(os.path.commonpath([folder.parent for folder in folders]))
    opened = select(Target(captures), DiagnosedLog(logged), admit=admit)
    return opened if opened.calls else None


def as_two_turns(before: Opened, after: Opened) -> tuple[CallReport, Comparison]:
    """The call of one file, diagnosed as if it came right after that of another. Their paths stand for their ids."""
    [first], [second] = ([judged.call for judged in each.diagnosed.sent()] for each in (before, after))
    second = replace(second, session=first.session)
    if (second.started or 0) < (first.started or 0):
        second = replace(second, started=None, visible=second.visible.given_start(None))
    old, new, report = _in_turn(first, second, as_next_turn=False)
    # Two requests may be two questions behind one head. Otherwise the user's word is taken that one follows the other.
    if new.link is None or not (report.causes or new.continues or Pair(old, new).same_head):
        old, new, report = _in_turn(first, second, as_next_turn=True)
    old_name, new_name = str(before.target.path), str(after.target.path)
    comparison = replace(compare(old, new, is_parent=new.continues), before=old_name, after=new_name)
    return replace(report, id=new_name, parent=old_name, relation=None), comparison


def _in_turn(first: Logged, second: Logged, *, as_next_turn: bool) -> tuple[JudgedCall, JudgedCall, CallReport]:
    diagnoser = Diagnoser()
    old = diagnoser.diagnose(first, 1).judged
    assert old is not None
    result = diagnoser.diagnose(second, 2, parent=(old, True) if as_next_turn else None)
    assert result.judged is not None
    return old, result.judged, result.report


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


def _with_neighbours(folder: Path, calls: list[Logged], alone: DiagnosedLog) -> DiagnosedLog:
    """A session's diagnosis, made again among the sessions near it if it resumes one or fails to share their cache.

    A session may be large, so the trial uses only the calls whose parent may lie elsewhere: most often, just turn 1.
    """
    unsure = [judged.call for judged in islice(filter(_may_continue_another_session, alone.sent()), _CALLS_TRIED)]
    last = max((call.started or 0 for call in unsure), default=0)
    nearby = targets.read(*targets.neighbours_of(folder), lenient=True).calls
    if not (neighbours := [call for call in nearby if (call.started or 0) <= last]):
        return alone
    trial = DiagnosedLog([*neighbours, *unsure], alone.warnings)
    tried = (call for call in trial.reports.values() if call.session in alone.sessions)
    if not any(_needs_neighbours(trial.results[call.id]) for call in tried):
        return alone
    ordered = in_order(calls)
    if ordered[: len(unsure)] != unsure:
        return DiagnosedLog([*neighbours, *calls], alone.warnings)
    trial.add(ordered[len(unsure) :])  # It skipped no call, so it can simply go on.
    return trial


def _needs_neighbours(result: Result) -> bool:
    call = result.report
    if any(cause.against for cause in result.causes):
        return True
    return call.has_parent_elsewhere and (bool(call.causes) or call.relation == "continues")


def _may_continue_another_session(judged: JudgedCall) -> bool:
    """It starts a conversation, or it seems to edit its parent's history and may have an unedited parent elsewhere."""
    kinds = (cause.kind for cause in judged.judgement.causes)
    return not judged.continues or any(kind.is_edit and Visible.HISTORY in kind.needs for kind in kinds)


def _facts(call: CallReport) -> tuple[object, ...]:
    """What masking leaves of a call's identity."""
    return call.turn, call.started_unix_s, call.input_tokens, call.read_tokens


def _named(target: Target, diagnosed: DiagnosedLog) -> tuple[str | None, int | None]:
    """The session and the turn that the target names, if any. Raises ReplayError if the log has no such one."""
    name, turn = target.name, target.turn
    if name is not None and name not in diagnosed.sessions and turn is None:
        name, turn = targets.split_turn(name)
    if name is not None and name not in diagnosed.sessions:
        raise ReplayError(
            f"{target.name} is not a file, a folder, or a session in {target.within}.",
            f"It has {counted(len(diagnosed.sessions), 'session')}: {listed(_nearest(name, diagnosed), 5)}.",
        )
    if name is None and turn is not None:
        if len(diagnosed.sessions) > 1:
            example = f"{next(iter(diagnosed.sessions))}:{turn} --in {target.path}"
            raise ReplayError(f"{target.path} holds {len(diagnosed.sessions)} sessions, so name one: {example}")
        name = next(iter(diagnosed.sessions))
    if name is not None and turn is not None and all(call.turn != turn for call in diagnosed.sessions[name]):
        first, last = diagnosed.sessions[name][0], diagnosed.sessions[name][-1]
        raise ReplayError(f"{name} has no turn {turn}: its turns run from {first.turn} to {last.turn}")
    return name, turn


def _nearest(name: str, diagnosed: DiagnosedLog) -> list[str]:
    from difflib import get_close_matches

    return list(dict.fromkeys([*get_close_matches(name, list(diagnosed.sessions)[-2000:]), *diagnosed.sessions]))
