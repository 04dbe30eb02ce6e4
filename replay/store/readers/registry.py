"""Every log format, in the order in which they are tried."""

from replay.store.readers.base import DocumentReader, LineReader
from replay.store.readers.capture import CaptureReader
from replay.store.readers.plain import PlainReader

LINE_READERS: tuple[type[LineReader], ...] = (CaptureReader, PlainReader)
DOCUMENT_READERS: tuple[type[DocumentReader], ...] = ()
