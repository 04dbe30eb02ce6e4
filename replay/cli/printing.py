"""Prints the results that more than one command gives."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from replay.cli import options, terminal

if TYPE_CHECKING:
    from replay.diagnosis.results import CallReport
    from replay.diagnosis.stream import Result
    from replay.ingest.targets import Target
    from replay.loading import Opened
    from replay.monitor.alerts import Alert

FINDINGS_SHOWN = 8


def print_diagnosis(opened: "Opened", *, as_json: bool = False, show_all: bool = False, page: bool = True) -> None:
    diagnosis = opened.diagnosis()
    if as_json:
        terminal.show_json(diagnosis)
        return
    from replay.report.why_text import why_lines

    most = None if show_all else FINDINGS_SHOWN
    lines = why_lines(
        diagnosis, opened.diagnosed.reports, partial(options.diff_command, opened.target), terminal.prose_width(), most
    )
    terminal.show(lines, page=page)


def print_alerts(
    alerts: Sequence["Alert"],
    reports: Mapping[str, "CallReport"],
    result_of: Callable[["CallReport"], "Result | None"],
    target: "Target",
    form: str,
) -> None:
    from msgspec.structs import asdict

    from replay.diagnosis.results import SCHEMA
    from replay.report.alert_text import alert_lines, annotation

    if alerts and form != "json":
        from replay.report.scrubbing import scrubbed

        examples = (reports[name] for name in {alert.finding.example for alert in alerts})
        reports = {**reports, **{call.id: scrubbed(call, result_of(call)) for call in examples}}
    diff_command = partial(options.diff_command, target)
    if form == "text":
        terminal.show(alert_lines(alerts, reports, diff_command, terminal.prose_width()), page=False)
        return
    for alert in alerts:
        if form == "json":
            terminal.show_json({"schema": SCHEMA} | asdict(alert))
        else:
            terminal.write(annotation(alert, reports, diff_command).encode())
