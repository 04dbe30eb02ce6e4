"""The session and the agent that a client names in its request."""

from collections.abc import Callable, Mapping

from replay.model.jsontext import Json, as_text, dig, parse_or_none

SESSION_HEADER = "x-replay-session"
AGENT_HEADER = "x-replay-agent"

_SESSION_HEADERS = (
    "x-claude-code-session-id",
    *("session-id", "session_id"),  # Codex
    *("x-parent-session-id", "x-opencode-session", "x-session-affinity", "x-session-id"),  # opencode
)
# Codex and opencode give the main agent the session's own id.
_AGENT_HEADERS = ("x-claude-code-agent-id", "thread-id", "x-opencode-session", "x-session-affinity", "x-session-id")


def names_from(headers: Mapping[str, str], field: Callable[[str], Json] = lambda path: None) -> tuple[str, str]:
    """The session and the agent, each empty when unknown. Header names are in lower case.

    `field` gives the body's value at a dotted path.
    """
    session = _first(headers, _SESSION_HEADERS) or _session_in(field)
    agent = _first(headers, _AGENT_HEADERS)
    return (
        _first(headers, (SESSION_HEADER,)) or session,
        _first(headers, (AGENT_HEADER,)) or ("" if agent == session else agent),
    )


def _first(headers: Mapping[str, str], names: tuple[str, ...]) -> str:
    return next((value for name in names if (value := headers.get(name, "").strip())), "")


def _session_in(field: Callable[[str], Json]) -> str:
    """Claude Code's `metadata.user_id` is JSON or ends in `_session_ID`. Gemini CLI has a field for it."""
    user = as_text(field("metadata.user_id"))
    if user.startswith("{"):
        return as_text(dig(parse_or_none(user), "session_id"))
    return user.partition("_account_")[2].partition("_session_")[2] or as_text(field("request.session_id"))
