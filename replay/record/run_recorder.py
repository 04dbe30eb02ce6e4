"""The recorder of a command, which has no `capture()` call to take options from."""

import os
from pathlib import Path

from replay.record.recorder import Recorder


def run_recorder(folder: Path) -> Recorder:
    return Recorder(folder, os.environ.get("REPLAY_RELEASE", ""))
