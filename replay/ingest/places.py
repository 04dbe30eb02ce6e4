"""Notes where each session's lines lie in a large log, and reads only those."""

import math
import struct
from array import array
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import IO

from msgspec import Struct
from msgspec.structs import replace
from xxhash import xxh3_64, xxh3_64_intdigest

from replay.errors import ReplayError
from replay.ingest.intake import FileIntake, Intake
from replay.ingest.readers.base import Glance
from replay.ingest.records import Records
from replay.ingest.refusals import by_signature
from replay.ingest.tables import Line
from replay.ingest.unpacking import head, members, unpacked
from replay.model.limits import MAX_LINE_BYTES

_PLACE = struct.Struct("<QIII")  # A line's offset, its size, its number within its stretch, and a hash of it.
_LINE_WEIGHT = 20_000  # A line takes about as long to diagnose as so many bytes take to read.
_SEALED_BYTES = 4096
_SCAN_BUFFER_BYTES = 2**20


class NotApartError(Exception):
    """The file has to be read whole."""


class Log(Struct, frozen=True):
    source: str
    """Its path as the user gave it."""
    path: str
    """Absolute, since a worker may run in another folder."""
    default_session: str
    place: int
    """In the order of reading."""


class Stretch(Struct, frozen=True, array_like=True, gc=False):
    """The lines that start in one range of a file's bytes. The arrays are in the order of `sessions`."""

    end: int
    seal: int
    """A hash of a few bytes before `end`, which shows quickly whether the file was replaced."""
    checksum: int
    """Of all its lines, which shows an edit too."""
    lines: int
    sessions: list[str]
    figures: bytes
    """For each session: when its first call and its last started, and its weight, which is the work that it takes."""
    bounds: bytes
    places: bytes
    problems: list[tuple[int | None, str, bool]]
    """This and the counts below are of the lines that belong to no session."""
    other_entries: int
    other_lines: int

    def places_of(self, session: int) -> bytes:
        start, stop = struct.unpack_from("QQ", self.bounds, 8 * session)
        return self.places[start:stop]


class Extract(Struct, frozen=True, gc=False):
    """Some lines of one stretch."""

    end: int
    seal: int
    lines_before: int
    places: bytes


def scan(log: Log, start: int, stop: int) -> Stretch:
    """Raises NotApartError, OSError or ReplayError."""
    intake, found = Intake(), dict[str, tuple[list[float], bytearray]]()
    with _opened(log, intake) as (records, _), open(log.path, "rb", buffering=_SCAN_BUFFER_BYTES) as file:
        file.seek(max(start - 1, 0))
        offset, number = start and start - 1 + len(file.readline()), 0
        checksum = xxh3_64()
        while offset < stop and (line := file.readline(MAX_LINE_BYTES + 1)):
            number, size = number + 1, len(line)
            if size > MAX_LINE_BYTES:
                raise NotApartError
            for session, started in records.glance(line) or _by_reading(records, intake, number, line):
                if (known := found.get(session)) is None:
                    known = found[session] = ([math.inf, -math.inf, 0], bytearray())
                figures, places = known
                if started is not None:
                    if started < figures[0]:
                        figures[0] = started
                    if started > figures[1]:
                        figures[1] = started
                figures[2] += size + _LINE_WEIGHT
                places += _PLACE.pack(offset, size, number, xxh3_64_intdigest(line) >> 32)
            checksum.update(line)
            offset += size
        seal = _seal_of(file, offset)
    return Stretch(
        offset,
        seal,
        checksum.intdigest(),
        number,
        list(found),
        array("d", [figure for figures, _ in found.values() for figure in figures]).tobytes(),
        array("Q", accumulate((len(places) for _, places in found.values()), initial=0)).tobytes(),
        b"".join(places for _, places in found.values()),
        [(problem.line, problem.cause, problem.skipped) for problem in intake.problems],
        intake.other_entries,
        intake.other_lines,
    )


def _seal_of(file: IO[bytes], end: int) -> int:
    file.seek(max(end - _SEALED_BYTES, 0))
    return xxh3_64_intdigest(file.read(min(end, _SEALED_BYTES)))


def read_extracts(log: Log, extracts: list[Extract], intake: Intake) -> None:
    """`extracts` are in the order of the file."""
    calls, problems = len(intake.calls), len(intake.problems)
    try:
        with _opened(log, intake) as (records, file):
            if any(_seal_of(file, each.end) != each.seal for each in extracts):
                raise NotApartError
            records.feed(_lines(file, extracts))
            records.finish(growing=False)
    except FileNotFoundError:  # Pruned since it was scanned.
        return
    except NotApartError:
        raise ReplayError(f"{log.source} has changed while it was being read; run the command again") from None
    except OSError as error:
        raise ReplayError(f"cannot read {log.source}: {error.strerror or error}") from error
    if log.source != log.path:
        intake.calls[calls:] = [replace(call, source=log.source) for call in intake.calls[calls:]]
        intake.problems[problems:] = [replace(each, source=log.source) for each in intake.problems[problems:]]


@contextmanager
def _opened(log: Log, intake: Intake) -> Iterator[tuple[Records, IO[bytes]]]:
    """A reader that has met the file's first record, and is ready for any of its lines."""
    path, problems = Path(log.path), len(intake.problems)
    file_intake = FileIntake(path, intake)
    file_intake.default_session, file_intake.skips_lines = log.default_session, True
    records = Records(path, file_intake)
    with open(path, "rb") as file:
        is_text = unpacked(file) is file and not by_signature(head(file)) and members(file) is None
        if not (is_text and records.start_apart(file)):
            raise NotApartError
        del intake.problems[problems:]  # They are told when that line has its turn.
        yield records, file


def _by_reading(records: Records, intake: Intake, number: int, line: bytes) -> Iterable[Glance]:
    """What is wrong with a line that has a call is left for the reading of that call's session to tell."""
    problems, entries, lines = len(intake.problems), intake.other_entries, intake.other_lines
    records.feed([(number, line)])
    found = {call.session: call.started for call in intake.calls}
    if found:
        del intake.calls[:], intake.problems[problems:]
        intake.other_entries, intake.other_lines = entries, lines
    return found.items()


def _lines(file: IO[bytes], extracts: list[Extract]) -> Iterator[Line]:
    for extract in extracts:
        for offset, size, number, _ in sorted(set(_PLACE.iter_unpack(extract.places))):
            file.seek(offset)
            yield extract.lines_before + number, file.read(size)
