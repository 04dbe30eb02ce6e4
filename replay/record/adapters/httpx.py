"""httpx and httpx2. `send` is wrapped, not the transport, so that custom transports are seen too."""

from collections.abc import AsyncIterator, Iterator
from functools import wraps
from types import ModuleType
from typing import Any

from replay.record.active import current_recorder, sending
from replay.record.adapters.patching import Patcher
from replay.record.recorder import CLOSED_EARLY, Recording


def adapt(httpx: ModuleType, patcher: Patcher) -> None:
    # The library checks a stream against its own base classes.
    sync_tee = type("RecordedStream", (_SyncTee, httpx.SyncByteStream), {})
    async_tee = type("AsyncRecordedStream", (_AsyncTee, httpx.AsyncByteStream), {})

    def wrap_sync(original: Any) -> Any:
        @wraps(original)
        def send(client: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
            if (recording := _begin(request)) is None:
                return original(client, request, *args, **kwargs)
            with sending(recording):
                response = original(client, request, *args, **kwargs)
            return _watched(response, recording, sync_tee)

        return send

    def wrap_async(original: Any) -> Any:
        @wraps(original)
        async def send(client: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
            if (recording := _begin(request)) is None:
                return await original(client, request, *args, **kwargs)
            with sending(recording):
                response = await original(client, request, *args, **kwargs)
            return _watched(response, recording, async_tee)

        return send

    patcher.wrap(httpx.Client, "send", wrap_sync)
    patcher.wrap(httpx.AsyncClient, "send", wrap_async)


def _begin(request: Any) -> Recording | None:
    recorder = current_recorder()
    if recorder is None or getattr(request, "method", "") != "POST":
        return None
    try:
        url, headers, body = str(request.url), request.headers.multi_items(), request.content
    except Exception:  # An upload from a generator, which only the transport may read.
        return None
    return recorder.begin(url, headers, body)


def _watched(response: Any, recording: Recording, tee: type) -> Any:
    try:
        whole = response.is_stream_consumed or response.is_closed
        recording.reply_began(response.status_code, response.headers.multi_items(), encoded=not whole)
        if whole:
            recording.chunk(response.content)
            recording.end()
        else:
            response.stream = tee(response.stream, recording)
    except Exception as error:
        recording.warn(error)
    return response


class _Tee:
    def __init__(self, stream: Any, recording: Recording) -> None:
        self._stream = stream
        self._recording = recording

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_stream"), name)

    def __del__(self) -> None:
        self._recording.abandon()


class _SyncTee(_Tee):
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


class _AsyncTee(_Tee):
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
