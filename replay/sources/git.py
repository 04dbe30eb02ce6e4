"""Runs git so that it only reads, whatever the repository's settings ask for."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

PATIENCE_S = 5.0
# Each of these can name a command of the repository's.
_SETTINGS = ("core.fsmonitor=false", f"core.hooksPath={os.devnull}", "blame.showRoot=false", "blame.ignoreRevsFile=")
# A partial clone would fetch what it lacks.
_VARIABLES = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "", "GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"}


def git(folder: Path, *arguments: str, lines: Sequence[str] = (), patience_s: float = PATIENCE_S) -> bytes | None:
    """Its output, or None if it fails, takes too long or is not installed. Captured text goes only into `lines`."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")} | _VARIABLES
    # With "." on PATH, a program named git in the repository would be run.
    environment["PATH"] = os.pathsep.join(filter(os.path.isabs, os.get_exec_path()))
    if "--no-index" in arguments:
        environment["GIT_DIR"] = os.devnull  # A repository around the folder may ignore all of it.
    settings = [word for setting in _SETTINGS for word in ("-c", setting)]
    try:
        return subprocess.run(
            ["git", "--no-pager", *settings, *arguments],
            cwd=folder,
            env=environment,
            input="".join(f"{line}\n" for line in lines).encode(errors="replace"),
            capture_output=True,
            timeout=patience_s,
            check=True,
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return None
