"""Our own capture files."""

import time
from functools import lru_cache

import msgspec

from replay.errors import NewerFormatError
from replay.ingest.intake import FileIntake
from replay.ingest.readers.base import NO_REPLY, Glance, LineReader
from replay.model.body import Body
from replay.model.call import Envelope, Outcome, Visible
from replay.model.jsontext import Json, as_count, as_dict, loads, parse_or_none
from replay.store import format_1
from replay.store.file_pool import FilePool
from replay.store.pool import LOST
from replay.store.records import (
    FORMAT,
    LINE_START,
    Gap,
    Header,
    ReplyRecord,
    RequestRecord,
    Sender,
    record_in,
    session_and_start,
)
from replay.store.skipped_lines import SkippedLines
from replay.wording import counted

_MISMATCH = "it does not match its checksum"


class _Request(msgspec.Struct, gc=False):
    """One that waits for its reply."""

    session: str
    started: float | None
    sender: Sender
    body: Body
    visible: Visible
    line: int | None


class CaptureReader(LineReader):
    title = "replay captures"
    rank = -2
    has_file_to_itself = True
    reads_sessions_apart = True

    def __init__(self, file: FileIntake) -> None:
        super().__init__(file)
        self._format_1_header = format_1.Header(1, file.folder_name)
        self._pool: FilePool | None = None
        self._next_n: int | None = None
        """The number that the next line should have. None after damage, which has had its own warning."""
        self._waiting: dict[str, _Request] = {}
        self._has_begun = False

    @staticmethod
    def recognises(record: Json) -> bool:
        fields = as_dict(record)
        keys = fields.keys()
        is_header = fields.get("type") == "capture" and "format" in keys
        return is_header or keys >= {"sum", "type", "n", "first"} or keys >= {"type", "id", "new"}

    def glance(self, line: bytes) -> Glance | None:
        if glance := session_and_start(line):
            return glance
        if found := format_1.CALL_START.match(line):
            return self._format_1_header.session, float(found[1]) if found[1] else None
        return None

    def feed(self, number: int | None, line: bytes) -> None:
        if not self._has_begun:
            self._has_begun = True
            if self.file.skips_lines and self.glance(line):  # The header is lost, and this line will have its turn.
                return
        try:
            record = record_in(line) if self._pool or line.startswith(LINE_START) else None
        except ValueError:
            check_format(self.file.source, as_dict(loads(line)).get("format"), FORMAT)
            raise
        if record is None:
            self._feed_unchecked(number, line)
        elif isinstance(record, Header):
            check_format(self.file.source, record.format, FORMAT)
            self._start_file()
            self._next_n = 0
        else:
            if record.n != self._next_n:
                self._note_missing_lines(number, record.n)
            self._next_n = record.n + 1
            pool = self._pool or self._start_file()
            if record.new or record.spare:
                pool.take(record)
            if isinstance(record, RequestRecord):
                self._take_request(pool, record, number)
            else:
                self._take_reply(pool, record, number)

    def unfinished(self, number: int) -> None:
        """A write in progress, or one that a crash cut short before the call returned."""

    def finish(self) -> None:
        for uid, request in self._waiting.items():
            self._emit(uid, request, None, Outcome(error=NO_REPLY))
        self._waiting.clear()

    def _start_file(self) -> FilePool:
        """Files that were joined into one each number their pieces from 0."""
        skipped = SkippedLines(self.file.source) if self.file.skips_lines else None
        self._pool = FilePool(self.file.intake.interned, skipped)
        return self._pool

    def _note_missing_lines(self, number: int | None, n: int) -> None:
        if self._next_n is not None and n > self._next_n and not self.file.skips_lines:
            missing = counted(n - self._next_n, "line is", "lines are")
            self.file.problem(number, f"{missing} missing before this one", skipped=False)

    def _take_request(self, pool: FilePool, record: RequestRecord, number: int | None) -> None:
        body, sender = pool.body(record.body), pool.piece(record.sender)
        if sender is LOST or (body.damaged and pool.piece(record.body.frame) is LOST):
            # Any guess at its model or headers would show as a change.
            self.file.problem(number, "its settings were lost with an earlier line")
        else:
            self._waiting[record.id] = _Request(
                record.session, record.ts, _sender(sender), body, record.visible, number
            )

    def _take_reply(self, pool: FilePool, record: ReplyRecord, number: int | None) -> None:
        if record.lost:
            self.file.problem(number, _in_words(record.lost), skipped=False)
        body = record.body
        reply = Body(body.encode()) if isinstance(body, str) else None if body is None else pool.body(body)
        if request := self._waiting.pop(record.id, None):
            self._emit(record.id, request, reply, record.outcome)

    def _feed_unchecked(self, number: int | None, line: bytes) -> None:
        """A line that matches no checksum of its own: it is damaged, or in format 1."""
        if not line.endswith(b"\n") and record_in(line[:-1]):  # It would pass for an unfinished line.
            self.file.problem(number, "its line end is damaged", skipped=False)
            self.feed(number, line[:-1])
            return
        self._next_n = None
        if line.startswith(LINE_START):
            raise ValueError(_MISMATCH)
        try:
            record = format_1.record_in(line)
        except ValueError:
            fields = as_dict(parse_or_none(line))
            check_format(self.file.source, fields.get("format"), FORMAT)
            if "sum" in fields:
                raise ValueError(f"another program has rewritten it, so {_MISMATCH}") from None
            raise
        self._take_format_1(record, number)

    def _take_format_1(self, record: format_1.Record, number: int | None) -> None:
        if isinstance(record, format_1.Header):
            check_format(self.file.source, record.format, FORMAT)
            self._format_1_header = record
            return
        pool, header = self.file.pool, self._format_1_header
        record.new.add_to(pool)
        if isinstance(record, format_1.RequestRecord):
            sender = Sender(_envelope(pool.piece(record.envelope)), header.origin)
            started = self.file.time(number, "ts", record.ts)
            body = pool.body(record.body)
            self._waiting[record.id] = _Request(header.session, started, sender, body, record.visible, number)
            return
        reply = pool.body(record.body) if record.body else None
        if request := self._waiting.pop(record.id, None):
            self._emit(record.id, request, reply, record.outcome)

    def _emit(self, uid: str, request: _Request, reply: Body | None, outcome: Outcome) -> None:
        self.file.add(
            request=request.body,
            reply=reply,
            envelope=request.sender.envelope,
            outcome=outcome,
            session=request.session,
            started=request.started,
            line=request.line,
            uid=uid,
            origin=request.sender.origin,
            visible=request.visible,
            recorded=True,
        )


def check_format(source: str, version: Json, newest: int) -> None:
    if (as_count(version) or 0) > newest:
        raise NewerFormatError(
            f"{source} is in format {version}, and this release reads up to format {newest}. Upgrade cache-replay."
        )


def _in_words(gap: Gap) -> str:
    since, until = (time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(each)) for each in (gap.since, gap.until))
    when = f"at {since}" if since == until else f"from {since} to {until}"
    return f"{counted(gap.calls, 'call')} could not be recorded, {when} UTC"


@lru_cache(maxsize=1024)
def _sender(piece: bytes) -> Sender:
    return msgspec.convert(loads(piece), Sender)


@lru_cache(maxsize=256)
def _envelope(piece: bytes) -> Envelope:
    try:
        return msgspec.convert(loads(piece), Envelope)
    except ValueError:
        return Envelope()
