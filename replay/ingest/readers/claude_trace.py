"""claude-trace logs: one HTTP exchange a line, in the order in which they ended."""

from replay.ingest.readers.base import NO_REPLY, LineReader
from replay.ingest.readers.exchange import LoggedExchange
from replay.ingest.readers.values import elapsed_ms
from replay.model.jsontext import Json, as_dict, as_text, dig, loads


class ClaudeTraceReader(LineReader):
    title = "claude-trace logs"
    reads_sessions_apart = True

    @staticmethod
    def recognises(record: Json) -> bool:
        request = as_dict(dig(record, "request"))
        return "url" in request and ("timestamp" in request or "logged_at" in record)

    def feed(self, number: int | None, line: bytes) -> None:
        record = loads(line)
        request, response = as_dict(dig(record, "request")), as_dict(dig(record, "response"))
        started = self.file.time(number, "request.timestamp", request.get("timestamp"))
        LoggedExchange(
            url=as_text(request.get("url")).strip(),
            method=request.get("method"),
            request_headers=request.get("headers"),
            request=request.get("body"),
            status=response.get("status_code"),
            reply_headers=response.get("headers"),
            reply=response.get("body") or response.get("body_raw"),
            error="" if response else NO_REPLY,
            started=started,
            first_byte_ms=elapsed_ms(started, self.file.time(number, "response.timestamp", response.get("timestamp"))),
        ).add_to(self.file, number)
