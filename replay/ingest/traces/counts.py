"""Token counts under the many names that tracing libraries give them."""

from typing import Literal

from msgspec import Struct

from replay.ingest.readers.values import integer
from replay.model.jsontext import JsonObject
from replay.model.usage import Usage

_ALIASES = {
    "input": "input_tokens prompt_tokens input prompt inputTokens promptTokens prompt_token_count promptTokenCount",
    "read": """cache_read.input_tokens cache_read_input_tokens cache_read_tokens cached_tokens input_tokens.cached
        prompt_details.cache_read prompt_tokens_details.cached_tokens input_tokens_details.cached_tokens
        input_token_details.cache_read input_token_details.priority_cache_read input_token_details.flex_cache_read
        input_cache_read input_priority_cache_read input_flex_cache_read input_cached_tokens cached_input_tokens
        cached_content_token_count cachedContentTokenCount cachedInputTokens cachedPromptTokens cacheReadInputTokens
        inputTokenDetails.cacheReadTokens details.cache_read_input_tokens details.cache_read_tokens
        details.cached_content_tokens prompt_cache_hit_tokens""",
    "write": """cache_write.input_tokens cache_creation.input_tokens cache_creation_input_tokens cache_write_tokens
        cache_write_input_tokens input_tokens.cache_write prompt_details.cache_write input_token_details.cache_creation
        prompt_tokens_details.cache_write_tokens input_tokens_details.cache_write_tokens input_cache_creation
        input_cache_write_tokens cacheWriteInputTokens cacheCreationInputTokens inputTokenDetails.cacheWriteTokens
        details.cache_creation_input_tokens details.cache_write_tokens""",
    "short": """cache_creation.ephemeral_5m_input_tokens input_token_details.ephemeral_5m_input_tokens
        input_cache_creation_5m input_ephemeral_5m_input_tokens""",
    "long": """cache_creation.ephemeral_1h_input_tokens input_token_details.ephemeral_1h_input_tokens
        input_cache_creation_1h input_ephemeral_1h_input_tokens cache_creation_input_tokens_above_1hr""",
    "output": """output_tokens completion_tokens output completion outputTokens completionTokens candidates_token_count
        candidatesTokenCount""",
    "reasoning": """reasoning_tokens reasoning.output_tokens reasoningTokens completion_details.reasoning
        completion_tokens_details.reasoning_tokens output_tokens_details.reasoning_tokens
        output_token_details.reasoning""",
    "more_output": "thoughts_token_count thoughtsTokenCount output_reasoning output_reasoning_tokens",
    "total": "total_tokens total totalTokens total_token_count totalTokenCount",
}
_ROLES = {alias: role for role, aliases in _ALIASES.items() for alias in aliases.split()}
_PREFIXES = ("gen_ai.usage.", "llm.token_count.", "llm.usage.", "ai.usage.", "anthropic.usage.")
_ATTRIBUTE_ROLES = {prefix + alias: role for prefix in _PREFIXES for alias, role in _ROLES.items()}


Convention = Literal["known", "found apart", "presumed"]
"""Why `input` is taken to include the cached tokens.

They were added, since the format is "known" to leave them out or the numbers show it ("found apart"). Otherwise they
are "presumed" to be in it, until another call of the same writer is found apart.
"""


class Counts(Struct, gc=False):
    input: int
    read: int | None
    write: int | None
    long: int | None
    output: int
    reasoning: int
    convention: Convention

    @property
    def fullness(self) -> tuple[bool, ...]:
        return self.read is not None, self.write is not None, self.long is not None, self.convention != "presumed"

    def usage(self, *, cache_on_top: bool, zero_read: bool, zero_write: bool) -> Usage:
        """Given what is known of the writer: how it counts, and whether a count that it left out is zero."""
        cached = (self.read or 0) + (self.write or 0) if cache_on_top and self.convention == "presumed" else 0
        read = 0 if self.read is None and (zero_read or self.write) else self.read
        write = 0 if self.write is None and zero_write else self.write
        return Usage(self.input + cached, read, write, self.output, self.long or 0, self.reasoning)


def in_attributes(attributes: JsonObject) -> Counts | None:
    return _counts(_by_role(attributes, _ATTRIBUTE_ROLES), cache_on_top=False)


def in_object(usage: JsonObject) -> Counts | None:
    """For a library's own summary, whose input count usually has the cache in it."""
    return _counts(_by_role(_flat(usage), _ROLES), cache_on_top=False)


def in_reply(usage: JsonObject) -> Counts | None:
    """For a provider's own object, or LangChain's. Anthropic and Bedrock count the cache apart."""
    found = _by_role(_flat(usage), _ROLES)
    if "prompt_token_count" in usage or "promptTokenCount" in usage:
        found.setdefault("read", 0)  # Gemini omits a count of zero.
    is_anthropic = "input_tokens" in usage and "total_tokens" not in usage and "cache_read_input_tokens" in usage
    return _counts(found, cache_on_top=is_anthropic or "cacheReadInputTokens" in usage)


def in_langfuse(details: JsonObject) -> Counts | None:
    """Langfuse keeps each token under one key, so `input` is only what has no other."""
    if "input" not in details:
        return in_reply(details)
    found = _by_role(details, _ROLES)
    others = (key for key in details if key.startswith("input_") and key not in _ROLES and "priority" not in key)
    found["input"] = found.get("input", 0) + sum(integer(details[key]) or 0 for key in others)
    # A program that fills in the counts itself may not know that, and then its total tells.
    return _counts(found, cache_on_top=found.get("total") != found["input"] + _output(found))


def _flat(usage: JsonObject) -> JsonObject:
    nested = ((key, inner) for key, inner in usage.items() if type(inner) is dict)
    return usage | {f"{key}.{name}": value for key, inner in nested for name, value in inner.items()}


def _by_role(fields: JsonObject, roles: dict[str, str]) -> dict[str, int]:
    found: dict[str, int] = {}
    for key in roles.keys() & fields.keys():
        if (count := integer(fields[key])) is not None and count >= found.get(roles[key], 0):
            found[roles[key]] = count
    return found


def _output(found: dict[str, int]) -> int:
    return found.get("output", 0) + found.get("more_output", 0)


def _counts(found: dict[str, int], *, cache_on_top: bool) -> Counts | None:
    if "input" not in found:
        return None
    read, write, long = found.get("read"), found.get("write"), found.get("long")
    if by_lifetime := found.get("short", 0) + (long or 0):
        write = max(write or 0, by_lifetime)
    elif "short" in found:
        write = write or 0
    tokens, cached, output = found["input"], (read or 0) + (write or 0), _output(found)
    is_apart = cached > tokens or (cached > 0 and found.get("total") == tokens + cached + output)
    if not (tokens := tokens + (cached if cache_on_top or is_apart else 0)):
        return None
    reasoning = found.get("reasoning") or found.get("more_output", 0)
    convention: Convention = "known" if cache_on_top else "found apart" if is_apart else "presumed"
    return Counts(tokens, read, write, long, output, reasoning, convention)
