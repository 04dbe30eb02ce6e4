"""boto3's Bedrock client. Its HTTP session is wrapped, since that sees each attempt as it was signed."""

from collections.abc import Iterator
from functools import cache
from types import ModuleType
from typing import Any

from replay.providers.common.aws_events import aws_events
from replay.providers.common.headers import header_pairs
from replay.providers.registry import dialect_at
from replay.record.adapters.common import Request, begin_recording, sending
from replay.record.adapters.patching import Patcher
from replay.record.recorder import CLOSED_EARLY, Recording, never_raises


def adapt(httpsession: ModuleType, patcher: Patcher) -> None:
    real_send = httpsession.URLLib3Session.send

    @patcher.replaces(httpsession.URLLib3Session, "send")
    def send(session: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        if (recording := begin_recording(_read_request, request)) is None:
            return real_send(session, request, *args, **kwargs)
        with sending(recording):
            response = real_send(session, request, *args, **kwargs)
        _record_reply(recording, request, response)
        return response


def _read_request(request: Any) -> Request | None:
    if request.method != "POST" or dialect_at(request.url) is None:
        return None
    return request.url, header_pairs(list(request.headers.items())), _content(request.body)


def _content(body: Any) -> bytes:
    if hasattr(body, "read"):  # invoke_model takes a file. botocore reads and rewinds it too, to sign it.
        file, start = body, body.tell()
        try:
            body = file.read()
        finally:
            file.seek(start)
    return body.encode() if isinstance(body, str) else bytes(body or b"")


@never_raises
def _record_reply(recording: Recording, request: Any, response: Any) -> None:
    recording.reply_began(response.status_code, response.headers.items())
    if request.stream_output:
        # The program gets urllib3's own response, with all its ways to read. So we change its class, and use no Tee.
        response.raw._replay_recording = recording
        response.raw.__class__ = _recorded(response.raw.__class__)
    else:
        recording.chunk(response.content)
        recording.end()


@cache
def _recorded(base: Any) -> type:
    class RecordedResponse(base):  # type: ignore[misc]
        _replay_reading = False

        def read(self, *args: Any, **kwargs: Any) -> bytes:
            return _read(self, super().read, *args, **kwargs)

        def read1(self, *args: Any, **kwargs: Any) -> bytes:
            return _read(self, super().read1, *args, **kwargs)

        def read_chunked(self, *args: Any, **kwargs: Any) -> Iterator[bytes]:
            chunks = super().read_chunked(*args, **kwargs)
            while chunk := _read(self, next, chunks, b""):
                yield chunk

        def close(self) -> None:
            if not self._replay_reading:  # urllib3 closes a broken reply itself, and then raises the real cause.
                self._replay_recording.end(CLOSED_EARLY)
            super().close()

        def __del__(self) -> None:
            self._replay_recording.abandon()
            super().close()

    return RecordedResponse


def _read(raw: Any, read: Any, *args: Any, **kwargs: Any) -> bytes:
    recording: Recording = raw._replay_recording
    raw._replay_reading = True
    try:
        data: bytes = read(*args, **kwargs)
    except BaseException as error:
        recording.fail(error)
        raise
    finally:
        raw._replay_reading = False
    _record_chunk(recording, raw, data)
    return data


@never_raises
def _record_chunk(recording: Recording, raw: Any, data: bytes) -> None:
    recording.chunk(data)
    if raw.isclosed():
        recording.end("the connection closed before the reply's end" if raw.length_remaining else "")
    elif any("metadata" in event or event.get("type") == "message_stop" for event in aws_events(data)):
        recording.end()  # Programs often stop reading at the last event.
