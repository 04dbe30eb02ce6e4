import os

import click

from replay.cli import options, terminal
from replay.errors import ReplayError


@click.command("browse")
@click.argument("target", required=False)
@options.within
@options.repo
@options.shared
def command(target: str | None, within: str | None, repo: str | None) -> None:
    """Open the TUI on the first miss. `replay [TARGET]` does the same."""
    from replay.survey.workers import Workers
    from replay.tui.source import Source

    workers = Workers(is_own_program=True)
    source = Source(target, within, workers, repo)  # A wrong TARGET is the more useful error.
    if not terminal.is_interactive():
        raise ReplayError(
            "the TUI needs a terminal. `replay why`, `replay ls` and `replay diff` print the same as text."
        )
    if terminal.uses_colour():
        os.environ.pop("NO_COLOR", None)
    else:
        os.environ["NO_COLOR"] = "1"
    with workers:
        source.start_workers()
        from replay.tui.app import browse

        terminal.warn(*browse(source))
