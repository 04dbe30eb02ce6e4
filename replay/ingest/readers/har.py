"""HTTP archives, as browsers, mitmproxy and Polly.JS write them."""

from collections import deque

from msgspec.structs import replace

from replay.ingest.readers.base import DocumentReader
from replay.ingest.readers.exchange import LoggedExchange
from replay.ingest.readers.values import amount, from_base64
from replay.model.jsontext import Json, JsonObject, as_dict, as_list, as_text, dig, parse_or_none
from replay.providers.responses import Responses

_LAST_FRAMES = (*Responses.last_events, "error")


class HarReader(DocumentReader):
    title = "HAR"
    rank = -1

    @staticmethod
    def recognises(document: Json) -> bool:
        return type(dig(document, "log.entries")) is list

    def read(self, document: Json) -> None:
        self.each(document["log"]["entries"], self._entry)

    def _entry(self, entry: Json) -> None:
        request, response = as_dict(dig(entry, "request")), as_dict(dig(entry, "response"))
        exchange = LoggedExchange(
            url=as_text(request.get("url")).strip(),
            method=request.get("method"),
            request_headers=request.get("headers"),
            reply_headers=response.get("headers"),
            started=self.file.time(None, "startedDateTime", dig(entry, "startedDateTime")),
        )
        if turns := self._socket_turns(exchange, as_list(dig(entry, "_webSocketMessages"))):
            for turn in turns:
                turn.add_to(self.file)
            return
        total, receiving = amount(dig(entry, "time")), amount(dig(entry, "timings.receive"))
        exchange.duration_ms = total
        exchange.first_byte_ms = None if total is None or receiving is None else amount(total - receiving)
        exchange.status = response.get("status")
        exchange.error = as_text(response.get("_error")) or ("no reply arrived" if exchange.status == 0 else "")
        exchange.request = _content(as_dict(request.get("postData")))
        exchange.reply = _content(as_dict(response.get("content")))
        exchange.add_to(self.file)

    def _socket_turns(self, opening: LoggedExchange, frames: list[Json]) -> list[LoggedExchange]:
        """The Responses API over a WebSocket, as Codex uses it."""
        turns: list[LoggedExchange] = []
        waiting: deque[LoggedExchange] = deque()
        for frame in frames:
            text = as_text(dig(frame, "data"))
            event = as_dict(parse_or_none(text))
            if event.get("type") == "response.create":
                started = self.file.time(None, "a frame's time", frame.get("time"))
                turns.append(replace(opening, method="POST", request=text, started=started))
                waiting.append(turns[-1])
            elif waiting and event.get("type") in _LAST_FRAMES:
                waiting.popleft().reply = event.get("response", event)
        return turns


def _content(content: JsonObject) -> Json:
    text = content.get("text")
    if as_text(content.get("encoding")).lower() != "base64" or type(text) is not str:
        return text
    chunks = as_list(parse_or_none(text)) if text.startswith("[") else [text]  # Polly.JS keeps the chunks apart.
    return b"".join(map(from_base64, chunks))
