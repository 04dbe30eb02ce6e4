"""OpenAI Chat Completions, and the gateways and servers that speak it."""

from collections.abc import Iterator
from typing import ClassVar

from replay.model.blocks import (
    TTL_SECONDS,
    Block,
    block,
    canonical,
    marker_ttl,
    result_block,
    text_block,
    tool_block,
    ttl_of,
)
from replay.model.body import Body
from replay.model.dialect import NO_ARGUMENTS, Reply, Vocabulary, WritableDialect, append_text, error_text
from replay.model.jsontext import Json, JsonObject, as_dict, as_list, as_text, dig, first_item
from replay.model.settings import CacheOptions, Setting
from replay.providers.anthropic import CACHE_CONTROL, asks_to_keep_thinking, default_thinking
from replay.providers.common.charges import stated_charge, tier_of
from replay.providers.openai import LEAST_REASONED_OUTPUT, SHARED_SETTINGS, openai_usage, splits_writes

TEXT_TYPES = ("text", "input_text", "output_text")
_REASONING_KEYS = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks")
_UNRENDERED = frozenset({"index", "type", "provider_specific_fields"})
_ENVELOPE = frozenset({"role"})


def read_tool(tool: Json) -> list[Block]:
    fields = as_dict(tool)
    name = dig(fields, "function.name") or dig(fields, "custom.name") or fields.get("name") or fields.get("type")
    return [] if fields.get("defer_loading") else [tool_block((), tool, as_text(name))]


def read_content(role: str, content: Json) -> list[Block]:
    """A message's content, in either of OpenAI's formats."""
    if type(content) is not list:
        return [text_block(role, ("content",), content)] if content else []
    blocks = []
    for index, part in enumerate(content):
        fields, path = as_dict(part), ("content", index)
        type_name = as_text(fields.get("type"))
        if type_name in TEXT_TYPES:
            blocks.append(text_block(role, path, fields.get("text"), text_path=("text",), ttl=marker_ttl(part)))
        else:
            media = any(word in type_name for word in ("image", "file", "audio"))
            value = canonical(part)
            blocks.append(block(role, "media" if media else "other", path, value, ttl=marker_ttl(part), name=type_name))
    return blocks


def read_message(message: Json) -> list[Block]:
    fields = as_dict(message)
    role = as_text(fields.get("role"))
    if role == "tool":
        value, ident = canonical(fields, _ENVELOPE), as_text(fields.get("tool_call_id"))
        return [result_block(role, (), value, "content", ttl=marker_ttl(fields), ident=ident)]
    blocks = []
    for key in _REASONING_KEYS:
        if fields.get(key):
            blocks.append(block(role, "thinking", (key,), canonical(fields[key])))
    if fields.get("name"):
        blocks.append(block(role, "other", ("name",), fields["name"], name="name"))
    blocks += read_content(role, fields.get("content"))
    for index, call in enumerate(as_list(fields["tool_calls"])) if "tool_calls" in fields else ():
        name, ident = as_text(dig(call, "function.name")), as_text(dig(call, "id"))
        value = canonical(call, _UNRENDERED)
        blocks.append(block(role, "call", ("tool_calls", index), value, ttl=marker_ttl(call), name=name, ident=ident))
    if blocks and type(marker := fields.get("cache_control")) is dict:
        blocks[-1].ttl = ttl_of(marker)
    return blocks


def is_short_retention(retention: Json) -> bool:
    return retention in ("in_memory", "in-memory")


class OpenAiDialect(WritableDialect):
    """What Chat Completions and Responses do alike."""

    thinking_budgets = ("thinking.budget_tokens", "reasoning.max_tokens")  # Gateways take these.
    transport_fields: ClassVar[tuple[str, ...]] = (
        *WritableDialect.transport_fields,
        "prompt_cache_options.comparison_response_id",
    )

    def cache_options(self, request: Body) -> CacheOptions:
        fields = request.outline()
        options = as_dict(fields.get("prompt_cache_options"))
        return CacheOptions(
            lifetime_s=TTL_SECONDS.get(as_text(options.get("ttl"))),
            explicit_only=options.get("mode") == "explicit",
            short_retention=is_short_retention(fields.get("prompt_cache_retention")),
            names_stored_prompt=bool(request.get("prompt")),
            has_routing_key=bool(request.get("prompt_cache_key")),
            truncates=fields.get("truncation") == "auto",
            keeps_thinking="context_management" in fields and asks_to_keep_thinking(request),  # Gateways pass it on.
        )

    def key_header(self, path: str, recorded: dict[str, str]) -> str:
        return "api-key" if "/deployments/" in path else "authorization"


