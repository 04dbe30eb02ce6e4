from typing import TYPE_CHECKING

import click

from replay.cli import options, terminal

if TYPE_CHECKING:
    from replay.loading import Filters


@click.command("ls")
@click.argument("target", required=False)
@click.option(
    "--by",
    type=click.Choice(["hour", "day", "agent", "model", "release", "tenant"], case_sensitive=False),
    help="Add the calls up by this, and not by session. Times are in UTC.",
)
@options.within
@options.filters
@options.cluster
@options.as_json
@options.shared
def command(target: str | None, by: str | None, within: str | None, filters: "Filters", as_json: bool) -> None:
    """List sessions, or one session's turns."""
    if by:
        _list_groups(target, by, within, filters, as_json)
    else:
        _list_sessions(target, within, filters, as_json)


def _list_groups(target: str | None, by: str, within: str | None, filters: "Filters", as_json: bool) -> None:
    from replay.diagnosis.results import SCHEMA
    from replay.grouping import groups_of
    from replay.report.listings import group_table

    with options.loading(target, within, filters) as (loader, _):
        groups, warnings = groups_of(loader, by)
    terminal.warn(*warnings)
    if as_json:
        terminal.show_json({"schema": SCHEMA, "by": by, "groups": groups})
    else:
        terminal.show(group_table(by, groups))


def _list_sessions(target: str | None, within: str | None, filters: "Filters", as_json: bool) -> None:
    from replay.diagnosis.results import SCHEMA
    from replay.report.headline import caveat_lines
    from replay.report.lines import as_text, harmless_in_ci
    from replay.report.listings import turn_table
    from replay.report.session_list import session_table
    from replay.session_listing import SessionListing, list_large

    turns, colour = None, terminal.uses_colour()
    with options.loading(target, within, filters) as (loader, kept):
        if not (listing := list_large(loader)):
            kept.append(opened := loader.open())
            is_file_of_one = len(opened.diagnosed.sessions) == 1 and not opened.target.path.is_dir()
            listing, turns = SessionListing.of(opened), opened.calls if opened.session or is_file_of_one else None
        kept.append(listing)
    terminal.warn(*listing.warnings)
    if as_json:
        fields = {"schema": SCHEMA, "sessions": [], **({"calls": turns} if turns else {})}
        terminal.stream_json(fields, "sessions", listing.summaries())
        return
    if turns:
        table = as_text(turn_table(turns), colour=colour)
    else:
        table = harmless_in_ci("".join(session_table(listing.pieces(), colour=colour)))
    caveats = caveat_lines(listing.totals())
    terminal.show_text(table + as_text([[], *caveats] if caveats else [], colour=colour))
