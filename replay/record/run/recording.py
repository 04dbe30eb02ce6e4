"""Sets up `replay run`: the hook for Python processes, and a proxy for all others."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from replay.folders import capture_folder
from replay.record.proxy.forwarding import forward
from replay.record.proxy.serving import Server, url_of
from replay.record.run.dotenv import dotenv_assignments
from replay.record.run.file_list import list_new_files
from replay.record.run.plan import Plan, current_plan
from replay.record.run.routes import Routes
from replay.record.run.shared_privacy import RunRecorder, shared_privacy


@contextmanager
def new_run() -> Iterator[Plan]:
    """Makes the files that a run's processes share. Yields the part of the plan that a rerun needs too."""
    with tempfile.TemporaryDirectory(prefix="replay-run-") as scratch:
        plan = Plan(
            folder=str(capture_folder().absolute()),
            file_list=os.path.join(scratch, "files"),
            privacy_file=os.path.join(scratch, "privacy"),
        )
        list_new_files(plan.file_list)
        Path(plan.privacy_file).touch()
        if outer := current_plan():  # A run inside another is at least as private.
            shared_privacy(plan.privacy_file).add(shared_privacy(outer.privacy_file).strictest())
        yield plan


@contextmanager
def recording(plan: Plan, warn: Callable[[str], None]) -> Iterator[dict[str, str]]:
    """Runs the proxies, and yields the program's environment."""
    routes, recorder = Routes(dotenv_assignments()), RunRecorder(Path(plan.folder), shared_privacy(plan.privacy_file))
    routes.bypass_outer_proxy()
    for name in routes.only_in_dotenv:
        warn(f"a .env file sets {name}. Export it too, or only Python's calls to that server are recorded.")
    servers = tuple(map(url_of, routes.listeners))
    plan = plan._replace(entry="replay.record.run.python_startup", servers=servers, swapped=routes.swapped)
    proxy = Server(lambda exchange: forward(exchange, routes.upstream_for(exchange), recorder), routes.listeners, warn)
    with proxy.in_background():
        yield plan.applied_to(os.environ)
