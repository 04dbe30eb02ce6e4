import click

from replay.cli import options, terminal


@click.command("ls")
@click.argument("target", required=False)
@options.within
@options.filters
@options.as_json
@options.shared
def command(
    target: str | None, within: str | None, since: float | None, until: float | None, agent: str | None, as_json: bool
) -> None:
    """List sessions, or one session's turns."""
    from replay.diagnosis.results import SCHEMA
    from replay.report.listings import session_table, turn_table

    opened = options.open_and_warn(target, within, since, until, agent)
    summaries = opened.diagnosed.summaries([*opened.calls, *opened.reruns])
    one_session = opened.session is not None or (
        len(opened.diagnosed.sessions) == 1 and not opened.target.path.is_dir()
    )
    if as_json:
        terminal.show_json({"schema": SCHEMA, "sessions": summaries} | ({"calls": opened.calls} if one_session else {}))
    else:
        terminal.show(turn_table(opened.calls) if one_session else session_table(summaries))
