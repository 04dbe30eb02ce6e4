"""Pydantic AI. It hands a conversation's id on with the message history, and makes one up if there is none."""

from typing import Any

from replay.record.frameworks.clues import Clues, Recent, clues_from, context_value, text

MODULE = "pydantic_ai._run_context"

_sub_agents = Recent()
"""By the id of the run. Pydantic AI shows only the nearest caller, which may be a sub-agent itself."""


def current_context() -> Any:
    return context_value(MODULE, "_CURRENT_RUN_CONTEXT")


def clues_in(context: Any) -> Clues:
    clues = _own_clues(context)
    # The run whose tool started this one, or whose hook did, as for a summary.
    callers = (context_value(MODULE, "_TOOL_FUNCTION_RUN_CONTEXT"), *getattr(context, "_enclosing_runs", ())[::-1])
    for caller in callers:
        if caller is not None and caller.run_id != context.run_id:
            clues = clues.within((_sub_agents.get(caller.run_id) or _own_clues(caller))._replace(agent=""))
            _sub_agents.note(context.run_id, clues)
    return clues.within(known) if (known := _sub_agents.get(context.run_id)) and known is not clues else clues


def _own_clues(context: Any) -> Clues:
    agent = getattr(context, "agent", None)
    return clues_from(text(getattr(context, "conversation_id", None)), text(agent and agent.name))
