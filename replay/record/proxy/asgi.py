"""An ASGI request and its reply, as the proxy and an offline rerun both use them."""

from collections.abc import Awaitable, Callable, Iterable, MutableMapping
from typing import Any

from replay.model.jsontext import dumps

Message = MutableMapping[str, Any]
RawHeaders = list[tuple[bytes, bytes]]

_WEBSOCKETS = (
    "WebSockets cannot be recorded, so switch the client to HTTP. In Codex, set supports_websockets = false on a "
    "custom model provider. In OpenAI's SDK, call responses.create() instead of responses.connect()."
)


class ClientGoneError(Exception):
    def __init__(self) -> None:
        super().__init__("the client closed the connection")


class RefusedError(Exception):
    """Becomes an error reply that any provider's SDK can show."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    def body(self) -> bytes:
        message = f"replay: {self}"
        return dumps({"type": "error", "error": {"type": "replay_error", "message": message}, "message": message})


class Exchange:
    """One request and its reply."""

    def __init__(
        self, scope: Message, receive: Callable[[], Awaitable[Message]], send: Callable[[Message], Awaitable[None]]
    ) -> None:
        self.method: str = scope["method"]
        self.port: int = scope["server"][1]
        query = scope["query_string"] and b"?" + scope["query_string"]
        self.target: str = (scope["raw_path"] + query).decode(errors="replace")
        self.raw_headers: RawHeaders = scope["headers"]
        self.headers = text_headers(self.raw_headers)
        self.header = dict(self.headers)
        self.body_ended = False
        self._receive = receive
        self._send = send

    def refuse_websockets(self) -> None:
        if self.header.get("upgrade", "").lower() == "websocket":
            raise RefusedError(426, _WEBSOCKETS)

    async def read(self) -> bytes:
        """The next part of the body. After its end, this waits for the client to go."""
        message = await self._receive()
        if message["type"] == "http.disconnect":
            raise ClientGoneError
        self.body_ended = not message["more_body"]
        part: bytes = message["body"]
        return part

    async def begin(self, status: int, headers: RawHeaders) -> None:
        await self._send({"type": "http.response.start", "status": status, "headers": headers})

    async def write(self, part: bytes, *, last: bool = False) -> None:
        await self._send({"type": "http.response.body", "body": part, "more_body": not last})

    async def answer(self, status: int, body: bytes) -> None:
        """Send a whole JSON reply. SDKs are told not to retry, unless it is a 502: only the upstream may recover."""
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        await self.begin(status, headers if status == 502 else [*headers, (b"x-should-retry", b"false")])
        await self.write(body, last=True)


Handler = Callable[[Exchange], Awaitable[None]]


def text_headers(headers: Iterable[tuple[bytes, bytes]]) -> list[tuple[str, str]]:
    return [(name.decode().lower(), value.decode(errors="replace")) for name, value in headers]
