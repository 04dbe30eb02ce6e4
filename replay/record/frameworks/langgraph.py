"""LangGraph, and LangChain's `create_agent`."""

from typing import Any

from replay.record.frameworks.clues import Clues, context_value, text

MODULE = "langchain_core.runnables.config"


def current_config() -> Any:
    return context_value(MODULE, "var_child_runnable_config")


def clues_in(config: Any) -> Clues:
    fields = {**(config.get("configurable") or {}), **(config.get("metadata") or {})}
    # "tools:ID|2|agent:ID": the ids, and the count of a subgraph's runs, differ from step to step.
    parts = (part.partition(":")[0] for part in str(fields.get("langgraph_checkpoint_ns") or "").split("|"))
    nodes = [node for node in parts if node and not node.isdigit()]
    if nodes and (name := fields.get("lc_agent_name")):
        nodes = _with_agent(nodes, str(name))
    return Clues(text(fields.get("thread_id")), "", "/".join(nodes))


def _with_agent(nodes: list[str], name: str) -> list[str]:
    """Puts the name in place of the node "model", or before the agent's other nodes."""
    *outer, last = nodes
    if last not in ("model", "tools") and ".before_" not in last and ".after_" not in last:
        return nodes  # A plain graph that one of the agent's tools runs. It only inherits the name.
    if outer[-1:] != [name]:
        outer.append(name)
    return outer if last == "model" else [*outer, last]
