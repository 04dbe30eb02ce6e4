"""Messages as tracing libraries and frameworks write them down. No server takes this form.

The items are kept as they were logged: OpenTelemetry's parts, LangChain's messages, Vercel's, or an SDK's objects.
"""

from replay.model.blocks import Block, Kind, block, canonical, marker_ttl, result_block, text_block, tool_block
from replay.model.body import Body
from replay.model.dialect import Dialect, Reply, Vocabulary
from replay.model.jsontext import Json, JsonObject, as_dict, as_list, as_text, dig
from replay.model.location import JsonPath
from replay.model.settings import CacheOptions, Setting
from replay.providers import chat, converse, gemini, responses
from replay.providers.anthropic import CACHE_CONTROL, Anthropic

TOOLS, SYSTEM, MESSAGES, OUTPUT = "tool_definitions", "system_instructions", "input_messages", "output_messages"

_ROLES = {
    **dict.fromkeys(("human", "humanmessagechunk"), "user"),
    **dict.fromkeys(("ai", "aimessagechunk", "model", "unknown"), "assistant"),
    "function": "tool",
}
_LANGCHAIN_TYPES = frozenset({"system", "tool", *_ROLES})
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("tool_call", "tool-call", "tool_use", "function_call"), "call"),
    **dict.fromkeys(("tool_call_response", "tool-result", "tool_result"), "result"),
    **dict.fromkeys(("reasoning", "thinking", "redacted_thinking"), "thinking"),
    "compaction": "compaction",
}
_MEDIA_WORDS = ("image", "audio", "video", "file", "document", "blob", "uri", "binary")
_RESULT_KEYS = ("response", "result", "output", "content")
# A framework's notes to itself. Vercel's options hold markers, which move from turn to turn.
_UNRENDERED = frozenset({"index", "caller", "partial_json", "providerOptions", "providerMetadata"})


def read_tool(tool: Json) -> list[Block]:
    fields = as_dict(tool)
    if "function_declarations" in fields or "functionDeclarations" in fields:
        return gemini.read_tools(tool)
    if "toolSpec" in fields or "cachePoint" in fields:
        return converse.read_tool(tool)
    name = dig(fields, "function.name") or fields.get("name") or fields.get("type")
    return [] if fields.get("defer_loading") else [tool_block((), tool, as_text(name))]


def read_system(entry: Json) -> list[Block]:
    return (
        _read_content("system", ("parts",), entry["parts"]) if dig(entry, "parts") else _read_part("system", (), entry)
    )


def read_message(message: Json) -> list[Block]:
    if type(message) is not dict:
        return [text_block("user", (), message)]
    at: JsonPath = ("kwargs",) if "lc" in message and "kwargs" in message else ()
    fields = as_dict(message["kwargs"]) if at else message
    role = as_text(fields.get("role") or fields.get("type")).lower()
    if at and not role:  # LangChain.js has it only in the name of the class.
        role = str(as_list(message.get("id"))[-1:]).lower().strip("[']").removesuffix("chunk").removesuffix("message")
    if "role" not in fields and "parts" not in fields and role not in _LANGCHAIN_TYPES:
        return responses.read_item(message) if role else _read_part("user", (), message)
    role = _ROLES.get(role, role) or "user"
    if role == "tool" and "parts" not in fields and (fields.get("tool_call_id") or type(fields.get("content")) is str):
        value, ident = {"content": canonical(fields.get("content"))}, as_text(fields.get("tool_call_id"))
        return [result_block(role, at, value, "content", ttl=marker_ttl(fields), ident=ident)]
    blocks = [
        made for key in ("parts", "content", "contents") for made in _read_content(role, (*at, key), fields.get(key))
    ]
    in_content = {made.ident for made in blocks}  # LangChain has Claude's tool calls in both places.
    for index, call in enumerate(as_list(fields.get("tool_calls"))):
        if (made := _other_block(role, "call", (*at, "tool_calls", index), as_dict(call))).ident not in in_content:
            blocks.append(made)
    return blocks


