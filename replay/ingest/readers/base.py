"""What a log format must provide."""

from collections.abc import Callable, Iterable
from typing import ClassVar

from replay.errors import ReplayError
from replay.ingest.intake import FileIntake
from replay.model.jsontext import Json
from replay.model.limits import MAX_JUNK_LINES, MAX_NESTING

TOO_DEEP = f"it is nested more than {MAX_NESTING} levels deep"


class LineReader:
    """A format with one JSON record a line. It is fed line by line, so that a growing file can be followed."""

    title: ClassVar[str]

    def __init__(self, file: FileIntake) -> None:
        self.file = file

    @staticmethod
    def recognises(record: Json) -> bool:
        raise NotImplementedError

    def feed(self, number: int | None, line: bytes) -> None:
        """Raise ValueError, with the cause, for a damaged line."""
        raise NotImplementedError

    def unfinished(self, number: int) -> None:
        """The last line has no line end, and is not whole."""
        self.file.problem(number, "the last line is unfinished")

    def finish(self) -> None:
        """The file has ended."""


class DocumentReader:
    """A format that is one JSON or YAML document."""

    title: ClassVar[str]

    def __init__(self, file: FileIntake) -> None:
        self.file = file

    @staticmethod
    def recognises(document: Json) -> bool:
        raise NotImplementedError

    def read(self, document: Json) -> None:
        raise NotImplementedError

    def each(self, entries: Iterable[Json], take: Callable[[Json], None]) -> None:
        """An entry for which `take` raises ValueError is skipped, with a warning."""
        skipped = 0
        for number, entry in enumerate(entries, 1):
            try:
                take(entry)
            except (ValueError, RecursionError) as error:
                self.file.problem(None, f"entry {number}: {error if isinstance(error, ValueError) else TOO_DEEP}")
                if (skipped := skipped + 1) > MAX_JUNK_LINES:
                    raise ReplayError(f"{self.file.source} has more than {MAX_JUNK_LINES:,} damaged entries") from None
