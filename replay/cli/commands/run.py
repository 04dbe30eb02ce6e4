from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from replay.cli import options, terminal
from replay.errors import ReplayError

if TYPE_CHECKING:
    from replay.diagnosis.results import Diagnosis
    from replay.loading import Opened
    from replay.monitor.alerts import Policy
    from replay.record.run.plan import Plan

_NOT_CHECKED = 2  # As `check` ends when it has nothing to check.


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.argument("program", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
@click.option("--replies", "target", metavar="TARGET", help="Answer model calls from this recording, offline.")
@click.option("--exit-code", is_flag=True, help="With --replies, exit as `replay check` would on the rerun.")
@options.within
@options.shared
def command(program: tuple[str, ...], target: str | None, exit_code: bool, within: str | None) -> int:
    """Record an unmodified program, or rerun it offline.

    \b
      replay run -- python agent.py
      replay run --replies checkout -- python agent.py

    Exits with the program's own status, or with 2 in place of 0 if a rerun had to be stopped.

    With --exit-code, it exits 1 on an alert, 0 on none, and 2 if the rerun cannot be judged: the program failed, or
    its calls were not the recorded ones.
    """
    from replay.record.run.recording import new_run

    if within and target is None:
        raise click.UsageError("--in says where to look for the session of --replies, which is missing")
    if exit_code and target is None:
        raise click.UsageError("--exit-code needs --replies. For a live run, use `replay check` after it")
    policy = None
    if exit_code:
        from replay.cli.checking import policy_of

        policy = policy_of((), None, None)
    with new_run() as plan:
        return _record(program, plan) if target is None else _rerun(program, plan, target, within, policy)


def _record(program: tuple[str, ...], plan: "Plan") -> int:
    from replay.record.run.recording import recording
    from replay.report.run_text import NOTHING_RECORDED, verdict_line

    with recording(plan, _warn) as environment:
        status = _launch(program, environment)
    _tell_outcome(plan, verdict_line, NOTHING_RECORDED)
    return status


def _rerun(program: tuple[str, ...], plan: "Plan", target: str, within: str | None, policy: "Policy | None") -> int:
    from replay.report import run_text
    from replay.rerun.offline.rerun import OfflineRerun

    opened = options.open_and_warn(target, within)
    recorded = opened.diagnosed.sent(opened.calls)
    rerun = OfflineRerun(plan, recorded)

    def line(diagnosis: "Diagnosis") -> str:
        # Only the calls that were used: a program that stopped early has not mended the later misses.
        used = [opened.diagnosed.reports[each.id] for each in sorted(rerun.replies.used, key=lambda each: each.order)]
        before = opened.diagnosed.diagnosis([call for call in used if not run_text.cause_beyond_reruns(call)])
        return run_text.comparison_line(before, diagnosis, used, len(rerun.replies.paired()))

    terminal.tell(run_text.opening_line(rerun.keys.names()))
    try:
        with rerun.answering(_warn) as environment:
            status = _launch(program, environment)
    except click.exceptions.Exit:
        if policy:
            return _NOT_CHECKED
        raise
    stopped, placeholders = rerun.answerer.stop_reason, rerun.answerer.placeholders_given
    run = None if stopped else _tell_outcome(plan, line, run_text.NOTHING_ANSWERED)
    with suppress(OSError):  # The terminal may be gone.
        if placeholders:
            terminal.warn(run_text.placeholder_warning(placeholders))
        if stopped:
            terminal.error(stopped)
    if policy is None:
        return status or (2 if stopped else 0)
    if status or run is None:  # A program that failed may have sent what it otherwise never would.
        return _not_checked(f"the program exited with {status}" if status else "there are no calls to judge")
    used = [opened.diagnosed.reports[each.id] for each in rerun.replies.used]
    return _check(run, policy, run_text.gap_in_rerun(run.calls, used, len(recorded)))


def _check(run: "Opened", policy: "Policy", gap: str) -> int:
    """As in `check`, an alert stands even if a part is unseen, but only the whole can pass."""
    from replay.monitor.alerts import alerts_of
    from replay.report.run_text import alert_summary

    alerts = alerts_of(run.calls, run.diagnosed.reports, policy)
    if gap and not alerts:
        return _not_checked(gap)
    with suppress(OSError):  # The terminal may be gone.
        terminal.tell(*alert_summary(alerts))
    return 1 if alerts else 0


def _not_checked(reason: str) -> int:
    with suppress(OSError):  # The terminal may be gone.
        terminal.error(f"the rerun cannot be judged: {reason}")
    return _NOT_CHECKED


def _launch(program: tuple[str, ...], environment: dict[str, str]) -> int:
    from replay.record.run.launcher import launch

    try:
        return launch(program, environment)
    except OSError as error:
        terminal.error(f"cannot run {program[0]}: {error.strerror}")
        raise click.exceptions.Exit(127 if isinstance(error, FileNotFoundError) else 126) from None


def _warn(message: str) -> None:
    terminal.tell(f"replay: {message}")


def _tell_outcome(plan: "Plan", line: Callable[["Diagnosis"], str], nothing: str) -> "Opened | None":
    """Print the closing lines, and give this run's calls. A failure here must not replace the program's status."""
    from replay.cli.hints import why_command
    from replay.ingest import targets
    from replay.loading import open_recorded
    from replay.record.run.file_list import listed_files
    from replay.store.disk import background

    background.flush()
    run = None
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
    return run
