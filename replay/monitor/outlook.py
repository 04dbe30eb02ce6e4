"""Which sessions can best be spared when room is short. No log says that a conversation has ended."""

from collections import Counter, deque
from collections.abc import Iterator

from replay.analysis.latest import Latest
from replay.diagnosis.results import CallReport

_RARELY = 1 / 20
_LATEST_SPARED = 2000  # Calls. Those that come next may branch from them.
_MOST_ENDS, _MOST_COUNTS, _MOST_AGENTS = 200_000, 50_000, 2000


class Outlook:
    def __init__(self) -> None:
        self._reached = Counter[tuple[str, int]]()
        """How many of an agent's calls had each turn."""
        self._ends = deque[tuple[str, str, int]](maxlen=_MOST_ENDS)
        self._latest_sessions = Latest[str, str](_MOST_AGENTS)

    def add(self, call: CallReport) -> None:
        if len(self._reached) > _MOST_COUNTS:
            self._reached.clear()
        self._reached[call.agent, call.turn] += 1
        if self._is_usual_end(call.agent, call.turn):
            self._ends.append((call.session, call.agent, call.turn))
        self._latest_sessions.keep(call.agent, call.session)

    def likely_ends(self) -> Iterator[tuple[str, int]]:
        """Sessions, each with a turn after which its agent rarely has another. Each comes once, the oldest first."""
        while len(self._ends) > _LATEST_SPARED:
            session, agent, turn = self._ends.popleft()
            if self._is_usual_end(agent, turn):
                yield session, turn

    def latest_sessions(self) -> set[str]:
        """Of each agent. Its next conversation is compared with that one, however much other traffic comes between."""
        return set(self._latest_sessions.values())

    def _is_usual_end(self, agent: str, turn: int) -> bool:
        return self._reached.get((agent, turn + 1), 0) + 1 <= self._reached.get((agent, turn), 0) * _RARELY
