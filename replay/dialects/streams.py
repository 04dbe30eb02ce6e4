"""Streamed replies: server-sent events and AWS event streams, added up into one body."""

import binascii
import re
import struct
import zlib
from collections.abc import Iterator

from replay.dialects.jsontext import JsonObject, as_dict, as_list, as_text, dumps, parse_or_none
from replay.dialects.registry import DIALECTS

_PRELUDE = struct.Struct(">III")
_FIXED_HEADER_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}
_LAST_EVENT = (
    rb'(?m)^(?:data: ?\[DONE\]|(?:event: ?|data: ?\{\s*"type":\s*")'
    rb"(?:message_stop|response\.(?:completed|incomplete|failed)|interaction\.completed)\b)"
)


def assemble(data: bytes) -> bytes:
    """A reply as one JSON body. What is not a stream comes back as it is."""
    start = data[:64].lstrip()
    if start.startswith(b"{"):
        return data
    if start.startswith(b"["):
        events = [as_dict(event) for event in as_list(parse_or_none(data))]
    else:
        events = list(_aws_events(data) if is_aws_stream(data) else _sse_events(data))
    if not events:
        return data
    body = assemble_events(events)
    return dumps(body if body is not None else events[-1])


def assemble_events(events: list[JsonObject]) -> JsonObject | None:
    return next((body for dialect in DIALECTS if (body := dialect.assemble(events)) is not None), None)


def is_last_event(event: bytes) -> bool:
    """Whether this complete server-sent event ends its reply."""
    return re.search(_LAST_EVENT, event[:256]) is not None


def is_aws_stream(data: bytes) -> bool:
    return len(data) >= _PRELUDE.size and zlib.crc32(data[:8]) == _PRELUDE.unpack_from(data)[2]


def _sse_events(data: bytes) -> Iterator[JsonObject]:
    held: list[bytes] = []
    for line in [*data.splitlines(), b""]:
        if line.startswith(b"data:"):
            held.append(line[5:])
            # Some loggers drop the blank lines between events.
            if len(held) > 1 or (event := parse_or_none(held[0])) is None:
                continue
        elif line or not held:
            continue
        else:
            event = parse_or_none(b"\n".join(held))
        held.clear()
        if type(event) is dict:
            yield event


def _aws_events(data: bytes) -> Iterator[JsonObject]:
    """Events up to the first frame that is cut off or fails its checksum."""
    start = 0
    while start + _PRELUDE.size <= len(data):
        length, header_length, _ = _PRELUDE.unpack_from(data, start)
        frame = data[start : start + length]
        if len(frame) < max(length, 16) or zlib.crc32(frame[:-4]) != int.from_bytes(frame[-4:]):
            return
        start += length
        headers = _aws_headers(frame[12 : 12 + header_length])
        payload = as_dict(parse_or_none(frame[12 + header_length : -4]))
        name = headers.get(b":event-type", b"").decode(errors="replace")
        if headers.get(b":message-type", b"event") != b"event":
            yield {"type": "error", "error": payload or {"message": "stream error"}}
        elif name == "chunk":
            yield _native_event(payload)
        else:
            yield {name: payload}


def _native_event(chunk: JsonObject) -> JsonObject:
    try:
        return as_dict(parse_or_none(binascii.a2b_base64(as_text(chunk.get("bytes")))))
    except ValueError:
        return {}


def _aws_headers(data: bytes) -> dict[bytes, bytes]:
    headers, at = {}, 0
    while at < len(data) and (type_at := at + 1 + data[at]) < len(data):
        name, size, at = data[at + 1 : type_at], _FIXED_HEADER_SIZES.get(data[type_at]), type_at + 1
        if size is None:
            size, at = int.from_bytes(data[at : at + 2]), at + 2
        headers[name] = data[at : at + size]
        at += size
    return headers
