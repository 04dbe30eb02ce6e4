from typing import TYPE_CHECKING

import click

from replay.cli import options, terminal
from replay.model.call import session_of

if TYPE_CHECKING:
    from replay.diagnosis.comparison import Comparison
    from replay.diagnosis.results import CallReport
    from replay.loading import Opened


@click.command("diff")
@click.argument("target", required=False)
@click.argument("other", required=False)
@options.within
@click.option(
    "-U",
    "--context",
    type=click.IntRange(0, 1000),
    default=3,
    show_default=True,
    help="How much to show around a change.",
)
@click.option("--split/--unified", default=None, help="Side by side, or not.  [default: by the terminal's width]")
@click.option("-w", "--whitespace", is_flag=True, help="Show all spaces and tabs.")
@options.as_json
@options.shared
def command(
    target: str | None,
    other: str | None,
    within: str | None,
    context: int,
    split: bool | None,
    whitespace: bool,
    as_json: bool,
) -> None:
    """Compare a call with its parent, or with OTHER.

    For a session, the call is its first miss. OTHER is any call, or a turn number in the same session. Of
    two files that hold one request each, the first is the earlier: replay diff before.json after.json
    """
    from replay.report.diff_layout import Look, diff_rows
    from replay.report.diff_text import SPLIT_FROM_WIDTH, diff_lines, diff_title

    opened = options.open_and_warn(target, within, with_payloads=False)
    call, comparison = _compared(opened, other, within)
    causes = call.causes if comparison.before == call.parent else []
    if as_json:
        terminal.show_document(before=comparison.before, after=comparison.after, hunks=comparison.hunks, causes=causes)
        return
    width = terminal.width() or (160 if split else None)
    split = (width or 0) >= SPLIT_FROM_WIDTH if split is None else split
    rows = diff_rows(comparison, Look(context=context, whitespace=whitespace))
    lines = (line for _, line in diff_lines(rows, width, split=split))
    terminal.show([*diff_title(comparison, call, causes, width), [], *lines])


def _compared(opened: "Opened", other: str | None, within: str | None) -> tuple["CallReport", "Comparison"]:
    """The later call, and what changed in it."""
    from replay.diagnosis.comparison import compare
    from replay.diagnosis.two_requests import as_two_turns

    diagnosed, call = opened.diagnosed, opened.one_call()
    if other is None:
        return call, diagnosed.compare(call.id)
    if other.isdecimal() and other not in diagnosed.sessions:
        other = f"{call.session}:{other}"
    if other in diagnosed.reports:
        return call, diagnosed.compare(call.id, other)
    known_session = session_of(other) in diagnosed.sessions or other in diagnosed.sessions
    elsewhere = options.open_and_warn(
        other, within or (str(opened.target.within or opened.target.path) if known_session else None)
    )
    if opened.is_one_request and elsewhere.is_one_request:
        return as_two_turns(diagnosed, elsewhere.diagnosed, str(opened.target.path), str(elsewhere.target.path))
    return call, compare(elsewhere.diagnosed.judged(elsewhere.one_call().id), diagnosed.judged(call.id))
