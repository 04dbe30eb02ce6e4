"""http.client, and so requests, urllib3 and urllib."""

import io
from contextlib import suppress
from functools import wraps
from types import ModuleType
from typing import Any

from replay.providers.registry import dialect_at
from replay.record.active import current_recorder
from replay.record.adapters.patching import Patcher
from replay.record.recorder import Recording

_SENT = "_replay_sent"


def adapt(client: ModuleType, patcher: Patcher) -> None:
    """The bytes are copied at the socket, since each library above has its own ways to write and to read."""

    def wrap_putrequest(original: Any) -> Any:
        @wraps(original)
        def putrequest(link: Any, method: str, url: str, *args: Any, **kwargs: Any) -> Any:
            setattr(link, _SENT, [] if method == "POST" and current_recorder() and dialect_at(url) else None)
            return original(link, method, url, *args, **kwargs)

        return putrequest

    def wrap_send(original: Any) -> Any:
        @wraps(original)
        def send(link: Any, data: Any) -> None:
            original(link, data)
            sent = getattr(link, _SENT, None) if isinstance(data, (bytes, bytearray, memoryview)) else None
            if sent is not None and (sent or data[:5] == b"POST "):  # A tunnel may be opened first.
                sent.append(bytes(data))

        return send

    def wrap_getresponse(original: Any) -> Any:
        @wraps(original)
        def getresponse(link: Any) -> Any:
            if (recording := _begin(client, link)) is None:
                return original(link)
            try:
                response = original(link)
            except BaseException as error:
                recording.fail(error)
                raise
            recording.reply_began(response.status, response.getheaders())
            if response.fp is None or response.length == 0:
                recording.end()
            else:
                response.fp = _Tee(response.fp, recording, _Framing(response.chunked, response.length))
            return response

        return getresponse

    patcher.wrap(client.HTTPConnection, "putrequest", wrap_putrequest)
    patcher.wrap(client.HTTPConnection, "send", wrap_send)
    patcher.wrap(client.HTTPConnection, "getresponse", wrap_getresponse)


def _begin(client: ModuleType, link: Any) -> Recording | None:
    if not (sent := vars(link).pop(_SENT, None)) or (recorder := current_recorder()) is None:
        return None
    try:
        wire = io.BytesIO(b"".join(sent))
        url, headers = wire.readline().split()[1].decode("latin-1"), client.parse_headers(wire)
        if url.startswith("/"):
            url = f"{'https' if link.default_port == client.HTTPS_PORT else 'http'}://{headers['host']}{url}"
        body = _Framing("transfer-encoding" in headers, None).content(wire.read())
    except Exception as error:
        recorder.warn(error)
        return None
    return recorder.begin(url, headers.items(), body)


class _Framing:
    """Takes a body out of the bytes on the wire. With neither chunks nor a length, it ends with the connection."""

    def __init__(self, chunked: bool, length: int | None) -> None:
        self.ended = False
        self.ends_with_connection = not chunked and length is None
        self._chunked = chunked
        self._left = 0 if chunked else length or 0
        self._size_line = b""

    def content(self, data: bytes) -> bytes:
        if self.ends_with_connection:
            return data
        wire, parts = io.BytesIO(data), []
        while wire.tell() < len(data) and not self.ended:
            if self._left:
                parts.append(wire.read(self._left))
                self._left -= len(parts[-1])
                self.ended = not self._left and not self._chunked
                continue
            self._size_line += wire.readline()
            if self._size_line.endswith(b"\n"):
                size, self._size_line = self._size_line.partition(b";")[0].strip(), b""
                with suppress(ValueError):  # The empty line after a chunk.
                    self._left = max(int(size, 16), 0)
                    self.ended = not self._left
        return b"".join(parts)


class _Tee:
    """Stands in for the file from which a response reads its socket."""

    def __init__(self, file: Any, recording: Recording, framing: _Framing) -> None:
        self._file = file
        self._recording = recording
        self._framing = framing

    def __getattr__(self, name: str) -> Any:
        found = getattr(object.__getattribute__(self, "_file"), name)
        if not name.startswith("read") or name == "readable":
            return found

        def read(*args: Any) -> Any:
            try:
                result = found(*args)
            except BaseException as error:
                self._recording.fail(error)
                raise
            self._recording.chunk(self._framing.content(bytes(args[0][:result]) if type(result) is int else result))
            is_last = not result or (name == "read" and not args)
            if self._framing.ended or (is_last and self._framing.ends_with_connection):
                self._recording.end()
            return result

        return read

    def close(self) -> None:
        self._recording.abandon()  # A response also closes as garbage, which is no moment to write.
        self._file.close()
