"""Finds the files in a capture folder, and deletes whole ones. Nothing that replay did not record is touched."""

import contextlib
import errno
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from replay.folders import SAMPLES
from replay.model.jsontext import JsonObject, as_dict, parse_or_none
from replay.store.capture_files import IGNORE_ALL
from replay.store.file_names import FORMAT_1_NAME, format_1_folder_name, is_in_its_day
from replay.store.records import session_and_start

_MAX_HEADER_BYTES = _BUFFER_BYTES = 2**20


class Stored(Struct, frozen=True):
    """What is deleted together: one file, or in format 1 all the files of a session."""

    paths: frozenset[Path]
    size: int
    written: float
    """When it was last written, in Unix time."""
    session: str | None = None
    """Only in format 1."""

    @property
    def place(self) -> Path:
        """The file, or the session's folder."""
        path = min(self.paths)
        return path if self.session is None else path.parent

    def lines(self) -> Iterator[tuple[str, int]]:
        """The session and size of each. This reads the file."""
        if self.session is not None:
            yield self.session, self.size
            return
        with contextlib.suppress(FileNotFoundError), self.place.open("rb", _BUFFER_BYTES) as file:
            for line in file:
                if found := session_and_start(line):
                    yield found[0], len(line)


def stored_in(folder: Path) -> list[Stored]:
    """The oldest first."""
    with os.scandir(folder) as entries:
        places = [Path(each) for each in entries if each.name != SAMPLES and each.is_dir(follow_symlinks=False)]
    return sorted((each for place in places for each in _stored_in(place)), key=lambda each: (each.written, each.place))


def outdated(stored: Sequence[Stored], before: float | None, max_size: int | None) -> list[Stored]:
    """Those last written `before` a time, and then the oldest until the rest fit in `max_size`."""
    chosen, left = [], sum(each.size for each in stored)
    for each in stored:
        if (before is not None and each.written < before) or (max_size is not None and left > max_size):
            chosen.append(each)
            left -= each.size
    return chosen


def session_sizes(stored: Stored) -> dict[str, int]:
    """The bytes of each session's lines."""
    sizes: dict[str, int] = {}
    for session, size in stored.lines():
        sizes[session] = sizes.get(session, 0) + size
    return sizes


def remove(stored: Stored) -> bool:
    """False, with nothing deleted, if it has changed since it was listed."""
    path = min(stored.paths)
    if path.parent.is_symlink() or stored not in _stored_in(path.parent, path.name if stored.session is None else None):
        return False
    for each in stored.paths:
        each.unlink(missing_ok=True)
    with contextlib.suppress(FileNotFoundError):
        _remove_if_empty(path.parent)
    return True


def remove_session(folder: Path, session: str) -> None:
    """Deletes the files that hold this session and no other."""
    for stored in stored_in(folder) if folder.is_dir() else ():
        names = (name for name, _ in stored.lines())
        if next(names, None) == session and all(name == session for name in names):
            remove(stored)


def _remove_if_empty(folder: Path) -> None:
    ignore = folder / ".gitignore"
    with os.scandir(folder) as entries:
        if any(each.name != ignore.name for each in entries):
            return
    ours = ignore.is_file() and not ignore.is_symlink() and ignore.read_bytes() == IGNORE_ALL
    if ours:
        ignore.unlink()
    try:
        folder.rmdir()
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise
        if ours:  # A writer came back just now.
            ignore.write_bytes(IGNORE_ALL)


def _stored_in(folder: Path, only: str | None = None) -> list[Stored]:
    """The files that have a header, and are where a writer would have put them."""
    found, session, of_session = [], None, {}
    try:
        names = [only] if only else os.listdir(folder)
    except (FileNotFoundError, PermissionError):  # Another prune was first, or it is another user's.
        return []
    for name in names:
        path, is_format_1 = folder / name, FORMAT_1_NAME.fullmatch(name)
        with contextlib.suppress(FileNotFoundError, PermissionError):
            if not (is_format_1 or is_in_its_day(folder.name, name)) or not (header := _header(path)):
                continue
            stat, owner = path.lstat(), header.get("session")
            if not is_format_1:
                found.append(Stored(frozenset([path]), stat.st_size, stat.st_mtime))
            # On macOS and Windows, names that differ in case share a folder.
            elif isinstance(owner, str) and format_1_folder_name(owner).lower() == folder.name.lower():
                session, of_session[path] = owner, stat
    if stats := of_session.values():
        size, written = sum(stat.st_size for stat in stats), max(stat.st_mtime for stat in stats)
        found.append(Stored(frozenset(of_session), size, written, session))
    return found


def _header(path: Path) -> JsonObject | None:
    if path.is_symlink() or not path.is_file():
        return None
    with path.open("rb") as file:
        header = as_dict(parse_or_none(file.readline(_MAX_HEADER_BYTES)))
    return header if header.get("type") == "capture" else None
