from typing import TYPE_CHECKING

import click

from replay.cli import options, terminal

if TYPE_CHECKING:
    from collections.abc import Callable

    from replay.analysis.results import Diagnosis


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

    Exits with the program's own status.
    """
    import os
    import tempfile

    from replay.record.run.journal import keep_journal
    from replay.record.run.launcher import launch
    from replay.store.places import capture_folder

    folder = capture_folder().absolute()
    with tempfile.TemporaryDirectory(prefix="replay-run-") as scratch:
        journal = os.path.join(scratch, "files")
        keep_journal(journal)
        if target is None:
            if within:
                raise click.UsageError("--in says where to look for the session of --replies, which is missing")
            from replay.record.run.recording import recording
            from replay.report.run_text import NOTHING_RECORDED as nothing
            from replay.report.run_text import verdict_line

            surroundings, line = recording(folder, journal, _warn), verdict_line
        else:
            from replay.report.run_text import NOTHING_ANSWERED as nothing
            from replay.report.run_text import comparison_line
            from replay.rerun.offline.replies import Replies
            from replay.rerun.offline.surroundings import answering

            opened = options.open_and_warn(target, within)
            nodes = opened.case.sent(opened.calls)
            replies = Replies(nodes)
            surroundings = answering(replies, [node.call for node in nodes], folder, journal, _warn)
            terminal.tell("replay: model calls are answered from the recording. The program's tools do run, for real.")

            def line(diagnosis: "Diagnosis") -> str:
                # A program that stopped early has not mended the misses that it never came to.
                used = sorted(replies.used, key=lambda node: node.order)
                before = opened.case.diagnosis([node.report for node in used])
                return comparison_line(before, diagnosis, len(replies.paired()))

        with surroundings as plan:
            try:
                status = launch(program, plan.applied_to(os.environ))
            except OSError as error:
                terminal.complain("error", f"cannot run {program[0]}: {error.strerror}")
                return 127 if isinstance(error, FileNotFoundError) else 126
        _close(journal, line, nothing)
    return status


def _warn(message: str) -> None:
    terminal.tell(f"replay: {message}")


def _close(journal: str, line: "Callable[[Diagnosis], str]", nothing: str) -> None:
    """Whatever goes wrong here, the exit status stays the program's."""
    from contextlib import suppress

    from replay.cli.run_outcome import diagnose_files
    from replay.errors import ReplayError
    from replay.record.run.journal import files_in

    with suppress(OSError):  # The terminal may be gone.
        try:
            found = diagnose_files(files_in(journal))
        except ReplayError as error:
            terminal.complain("warning", f"the calls are recorded, but cannot be diagnosed: {error}")
        else:
            terminal.tell(f"{line(found[0])}\n  more: {found[1]}" if found else nothing)
