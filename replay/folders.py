"""Where captures, configuration and caches live."""

import os
import re
from pathlib import Path

SAMPLES = "samples"


def capture_folder() -> Path:
    return Path(os.environ.get("REPLAY_DIR") or "captures").expanduser()


def config_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "replay")


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "replay")


def is_rerun(session: str) -> bool:
    """Whether `run --replies` recorded it, so that no provider was called."""
    return "-rerun-" in session and re.search(r"-rerun-\d{6}-[0-9a-f]{4}$", session) is not None
