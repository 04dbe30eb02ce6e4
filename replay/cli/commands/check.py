from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from replay.cli import options, terminal
from replay.errors import ReplayError

if TYPE_CHECKING:
    from replay.loading import Opened
    from replay.monitor.alerts import Policy


def _rate(context: click.Context, option: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    try:
        rate = float(text.strip().removesuffix("%"))
    except ValueError:
        rate = -1
    if not 0 <= rate <= 100:
        raise click.BadParameter(f"{text!r} is not a rate such as 80% or 0.8")
    return rate / 100 if "%" in text or rate > 1 else rate


@click.command("check")
@click.argument("target", required=False)
@options.within
@options.filters
@click.option("--accept", metavar="CODE", multiple=True, help="A cause that is meant, such as compaction. Repeatable.")
@click.option("--warn-below", metavar="RATE", callback=_rate, help="The reuse rate that warns.  [default: 80%]")
@click.option("--critical-below", metavar="RATE", callback=_rate, help="The critical reuse rate.  [default: 50%]")
@click.option("--format", "form", type=click.Choice(["text", "json", "github"]), default="text", help="How to print.")
@click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
@click.option("-f", "--follow", is_flag=True, help="Keep watching, and print each alert once.")
@click.option(
    "--metrics-port", metavar="PORT", type=click.IntRange(0, 65535), help="With --follow, serve metrics on loopback."
)
@options.shared
def command(
    target: str | None,
    within: str | None,
    since: float | None,
    until: float | None,
    agent: str | None,
    accept: tuple[str, ...],
    warn_below: float | None,
    critical_below: float | None,
    form: str,
    as_json: bool,
    follow: bool,
    metrics_port: int | None,
) -> int:
    """Raise alerts on a broken cache, for CI and monitoring.

    Exits 1 on an alert, 0 on none, and 2 if there are no calls to check. `accept`, `warn_below` and `critical_below`
    can also be set under [tool.replay] in pyproject.toml.
    """
    from replay.loading import Filters

    if metrics_port is not None and not follow:
        raise click.UsageError("--metrics-port needs --follow")
    policy, form = _policy(accept, warn_below, critical_below), "json" if as_json else form
    if follow:
        from replay.cli.watching import live_target, watch

        watch(live_target(target, within), Filters(since, until, agent), policy, form, metrics_port)
    return _check(options.open_and_warn(target, within, since, until, agent), policy, form)


def _policy(accept: Sequence[str], warn_below: float | None, critical_below: float | None) -> "Policy":
    from replay.causes.catalog import known_code
    from replay.config import load_config
    from replay.monitor.alerts import Policy

    config, usual = load_config(), Policy()
    warn = next(rate for rate in (warn_below, config.warn_below, usual.warn_below) if rate is not None)
    critical = next((rate for rate in (critical_below, config.critical_below) if rate is not None), None)
    if critical is not None and critical > warn and (warn_below, config.warn_below) != (None, None):
        raise click.UsageError("the critical rate must not be above the rate that warns")
    codes = frozenset(known_code(code) for given in (*config.accept, *accept) for code in given.split(","))
    return Policy(codes, warn, min(warn, usual.critical_below) if critical is None else critical)


def _check(opened: "Opened", policy: "Policy", form: str) -> int:
    from replay.cli.printing import print_alerts
    from replay.diagnosis.findings import totals_of
    from replay.diagnosis.results import SCHEMA
    from replay.monitor.alerts import alerts_of
    from replay.report.alert_text import verdict_line

    if opened.too_new:  # CI must not stay green while the calls of upgraded workers go unread.
        raise opened.too_new
    alerts, totals = alerts_of(opened.calls, opened.diagnosed.reports, policy), totals_of(opened.calls)
    results = opened.diagnosed.results
    if not alerts and totals.errors == totals.calls:
        from replay.report.scrubbing import scrubbed

        last = scrubbed(opened.calls[-1], results.get(opened.calls[-1].id))
        raise ReplayError(f"no call succeeded, so there is nothing to check. The last: {last.error}")
    if form == "json":
        terminal.show_json(
            {"schema": SCHEMA, "alerts": alerts, "totals": totals, "warnings": opened.diagnosed.warnings}
        )
    else:
        terminal.show([verdict_line(alerts, totals)], page=False)
        print_alerts(alerts, opened.diagnosed.reports, lambda call: results.get(call.id), opened.target, form)
    return 1 if alerts else 0
