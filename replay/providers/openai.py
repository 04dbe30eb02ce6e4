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
            {"minimum_tokens": 1024, "ttl_s": 1800, "max_ttl_s": 86_400, "ttl_documented": True},
            ("gpt-3", "gpt-4", "gpt-5", "/o1", "/o3", "/o4", *_NEW_MODELS),
        ),
        Rule({"keeps_thinking": False}, ("gpt-3", "gpt-4", "gpt-5", "/o1", "/o3", "/o4")),
        Rule({"ttl_s": 300, "max_ttl_s": 3600}, ("gpt-",), ("azure",), until=date(2026, 5, 31)),
        Rule({"step_tokens": 2048}, ("gpt-5-5",)),
        Rule(
            {"implicit_breakpoints": True, "cache_key_separates": True, "keeps_thinking": True, "ttl_s": 1800},
            _NEW_MODELS,
        ),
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


def openai_usage(usage: JsonObject, timings: Json = None) -> Usage | None:
    """Also for the servers and gateways that imitate OpenAI."""
    total = first_count(usage, "prompt_tokens", "input_tokens")
    details = as_dict(usage.get("prompt_tokens_details") or usage.get("input_tokens_details"))
    read = first_count(details, "cached_tokens")
    if read is None:
        read = first_count(
            usage, "prompt_cache_hit_tokens", "cache_read_input_tokens", "cached_tokens", "num_cached_tokens"
        )
    output = first_count(usage, "completion_tokens", "output_tokens")
    if (reused := first_count(timings, "cache_n")) is not None:  # llama.cpp sends this even with no usage.
        read = reused
        total = total or reused + (first_count(timings, "prompt_n") or 0)
        output = output or first_count(timings, "predicted_n")
    if not total:
        return None
    write = first_count(details, "cache_write_tokens", "cache_creation_tokens")
    if write is None:
        write = first_count(usage, "cache_creation_input_tokens")
    long = first_count(
        details, "cache_write_tokens_details.ttl_12h_tokens", "cache_creation_token_details.ephemeral_1h_input_tokens"
    )
    thought = first_count(usage, "completion_tokens_details.reasoning_tokens", "output_tokens_details.reasoning_tokens")
    return Usage(input=total, read=read, write=write, output=output or 0, write_long=long or 0, reasoning=thought or 0)
