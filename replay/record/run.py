"""`replay run`: the hook for Python processes, and a proxy for all others."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from replay.record.plan import Plan
from replay.record.proxy import forward
from replay.record.routes import Routes
from replay.record.run_recorder import run_recorder
from replay.record.serving import Server, url_of


@contextmanager
def recording(folder: Path, journal: str, warn: Callable[[str], None]) -> Iterator[Plan]:
    routes, recorder = Routes(), run_recorder(folder)
    routes.bypass_outer_proxy()
    with Server(
        lambda exchange: forward(exchange, routes.upstreams[exchange.port], recorder), routes.listeners, warn
    ).in_background():
        yield Plan("replay.record.inside", str(folder), journal, routes.swapped, list(map(url_of, routes.listeners)))
