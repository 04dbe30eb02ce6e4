"""What a log format must provide. `claude_trace.py` is a short example."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import ClassVar

from replay.errors import ReplayError
from replay.ingest.intake import FileIntake
from replay.model.jsontext import Json
from replay.model.limits import MAX_JUNK_LINES, MAX_NESTING

NO_REPLY = "no reply was recorded"

Glance = tuple[str, float | None]
"""The session that a line belongs to, and its call's start if the line has that."""


class Reader:
    """Reads one file, and hands its calls to `self.file`."""

    title: ClassVar[str]
    """The format's name, as in "It reads HAR"."""
    rank: ClassVar[int] = 0
    """Readers are tried from the lowest rank up, so a format with a loose test takes a high one."""

    def __init__(self, file: FileIntake) -> None:
        self.file = file

    @staticmethod
    def recognises(value: Json, /) -> bool:
        """Whether this record, or this whole document, is in the format."""
        raise NotImplementedError

    @staticmethod
    def is_attachment(path: Path) -> bool:
        """Whether the file is no log, but belongs to one. In a folder it is passed over without a word."""
        return False


class LineReader(Reader):
    """A format with one JSON record a line. It is fed line by line, so that a growing file can be followed."""

    has_file_to_itself: ClassVar[bool] = False
    """If so, a line that is no record is damage, not a line of a program's log."""
    reads_sessions_apart: ClassVar[bool] = False
    """If so, it can be fed the first record and then only the lines of some sessions, each from its start."""

    def feed(self, number: int | None, line: bytes) -> None:
        """Raise ValueError, with the cause, for a damaged line."""
        raise NotImplementedError

    def glance(self, line: bytes) -> Glance | None:
        """For an index of a large log. None if it takes `feed` to tell."""
        return None

    def unfinished(self, number: int) -> None:
        """The last line has no line end, and is not whole."""
        self.file.problem(number, "the last line is unfinished")

    def finish(self) -> None:
        """The file has ended."""

    def pause(self) -> None:
        """A growing file has no more lines for now."""

    def calls_held_back(self) -> int:
        """About how many `pause` would hand on."""
        return 0


class DocumentReader(Reader):
    """A format that is one JSON or YAML document."""

    def read(self, document: Json) -> None:
        raise NotImplementedError

    def each(self, entries: Iterable[Json], take: Callable[[Json], None]) -> None:
        """An entry for which `take` raises ValueError is skipped, with a warning."""
        skipped = 0
        for number, entry in enumerate(entries, 1):
            try:
                take(entry)
            except (ValueError, RecursionError) as error:
                self.file.problem(None, f"entry {number}: {cause_of(error)}")
                if (skipped := skipped + 1) > MAX_JUNK_LINES:
                    raise ReplayError(f"{self.file.source} has more than {MAX_JUNK_LINES:,} damaged entries") from None


def cause_of(error: ValueError | RecursionError) -> str:
    """Why a record cannot be read, in words for a warning."""
    if isinstance(error, RecursionError):
        return f"it is nested more than {MAX_NESTING} levels deep"
    position = getattr(error, "pos", None)
    return str(error) if position is None else f"not valid JSON at column {position + 1}"
