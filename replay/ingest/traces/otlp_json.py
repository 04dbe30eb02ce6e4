"""OTLP's JSON encoding. Only the fields named here are decoded."""

import json
from collections.abc import Iterator
from functools import lru_cache

from msgspec import DecodeError, Raw, Struct, ValidationError
from msgspec.json import Decoder

from replay.ingest.readers.values import integer
from replay.ingest.traces import events
from replay.ingest.traces.spans import Span, hex_id
from replay.model.jsontext import Json, JsonObject, as_text

_Number = int | float | str | None
_DETAILS = "gen_ai.client.inference.operation.details"
_ERROR_CODES = (2, "2", "STATUS_CODE_ERROR")


class _Message(Struct, rename="camel", gc=False):
    pass


class _Array(_Message):
    values: list[Raw] | None = None


class _Map(_Message):
    values: list["_Attribute"] | None = None


class _Value(_Message):
    string_value: str | None = None
    int_value: _Number = None
    double_value: _Number = None
    bool_value: bool | str | None = None
    bytes_value: str | None = None
    array_value: _Array | None = None
    kvlist_value: _Map | None = None

    def plain(self) -> Json:
        if self.string_value is not None:
            return self.string_value
        if self.array_value:
            return [_item(bytes(text)) for text in self.array_value.values or ()]
        if self.kvlist_value:
            return _plain(self.kvlist_value.values)
        if type(self.int_value) is str and self.int_value.removeprefix("-").isdecimal():
            return int(self.int_value[:20])
        others = (self.int_value, self.double_value, self.bool_value, self.bytes_value)
        return next((value for value in others if value is not None), None)


class _Attribute(_Message):
    key: str = ""
    value: _Value | None = None


class _Attributed(_Message):
    """A resource, a scope or an event."""

    name: str | None = None
    attributes: list[_Attribute] | None = None
    dropped_attributes_count: _Number = None


class _Status(_Message):
    code: _Number = None
    message: str | None = None


class _Span(_Attributed):
    trace_id: str | None = None
    span_id: str | None = None
    parent_span_id: str | None = None
    start_time_unix_nano: _Number = None
    end_time_unix_nano: _Number = None
    events: list[_Attributed] | None = None
    dropped_events_count: _Number = None
    status: _Status | None = None


class _LogRecord(_Attributed):
    trace_id: str | None = None
    span_id: str | None = None
    event_name: str | None = None
    time_unix_nano: _Number = None
    observed_time_unix_nano: _Number = None
    body: _Value | None = None


class _Scoped(_Message):
    scope: _Attributed | None = None
    spans: list[_Span] | None = None
    log_records: list[_LogRecord] | None = None


class _OfResource(_Message):
    resource: _Attributed | None = None
    scope_spans: list[_Scoped] | None = None
    scope_logs: list[_Scoped] | None = None


class _Batch(_Message):
    resource_spans: list[_OfResource] | None = None
    resource_logs: list[_OfResource] | None = None
    resource_metrics: Raw = Raw()
    batches: list[_OfResource] | None = None
    """Grafana Tempo's name for `resourceSpans`."""


class MessageEvent(Struct):
    span: tuple[str, str]
    time: float
    name: str
    message: JsonObject


_batch, _value = Decoder(_Batch).decode, Decoder(_Value).decode


def contents(line: bytes) -> Iterator[Span | MessageEvent]:
    """Raises ValueError."""
    batch = _decoded(line)
    if batch == _Batch():
        raise ValueError("it is not a batch of OTLP spans or logs")
    for group in (*(batch.resource_spans or batch.batches or ()), *(batch.resource_logs or ())):
        resource = _plain(group.resource.attributes) if group.resource else {}
        for scoped in (*(group.scope_spans or ()), *(group.scope_logs or ())):
            scope = scoped.scope.name if scoped.scope else ""
            yield from (_span(span, scope or "", resource) for span in scoped.spans or ())
            yield from filter(None, (_event(record, scope or "", resource) for record in scoped.log_records or ()))


def _decoded(line: bytes) -> _Batch:
    try:
        return _batch(line)
    except ValidationError as error:
        raise ValueError(f"it is not OTLP: {error}") from None
    except (DecodeError, UnicodeDecodeError):
        # msgspec refuses NaN, and a text that was cut in the middle of a character.
        lenient = json.loads(line.decode(errors="replace"), parse_constant=str)
        return _batch(json.dumps(lenient, ensure_ascii=False).encode(errors="replace"))


def _plain(attributes: list[_Attribute] | None) -> JsonObject:
    return {each.key: each.value.string_value or each.value.plain() for each in attributes or () if each.value}


@lru_cache(maxsize=4096)
def _item(text: bytes) -> Json:
    """Each call's list of messages repeats the last one's."""
    return None if text == b"null" else _value(text).plain()


def _span(span: _Span, scope: str, resource: JsonObject) -> Span:
    attributes, messages, failure = _plain(span.attributes), [], ""
    for event in span.events or ():
        name = event.name or ""
        if name in (_DETAILS, "gen_ai.content.prompt", "gen_ai.content.completion"):
            attributes = _plain(event.attributes) | attributes
        elif name == "exception":
            failure = as_text(_plain(event.attributes).get("exception.message"))
        elif events.is_message(name):
            messages.append((name, events.message_in(name, _plain(event.attributes))))
    status = span.status or _Status()
    return Span(
        trace=hex_id(span.trace_id or ""),
        id=hex_id(span.span_id or ""),
        parent=hex_id(span.parent_span_id or ""),
        name=span.name or "",
        scope=scope,
        attributes=events.as_attributes(messages) | attributes if messages else attributes,
        resource=resource,
        started=_seconds(span.start_time_unix_nano),
        ended=_seconds(span.end_time_unix_nano),
        error=(status.message or failure or "the call failed") if status.code in _ERROR_CODES else "",
        has_dropped=bool(integer(span.dropped_attributes_count) or (messages and integer(span.dropped_events_count))),
    )


def _event(record: _LogRecord, scope: str, resource: JsonObject) -> Span | MessageEvent | None:
    """An event with the details of a call is taken as a span inside the one that was open."""
    attributes = _plain(record.attributes)
    name = record.event_name or as_text(attributes.get("event.name"))
    trace, span = hex_id(record.trace_id or ""), hex_id(record.span_id or "")
    time = _seconds(record.time_unix_nano) or _seconds(record.observed_time_unix_nano)
    if name == _DETAILS:
        body = record.body.plain() if record.body else None
        attributes = (body if type(body) is dict else {}) | attributes
        return Span(
            trace=trace,
            id="",
            parent=span,
            scope=scope,
            attributes=attributes,
            resource=resource,
            started=time,
            ended=time,
        )
    if events.is_message(name) and span:
        return MessageEvent(
            (trace, span), time or 0, name, events.message_in(name, record.body and record.body.plain())
        )
    return None


def _seconds(nanoseconds: _Number) -> float | None:
    try:
        seconds = float(nanoseconds or 0) / 1e9
    except (ValueError, OverflowError):
        raise ValueError(f"{nanoseconds!r:.40} is not a time in nanoseconds") from None
    return seconds if 0 < seconds < 2**34 else None
