"""OpenAI as a vendor, and what its two formats, Chat Completions and Responses, have in common."""

from datetime import date

from replay.model.blocks import OPENAI_MARKER, Block
from replay.model.dialect import MarkerSyntax
from replay.model.jsontext import Json, JsonObject, as_dict
from replay.model.rules import Rule
from replay.model.settings import Setting
from replay.model.usage import Usage, first_count
from replay.model.vendor import BaseUrl, Vendor, under

_NEW_MODELS = ("gpt-5-6", "gpt-5-7", "gpt-5-8", "gpt-5-9", "gpt-6", "gpt-7")
_IN_MEMORY_MODELS = ("gpt-3", "gpt-4", "/o1-", "/o3-", "/o4-")
_IN_MEMORY = {"ttl_s": 300, "max_ttl_s": 3600}
_RETAINED = {"ttl_s": 1800, "max_ttl_s": 86_400}
_NOT_LISTED_FOR_24H = ("gpt-4.1-mini", "gpt-4.1-nano", "gpt-5-mini", "gpt-5-nano", "gpt-5-chat", "gpt-5-pro")
_ROUTING_KEY = "set a stable prompt_cache_key, so that requests with this prefix reach the same machine"

OPENAI = Vendor(
    rank=40,
    api_hosts=r"api\.openai\.com|chatgpt\.com",
    public_hosts=under("openai.com", "chatgpt.com"),
    base_urls=(
        BaseUrl("OPENAI_BASE_URL", "https://api.openai.com/v1", outranks="OPENAI_API_BASE"),
        BaseUrl("OPENAI_API_BASE"),
    ),
    key_shape=r"sk-(?:proj|svcacct|admin)-|T3BlbkFJ",
    account_headers={"openai-organization": "organisation", "openai-project": "project"},
    other_headers=("openai-beta",),
    rules=(
        Rule(
            {"minimum_tokens": 1024, "ttl_documented": True, "surer_way": _ROUTING_KEY},
            (*_IN_MEMORY_MODELS, "gpt-5", *_NEW_MODELS),
        ),
        Rule({"keeps_thinking": False}, (*_IN_MEMORY_MODELS, "gpt-5")),
        Rule(_IN_MEMORY, _IN_MEMORY_MODELS),
        Rule(_RETAINED | {"extended_retention": True}, ("gpt-4.1-", "gpt-5", *_NEW_MODELS)),
        Rule({"extended_retention": False}, (*_NOT_LISTED_FOR_24H, *_NEW_MODELS)),
        Rule({"extended_retention": False}, hosts=("openrouter", "chatgpt.com", "githubcopilot")),
        Rule(_IN_MEMORY, ("gpt-",), ("azure",), until=date(2026, 5, 31)),
        Rule({"step_tokens": 2048}, ("gpt-5-5",)),
        Rule(
            {"implicit_breakpoints": True, "cache_key_separates": True, "keeps_thinking": True, "ttl_s": 1800},
            _NEW_MODELS,
        ),
        Rule({"lifetimes": ("30m", "12h")}, _NEW_MODELS),
        Rule({"lifetimes": ()}, hosts=("chatgpt.com",)),
    ),
)

LEAST_REASONED_OUTPUT = 16  # OpenAI refuses less on Responses, and its reasoning models fail on less in Chat.
SHARED_SETTINGS = (
    Setting("parallel_tool_calls", "tools", default=True),
    Setting("service_tier", "tools", default="auto"),
    Setting("tool_choice", "messages", documented=False, default="auto"),
    Setting("prompt_cache_options.mode", "tools", documented=False, default="implicit"),
    Setting("reasoning.effort", "tools"),
)


def _takes_breakpoint(block: Block, model: str) -> bool:
    is_content = block.path[:1] == ("content",) and block.role != "assistant"
    return is_content or (block.kind == "result" and not block.value.keys().isdisjoint(("content", "output")))


BREAKPOINT = MarkerSyntax(OPENAI_MARKER, {"mode": "explicit"}, accepts=_takes_breakpoint)


_LONG_WRITES = (
    "cache_write_tokens_details.ttl_12h_tokens",
    "cache_write_tokens_details.ttl_1h_tokens",  # Qwen
    "cache_creation.ephemeral_1h_input_tokens",  # Qwen
    "cache_creation_token_details.ephemeral_1h_input_tokens",  # LiteLLM
)
_WRITES_BY_LIFETIME = frozenset(path.partition(".")[0] for path in _LONG_WRITES)


def splits_writes(usage: JsonObject) -> bool:
    details = _prompt_details(usage)
    return not _WRITES_BY_LIFETIME.isdisjoint(details) and any(map(details.get, _WRITES_BY_LIFETIME))


def openai_usage(usage: JsonObject, timings: Json = None, *, model: str = "") -> Usage | None:
    """Also for the servers and gateways that imitate OpenAI."""
    total = first_count(usage, "prompt_tokens", "input_tokens")
    details = _prompt_details(usage)
    read = first_count(details, "cached_tokens")
    if read is None:
        read = first_count(
            usage, "prompt_cache_hit_tokens", "cache_read_input_tokens", "cached_tokens", "num_cached_tokens"
        )
    output = first_count(usage, "completion_tokens", "output_tokens")
    if timings and (reused := first_count(timings, "cache_n")) is not None:  # llama.cpp may send no usage.
        read = reused
        total = total or reused + (first_count(timings, "prompt_n") or 0)
        output = output or first_count(timings, "predicted_n")
    if not total:
        return None
    write = first_count(details, "cache_write_tokens", "cache_creation_tokens", "cache_creation_input_tokens")
    if write is None:
        write = first_count(usage, "cache_creation_input_tokens")
    if write and write == read and ("gemini" in model or read + write > total):
        write = 0  # OpenRouter stores a prefix for Gemini and reads it in the same call, and counts it as both.
    long = first_count(details, *_LONG_WRITES) if write else 0
    thought = first_count(usage, "completion_tokens_details.reasoning_tokens", "output_tokens_details.reasoning_tokens")
    output, thought = output or 0, thought or 0
    # xAI leaves reasoning out of the output, and Google does not even count it. Both have it in the total.
    uncounted = (first_count(usage, "total_tokens") or 0) - total - output
    if uncounted > 0 and not thought and "gemini" in model:
        thought = uncounted
    if uncounted == thought or (thought > output and "total_tokens" not in usage):
        output += thought
    if write:  # A gateway to Claude may leave the writes, or the whole cache, out of its count of the prompt.
        total = max(total, (read or 0) + write)
    return Usage(total, read, write, output, long or 0, thought)


def _prompt_details(usage: JsonObject) -> JsonObject:
    return as_dict(usage.get("prompt_tokens_details") or usage.get("input_tokens_details"))
