"""Joins a batch's requests with their results, which lie in other files."""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from xxhash import xxh3_64

from replay.ingest.files import LogFile, open_file
from replay.ingest.intake import BatchFile, BatchResult, FileIntake, Intake, Problem
from replay.ingest.names import is_log, stem_and_rotation
from replay.ingest.unpacking import DamagedError, members, unpacked
from replay.model.call import Call, Envelope, Logged, Outcome, Reported
from replay.model.jsontext import dumps
from replay.wording import counted

_ROLE_WORDS = r"(?<![a-z])(?:in|out|inputs?|outputs?|requests?|results?|responses?|errors?|batch)(?![a-z])"
_SEARCHED_BYTES = 2**20  # Of a neighbour, for the first `custom_id`. It may come after a long prompt.
_UNANSWERED = BatchResult(None, None, "")


def join(intake: Intake, named: Collection[Path] = (), *, answered_only: bool = False) -> None:
    """Turns `intake.batches` into calls. The other half of a file that was `named` is looked for beside it.

    `answered_only` is for those who keep the calls: results that come later would change their order.
    """
    asked, intake.batches = intake.batches, []
    sources = {batch.source for batch in asked}
    beside = _batches_beside([path for path in named if str(path) in sources], sources, intake)
    inputs = [batch for batch in asked + beside.batches if batch.requests]
    answers: dict[int, list[tuple[tuple[int, ...], BatchFile]]] = {}
    for results in (batch for batch in asked + beside.batches if batch.results):
        fits = sorted(((fit, at) for at, each in enumerate(inputs) if (fit := _fit(each, results))), reverse=True)
        if len(fits) > 1 and fits[0][0] == fits[1][0]:
            if not sources.isdisjoint([results.source, *(inputs[at].source for _, at in fits)]):
                cause = "its custom_ids fit several input files; name each pair alike, or give it a folder of its own"
                intake.problems.append(Problem(results.source, None, cause))
        elif fits:
            answers.setdefault(fits[0][1], []).append((fits[0][0], results))
        elif results.source in sources:
            cause = "it holds a batch's results, which lack the prompts; put the batch's input file beside it"
            intake.problems.append(Problem(results.source, None, cause))
    for at, batch in enumerate(inputs):
        files = [results for _, results in sorted(answers.get(at, []), key=lambda each: each[0], reverse=True)]
        if not sources.isdisjoint(used := {batch.source, *(each.source for each in files)}):
            intake.problems += (problem for problem in beside.problems if problem.source in used)
            intake.unreadable += (problem for problem in beside.unreadable if problem.source in used)
            _add_calls(intake, batch, _answers(intake, batch, files), answered_only)


def _batches_beside(paths: list[Path], known: set[str], intake: Intake) -> Intake:
    beside = Intake(intake.names)
    for folder in dict.fromkeys(path.parent for path in paths if path.is_file()):
        with suppress(OSError):
            for path in (folder / name for name in sorted(os.listdir(folder)) if is_log(name)):
                if str(path) not in known and path.is_file() and _may_be_batch(path):
                    LogFile(path, beside, lenient=True).read()
    return beside


def _may_be_batch(path: Path) -> bool:
    with suppress(OSError, DamagedError), open_file(path) as raw:
        stream = unpacked(raw)
        return members(stream) is None and (
            b'"custom_id"' in stream.peek() or b'"custom_id"' in stream.read(_SEARCHED_BYTES)
        )
    return False


def _fit(batch: BatchFile, results: BatchFile) -> tuple[int, ...]:
    """How well two files go together, or nothing. Ids such as `request-1` recur, so folders and names come first."""
    shared = len(batch.requests.keys() & results.results.keys())
    one, other = Path(batch.source), Path(results.source)
    is_beside, is_namesake = one.parent == other.parent, _own_words(one) == _own_words(other)
    if not shared or not (is_beside or (is_namesake and _own_words(one))):
        return ()
    return batch is results, is_beside, is_namesake, shared, shared == len(batch.requests)


def _own_words(path: Path) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(_ROLE_WORDS, "", stem_and_rotation(path.name)[0].lower()))


def _answers(intake: Intake, batch: BatchFile, files: list[BatchFile]) -> dict[str, BatchResult]:
    """Failures come in a file of their own, and may have been sent again."""
    answers: dict[str, BatchResult] = {}
    for file in files:
        spare = 0
        for name, result in file.results.items():
            if name in batch.requests and answers.get(name, _UNANSWERED).status != 200:
                answers[name] = result
            else:
                spare += name not in batch.requests or result.status == 200
        if spare:
            cause = f"{counted(spare, 'result has', 'results have')} no request left in {Path(batch.source).name}"
            intake.problems.append(Problem(file.source, None, cause))
    return answers


def _add_calls(intake: Intake, batch: BatchFile, answers: dict[str, BatchResult], answered_only: bool) -> None:
    if missing := len(batch.requests) - len(answers):
        cause = f"{counted(missing, 'request has', 'requests have')} no result beside this file"
        cause += "" if answered_only else "; verdicts are predicted"
        intake.problems.append(Problem(batch.source, None, cause, skipped=answered_only))
    own = Intake(intake.names)
    file = FileIntake(Path(batch.source), own)
    for name, (line, url, request) in batch.requests.items():
        if (result := answers.get(name, _UNANSWERED)) is _UNANSWERED and answered_only:
            continue
        uid = xxh3_64(dumps([batch.session, name]) + request.raw()).hexdigest()
        file.add(
            request=request,
            reply=result.reply,
            envelope=Envelope(url=url),
            outcome=Outcome(status=result.status, reported=Reported(error=result.error, service_tier="batch")),
            session=batch.session,
            line=line,
            uid=uid,
        )
    intake.calls += sorted(own.calls, key=_likely_order)
    intake.take_account_of(own)


def _likely_order(call: Logged) -> tuple[bool, int]:
    """A batch runs in no fixed order. A request that read from the cache ran after one that read less."""
    usage = call.read_reply().usage if isinstance(call, Call) else None
    return usage is None, (usage and usage.read) or 0
