"""Usage in the Messages format, where the server may run a model several times for one call.

It does so for its own tools, an advisor, a compaction, and a fallback after a refusal.
"""

from msgspec.structs import replace

from replay.model.charge import Pass
from replay.model.dialect import Reply
from replay.model.jsontext import Json, JsonObject, as_dict, as_list, as_text, dig
from replay.model.usage import Usage, cache_on_top
from replay.providers.common.charges import stated_charge, tier_of

FIRST_PASS = "at_message_start"
"""Our own field in the usage of a stream that was added up. The last event's counts replace the first pass's."""
_BILLED_REFUSALS = frozenset({"bio", "frontier_llm", "reasoning_extraction"})


def anthropic_usage(usage: JsonObject) -> Usage | None:
    return cache_on_top(
        plain=usage.get("input_tokens"),
        read=usage.get("cache_read_input_tokens"),
        write=usage.get("cache_creation_input_tokens"),
        output=usage.get("output_tokens"),
        long=dig(usage.get("cache_creation"), "ephemeral_1h_input_tokens"),
    )


def with_first_pass(message: JsonObject, at_start: JsonObject) -> JsonObject:
    """A stream's message, with the counts that it began with if server tools added to them.

    Without such tools a difference means nothing: gateways begin with zeros or with a guess.
    """
    counts = as_dict(message.get("usage"))
    first, total = anthropic_usage(at_start), anthropic_usage(counts)
    if first and total and first.input < total.input and _runs(message) > 1:
        return message | {"usage": counts | {FIRST_PASS: at_start}}
    return message


def read_usage(message: JsonObject) -> Reply:
    """The part of a reply that its usage tells."""
    counts = as_dict(message.get("usage"))
    total, runs = anthropic_usage(counts), _runs(message)
    reply = Reply(
        usage=total,
        charge=stated_charge(message, splits_writes=bool(counts.get("cache_creation"))),
        service_tier="fast" if counts.get("speed") == "fast" else tier_of(counts.get("service_tier")),
    )
    passes = _passes(counts) if "iterations" in counts else []
    if len(passes) > 1 or (passes and not total):  # A compaction on demand is in no total.
        _read_iterations(reply, passes, message)
    elif total and runs > 1:
        _read_sum(reply, total, anthropic_usage(as_dict(counts.get(FIRST_PASS))), runs)
    if total and not total.output and not passes[1:] and message.get("stop_details") and _refused_for_free(message):
        reply.charge = replace(reply.charge, usd=0.0)
    return reply


def _passes(counts: JsonObject) -> list[tuple[str, Pass]]:
    """Each with its type."""
    return [
        (as_text(entry.get("type")), Pass(usage, as_text(entry.get("model"))))
        for entry in map(as_dict, as_list(counts.get("iterations")))
        if (usage := anthropic_usage(entry))
    ]


def _read_iterations(reply: Reply, passes: list[tuple[str, Pass]], message: JsonObject) -> None:
    every = [each for _, each in passes]
    reply.usage = replace(every[0].usage, output=sum(each.usage.output for each in every))
    # An advisor's prompt is its own, and a compaction's is the one that it closes.
    if spoken := [each.usage for kind, each in passes if kind in ("message", "fallback_message")]:
        reply.cached_tokens_left = _cached(spoken[-1].read, spoken[-1].write)
    billed = tuple(each for each in every if each.usage.output or not _refused_for_free(message))
    reply.charge = replace(reply.charge, passes=billed, usd=reply.charge.usd if billed else 0.0)


def _read_sum(reply: Reply, total: Usage, first: Usage | None, runs: int) -> None:
    """Each pass reads what the one before it left, so the cache grows by all that was written."""
    reply.charge = replace(reply.charge, passes=(Pass(total, runs=runs),))
    if first:
        reply.usage = replace(first, output=total.output)
        reply.cached_tokens_left = _cached(first.read, total.write)
    else:
        reply.summed = True
        reply.cached_tokens_left = total.write if total.read == 0 else None


def _cached(read: int | None, write: int | None) -> int | None:
    return None if read is None or write is None else read + write


def _runs(message: JsonObject) -> int:
    """How often the model ran, at most: once, and again after each batch of results from the server's tools."""
    runs, was_result = 1, False
    for item in as_list(message.get("content")):
        is_result = as_text(dig(item, "type")).endswith("tool_result")
        runs += is_result and not was_result
        was_result = is_result
    return runs


def _refused_for_free(message: JsonObject) -> bool:
    """A refusal before any output reports its tokens, but is billed in only a few categories."""
    refusals: list[Json] = [dig(item, "trigger") for item in as_list(message.get("content"))]
    if message.get("stop_reason") == "refusal":
        refusals.append(message.get("stop_details"))
    categories = {as_text(dig(each, "category")) for each in refusals if each}
    return bool(categories) and _BILLED_REFUSALS.isdisjoint(categories)