def _read_content(role: str, path: JsonPath, content: Json) -> list[Block]:
    if type(content) is not list:
        return _read_part(role, path, content) if content else []
    return [made for index, part in enumerate(content) for made in _read_part(role, (*path, index), part)]


def _read_part(role: str, path: JsonPath, part: Json) -> list[Block]:
    if type(part) is not dict:
        return [text_block(role, path, part)]
    type_name = as_text(part.get("type"))
    if not type_name:  # Google and Bedrock name a part's kind by its key.
        if part.keys() & {"cachePoint", "toolUse", "toolResult", "reasoningContent", "image", "document"}:
            return [converse.content_block(role, path, part)]
        return gemini.read_part(role, path, part)
    if type_name in chat.TEXT_TYPES:
        key = "text" if "text" in part else "content"
        return [text_block(role, path, part[key], text_path=(key,), ttl=marker_ttl(part))] if part.get(key) else []
    kind = _KINDS.get(type_name, "media" if any(word in type_name for word in _MEDIA_WORDS) else "other")
    return [_other_block(role, kind, path, part)]


def _other_block(role: str, kind: Kind, path: JsonPath, part: JsonObject) -> Block:
    ids = (part.get(key) for key in ("call_id", "id", "tool_use_id", "toolCallId"))
    value, ident, ttl = canonical(part, _UNRENDERED), as_text(next(filter(None, ids), "")), marker_ttl(part)
    if kind == "result":
        key = next((key for key in _RESULT_KEYS if key in value), "")
        return result_block(
            role, path, value | ({key: canonical(value[key])} if key else {}), key, ttl=ttl, ident=ident
        )
    name = dig(part, "function.name") or part.get("name") or part.get("toolName") or part.get("type")
    return block(role, kind, path, value, ttl=ttl, name=as_text(name), ident=ident)


class Traced(Dialect):
    name = "traced"
    endpoint = "(?!)"  # No URL is this format's.
    telling_keys = ()
    rank = -10
    layout = ((TOOLS, "tools", read_tool), (SYSTEM, "system", read_system), (MESSAGES, "messages", read_message))
    # A framework may rewrite any of these on the way out.
    settings = (
        Setting("tool_choice", "messages", documented=False, default="auto"),
        *(
            Setting(name, "messages", documented=False)
            for name in ("thinking", "thinking_config", "output_config", "reasoning", "reasoning_effort")
        ),
        Setting("response_format", "system", documented=False),
        Setting("cached_content", "tools"),
    )
    other_fields = ("cache_control", "previous_response_id", "prompt_cache_key", "prompt_cache_retention")
    """What else bears on the cache, and is kept from a call's parameters."""
    previous_reply_field = "previous_response_id"
    marker = CACHE_CONTROL
    request_marker = Anthropic.request_marker
    usage_hint = "This trace has no cache counts. A newer version of its library may record them."
    vocabulary = Vocabulary(
        choices="modality",
        ids="toolCallId",
        others=f"{OUTPUT} lc kwargs toolName uri thinking_config cached_content",
    )

    def fits(self, request: JsonObject, reply: JsonObject) -> bool:
        return MESSAGES in request

    def cache_options(self, request: Body) -> CacheOptions:
        fields = request.outline()
        return CacheOptions(names_stored_cache="cached_content" in fields, has_routing_key="prompt_cache_key" in fields)

    def read_reply(self, reply: JsonObject) -> Reply:
        """Without its reasoning: some writers keep that here and leave it out of the history, as if it were dropped."""
        blocks = [made for message in as_list(reply.get(OUTPUT)) for made in read_message(message)]
        said = [made for made in blocks if made.kind != "thinking"]
        return Reply(said, id=as_text(reply.get("id")), model=as_text(reply.get("model")))
