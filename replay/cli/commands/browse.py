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

    resolve(target, Path(within) if within else None)  # A wrong TARGET is the more useful error.
    if not terminal.is_interactive():
        raise ReplayError(
            "the TUI needs a terminal. `replay why`, `replay ls` and `replay diff` print the same as text."
        )
    from replay.tui.app import browse

    if terminal.uses_colour():
        os.environ.pop("NO_COLOR", None)
    else:
        os.environ["NO_COLOR"] = "1"
    terminal.warn(*browse(target, within))
