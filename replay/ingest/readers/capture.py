"""Our own capture files."""

from functools import lru_cache

import msgspec

from replay.errors import NewerFormatError
from replay.ingest.intake import FileIntake
from replay.ingest.readers.base import NO_REPLY, LineReader
from replay.model.body import Body
from replay.model.call import Envelope, Origin, Outcome
from replay.model.jsontext import Json, as_count, as_dict, loads
from replay.store.pool import LOST
from replay.store.records import FORMAT, Header, Pieces, Record, RequestRecord, pieces_checksum, without

_decode = msgspec.json.Decoder(Record).decode


class CaptureReader(LineReader):
    title = "replay captures"
    rank = -2
    has_file_to_itself = True

    def __init__(self, file: FileIntake) -> None:
        super().__init__(file)
        self._header = Header(FORMAT, file.folder_name, Origin())
        self._waiting: dict[str, tuple[RequestRecord, Body, int | None]] = {}

    @staticmethod
    def recognises(record: Json) -> bool:
        fields = as_dict(record)
        return (fields.get("type") == "capture" and "format" in fields) or fields.keys() >= {"type", "id", "new"}

    def feed(self, number: int | None, line: bytes) -> None:
        try:
            record = _decode(line)
        except msgspec.DecodeError:
            fields = loads(line)  # A newer header, or a name with a lone surrogate.
            check_format(self.file.source, as_dict(fields).get("format"))
            record = msgspec.convert(fields, Record)
        if isinstance(record, Header):
            check_format(self.file.source, record.format)
            self._header = record
            return
        self._add_pieces(record.new)
        pool = self.file.pool
        if isinstance(record, RequestRecord):
            self._waiting[record.id] = (record, pool.body(record.body), number)
            return
        reply = pool.body(record.body) if record.body else None
        if waiting := self._waiting.pop(record.id, None):
            self._emit(*waiting, reply, record.outcome)

    def unfinished(self, number: int) -> None:
        """A write in progress, or one that a crash cut short before the call returned."""

    def finish(self) -> None:
        for waiting in self._waiting.values():
            self._emit(*waiting, None, Outcome(error=NO_REPLY))
        self._waiting.clear()

    def _add_pieces(self, new: Pieces) -> None:
        pool, pieces, whole = self.file.pool, [], True
        for text in new.texts:
            if isinstance(text, str):
                pieces.append(text.encode())
            elif text.of is None:
                pieces.append(text.base64)
            else:
                marked = pieces[text.of - new.first] if 0 <= text.of - new.first < len(pieces) else pool.piece(text.of)
                whole &= marked is not LOST
                pieces.append(marked if marked is LOST else without(marked, text.cut))
        if whole and pieces_checksum(new.first % 2**64, pieces) != new.checksum:
            raise ValueError("its text does not match its checksum")
        for number, piece in enumerate(pieces, new.first):
            if piece is not LOST:
                pool.add(number, piece)

    def _emit(
        self, record: RequestRecord, request: Body, line: int | None, reply: Body | None, outcome: Outcome
    ) -> None:
        header, envelope = self._header, _envelope(self.file.pool.piece(record.envelope))
        started = self.file.time(line, "ts", record.ts)
        self.file.add(
            request=request,
            reply=reply,
            envelope=envelope,
            outcome=outcome,
            session=header.session,
            started=started,
            line=line,
            uid=record.id,
            origin=header.origin,
            visible=record.visible,
            recorded=True,
        )


def check_format(source: str, version: Json) -> None:
    if (as_count(version) or 0) > FORMAT:
        raise NewerFormatError(
            f"{source} is in format {version}, and this release reads up to format {FORMAT}. Upgrade cache-replay."
        )


@lru_cache(maxsize=256)
def _envelope(piece: bytes) -> Envelope:
    try:
        return msgspec.convert(loads(piece), Envelope)
    except ValueError:
        return Envelope()
