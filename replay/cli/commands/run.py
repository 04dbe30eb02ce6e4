from typing import TYPE_CHECKING

import click

from replay.cli import options, terminal

if TYPE_CHECKING:
    from collections.abc import Callable

    from replay.diagnosis.results import Diagnosis
    from replay.record.run.wishes import Wishes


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
    import os
    import tempfile

    from replay.record.hook import wishes_of_the_run
    from replay.record.run.journal import keep_journal
    from replay.record.run.wishes import Wishes

    if within and target is None:
        raise click.UsageError("--in says where to look for the session of --replies, which is missing")
    with tempfile.TemporaryDirectory(prefix="replay-run-") as scratch:
        journal = os.path.join(scratch, "files")
        keep_journal(journal)
        wishes = Wishes.begun_at(os.path.join(scratch, "wishes"), wishes_of_the_run())
        return _record(program, journal, wishes) if target is None else _rerun(program, target, within, journal, wishes)


def _record(program: tuple[str, ...], journal: str, wishes: "Wishes") -> int:
    from replay.folders import capture_folder
    from replay.record.run.recording import recording
    from replay.report.run_text import NOTHING_RECORDED, verdict_line

    with recording(capture_folder().absolute(), journal, wishes, _warn) as environment:
        status = _launch(program, environment)
    _close(journal, verdict_line, NOTHING_RECORDED)
    return status


def _rerun(program: tuple[str, ...], target: str, within: str | None, journal: str, wishes: "Wishes") -> int:
    from contextlib import suppress

    from replay.folders import capture_folder
    from replay.report import run_text
    from replay.rerun.offline.surroundings import Rerun

    opened = options.open_and_warn(target, within)
    rerun = Rerun(opened.diagnosed.sent(opened.calls), capture_folder().absolute(), wishes)

    def line(diagnosis: "Diagnosis") -> str:
        # A program that stopped early has not mended the misses that it never came to.
        used = [opened.diagnosed.reports[each.id] for each in sorted(rerun.replies.used, key=lambda each: each.order)]
        before = opened.diagnosed.diagnosis([call for call in used if not run_text.cause_beyond_reruns(call)])
        return run_text.comparison_line(before, diagnosis, used, len(rerun.replies.paired()))

    terminal.tell(run_text.opening_line(rerun.keys.names()))
    with rerun.answering(journal, _warn) as environment:
        status = _launch(program, environment)
    stopped, inexact = rerun.answerer.stopped, rerun.answerer.inexact
    if not stopped:
        _close(journal, line, run_text.NOTHING_ANSWERED)
    with suppress(OSError):  # The terminal may be gone.
        if inexact:
            terminal.complain("warning", run_text.placeholder_warning(inexact))
        if stopped:
            terminal.complain("error", stopped)
    return status or (2 if stopped else 0)


def _launch(program: tuple[str, ...], environment: dict[str, str]) -> int:
    from replay.record.run.launcher import launch

    try:
        return launch(program, environment)
    except OSError as error:
        terminal.complain("error", f"cannot run {program[0]}: {error.strerror}")
        raise click.exceptions.Exit(127 if isinstance(error, FileNotFoundError) else 126) from None


def _warn(message: str) -> None:
    terminal.tell(f"replay: {message}")


def _close(journal: str, line: "Callable[[Diagnosis], str]", nothing: str) -> None:
    """Whatever goes wrong here, the exit status stays the program's."""
    from contextlib import suppress

    from replay.cli.run_outcome import diagnose_files
    from replay.errors import ReplayError
    from replay.record.run.journal import files_in
    from replay.store.disk import background

    background.flush()
    with suppress(OSError):  # The terminal may be gone.
        try:
            found = diagnose_files(files_in(journal))
        except ReplayError as error:
            terminal.complain("warning", f"the calls are recorded, but cannot be diagnosed: {error}")
        else:
            terminal.tell(*([line(found[0]), f"  more: {found[1]}"] if found else nothing.splitlines()))
