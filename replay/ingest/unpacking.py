"""Compressed files and archives, as streams. Nothing is written to disk."""

import codecs
import io
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import IO, Any

from replay.model.limits import MAX_DOCUMENT_BYTES

Stream = io.BufferedReader
Member = tuple[str, Callable[[], Stream]]
"""A file's path in its archive, and a way to open it before the next member is asked for."""

_CHUNK_BYTES = 2**16  # Damage loses the chunk in which it lies.
_MOST_LAYERS = 4  # A file can be made to unpack to itself.
_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
_COMPRESSIONS = (
    ("gzip", rb"\x1f\x8b", "gzip"),
    ("Zstandard", rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", _ZSTD),
    ("bzip2", rb"BZh[1-9](?:1AY&SY|\x17rE8P)", "bz2"),
    ("xz", rb"\xfd7zXZ\x00", "lzma"),
)


class DamagedError(Exception):
    """The rest of a file cannot be unpacked. The message is the cause."""


@contextmanager
def reading(kind: str) -> Iterator[None]:
    """For a library's calls alone. Each has errors of its own for bad data, and lets others through."""
    try:
        yield
    except (DamagedError, MemoryError):
        raise
    except Exception as error:
        raise DamagedError(f"the {kind} data is damaged from here on ({error})") from None


def unpacked(stream: Stream) -> Stream:
    """Without its compression, and in UTF-8."""
    for _ in range(_MOST_LAYERS):
        start = head(stream)
        for kind, signature, module in _COMPRESSIONS:
            if re.match(signature, start):
                stream = _stream(kind, _chunks(import_module(module).open(stream)))
                break
        else:
            if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and start[2:4] != b"\0\0":
                return _stream("UTF-16", map(str.encode, codecs.iterdecode(_chunks(stream), "utf-16")))
            return stream
    raise DamagedError(f"it is compressed {_MOST_LAYERS} times or more")


def head(stream: Stream) -> bytes:
    """The next bytes, which stay unread."""
    if not stream.seekable():
        return stream.peek()[:4096]
    start = stream.read(4096)  # `peek` would copy the whole of a large buffer.
    stream.seek(-len(start), io.SEEK_CUR)
    return start


def members(stream: Stream) -> Iterator[Member] | None:
    """An archive's files in the order in which they are stored, or None if this is no archive."""
    start = head(stream)
    if start.startswith((b"PK\3\4", b"PK\5\6")):
        return _zip_members(stream)
    return _tar_members(stream) if start[257:263] in (b"ustar\0", b"ustar ") else None


def seekable(stream: Stream) -> IO[bytes]:
    """Zip and Parquet have their index at the end, so one that comes from a pipe or an archive is held in memory."""
    if stream.seekable():
        return stream
    held = io.BytesIO()
    for chunk in _chunks(stream):
        if held.write(chunk) and held.tell() > MAX_DOCUMENT_BYTES:
            raise DamagedError(f"it is larger than {MAX_DOCUMENT_BYTES >> 20} MB, so it must be a file of its own")
    return held


def skip(stream: Stream, size: int) -> None:
    if stream.seekable():
        stream.seek(size)
        return
    while size and (chunk := stream.read(min(size, _CHUNK_BYTES))):
        size -= len(chunk)


def _zip_members(stream: Stream) -> Iterator[Member]:
    import zipfile

    def opened(entry: zipfile.ZipInfo) -> Stream:
        if entry.flag_bits & 1:
            raise DamagedError("it is encrypted; unzip it first")
        with reading("zip"):
            return _stream("zip", _chunks(archive.open(entry)))

    with reading("zip"), zipfile.ZipFile(seekable(stream)) as archive:
        for entry in archive.infolist():
            if not (name := entry.filename.replace("\\", "/")).endswith("/"):  # PowerShell writes backslashes.
                yield name, partial(opened, entry)


def _tar_members(stream: Stream) -> Iterator[Member]:
    import tarfile

    class Entry(tarfile.TarInfo):
        @classmethod
        def frombuf(cls, buf: bytes | bytearray, encoding: str, errors: str) -> Any:
            """tarfile takes a damaged header for the end of the archive."""
            try:
                return super().frombuf(buf, encoding, errors)
            except tarfile.HeaderError as error:
                if len(buf) == tarfile.BLOCKSIZE and not any(buf):
                    raise
                raise tarfile.ReadError(error) from None

    def opened(entry: tarfile.TarInfo) -> Stream:
        return _stream("tar", _chunks(archive.extractfile(entry), tarfile.RECORDSIZE))

    with reading("tar"), tarfile.open(fileobj=stream, mode="r|", tarinfo=Entry) as archive:
        yield from ((entry.name, partial(opened, entry)) for entry in archive if entry.isfile())
        for _ in _chunks(stream):  # The compression's checksum comes last.
            pass


def _chunks(file: Any, size: int = _CHUNK_BYTES) -> Iterator[bytes]:
    """`read1` gives what there is before any damage, where `read` would drop it."""
    return iter(partial(file.read1, size), b"")


def _stream(kind: str, chunks: Iterator[bytes]) -> Stream:
    return io.BufferedReader(_Chunked(kind, chunks), _CHUNK_BYTES)


class _Chunked(io.RawIOBase):
    def __init__(self, kind: str, chunks: Iterator[bytes]) -> None:
        self._kind, self._chunks, self._left = kind, chunks, b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with reading(self._kind):
            data = self._left or next(self._chunks, b"")
        size = min(len(data), len(buffer))
        buffer[:size], self._left = data[:size], data[size:]
        return size
