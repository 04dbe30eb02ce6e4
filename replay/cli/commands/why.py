from typing import TYPE_CHECKING

import click

from replay.cli import options, terminal

if TYPE_CHECKING:
    from replay.loading import Opened

_FINDINGS_SHOWN = 8


@click.command("why")
@click.argument("target", required=False)
@options.within
@options.filters
@click.option("--all", "show_all", is_flag=True, help=f"Show every finding, not the first {_FINDINGS_SHOWN}.")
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


def print_diagnosis(opened: "Opened", *, as_json: bool = False, show_all: bool = False, page: bool = True) -> None:
    diagnosis = opened.case.diagnosis(opened.calls)
    if as_json:
        terminal.show_json(diagnosis)
        return
    from replay.report.why_text import why_lines

    most = None if show_all else _FINDINGS_SHOWN
    lines = why_lines(
        diagnosis, opened.case.reports, lambda call: options.diff_command(opened, call), terminal.prose_width(), most
    )
    terminal.show(lines, page=page)
