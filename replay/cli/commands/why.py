from functools import partial
from typing import TYPE_CHECKING

import click

from replay.cli import options, terminal

if TYPE_CHECKING:
    from replay.loading import Filters, Opened

_FINDINGS_SHOWN = 8


@click.command("why")
@click.argument("target", required=False)
@options.within
@options.filters
@click.option("--all", "show_all", is_flag=True, help=f"Show every finding, not the {_FINDINGS_SHOWN} that cost most.")
@options.as_json
@options.shared
def command(target: str | None, within: str | None, filters: "Filters", show_all: bool, as_json: bool) -> None:
    """Name what broke the cache, the costliest cause first.

    Exits 0 whatever it finds; `replay check` is for CI.
    """
    print_diagnosis(options.open_and_warn(target, within, filters), as_json=as_json, show_all=show_all)


def print_diagnosis(opened: "Opened", *, as_json: bool = False, show_all: bool = False, page: bool = True) -> None:
    if as_json:
        terminal.show_json(opened.diagnosis())
        return
    from replay.cli.hints import diff_command, target_words
    from replay.report.why_text import why_lines

    diff, most = partial(diff_command, opened.target), None if show_all else _FINDINGS_SHOWN
    lines = why_lines(
        opened.diagnosis(), opened.diagnosed.reports, diff, terminal.prose_width(), most, target_words(opened)
    )
    terminal.show(lines, page=page)
