"""Recognises a log's format by its content, and runs its reader over the lines, the rows or the documents."""

import math
import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from io import BytesIO
from itertools import chain, islice
from pathlib import Path
from typing import Any

from replay.errors import ReplayError
from replay.ingest import tables
from replay.ingest.documents import CASSETTE_KEY, documents, opens_document, starts_as_json
from replay.ingest.formats import document_reader_of, line_reader_of, unknown_format
from replay.ingest.intake import FileIntake
from replay.ingest.mixed import Likeness, candidates, unprefixed
from replay.ingest.names import unpacked_name
from replay.ingest.readers.base import Glance, LineReader, cause_of
from replay.ingest.refusals import describe, describe_text, key_list
from replay.ingest.tables import Line
from replay.ingest.transcripts.reader import TranscriptReader
from replay.ingest.unpacking import Stream, head, skip
from replay.model.jsontext import Json, dumps, parse_or_none
from replay.model.limits import (
    JUNK_LINES_PER_CALL,
    MAX_DOCUMENT_BYTES,
    MAX_JUNK_LINES,
    MAX_LINE_BYTES,
    SHORTEST_LOG_LINE,
)

_CASSETTE_LINES = 20  # Comments may come before a cassette's first key.
_LINES_HELD = 10_000  # Of those before the first record. Its reader may want them, or find them damaged.
_BULK_BYTES = 2**18
_BRACE = ord("{")


