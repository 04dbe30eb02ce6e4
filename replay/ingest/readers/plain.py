"""The plain log: one JSON object a line, with the request's body under `request`."""

import re

import msgspec

from replay.ingest.readers.base import Glance, LineReader
from replay.ingest.readers.values import amount, encoded, integer, lowered
from replay.ingest.times import parse_time
from replay.model.body import Body
from replay.model.call import Envelope, Origin, Outcome
from replay.model.jsontext import Json, JsonObject, as_dict, as_text, dumps, loads, parse_or_none
from replay.providers.common.agent_headers import names_from
from replay.providers.common.headers import kept_headers

_REQUEST_KEY = re.compile(rb'"(?i:request)"\s*:\s*(?=\{)')
_HTTP_KEYS = frozenset({"method", "url", "uri", "body"})  # Other logs keep a whole HTTP request under `request`.
_FIELDS = {
    *("request", "response", "headers", "url", "status", "ts", "first_byte_ms"),
    *("session", "agent", "tenant", "host", "process", "release"),
}
_TAKEN = "\0"  # Stands where the request was cut out, and proves that it was the top-level one.
_top_level = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class PlainReader(LineReader):
    title = "plain logs"
    rank = 2  # Late, since many logs have a `request`.
    reads_sessions_apart = True

    @staticmethod
    def recognises(record: Json) -> bool:
        request = _fields(record).get("request")
        if type(request) is str:
            return request.lstrip().startswith("{")
        return type(request) is dict and _HTTP_KEYS.isdisjoint(request)

    def feed(self, number: int | None, line: bytes) -> None:
        fields, request = self._split(line)
        named, headers = _name(fields, "session"), lowered(fields["headers"]) if "headers" in fields else {}
        session, agent = names_from(headers, request.get) if headers or not named else ("", "")
        agent, url = _name(fields, "agent") or agent, as_text(fields.get("url")).strip()
        self.file.add(
            request=request,
            reply=self.file.reply(encoded(fields.get("response"))),
            envelope=Envelope(
                url=url, headers=headers and kept_headers(headers.items()), agent=agent, tenant=_name(fields, "tenant")
            ),
            outcome=Outcome(status=integer(fields.get("status")), first_byte_ms=amount(fields.get("first_byte_ms"))),
            session=named or session,
            started=self.file.time(number, "ts", fields.get("ts")),
            line=number,
            origin=Origin(_name(fields, "host"), integer(fields.get("process")), _name(fields, "release")),
        )

    def glance(self, line: bytes) -> Glance | None:
        """Most logs have the session and the time ahead of the request, which then need not be looked at."""
        try:
            if not (key := _REQUEST_KEY.search(line)):
                return None
            fields = _fields(parse_or_none(line[: key.end()] + b"0}"))
            if not (_name(fields, "session") and "ts" in fields):
                raw = _fields(_top_level(line))
                fields = {name: loads(bytes(raw[name])) for name in ("session", "ts", "headers") if name in raw}
            session = _name(fields, "session") or names_from(lowered(fields.get("headers")))[0]
            if not session and b"session" in line:  # The request may name it.
                return None
            return session or self.file.default_session, parse_time(fields.get("ts"))
        except (ValueError, RecursionError):
            return None

    def _split(self, line: bytes) -> tuple[JsonObject, Body]:
        """The request is split where it lies, so that its repeated history is never parsed."""
        if key := _REQUEST_KEY.search(line):
            try:
                split = self.file.splitter.split_object(line, key.end())
            except ValueError:
                pass
            else:
                request = self.file.body(split)
                try:
                    fields = _fields(loads(line[: key.end()] + dumps(_TAKEN) + line[split.end :]))
                except ValueError:
                    fields = {}  # Parsed whole below, for an error with the true position.
                if fields.get("request") == _TAKEN:
                    return fields, request
        fields = _fields(loads(line))
        if type(fields.get("request")) not in (dict, str):
            raise ValueError("it has no `request` with a body")
        return fields, self.file.request(encoded(fields["request"]))


def _fields(record: Json) -> JsonObject:
    fields = as_dict(record)
    return fields if fields.keys() <= _FIELDS else {key.strip().lower(): value for key, value in fields.items()}


def _name(fields: JsonObject, key: str) -> str:
    value = fields.get(key)
    return "" if value is None else str(value)
