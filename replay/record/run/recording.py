"""`replay run`: the hook for Python processes, and a proxy for all others."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from replay.record.proxy.forwarding import forward
from replay.record.proxy.serving import Server, url_of
from replay.record.run.plan import Plan
from replay.record.run.routes import Routes
from replay.record.run.wishes import RunRecorder, Wishes


@contextmanager
def recording(folder: Path, journal: str, wishes: Wishes, warn: Callable[[str], None]) -> Iterator[dict[str, str]]:
    """Yields the program's environment."""
    routes, recorder = Routes(), RunRecorder(folder, wishes)
    routes.bypass_outer_proxy()
    for name in routes.left_alone:
        warn(f"a .env file sets {name}. Export it too, or only Python's calls to that server are recorded.")
    servers = list(map(url_of, routes.listeners))
    with Server(
        lambda exchange: forward(exchange, routes.upstream_for(exchange), recorder), routes.listeners, warn
    ).in_background():
        plan = Plan("replay.record.run.inside", str(folder), journal, wishes.path, routes.swapped, servers)
        yield plan.applied_to(os.environ)
