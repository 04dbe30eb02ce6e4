"""`replay run`: the hook for Python processes, and a proxy for all others."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from replay.record.proxy.forwarding import forward
from replay.record.proxy.serving import Server, url_of
from replay.record.recorder import Recorder
from replay.record.run.plan import Plan
from replay.record.run.routes import Routes


@contextmanager
def recording(folder: Path, journal: str, warn: Callable[[str], None]) -> Iterator[Plan]:
    routes, recorder = Routes(), Recorder(folder)
    routes.bypass_outer_proxy()
    for name in routes.left_alone:
        warn(f"a .env file sets {name}. Export it too, or only Python's calls to that server are recorded.")
    servers = list(map(url_of, routes.listeners))
    with Server(
        lambda exchange: forward(exchange, routes.upstreams[exchange.port], recorder), routes.listeners, warn
    ).in_background():
        yield Plan("replay.record.run.inside", str(folder), journal, routes.swapped, servers)
