"""The providers' cache rules, as dated data. Later entries override earlier ones, and a user's come last."""

from collections.abc import Sequence
from datetime import UTC, date, datetime
from typing import Any

from msgspec import convert

from replay.model.rules import Rule, Rules

CHECKED_ON = date(2027, 1, 2)


_BREAKPOINTS = {
    "cache": "breakpoint",
    "minimum_tokens": 1024,
    "ttl_s": 300,
    "ttl_documented": True,
    "max_breakpoints": 4,
}
_NEW_OPENAI = ("gpt-5-6", "gpt-5-7", "gpt-5-8", "gpt-5-9", "gpt-6", "gpt-7")

BUILT_IN = (
    Rule({"ttl_s": 600}, hosts=("openrouter",)),
    Rule(_BREAKPOINTS | {"merges_tool_runs": True, "key_order_documented": True}, ("claude",)),
    Rule({"changed_prefix_error": "bound to a different conversation"}, ("claude",)),
    Rule({"drops_unhashed_lead": True}, hosts=("api.anthropic.com",)),
    Rule({"merges_tool_runs": False}, ("claude",), ("bedrock",)),
    Rule({"takes_request_marker": False}, hosts=("bedrock",)),
    Rule({"minimum_tokens": 2048}, ("opus-4-7", "mythos-preview", "haiku-3", "3-5-haiku", "3-haiku")),
    Rule({"minimum_tokens": 4096}, ("opus-4-5", "opus-4-6", "haiku-4-5", "4-5-haiku", "4-5-opus", "4-6-opus")),
    Rule({"minimum_tokens": 4096}, ("opus-4-7",), ("bedrock",)),
    Rule({"minimum_tokens": 512}, ("opus-5", "sonnet-5-5", "sonnet-5-6", "haiku-5", "fable-5", "mythos-5")),
    Rule({"keeps_thinking": False}, ("claude-3", "haiku-4", "sonnet-4", "opus-4")),
    Rule({"keeps_thinking": True}, ("sonnet-4-6", "opus-4-5", "opus-4-6", "opus-4-7", "opus-4-8")),
    Rule({"default_effort": "high"}, ("claude",)),
    Rule({"default_effort": "medium"}, ("sonnet-5-6", "opus-5-5")),
    Rule(_BREAKPOINTS | {"max_cached_tokens": 20_000}, ("amazon-nova",)),
    Rule({"lifetimes": ()}, ("nova",)),
    Rule(
        {"minimum_tokens": 1024, "ttl_s": 1800, "max_ttl_s": 86_400, "ttl_documented": True, "keeps_thinking": False},
        ("gpt-3", "gpt-4", "gpt-5", "/o1", "/o3", "/o4", *_NEW_OPENAI),
    ),
    Rule({"ttl_s": 300, "max_ttl_s": 3600}, ("gpt-",), ("azure",), until=date(2026, 5, 31)),
    Rule({"step_tokens": 2048}, ("gpt-5-5",)),
    Rule(
        {"implicit_breakpoints": True, "cache_key_separates": True, "keeps_thinking": True, "ttl_s": 1800},
        _NEW_OPENAI,
    ),
    Rule({"minimum_tokens": 2048, "ttl_s": 3600, "max_ttl_s": 86_400}, ("gemini",)),
    Rule({"minimum_tokens": 4096}, ("gemini-3", "gemini-4")),
    Rule({"step_tokens": 2304}, ("gemini-4",)),
    Rule({"reads_branches": False}, hosts=("deepseek",)),
)


class Rulebook:
    def __init__(self, overrides: Sequence[Rule] = ()) -> None:
        self._rules = (*BUILT_IN, *overrides)
        self._known: dict[tuple[str, str, int | None], Rules] = {}

    def lookup(self, model: str, host: str, when: float | None) -> Rules:
        key = (model, host, None if when is None else int(when // 86_400))
        if (rules := self._known.get(key)) is None:
            day = CHECKED_ON if when is None else datetime.fromtimestamp(when, UTC).date()
            fields: dict[str, Any] = {}
            for rule in self._rules:
                if _applies(rule, "/" + _plain(model), host, day):
                    fields |= rule.set
            rules = self._known[key] = convert(fields, Rules)
        return rules


def _applies(rule: Rule, model: str, host: str, day: date) -> bool:
    return (
        (not rule.models or any(_plain(name) in model for name in rule.models))
        and (not rule.hosts or any(name in host for name in rule.hosts))
        and (rule.since or day) <= day <= (rule.until or day)
    )


def _plain(model: str) -> str:
    """Gateways write `claude-sonnet-4.6` for `claude-sonnet-4-6`."""
    return model.lower().replace(".", "-")
