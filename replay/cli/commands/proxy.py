import click

from replay.cli import options, terminal
from replay.errors import ReplayError


@click.command("proxy")
@click.option("--to", "url", metavar="URL", required=True, help="The server to forward to. Paths are added to it.")
@click.option("--port", type=click.IntRange(0, 65535), default=8484, show_default=True, help="0 takes a free port.")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@options.shared
def command(url: str, port: int, host: str) -> None:
    """Record any client: give it this proxy as its base URL.

    \b
      replay proxy --to https://api.anthropic.com
      ANTHROPIC_BASE_URL=http://127.0.0.1:8484 claude
    """
    from urllib.parse import urlsplit

    from replay.folders import capture_folder
    from replay.record.proxy.forwarding import forward
    from replay.record.proxy.serving import Server, listen, url_of
    from replay.record.proxy.upstream import Upstream, is_loopback
    from replay.record.recorder import Recorder

    upstream, recorder, listener = Upstream(url), Recorder(capture_folder()), listen(host, port)
    address, port = listener.getsockname()[:2]
    target = urlsplit(upstream.url)
    if target.port == port and (target.hostname == address or is_loopback(target.hostname or "")):
        raise ReplayError(f"--to {upstream.url} is this proxy's own port. Name the provider, or choose another --port.")
    server = Server(lambda exchange: forward(exchange, upstream, recorder), [listener], terminal.warn)
    terminal.tell(
        f"Listening on {url_of(listener)} and forwarding to {upstream.url}",
        f"Calls are recorded to {capture_folder()}; `replay why` diagnoses them. Ctrl+C stops.",
    )
    if not is_loopback(address):
        terminal.warn("anyone who can reach this port can use it, and their keys travel unencrypted")
    server.run()
