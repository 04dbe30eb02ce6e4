import click

from replay.cli import options
from replay.cli.printing import FINDINGS_SHOWN, print_diagnosis


@click.command("why")
@click.argument("target", required=False)
@options.within
@options.filters
@click.option("--all", "show_all", is_flag=True, help=f"Show every finding, not the first {FINDINGS_SHOWN}.")
@options.as_json
@options.shared
def command(
    target: str | None,
    within: str | None,
    since: float | None,
    until: float | None,
    agent: str | None,
    show_all: bool,
    as_json: bool,
) -> None:
    """Name what broke the cache, the costliest cause first.

    Exits 0 whatever it finds; `replay check` is for CI.
    """
    print_diagnosis(options.open_and_warn(target, within, since, until, agent), as_json=as_json, show_all=show_all)
