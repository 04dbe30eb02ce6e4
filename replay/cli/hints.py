"""The commands that output suggests next, in a form that can be pasted."""

import os
import shlex
from datetime import UTC, datetime
from pathlib import Path

from replay.diagnosis.results import CallReport
from replay.folders import capture_folder
from replay.ingest.targets import Target
from replay.loading import Opened


def diff_command(target: Target, call: CallReport) -> str:
    parent = [call.parent] if call.parent and call.has_parent_elsewhere else []
    return shlex.join(["replay", "diff", *_looked_up_in(target.within or target.path, call.id, *parent)])


def target_words(target: Target, session: str | None) -> str:
    """How another command opens the same sessions."""
    if target.within and session:
        return shlex.join(_looked_up_in(target.within, session)) if session[0] != "-" else ""
    return "" if target.path.resolve() == capture_folder().resolve() else shlex.quote(str(target.path))


def why_command(run: Opened) -> str:
    """Shows the calls of one `replay run` again, without those that earlier runs left in the same sessions."""
    folder, first = run.target.path, run.calls[0]
    folder = folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder
    started = datetime.fromtimestamp((first.started_unix_s or 0) - 0.001, UTC)
    since = f"--since={started.isoformat(timespec='milliseconds').replace('+00:00', 'Z')}"
    if len(run.diagnosed.sessions) > 1:
        return shlex.join(["replay", "why", since, os.path.join(os.curdir, folder)])
    narrowed = [since] if len(run.calls) < len(run.diagnosed.reports) else []
    return shlex.join(["replay", "why", *narrowed, *_looked_up_in(folder, first.session)])


def _looked_up_in(place: Path, *names: str) -> list[str]:
    """The names, with `--in` if they are not in the capture folder, and `--` if one looks like an option."""
    options = [] if place.resolve() == capture_folder().resolve() else ["--in", str(place)]
    return [*options, "--", *names] if any(name.startswith("-") for name in names) else [*names, *options]
