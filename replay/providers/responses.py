"""OpenAI Responses, over HTTP or WebSocket."""

from collections.abc import Iterator

from replay.model.blocks import Block, Kind, block, canonical, marker_ttl, result_block, text_block, tool_block
from replay.model.dialect import HeldHistory, Reply, Vocabulary, error_text
from replay.model.jsontext import Json, JsonObject, as_dict, as_list, as_text, dig
from replay.model.rules import Rules
from replay.model.settings import Setting
from replay.providers.chat import OpenAiDialect, is_short_retention, read_content, read_tool
from replay.providers.common.charges import stated_charge, tier_of
from replay.providers.openai import BREAKPOINT, LEAST_REASONED_OUTPUT, SHARED_SETTINGS, openai_usage, splits_writes

_UNRENDERED = frozenset({"id", "status", "metadata", "internal_chat_message_metadata_passthrough"})
_HOSTED_CALLS = frozenset(
    {"web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call", "mcp_call"}
)


def read_instructions(text: Json) -> list[Block]:
    return [text_block("developer", (), text)] if text else []


def read_item(item: Json) -> list[Block]:
    if type(item) is not dict:
        return [text_block("user", (), item)]
    type_name = as_text(item.get("type"))
    if type_name == "additional_tools":
        tools = enumerate(as_list(item.get("tools")))
        return [tool_block(("tools", index), tool, as_text(dig(tool, "name"))) for index, tool in tools]
    if type_name == "message" or (not type_name and "role" in item):
        return read_content(as_text(item.get("role")), item.get("content"))
    role, kind = _role_and_kind(type_name)
    value = canonical(item, _UNRENDERED)
    if type_name == "item_reference" or (kind == "thinking" and "encrypted_content" not in value):
        value["id"] = item.get("id")  # All that tells such items apart.
    if value.get("content") == []:
        del value["content"]
    ident, name = as_text(item.get("call_id") or item.get("id")), as_text(item.get("name")) or type_name
    if kind == "result":
        return [result_block(role, (), value, "output", ttl=marker_ttl(item), ident=ident)]
    return [block(role, kind, (), value, ttl=marker_ttl(item), name=name, ident=ident)]


def _role_and_kind(type_name: str) -> tuple[str, Kind]:
    if type_name == "reasoning":
        return "assistant", "thinking"
    if type_name in ("compaction", "compaction_summary"):
        return "user", "compaction"
    if type_name.endswith("_output"):
        return "tool", "result"
    if type_name == "image_generation_call":
        return "assistant", "media"
    if type_name.endswith("_call") or type_name == "item_reference":
        return "assistant", "call"
    return "user", "other"


