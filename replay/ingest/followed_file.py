"""One file that is still being written: how far it has been read, and how to go on from there."""

from pathlib import Path

from msgspec import Struct

from replay.ingest.changes import Stamp
from replay.ingest.files import LogFile, open_file
from replay.ingest.intake import BatchFile, Intake, Problem
from replay.ingest.names import stem_and_rotation, unpacked_name
from replay.model.call import Logged

_SMALL_BYTES = 2**22  # Quick to read again.


class FollowedFile(Struct, eq=False):
    path: str
    stamp: Stamp
    found_at: int
    """The number of the poll that first saw it."""
    has_grown: bool = False
    """Since then. If so it is in use, whatever its disk's clock says."""
    read_bytes: int = 0
    reached: float | None = None
    """When the call began at which reading stands. None before the first look inside."""
    is_queued: bool = False
    ticket: int = 0
    """Its place among the queued files that have reached the same time, or have no times."""
    calls: int = 0
    problems: int = 0
    """How many calls and problems it has given."""
    calls_to_skip: int = 0
    problems_to_skip: int = 0
    first_call: int | None = None
    """A hash, by which a copy of it is known after a rotation."""
    batches: tuple[BatchFile, ...] = ()
    log: LogFile | None = None

    @property
    def unread_bytes(self) -> int:
        return max(self.stamp.size - self.read_bytes, 0)

    @property
    def is_rotated(self) -> bool:
        return bool(stem_and_rotation(Path(self.path).name)[1])

    def may_be_renamed_to(self, path: str) -> bool:
        """An inode alone proves nothing, since that of a deleted file is soon given out again."""
        old, new = Path(self.path), Path(path)
        stem, rotation = stem_and_rotation(new.name)
        is_packed_alike = (unpacked_name(old.name) == old.name) == (unpacked_name(new.name) == new.name)
        is_same_log = (old.parent, stem_and_rotation(old.name)[0]) == (new.parent, stem)
        return bool(rotation) and is_same_log and is_packed_alike and not self.is_rotated

    def start(self, intake: Intake, *, lenient: bool) -> LogFile:
        """From its first line. What it has given before is then skipped."""
        self.drop()
        self.calls_to_skip, self.problems_to_skip = self.calls, self.problems
        self.log = LogFile(Path(self.path), intake, lenient=lenient, opener=lambda: open_file(Path(self.path)))
        return self.log

    def go_on_from(self, original: "FollowedFile") -> None:
        self.calls = self.calls_to_skip = original.calls
        self.problems = self.problems_to_skip = original.problems

    def take(self, intake: Intake) -> tuple[list[Logged], list[Problem]]:
        """Empties the intake, and gives what is new in it."""
        calls, problems = intake.calls[self.calls_to_skip :], intake.problems[self.problems_to_skip :]
        self.calls_to_skip = max(self.calls_to_skip - len(intake.calls), 0)
        self.problems_to_skip = max(self.problems_to_skip - len(intake.problems), 0)
        self.calls += len(calls)
        self.problems += len(problems)
        self.batches = tuple(intake.batches)
        intake.calls.clear()
        intake.problems.clear()
        return calls, problems

    def rest(self, *, keep_place: bool) -> None:
        """Frees its memory. A large log keeps its place if it can, and any other is read again if it ever grows."""
        if not (self.log and (keep_place or self.stamp.size > _SMALL_BYTES) and self.log.forget_pieces()):
            self.drop()

    def drop(self) -> None:
        if self.log:
            self.log.close()
        self.log = None
