"""Opens a log file or an archive of them, and accounts for what cannot be read."""

import io
import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from replay.errors import NewerFormatError, ReplayError
from replay.folders import SAMPLES
from replay.ingest.formats import is_attachment, unknown_format
from replay.ingest.intake import FileIntake, Intake
from replay.ingest.names import is_log, reading_order
from replay.ingest.records import Records
from replay.ingest.refusals import UnknownFormatError, by_signature
from replay.ingest.unpacking import DamagedError, Member, Stream, head, members, unpacked

_BUFFER_BYTES = 2**21  # A line that fits is copied once.
_DEEPEST_ARCHIVE = 3  # An archive can be made to hold itself.


class LogFile:
    """One file. Each `read` takes in what has been added since the last, if its format has lines."""

    def __init__(
        self,
        path: Path,
        intake: Intake,
        *,
        lenient: bool,
        most_calls: float = math.inf,
        opener: Callable[[], Stream] | None = None,
        depth: int = 0,
    ) -> None:
        """If `lenient`, a file that cannot be read is only a warning. Lines are read until there are `most_calls`.

        A member of an archive has an `opener`, and lies `depth` archives deep.
        """
        self.path = path
        self.intake = intake
        self._lenient = lenient
        self._most_calls = most_calls
        self._open = opener or (lambda: open_file(path))
        self._depth = depth
        self._file = FileIntake(path, intake, in_folder=lenient)
        self._records = Records(path, self._file, most_calls)
        self.stopped_at: int | None = None
        """About how far into the file the last portion ended, in bytes. None if that was its end."""
        self._in_portions = False
        self._left_open: Stream | None = None

    def read(self, *, growing: bool = False) -> None:
        """With `growing`, a call that has no reply yet is held back."""
        if not self._left_open and (self._records.is_done or (self._lenient and is_attachment(self.path))):
            return
        try:
            self._open_and_read(growing)
        except ReplayError as error:
            if not self._lenient:
                raise
            self._warn_of(error)

    def read_portion(self, calls: float) -> None:
        """About so many more calls of a growing file. A document or an archive comes whole."""
        self._in_portions, self.stopped_at = True, None
        self._records.most_calls = calls if calls == math.inf else len(self.intake.calls) + calls
        self.read(growing=True)

    def close(self) -> None:
        """For a file that is given up between two portions."""
        if self._left_open:
            self._left_open.close()

    def forget_pieces(self) -> bool:
        """Later calls then share no text with earlier ones. False if its reader needs what earlier lines said."""
        if self._records.looks_back:
            return False
        fresh = FileIntake(self.path, self.intake)
        self._file.splitter, self._file.pool = fresh.splitter, fresh.pool
        return True

    def _warn_of(self, error: ReplayError) -> None:
        if isinstance(error.__cause__, FileNotFoundError):  # Pruned since it was listed.
            return
        if isinstance(error, NewerFormatError):
            self.intake.too_new = error
        self.intake.unread.append(self.path.name)
        if isinstance(error, UnknownFormatError):
            self._file.problem(None, f"no known format ({error.looks})")
        else:
            self._unreadable(None, " ".join(error.args).removeprefix(f"{self.path} ").rstrip("."))

    def _unreadable(self, line: int | None, cause: str) -> None:
        self._file.problem(line, cause)
        self.intake.unreadable.append(self.intake.problems[-1])

    def _open_and_read(self, growing: bool) -> None:
        records = self._records
        try:
            with ExitStack() as closing:
                raw = closing.enter_context(self._left_open or self._open())
                if self._left_open:
                    stream = self._left_open = None
                    records.read_rest()
                else:
                    self._read(stream := unpacked(raw), growing)
                if self._in_portions and records.rest:
                    self.stopped_at = raw.tell() if raw.seekable() else 0
                    if stream is not raw or not records.knows_its_place:  # It would have to be read from its start.
                        self._left_open = raw
                        closing.pop_all()
                if not self._left_open:
                    records.rest = None
        except DamagedError as error:
            self._unreadable(records.lines + 1 if records.lines else None, str(error))
            records.is_done = True
        except OSError as error:
            raise ReplayError(f"cannot read {self.path}: {error.strerror or error}") from error
        except MemoryError:
            raise ReplayError(f"{self.path} needs more memory than there is; split it") from None
        records.finish(growing)

    def _read(self, stream: Stream, growing: bool) -> None:
        if looks := by_signature(head(stream)):
            self._records.is_done = True
            raise unknown_format(self.path, looks)
        if (archive := members(stream)) is None:
            self._records.read(stream, growing)
            return
        self._records.is_done = True
        if self._depth >= _DEEPEST_ARCHIVE:
            raise ReplayError(f"{self.path} is an archive within {self._depth} others; unpack it")
        start, sessions = len(self.intake.calls), dict[Path, str]()
        try:
            sessions.update(self._read_members(archive))
        finally:
            _as_in_a_folder(self.intake, start, sessions)

    def _read_members(self, archive: Iterator[Member]) -> Iterator[tuple[Path, str]]:
        """Yields each log that was read, with the session that was named after it, if any."""
        for name, opener in archive:
            parts = PurePosixPath(name.lstrip("/")).parts
            path = self.path.joinpath(*parts)
            if "__MACOSX" in parts or parts[:2] == ("captures", SAMPLES):
                continue
            if not is_log(path.name):
                pass_over(path, self.intake)
                continue
            depth, most = self._depth + 1, self._most_calls
            member = LogFile(path, self.intake, lenient=True, most_calls=most, opener=opener, depth=depth)
            member.read()
            yield path, member._file.default_session if member._file.named_a_session else ""
            if len(self.intake.calls) >= self._most_calls:
                break


def open_file(path: Path) -> Stream:
    return io.BufferedReader(io.FileIO(path), _BUFFER_BYTES)


def pass_over(path: Path, intake: Intake) -> None:
    """Counts a file that is not named like a log. Hidden ones, such as a capture's `.gitignore`, are housekeeping."""
    if not path.name.startswith(".") and not is_attachment(path):
        intake.unread.append(path.name)


def _as_in_a_folder(intake: Intake, start: int, sessions: dict[Path, str]) -> None:
    """An archive's order is arbitrary, and only its end shows which of its files share a name."""
    ordered = sorted(sessions, key=lambda path: (path.parent.parts, reading_order(path.name)))
    places = {path: place for place, path in enumerate(ordered)}
    # A call of an inner archive takes that archive's place.
    paths = {source: Path(source) for source in {call.source for call in intake.calls[start:]}}
    intake.sort_calls(
        start, {source: max(places.get(each, 0) for each in (path, *path.parents)) for source, path in paths.items()}
    )
    names = {(str(path), session): intake.names.of(path) for path, session in sessions.items() if session}
    intake.calls[start:] = [
        replace(call, session=names.get((call.source, call.session), call.session)) for call in intake.calls[start:]
    ]
