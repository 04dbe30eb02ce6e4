"""Which session and agent a call belongs to."""

from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from typing import Any, NamedTuple, TypeVar, cast

from replay.record.frameworks.clues import text
from replay.record.frameworks.runs import session_and_agent

UNNAMED_PREFIX = "process-"

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Names(NamedTuple):
    session: str = ""
    agent: str = ""
    tenant: str = ""

    def filled_from(self, other: "Names") -> "Names":
        """These names, with those of `other` in place of the empty ones."""
        return Names(self.session or other.session, self.agent or other.agent, self.tenant or other.tenant)

    def set_apart(self, suffix: str) -> "Names":
        """The names for a rerun. It gets a tenant of its own, so that it is never compared with another run."""
        return Names(f"{self.session}-{suffix}", self.agent, f"{self.tenant}@{suffix}".lstrip("@"))


_UNNAMED = Names()
_open_blocks: ContextVar[tuple["session", ...]] = ContextVar("replay_names", default=())


class session:
    """Name the calls made inside this block or decorated function, and in the tasks that it starts.

    What is left out comes from an outer block, or from the agent framework or OpenTelemetry.
    Calls of different tenants are never compared.
    """

    def __init__(self, name: object = None, *, agent: str | None = None, tenant: object = None) -> None:
        self.names = Names(*map(text, (name, agent, tenant)))

    def __enter__(self) -> None:
        _open_blocks.set((*_open_blocks.get(), self))

    def __exit__(self, *_: object) -> None:
        # Generators end their blocks in any order, and sometimes in another context.
        newest_first = list(reversed(_open_blocks.get()))
        if self in newest_first:
            newest_first.remove(self)
            _open_blocks.set(tuple(reversed(newest_first)))

    def __call__(self, function: _Function) -> _Function:
        import inspect

        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("replay.session cannot decorate a generator: put a `with` block around each model call")

        @wraps(function)
        def named(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        @wraps(function)
        async def named_async(*args: Any, **kwargs: Any) -> Any:
            with self:
                return await function(*args, **kwargs)

        return cast(_Function, named_async if inspect.iscoroutinefunction(function) else named)


def current_names() -> Names:
    name, agent = session_and_agent()
    names = Names(name, agent) if name or agent else _UNNAMED
    for block in _open_blocks.get():
        names = block.names.filled_from(names)
    return names
