"""Anthropic, and its Messages format: direct, on Bedrock and Vertex, and on servers that imitate it."""

from collections.abc import Iterator

from replay.model.blocks import (
    ANTHROPIC_MARKER,
    Block,
    Kind,
    block,
    canonical,
    marker_ttl,
    result_block,
    text_block,
    tool_block,
)
from replay.model.body import Body
from replay.model.dialect import (
    NO_ARGUMENTS,
    MarkerSyntax,
    Reply,
    Vocabulary,
    WritableDialect,
    append_text,
    error_text,
)
from replay.model.jsontext import Json, JsonObject, as_dict, as_list, as_text, dig, dumps, first_item, parse_or_none
from replay.model.location import JsonPath
from replay.model.rules import Rule, Rules
from replay.model.settings import CacheOptions, Setting
from replay.model.vendor import BaseUrl, Vendor, under
from replay.providers.common.claude_usage import FIRST_PASS, read_usage, with_first_pass
from replay.providers.openai import openai_usage, splits_writes

BREAKPOINTS = {
    "cache": "breakpoint",
    "minimum_tokens": 1024,
    "ttl_s": 300,
    "ttl_documented": True,
    "max_breakpoints": 4,
}
_CLAUDE_5_ON = ("claude-fable", "claude-mythos", "opus-5-", "sonnet-5-", "haiku-5-", "opus-6-", "sonnet-6-", "haiku-6-")
ANTHROPIC_VENDOR = Vendor(
    rank=20,
    api_hosts=r"api\.anthropic\.com",
    public_hosts=under("anthropic.com"),
    base_urls=(
        BaseUrl(
            "ANTHROPIC_BASE_URL",
            "https://api.anthropic.com",
            outranks="ANTHROPIC_API_URL",
            missing_prefixes={"/messages": "/v1"},  # Vercel's AI SDK expects /v1, and Anthropic's own SDKs do not.
            also_set={"ENABLE_TOOL_SEARCH": "true"},  # Behind a base URL, Claude Code turns it off.
        ),
        BaseUrl("ANTHROPIC_API_URL"),
    ),
    key_shape="sk-ant-",
    key_header="x-api-key",
    account_headers={"anthropic-workspace-id": "workspace", "anthropic-organization-id": "organisation"},
    rules=(
        Rule(BREAKPOINTS | {"merges_tool_runs": True, "key_order_documented": True}, ("claude",)),
        Rule({"changed_prefix_error": "bound to a different conversation", "default_effort": "high"}, ("claude",)),
        Rule({"lifetimes": ("5m", "1h"), "default_thinking": "disabled"}, ("claude",)),
        Rule({"default_thinking": "adaptive"}, _CLAUDE_5_ON),
        Rule({"drops_unhashed_lead": True}, hosts=("api.anthropic.com",)),
        Rule({"minimum_tokens": 2048}, ("opus-4-7", "mythos-preview", "haiku-3", "3-5-haiku", "3-haiku")),
        Rule({"minimum_tokens": 4096}, ("opus-4-5", "opus-4-6", "haiku-4-5", "4-5-haiku", "4-5-opus", "4-6-opus")),
        Rule({"minimum_tokens": 512}, ("opus-5", "sonnet-5-5", "sonnet-5-6", "haiku-5", "fable-5", "mythos-5")),
        Rule({"keeps_thinking": False}, ("claude-3", "haiku-4", "sonnet-4", "opus-4")),
        Rule({"keeps_thinking": True}, ("sonnet-4-6", "opus-4-5", "opus-4-6", "opus-4-7", "opus-4-8")),
        Rule({"default_effort": "medium"}, ("sonnet-5-6", "opus-5-5")),
    ),
)

CACHE_CONTROL = MarkerSyntax(ANTHROPIC_MARKER, {"type": "ephemeral"})
BILLING_HEADER = "x-anthropic-billing-header:"
_KINDS: dict[str, Kind] = {
    "tool_use": "call",
    "thinking": "thinking",
    "redacted_thinking": "thinking",
    "image": "media",
    "document": "media",
    "compaction": "compaction",
}
_UNRENDERED = frozenset({"caller"})
_TEXT_DELTAS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
    "compaction_delta": "content",
}


def read_tool(tool: Json) -> list[Block]:
    fields = as_dict(tool)
    name = as_text(fields.get("name") or fields.get("type"))
    return [] if fields.get("defer_loading") else [tool_block((), tool, name)]


def read_system(entry: Json) -> list[Block]:
    return [_content_block("system", (), entry)]


def read_message(message: Json) -> list[Block]:
    fields = as_dict(message)
    role, content = as_text(fields.get("role")), fields.get("content")
    return _content_blocks(role, content) if type(content) is list else [text_block(role, ("content",), content)]


def _content_blocks(role: str, content: list[Json]) -> list[Block]:
    blocks: list[Block] = []
    for item in content:
        blocks.append(_content_block(role, ("content", len(blocks)), item))
    return blocks


