"""claude-tap traces: one record a line, or its compact export, which holds each long value once."""

from replay.errors import ReplayError
from replay.ingest.intake import FileIntake
from replay.ingest.readers.base import DocumentReader, LineReader
from replay.ingest.readers.exchange import LoggedExchange
from replay.ingest.readers.values import amount, lowered
from replay.model.jsontext import Json, as_dict, as_list, as_text, dig, dumps, loads
from replay.model.limits import MAX_LINE_BYTES
from replay.providers.common.streams import assemble_events

_TRACE, _RECORD, _BLOB = "__claude_tap_compact_trace__", "__claude_tap_compact_record__", "__claude_tap_blob_ref__"


class ClaudeTapReader(LineReader):
    title = "claude-tap traces"
    reads_sessions_apart = True

    @staticmethod
    def recognises(record: Json) -> bool:
        return "path" in as_dict(dig(record, "request")) and ("turn" in record or "upstream_base_url" in record)

    def feed(self, number: int | None, line: bytes) -> None:
        _add(self.file, number, loads(line))


class CompactTapReader(DocumentReader):
    title = ClaudeTapReader.title

    @staticmethod
    def recognises(document: Json) -> bool:
        return _TRACE in as_dict(document)

    def read(self, document: Json) -> None:
        if amount(version := dig(document[_TRACE], "version")) != 1:
            raise ReplayError(f"{self.file.source} is a claude-tap export of version {version!r:.20}; replay reads 1.")
        blobs = as_dict(document.get("blobs")).items()
        self._blobs = {name: (blob["payload"], len(dumps(blob))) for name, blob in blobs if "payload" in as_dict(blob)}
        self.each(as_list(document.get("records")), self._record)

    def _record(self, record: Json) -> None:
        self._size = 0
        _add(self.file, None, self._filled(record.get("record")) if _RECORD in as_dict(record) else record)

    def _filled(self, value: Json) -> Json:
        if type(value) is list:
            return list(map(self._filled, value))
        if type(value) is not dict:
            return value
        if _BLOB not in value:
            return dict(zip(value, map(self._filled, value.values()), strict=True))
        if (blob := self._blobs.get(as_text(dig(value[_BLOB], "hash")))) is None:
            raise ValueError("it refers to a blob that is not in the file")
        self._size += blob[1]
        if self._size > MAX_LINE_BYTES:
            raise ValueError(f"its blobs add up to more than {MAX_LINE_BYTES >> 20} MB")
        return blob[0]


def _add(file: FileIntake, line: int | None, record: Json) -> None:
    request, response = as_dict(dig(record, "request")), as_dict(dig(record, "response"))
    events = [as_dict(dig(event, "data")) for event in as_list(response.get("sse_events"))]
    exchange = LoggedExchange(
        url=_url(record),
        method=request.get("method"),
        request_headers=request.get("headers"),
        request=request.get("body"),
        status=response.get("status"),
        reply_headers=response.get("headers"),
        reply=assemble_events(events) or response.get("body"),
        error=as_text(response.get("error")),
    )
    ended = file.time(line, "timestamp", dig(record, "timestamp"))
    if as_text(exchange.method).upper() == "WEBSOCKET":
        # Here `duration_ms` counts from when the socket opened, not from this call's start.
        exchange.method = "POST" if exchange.request else "GET"
        exchange.status = 200 if exchange.status == 101 else exchange.status
        exchange.started = file.time(line, "created_at", dig(response, "body.created_at")) or ended
    else:
        exchange.duration_ms = amount(dig(record, "duration_ms"))
        exchange.started = ended and max(ended - (exchange.duration_ms or 0) / 1000, 0)
    exchange.add_to(file, line)


def _url(record: Json) -> str:
    path = as_text(dig(record, "request.path")).strip()
    if not path or "://" in path.partition("?")[0]:
        return path
    host = lowered(dig(record, "request.headers")).get("host", "")
    base = as_text(record.get("upstream_base_url")).rstrip("/") or (host and f"https://{host}")
    return (base.removesuffix("/v1") if path.startswith("/v1/") else base) + path
