"""Where captures, configuration and caches live."""

import os
import re
from pathlib import Path
from urllib.parse import quote

from xxhash import xxh3_64_hexdigest

SAMPLES = "samples"
_MAX_NAME = 120


def capture_folder() -> Path:
    return Path(os.environ.get("REPLAY_DIR") or "captures").expanduser()


def config_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "replay")


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "replay")


def is_rerun(session: str) -> bool:
    """Whether `run --replies` recorded it, so that no provider was called."""
    return "-rerun-" in session and re.search(r"-rerun-\d{6}-[0-9a-f]{4}$", session) is not None


def session_folder(folder: Path, session: str) -> Path:
    """Any name becomes one safe path segment, as `a/b` becomes `a%2Fb`. A file's header has the true name."""
    name = quote(session, safe="", errors="backslashreplace") or "%"
    if name[0] in ".-~" or name.lower() == SAMPLES:
        name = f"%{ord(name[0]):02X}{name[1:]}"
    if len(name) > _MAX_NAME:
        name = f"{name[:_MAX_NAME]}-{xxh3_64_hexdigest(name.encode())}"
    return folder / name
