"""The HTTP_PROXY of a rerun, for programs that we cannot hook: model calls stop here, and tools' requests go on."""

import asyncio
import re
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from urllib.parse import urlsplit

from replay.record.proxy.asgi import RefusedError
from replay.record.proxy.upstream import outer_proxy
from replay.rerun.offline.diverting import Diversion

_PROVIDERS = (
    r"api\.(anthropic|openai|deepseek|groq|mistral|x|together|fireworks)\.(com|ai|xyz)|openrouter\.ai|chatgpt\.com"
    r"|(generativelanguage|cloudcode-pa|(.+-)?aiplatform)\.googleapis\.com"
    r"|bedrock-(runtime|mantle)\..+|.+\.(openai|services\.ai)\.azure\.com"
)
_Address = tuple[str | None, int | None]


class Gate:
    """`hosts` are those that the recording called, as `name:port`. `ours` are the base URLs that we gave out."""

    def __init__(self, diversion: Diversion, hosts: set[str], ours: set[str], warn: Callable[[str], None]) -> None:
        self._diversion = diversion
        self._hosts = hosts
        self._ours = ours
        self._warn = warn

    @contextmanager
    def in_background(self, listener: socket.socket) -> Iterator[None]:
        stopped = threading.Event()

        async def serve() -> None:
            with closing(await asyncio.start_server(self._serve, sock=listener)):
                await asyncio.to_thread(stopped.wait)

        thread = threading.Thread(target=asyncio.run, args=(serve(),), daemon=True)
        thread.start()
        try:
            yield
        finally:
            stopped.set()
            thread.join()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # A client that is cut off, or speaks no HTTP, has nobody to tell.
        with (
            closing(writer),
            suppress(OSError, EOFError, ValueError, asyncio.LimitOverrunError, asyncio.CancelledError),
        ):
            head = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1")
            try:
                body = await self._telling_body(head, reader)
                address, onward = self._route(head, body)
                their_reader, their_writer = await _connect(address)
            except RefusedError as refusal:
                writer.write(b"HTTP/1.1 %d Refused\r\nconnection: close\r\n\r\n%b" % (refusal.status, refusal.body()))
                return
            with closing(their_writer):
                their_writer.write(onward.encode("latin-1") + (body or b""))
                if not onward:
                    writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
                upload = asyncio.create_task(_pipe(reader, their_writer))
                try:
                    if not head.startswith("CONNECT "):
                        writer.write(await _reply_head(their_reader, writer))
                    await _pipe(their_reader, writer)
                finally:
                    upload.cancel()

    async def _telling_body(self, head: str, reader: asyncio.StreamReader) -> bytes | None:
        """The body, where the path alone does not tell whether this is for a model."""
        method, target, _ = head.split(" ", 2)
        length = re.search(r"(?im)^content-length: *(\d{1,6})\r$", head)
        if length and self._diversion.takes(method, target, None) and not re.search(r"(?im)^expect:", head):
            return await reader.readexactly(int(length[1]))
        return None

    def _route(self, head: str, body: bytes | None) -> tuple[_Address, str]:
        """Where to connect, and the head to send there. A tunnel of our own has none."""
        method, target, rest = head.split(" ", 2)
        tunnel = method == "CONNECT"
        parts = urlsplit(f"https://{target}" if tunnel else target)
        host = parts.hostname or ""
        if tunnel and (f"{host}:{parts.port}" in self._hosts or re.fullmatch(_PROVIDERS, host)):
            message = f"a connection to {target} was refused. Let the program take its base URL from the environment."
            self._warn(message)
            raise RefusedError(403, message)
        head = head if tunnel else _closing(head)
        is_ours = f"{parts.scheme}://{parts.netloc}" in self._ours
        if not is_ours and self._diversion.takes(method, target, body):
            return _address(self._diversion.server), head
        if outer := outer_proxy(parts.scheme, host):
            return _address(outer), head
        if tunnel:
            return (host, parts.port), ""
        path = "/" + target.partition("://")[2].partition("/")[2]
        return _address(target), re.sub(r"(?im)^proxy-.*\n", "", _closing(f"{method} {path} {rest}"))


def _address(url: str) -> _Address:
    parts = urlsplit(url)
    return parts.hostname, parts.port or 80


def _closing(head: str) -> str:
    """One request a connection, since the next may be for another host, or for a model."""
    if re.search(r"(?im)^upgrade: *websocket", head):
        return head
    return re.sub(r"(?im)^(proxy-)?connection:.*\n", "", head).removesuffix("\r\n") + "connection: close\r\n\r\n"


async def _reply_head(source: asyncio.StreamReader, client: asyncio.StreamWriter) -> bytes:
    while re.match(rb"\S+ 10[023]", head := await source.readuntil(b"\r\n\r\n")):
        client.write(head)
    return _closing(head.decode("latin-1")).encode("latin-1")


async def _connect(address: _Address) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    try:
        return await asyncio.open_connection(*address)
    except OSError as error:
        raise RefusedError(502, f"cannot reach {address[0]}: {error}") from error


async def _pipe(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while data := await source.read(2**16):
            sink.write(data)
            await sink.drain()
        sink.write_eof()
