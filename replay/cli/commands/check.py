from typing import TYPE_CHECKING

import click

from replay.cli import options, terminal

if TYPE_CHECKING:
    from replay.loading import Filters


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
@options.repo
@options.cluster
@options.shared
def command(
    target: str | None,
    within: str | None,
    filters: "Filters",
    accept: tuple[str, ...],
    warn_below: float | None,
    critical_below: float | None,
    form: str,
    as_json: bool,
    follow: bool,
    metrics_port: int | None,
    repo: str | None,
) -> int:
    """Raise alerts on a broken cache, for CI and monitoring.

    Exits 1 on an alert, 0 on none, and 2 if there are no calls to check or a log cannot be read. `accept`, `warn_below`
    and `critical_below` can also be set under [tool.replay] in pyproject.toml.
    """
    from replay.cli import checking

    if metrics_port is not None and not follow:
        raise click.UsageError("--metrics-port needs --follow")
    if follow and terminal.option("cluster"):
        raise click.UsageError("--follow works on this machine, and takes no --cluster")
    policy, form = checking.policy_of(accept, warn_below, critical_below), "json" if as_json else form
    if follow:
        checking.follow(target, within, filters, policy, form, metrics_port, repo)  # Only Ctrl+C ends it.
    return checking.check(options.open_and_warn(target, within, filters, with_payloads=False), policy, form, repo)
