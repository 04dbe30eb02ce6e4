"""What one source knows about the call that is being made."""

import re
import sys
from typing import Any, NamedTuple

MOST_REMEMBERED = 10_000  # More conversations than one process has going at once, in a few MB.

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# What Strands and Pydantic AI call an agent that has no name.
_DEFAULT_AGENTS = ("Strands Agents", "agent")


class Clues(NamedTuple):
    session: str = ""
    """An id that the application chose."""
    made_up: str = ""
    """An id that a framework may have made up. A sub-agent gets a new one each time, so the outermost counts."""
    agent: str = ""

    def within(self, outer: "Clues") -> "Clues":
        return Clues(self.session or outer.session, outer.made_up or self.made_up, self.agent or outer.agent)


NO_CLUES = Clues()


def clues_from(conversation: str, agent: str) -> Clues:
    """For a source that does not say who chose the conversation's id. Frameworks make up UUIDs."""
    if len(conversation) == 36 and _UUID.fullmatch(conversation):
        return Clues("", conversation, agent_name(agent))
    return Clues(conversation, "", agent_name(agent))


def agent_name(name: object) -> str:
    return text(name) if name not in _DEFAULT_AGENTS else ""


def context_value(module: str, name: str) -> Any:
    """Of a framework's context variable. None if the framework is not loaded, or has no such variable."""
    variable = getattr(sys.modules.get(module), name, None)
    return variable and variable.get()


def text(value: object) -> str:
    return "" if value is None else str(value)


class Recent(dict[str, Clues]):
    """Forgets its older half when it is full. An LRU cache would need a lock, which a fork could copy while held."""

    def note(self, key: str, clues: Clues) -> None:
        self[key] = clues
        if len(self) > MOST_REMEMBERED:
            for old in list(self)[: MOST_REMEMBERED // 2]:
                self.pop(old, None)
