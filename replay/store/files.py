"""Opens a log file, recognises its format by its content, and runs its reader."""

import gzip
import io
import zlib
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from pathlib import Path

from replay.dialects.jsontext import Json, as_dict, dumps, loads, parse_or_none
from replay.errors import ReplayError
from replay.store.intake import FileIntake, Intake
from replay.store.limits import MAX_DOCUMENT_BYTES, MAX_LINE_BYTES, MAX_NESTING
from replay.store.readers.base import LineReader
from replay.store.readers.registry import DOCUMENT_READERS, LINE_READERS

_LINES_TO_RECOGNISE = 20  # The first may be damaged, or a title.
_TOO_DEEP = f"it is nested more than {MAX_NESTING} levels deep"


class UnknownFormatError(ReplayError):
    def __init__(self, path: Path, looks: str) -> None:
        formats = ", ".join([*(each.title for each in LINE_READERS), *(each.title for each in DOCUMENT_READERS)])
        super().__init__(f"{path} is in no format that replay reads: {looks}.\nIt reads {formats}.")
        self.looks = looks


class LogFile:
    """One file. Each `read` takes in what has been added since the last, if its format has lines."""

    def __init__(self, path: Path, intake: Intake) -> None:
        self.path = path
        self._file = FileIntake(path, intake)
        self._reader: LineReader | None = None
        self._offset = 0
        self._lines = 0
        self._complete = False

    def read(self, *, growing: bool = False) -> None:
        """With `growing`, a call that has no reply yet is held back."""
        if self._complete:
            return
        try:
            with io.BufferedReader(io.FileIO(self.path), 2**16) as raw:
                self._read(gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw, growing)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            self._file.problem(self._lines + 1, f"the gzip data is damaged from here on ({error})")
            self._complete = True
        except OSError as error:
            raise ReplayError(f"cannot read {self.path}: {error.strerror or error}") from error
        if self._reader and not growing:
            self._reader.finish()

    def _read(self, stream: io.BufferedIOBase, growing: bool) -> None:
        if self._offset:
            stream.seek(self._offset)
        lines, early = self._numbered(stream, growing), list[tuple[int, bytes]]()
        while self._reader is None:
            entry = next(lines, None)
            if entry is None or len(early) == _LINES_TO_RECOGNISE:
                held = b"".join(line for _, line in (*early, *([entry] if entry else [])))
                self._complete = bool(held)
                return self._read_document(held, stream) if held else None
            early.append(entry)
            self._reader = self._reader_for(entry[1])
        for source in (early, lines):
            for number, line in source:
                self._feed(self._reader, number, line)
        return None

    def _numbered(self, stream: io.BufferedIOBase, growing: bool) -> Iterator[tuple[int, bytes]]:
        while line := stream.readline(MAX_LINE_BYTES + 1):
            if len(line) > MAX_LINE_BYTES:
                raise ReplayError(f"{self.path}:{self._lines + 1}: the line is longer than {MAX_LINE_BYTES >> 20} MB")
            if growing and not line.endswith(b"\n") and parse_or_none(line) is None:
                return
            self._offset += len(line)
            self._lines += 1
            if line[0] == 0xEF:
                line = line.removeprefix(BOM_UTF8)
            if self._reader is None or not line.isspace():
                yield self._lines, line

    def _reader_for(self, line: bytes) -> LineReader | None:
        record = parse_or_none(line) if line.startswith((b"{", b" {", b"\t{")) else None
        return next((reader(self._file) for reader in LINE_READERS if reader.recognises(record)), None)

    def _feed(self, reader: LineReader, number: int | None, line: bytes) -> None:
        try:
            if line and not line.isspace():
                reader.feed(number, line)
        except RecursionError:
            self._file.problem(number, _TOO_DEEP)
        except ValueError as error:
            if number is not None and not line.endswith(b"\n") and parse_or_none(line) is None:
                reader.unfinished(number)
            else:
                self._file.problem(number, _cause(error))

    def _read_document(self, start: bytes, stream: io.BufferedIOBase) -> None:
        data = bytearray(start)
        while chunk := stream.read(2**24):
            data += chunk
            if len(data) > MAX_DOCUMENT_BYTES:
                raise ReplayError(f"{self.path} is one document of more than {MAX_DOCUMENT_BYTES >> 20} MB")
        if data.isspace():
            return None
        document = self._parse_document(bytes(data))
        for reader in DOCUMENT_READERS:
            if reader.recognises(document):
                return reader(self._file).read(document)
        # Line records that were saved as an array, or one of them indented.
        records = document if type(document) is list else [document]
        lines = next((reader(self._file) for reader in LINE_READERS if any(map(reader.recognises, records[:20]))), None)
        if lines is None:
            raise UnknownFormatError(self.path, _describe(records[0] if records else None))
        for record in records:
            self._feed(lines, None, dumps(record))
        return lines.finish()

    def _parse_document(self, data: bytes) -> Json:
        if data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
            raise UnknownFormatError(self.path, "it is UTF-16, and must be saved as UTF-8")
        if b"\0" in data[:1024]:
            raise UnknownFormatError(self.path, "it is binary")
        if data.lstrip()[:1] not in (b"{", b"["):
            raise UnknownFormatError(self.path, "it is text, but not JSON")
        try:
            return loads(data)
        except RecursionError:
            raise UnknownFormatError(self.path, _TOO_DEEP) from None
        except ValueError as error:
            if type(first := parse_or_none(data.lstrip().partition(b"\n")[0])) is dict:
                raise UnknownFormatError(self.path, _describe(first)) from None
            raise UnknownFormatError(self.path, f"it is broken JSON ({error})") from None


def _cause(error: ValueError) -> str:
    position = getattr(error, "pos", None)
    return str(error) if position is None else f"not valid JSON at column {position + 1}"


def _describe(record: Json) -> str:
    keys = list(as_dict(record))
    if not {"messages", "contents", "input"}.isdisjoint(keys):
        return 'it holds bare request bodies, and a plain log has {"request": BODY} on each line'
    return (
        f"it is JSON with the keys {', '.join(key[:30] for key in keys[:6])}" if keys else "it is JSON with no records"
    )
