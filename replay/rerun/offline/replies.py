"""Finds the recorded call whose reply answers a new request."""

import re
from collections import Counter, OrderedDict, deque
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile

from replay.analysis.stages import JudgedCall
from replay.errors import ReplayError
from replay.ingest.traces.writers import OUR_HOOK
from replay.model import placeholders
from replay.model.body import Body
from replay.model.dialect import Dialect
from replay.model.prompt import PromptBuilder
from replay.providers.traced import Traced
from replay.record.naming import UNNAMED_PREFIX, Names
from replay.wording import counted

_LANES_COMPARED = 64
_LANES_FINISHED = 16
_OVERLAP_COMPARED = 32


class NoReplyError(Exception):
    pass


class _Lane:
    """The recorded calls of one lane that are yet to be used."""

    def __init__(self, calls: list[JudgedCall]) -> None:
        self.waiting = deque(calls)
        self.last = calls[-1]

    def due(self) -> list[JudgedCall]:
        """The next call, and those that were in flight with it and so may come in another order."""
        first, *later = islice(self.waiting, _OVERLAP_COMPARED)
        ended = (first.call.started or 0) + (first.call.outcome.latency_ms or 0) / 1000
        return [first, *takewhile(lambda judged: (judged.call.started or ended) < ended, later)]

    def matches(self, dialect: Dialect, agent: str) -> bool:
        """An agent's name must agree, unless one side has none or both are ids that change with each run."""
        recorded = self.last.call.envelope.agent
        agrees = agent == recorded or not (agent and recorded) or (_is_id(agent) and _is_id(recorded))
        return agrees and self.last.call.dialect is dialect


_Candidate = tuple[JudgedCall, _Lane]


class _Playback:
    """One recorded session, as far as one new session has used it."""

    def __init__(self, calls: list[JudgedCall]) -> None:
        self.calls = calls
        lanes: dict[str, list[JudgedCall]] = {}
        for judged in calls:
            lanes.setdefault(judged.lane, []).append(judged)
        self.open = [_Lane(lane) for lane in lanes.values()]
        self.finished: deque[_Lane] = deque(maxlen=_LANES_FINISHED)

    def candidates(self, dialect: Dialect, agent: str) -> Iterator[_Candidate]:
        """Includes the last call of finished lanes, so that one call too many gets no other lane's reply."""
        for lane in islice((lane for lane in self.open if lane.matches(dialect, agent)), _LANES_COMPARED):
            yield from ((judged, lane) for judged in lane.due())
        yield from ((lane.last, lane) for lane in self.finished if lane.matches(dialect, agent))

    def use(self, judged: JudgedCall, lane: _Lane) -> None:
        lane.waiting.remove(judged)
        if not lane.waiting:
            self.open.remove(lane)
            self.finished.append(lane)


class Replies:
    """Matches by session, lane and order. Content only tells lanes apart, so a mended prefix still gets its reply."""

    def __init__(self, calls: Sequence[JudgedCall]) -> None:
        replies = [judged.call.reply for judged in calls]
        if replies and all(reply and placeholders.HIDDEN_START in reply.raw() for reply in replies):
            raise ReplayError("this recording holds only hashes of its replies, so it cannot answer a program")
        if calls and all(isinstance(each.call.dialect, Traced) or each.call.lacks_request for each in calls):
            raise ReplayError(f"this log has no provider's replies with which to answer a program; {OUR_HOOK}")
        owners = Counter(name for name, _ in {(judged.call.session, judged.call.envelope.tenant) for judged in calls})
        self._shared_names = {name for name, count in owners.items() if count > 1}
        self._recorded: dict[str, list[JudgedCall]] = {}
        for judged in calls:
            self._recorded.setdefault(self._name(judged.call.session, judged.call.envelope.tenant), []).append(judged)
        self._unpaired = OrderedDict(self._recorded)
        self._playbacks: dict[str, _Playback] = {}
        self._builder = PromptBuilder()
        self.used: list[JudgedCall] = []

    def paired(self) -> list[JudgedCall]:
        """The calls of each recorded session that the program has used."""
        return [judged for name, calls in self._recorded.items() if name not in self._unpaired for judged in calls]

    def take(self, names: Names, dialect: Dialect, request: Body) -> JudgedCall:
        session, agent = self._name(names.session, names.tenant), names.agent
        playback = self._playbacks.get(session) or self._pair(session)
        candidates = list(playback.candidates(dialect, agent))
        if not candidates:
            other = playback.open[0].waiting[0] if playback.open else playback.calls[-1]
            raise NoReplyError(
                f"none is left for {_caller(agent, dialect)}. The nearest is {other.id}, "
                f"from {_caller(other.call.envelope.agent, other.call.dialect)}"
            )
        judged, lane = candidates[0] if len(candidates) == 1 else self._closest(candidates, dialect, request, agent)
        if not lane.waiting:
            raise NoReplyError(f"the nearest is {judged.id}, the last call of lane {judged.lane}, and it is used up")
        playback.use(judged, lane)
        self.used.append(judged)
        return judged

    def _name(self, session: str, tenant: str) -> str:
        """Tenants who use one thread's name still have a conversation each."""
        return f"{session}@{tenant}" if session in self._shared_names else session

    def _pair(self, session: str) -> _Playback:
        """Give a new session the recorded one of its name, or else the first that is unused."""
        name: str | None = session
        if session not in self._recorded:
            alike = (
                each for each in self._unpaired if each.startswith(UNNAMED_PREFIX) == session.startswith(UNNAMED_PREFIX)
            )
            name = next(alike, next(iter(self._unpaired), None))
        if name is None:
            nearest = self._recorded[next(reversed(self._recorded))][0].id
            raise NoReplyError(
                f"the recording has {counted(len(self._recorded), 'session')}, and this is one more. "
                f"The nearest is {nearest}"
            )
        self._unpaired.pop(name, None)
        playback = self._playbacks[session] = _Playback(self._recorded[name])
        return playback

    def _closest(self, candidates: list[_Candidate], dialect: Dialect, request: Body, agent: str) -> _Candidate:
        """The one that shares most blocks with the request. On a tie: one not used up, the same agent's, the first."""
        asked = set(self._builder.build(dialect, request).keys)

        def rank(candidate: _Candidate) -> tuple[float, bool, bool, int]:
            judged, lane = candidate
            # Built from the request, since the call's own prompt includes a history that the server held.
            recorded = set(self._builder.build(judged.call.dialect, judged.call.request).keys)
            likeness = len(asked & recorded) / (len(asked | recorded) or 1)
            return -likeness, not lane.waiting, judged.call.envelope.agent != agent, judged.order

        return min(candidates, key=rank)


def _is_id(name: str) -> bool:
    return re.search(r"[0-9a-f]{7}", name) is not None


def _caller(agent: str, dialect: Dialect) -> str:
    return f"{f'agent {agent}' if agent else 'an unnamed agent'} in the {dialect.name} format"