class Responses(OpenAiDialect):
    name = "responses"
    endpoint = r"/responses(?:/compact)?"
    telling_keys = ("model", "prompt")
    rank = 60
    layout = (
        ("tools", "tools", read_tool),
        ("instructions", "system", read_instructions),
        ("input", "messages", read_item),
    )
    settings = (
        Setting("prompt", "tools"),
        Setting("text.format", "system", default={"type": "text"}),
        Setting("text.verbosity", "tools", default="medium"),
        Setting("context_management", "tools"),
        Setting("reasoning.context", "messages", documented=False),
        *SHARED_SETTINGS,
    )
    usage_hint = "Read each stream to its last event, which holds the usage."
    marker = BREAKPOINT
    marker_advice = f"add {BREAKPOINT.name} to"
    thinking_advice = 'set reasoning.context to "all_turns"'
    vocabulary = Vocabulary(
        choices="truncation include reasoning.context reasoning.summary prompt_cache_diagnostics.reason",
        ids="call_id previous_response_id",
        opaque="encrypted_content",
        content="variables output_schema",
        others="internal_chat_message_metadata_passthrough context conversation created_at prompt_cache_diagnostics",
    )
    previous_reply_field = "previous_response_id"
    cache_report_fields = ("prompt_cache_diagnostics",)
    last_events = ("response.completed", "response.incomplete", "response.failed")
    default_path = "/v1/responses"
    transport_fields = (*OpenAiDialect.transport_fields, "type", "generate", "stream_id")  # A WebSocket's.
    text_type = "input_text"

    def fits(self, request: JsonObject, reply: JsonObject) -> bool:
        return "model" in request and not request.keys().isdisjoint(("input", "previous_response_id"))

    def held_history(self, request: JsonObject) -> HeldHistory | None:
        if previous := super().held_history(request):
            return previous
        conversation = as_text(request.get("conversation")) or as_text(dig(request, "conversation.id"))
        return HeldHistory("conversation", conversation, grows=True) if conversation else None

    def lifetimes(self, rules: Rules) -> tuple[str, ...]:
        return rules.lifetimes

    def read_reply(self, reply: JsonObject) -> Reply:
        counts, model = as_dict(reply.get("usage")), as_text(reply.get("model"))
        read = Reply(
            [],
            openai_usage(counts, model=model),
            stated_charge(reply, splits_writes=splits_writes(counts)),
            summed=bool(counts.get("num_server_side_tools_used")),  # xAI
            id=as_text(reply.get("id")),
            model=model,
            error=error_text(reply),
            upstream=as_text(reply.get("provider")),
            service_tier=tier_of(reply.get("service_tier")),
        )
        for item in as_list(reply.get("output")):
            read.blocks += read_item(item)
            read.summed |= as_text(dig(item, "type")) in _HOSTED_CALLS
        if retention := as_text(reply.get("prompt_cache_retention")):
            read.short_retention = is_short_retention(retention)
        if verdict := reply.get("prompt_cache_diagnostics"):
            read.miss_reason = as_text(dig(verdict, "reason") or dig(verdict, "type"))
        if context := dig(reply.get("reasoning"), "context"):
            read.keeps_thinking = context == "all_turns"
        return read

    def assemble(self, events: list[JsonObject]) -> JsonObject | None:
        ours = [event for event in events if as_text(event.get("type")).startswith("response.")]
        if not ours:
            return None
        body = as_dict(next((event["response"] for event in reversed(ours) if "response" in event), None))
        # Clients send back the items of these events, and some back ends leave the final list empty.
        done = [event.get("item") for event in ours if event["type"] == "response.output_item.done"]
        errors = [event.get("error") or event for event in events if event.get("type") == "error"]
        return body | ({"output": done} if done else {}) | ({"error": errors[-1]} if errors else {})

    def events(self, reply: JsonObject) -> Iterator[JsonObject]:
        begun: JsonObject = reply | {"status": "in_progress", "output": [], "usage": None}
        status = reply.get("status") if reply.get("status") in ("incomplete", "failed") else "completed"
        steps: list[tuple[str, JsonObject]] = [(name, {"response": begun}) for name in ("created", "in_progress")]
        for index, item in enumerate(map(as_dict, as_list(reply.get("output")))):
            steps += [(name, fields | {"output_index": index}) for name, fields in _item_events(item)]
        for number, (name, fields) in enumerate([*steps, (status, {"response": reply})]):
            yield {"type": f"response.{name}", "sequence_number": number} | fields

    def reply_items(self, reply: JsonObject) -> list[Json]:
        return as_list(reply.get("output"))

    def output_limit(self, request: JsonObject, model: str, least: int) -> dict[str, int | None]:
        return {"max_output_tokens": max(least, LEAST_REASONED_OUTPUT)}


def _item_events(item: JsonObject) -> Iterator[tuple[str, JsonObject]]:
    owner = {"item_id": item.get("id")}
    if item.get("type") == "message":
        yield "output_item.added", {"item": item | {"content": []}}
        for index, part in enumerate(map(as_dict, as_list(item.get("content")))):
            place = owner | {"content_index": index}
            yield "content_part.added", place | {"part": part | ({"text": ""} if "text" in part else {})}
            if "text" in part:
                yield "output_text.delta", place | {"delta": part["text"], "logprobs": []}
                yield "output_text.done", place | {"text": part["text"], "logprobs": []}
            yield "content_part.done", place | {"part": part}
    elif item.get("type") == "function_call":
        yield "output_item.added", {"item": item | {"arguments": ""}}
        yield "function_call_arguments.delta", owner | {"delta": item.get("arguments")}
        yield "function_call_arguments.done", owner | {"name": item.get("name"), "arguments": item.get("arguments")}
    else:
        yield "output_item.added", {"item": item}
    yield "output_item.done", {"item": item}
