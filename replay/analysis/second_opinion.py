"""The provider's own reason for a miss, set beside ours."""

from replay.diagnosis.results import EDIT_CODES, CallReport

_ANYWHERE = {"key-order", "volatile-value"}
_HISTORY = {"history-edited", "history-reordered", "history-dropped", "thinking-dropped", "compaction", "reply-altered"}
_OUR_CODES = {
    "model_changed": {"model-changed", "setting-changed"},
    "system_changed": {"system-changed", "setting-changed", *_ANYWHERE},
    "tools_changed": {"tools-changed", "tools-reordered", *_ANYWHERE},
    "messages_changed": _HISTORY | _ANYWHERE,
    "input_changed": {"system-changed", *_HISTORY, *_ANYWHERE},
    "context_compacted": {"compaction", "server-edit"},
    "prompt_cache_key_changed": {"cache-identity"},
    "service_tier_changed": {"setting-changed"},
    "text_format_changed": {"setting-changed"},
    "reasoning_effort_changed": {"setting-changed"},
    "verbosity_changed": {"setting-changed"},
}
_SECTIONS = {"system_changed": "system", "tools_changed": "tools", "messages_changed": "messages"}


def agrees(reason: str, report: CallReport) -> bool | None:
    """None where the provider gave no opinion, such as `unavailable`."""
    if reason == "cache_hit":
        return not any(cause.code in EDIT_CODES and cause.role == "counted" for cause in report.causes)
    if reason not in _OUR_CODES:
        return None
    return any(
        cause.code in _OUR_CODES[reason]
        and (cause.code not in _ANYWHERE or cause.path.startswith(_SECTIONS.get(reason, "")))
        for cause in report.causes
    )
