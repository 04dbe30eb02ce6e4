"""Forwards requests to one upstream as they arrive, and records the calls among them."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress

import httpx2

from replay.model.limits import MAX_LINE_BYTES
from replay.providers.registry import dialect_at
from replay.record.proxy.asgi import ClientGoneError, Exchange, RawHeaders, RefusedError, text_headers
from replay.record.proxy.client_names import client_names
from replay.record.proxy.upstream import Upstream
from replay.record.recorder import CLOSED_EARLY, Recorder, Recording

_HOP_BY_HOP = frozenset(
    {
        *(b"connection", b"keep-alive", b"te", b"trailer", b"transfer-encoding", b"upgrade", b"expect", b"host"),
        *(b"proxy-authenticate", b"proxy-authorization", b"proxy-connection"),
    }
)
_TIMEOUTS = {"connect": 30.0}  # How long to wait for a reply is the client's choice.


async def forward(exchange: Exchange, upstream: Upstream, recorder: Recorder) -> None:
    await _Relay(exchange, upstream, recorder).run()


class _Relay(httpx2.AsyncByteStream):
    """Passes one request on, and its reply back. Iterating it gives httpx2 the request's body as that arrives."""

    def __init__(self, exchange: Exchange, upstream: Upstream, recorder: Recorder) -> None:
        self._exchange = exchange
        self._upstream = upstream
        self._recorder = recorder
        self._url = upstream.url_for(exchange.target)
        self._body_copy: list[bytes] | None = [] if exchange.method == "POST" and dialect_at(self._url) else None
        self._size = 0
        self._recording: Recording | None = None
        self._uploaded = asyncio.Event()

    async def run(self) -> None:
        relay = asyncio.create_task(self._relay())
        watch = asyncio.create_task(self._until_client_leaves())
        try:
            await asyncio.wait((relay, watch), return_when=asyncio.FIRST_COMPLETED)
            if relay.done():
                relay.result()
        except asyncio.CancelledError:
            self._end("the proxy was stopped")
            raise
        finally:
            self._end(CLOSED_EARLY)
            relay.cancel()
            watch.cancel()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while not self._exchange.body_ended:
            yield await self._read()
        self._begin()  # Now, so that the upstream is already at work while we write.

    async def _read(self) -> bytes:
        part = await self._exchange.read()
        self._size += len(part)
        if self._body_copy is not None and self._size > MAX_LINE_BYTES:
            self._recorder.warn(ValueError(f"a request is larger than {MAX_LINE_BYTES >> 20} MB"))
            self._body_copy = None
        if self._body_copy is not None:
            self._body_copy.append(part)
        return part

    def _begin(self) -> None:
        if self._body_copy is not None:
            body, self._body_copy = b"".join(self._body_copy), None
            names = client_names(self._exchange.header, body)
            self._recording = self._recorder.begin(self._url, self._exchange.headers, body, names)
        self._uploaded.set()

    def _end(self, error: str = "") -> None:
        if self._recording:
            self._recording.end(error)

    async def _until_client_leaves(self) -> None:
        await self._uploaded.wait()
        with suppress(ClientGoneError):
            while True:
                await self._exchange.read()

    async def _read_rest_of_body(self) -> None:
        """An upstream that refuses early leaves part of the body unread, and the call is still recorded."""
        while not self._exchange.body_ended:
            await self._read()
        self._begin()

    async def _relay(self) -> None:
        try:
            response = await self._upstream.transport.handle_async_request(self._request())
        except (httpx2.TransportError, httpx2.InvalidURL, OSError) as error:
            await self._read_rest_of_body()
            if self._recording:
                self._recording.fail(error)
            raise RefusedError(502, f"no reply from {self._upstream.url}: {str(error) or repr(error)}") from error
        async with aclosing(response):
            await self._read_rest_of_body()
            try:
                await self._pass_on(response)
            except httpx2.TransportError as error:  # Left unfinished, the client's connection is cut too.
                if self._recording:
                    self._recording.fail(error)

    def _request(self) -> httpx2.Request:
        url = httpx2.URL(self._url)
        headers = [pair for pair in _end_to_end(self._exchange.raw_headers) if not pair[0].startswith(b"x-replay-")]
        if "transfer-encoding" in self._exchange.header:
            headers.append((b"transfer-encoding", b"chunked"))
        headers.insert(0, (b"host", url.netloc))
        return httpx2.Request(
            self._exchange.method, url, headers=headers, stream=self, extensions={"timeout": _TIMEOUTS}
        )

    async def _pass_on(self, response: httpx2.Response) -> None:
        recording, headers = self._recording, _end_to_end(response.headers.raw)
        if recording:
            recording.reply_began(response.status_code, text_headers(headers))
        await self._exchange.begin(response.status_code, headers)
        length = response.headers.get("content-length")
        async for part in response.aiter_raw():
            if recording:
                recording.chunk(part)
                if str(response.num_bytes_downloaded) == length:  # On disk before the client has it all.
                    recording.end()
            await self._exchange.write(part)
        self._end()
        await self._exchange.write(b"", last=True)


def _end_to_end(headers: RawHeaders) -> RawHeaders:
    """The headers that a proxy passes on: not those that concern one connection only."""
    dropped = set(_HOP_BY_HOP)
    for name, value in headers:
        if name.lower() == b"connection":
            dropped.update(map(bytes.strip, value.lower().split(b",")))
        elif name.lower() == b"transfer-encoding":
            dropped.add(b"content-length")
    return [pair for pair in headers if pair[0].lower() not in dropped]
