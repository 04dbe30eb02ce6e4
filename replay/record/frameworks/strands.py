"""Strands Agents. Its public streams stay real generators, which servers test for, so inner methods are wrapped."""

import os
from collections.abc import Callable
from types import ModuleType
from typing import Any

from replay.record.adapters.patching import Patcher
from replay.record.frameworks import opentelemetry
from replay.record.frameworks.clues import Clues, agent_name, text
from replay.record.frameworks.runs import inside, name_events, new_run


def adapt_agent(module: ModuleType, patcher: Patcher) -> None:
    name_events(patcher, module.Agent, "_run_loop", _agent_reader)
    if (real := getattr(module.Agent, "structured_output_async", None)) is None:  # It is deprecated.
        return

    @patcher.replaces(module.Agent, "structured_output_async")
    async def structured_output_async(agent: Any, /, *args: Any, **kwargs: Any) -> Any:
        with inside(new_run(_agent_reader(agent))):
            return await real(agent, *args, **kwargs)


def adapt_graph(module: ModuleType, patcher: Patcher) -> None:
    name_events(patcher, module.Graph, "_execute_graph", _team_reader)


def adapt_swarm(module: ModuleType, patcher: Patcher) -> None:
    name_events(patcher, module.Swarm, "_execute_swarm", _team_reader)


def _agent_reader(agent: Any, *_: object, **__: object) -> Callable[[], Clues]:
    def read() -> Clues:
        # An `Agent` holds one conversation, and makes up an id that lasts as long as it does.
        made_up = text(getattr(agent, "session_id", None))
        return _chosen(agent, agent._session_manager, Clues("", made_up, agent_name(agent.name)))

    return read


def _team_reader(team: Any, *_: object, **__: object) -> Callable[[], Clues]:
    own = Clues(made_up=f"run-{os.urandom(6).hex()}")
    return lambda: _chosen(team, team.session_manager, own)


def _chosen(owner: Any, manager: Any, own: Clues) -> Clues:
    """`own`, with what the application chose. Without an SDK, `trace_attributes` reach no span."""
    session = text(getattr(manager, "session_id", None))
    if not (attributes := getattr(owner, "trace_attributes", None)):
        return Clues(session, own.made_up, own.agent)
    traced, more = opentelemetry.clues_in(attributes)
    return Clues(traced or session or more.session or more.made_up, own.made_up, own.agent or more.agent)
