"""Opens the user's editor at a line of the repository."""

import os
import shlex
import subprocess
from pathlib import Path
from typing import Any

from textual.app import App, SuspendNotSupported

from replay.report.lines import visible

# All others take +LINE before the file.
_WITH_GOTO = ("code", "code-insiders", "codium", "cursor", "windsurf")
_WITH_COLON = ("subl", "zed", "hx")


def open_at(app: App[Any], file: Path, line: int) -> None:
    """`file` is absolute, so that no editor takes it for an option."""
    try:
        editor = shlex.split(os.environ.get("VISUAL") or os.environ.get("EDITOR") or "") or ["vi"]
        name, both = Path(editor[0]).stem, f"{file}:{line}"
        place = ["--goto", both] if name in _WITH_GOTO else [both] if name in _WITH_COLON else [f"+{line}", str(file)]
        with app.suspend():
            failure = _run([*editor, *place])
    except (ValueError, SuspendNotSupported) as error:
        failure = str(error)
    if failure:
        app.notify(visible(f"Cannot open the editor: {failure}. Set EDITOR."), severity="error", markup=False)


def _run(command: list[str]) -> str:
    """Why it did not start. An exception would leave the TUI suspended."""
    try:
        subprocess.run(command, check=False)
    except OSError as error:
        return f"{command[0]}: {error.strerror}"
    return ""
