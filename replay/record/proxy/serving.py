"""Runs a handler under uvicorn, in the foreground or beside a program."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import uvicorn

from replay.errors import ReplayError
from replay.record.proxy.asgi import ClientGoneError, Exchange, Handler, RefusedError

LOOPBACK = "127.0.0.1"

_GRACE_S = 1
_KEEP_ALIVE_S = 3600  # The client closes first, so it never sends into a closing connection.
_REFUSALS_TOLD = 20


def listen(host: str = LOOPBACK, port: int = 0) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise ReplayError(f"cannot listen on {host}, port {port}: {cause}. `--port 0` takes a free port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # asyncio sets it only on its own sockets.
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class Server:
    """Serves `handler`. Each distinct refusal also goes to `warn`, since clients often hide the reason."""

    def __init__(self, handler: Handler, listeners: list[socket.socket], warn: Callable[[str], None]) -> None:
        self._handler = handler
        self._listeners = listeners
        self._warn = warn
        self._told: set[str] = set()
        config = uvicorn.Config(
            self._application,
            interface="asgi3",
            http="h11",
            loop="asyncio",
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="critical",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            date_header=False,
            timeout_keep_alive=_KEEP_ALIVE_S,
            timeout_graceful_shutdown=_GRACE_S,
        )
        self._server = uvicorn.Server(config)

    def run(self) -> None:
        """Until SIGINT or SIGTERM."""
        self._server.run(self._listeners)

    @contextmanager
    def in_background(self) -> Iterator[None]:
        thread = threading.Thread(target=self.run, daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._server.should_exit = True
            thread.join()

    async def _application(self, scope: Any, receive: Any, send: Any) -> None:
        exchange = Exchange(scope, receive, send)
        try:
            exchange.refuse_websockets()
            with suppress(ClientGoneError):
                await self._handler(exchange)
        except RefusedError as refusal:
            self._tell(str(refusal))
            await exchange.answer(refusal.status, refusal.body())
        except Exception as error:
            self._tell(f"{error!r}. This is a bug in replay.")
            raise

    def _tell(self, message: str) -> None:
        if message not in self._told and len(self._told) < _REFUSALS_TOLD:
            self._told.add(message)
            with suppress(OSError):
                self._warn(message)
