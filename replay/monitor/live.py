"""Diagnoses an endless stream of calls in bounded memory, and raises each alert once."""

from collections import OrderedDict, deque
from collections.abc import Sequence

from msgspec import Struct

from replay.analysis.engine import Engine
from replay.analysis.stages import JudgedCall
from replay.diagnosis.results import CallReport
from replay.model.call import Call
from replay.monitor.alerts import Alert, Policy, alerts_of

WINDOW_CALLS = 2000
"""Alerts and rates are about the latest calls."""
_HELD_CALLS = 5000
_SESSIONS_COUNTED = 10_000


class _Held(Struct):
    earlier_turns: int
    """Those that the engine has forgotten."""
    calls: int = 0


class Monitor:
    def __init__(self, engine: Engine, policy: Policy, window: int = WINDOW_CALLS, held: int = _HELD_CALLS) -> None:
        self.recent: deque[CallReport] = deque(maxlen=window)
        self.active: list[Alert] = []
        self._engine = engine
        self._policy = policy
        self._most_held = held
        self._sessions: OrderedDict[str, _Held] = OrderedDict()
        self._held = 0
        self._forgotten_turns: OrderedDict[str, int] = OrderedDict()
        self._judged = 0
        self._last_active: dict[tuple[str, ...], int] = {}

    @property
    def reports(self) -> dict[str, CallReport]:
        return {call.id: call for call in self.recent}

    def node(self, call: CallReport) -> JudgedCall | None:
        """The call with its payload, unless it has been forgotten."""
        return next((node for node in reversed(self._engine.nodes_of(call.session)) if node.report is call), None)

    def diagnose(self, call: Call) -> CallReport:
        self._make_room()
        session = self._sessions.pop(call.session, None) or _Held(self._forgotten_turns.pop(call.session, 0))
        self._sessions[call.session] = session
        session.calls += 1
        self._held += 1
        report = self._engine.add(call).report
        report.turn += session.earlier_turns
        report.id = f"{report.session}:{report.turn}"
        return report

    def judge(self, calls: Sequence[CallReport]) -> list[Alert]:
        """The alerts that these calls bring. One comes again only after a whole window without it."""
        self.recent += calls
        self._judged += len(calls)
        reports = self.reports
        self.active = alerts_of(list(reports.values()), reports, self._policy, live=True)
        news = []
        for alert in self.active:
            if _identity(alert, alert.level) not in self._last_active:
                news.append(alert)
            for level in (alert.level, "warning"):  # A critical alert that eases to a warning is no news.
                self._last_active[_identity(alert, level)] = self._judged
        since = self._judged - len(self.recent)
        self._last_active = {alert: last for alert, last in self._last_active.items() if last > since}
        return news

    def forget(self, name: str) -> None:
        """The session was deleted, so its next call is turn 1."""
        self._engine.forget(name)
        self._held -= self._sessions.pop(name, _Held(0)).calls
        self._forgotten_turns.pop(name, None)

    def _make_room(self) -> None:
        while self._held >= self._most_held:
            name, session = self._sessions.popitem(last=False)
            self._engine.forget(name)
            self._held -= session.calls
            self._forgotten_turns[name] = session.earlier_turns + session.calls
            if len(self._forgotten_turns) > _SESSIONS_COUNTED:
                self._forgotten_turns.popitem(last=False)


def _identity(alert: Alert, level: str) -> tuple[str, ...]:
    of_one_finding = alert.kind in ("changed-request", "never-cached")
    return alert.kind, level, alert.agent, *((alert.finding.code, alert.finding.place) if of_one_finding else ())
