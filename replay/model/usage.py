"""Token counts, normalised once for every provider."""

from msgspec import Struct

from replay.model.jsontext import Json, JsonObject, as_count, as_dict, as_list, dig


class Usage(Struct, gc=False):
    input: int
    """All prompt tokens, cached or not."""
    read: int | None
    write: int | None
    """None where the provider does not report writes."""
    output: int = 0
    write_long: int = 0
    """The part of `write` that was billed at the long lifetime."""
    reasoning: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input + other.input,
            None if self.read is None else self.read + (other.read or 0),
            None if self.write is None else self.write + (other.write or 0),
            self.output + other.output,
            self.write_long + other.write_long,
            self.reasoning + other.reasoning,
        )


def anthropic_usage(usage: JsonObject) -> Usage | None:
    return _cache_on_top(
        usage.get("input_tokens"),
        usage.get("cache_read_input_tokens"),
        usage.get("cache_creation_input_tokens"),
        usage.get("output_tokens"),
        dig(usage, "cache_creation.ephemeral_1h_input_tokens"),
    )


def converse_usage(usage: JsonObject) -> Usage | None:
    details = map(as_dict, as_list(usage.get("cacheDetails")))
    long = sum(as_count(detail.get("inputTokens")) or 0 for detail in details if detail.get("ttl") == "1h")
    read, write = usage.get("cacheReadInputTokens"), usage.get("cacheWriteInputTokens")
    return _cache_on_top(usage.get("inputTokens"), read, write, usage.get("outputTokens"), long)


def openai_usage(usage: JsonObject, timings: Json = None) -> Usage | None:
    """Chat and Responses, and the servers and gateways that imitate them."""
    total = _first(usage, "prompt_tokens", "input_tokens")
    details = as_dict(usage.get("prompt_tokens_details") or usage.get("input_tokens_details"))
    read = _first(details, "cached_tokens")
    if read is None:
        read = _first(usage, "prompt_cache_hit_tokens", "cache_read_input_tokens", "cached_tokens", "num_cached_tokens")
    output = _first(usage, "completion_tokens", "output_tokens")
    if (reused := _first(as_dict(timings), "cache_n")) is not None:  # llama.cpp sends this even with no usage.
        read = reused
        total = total or reused + (_first(timings, "prompt_n") or 0)
        output = output or _first(timings, "predicted_n")
    if not total:
        return None
    write = _first(details, "cache_write_tokens", "cache_creation_tokens")
    if write is None:
        write = _first(usage, "cache_creation_input_tokens")
    long = _first(
        details, "cache_write_tokens_details.ttl_12h_tokens", "cache_creation_token_details.ephemeral_1h_input_tokens"
    )
    reasoning = _first(usage, "completion_tokens_details.reasoning_tokens", "output_tokens_details.reasoning_tokens")
    return Usage(total, read, write, output or 0, long or 0, reasoning or 0)


def gemini_usage(usage: JsonObject) -> Usage | None:
    total = _first(usage, "promptTokenCount", "total_input_tokens")
    if not total:
        return None
    read = _first(usage, "cachedContentTokenCount", "total_cached_tokens") or 0  # Gemini omits a count of zero.
    thoughts = _first(usage, "thoughtsTokenCount", "total_thought_tokens") or 0
    output = _first(usage, "candidatesTokenCount", "total_output_tokens") or 0
    return Usage(total, read, None, output + thoughts, reasoning=thoughts)


def _cache_on_top(plain: Json, read: Json, write: Json, output: Json, long: Json) -> Usage | None:
    """For APIs whose input count leaves cached tokens out."""
    plain, read, write = as_count(plain), as_count(read), as_count(write)
    total = (plain or 0) + (read or 0) + (write or 0)
    if plain is None or not total:
        return None
    return Usage(total, 0 if read is None and write else read, write, as_count(output) or 0, as_count(long) or 0)


def _first(holder: JsonObject, *paths: str) -> int | None:
    for path in paths:
        if (value := dig(holder, path)) is not None:
            return as_count(value)
    return None
