"""The attributes that name a span's calls. The hook reads them too, in Pythons that have only the standard library."""

_METADATA_PREFIXES = (
    "",  # Inside the attribute `metadata`.
    *("langfuse.observation.metadata.", "langfuse.trace.metadata.", "langsmith.metadata."),
    *("traceloop.association.properties.", "ai.telemetry.metadata."),
)


def _in_metadata(*keys: str) -> tuple[str, ...]:
    return tuple(prefix + key for key in keys for prefix in _METADATA_PREFIXES)


# Each attribute's field in `spans.Names`, the most telling first.
FIELDS = {
    **dict.fromkeys(("session.id", "langfuse.session.id", "mlflow.trace.session"), "session"),
    "gen_ai.conversation.id": "conversation",
    **dict.fromkeys(_in_metadata("thread_id", "session_id", "sessionId", "conversation_id"), "session"),
    **dict.fromkeys(("gen_ai.agent.name", "agent.name", *_in_metadata("lc_agent_name")), "agent"),
    "ai.telemetry.functionId": "agent",
    **dict.fromkeys(("langfuse.release", "service.version", "mlflow.source.git.commit"), "release"),
    **dict.fromkeys(_in_metadata("revision_id"), "release"),
}
RANKS = {key: rank for rank, key in enumerate(FIELDS)}
