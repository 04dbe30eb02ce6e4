from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from replay.cli import options, terminal
from replay.errors import ReplayError

if TYPE_CHECKING:
    from replay.diagnosis.results import Diagnosis
    from replay.record.run.plan import Plan


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.argument("program", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
@click.option("--replies", "target", metavar="TARGET", help="Answer model calls from this recording, offline.")
@options.within
@options.shared
def command(program: tuple[str, ...], target: str | None, within: str | None) -> int:
    """Record an unmodified program, or rerun it offline.

    \b
      replay run -- python agent.py
      replay run --replies checkout -- python agent.py

    Exits with the program's own status, or with 2 in place of 0 if a rerun had to be stopped.
    """
    from replay.record.run.recording import new_run

    if within and target is None:
        raise click.UsageError("--in says where to look for the session of --replies, which is missing")
    with new_run() as plan:
        return _record(program, plan) if target is None else _rerun(program, plan, target, within)


def _record(program: tuple[str, ...], plan: "Plan") -> int:
    from replay.record.run.recording import recording
    from replay.report.run_text import NOTHING_RECORDED, verdict_line

    with recording(plan, _warn) as environment:
        status = _launch(program, environment)
    _tell_outcome(plan, verdict_line, NOTHING_RECORDED)
    return status


def _rerun(program: tuple[str, ...], plan: "Plan", target: str, within: str | None) -> int:
    from replay.report import run_text
    from replay.rerun.offline.rerun import OfflineRerun

    opened = options.open_and_warn(target, within)
    rerun = OfflineRerun(plan, opened.diagnosed.sent(opened.calls))

    def line(diagnosis: "Diagnosis") -> str:
        # Only the calls that were used: a program that stopped early has not mended the later misses.
        used = [opened.diagnosed.reports[each.id] for each in sorted(rerun.replies.used, key=lambda each: each.order)]
        before = opened.diagnosed.diagnosis([call for call in used if not run_text.cause_beyond_reruns(call)])
        return run_text.comparison_line(before, diagnosis, used, len(rerun.replies.paired()))

    terminal.tell(run_text.opening_line(rerun.keys.names()))
    with rerun.answering(_warn) as environment:
        status = _launch(program, environment)
    stopped, placeholders = rerun.answerer.stop_reason, rerun.answerer.placeholders_given
    if not stopped:
        _tell_outcome(plan, line, run_text.NOTHING_ANSWERED)
    with suppress(OSError):  # The terminal may be gone.
        if placeholders:
            terminal.warn(run_text.placeholder_warning(placeholders))
        if stopped:
            terminal.error(stopped)
    return status or (2 if stopped else 0)


def _launch(program: tuple[str, ...], environment: dict[str, str]) -> int:
    from replay.record.run.launcher import launch

    try:
        return launch(program, environment)
    except OSError as error:
        terminal.error(f"cannot run {program[0]}: {error.strerror}")
        raise click.exceptions.Exit(127 if isinstance(error, FileNotFoundError) else 126) from None


def _warn(message: str) -> None:
    terminal.tell(f"replay: {message}")


def _tell_outcome(plan: "Plan", line: Callable[["Diagnosis"], str], nothing: str) -> None:
    """Print the closing lines. Whatever goes wrong here, the exit status stays the program's."""
    from replay.cli.hints import why_command
    from replay.ingest import targets
    from replay.loading import open_recorded
    from replay.record.run.file_list import listed_files
    from replay.store.disk import background

    background.flush()
    with suppress(OSError):  # The terminal may be gone.
        try:
            files = listed_files(plan.file_list)
            sources = set(map(str, files))
            # Whole sessions are read, since a call may continue one of an earlier run.
            sessions = {call.session for call in targets.read(*files, lenient=True).calls}
            run = open_recorded((file.parents[1] for file in files), sessions, lambda call: call.source in sources)
        except ReplayError as error:
            terminal.warn(f"the calls are recorded, but cannot be diagnosed: {error}")
        else:
            terminal.tell(*([line(run.diagnosis()), f"  more: {why_command(run)}"] if run else nothing.splitlines()))
