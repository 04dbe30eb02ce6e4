"""aiohttp, which google-genai's async client picks whenever it is installed."""

from collections.abc import Awaitable
from functools import wraps
from types import ModuleType
from typing import Any

from replay.providers.registry import dialect_at
from replay.record.active import current_recorder, sending
from replay.record.adapters.patching import Patcher
from replay.record.recorder import CLOSED_EARLY, Recording

_READS = ("read", "readany", "readline", "readuntil", "readexactly", "readchunk")
_ITERATORS = ("iter_any", "iter_chunked", "iter_chunks")


def adapt(aiohttp: ModuleType, patcher: Patcher) -> None:
    def wrap(original: Any) -> Any:
        @wraps(original)
        async def request(session: Any, method: Any, str_or_url: Any, **options: Any) -> Any:
            if (recording := _begin(session, method, str_or_url, options)) is None:
                return await original(session, method, str_or_url, **options)
            with sending(recording):
                try:
                    response = await original(session, method, str_or_url, **options)
                except aiohttp.ClientResponseError as refusal:  # With `raise_for_status`.
                    recording.reply_began(refusal.status, _pairs(refusal.headers), encoded=False)
                    raise
            await _watch(session, response, options, recording)
            return response

        return request

    # Private, but `post` and `request` both end here, and no public method does.
    patcher.wrap(aiohttp.ClientSession, "_request", wrap)


def _begin(session: Any, method: Any, place: Any, options: dict[str, Any]) -> Recording | None:
    recorder = current_recorder()
    if recorder is None or str(method).upper() != "POST":
        return None
    try:
        if dialect_at(url := str(session._build_url(place))) is None:
            return None
        body = options.get("data") if options.get("json") is None else session.json_serialize(options["json"])
        headers = {name.lower(): value for name, value in (*session.headers.items(), *_pairs(options.get("headers")))}
        body = body.encode() if isinstance(body, str) else body
    except Exception:  # aiohttp is about to refuse the same arguments.
        return None
    return recorder.begin(url, headers.items(), body) if isinstance(body, bytes) else None


def _pairs(headers: Any) -> Any:
    return headers.items() if hasattr(headers, "items") else headers if isinstance(headers, (list, tuple)) else ()


async def _watch(session: Any, response: Any, options: dict[str, Any], recording: Recording) -> None:
    try:
        decompressed = session.auto_decompress if options.get("auto_decompress") is None else options["auto_decompress"]
        recording.reply_began(response.status, response.headers.items(), encoded=not decompressed)
        if response.content.at_eof():  # It is empty, or a middleware has read it.
            recording.chunk(await response.read())
            recording.end()
        else:
            response.content = _Tee(response.content, recording)
    except Exception as error:
        recording.warn(error)


class _Tee:
    """Stands in for a response's `content`."""

    def __init__(self, stream: Any, recording: Recording) -> None:
        self._stream = stream
        self._recording = recording

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """So that `isinstance` still finds aiohttp's own reader."""
        return type(self._stream)

    def __getattr__(self, name: str) -> Any:
        stream = object.__getattribute__(self, "_stream")
        if name in _ITERATORS:  # Bound to the tee, they read through it.
            return getattr(type(stream), name).__get__(self)
        if name in _READS:
            return lambda *args, **kwargs: self._awaited(getattr(stream, name)(*args, **kwargs))
        return getattr(stream, name)

    def __aiter__(self) -> Any:
        return type(self._stream).__aiter__(self)

    def read_nowait(self, *args: Any, **kwargs: Any) -> Any:
        return self._copied(self._stream.read_nowait(*args, **kwargs))

    def set_exception(self, *args: Any, **kwargs: Any) -> None:
        """How a response tells its content that it is being closed."""
        self._recording.end("" if self._stream.at_eof() else CLOSED_EARLY)
        self._stream.set_exception(*args, **kwargs)

    def __del__(self) -> None:
        self._recording.abandon()

    async def _awaited(self, reading: Awaitable[Any]) -> Any:
        try:
            return self._copied(await reading)
        except BaseException as error:
            self._recording.fail(error)
            raise

    def _copied(self, result: Any) -> Any:
        self._recording.chunk(result[0] if isinstance(result, tuple) else result)
        if self._stream.at_eof():
            self._recording.end()
        return result
