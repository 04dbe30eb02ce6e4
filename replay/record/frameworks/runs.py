"""The agent's run that the current code belongs to, and which source has the last word on its names."""

import logging
import sys
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from contextvars import ContextVar, Token
from functools import cache
from typing import Any, NamedTuple

from replay.record.adapters.patching import Patcher
from replay.record.frameworks import langgraph, opentelemetry, pydantic_ai
from replay.record.frameworks.clues import NO_CLUES, Clues


class Run(NamedTuple):
    """A run in a framework that keeps no note of it that we could read."""

    read: Callable[[], Clues]
    """Is asked at each call, since a hand-off changes the agent, and some sessions get their id late."""
    outer: Clues
    config: object
    context: object
    """LangGraph's config and Pydantic AI's context when it began. Other ones belong to runs inside it."""


_run: ContextVar[Run | None] = ContextVar("replay_run", default=None)


def session_and_agent() -> tuple[str, str]:
    """Never raises."""
    # Pydantic AI always loads OpenTelemetry.
    if langgraph.MODULE not in sys.modules and opentelemetry.MODULE not in sys.modules and _run.get() is None:
        return "", ""
    clues = _current_clues()
    return clues.session or clues.made_up, clues.agent


def new_run(read: Callable[[], Clues]) -> Run | None:
    try:
        return Run(read, _current_clues(), langgraph.current_config(), pydantic_ai.current_context())
    except Exception as error:
        _warn(type(error).__name__)
        return _run.get()


def _current_clues() -> Clues:
    run = _run.get()
    session, clues = "", NO_CLUES
    # Each source is guarded alone, so that one that has changed does not take the others with it.
    try:
        if opentelemetry.MODULE in sys.modules:
            session, clues = opentelemetry.current_clues()
    except Exception as error:
        _warn(type(error).__name__)
    try:
        if run:
            own, outer = run.read(), run.outer
            # The spans since it began may be a framework's own, with a sub-agent's id or half of the session's.
            chosen = own.session or outer.session or clues.session
            clues = Clues(chosen, outer.made_up or own.made_up, own.agent or clues.agent or outer.agent)
    except Exception as error:
        _warn(type(error).__name__)
    try:
        if config := langgraph.current_config():
            thread, _, node = langgraph.clues_in(config)
            session = thread or session
            if node and not (run and run.config is config and clues.agent):
                clues = Clues(clues.session, clues.made_up, node)
    except Exception as error:
        _warn(type(error).__name__)
    try:
        if (context := pydantic_ai.current_context()) is not None and not (run and run.context is context):
            own = pydantic_ai.clues_in(context)
            is_graph_in_tool = context.tool_name and langgraph.current_config() and clues.agent
            clues = (own._replace(agent="") if is_graph_in_tool else own).within(clues)
    except Exception as error:
        _warn(type(error).__name__)
    return Clues(session, clues.made_up, clues.agent) if session else clues


@cache
def _warn(kind: str) -> None:
    logging.getLogger("replay").warning(
        "replay: cannot read a framework's session or agent (%s). Name them with replay.session(...).", kind
    )


class inside:
    """Makes `run` the current one for a block, and for the tasks that it starts."""

    _token: Token[Run | None]

    def __init__(self, run: Run | None) -> None:
        self._run = run

    def __enter__(self) -> None:
        self._token = _run.set(self._run)

    def __exit__(self, *_: object) -> None:
        with suppress(ValueError):  # An abandoned coroutine is closed in whatever context collects it.
            _run.reset(self._token)


def name_events(patcher: Patcher, owner: type, method: str, reader: Callable[..., Callable[[], Clues]]) -> None:
    """Make each call of a method that yields events a run. `reader` gets its arguments, and must not raise."""
    real = getattr(owner, method)

    @patcher.replaces(owner, method)
    def events(*args: Any, **kwargs: Any) -> Any:
        stream = real(*args, **kwargs)
        return _Events(stream, reader(*args, **kwargs)) if isinstance(stream, AsyncGenerator) else stream


class _Events(AsyncGenerator[Any, Any]):
    """The run is current only while its generator works, since one task may read several customers' in turn.

    A second generator around the first would be closed at the same time as it when the loop ends, which is an error.
    """

    def __init__(self, stream: AsyncGenerator[Any, Any], read: Callable[[], Clues]) -> None:
        self._stream = stream
        self._run = new_run(read)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_stream"), name)

    async def asend(self, value: Any) -> Any:
        with inside(self._run):
            return await self._stream.asend(value)

    async def athrow(self, *error: Any) -> Any:
        with inside(self._run):
            return await self._stream.athrow(*error)

    async def aclose(self) -> None:
        with inside(self._run):
            await self._stream.aclose()
