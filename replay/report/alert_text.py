"""Alerts for a terminal, and as GitHub's workflow commands."""

from collections.abc import Mapping, Sequence

from replay.diagnosis.results import CallReport, Totals
from replay.monitor.alerts import Alert
from replay.report import figures
from replay.report.headline import no_figures, unlinked
from replay.report.lines import Line, Span, as_text, paragraph, visible
from replay.report.source_text import own_place
from replay.report.why_text import DiffCommand, finding_lines
from replay.wording import counted

_FINDINGS_SHOWN = 10
_ESCAPED = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_ESCAPED_IN_FIELD = _ESCAPED | str.maketrans({":": "%3A", ",": "%2C"})


def verdict_line(alerts: Sequence[Alert], totals: Totals) -> Line:
    rate = f", reuse rate {figures.percent(totals.reuse_rate)}" if totals.reuse_rate is not None else ""
    critical = sum(alert.level == "critical" for alert in alerts)
    failed = Span(f"{counted(len(alerts), 'alert')}, {critical or 'none'} critical: ", "bad")
    doubt = f"; {told}" if (told := no_figures(totals) or unlinked(totals)) else ""
    passed = Span("No alerts: ", "" if doubt else "good")
    return [failed if alerts else passed, Span(f"{totals.scope}{rate}"), Span(doubt, "warn"), Span(".")]


def alert_lines(
    alerts: Sequence[Alert], reports: Mapping[str, CallReport], diff_command: DiffCommand, width: int | None
) -> list[Line]:
    """Each finding once, under all the alerts that it raised."""
    groups, lines = _by_finding(alerts), list[Line]()
    for raised in groups[:_FINDINGS_SHOWN]:
        lines.append([])
        for alert in raised:
            label = Span(f"{alert.level}[{alert.kind}]", "bad" if alert.level == "critical" else "warn")
            lines += paragraph([label, Span(": ")], _sentence(alert), width)
        lines += _finding_behind(max(raised, key=lambda alert: len(alert.finding.calls)), reports, diff_command, width)
    if left_out := sum(map(len, groups[_FINDINGS_SHOWN:])):
        lines += [[], [Span(f"{counted(left_out, 'smaller alert')} not shown: --json lists all.", "dim")]]
    return lines


def annotation(alert: Alert, reports: Mapping[str, CallReport], diff_command: DiffCommand) -> str:
    message = as_text(
        [[Span(visible(_sentence(alert)))], *_finding_behind(alert, reports, diff_command, None)]
    ).rstrip()
    command = "error" if alert.level == "critical" else "warning"
    place = own_place(alert.finding)
    at = f"file={visible(place[0]).translate(_ESCAPED_IN_FIELD)},line={place[1]}," if place else ""
    return f"::{command} {at}title=replay {alert.kind} ({alert.finding.code})::{message.translate(_ESCAPED)}\n"


def _by_finding(alerts: Sequence[Alert]) -> list[list[Alert]]:
    """Groups the alerts whose findings share a call. An alert on one session holds only a part of the whole finding."""
    groups: list[list[Alert]] = []
    known: dict[tuple[str, str, str], list[Alert]] = {}
    for alert in alerts:
        hits = [(alert.finding.code, alert.finding.place, call) for call in alert.finding.calls]
        if (group := next((known[hit] for hit in hits if hit in known), None)) is None:
            groups.append(group := [])
        group.append(alert)
        known |= dict.fromkeys(hits, group)
    return groups


def _sentence(alert: Alert) -> str:
    names = (("session", alert.session), ("agent", alert.agent))
    scope = ", ".join(f"{kind} {name}" for kind, name in names if name)
    return f"{alert.summary} ({scope})" if scope else alert.summary


def _finding_behind(
    alert: Alert, reports: Mapping[str, CallReport], diff_command: DiffCommand, width: int | None
) -> list[Line]:
    finding = alert.finding
    call = reports[finding.example]
    more = f"{diff_command(call)}  ·  " if finding.path and call.parent else ""
    hint = f"   more: {more}replay explain {finding.code}"
    return [*finding_lines(finding, reports, width), [Span(visible(hint), "dim")]]
