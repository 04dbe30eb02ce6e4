"""The diagnosis of the calls that one run recorded, and the command that shows it again."""

import os
import shlex
from datetime import UTC, datetime
from pathlib import Path

from replay.cli.options import command_for
from replay.diagnosis.diagnosed import DiagnosedLog
from replay.diagnosis.results import CallReport, Diagnosis
from replay.ingest import targets


def diagnose_files(files: list[Path]) -> tuple[Diagnosis, str] | None:
    """Whole sessions are read, since a call may continue one of an earlier run."""
    if not files:
        return None
    intake = targets.read(*dict.fromkeys(file.parent for file in files), lenient=True)
    diagnosed, sources = DiagnosedLog(intake.calls), set(map(str, files))
    calls = [call for call in diagnosed.reports.values() if call.source in sources]
    return (diagnosed.diagnosis(calls), _why_command(diagnosed, calls)) if calls else None


def _why_command(diagnosed: DiagnosedLog, calls: list[CallReport]) -> str:
    folder = Path(os.path.commonpath({Path(call.source).parents[1] for call in calls}))
    folder = folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder
    started = datetime.fromtimestamp((calls[0].started_unix_s or 0) - 0.001, UTC)
    since = f"--since={started.isoformat(timespec='milliseconds').replace('+00:00', 'Z')}"
    if len(diagnosed.sessions) > 1:
        return shlex.join(["replay", "why", since, os.path.join(os.curdir, folder)])
    command = command_for("why", targets.Target(folder), calls[0].session)
    return command if len(calls) == len(diagnosed.reports) else command.replace("why", f"why {since}", 1)
