"""`replay.capture()`."""

import logging
import os
import sys
import threading
from pathlib import Path
from typing import Self

from replay.record.active import recorders
from replay.record.adapters import ADAPTERS
from replay.record.patching import Patcher
from replay.record.recorder import Recorder, end_abandoned, log
from replay.store.places import capture_folder

_patcher = Patcher(ADAPTERS, lambda error: log.warning("replay: cannot hook a library (%r)", error))
_lock = threading.Lock()
_announced: set[Path] = set()


class Capture:
    """A running capture. It lasts as long as the process, unless it is stopped or used in a `with` block."""

    def __init__(self, folder: Path, recorder: Recorder | None) -> None:
        self.folder = folder
        self._recorder = recorder
        if recorder is not None:
            with _lock:
                recorders.append(recorder)
                _patcher.install()

    def stop(self) -> None:
        end_abandoned()
        with _lock:
            if self._recorder in recorders:
                recorders.remove(self._recorder)
                if not recorders:
                    _patcher.uninstall()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def capture(folder: str | os.PathLike[str] | None = None, *, release: str | None = None) -> Capture:
    """Record every call to a model that this process makes, in all its threads and tasks.

    `folder` defaults to `$REPLAY_DIR`, else `./captures`, and `release` to `$REPLAY_RELEASE`.
    `REPLAY_CAPTURE=0` makes this do nothing.
    """
    path = (capture_folder() if folder is None else Path(folder).expanduser()).absolute()
    if os.environ.get("REPLAY_CAPTURE", "").strip().lower() in ("0", "false", "no", "off"):
        return Capture(path, None)
    _announce(path)
    return Capture(path, Recorder(path, release or os.environ.get("REPLAY_RELEASE", "")))


def _announce(folder: Path) -> None:
    if folder in _announced:
        return
    _announced.add(folder)
    message = f"replay: recording calls to {folder}"
    if log.hasHandlers() or sys.stderr is None:
        log.info(message)
    elif log.level <= logging.INFO:  # With no logging set up, Python would drop the line.
        print(message, file=sys.stderr)
