"""Finds the line that holds a piece, for a reader that is not fed every line of its file."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from replay.store.records import Header, ReplyRecord, RequestRecord, record_in

CallRecord = RequestRecord | ReplyRecord


class SkippedLines:
    """Damage is passed over in silence, and so is a file that is gone: the piece is then lost."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._probed: dict[int, tuple[int, int]] = {}
        """By offset, the next line's `first` and its end. All searches begin with the same few offsets."""

    def holding(self, piece: int) -> CallRecord | None:
        """The last whole line whose `first` is not past this piece. It is found by bisection, as `first` only rises."""
        with suppress(OSError), open(self._path, "rb") as file:
            low, high, found = 0, 1 << os.fstat(file.fileno()).st_size.bit_length(), None
            while low < high:
                middle = (low + high) // 2
                first, end = self._probe(file, middle)
                if end and first <= piece:
                    low, found = end, middle
                else:
                    high = middle
            return None if found is None else _next_record(file, found)
        return None

    def with_spares(self) -> Iterator[CallRecord]:
        """This reads the whole file, and is only needed after damage."""
        with suppress(OSError), open(self._path, "rb") as file:
            for line in file:
                if b',"spare":{"pieces":' in line and (record := _whole(line)):
                    yield record

    def _probe(self, file: BinaryIO, offset: int) -> tuple[int, int]:
        if offset not in self._probed:
            if (record := _next_record(file, offset)) is None:
                return 0, 0
            self._probed[offset] = record.first, file.tell()
        return self._probed[offset]


def _next_record(file: BinaryIO, offset: int) -> CallRecord | None:
    """The first whole one that starts at or after the offset."""
    file.seek(max(offset - 1, 0))
    if offset:
        file.readline()
    return next(filter(None, map(_whole, file)), None)


def _whole(line: bytes) -> CallRecord | None:
    with suppress(ValueError):
        record = record_in(line)
        return None if isinstance(record, Header) else record
    return None
