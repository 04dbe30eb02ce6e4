"""The HTTP_PROXY of a rerun, for programs that we cannot hook: model calls stop here, and tools' requests go on."""

import asyncio
import re
import socket
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from urllib.parse import SplitResult, urlsplit

from replay.providers.registry import VENDORS, any_of
from replay.record.proxy.asgi import RefusedError
from replay.record.proxy.upstream import is_loopback, outer_proxy, port_of
from replay.record.run.dotenv import Assignment
from replay.rerun.offline.connecting import Link, connect
from replay.rerun.offline.diverting import Diversion

_API_HOSTS = any_of(vendor.api_hosts for vendor in VENDORS)
_TUNNEL_OPEN = b"HTTP/1.1 200 OK\r\n\r\n"


class FilteringProxy:
    """`model_urls` are known to lead to a model. `our_urls` are the base URLs that we gave out, which answer anyway."""

    def __init__(
        self,
        diversion: Diversion,
        model_urls: Iterable[str],
        our_urls: set[str],
        dotenv: list[Assignment],
        warn: Callable[[str], None],
    ) -> None:
        self._diversion = diversion
        self._our_urls = our_urls
        self._warn = warn
        self._model_schemes: dict[tuple[str, int], str] = {}
        for url in set(model_urls):
            with suppress(ValueError):
                self._model_schemes[_host_and_port(urlsplit(url))] = urlsplit(url).scheme
        # The program cannot load NO_PROXY from a .env file, since we have set it. So we apply that one for it.
        self._exempt = ",".join(each.value for each in dotenv if each.name.lower() == "no_proxy")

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
            try:
                head = await self._request_head(reader, writer)
                body = await self._body_if_needed(head, reader)
                (their_reader, their_writer), their_head = await self._route(head, body)
            except RefusedError as refusal:
                writer.write(b"HTTP/1.1 %d Refused\r\nconnection: close\r\n\r\n%b" % (refusal.status, refusal.body()))
                return
            with closing(their_writer):
                their_writer.write(their_head.encode("latin-1") + (body or b""))
                if not their_head:
                    writer.write(_TUNNEL_OPEN)
                upload = asyncio.create_task(_pipe(reader, their_writer))
                try:
                    if not head.startswith("CONNECT "):
                        writer.write(await _reply_head(their_reader, writer))
                    await _pipe(their_reader, writer)
                finally:
                    upload.cancel()

    async def _request_head(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> str:
        """Refuses a tunnel to a model, unless it carries plain HTTP: then gives the head of the request inside."""
        head = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1")
        method, target, _ = head.split(" ", 2)
        if method != "CONNECT":
            return head
        server = _host_and_port(urlsplit(f"https://{target}"))
        if self._model_schemes.get(server) == "http":
            writer.write(_TUNNEL_OPEN)
            return (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").replace(" /", f" http://{target}/", 1)
        if server in self._model_schemes or re.fullmatch(_API_HOSTS, server[0]):
            message = f"a connection to {target} was refused. Let the program take its base URL from the environment."
            self._warn(message)
            raise RefusedError(403, message)
        return head

    async def _body_if_needed(self, head: str, reader: asyncio.StreamReader) -> bytes | None:
        """Reads the body if the path is a model's, since other services use some of those paths too."""
        method, target, _ = head.split(" ", 2)
        length = re.search(r"(?im)^content-length: *(\d{1,6})\r$", head)
        if length and self._diversion.applies_to(method, target, None) and not re.search(r"(?im)^expect:", head):
            return await reader.readexactly(int(length[1]))
        return None

    async def _route(self, head: str, body: bytes | None) -> tuple[Link, str]:
        """The next connection, and the head to send on it. That is empty where we open a tunnel ourselves."""
        method, target, rest = head.split(" ", 2)
        tunnel = method == "CONNECT"
        url = urlsplit(f"https://{target}" if tunnel else target)
        head = head if tunnel else _with_close(head)
        if f"{url.scheme}://{url.netloc}" not in self._our_urls and self._diversion.applies_to(method, target, body):
            return await connect(urlsplit(self._diversion.server), secure=False), head
        outer = urlsplit(found) if (found := outer_proxy(url, self._exempt)) else None
        if outer and not outer.scheme.startswith("socks"):
            return await connect(outer, secure=outer.scheme == "https"), head
        link = await connect(url, secure=url.scheme == "https" and not tunnel, socks=outer)
        path = "/" + target.partition("://")[2].partition("/")[2]
        return link, "" if tunnel else re.sub(r"(?im)^proxy-.*\n", "", _with_close(f"{method} {path} {rest}"))


def _host_and_port(url: SplitResult) -> tuple[str, int]:
    host = (url.hostname or "").rstrip(".")
    return "localhost" if is_loopback(host) else host, port_of(url)


def _with_close(head: str) -> str:
    """Adds `connection: close`. We check only a connection's first request, and a second might be for a model."""
    if re.search(r"(?im)^upgrade: *websocket", head):
        return head
    return re.sub(r"(?im)^(proxy-)?connection:.*\n", "", head).removesuffix("\r\n") + "connection: close\r\n\r\n"


async def _reply_head(source: asyncio.StreamReader, client: asyncio.StreamWriter) -> bytes:
    """The final head. Interim ones, such as 100 Continue, go straight to the client."""
    while re.match(rb"\S+ 10[023]", head := await source.readuntil(b"\r\n\r\n")):
        client.write(head)
    return _with_close(head.decode("latin-1")).encode("latin-1")


async def _pipe(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while data := await source.read(2**16):
            sink.write(data)
            await sink.drain()
        if sink.can_write_eof():  # TLS cannot.
            sink.write_eof()
