"""Amazon Bedrock, and its Converse format."""

import os
from collections.abc import Iterator

from replay.model.blocks import Block, Kind, block, canonical, text_block, tool_block, ttl_of
from replay.model.charge import Charge
from replay.model.dialect import NO_ARGUMENTS, MarkerSyntax, Reply, Vocabulary, WritableDialect, append_text, error_text
from replay.model.jsontext import Json, JsonObject, as_count, as_dict, as_list, as_text, dig, dumps, parse_or_none
from replay.model.location import JsonPath
from replay.model.rules import Rule, Rules
from replay.model.settings import Setting
from replay.model.usage import Usage, cache_on_top
from replay.model.vendor import BaseUrl, Vendor
from replay.providers.anthropic import BREAKPOINTS, default_thinking
from replay.providers.common.charges import tier_of


def _regional_url() -> str:
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or "us-east-1"
    return f"https://bedrock-runtime.{region}.amazonaws.com"


BEDROCK = Vendor(
    rank=30,
    api_hosts=r"bedrock-(runtime|mantle)\..+",
    public_hosts=r"bedrock-[\w-]+\.[\w-]+\.(?:amazonaws\.com|api\.aws)",
    base_urls=(
        BaseUrl("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", _regional_url, is_signed=True),
        BaseUrl("ANTHROPIC_BEDROCK_BASE_URL", _regional_url, is_signed=True),
    ),
    rules=(
        Rule({"merges_tool_runs": False}, ("claude",), ("bedrock",)),
        Rule({"takes_request_marker": False}, hosts=("bedrock-runtime",)),
        Rule({"minimum_tokens": 4096}, ("opus-4-7",), ("bedrock",)),
        Rule(BREAKPOINTS | {"max_cached_tokens": 20_000}, ("amazon-nova",)),
        Rule({"lifetimes": ()}, ("claude-3", "sonnet-4-2025", "opus-4-2025", "opus-4-1-"), ("bedrock",)),
        # Such an ARN names no model. Whichever it stands for takes markers, but its minimum is not known.
        Rule(BREAKPOINTS | {"minimum_tokens": 0}, ("application-inference-profile",)),
    ),
)

_CACHE_POINT = MarkerSyntax(
    "cachePoint",
    {"type": "default"},
    is_item=True,
    accepts=lambda block, model: block.kind != "tool" or "nova" not in model,
)
_KINDS: dict[str, Kind] = {
    "toolUse": "call",
    "toolResult": "result",
    "reasoningContent": "thinking",
    "image": "media",
    "document": "media",
    "video": "media",
}
_UNRENDERED = frozenset({"type"})


def read_tool(entry: Json) -> list[Block]:
    name = as_text(dig(entry, "toolSpec.name") or dig(entry, "systemTool.name"))
    return [_cache_point(entry) or tool_block((), entry, name)]


def read_system(entry: Json) -> list[Block]:
    return [content_block("system", (), entry)]


def read_message(message: Json) -> list[Block]:
    role = as_text(dig(message, "role"))
    content = enumerate(as_list(dig(message, "content")))
    return [content_block(role, ("content", index), item) for index, item in content]


def _cache_point(entry: Json) -> Block | None:
    """A marker is a list element of its own here. With no value, it only marks the block before it."""
    point = dig(entry, _CACHE_POINT.name)
    return Block(0, 0, "", "other", (), None, 0, ttl_of(point)) if type(point) is dict else None


def content_block(role: str, path: JsonPath, item: Json) -> Block:
    if point := _cache_point(item):
        return point
    fields = as_dict(item)
    if "text" in fields:
        return text_block(role, path, fields["text"], text_path=("text",))
    key = next(iter(fields), "")
    inner = as_dict(fields.get(key))
    name, ident = as_text(inner.get("name")) or key, as_text(inner.get("toolUseId"))
    return block(role, _KINDS.get(key, "other"), path, {key: canonical(inner, _UNRENDERED)}, name=name, ident=ident)


def converse_usage(usage: JsonObject) -> Usage | None:
    details = map(as_dict, as_list(usage.get("cacheDetails")))
    return cache_on_top(
        plain=usage.get("inputTokens"),
        read=usage.get("cacheReadInputTokens"),
        write=usage.get("cacheWriteInputTokens"),
        output=usage.get("outputTokens"),
        long=sum(as_count(detail.get("inputTokens")) or 0 for detail in details if detail.get("ttl") == "1h"),
    )


def _default_output(rules: Rules) -> Json:
    return rules.default_effort and {"effort": rules.default_effort}


