"""Judges each agent by its latest calls, and raises each alert once."""

import time
from collections import OrderedDict, deque
from collections.abc import Iterable, Sequence

from replay.causes.catalog import kind_of
from replay.diagnosis.results import CallReport
from replay.monitor.alerts import Alert, Policy, by_urgency, live_alerts
from replay.monitor.conversations import Trail

WINDOW_CALLS = 2000
"""Alerts and rates are about an agent's latest calls."""
_FULL_WINDOWS = 50  # More agents than this share as many calls.
_MOST_AGENTS = 4000
_RECENT_S = 86_400
_SILENCE_S = 3600  # A busy agent makes a window of calls in seconds, and a rare fault would be news each time.
_WARM_UP_S = 300
_FAULTS_KNOWN = 1000

Identity = tuple[str, ...]


class _Agent:
    def __init__(self, began: float) -> None:
        self.began = began
        self.window: deque[Trail] = deque()
        self.numbers: deque[int] = deque()
        """Of the window's calls, among those of all agents."""
        self.calls = self.unjudged = 0
        self.faults: set[tuple[str, ...]] = set()
        self.alerts: list[Alert] = []
        self.last_active: dict[Identity, tuple[int, float]] = {}
        """For each alert that was raised: at which of its calls, and when."""

    def was_raised(self, alert: Alert) -> bool:
        return _identity(alert, alert.level) in self.last_active


class Monitor:
    """To judge an agent takes time for all of its window, so a busy one is not judged at every call."""

    def __init__(self, policy: Policy, window: int = WINDOW_CALLS) -> None:
        self._policy = policy
        self._window = window
        self._agents: OrderedDict[str, _Agent] = OrderedDict()
        """The longest quiet first."""
        self._waiting: dict[_Agent, None] = {}
        """Those with calls that are still to be judged."""
        self._in_doubt: dict[_Agent, None] = {}
        self._calls = 0
        self._now = 0.0

    def active(self) -> list[Alert]:
        """Like `latest`, this may be asked from another thread."""
        return [alert for agent in self._snapshot().values() for alert in agent.alerts if agent.was_raised(alert)]

    def latest(self) -> dict[str, list[CallReport]]:
        return {name: [trail[-1] for trail in agent.window.copy()] for name, agent in self._snapshot().items()}

    def reports_behind(self, alerts: Iterable[Alert]) -> dict[str, CallReport]:
        """Of alerts that were raised just now."""
        return _by_id(trail for name in {alert.agent for alert in alerts} for trail in self._agents[name].window)

    def judge(self, trails: Sequence[Trail]) -> list[Alert]:
        """The alerts that these calls bring. A rate that may be bad luck waits for more calls, or for `settle`."""
        self._drop_quiet_agents()
        due = dict.fromkeys(filter(None, map(self._add, trails)))
        self._now = (trails[-1][-1].started_unix_s or time.time()) if trails else self._now
        size = self._window_size()
        due.update(dict.fromkeys(agent for agent in self._waiting if agent.unjudged * 2 >= size))
        room = self._window // 2  # For the others, in turn.
        for agent in self._waiting:
            if room <= 0:
                break
            due[agent], room = None, room - len(agent.window)
        return by_urgency(alert for agent in due for alert in self._judge(agent, is_wary=True))

    def settle(self) -> list[Alert]:
        """No more calls are coming for now, so each agent is judged by what there is."""
        agents = self._waiting | self._in_doubt
        return by_urgency(alert for agent in agents for alert in self._judge(agent, is_wary=False))

    def _snapshot(self) -> dict[str, _Agent]:
        return dict(dict.items(self._agents))  # In one step, which the order of an OrderedDict does not allow.

    def _window_size(self) -> int:
        return self._window * _FULL_WINDOWS // max(len(self._agents), _FULL_WINDOWS)

    def _add(self, trail: Trail) -> _Agent | None:
        """Returns the agent if it is due at once: the call has a new fault that may raise an alert by itself."""
        call, is_urgent = trail[-1], False
        if (agent := self._agents.get(call.agent)) is None:
            agent = self._agents[call.agent] = _Agent(call.started_unix_s or time.time())
        self._agents.move_to_end(call.agent)
        self._waiting[agent] = None
        self._calls += 1
        agent.calls += 1
        agent.unjudged += 1
        agent.window.append(trail)
        agent.numbers.append(self._calls)
        for cause in call.causes:
            if (fault := (cause.code, cause.place, cause.role, cause.evidence)) not in agent.faults:
                agent.faults.add(fault)
                is_urgent |= bool(kind_of(cause.code).check) and cause.code not in self._policy.accept
        return agent if is_urgent else None

    def _judge(self, agent: _Agent, *, is_wary: bool) -> list[Alert]:
        self._trim(agent)
        earlier = {(trail[-1].session, trail[-1].lane): trail[:-1] for trail in reversed(agent.window)}
        calls = [trail[-1] for trail in agent.window]
        agent.alerts, doubtful = live_alerts(calls, earlier, _by_id(agent.window), self._policy)
        agent.unjudged = 0
        self._waiting.pop(agent, None)
        self._in_doubt.pop(agent, None)
        news = []
        for alert in agent.alerts:
            if not agent.was_raised(alert):
                if is_wary and (alert in doubtful or (alert.kind == "low-reuse" and self._is_warming_up(agent))):
                    self._in_doubt[agent] = None
                    continue
                news.append(alert)
            for level in (alert.level, "warning"):  # A critical alert that eases to a warning is no news.
                agent.last_active[_identity(alert, level)] = agent.calls, self._now
        agent.last_active = {
            identity: (calls_then, then)
            for identity, (calls_then, then) in agent.last_active.items()
            if calls_then > agent.calls - self._window or then > self._now - _SILENCE_S
        }
        return news

    def _is_warming_up(self, agent: _Agent) -> bool:
        """A service starts with first turns on a cold cache. Their rate and its cause are not those of its traffic."""
        later_turns = sum(trail[-1].relation == "continues" for trail in agent.window)
        return self._now - agent.began < _WARM_UP_S and later_turns * 2 < len(agent.window)

    def _trim(self, agent: _Agent) -> None:
        """No call leaves before it has been judged."""
        size, window = self._window_size(), agent.window
        while len(window) > max(agent.unjudged, 1) and (len(window) > size or self._is_old(agent, 0)):
            window.popleft()
            agent.numbers.popleft()
        if len(agent.faults) > _FAULTS_KNOWN:
            agent.faults.clear()

    def _is_old(self, agent: _Agent, at: int) -> bool:
        """In a service with few calls, the latest are recent however long ago they were."""
        started = agent.window[at][-1].started_unix_s or self._now
        return started < self._now - _RECENT_S and agent.numbers[at] <= self._calls - self._window

    def _drop_quiet_agents(self) -> None:
        agents = self._agents
        while len(agents) > _MOST_AGENTS or (agents and self._is_old(next(iter(agents.values())), -1)):
            agent = agents.popitem(last=False)[1]
            self._waiting.pop(agent, None)
            self._in_doubt.pop(agent, None)


def _by_id(trails: Iterable[Trail]) -> dict[str, CallReport]:
    return {call.id: call for trail in trails for call in trail}


def _identity(alert: Alert, level: str) -> Identity:
    of_one_finding = alert.kind in ("changed-request", "never-cached")
    return alert.kind, level, *((alert.finding.code, alert.finding.place) if of_one_finding else ())