class Records:
    """The content of one log. Each `read` takes in what has been added since the last, if its format has lines."""

    def __init__(self, path: Path, file: FileIntake, most_calls: float = math.inf) -> None:
        self.lines = 0
        """How many have been read."""
        self.is_done = False
        self.most_calls = most_calls
        self.rest: Iterator[Line] | None = None
        """The lines that were left when there were `most_calls`. They last as long as their stream is open."""
        self._path = path
        self._file = file
        self._reader: LineReader | None = None
        self._first_record: Json = None
        self._likeness: Likeness | None = None
        self._held: list[Line] = []
        """The lines that were read in search of the first record, and are still to be fed to its reader."""
        self._dropped = 0
        """How many more there were than could be held."""
        self._offset = 0
        self._junk_lines_left = MAX_JUNK_LINES
        self._junk_bytes_left = MAX_LINE_BYTES

    def read(self, stream: Stream, growing: bool) -> None:
        """`stream` is at its start."""
        start = head(stream)
        if start.startswith(tables.PARQUET_START):
            self.is_done = True
            self._read_rows(tables.parquet_rows(stream, self._file.source), growing=False)
        elif header := tables.csv_header(start, unpacked_name(self._path.name)):
            lines = iter(lambda: self._within_limit(stream.readline(MAX_LINE_BYTES + 1)), b"")
            self._read_rows(tables.csv_rows(lines, *header, self._damaged_row, growing=growing), growing)
        else:
            self._read_text(stream, growing)

    def read_rest(self) -> None:
        if self._reader and self.rest:
            self._feed_all(self._reader, self.rest)

    @property
    def knows_its_place(self) -> bool:
        """Whether `read` goes on at an offset. A table is parsed from its header on."""
        return self._offset > 0

    @property
    def looks_back(self) -> bool:
        """Whether a line may refer to earlier ones, as in a capture or a transcript."""
        return self._reader is not None and self._reader.has_file_to_itself

    def finish(self, growing: bool) -> None:
        if self._reader and growing and not self.is_done:
            self._reader.pause()
        elif self._reader:
            self._reader.finish()

    def start_apart(self, stream: Stream) -> bool:
        """Finds the reader from the file's start. Gives whether `glance` and `feed` can then be given any line."""
        start = head(stream)
        if start.startswith(tables.PARQUET_START) or tables.csv_header(start, self._path.name):
            return False
        self._search(self._numbered(stream, growing=True))
        if not (self._reader and self._reader.reads_sessions_apart):
            return False
        self._held, self._dropped = self._held[-1:] if self._reader.has_file_to_itself else [], 0
        self.feed(())
        return True

    def glance(self, line: bytes) -> tuple[Glance] | None:
        if line[0] != _BRACE or not self._reader or (found := self._reader.glance(line)) is None:
            return None
        self._junk_bytes_left += len(line)
        self._junk_lines_left += JUNK_LINES_PER_CALL
        return (found,)

    def feed(self, lines: Iterable[Line]) -> None:
        assert self._reader
        self._feed_all(self._reader, self._not_blank(lines))

    def _not_blank(self, lines: Iterable[Line]) -> Iterator[Line]:
        for self.lines, line in lines:
            if line[0] == _BRACE or ((line := line.removeprefix(BOM_UTF8)) and not line.isspace()):
                yield self.lines, line
            else:
                self._count_junk(line)

    def _read_text(self, stream: Stream, growing: bool) -> None:
        """Line by line if a reader knows one of the lines, and else as whole documents."""
        is_first = not self._held
        if self._offset:
            skip(stream, self._offset)
        lines = self._numbered(stream, growing)
        is_document = self._reader is None and self._search(lines)
        if isinstance(self._reader, TranscriptReader) and stream.seekable() and not growing:
            self._feed_in_bulk(self._reader, stream)
        elif self._reader:
            self._feed_all(self._reader, lines)
        elif is_document:
            self._read_documents(stream)
        elif self._held and growing:
            if is_first:
                self._file.problem(None, f"no known format so far ({self._looks()})", skipped=False)
        elif self._held:
            self.is_done = True
            raise unknown_format(self._path, self._looks())

    def _read_rows(self, rows: Iterable[Line], growing: bool) -> None:
        lines = self._new_rows(rows)
        if self._reader is None:
            self._search(lines, may_be_document=False)
        if self._reader:
            self._feed_all(self._reader, lines)
        elif not growing:
            columns = f"with the columns {key_list(parse_or_none(self._held[0][1]))}" if self._held else "with no rows"
            raise unknown_format(self._path, f"it is a table {columns}")

    def _new_rows(self, rows: Iterable[Line]) -> Iterator[Line]:
        """A table is parsed from its header on each time."""
        for number, row in rows:
            if number > self.lines:
                self.lines = number
                if row.isspace():
                    self._count_junk(row)
                else:
                    yield number, self._within_limit(row)

    def _damaged_row(self, number: int, cause: str) -> None:
        if number > self.lines:
            self.lines = number
            self._file.problem(number, cause)
            self._count_junk(b"")

    def _numbered(self, stream: Stream | BytesIO, growing: bool) -> Iterator[Line]:
        return self._not_blank(self._whole_lines(stream, growing))

    def _whole_lines(self, stream: Stream | BytesIO, growing: bool) -> Iterator[Line]:
        while line := stream.readline(MAX_LINE_BYTES + 1):
            if (size := len(line)) > MAX_LINE_BYTES:
                self._within_limit(line)
            if growing and _is_unfinished(line):
                return
            self._offset += size
            yield self.lines + 1, line

    def _within_limit(self, line: bytes) -> bytes:
        if len(line) > MAX_LINE_BYTES:
            raise ReplayError(f"{self._path}:{self.lines + 1}: the line is longer than {MAX_LINE_BYTES >> 20} MB")
        return line

    def _search(self, lines: Iterator[Line], *, may_be_document: bool = True) -> bool:
        """Reads up to the first record, and picks its reader. Gives whether the lines start a document instead."""
        held, size, is_broken_json = self._held, 0, False
        for number, line in lines:
            if may_be_document and not held and (starts_as_json(line) or opens_document(line)):
                held.append((number, line))
                if self._recognise([whole := parse_or_none(line)]):
                    return False
                if opens_document(line) or document_reader_of(whole):
                    return True
                is_broken_json = whole is None
                if not is_broken_json and self._recognise(record for _, record in candidates(line)):
                    return False
                continue
            is_record = self._recognise(found := [record for _, record in candidates(line)])
            if is_record or len(held) < _LINES_HELD:
                held.append((number, line))
            else:
                self._dropped += 1
            if is_record:
                return False
            # A body in a cassette may stand on a line of its own, as a record does.
            if may_be_document and len(held) <= _CASSETTE_LINES and re.match(CASSETTE_KEY, line):
                return True
            is_junk = found or len(line) < SHORTEST_LOG_LINE  # JSON of another kind is slow to rule out.
            size += max(len(line), MAX_LINE_BYTES // MAX_JUNK_LINES if is_junk else 0)
            if size > MAX_LINE_BYTES or (is_broken_json and len(held) == _LINES_HELD):
                break
        return is_broken_json

    def _recognise(self, records: Iterable[Json]) -> bool:
        for record in records:
            if reader := line_reader_of(record):
                self._reader, self._first_record = reader(self._file), record
                return True
        return False

    def _looks(self) -> str:
        start = b"".join(line[:4096] for _, line in self._held[:_CASSETTE_LINES])
        record = parse_or_none(self._held[0][1])
        return describe(record) if type(record) in (dict, list) else describe_text(start)

    def _feed_all(self, reader: LineReader, lines: Iterator[Line]) -> None:
        held, self._held, calls, most = self._held, [], self._file.intake.calls, self.most_calls
        self._file.intake.other_lines += self._dropped
        self._dropped, self.rest = 0, None
        for number, line in chain(held, lines):
            record = line if line[0] == _BRACE or reader.has_file_to_itself else unprefixed(line)
            if error := self._try(reader, number, record) if record else ValueError("it is not valid JSON"):
                self._failed(reader, number, line, record, error)
            if most is not math.inf and len(calls) + reader.calls_held_back() >= most:
                self.rest = lines
                break

    def _feed_in_bulk(self, reader: TranscriptReader[Any], stream: Stream) -> None:
        """A transcript has many lines for each call, and looking at each would take as long as decoding it."""
        self._feed_all(reader, iter(()))
        # The last line is read apart, so that one over the limit is not held whole.
        while lines := BytesIO(stream.read(_BULK_BYTES) + stream.readline(MAX_LINE_BYTES + 1)).readlines():
            if len(lines[-1]) <= MAX_LINE_BYTES and reader.feed_sound_lines(self.lines + 1, lines):
                self.lines += len(lines)
                self._junk_lines_left += len(lines)
            else:
                self._feed_all(reader, self._numbered(BytesIO(b"".join(lines)), growing=False))

    def _failed(
        self, reader: LineReader, number: int | None, line: bytes, record: bytes, error: ValueError | RecursionError
    ) -> None:
        if number is not None and not reader.has_file_to_itself and self._look_closer(reader, number, line, record):
            return
        if number is not None and isinstance(error, ValueError) and _is_unfinished(record or line):
            reader.unfinished(number)
        else:
            self._damaged(number, line, error)

    def _look_closer(self, reader: LineReader, number: int | None, line: bytes, tried: bytes) -> bool:
        """Takes the records within a line that is none itself, or counts it. False if it is a damaged record."""
        likeness = self._likeness = self._likeness or Likeness(self._first_record, reader.recognises)
        records = [
            text for text, value in candidates(line) if text.strip() != tried.strip() and reader.recognises(value)
        ]
        for record in records:
            if error := self._try(reader, number, record):
                self._damaged(number, record, error)
        if records:  # The rest of the line may be a record that was cut.
            _, found, rest = line.rpartition(records[-1])
            return not (found and likeness.is_meant_as_record(rest))
        if likeness.is_meant_as_record(line):
            return False
        self._file.intake.other_lines += 1
        self._junk_lines_left += len(line) >= SHORTEST_LOG_LINE
        self._count_junk(line)
        return True

    def _damaged(self, number: int | None, line: bytes, error: ValueError | RecursionError) -> None:
        self._file.problem(number, cause_of(error))
        self._count_junk(line)

    def _try(self, reader: LineReader, number: int | None, record: bytes) -> ValueError | RecursionError | None:
        intake = self._file.intake
        others = intake.other_entries
        try:
            reader.feed(number, record)
        except (ValueError, RecursionError) as error:
            return error.with_traceback(None)
        self._junk_bytes_left += len(record)
        if intake.other_entries > others:
            self._count_junk(b"")
        else:
            self._junk_lines_left += JUNK_LINES_PER_CALL
        return None

    def _count_junk(self, line: bytes) -> None:
        """Refuses a file that is mostly no log. Each good line raises the allowance."""
        self._junk_lines_left -= 1
        self._junk_bytes_left -= len(line)
        if self._junk_lines_left < 0 or self._junk_bytes_left < 0:
            self.is_done = True
            amount = f"{MAX_JUNK_LINES:,} lines" if self._junk_lines_left < 0 else f"{MAX_LINE_BYTES >> 20} MB"
            raise ReplayError(f"{self._path}:{self.lines}: more than {amount} are blank, damaged or no call to a model")

    def _read_documents(self, stream: Stream) -> None:
        self.is_done, took_any = True, False
        try:
            for document in documents(self._whole(stream)):
                self._take(document)
                took_any = True
        except (ValueError, RecursionError) as error:
            if not took_any:
                raise unknown_format(self._path, cause_of(error)) from None
            self._file.problem(None, f"the rest of the file is unreadable: {cause_of(error)}")

    def _whole(self, stream: Stream) -> bytes:
        chunks, self._held = [_rejoined(self._held)], []
        size = len(chunks[0])
        while chunk := stream.read(2**24):
            chunks.append(chunk)
            if (size := size + len(chunk)) > MAX_DOCUMENT_BYTES:
                raise ReplayError(f"{self._path} is one document of more than {MAX_DOCUMENT_BYTES >> 20} MB")
        return b"".join(chunks)

    def _take(self, document: Json) -> None:
        if reader := document_reader_of(document):
            reader(self._file).read(document)
            return
        # Line records that were saved as an array, or indented.
        records = document if type(document) is list else [document]
        if self._reader is None:
            self._recognise(islice(records, _LINES_HELD))
        if self._reader is None:
            raise ValueError(describe(document))
        for record in map(dumps, records):
            if error := self._try(self._reader, None, record):
                self._damaged(None, record, error)


def _rejoined(lines: list[Line]) -> bytes:
    """With the blank lines between them, which mean something in YAML."""
    before = [0, *(number for number, _ in lines)]
    return b"".join(b"\n" * (number - last - 1) + line for last, (number, line) in zip(before, lines, strict=False))


def _is_unfinished(line: bytes) -> bool:
    return not line.endswith(b"\n") and parse_or_none(line) is None
