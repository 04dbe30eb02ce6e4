"""Finds the recorded call whose reply answers a new request."""

import re
from collections import Counter, OrderedDict, deque
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile

from replay.analysis.stages import JudgedCall
from replay.errors import ReplayError
from replay.model import placeholders
from replay.model.body import Body
from replay.model.dialect import Dialect
from replay.model.prompt import PromptBuilder
from replay.record.naming import UNNAMED_PREFIX, Names
from replay.wording import counted

_LANES_COMPARED = 64
_LANES_FINISHED = 16
_OVERLAP_COMPARED = 32


class NoReplyError(Exception):
    pass


class _Lane:
    def __init__(self, nodes: list[JudgedCall]) -> None:
        self.waiting = deque(nodes)
        self.last = nodes[-1]

    def due(self) -> list[JudgedCall]:
        """The next call, and those that were in flight with it and so may come in another order."""
        first, *later = islice(self.waiting, _OVERLAP_COMPARED)
        ended = (first.call.started or 0) + (
            first.call.outcome.duration_ms or first.call.outcome.first_byte_ms or 0
        ) / 1000
        return [first, *takewhile(lambda node: (node.call.started or ended) < ended, later)]

    def serves(self, dialect: Dialect, agent: str) -> bool:
        """An agent's name must agree, unless one side has none or both are ids that change with each run."""
        recorded = self.last.call.envelope.agent
        agrees = agent == recorded or not (agent and recorded) or (_is_id(agent) and _is_id(recorded))
        return agrees and self.last.call.dialect is dialect


class _Playback:
    """One recorded session, as far as one new session has used it."""

    def __init__(self, nodes: list[JudgedCall]) -> None:
        self.nodes = nodes
        lanes: dict[str, list[JudgedCall]] = {}
        for node in nodes:
            lanes.setdefault(node.lane, []).append(node)
        self.open = [_Lane(lane) for lane in lanes.values()]
        self.finished: deque[_Lane] = deque(maxlen=_LANES_FINISHED)

    def candidates(self, dialect: Dialect, agent: str) -> Iterator[tuple[JudgedCall, _Lane]]:
        """A finished lane takes part with its last call, so that one call too many gets no other lane's reply."""
        for lane in islice((lane for lane in self.open if lane.serves(dialect, agent)), _LANES_COMPARED):
            yield from ((node, lane) for node in lane.due())
        yield from ((lane.last, lane) for lane in self.finished if lane.serves(dialect, agent))

    def use(self, node: JudgedCall, lane: _Lane) -> None:
        lane.waiting.remove(node)
        if not lane.waiting:
            self.open.remove(lane)
            self.finished.append(lane)


class Replies:
    """Matches by session, lane and order. Content only tells lanes apart, so a mended prefix still gets its reply."""

    def __init__(self, nodes: Sequence[JudgedCall]) -> None:
        if nodes and all(node.call.reply and placeholders.HIDDEN_START in node.call.reply.raw() for node in nodes):
            raise ReplayError("this recording holds only hashes of its replies, so it cannot answer a program")
        owners = Counter(name for name, _ in {(node.call.session, node.call.envelope.tenant) for node in nodes})
        self._shared_names = {name for name, count in owners.items() if count > 1}
        self._recorded: dict[str, list[JudgedCall]] = {}
        for node in nodes:
            self._recorded.setdefault(self._name(node.call.session, node.call.envelope.tenant), []).append(node)
        self._unpaired = OrderedDict(self._recorded)
        self._playbacks: dict[str, _Playback] = {}
        self._builder = PromptBuilder()
        self.used: list[JudgedCall] = []

    def paired(self) -> list[JudgedCall]:
        """The calls of each recorded session that the program has used."""
        return [node for name, nodes in self._recorded.items() if name not in self._unpaired for node in nodes]

    def take(self, names: Names, dialect: Dialect, request: Body) -> JudgedCall:
        session, agent = self._name(names.session, names.tenant), names.agent
        playback = self._playbacks.get(session) or self._pair(session)
        candidates = list(playback.candidates(dialect, agent))
        if not candidates:
            other = playback.open[0].waiting[0] if playback.open else playback.nodes[-1]
            raise NoReplyError(
                f"none is left for {_caller(agent, dialect)}. The nearest is {other.id}, "
                f"from {_caller(other.call.envelope.agent, other.call.dialect)}"
            )
        if len(candidates) > 1:
            asked = set(self._builder.build(dialect, request).keys)
            candidates.sort(
                key=lambda each: (
                    -self._likeness(asked, each[0]),
                    not each[1].waiting,
                    each[0].call.envelope.agent != agent,
                    each[0].order,
                )
            )
        node, lane = candidates[0]
        if not lane.waiting:
            raise NoReplyError(f"the nearest is {node.id}, the last call of lane {node.lane}, and it is used up")
        playback.use(node, lane)
        self.used.append(node)
        return node

    def _name(self, session: str, tenant: str) -> str:
        """Tenants who use one thread's name still have a conversation each."""
        return f"{session}@{tenant}" if session in self._shared_names else session

    def _pair(self, session: str) -> _Playback:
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

    def _likeness(self, asked: set[int], node: JudgedCall) -> float:
        # Not the node's own prompt, which includes a history that the server held.
        recorded = set(self._builder.build(node.call.dialect, node.call.request).keys)
        return len(asked & recorded) / (len(asked | recorded) or 1)


def _is_id(name: str) -> bool:
    return re.search(r"[0-9a-f]{7}", name) is not None


def _caller(agent: str, dialect: Dialect) -> str:
    return f"{f'agent {agent}' if agent else 'an unnamed agent'} in the {dialect.name} format"
