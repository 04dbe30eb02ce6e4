"""Opens a TARGET for a command: reads it, diagnoses it, and picks out the calls that it names."""

import os
from itertools import islice
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from replay.analysis.stages import JudgedCall
from replay.diagnosis.diagnosed import DiagnosedLog
from replay.diagnosis.results import CallReport, Diagnosis
from replay.errors import ReplayError
from replay.export.bundle.reading import read_bundles
from replay.folders import is_rerun
from replay.ingest import targets
from replay.ingest.targets import Target
from replay.model.call import Logged, Visible
from replay.wording import counted, listed

_CALLS_TRIED = 100


class Filters(Struct, frozen=True):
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


class Opened(Struct, frozen=True):
    target: Target
    diagnosed: DiagnosedLog
    """All that was read, parents of the chosen calls included."""
    calls: list[CallReport]
    """Those that the target names."""
    session: str | None = None
    turn: int | None = None
    reruns: list[CallReport] = []
    """The calls of offline reruns that the target holds too. They are in no total."""
    too_new: ReplayError | None = None
    """Why a file of the folder was left unread, if a later release wrote it."""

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


def open_target(
    text: str | os.PathLike[str] | None = None,
    within: str | os.PathLike[str] | None = None,
    filters: Filters | None = None,
) -> Opened:
    target = targets.resolve(os.fspath(text) if text else None, Path(within) if within else None)
    intake = targets.read(target.path)
    bundles = read_bundles(intake)
    diagnosed = DiagnosedLog(intake.calls, intake.warnings())
    if target.is_session_folder and (neighbours := _telling_neighbours(target.path, diagnosed)):
        diagnosed = DiagnosedLog([*neighbours, *intake.calls], diagnosed.warnings)
    # A bundle that lies beside the log that it was made from would count each loss twice.
    logged = {_facts(call) for call in diagnosed.reports.values() if call.started_unix_s} if bundles else set()
    for bundle in bundles:
        if not (logged and logged.issuperset(map(_facts, bundle.chosen()))):
            bundle.add_to(diagnosed)
    if not diagnosed.reports:
        raise targets.no_calls(target.path, intake)
    opened = select(target, diagnosed)
    if not (calls := list(filter((filters or Filters()).admit, opened.calls))):
        lanes = listed(sorted({call.agent or call.lane for call in diagnosed.reports.values()}), 8)
        raise ReplayError(f"no call passes --since, --until and --agent. Times are UTC; the agents are {lanes}.")
    calls, reruns = apart_from_reruns(calls)
    return replace(opened, calls=calls, reruns=reruns, too_new=intake.too_new)


def _telling_neighbours(session: Path, alone: DiagnosedLog) -> list[Logged]:
    """The calls of other sessions, if this one resumes one of them or fails to share their cache."""
    # A call that seems to edit its parent may have an unedited one elsewhere.
    unsure = (judged for judged in alone.sent() if not judged.continues or _seems_edited(judged))
    starts = [judged.call for judged in islice(unsure, _CALLS_TRIED)]
    last = max((call.started or 0 for call in starts), default=0)
    nearby = targets.read(*targets.neighbours_of(session), lenient=True).calls
    if not (neighbours := [call for call in nearby if (call.started or 0) <= last]):
        return []
    tried = (call for call in DiagnosedLog([*neighbours, *starts]).reports.values() if call.session in alone.sessions)
    linked = (call for call in tried if call.parent and call.parent.rpartition(":")[0] != call.session)
    return neighbours if any(call.causes or call.relation == "continues" for call in linked) else []


def _seems_edited(judged: JudgedCall) -> bool:
    return any(cause.kind.is_edit and Visible.HISTORY in cause.kind.needs for cause in judged.judgement.causes)


def apart_from_reruns(calls: list[CallReport]) -> tuple[list[CallReport], list[CallReport]]:
    """The calls that count, and those of offline reruns. Where there is nothing else, reruns are what was asked for."""
    reruns = set(filter(is_rerun, {call.session for call in calls}))
    real = [call for call in calls if call.session not in reruns] if reruns else calls
    return (real, [call for call in calls if call.session in reruns]) if real else (calls, [])


def _facts(call: CallReport) -> tuple[object, ...]:
    """What masking leaves of a call's identity."""
    return call.turn, call.started_unix_s, call.input_tokens, call.read_tokens


def why(target: str | os.PathLike[str] | None = None, *, within: str | os.PathLike[str] | None = None) -> Diagnosis:
    """Diagnose a file, a folder or a session, as `replay why --json` does. Raises ReplayError.

    `within` is where to look a session's name up, and the capture folder by default.
    """
    return open_target(target, within).diagnosis()


def select(target: Target, diagnosed: DiagnosedLog) -> Opened:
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
    calls = list(diagnosed.reports.values()) if name is None else diagnosed.sessions[name]
    if turn is not None:
        if not (chosen := [call for call in calls if call.turn == turn]):
            raise ReplayError(f"{name} has no turn {turn}: its turns run from {calls[0].turn} to {calls[-1].turn}")
        calls = chosen
    calls = diagnosed.chosen(calls) or calls
    return Opened(target, diagnosed, calls, name, turn)


def _nearest(name: str, diagnosed: DiagnosedLog) -> list[str]:
    from difflib import get_close_matches

    return list(dict.fromkeys([*get_close_matches(name, list(diagnosed.sessions)[-2000:]), *diagnosed.sessions]))
