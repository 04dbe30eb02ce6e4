"""Decodes only the fields that a reader names, and steps over all the text."""

import json
from typing import Annotated, Generic, TypeVar

import msgspec

from replay.ingest.readers.base import LineReader, cause_of
from replay.model.jsontext import loads

Count = Annotated[int, msgspec.Meta(ge=0, lt=2**53)] | None
Record = TypeVar("Record")


class TranscriptReader(LineReader, Generic[Record]):
    has_file_to_itself = True
    decoder: msgspec.json.Decoder[Record]

    def feed(self, number: int | None, line: bytes) -> None:
        self.take(number, self.decoded(line))

    def feed_sound_lines(self, first: int, lines: list[bytes]) -> bool:
        """Takes all of them, or none if one needs a closer look."""
        try:
            records = list(map(self.decoder.decode, lines))
        except (ValueError, RecursionError):
            return False
        for number, record in enumerate(records, first):
            try:
                self.take(number, record)
            except (ValueError, RecursionError) as error:
                self.file.problem(number, cause_of(error))
        return True

    def decoded(self, line: bytes | msgspec.Raw) -> Record:
        try:
            return self.decoder.decode(line)
        except ValueError:  # Agents cut texts in the middle of an emoji, and msgspec refuses the half that is left.
            return self.decoder.decode(json.dumps(loads(bytes(line)), ensure_ascii=False).encode(errors="replace"))

    def take(self, number: int | None, record: Record) -> None:
        raise NotImplementedError
