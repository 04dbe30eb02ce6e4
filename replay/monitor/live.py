"""Diagnoses an endless stream of calls in bounded memory, and raises each alert once."""

from collections import OrderedDict, deque
from collections.abc import Iterator, Sequence

from replay.diagnosis.results import CallReport
from replay.diagnosis.stream import Diagnoser, Result
from replay.model.call import Logged
from replay.monitor.alerts import Alert, Policy, alerts_of

WINDOW_CALLS = 2000
"""Alerts and rates are about the latest calls."""
_HELD_CALLS = 5000


class Monitor:
    def __init__(self, policy: Policy, window: int = WINDOW_CALLS, held: int = _HELD_CALLS) -> None:
        self.recent: deque[CallReport] = deque(maxlen=window)
        self.active: list[Alert] = []
        self._diagnoser = Diagnoser()
        self._policy = policy
        self._room = held
        self._sessions: OrderedDict[str, dict[str, Result]] = OrderedDict()
        """The results whose payload is held, the longest idle session first."""
        self._judged = 0
        self._last_active: dict[tuple[str, ...], int] = {}

    @property
    def reports(self) -> dict[str, CallReport]:
        return {call.id: call for call in self.recent}

    def result(self, call: CallReport) -> Result | None:
        """None if its payload has been let go."""
        return self._sessions.get(call.session, {}).get(call.id)

    def diagnose(self, entries: Sequence[Logged]) -> Iterator[CallReport]:
        for result in self._diagnoser.stream(entries):
            report = result.report
            self._sessions.setdefault(report.session, {})[report.id] = result
            self._sessions.move_to_end(report.session)
            self._room -= 1
            yield report
            while self._room <= 0:
                self.forget(next(iter(self._sessions)), keep_counting=True)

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

    def forget(self, session: str, *, keep_counting: bool = False) -> None:
        """Lets go of a session's payloads. Without `keep_counting`, its next call is turn 1, as after a deletion."""
        self._diagnoser.forget(session, keep_counting=keep_counting)
        self._room += len(self._sessions.pop(session, ()))


def _identity(alert: Alert, level: str) -> tuple[str, ...]:
    of_one_finding = alert.kind in ("changed-request", "never-cached")
    return alert.kind, level, alert.agent, *((alert.finding.code, alert.finding.place) if of_one_finding else ())
