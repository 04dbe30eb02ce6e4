"""The binary event streams of Bedrock."""

import binascii
import struct
import zlib
from collections.abc import Iterator

from replay.model.jsontext import JsonObject, as_dict, as_text, dumps, parse_or_none

_PRELUDE = struct.Struct(">III")
_FIXED_HEADER_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}


def is_aws_stream(data: bytes) -> bool:
    return len(data) >= _PRELUDE.size and zlib.crc32(data[:8]) == _PRELUDE.unpack_from(data)[2]


def aws_frame(event: JsonObject) -> bytes:
    """One event of Converse or, if it has a `type`, a model's own event as InvokeModel wraps it."""
    if "type" in event:
        event = {"chunk": {"bytes": binascii.b2a_base64(dumps(event), newline=False).decode()}}
    [(name, payload)] = event.items()
    fields = {b":event-type": name.encode(), b":content-type": b"application/json", b":message-type": b"event"}
    headers = b"".join(b"%c%b\7%b%b" % (len(key), key, len(text).to_bytes(2), text) for key, text in fields.items())
    content = headers + dumps(payload)
    frame = struct.pack(">II", len(content) + 16, len(headers))
    frame += zlib.crc32(frame).to_bytes(4) + content
    return frame + zlib.crc32(frame).to_bytes(4)


def aws_events(data: bytes) -> Iterator[JsonObject]:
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
