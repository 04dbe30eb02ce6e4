"""Which session and agent a call belongs to."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

UNNAMED_PREFIX = "process-"


class Names(NamedTuple):
    session: str = ""
    agent: str = ""
    tenant: str = ""

    def over(self, other: "Names") -> "Names":
        return Names(self.session or other.session, self.agent or other.agent, self.tenant or other.tenant)

    def set_apart(self, suffix: str) -> "Names":
        """For a rerun. A tenant of its own keeps the analysis from comparing it with any other run."""
        return Names(f"{self.session}-{suffix}", self.agent, f"{self.tenant}@{suffix}".lstrip("@"))


_UNNAMED = Names()
_given: ContextVar[Names] = ContextVar("replay_names", default=_UNNAMED)


@contextmanager
def session(name: object = None, *, agent: str | None = None, tenant: object = None) -> Iterator[None]:
    """Name the calls made inside this block, and in the tasks that it starts.

    What is left out comes from an outer block, or from LangGraph. Calls of different tenants are never compared.
    """
    outer = _given.get()
    _given.set(Names(*("" if value is None else str(value) for value in (name, agent, tenant))).over(outer))
    try:
        yield
    finally:
        _given.set(outer)  # Not `reset`, which fails when a generator ends in another context.


def current_names() -> Names:
    return _given.get().over(_from_langgraph())


def _from_langgraph() -> Names:
    runnables = sys.modules.get("langchain_core.runnables.config")
    variable = getattr(runnables, "var_child_runnable_config", None)
    if not (config := variable and variable.get()):
        return _UNNAMED
    fields = {**(config.get("configurable") or {}), **(config.get("metadata") or {})}
    thread = fields.get("thread_id")
    # "tools:ID|2|agent:ID": the ids, and the count of a subgraph's runs, differ from step to step.
    nodes = (part.partition(":")[0] for part in str(fields.get("langgraph_checkpoint_ns") or "").split("|"))
    return Names("" if thread is None else str(thread), "/".join(node for node in nodes if node and not node.isdigit()))
