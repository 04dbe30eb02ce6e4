"""The readers that `readers/` declares, in the order in which they are tried."""

from pathlib import Path

from replay.ingest.readers.base import DocumentReader, LineReader, Reader
from replay.ingest.refusals import UnknownFormatError
from replay.model.jsontext import Json
from replay.plugins import declared_in

_READERS = sorted(
    (
        each
        for each in declared_in("replay.ingest.readers")
        if isinstance(each, type) and issubclass(each, Reader) and hasattr(each, "title")
    ),
    key=lambda reader: reader.rank,
)
_LINE_READERS = [reader for reader in _READERS if issubclass(reader, LineReader)]
_DOCUMENT_READERS = [reader for reader in _READERS if issubclass(reader, DocumentReader)]


def line_reader_of(record: Json) -> type[LineReader] | None:
    return next((reader for reader in _LINE_READERS if reader.recognises(record)), None)


def document_reader_of(document: Json) -> type[DocumentReader] | None:
    return next((reader for reader in _DOCUMENT_READERS if reader.recognises(document)), None)


def is_attachment(path: Path) -> bool:
    return any(reader.is_attachment(path) for reader in _READERS)


def unknown_format(path: Path, looks: str) -> UnknownFormatError:
    return UnknownFormatError(path, looks, (reader.title for reader in _LINE_READERS + _DOCUMENT_READERS))
