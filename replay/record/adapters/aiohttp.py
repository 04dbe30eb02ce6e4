"""aiohttp, which google-genai's async client picks whenever it is installed."""

from collections.abc import Awaitable
from types import ModuleType
from typing import Any

from replay.providers.registry import dialect_at
from replay.record.adapters.common import Request, Tee, begin_recording, sending
from replay.record.adapters.patching import Patcher
from replay.record.recorder import CLOSED_EARLY, Recording

_READS = ("read", "readany", "readline", "readuntil", "readexactly", "readchunk")
_ITERATORS = ("iter_any", "iter_chunked", "iter_chunks")


def adapt(aiohttp: ModuleType, patcher: Patcher) -> None:
    real_request = aiohttp.ClientSession._request  # Private, but `post` and `request` share no public method.

    @patcher.replaces(aiohttp.ClientSession, "_request")
    async def request(session: Any, method: Any, str_or_url: Any, **options: Any) -> Any:
        if (recording := begin_recording(_read_request, session, method, str_or_url, options)) is None:
            return await real_request(session, method, str_or_url, **options)
        with sending(recording):
            try:
                response = await real_request(session, method, str_or_url, **options)
            except aiohttp.ClientResponseError as refusal:  # With `raise_for_status`.
                recording.reply_began(refusal.status, _pairs(refusal.headers), encoded=False)
                raise
        await _record_reply(recording, session, response, options)
        return response


def _read_request(session: Any, method: Any, str_or_url: Any, options: dict[str, Any]) -> Request | None:
    try:
        if str(method).upper() != "POST" or dialect_at(url := str(session._build_url(str_or_url))) is None:
            return None
        body = options.get("data") if options.get("json") is None else session.json_serialize(options["json"])
        headers = {name.lower(): value for name, value in (*session.headers.items(), *_pairs(options.get("headers")))}
        body = body.encode() if isinstance(body, str) else body
    except Exception:  # aiohttp is about to refuse the same arguments.
        return None
    return (url, headers.items(), body) if isinstance(body, bytes) else None


def _pairs(headers: Any) -> Any:
    return headers.items() if hasattr(headers, "items") else headers if isinstance(headers, (list, tuple)) else ()


async def _record_reply(recording: Recording, session: Any, response: Any, options: dict[str, Any]) -> None:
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


class _Tee(Tee):
    """Stands in for a response's `content`."""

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
        """aiohttp calls this when the response is closed."""
        self._recording.end("" if self._stream.at_eof() else CLOSED_EARLY)
        self._stream.set_exception(*args, **kwargs)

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
