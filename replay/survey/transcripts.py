"""A large folder of transcripts. Each session is a part, or several are if they share calls."""

import os
from collections import defaultdict
from collections.abc import Hashable
from contextlib import suppress
from functools import cache, partial
from itertools import accumulate, chain, islice
from pathlib import Path

from replay.diagnosis.diagnosed import DiagnosedLog
from replay.diagnosis.stream import Diagnoser
from replay.diagnosis.ties import tied
from replay.ingest.files import LogFile
from replay.ingest.formats import line_reader_of
from replay.ingest.intake import Intake
from replay.ingest.targets import log_files
from replay.ingest.transcripts.reader import TranscriptReader
from replay.model.jsontext import parse_or_none
from replay.progress import tracked
from replay.survey.surveyed import Summary, SurveyedLog, pack, unpack
from replay.survey.workers import Workers

_LEAST_BYTES = 32 * 2**20  # Less is read before the processes would have started.
_FILES_TRIED = 3
_JOBS = 64  # Sessions differ in size, so each core takes several shares.

_Part = list[str]
"""Its files."""
_Answer = tuple[Summary, Intake | None]


def holds_transcripts(folder: Path) -> bool:
    return folder.is_dir() and any(map(_starts_as_transcript, islice(log_files(folder), _FILES_TRIED)))


def survey_transcripts(folder: Path, workers: Workers) -> tuple[DiagnosedLog, Intake] | None:
    """The diagnosis and the account of the reading. None for any other target."""
    if not holds_transcripts(folder):
        return None
    account = Intake()
    files = list(map(str, log_files(folder, account)))
    if not any(size > _LEAST_BYTES for size in accumulate(map(os.path.getsize, filter(os.path.isfile, files)))):
        return None
    _diagnoser.cache_clear()
    parts = _with_sub_agents(files)
    if (answers := _answers(parts, workers)) is None:
        return None
    # Only reading shows which files are copies, or go on in another file.
    groups = _sharing_calls([summary for summary, _ in answers])
    merged = [[file for number in group for file in parts[number]] for group in groups]
    if (
        again := _answers([part for part, group in zip(merged, groups, strict=True) if len(group) > 1], workers)
    ) is None:
        return None
    answers = [again.pop(0) if len(group) > 1 else answers[group[0]] for group in groups]
    for other in filter(None, (other for _, other in answers)):
        account.take_account_of(other)
    summaries = [summary for summary, _ in answers]
    return SurveyedLog(summaries, lambda at: partial(_diagnosed, merged[at]), workers, account.warnings()), account


def _starts_as_transcript(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        reader = line_reader_of(parse_or_none(file.readline(2**20)))
        return reader is not None and issubclass(reader, TranscriptReader)
    return False


def _with_sub_agents(files: list[str]) -> list[_Part]:
    """Claude Code keeps a session's sub-agents in a folder of the same name."""
    parts = defaultdict[str, _Part](list)
    for file in files:
        parts[file.partition(f"{os.sep}subagents{os.sep}")[0].removesuffix(".jsonl")].append(file)
    return list(parts.values())


def _sharing_calls(summaries: list[Summary]) -> list[list[int]]:
    """The parts' numbers, in groups that have no call and no session in common."""
    ties: list[list[Hashable]] = [
        [number, *{key for call in summary.reports for key in (call.uid, call.session)}]
        for number, summary in enumerate(summaries)
    ]
    return [numbers for numbers, _ in tied(list(enumerate(ties)))]


def _answers(parts: list[_Part], workers: Workers) -> list[_Answer] | None:
    answers, size = [], len(parts) // _JOBS + 1
    jobs = [parts[at : at + size] for at in range(0, len(parts), size)]
    for answer in chain.from_iterable(tracked("Diagnosing", workers.map(_diagnose_all, jobs, len(jobs)), len(jobs))):
        if answer is None:
            return None
        answers.append((unpack(answer[0]), answer[1]))
    return answers


def _diagnose_all(parts: list[_Part]) -> list[tuple[bytes, Intake | None] | None]:
    return list(map(_diagnose, parts))


def _diagnose(part: _Part) -> tuple[bytes, Intake | None] | None:
    """None if it holds another kind of log."""
    diagnosed, intake = _diagnosed(part)
    if intake.bundles or intake.batches or intake.too_new or not all(call.coding_agent for call in intake.calls):
        return None
    intake.calls = []
    try:
        return pack(Summary.of(diagnosed, list(diagnosed.reports.values()))), intake if intake.warnings() else None
    except UnicodeError:  # A file's name is not UTF-8.
        return None


def _diagnosed(part: _Part) -> tuple[DiagnosedLog, Intake]:
    intake = Intake()
    for file in part:
        LogFile(Path(file), intake, lenient=True).read()
    diagnosed = DiagnosedLog(intake.calls, (), _diagnoser())
    for session in diagnosed.sessions:
        diagnosed.diagnoser.forget(session, keep_counting=False)
    return diagnosed, intake


@cache
def _diagnoser() -> Diagnoser:
    """One for each process, since it keeps the rules and prices that it has looked up."""
    return Diagnoser()
