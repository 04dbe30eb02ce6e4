"""A piece of a conversation, as people look for it: the user's words, a call to a tool, and so on."""

from typing import Literal, NamedTuple

from replay.model.jsontext import Json

Speaker = Literal["user", "assistant", "other"]

_INJECTED = ("<", "# AGENTS.md", "Caveat: ")


class Said(NamedTuple):
    by: Speaker
    value: Json
    """A text, a tool's arguments, or any other content."""
    tool: str = ""
    """The one that it calls."""


def is_typed(text: str) -> bool:
    """Whether this text of a user's message is no part that an agent put there itself."""
    return bool(start := text[:200].lstrip()) and not start.startswith(_INJECTED)
