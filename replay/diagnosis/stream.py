"""The one way from logged calls to results. `why`, `check --follow`, the TUI and the pytest fixture all read this."""

from collections.abc import Callable, Iterator, Sequence

from cachetools import FIFOCache
from msgspec import Struct
from msgspec.structs import replace

from replay.analysis.cause import DetectedCause, Revision
from replay.analysis.engine import Engine
from replay.analysis.lineage.finder import NamedParent
from replay.analysis.stages import JudgedCall
from replay.causes.catalog import DETECTORS
from replay.causes.response_cache import LookupAudit
from replay.config import Config, load_config
from replay.diagnosis.reporting import report_of_call, report_of_lookup
from replay.diagnosis.results import CallReport
from replay.model.call import Call, Logged
from replay.model.lookup import CacheLookup
from replay.model.rules import Rule
from replay.providers.common.prices import PriceBook
from replay.providers.common.rules import Rulebook

_TURN_COUNTS_KEPT = 10_000


class Result(Struct, frozen=True):
    """One turn: its report, and what that was made from."""

    report: CallReport
    logged: Logged
    judged: JudgedCall | None
    """None for a look-up in the response cache."""
    causes: tuple[DetectedCause, ...]


class Diagnoser:
    """Goes by the user's settings, and after them by `rules`. Without `priced`, no result has dollars."""

    def __init__(self, rules: Sequence[Rule] = (), *, priced: bool = True, config: Config | None = None) -> None:
        config = config or load_config()
        self.prices = PriceBook(config.prices) if priced else None
        self._engine = Engine(Rulebook((*config.rules, *rules)).lookup, DETECTORS)
        self._audit = LookupAudit()
        self._turns: dict[str, int] = {}
        self._turns_of_forgotten = FIFOCache[str, int](_TURN_COUNTS_KEPT)

    def stream(self, entries: Sequence[Logged], next_turn: Callable[[str], int] | None = None) -> Iterator[Result]:
        """`entries` are in order, and started after all that came before them.

        `next_turn` is for whoever counts the turns of each session. It is asked just before that turn is diagnosed.
        """
        asked, next_turn = _lookups_answered(entries), next_turn or self._next_turn
        for entry in entries:
            if not isinstance(entry, CacheLookup) or asked.get(entry.result.answered_by) is not entry:
                yield self.diagnose(entry, next_turn(entry.session), asked.get(entry.uid))

    def diagnose(
        self, entry: Logged, turn: int, missed: CacheLookup | None = None, parent: NamedParent | None = None
    ) -> Result:
        """A look-up that `missed` is no turn of its own, but a part of the call that answered it."""
        if isinstance(entry, CacheLookup):
            causes = tuple(self._audit.causes(entry))
            return Result(report_of_lookup(entry, turn, causes), entry, None, causes)
        assert isinstance(entry, Call)
        judged = self._engine.add(entry, turn, parent)
        of_lookup = self._audit.causes(missed, judged) if missed else ()
        return Result(
            report_of_call(judged, of_lookup, self.prices), entry, judged, (*judged.judgement.causes, *of_lookup)
        )

    def start_again(self) -> bool:
        """Forgets all calls, if it has learned something of a server that came too late for some of them."""
        if engine := self._engine.with_hindsight():
            self._engine, self._audit, self._turns = engine, LookupAudit(), {}
        return engine is not None

    def revised(self, result: Result, revision: Revision) -> Result:
        """An earlier result, as a later call shows it to have been. Its `judged` stays, since others link to that."""
        if result.judged is None:
            return result
        own, causes = len(result.judged.judgement.causes), list(result.causes)
        at = next((at for at, cause in enumerate(result.judged.judgement.causes) if cause is revision.was), None)
        if at is None or causes[at].kind is revision.now.kind:
            return result
        causes[at] = revision.now
        judged = replace(result.judged, judgement=replace(result.judged.judgement, causes=tuple(causes[:own])))
        return replace(result, report=report_of_call(judged, causes[own:], self.prices), causes=tuple(causes))

    def forget(self, session: str, *, keep_counting: bool) -> None:
        """Lets go of a session's calls. If it goes on, its turns are numbered on, or else from 1."""
        self._engine.forget(session)
        turns = self._turns.pop(session, 0) or self._turns_of_forgotten.pop(session, 0)
        if keep_counting:
            self._turns_of_forgotten[session] = turns

    def _next_turn(self, session: str) -> int:
        turn = self._turns[session] = (self._turns.get(session) or self._turns_of_forgotten.pop(session, 0) or 0) + 1
        return turn


def _lookups_answered(entries: Sequence[Logged]) -> dict[str, CacheLookup]:
    """By the id of the call that answered each, if that call is here."""
    asked = {each.result.answered_by: each for each in entries if isinstance(each, CacheLookup)}
    return {each.uid: asked[each.uid] for each in entries if each.uid and each.uid in asked} if asked else {}
