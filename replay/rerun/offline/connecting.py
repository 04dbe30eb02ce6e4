"""How the filtering proxy reaches a tool's server: directly, or through the user's own proxy."""

import asyncio
from urllib.parse import SplitResult, unquote

from replay.record.proxy.asgi import RefusedError
from replay.record.proxy.upstream import port_of

Link = tuple[asyncio.StreamReader, asyncio.StreamWriter]


async def connect(server: SplitResult, *, secure: bool, socks: SplitResult | None = None) -> Link:
    try:
        first = socks or server
        reader, writer = await asyncio.open_connection(first.hostname, port_of(first))
        try:
            if socks:
                await _ask_socks((reader, writer), socks, server)
            if secure:
                import ssl

                await writer.start_tls(ssl.create_default_context(), server_hostname=server.hostname)
        except BaseException:
            writer.close()
            raise
    except (OSError, EOFError) as error:
        raise RefusedError(502, f"cannot reach {server.hostname}: {error}") from error
    return reader, writer


async def _ask_socks(link: Link, socks: SplitResult, server: SplitResult) -> None:
    """RFC 1928, and RFC 1929 for the password."""
    reader, writer = link
    writer.write(b"\5\2\0\2" if socks.username else b"\5\1\0")
    if await reader.readexactly(2) == b"\5\2":
        writer.write(b"\1" + _with_length(unquote(socks.username or "")) + _with_length(unquote(socks.password or "")))
        await reader.readexactly(2)
    writer.write(b"\5\1\0\3" + _with_length(server.hostname or "") + port_of(server).to_bytes(2))
    _, failure, _, kind, first = await reader.readexactly(5)
    if failure:
        raise OSError(f"the SOCKS proxy refused, with code {failure}")
    await reader.readexactly({1: 3, 4: 15}.get(kind, first) + 2)  # The rest of its own address.


def _with_length(text: str) -> bytes:
    return bytes([len(text.encode())]) + text.encode()
