import os
from pathlib import Path

import click

from replay.cli import options, terminal
from replay.errors import ReplayError


@click.command("browse")
@click.argument("target", required=False)
@options.within
@options.shared
def command(target: str | None, within: str | None) -> None:
    """Open the TUI on the first miss. `replay [TARGET]` does the same."""
    from replay.ingest.targets import resolve

    resolve(target, Path(within) if within else None)
    if not terminal.is_interactive():
        raise ReplayError(
            "the TUI needs a terminal. `replay why`, `replay ls` and `replay diff` print the same as text."
        )
    from replay.tui.app import browse

    if not terminal.uses_colour():
        os.environ["NO_COLOR"] = "1"
    elif "NO_COLOR" in os.environ:
        del os.environ["NO_COLOR"]
    for warning in browse(target, within):
        terminal.complain("warning", warning)
