from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

import click
from msgspec.structs import asdict

from replay.cli import options, terminal
from replay.model.jsontext import dumps

if TYPE_CHECKING:
    from replay.ingest.targets import Target
    from replay.loading import Filters, Opened
    from replay.overview import Answer

_FINDINGS_SHOWN = 8
_CALLS_PER_WRITE = 500


@click.command("why")
@click.argument("target", required=False)
@options.within
@options.filters
@click.option("--all", "show_all", is_flag=True, help=f"Show every finding, not the {_FINDINGS_SHOWN} that cost most.")
@options.repo
@options.cluster
@options.as_json
@options.shared
def command(
    target: str | None, within: str | None, filters: "Filters", show_all: bool, repo: str | None, as_json: bool
) -> None:
    """Name what broke the cache, the costliest cause first.

    Exits 0 whatever it finds; `replay check` is for CI.
    """
    from replay.overview import answer
    from replay.sources.repository import Repository

    with options.loading(target, within, filters) as (loader, kept):
        kept.append(found := answer(loader).with_sources(Repository.at(repo)))
    terminal.warn(*found.diagnosis.warnings)
    _print(found, loader.target, as_json=as_json, most=None if show_all else _FINDINGS_SHOWN, page=True)


def print_diagnosis(opened: "Opened", *, as_json: bool = False) -> None:
    from replay.overview import Answer

    _print(Answer.of(opened), opened.target, as_json=as_json, most=_FINDINGS_SHOWN, page=False)


def _print(found: "Answer", target: "Target", *, as_json: bool, most: int | None, page: bool) -> None:
    if as_json:
        calls = iter(found.diagnosis.calls)
        batches = iter(lambda: list(islice(calls, _CALLS_PER_WRITE)), [])
        terminal.stream_json(asdict(found.diagnosis), "calls", map(dumps, batches))
        return
    from replay.cli.hints import diff_command, target_words
    from replay.report.why_text import why_lines

    diff, words = partial(diff_command, target), target_words(target, found.session)
    terminal.show(why_lines(found.diagnosis, found.reports, diff, terminal.prose_width(), most, words), page=page)