def _content_block(role: str, path: JsonPath, item: Json) -> Block:
    if type(item) is not dict:
        return text_block(role, path, item)
    if item.get("type") == "text":
        return text_block(role, path, item.get("text"), text_path=("text",), ttl=marker_ttl(item))
    type_name, value = as_text(item.get("type")), canonical(item, _UNRENDERED)
    ident = as_text(item.get("id") or item.get("tool_use_id"))
    if type_name == "tool_result":
        if value.get("is_error") is False:
            del value["is_error"]
        return result_block(role, path, value, "content", ttl=marker_ttl(item), ident=ident)
    name = as_text(item.get("name")) or type_name
    return block(role, _KINDS.get(type_name, "other"), path, value, ttl=marker_ttl(item), name=name, ident=ident)


def default_thinking(rules: Rules) -> Json:
    """The `thinking` object that stands for none, in a format that passes it on whole."""
    return rules.default_thinking and {"type": rules.default_thinking}


def _default_display(rules: Rules) -> Json:
    return "omitted" if rules.default_thinking == "adaptive" else None


def is_claude(model: str) -> bool:
    return "claude" in model


def asks_to_keep_thinking(request: Body) -> bool:
    edits = map(as_dict, as_list(request.get("context_management.edits")))
    return any(as_text(edit.get("type")).startswith("clear_thinking") and "keep" in edit for edit in edits)


class Anthropic(WritableDialect):
    name = "anthropic"
    endpoint = r"/v1/messages|/model/.+/invoke(?:-with-response-stream)?|:(?:streamR|r)awPredict"
    rank = 40
    layout = (("tools", "tools", read_tool), ("system", "system", read_system), ("messages", "messages", read_message))
    settings = (
        Setting("speed", "system", default="standard"),
        Setting("output_config.format", "system"),
        Setting("output_format", "system"),
        Setting("tool_choice", "messages", default={"type": "auto"}),
        Setting("thinking.type", "messages", models_default=lambda rules: rules.default_thinking or "disabled"),
        Setting("thinking.budget_tokens", "messages", switch="thinking.type"),
        Setting("output_config.effort", "messages", models_default=lambda rules: rules.default_effort),
        Setting("output_config.task_budget", "messages"),
        Setting("mcp_servers", "tools", documented=False),
        Setting("context_management", "tools", documented=False),
        Setting("anthropic-beta", "tools", documented=False, is_header=True),
        Setting("anthropic_beta", "tools", documented=False, is_unordered=True),
        Setting("anthropic-version", "tools", documented=False, is_header=True),
        Setting(
            "thinking.display", "messages", documented=False, models_default=_default_display, switch="thinking.type"
        ),
        Setting("inference_geo", "tools", documented=False),
        Setting("service_tier", "tools", documented=False, default="auto"),
    )
    marker = CACHE_CONTROL
    request_marker = 'cache_control={"type": "ephemeral"}'
    vocabulary = Vocabulary(
        choices="""stop_reason speed effort display inference_geo anthropic_version anthropic_beta media_type
        stop_details.category trigger.category""",
        ids="tool_use_id",
        content="input_examples input_schema",
        others="""source caller citations is_error thinking budget_tokens output_config output_format task_budget
        mcp_servers context_management edits disable_parallel_tool_use thread previous_message_id diagnostics
        cache_miss_reason applied_edits input_transformations stop_details trigger category""",
    )
    usual_model = "claude"
    previous_reply_field = "thread.previous_message_id"
    cache_report_fields = ("diagnostics", "input_transformations", "amazon-bedrock-invocationMetrics")
    last_events = ("message_stop",)
    reports_writes = inherits_head = signs_thinking = lists_system = True
    default_path = "/v1/messages"
    unstreamed_paths = ((":streamRawPredict", ":rawPredict"), ("/invoke-with-response-stream", "/invoke"))
    thinking_budgets = ("thinking.budget_tokens",)
    transport_fields = (*WritableDialect.transport_fields, "thread")
    indivisible_fields = ("thinking",)

    def fits(self, request: JsonObject, reply: JsonObject) -> bool:
        return "messages" in request and (
            reply.get("type") == "message"
            or "stop_reason" in reply
            or not request.keys().isdisjoint(("system", "anthropic_version", "cache_control", "thread"))
        )

    def cache_options(self, request: Body) -> CacheOptions:
        return CacheOptions(keeps_thinking=asks_to_keep_thinking(request))

    def unhashed_lead(self, first_system_block: Block) -> bool:
        return bool(first_system_block.text_path) and as_text(first_system_block.value).startswith(BILLING_HEADER)

    def read_reply(self, reply: JsonObject) -> Reply:
        read = read_usage(reply)
        read.blocks = _content_blocks("assistant", as_list(reply.get("content")))
        read.id, read.model, read.error = as_text(reply.get("id")), as_text(reply.get("model")), error_text(reply)
        if diagnostics := reply.get("diagnostics"):
            read.miss_reason = as_text(dig(diagnostics, "cache_miss_reason.type"))
        if management := reply.get("context_management"):
            edits = as_list(dig(management, "applied_edits"))
            read.server_edit = ", ".join(as_text(as_dict(edit).get("type")) for edit in edits)
        if changes := reply.get("input_transformations"):
            read.dropped_thinking = any(dig(change, "type") == "thinking_dropped" for change in as_list(changes))
        return read

    def converted(self, reply: JsonObject, logged_as: str) -> JsonObject:
        return _from_chat(reply) if logged_as == "chat" else reply

    def assemble(self, events: list[JsonObject]) -> JsonObject | None:
        if not any(event.get("type") == "message_start" for event in events):
            return None
        message: JsonObject = {}
        at_start: JsonObject = {}
        blocks: dict[str, JsonObject] = {}
        for event in events:
            delta, index = as_dict(event.get("delta")), str(event.get("index"))
            match event.get("type"):
                case "message_start":
                    message = as_dict(event.get("message"))
                    at_start = at_start or as_dict(message.get("usage"))
                case "content_block_start":
                    blocks[index] = as_dict(event.get("content_block"))
                case "content_block_delta":
                    _extend(blocks.setdefault(index, {"type": "text"}), delta)
                case "message_delta":
                    counts = {key: n for key, n in as_dict(event.get("usage")).items() if n is not None}
                    message |= delta | {key: event[key] for key in event.keys() - {"type", "delta", "usage"}}
                    message["usage"] = as_dict(message.get("usage")) | counts
                case "error":
                    message["error"] = event.get("error")
        for made in blocks.values():
            if arguments := made.pop("partial_json", None):
                made["input"] = parse_or_none(as_text(arguments)) or {}
        message["content"] = as_list(message.get("content")) + list(blocks.values())
        return with_first_pass(message, at_start)

    def events(self, reply: JsonObject) -> Iterator[JsonObject]:
        ending = {key: reply.get(key) for key in ("stop_reason", "stop_sequence")}
        counts = dict(as_dict(reply.get("usage")))
        at_start = {"usage": counts.pop(FIRST_PASS)} if FIRST_PASS in counts else {}
        yield {"type": "message_start", "message": reply | {"content": []} | dict.fromkeys(ending) | at_start}
        for index, made in enumerate(map(as_dict, as_list(reply.get("content")))):
            texts = {kind: key for kind, key in _TEXT_DELTAS.items() if key != "content" and key in made}
            deltas = [{"type": kind, key: made[key]} for kind, key in texts.items()]
            opening = made | dict.fromkeys(texts.values(), "")
            if "input" in made:
                deltas.append({"type": "input_json_delta", "partial_json": dumps(made["input"]).decode()})
                opening["input"] = {}
            yield {"type": "content_block_start", "index": index, "content_block": opening}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}
        yield {"type": "message_delta", "delta": ending, "usage": counts or {"output_tokens": 0}}
        yield {"type": "message_stop"}

    def reply_items(self, reply: JsonObject) -> list[Json]:
        return [{"role": "assistant", "content": reply["content"]}] if reply.get("content") else []

    def output_limit(self, request: JsonObject, model: str, least: int) -> dict[str, int | None]:
        return {"max_tokens": least}

    def system_item(self, text: str) -> Json:
        return self.text_item(text, "system")

    def with_tool(self, tools: list[Json], named: JsonObject, path: str) -> list[Json]:
        return [named | {"input_schema": NO_ARGUMENTS}, *tools]

    def required_headers(self, path: str) -> dict[str, str]:
        return {"anthropic-version": "2023-06-01"} if path.endswith(self.default_path) else {}

    def key_header(self, path: str, recorded: dict[str, str]) -> str:
        by_login = "oauth" in recorded.get("anthropic-beta", "")
        return "x-api-key" if path.endswith(self.default_path) and not by_login else "authorization"