class Converse(WritableDialect):
    name = "converse"
    endpoint = r"/model/.+/converse(?:-stream)?"
    telling_urls = ("/model/",)
    rank = 20
    layout = (
        ("toolConfig.tools", "tools", read_tool),
        ("system", "system", read_system),
        ("messages", "messages", read_message),
    )
    settings = (
        Setting("outputConfig.textFormat", "system"),
        Setting("toolConfig.toolChoice", "messages", default={"auto": {}}),
        Setting("additionalModelRequestFields.thinking", "messages", models_default=default_thinking),
        Setting("additionalModelRequestFields.output_config", "messages", models_default=_default_output),
        Setting("additionalModelRequestFields.reasoningConfig", "messages", documented=False),
        Setting("additionalModelRequestFields.anthropic_beta", "tools", documented=False, is_unordered=True),
        Setting("guardrailConfig", "tools", documented=False),
    )
    usage_hint = "Read each stream to its metadata event, which holds the usage."
    usual_model = "claude"
    model_fields = ("modelId", "model")
    marker = _CACHE_POINT
    marker_advice = "add a cachePoint after"
    vocabulary = Vocabulary(
        choices="modelId stopReason image.format document.format video.format",
        ids="toolUseId",
        opaque="redactedContent",
        figures="metrics",
        content="inputSchema",
        others="""toolSpec systemTool toolUse toolResult toolChoice auto any tool reasoningContent reasoningText image
        document video bytes inferenceConfig maxTokens outputConfig textFormat additionalModelRequestFields
        reasoningConfig guardrailConfig serviceTier""",
    )
    signs_thinking = lists_system = True
    default_path = "/model/{model}/converse"
    unstreamed_paths = (("/converse-stream", "/converse"),)
    thinking_budgets = ("additionalModelRequestFields.thinking.budget_tokens",)

    def fits(self, request: JsonObject, reply: JsonObject) -> bool:
        telling = ("toolConfig", "inferenceConfig", "modelId")
        return "messages" in request and ("stopReason" in reply or not request.keys().isdisjoint(telling))

    def read_reply(self, reply: JsonObject) -> Reply:
        return Reply(
            read_message(dig(reply, "output.message")),
            converse_usage(as_dict(reply.get("usage"))),
            Charge(splits_writes=bool(dig(reply, "usage.cacheDetails"))),
            model=as_text(dig(reply, "trace.promptRouter.invokedModelId")).rpartition("/")[2],
            error=error_text(reply) or as_text(reply.get("message")),
            service_tier=tier_of(dig(reply, "serviceTier.type")),
        )

    def assemble(self, events: list[JsonObject]) -> JsonObject | None:
        if not any("messageStart" in event or "contentBlockDelta" in event for event in events):
            return None
        body: JsonObject = {}
        blocks: dict[str, JsonObject] = {}
        for event in events:
            for name, value in event.items():
                payload = as_dict(value)
                if name in ("contentBlockStart", "contentBlockDelta"):
                    made = blocks.setdefault(str(payload.get("contentBlockIndex")), {})
                    made |= as_dict(payload.get("start"))
                    _extend(made, as_dict(payload.get("delta")))
                elif name in ("messageStop", "metadata"):
                    body |= {key: item for key, item in payload.items() if key != "p"}  # `p` is padding.
                elif name == "error":
                    body["error"] = payload
        for call in (as_dict(made["toolUse"]) for made in blocks.values() if "toolUse" in made):
            call["input"] = parse_or_none(as_text(call.get("input"))) or {}
        return {"output": {"message": {"role": "assistant", "content": list(blocks.values())}}} | body

    def events(self, reply: JsonObject) -> Iterator[JsonObject]:
        yield {"messageStart": {"role": "assistant"}}
        for index, made in enumerate(map(as_dict, as_list(dig(reply, "output.message.content")))):
            place, deltas = {"contentBlockIndex": index}, [made]
            if call := dict(as_dict(made.get("toolUse"))):
                deltas = [{"toolUse": {"input": dumps(call.pop("input", {})).decode()}}]
                yield {"contentBlockStart": place | {"start": {"toolUse": call}}}
            elif reasoning := as_dict(dig(made, "reasoningContent.reasoningText")):
                deltas = [{"reasoningContent": {key: text}} for key, text in reasoning.items()]
            yield from ({"contentBlockDelta": place | {"delta": delta}} for delta in deltas)
            yield {"contentBlockStop": place}
        yield {"messageStop": {"stopReason": reply.get("stopReason")}}
        yield {"metadata": {key: reply[key] for key in ("usage", "metrics", "serviceTier") if key in reply}}

    def reply_items(self, reply: JsonObject) -> list[Json]:
        return [dig(reply, "output.message")]

    def output_limit(self, request: JsonObject, model: str, least: int) -> dict[str, int | None]:
        return {"inferenceConfig.maxTokens": least}

    def system_item(self, text: str) -> Json:
        return {"text": text}

    def with_tool(self, tools: list[Json], named: JsonObject, path: str) -> list[Json]:
        return [{"toolSpec": named | {"inputSchema": {"json": NO_ARGUMENTS}}}, *tools]


def _extend(made: JsonObject, delta: JsonObject) -> None:
    append_text(made, "text", delta.get("text"))
    if "toolUse" in delta:
        call = made["toolUse"] = as_dict(made.get("toolUse"))
        append_text(call, "input", dig(delta, "toolUse.input"))
    for key, more in as_dict(delta.get("reasoningContent")).items():
        reasoning = made["reasoningContent"] = as_dict(made.get("reasoningContent"))
        append_text(reasoning if key == "redactedContent" else reasoning.setdefault("reasoningText", {}), key, more)
