"""Starts the hook in a Python process of `replay run`."""

from functools import wraps
from pathlib import Path
from typing import Any

from replay.record.hook import Capture
from replay.record.journal import keep_journal
from replay.record.plan import Plan
from replay.record.recorder import Recorder
from replay.record.run_recorder import run_recorder


def start(plan: Plan) -> None:
    folder = Path(plan.folder)
    Capture(folder, run_recorder(folder))
    keep_journal(plan.journal)
    _leave_to_the_proxy(tuple(f"{server}/" for server in plan.servers))
    plan.restore_variables()


def _leave_to_the_proxy(servers: tuple[str, ...]) -> None:
    """A script can hand the proxy's URL to Python as an argument, and the call must not be recorded twice."""
    original = Recorder.begin

    @wraps(original)
    def begin(recorder: Recorder, url: str, *args: Any, **kwargs: Any) -> Any:
        return None if url.startswith(servers) else original(recorder, url, *args, **kwargs)

    Recorder.begin = begin  # type: ignore[method-assign]