def _from_chat(completion: JsonObject) -> JsonObject:
    """The message that LiteLLM made this chat completion from."""
    said = as_dict(dig(first_item(completion.get("choices")), "message"))
    content = [*as_list(said.get("thinking_blocks"))]
    if text := as_text(said.get("content")):
        content.append({"type": "text", "text": text})
    for call in as_list(said.get("tool_calls")):
        name, arguments = dig(call, "function.name"), parse_or_none(as_text(dig(call, "function.arguments")))
        content.append({"type": "tool_use", "id": dig(call, "id"), "name": name, "input": arguments or {}})
    message = {"id": completion.get("id"), "role": "assistant", "model": completion.get("model"), "content": content}
    if usage := openai_usage(counts := as_dict(completion.get("usage"))):
        message["usage"] = {
            "input_tokens": usage.input - (usage.read or 0) - (usage.write or 0),
            "cache_read_input_tokens": usage.read,
            "cache_creation_input_tokens": usage.write,
            "cache_creation": {"ephemeral_1h_input_tokens": usage.write_long} if splits_writes(counts) else None,
            "output_tokens": usage.output,
        }
    return message


def _extend(made: JsonObject, delta: JsonObject) -> None:
    if key := _TEXT_DELTAS.get(as_text(delta.get("type"))):
        append_text(made, key, delta.get(key))
    elif "citation" in delta:
        made["citations"] = [*as_list(made.get("citations")), delta["citation"]]
