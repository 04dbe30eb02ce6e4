"""Gets at the prompts behind reports. It may be slow, and is called from worker threads."""

import re
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from replay.analysis.stages import JudgedCall
from replay.diagnosis.diagnosed import DiagnosedLog
from replay.diagnosis.results import CallReport
from replay.errors import ReplayError
from replay.ingest.files import LogFile
from replay.ingest.intake import Intake
from replay.model.said import Said
from replay.survey.surveying import Survey
from replay.tui import turn_texts

_LOGS_KEPT = 8
_SESSIONS_AT_ONCE = 40


class Payloads:
    """A large target's are on disk. Its `survey` reads just the sessions that are asked for."""

    def __init__(self, diagnosed: DiagnosedLog, lock: threading.Lock, survey: Survey | None) -> None:
        self._diagnosed = diagnosed
        self.lock = lock
        """To be held while a log that this gives is in use."""
        self._alone = survey and lru_cache(_LOGS_KEPT)(survey.alone)
        self._transcript = lru_cache(_LOGS_KEPT)(_quotes_in)

    def log_of(self, sessions: Collection[str]) -> DiagnosedLog:
        """One that has these sessions' payloads. Its reports may differ from those of the whole."""
        return self._alone(frozenset(sessions)) if self._alone else self._diagnosed

    def has_text(self, call: CallReport) -> bool:
        """A bundle has none unless it is a full one, and a log may lack the requests."""
        if call.id in self._diagnosed.bundled:
            return call.request_logged and call.id in self._diagnosed.results
        return call.request_logged or call.coding_agent is not None

    def newest_turns(self, calls: Iterable[CallReport]) -> Iterator[tuple[CallReport, list[Said]]]:
        return self._said(calls, turn_texts.newest_turn)

    def matches(self, calls: Iterable[CallReport], text: str) -> Iterator[tuple[CallReport, str | None]]:
        """Each call, with the text around its first match."""
        query = re.compile(re.escape(text), re.IGNORECASE)
        return ((call, turn_texts.match(said, query)) for call, said in self._said(calls, turn_texts.news))

    def _said(
        self, calls: Iterable[CallReport], of_prompt: Callable[[JudgedCall], list[Said]]
    ) -> Iterator[tuple[CallReport, list[Said]]]:
        for batch in _batches(calls):
            sessions = {call.session for call in batch}
            for call in batch:
                said: list[Said] = []
                if call.coding_agent and call.id not in self._diagnosed.bundled:
                    said = self._transcript(call.source).get(call.uid, [])
                elif call.request_logged:
                    with suppress(ReplayError), self.lock:  # A bundle's call, or a look-up, has no prompt here.
                        said = of_prompt(self.log_of(sessions).judged(call.id))
                yield call, said


def _batches(calls: Iterable[CallReport]) -> Iterator[Sequence[CallReport]]:
    sessions = defaultdict[str, list[CallReport]](list)
    for call in calls:
        sessions[call.session].append(call)
    groups = list(sessions.values())
    for at in range(0, len(groups), _SESSIONS_AT_ONCE):
        yield [call for group in groups[at : at + _SESSIONS_AT_ONCE] for call in group]


def _quotes_in(transcript: str) -> dict[str, list[Said]]:
    intake = Intake()
    intake.quotes = {}
    with suppress(ReplayError, OSError):
        LogFile(Path(transcript), intake, lenient=True).read()
    return intake.quotes
