"""Where in the capture folder a writer puts its files."""

import os
import re
import time
from pathlib import Path
from urllib.parse import quote

from xxhash import xxh3_64_hexdigest

from replay.folders import SAMPLES

FORMAT_1_NAME = re.compile(r"[0-9a-f]{16}\.jsonl")
_NAME = re.compile(r"(\d{4})(\d\d)(\d\d)T\d{6}Z-[0-9a-f]{16}\.jsonl")
_MAX_SESSION_NAME = 120


def new_path(folder: Path, began: float) -> Path:
    """Each day has a folder, which can have a `.gitignore` where the capture folder cannot."""
    return folder / time.strftime(f"%Y-%m-%d/%Y%m%dT%H%M%SZ-{os.urandom(8).hex()}.jsonl", time.gmtime(began))


def is_in_its_day(folder_name: str, name: str) -> bool:
    found = _NAME.fullmatch(name)
    return found is not None and "-".join(found.groups()) == folder_name


def format_1_folder_name(session: str) -> str:
    """Any name became one safe path segment, as `a/b` became `a%2Fb`."""
    name = quote(session, safe="", errors="backslashreplace") or "%"
    if name[0] in ".-~" or name.lower() == SAMPLES:
        name = f"%{ord(name[0]):02X}{name[1:]}"
    return f"{name[:_MAX_SESSION_NAME]}-{xxh3_64_hexdigest(name.encode())}" if len(name) > _MAX_SESSION_NAME else name
