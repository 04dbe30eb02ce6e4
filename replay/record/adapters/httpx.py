"""httpx and httpx2. `send` is wrapped, not the transport, so that custom transports are seen too."""

from collections.abc import AsyncIterator, Iterator
from types import ModuleType
from typing import Any

from replay.record.adapters.common import Request, Tee, begin_recording, sending
from replay.record.adapters.patching import Patcher
from replay.record.recorder import CLOSED_EARLY, Recording, never_raises


def adapt(httpx: ModuleType, patcher: Patcher) -> None:
    # The library checks a stream against its own base classes.
    sync_tee = type("RecordedStream", (_SyncTee, httpx.SyncByteStream), {})
    async_tee = type("AsyncRecordedStream", (_AsyncTee, httpx.AsyncByteStream), {})
    real_send, real_async_send = httpx.Client.send, httpx.AsyncClient.send

    @patcher.replaces(httpx.Client, "send")
    def send(client: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        if (recording := begin_recording(_read_request, request)) is None:
            return real_send(client, request, *args, **kwargs)
        with sending(recording):
            response = real_send(client, request, *args, **kwargs)
        _record_reply(recording, response, sync_tee)
        return response

    @patcher.replaces(httpx.AsyncClient, "send")
    async def async_send(client: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        if (recording := begin_recording(_read_request, request)) is None:
            return await real_async_send(client, request, *args, **kwargs)
        with sending(recording):
            response = await real_async_send(client, request, *args, **kwargs)
        _record_reply(recording, response, async_tee)
        return response


def _read_request(request: Any) -> Request | None:
    try:
        return (str(request.url), request.headers.multi_items(), request.content) if request.method == "POST" else None
    except Exception:  # An upload from a generator, which only the transport may read.
        return None


@never_raises
def _record_reply(recording: Recording, response: Any, tee: type) -> None:
    is_read = response.is_stream_consumed or response.is_closed
    recording.reply_began(response.status_code, response.headers.multi_items(), encoded=not is_read)
    if is_read:
        recording.chunk(response.content)
        recording.end()
    else:
        response.stream = tee(response.stream, recording)


class _SyncTee(Tee):
    def __iter__(self) -> Iterator[bytes]:
        try:
            for chunk in self._stream:
                self._recording.chunk(chunk)
                yield chunk
        except GeneratorExit:
            raise
        except BaseException as error:
            self._recording.fail(error)
            raise
        self._recording.end()

    def close(self) -> None:
        self._recording.end(CLOSED_EARLY)
        self._stream.close()


class _AsyncTee(Tee):
    async def __aiter__(self) -> AsyncIterator[bytes]:
        chunks = aiter(self._stream)
        try:
            async for chunk in chunks:
                self._recording.chunk(chunk)
                yield chunk
        except GeneratorExit:
            raise
        except BaseException as error:
            self._recording.fail(error)
            raise
        finally:
            if close := getattr(chunks, "aclose", None):
                await close()
        self._recording.end()

    async def aclose(self) -> None:
        self._recording.end(CLOSED_EARLY)
        await self._stream.aclose()
