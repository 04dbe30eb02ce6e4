"""Places in a request, and in the prompt that it renders to."""

from functools import lru_cache

from msgspec import Struct

from replay.model.jsontext import dumps

JsonPath = tuple[str | int, ...]
"""The keys and indexes that lead to a value, such as `("system", 0, "text")`."""


class Location(Struct, frozen=True, gc=False):
    """A value in the request as it was sent and, in a text, a character of it."""

    path: JsonPath = ()
    offset: int | None = None
    line: int | None = None
    """The line that `offset` is in, from 1."""


class Position(Struct, frozen=True, gc=False):
    """How far into a prompt something lies."""

    block: int = 0
    share: float = 0.0
    """Of the prompt's size, from 0 to 1."""


def dotted(path: str) -> JsonPath:
    """A path as a wire format declares it, such as `toolConfig.tools`."""
    return tuple(path.split("."))


@lru_cache(maxsize=1024)
def path_text(path: JsonPath) -> str:
    """As people read it: `system[0].text`."""
    return "".join(map(step_text, path)).removeprefix(".")


def step_text(step: str | int) -> str:
    if isinstance(step, int):
        return f"[{step}]"
    return f".{step}" if step.replace("-", "_").lstrip("$").isidentifier() else f"[{dumps(step).decode()}]"
