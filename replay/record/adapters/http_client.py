"""http.client, and so requests, urllib3 and urllib."""

import io
from contextlib import suppress
from types import ModuleType
from typing import Any

from replay.providers.registry import dialect_at
from replay.record.adapters.common import Request, Tee, begin_recording, current_recorder
from replay.record.adapters.patching import Patcher
from replay.record.recorder import Recording

_SENT = "_replay_sent"  # The attribute of a connection that collects the bytes of its request.


def adapt(client: ModuleType, patcher: Patcher) -> None:
    """The bytes are copied at the socket, since each library above has its own ways to write and to read."""
    connection = client.HTTPConnection
    real_putrequest, real_send, real_getresponse = connection.putrequest, connection.send, connection.getresponse

    @patcher.replaces(connection, "putrequest")
    def putrequest(link: Any, method: str, url: str, *args: Any, **kwargs: Any) -> Any:
        setattr(link, _SENT, [] if method == "POST" and current_recorder() and dialect_at(url) else None)
        return real_putrequest(link, method, url, *args, **kwargs)

    @patcher.replaces(connection, "send")
    def send(link: Any, data: Any) -> None:
        real_send(link, data)
        sent = getattr(link, _SENT, None) if isinstance(data, (bytes, bytearray, memoryview)) else None
        if sent is not None and (sent or data[:5] == b"POST "):  # A tunnel may be opened first.
            sent.append(bytes(data))

    @patcher.replaces(connection, "getresponse")
    def getresponse(link: Any) -> Any:
        sent = vars(link).pop(_SENT, None)
        if not sent or (recording := begin_recording(_read_request, client, link, sent)) is None:
            return real_getresponse(link)
        try:
            response = real_getresponse(link)
        except BaseException as error:
            recording.fail(error)
            raise
        recording.reply_began(response.status, response.getheaders())
        if response.fp is None or response.length == 0:
            recording.end()
        else:
            response.fp = _Tee(response.fp, recording, _Framing(response.chunked, response.length))
        return response


def _read_request(client: ModuleType, link: Any, sent: list[bytes]) -> Request:
    wire = io.BytesIO(b"".join(sent))
    url, headers = wire.readline().split()[1].decode("latin-1"), client.parse_headers(wire)
    if url.startswith("/"):
        url = f"{'https' if link.default_port == client.HTTPS_PORT else 'http'}://{headers['host']}{url}"
    return url, headers.items(), _Framing("transfer-encoding" in headers, None).content(wire.read())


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


class _Tee(Tee):
    """Stands in for the file from which a response reads its socket."""

    def __init__(self, file: Any, recording: Recording, framing: _Framing) -> None:
        super().__init__(file, recording)
        self._framing = framing

    def __getattr__(self, name: str) -> Any:
        found = super().__getattr__(name)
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
        self._recording.abandon()  # Not `end`: the garbage collector closes responses too.
        self._stream.close()
