"""What a file's name tells: whether it is a log, its session, and its place among rotated files."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from replay.folders import SAMPLES, capture_folder

_PACKING = r"(?i)(?:\.(?:gz|zstd?|bz2|xz))+$"
_ARCHIVE = r"(?i)\.(?:zip|tar|tgz|tbz2?|txz|tzst)$"
# Rotation adds a number or a date, as in `app.jsonl.1`.
_LOG = (
    r"(?is)(?P<stem>.*?)(?:\.ctap)?"
    r"\.(?:jsonl?|jsonl\.record|ndjson|har|ya?ml|log|[ct]sv|parquet|gz)(?P<rotation>[-_.\d][-_.\dT]*)?"
)
_LONGEST_COUNT = 5  # Digits. A longer number is a date or a time.


def may_hold_logs(name: str, root: Path | None) -> bool:
    """Of a folder in a target. `root` is the target, if the folder lies directly in it."""
    if name == SAMPLES and root:
        return (place := root.resolve()).name != "captures" and place != capture_folder().resolve()
    return not name.startswith(".") and name != "__MACOSX"


def is_log(name: str) -> bool:
    """Firehose's files have a date and no suffix. macOS keeps a file's attributes in `._NAME`."""
    if name.startswith("._"):
        return False
    if re.fullmatch(_LOG, name) or re.search(_PACKING, name) or re.search(_ARCHIVE, name):
        return True
    return "." not in name and re.search(r"\d{4}-\d\d-\d\d", name) is not None


def unpacked_name(name: str) -> str:
    return re.sub(_PACKING, "", name)


def stem_and_rotation(name: str) -> tuple[str, str]:
    """`app` and `2` for `app.jsonl.2.gz`."""
    name = unpacked_name(name) or name
    if found := re.fullmatch(_LOG, name):
        return found["stem"] or name, (found["rotation"] or "").strip("-_.")
    return name.rpartition(".")[0] or name, ""


def reading_order(name: str) -> tuple[object, ...]:
    """By name, with 2 before 10, and a rotated log's oldest file first."""
    stem, rotation = stem_and_rotation(name)
    count = int(rotation) if rotation.isdecimal() and len(rotation) <= _LONGEST_COUNT else 0
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), stem), stem, not rotation, -count, rotation, name


class SessionNames:
    """Names sessions after their files. Where files in several folders share a name, the folders are part of it."""

    def __init__(self) -> None:
        self._roots: dict[str, str] = {}
        """For each stem, the deepest folder that holds all of its files."""

    def expect(self, paths: Iterable[Path]) -> None:
        for path in paths:
            self.of(path)

    def of(self, path: Path) -> str:
        folder, name = os.path.split(os.path.abspath(path))
        stem = stem_and_rotation(name)[0]
        if (root := self._roots.setdefault(stem, folder)) == folder:
            return stem
        root = self._roots[stem] = os.path.commonpath([root, folder])
        return Path(os.path.relpath(folder, root), stem).as_posix()
