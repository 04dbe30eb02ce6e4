"""Google's Agent Development Kit."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from replay.record.adapters.patching import Patcher
from replay.record.frameworks.clues import Clues, clues_from
from replay.record.frameworks.runs import name_events


def adapt(base_agent: ModuleType, patcher: Patcher) -> None:
    name_events(patcher, base_agent.BaseAgent, "run_async", _reader)


def _reader(agent: Any, parent_context: Any = None, *_: object, **__: object) -> Callable[[], Clues]:
    def read() -> Clues:
        session = parent_context.session
        clues = clues_from(session.id, agent.name)
        # An id that the application chose need only be unique among one user's sessions.
        return Clues(f"{session.user_id}/{session.id}", "", clues.agent) if clues.session else clues

    return read
