"""The plain log: one JSON object a line, with the request's body under `request`."""

import re

from replay.dialects.body import Body
from replay.dialects.jsontext import Json, JsonObject, as_dict, as_text, dumps, loads, utf8
from replay.store.call import Envelope, Origin, Outcome
from replay.store.headers import header_pairs, kept_headers
from replay.store.readers.base import LineReader
from replay.store.times import parse_time

_REQUEST_KEY = re.compile(rb'"(?i:request)"\s*:\s*(?=\{)')
_TAKEN = "\0"  # Stands where the request was cut out, and proves that it was the top-level one.


class PlainReader(LineReader):
    title = "plain logs"

    @staticmethod
    def recognises(record: Json) -> bool:
        return "request" in _fields(record)

    def feed(self, number: int | None, line: bytes) -> None:
        fields, request = self._split(line)
        reply = fields.get("response")
        try:
            started = parse_time(fields.get("ts"))
        except ValueError as error:
            started = None
            self.file.problem(number, f"ts {error}; read without its time", skipped=False)
        status = _number(fields.get("status"))
        headers = kept_headers(header_pairs(fields.get("headers")))
        process = _number(fields.get("process"))
        self.file.add(
            request,
            self.file.reply(None if reply is None else _encoded(reply)),
            Envelope(as_text(fields.get("url")).strip(), headers, _name(fields, "agent"), _name(fields, "tenant")),
            Outcome(None if status is None else int(status), "", _number(fields.get("first_byte_ms"))),
            session=_name(fields, "session"),
            started=started,
            line=number,
            origin=Origin(_name(fields, "host"), None if process is None else int(process), _name(fields, "release")),
        )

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
        return fields, self.file.request(_encoded(fields["request"]))


def _fields(record: Json) -> JsonObject:
    return {key.strip().lower(): value for key, value in as_dict(record).items()}


def _encoded(body: Json) -> bytes:
    return utf8(body) if type(body) is str else dumps(body)


def _name(fields: JsonObject, key: str) -> str:
    value = fields.get(key)
    return "" if value is None else str(value)


def _number(value: Json) -> float | None:
    try:
        return float(value) if value is not None and 0 <= float(value) < 2**53 else None
    except (TypeError, ValueError, OverflowError):
        return None
