from pathlib import Path
from typing import TYPE_CHECKING

import click

from replay.cli import options, terminal
from replay.garbage import no_collection

if TYPE_CHECKING:
    from replay.export.bundle.lines import Content
    from replay.loading import Filters


@click.command("export")
@click.argument("target", required=False)
@click.option("-o", "--output", metavar="FILE", default="-", help="A .md, .html or .jsonl file.  [default: stdout]")
@options.within
@options.filters
@click.option("--no-content", is_flag=True, help="Leave all text out: only structure, sizes and keyed hashes.")
@click.option("--full", is_flag=True, help="Put all the text into a bundle, masked, so that it can be replayed.")
@click.option("--mask", "masks", metavar="REGEX", multiple=True, help="Also mask what this matches. Can be repeated.")
@click.option("--force", is_flag=True, help="Overwrite FILE if it exists.")
@options.repo
@options.shared
def command(
    target: str | None,
    output: str,
    within: str | None,
    filters: "Filters",
    no_content: bool,
    full: bool,
    masks: tuple[str, ...],
    force: bool,
    repo: str | None,
) -> None:
    """Write a masked bug report or post-mortem.

    The suffix of FILE picks the format: Markdown for an issue, one HTML page, or a bundle that opens as a TARGET.
    """
    from replay.export.files import checked_format, export, render
    from replay.sources.repository import Repository

    if full and no_content:
        raise click.UsageError("--full adds all the text and --no-content leaves it all out: choose one")
    content: Content = "full" if full else "none" if no_content else "excerpts"
    if output != "-":
        checked_format(Path(output), force=force)  # Before a long load.
    opened = options.open_and_warn(target, within, filters, with_payloads=full)
    diagnosed, calls, notes, repository = opened.diagnosed, opened.calls, opened.notes(), Repository.at(repo)
    with no_collection(), terminal.showing_progress():
        if output == "-":
            data, told = render(
                diagnosed, calls, "markdown", content=content, masks=masks, notes=notes, repository=repository
            )
        else:
            told = export(
                diagnosed,
                calls,
                Path(output),
                force=force,
                content=content,
                masks=masks,
                notes=notes,
                repository=repository,
            )
    if output == "-":
        terminal.write(data)
    terminal.tell(told)
