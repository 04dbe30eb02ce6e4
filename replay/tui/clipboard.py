"""Copies text to the clipboard. A terminal never says whether that worked."""

import contextlib
import os
import shutil
import subprocess
from typing import Any

from textual.app import App

from replay.report.lines import visible

_PROGRAMS = (
    ("pbcopy", None),
    ("clip.exe", None),
    ("wl-copy", "WAYLAND_DISPLAY"),
    ("xclip -selection clipboard", "DISPLAY"),
)


def send(app: App[Any], text: str, what: str) -> None:
    """By OSC 52, which crosses SSH, and by a native program for the terminals that ignore it."""
    app.copy_to_clipboard(text)
    if "SSH_CONNECTION" not in os.environ and not app.is_headless:
        app.run_worker(lambda: _copy_natively(text), thread=True)
    app.notify(f"Sent to clipboard: {visible(what)}\nIf it does not arrive, e saves a file.", markup=False)


def _copy_natively(text: str) -> None:
    for command, needs in _PROGRAMS:
        if shutil.which(command.split()[0]) and (needs is None or needs in os.environ):
            with contextlib.suppress(OSError, subprocess.SubprocessError):
                quiet = subprocess.DEVNULL
                subprocess.run(command.split(), input=text.encode(), stdout=quiet, stderr=quiet, timeout=2)
            return