class Chat(OpenAiDialect):
    name = "chat"
    endpoint = r"/chat/completions"
    telling_urls = ("/chat/completions", "/deployments/")
    rank = 30
    layout = (("tools", "tools", read_tool), ("functions", "tools", read_tool), ("messages", "messages", read_message))
    settings = (
        Setting("cache_prompt", "tools", default=True),
        Setting("response_format", "system", default={"type": "text"}),
        Setting("reasoning_effort", "tools"),
        Setting("verbosity", "tools"),
        Setting("chat_template_kwargs", "tools"),
        Setting("thinking", "messages", documented=False, models_default=default_thinking),
        Setting("reasoning.max_tokens", "messages"),
        Setting("reasoning.enabled", "messages", documented=False),
        Setting("lora", "tools"),
        *SHARED_SETTINGS,
    )
    marker = CACHE_CONTROL
    vocabulary = Vocabulary(
        choices="provider finish_reason reasoning_effort verbosity prompt_cache_retention detail",
        ids="tool_call_id",
        figures="cost",
        others="""function custom strict image_url file_id file tool_calls refusal annotations logprobs reasoning
        reasoning_content reasoning_details thinking_blocks provider_specific_fields max_completion_tokens
        stream_options include_usage parallel_tool_calls response_format json_schema chat_template_kwargs
        enable_thinking lora cache_prompt cache_salt id_slot prompt_cache_key prompt_cache_options choices x_groq""",
    )
    usage_fields = ("usage", "timings")
    cache_report_fields = ("x_groq", "cost")
    lists_system = ends_with_done = True
    default_path = "/v1/chat/completions"
    usage_hint = (
        'Streamed calls need stream_options={"include_usage": true} (stream_usage=True in LangChain). '
        "vLLM needs --enable-prompt-tokens-details, and SGLang --enable-cache-report. "
        "Groq and SGLang send no count when nothing was read."
    )

    def fits(self, request: JsonObject, reply: JsonObject) -> bool:
        return "messages" in request and "choices" in reply

    def read_reply(self, reply: JsonObject) -> Reply:
        choice = as_dict(first_item(reply.get("choices")))
        counts, model = as_dict(reply.get("usage") or dig(reply, "x_groq.usage")), as_text(reply.get("model"))
        return Reply(
            read_message(as_dict(choice.get("message")) | {"role": "assistant"}),
            openai_usage(counts, reply.get("timings"), model=model),
            stated_charge(reply, splits_writes=splits_writes(counts)),
            id=as_text(reply.get("id")),
            model=model,
            error=error_text(reply),
            upstream=as_text(reply.get("provider")),
            service_tier=tier_of(reply.get("service_tier") or counts.get("service_tier")),
            self_hosted="timings" in reply,
        )

    def assemble(self, events: list[JsonObject]) -> JsonObject | None:
        if not any("choices" in event for event in events):
            return None
        body: JsonObject = {}
        choices: dict[str, JsonObject] = {}
        for event in events:
            body |= {key: value for key, value in event.items() if value and key != "obfuscation"}
            for chunk in map(as_dict, as_list(event.get("choices"))):
                index = chunk.get("index", 0)
                choice = choices.setdefault(str(index), {"index": index, "message": {}, "finish_reason": None})
                choice["finish_reason"] = chunk.get("finish_reason") or choice["finish_reason"]
                _merge(choice["message"], as_dict(chunk.get("delta")))
        for choice in choices.values():
            for call in as_list(choice["message"].get("tool_calls")):
                call.pop("index", None)
        return body | {"object": "chat.completion", "choices": list(choices.values())}

    def events(self, reply: JsonObject) -> Iterator[JsonObject]:
        chunk = reply | {"object": "chat.completion.chunk", "usage": None}
        for choice in map(as_dict, as_list(reply.get("choices"))):
            delta, place = dict(as_dict(choice.get("message"))), {"index": choice.get("index", 0)}
            if calls := as_list(delta.get("tool_calls")):
                delta["tool_calls"] = [as_dict(call) | {"index": index} for index, call in enumerate(calls)]
            yield chunk | {"choices": [place | {"delta": delta, "finish_reason": None}]}
            yield chunk | {"choices": [place | {"delta": {}, "finish_reason": choice.get("finish_reason")}]}
        if reply.get("usage"):
            yield chunk | {"choices": [], "usage": reply["usage"]}

    def reply_items(self, reply: JsonObject) -> list[Json]:
        messages = (as_dict(dig(choice, "message")) for choice in as_list(reply.get("choices"))[:1])
        return [{key: value for key, value in message.items() if value} for message in messages]

    def output_limit(self, request: JsonObject, model: str, least: int) -> dict[str, int | None]:
        is_openai = model.startswith(("gpt-", "o1", "o3", "o4")) and not request.get("max_tokens")
        if is_openai or request.get("max_completion_tokens"):
            return {"max_completion_tokens": max(least, LEAST_REASONED_OUTPUT), "max_tokens": None}
        return {"max_tokens": least}

    def system_item(self, text: str) -> Json:
        return {"role": "system", "content": text}

    def with_tool(self, tools: list[Json], named: JsonObject, path: str) -> list[Json]:
        function = named | {"parameters": NO_ARGUMENTS}
        return [function if path == "functions" else {"type": "function", "function": function}, *tools]


def _merge(whole: JsonObject, delta: JsonObject) -> None:
    """Add a delta: texts grow, objects merge, and list items find their place by index."""
    for key, more in delta.items():
        if type(more) is dict:
            whole[key] = as_dict(whole.get(key))
            _merge(whole[key], more)
        elif type(more) is list:
            items = whole[key] = as_list(whole.get(key))
            for item in map(as_dict, more):
                if not items or _starts_anew(items, item):
                    items.append({})
                same = (known for known in reversed(items) if not known or known.get("index") == item.get("index"))
                _merge(next(same, items[-1]), item)
        elif type(more) is str and key not in ("role", "id", "type", "name", "format"):
            append_text(whole, key, more)
        elif not whole.get(key):
            whole[key] = more


def _starts_anew(items: list[JsonObject], item: JsonObject) -> bool:
    if item.get("id"):
        return all(known.get("id") != item["id"] for known in items)
    return all(known.get("index") != item.get("index") for known in items)
