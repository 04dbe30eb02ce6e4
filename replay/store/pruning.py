"""Finds the sessions in a capture folder, and deletes whole ones. Nothing that the hook did not write is touched."""

import contextlib
import errno
import os
import re
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from replay.folders import SAMPLES, session_folder
from replay.model.jsontext import as_dict, parse_or_none
from replay.store.capture_files import IGNORE_ALL

_FILE_NAME = re.compile(r"[0-9a-f]{16}\.jsonl")
_MAX_HEADER_BYTES = 2**20


class StoredSession(Struct, frozen=True):
    name: str
    folder: Path
    files: frozenset[str]
    size: int
    written: float
    """When its latest call was, in Unix time."""


def stored_sessions(folder: Path) -> list[StoredSession]:
    """The oldest first."""
    with os.scandir(folder) as entries:
        places = [Path(each) for each in entries if each.name != SAMPLES and each.is_dir(follow_symlinks=False)]
    return sorted(filter(None, map(_session_in, places)), key=lambda session: (session.written, session.name))


def outdated(sessions: Sequence[StoredSession], before: float | None, max_size: int | None) -> list[StoredSession]:
    """Those last written `before` a time, and then the oldest until the rest fit in `max_size`."""
    chosen, left = [], sum(session.size for session in sessions)
    for session in sessions:
        if (before is not None and session.written < before) or (max_size is not None and left > max_size):
            chosen.append(session)
            left -= session.size
    return chosen


def remove(session: StoredSession) -> bool:
    """False, with nothing deleted, if it has changed since it was listed."""
    if session.folder.is_symlink() or _session_in(session.folder) != session:
        return False
    for name in session.files:
        (session.folder / name).unlink(missing_ok=True)
    with contextlib.suppress(FileNotFoundError):
        _remove_if_empty(session.folder)
    return True


def _remove_if_empty(folder: Path) -> None:
    ignore = folder / ".gitignore"
    ours = os.listdir(folder) == [ignore.name] and not ignore.is_symlink() and ignore.read_bytes() == IGNORE_ALL
    if ours:
        ignore.unlink()
    try:
        folder.rmdir()
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise
        if ours:  # A writer came back just now.
            ignore.write_bytes(IGNORE_ALL)


def _session_in(folder: Path) -> StoredSession | None:
    name, stats = None, {}
    try:
        with os.scandir(folder) as entries:
            files = [
                each for each in entries if _FILE_NAME.fullmatch(each.name) and each.is_file(follow_symlinks=False)
            ]
        for file in files:
            if (owner := _owner(Path(file))) is not None:
                name, stats[file.name] = owner, file.stat(follow_symlinks=False)
    except (FileNotFoundError, PermissionError):  # Another prune was first, or it is another user's.
        return None
    if name is None:
        return None
    size, written = sum(stat.st_size for stat in stats.values()), max(stat.st_mtime for stat in stats.values())
    return StoredSession(name=name, folder=folder, files=frozenset(stats), size=size, written=written)


def _owner(path: Path) -> str | None:
    """The session in a file's header, if the file is where a writer would have put it."""
    with path.open("rb") as file:
        header = as_dict(parse_or_none(file.readline(_MAX_HEADER_BYTES)))
    name = header.get("session")
    if header.get("type") != "capture" or not isinstance(name, str):
        return None
    # On macOS and Windows, names that differ in case share a folder.
    return name if session_folder(path.parent, name).name.lower() == path.parent.name.lower() else None
