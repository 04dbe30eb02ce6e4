"""The adapters that keep track of sessions and agents. They record nothing."""

from replay.record.adapters.patching import Adapter
from replay.record.frameworks import google_adk, openai_agents, opentelemetry, strands

NAMING_ADAPTERS: dict[str, Adapter] = {  # By the module that each one patches.
    "agents.run": openai_agents.adapt_runner,
    "agents.tracing.provider": openai_agents.adapt_tracing,
    "google.adk.agents.base_agent": google_adk.adapt,
    "opentelemetry.sdk.trace": opentelemetry.adapt_sdk,
    "opentelemetry.trace": opentelemetry.adapt_api,
    "strands.agent.agent": strands.adapt_agent,
    "strands.multiagent.graph": strands.adapt_graph,
    "strands.multiagent.swarm": strands.adapt_swarm,
}
