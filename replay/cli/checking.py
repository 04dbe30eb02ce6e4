"""`replay check`, once or with --follow: prints the alerts that `replay.monitor` raises."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import click
from msgspec.structs import asdict, replace

from replay.analysis.stages import JudgedCall
from replay.causes.catalog import known_code
from replay.cli import terminal
from replay.cli.hints import diff_command
from replay.config import load_config
from replay.diagnosis.results import CallReport
from replay.diagnosis.stream import Result
from replay.diagnosis.totals import totals_of
from replay.errors import ReplayError
from replay.folders import capture_folder
from replay.garbage import with_rare_collection
from replay.ingest.targets import Target
from replay.loading import Filters, Opened, resolve
from replay.monitor.alerts import Alert, Policy, alerts_of
from replay.monitor.live import Monitor
from replay.monitor.watcher import Watcher
from replay.report.alert_text import alert_lines, annotation, verdict_line
from replay.report.lines import visible


def policy_of(accept: Sequence[str], warn_below: float | None, critical_below: float | None) -> Policy:
    """Options come before the project's settings, and those before the defaults."""
    config, usual = load_config(), Policy()
    warn = config.warn_below if warn_below is None else warn_below
    critical = config.critical_below if critical_below is None else critical_below
    if critical is not None and warn is not None and critical > warn:
        raise click.UsageError("the critical rate must not be above the rate that warns")
    warn = usual.warn_below if warn is None else warn
    return Policy(
        accept=frozenset(known_code(code) for given in (*config.accept, *accept) for code in given.split(",")),
        warn_below=warn,
        critical_below=min(warn, usual.critical_below) if critical is None else critical,
    )


def check(opened: Opened, policy: Policy, form: str, repo: str | None) -> int:
    """Gives the exit status."""
    if opened.too_new:  # CI must not stay green while the calls of upgraded workers go unread.
        raise opened.too_new
    diagnosed, totals = opened.diagnosed, totals_of(opened.calls)
    alerts = alerts_of(opened.calls, diagnosed.reports, policy)
    if not alerts and totals.errors == totals.calls:
        last = _scrubbed(opened.calls[-1], diagnosed.results.get(opened.calls[-1].id))
        raise ReplayError(f"no call succeeded, so there is nothing to check. The last: {last.error}")
    if not alerts and opened.unreadable:
        raise ReplayError(f"not every log could be read, so the check cannot pass: {opened.unreadable[0]}")

    def result_of(call: CallReport) -> Result | None:
        return diagnosed.results.get(call.id)

    alerts = _with_sources(alerts, diagnosed.reports, result_of, repo)
    if form == "json":
        terminal.show_document(alerts=alerts, totals=totals, warnings=diagnosed.warnings)
    else:
        terminal.show([verdict_line(alerts, totals)], page=False)
        _print(alerts, diagnosed.reports, result_of, opened.target, form)
    return 1 if alerts else 0


def follow(
    text: str | None,
    within: str | None,
    filters: Filters,
    policy: Policy,
    form: str,
    metrics_port: int | None,
    repo: str | None,
) -> None:
    # The capture folder need not exist: the service may not have made its first call yet.
    target = resolve(text, within) if text or within else Target(capture_folder())
    if target.turn is not None:
        raise ReplayError("--follow watches a folder, a file or a session, not one turn")
    monitor, metrics = Monitor(policy), None
    watcher = Watcher(target, monitor, filters.admit)
    if metrics_port is not None:
        from replay.monitor.metrics import Metrics

        metrics = Metrics(monitor, watcher.shortfalls, visible)
        terminal.tell(f"Metrics are at {metrics.serve(metrics_port)}")
    session = f"session {target.name} in " if target.name else ""
    terminal.tell(f"Watching {session}{target.within or target.path}. Ctrl+C stops.")
    for news in with_rare_collection(watcher.forever()):
        terminal.warn(*news.warnings)
        if metrics:
            metrics.add(news.calls)
        if news.alerts:
            reports, result_of = monitor.reports_behind(news.alerts), watcher.conversations.result
            _print(_with_sources(news.alerts, reports, result_of, repo), reports, result_of, target, form)


def _with_sources(
    alerts: Sequence[Alert],
    reports: Mapping[str, CallReport],
    result_of: Callable[[CallReport], Result | None],
    repo: str | None,
) -> list[Alert]:
    if not alerts:
        return []
    from replay.sources.locating import with_sources
    from replay.sources.repository import Repository

    def judged(call: str) -> JudgedCall:
        if (result := result_of(reports[call])) is None or result.judged is None:
            raise ReplayError(f"the payload of {call} is not here")
        return result.judged

    findings = with_sources([alert.finding for alert in alerts], reports, judged, Repository.at(repo))
    return [replace(alert, finding=each) for alert, each in zip(alerts, findings, strict=True)]


def _print(
    alerts: Sequence[Alert],
    reports: Mapping[str, CallReport],
    result_of: Callable[[CallReport], Result | None],
    target: Target,
    form: str,
) -> None:
    if form == "json":
        for alert in alerts:
            terminal.show_document(**asdict(alert))
        return
    examples = (reports[name] for name in {alert.finding.example for alert in alerts})
    reports = {**reports, **{call.id: _scrubbed(call, result_of(call)) for call in examples}}
    diff = partial(diff_command, target)
    if form == "text":
        terminal.show(alert_lines(alerts, reports, diff, terminal.prose_width()), page=False)
    else:
        terminal.write("".join(annotation(alert, reports, diff) for alert in alerts).encode())


def _scrubbed(call: CallReport, result: Result | None) -> CallReport:
    from replay.report.scrubbing import scrubbed  # A check that passes need not load the masking rules.

    return scrubbed(call, result)
