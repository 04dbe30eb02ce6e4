"""Google, and Gemini's generateContent format: on the Gemini API, on Vertex, and in Gemini CLI's wrapper."""

from msgspec.structs import replace

from replay.model.blocks import Block, Kind, block, canonical, text_block, tool_block
from replay.model.body import Body
from replay.model.charge import Charge, Pass
from replay.model.dialect import Reply, Vocabulary, WritableDialect, append_text, error_text
from replay.model.jsontext import Json, JsonObject, as_dict, as_list, as_text, dig, first_item
from replay.model.location import JsonPath
from replay.model.rules import Rule
from replay.model.settings import CacheOptions, Section, Setting
from replay.model.usage import Usage, first_count
from replay.model.vendor import BaseUrl, Vendor
from replay.providers.common.charges import tier_of

_EXPLICIT_CACHE = "implicit caching promises no hit; if such misses matter, put the fixed start in a cachedContent"

GOOGLE = Vendor(
    rank=50,
    api_hosts=r"(generativelanguage|cloudcode-pa|(.+-)?aiplatform)\.googleapis\.com",
    public_hosts=r"[\w-]+\.googleapis\.com",
    base_urls=(
        BaseUrl("GOOGLE_GEMINI_BASE_URL", "https://generativelanguage.googleapis.com"),
        *map(BaseUrl, ("GOOGLE_VERTEX_BASE_URL", "ANTHROPIC_VERTEX_BASE_URL", "CODE_ASSIST_ENDPOINT")),
    ),
    key_shape=r"AIza|\bAQ\.|\bya29\.",
    key_header="x-goog-api-key",
    account_headers={"x-goog-user-project": "project"},
    rules=(
        Rule({"minimum_tokens": 2048, "ttl_s": 3600, "max_ttl_s": 86_400, "omits_zero": True}, ("gemini",)),
        Rule({"surer_way": _EXPLICIT_CACHE}, ("gemini-2", "gemini-3"), ("googleapis",)),
        Rule({"minimum_tokens": 4096}, ("gemini-3", "gemini-4")),
        # Real traffic of Gemini 3 Pro has reads after a prompt of 2,500 tokens.
        Rule({"minimum_tokens": 2048}, ("gemini-3-pro", "gemini-3-flash")),
        Rule({"step_tokens": 2030}, ("gemini-3",)),
        Rule({"step_tokens": 2304}, ("gemini-4",)),
        Rule({"lifetimes": ()}, ("claude-3-7", "claude-3-5-sonnet", "claude-3-opus"), ("aiplatform",)),
    ),
)

_KINDS: dict[str, Kind] = {
    "functionCall": "call",
    "function_call": "call",
    "functionResponse": "result",
    "function_response": "result",
    "inlineData": "media",
    "inline_data": "media",
    "fileData": "media",
    "file_data": "media",
}
SIGNATURES = ("thoughtSignature", "thought_signature")
_DECLARATIONS = ("functionDeclarations", "function_declarations")


def plain_signature(text: str) -> str:
    """Clients send a signature back in the other base64 alphabet."""
    return text.replace("-", "+").replace("_", "/")


def gemini_usage(usage: JsonObject) -> tuple[Usage | None, Charge]:
    total = first_count(usage, "promptTokenCount", "total_input_tokens")
    if not total:
        return None, Charge()
    read = first_count(usage, "cachedContentTokenCount", "total_cached_tokens") or 0  # Gemini omits a count of zero.
    thoughts = first_count(usage, "thoughtsTokenCount", "total_thought_tokens") or 0
    output = first_count(usage, "candidatesTokenCount", "total_output_tokens") or 0
    counts = Usage(input=total, read=min(read, total), write=None, output=output + thoughts, reasoning=thoughts)
    # What the server's tools found is billed as input, but is no part of the prompt.
    if found := first_count(usage, "toolUsePromptTokenCount", "total_tool_use_tokens"):
        return counts, Charge(passes=(Pass(replace(counts, input=total + found, read=min(read, total + found))),))
    return counts, Charge()


def read_tools(entry: Json) -> list[Block]:
    blocks = []
    for key, value in as_dict(entry).items():
        if key in _DECLARATIONS:
            tools = enumerate(as_list(value))
            blocks += [tool_block((key, index), tool, as_text(dig(tool, "name"))) for index, tool in tools]
        elif value is not None:
            blocks.append(tool_block((key,), value, key))
    return blocks


def read_system(content: Json) -> list[Block]:
    return _read_parts("system", content)


def read_content(content: Json) -> list[Block]:
    return _read_parts("assistant" if dig(content, "role") == "model" else "user", content)


def _read_parts(role: str, content: Json) -> list[Block]:
    if type(content) is not dict:
        return [text_block(role, (), content)]
    parts = content.get("parts")
    if type(parts) is not list:
        return read_part(role, ("parts",), as_dict(parts))
    return [made for index, part in enumerate(parts) for made in read_part(role, ("parts", index), as_dict(part))]


def read_part(role: str, path: JsonPath, part: JsonObject) -> list[Block]:
    # A signature is the model's reasoning, and clients drop it apart from the call that carries it.
    blocks = [
        block(role, "thinking", (*path, key), plain_signature(as_text(part[key])), name=key)
        for key in SIGNATURES
        if part.get(key)
    ]
    if part.get("text") is not None and not part.get("thought"):
        return [*blocks, text_block(role, path, part["text"], text_path=("text",))] if part["text"] else blocks
    value = canonical(part, frozenset(SIGNATURES if part.get("thought") else (*SIGNATURES, "thought")))
    key = next((key for key in value if key in _KINDS), "")
    kind = _KINDS.get(key, "thinking" if part.get("thought") else "other")
    inner = as_dict(value.get(key))
    return [
        *blocks,
        block(role, kind, path, value, name=as_text(inner.get("name")) or key, ident=as_text(inner.get("id"))),
    ]


class GoogleDialect(WritableDialect):
    """What generateContent and the Interactions API do alike."""

    system_is_object = True

    def key_header(self, path: str, recorded: dict[str, str]) -> str:
        return "authorization" if "/projects/" in path else GOOGLE.key_header


class Gemini(GoogleDialect):
    name = "gemini"
    endpoint = r":(?:streamG|g)enerateContent"
    telling_urls = ("/models/", "enerateContent")
    rank = 10
    wrapper = "request"
    layout = (
        ("tools", "tools", read_tools),
        ("systemInstruction", "system", read_system),
        ("system_instruction", "system", read_system),
        ("contents", "messages", read_content),
    )
    settings = (
        Setting("cachedContent", "tools"),
        Setting("toolConfig", "tools", documented=False),
        Setting("generationConfig.responseSchema", "tools", documented=False),
        Setting("generationConfig.responseJsonSchema", "tools", documented=False),
        Setting("generationConfig.thinkingConfig", "tools", documented=False),
        Setting("generationConfig.mediaResolution", "tools", documented=False),
    )
    usage_hint = "Read each stream to its end, which holds usageMetadata."
    usage_fields = ("usageMetadata",)
    vocabulary = Vocabulary(
        choices="modelVersion finishReason thinkingLevel mediaResolution mimeType mime_type serviceTier trafficType",
        ids="responseId",
        opaque=" ".join(SIGNATURES),
        content="args labels parameters_json_schema parametersJsonSchema responseSchema responseJsonSchema",
        others=" ".join((*_KINDS, *_DECLARATIONS))
        + """ parts thought googleSearch codeExecution cachedContent generationConfig thinkingConfig thinkingBudget
        includeThoughts maxOutputTokens functionCallingConfig allowedFunctionNames candidates""",
    )
    default_path = "/v1beta/models/{model}:generateContent"
    unstreamed_paths = ((":streamGenerateContent", ":generateContent"),)
    stored_cache_field = "cachedContent"

    def fits(self, request: JsonObject, reply: JsonObject) -> bool:
        return "contents" in request or "contents" in as_dict(request.get("request"))

    def cache_options(self, request: Body) -> CacheOptions:
        return CacheOptions(names_stored_cache="cachedContent" in request.outline())

    def read_reply(self, reply: JsonObject) -> Reply:
        reply = as_dict(reply.get("response")) or reply
        candidate = as_dict(first_item(reply.get("candidates")))
        counts = as_dict(reply.get("usageMetadata"))
        return Reply(
            _read_parts("assistant", {"parts": as_list(dig(candidate, "content.parts"))}),
            *gemini_usage(counts),
            id=as_text(reply.get("responseId")),
            model=as_text(reply.get("modelVersion")),
            error=error_text(reply),
            service_tier=tier_of(counts.get("serviceTier")) or tier_of(counts.get("trafficType")),
        )

    def assemble(self, events: list[JsonObject]) -> JsonObject | None:
        chunks = [as_dict(event.get("response")) or event for event in events]
        if not any("candidates" in chunk or "usageMetadata" in chunk for chunk in chunks):
            return None
        body: JsonObject = {}
        candidate: JsonObject = {}
        parts: list[JsonObject] = []
        for chunk in chunks:
            body |= chunk
            latest = as_dict(first_item(chunk.get("candidates")))
            candidate |= latest
            for part in map(as_dict, as_list(dig(latest, "content.parts"))):
                if "text" in part and parts and "text" in parts[-1] and parts[-1].get("thought") == part.get("thought"):
                    append_text(parts[-1], "text", part.pop("text"))
                    parts[-1] |= part
                else:
                    parts.append(part)
        body["candidates"] = [candidate | {"content": {"role": "model", "parts": parts}}]
        return {"response": body} if "response" in events[0] else body

    def reply_items(self, reply: JsonObject) -> list[Json]:
        candidates = as_list(reply.get("candidates") or dig(reply, "response.candidates"))
        return [dig(candidate, "content") for candidate in candidates[:1]]

    def output_limit(self, request: JsonObject, model: str, least: int) -> dict[str, int | None]:
        config = "generation_config" if request.get("generation_config") else "generationConfig"
        limits = {"maxOutputTokens": least, "max_output_tokens": None, "candidateCount": None}
        return {f"{config}.{key}": value for key, value in limits.items()}

    def text_item(self, text: str, section: Section) -> JsonObject:
        return {"role": "user", "parts": [{"text": text}]}

    def system_item(self, text: str) -> Json:
        return {"parts": [{"text": text}]}

    def with_tool(self, tools: list[Json], named: JsonObject, path: str) -> list[Json]:
        # Some models refuse functions beside built-in tools, so it only joins other functions.
        if declared := next(filter(None, (dig(entry, key) for entry in tools for key in _DECLARATIONS)), None):
            as_list(declared).insert(0, named)
        return tools

    def single_tools(self, entry: Json) -> list[Json]:
        fields = as_dict(entry)
        if fields.keys().isdisjoint(_DECLARATIONS):
            return [entry]
        functions = [{_DECLARATIONS[0]: [tool]} for key in _DECLARATIONS for tool in as_list(fields.get(key))]
        return functions + [{key: value} for key, value in fields.items() if key not in _DECLARATIONS]

    def grouped_tools(self, tools: list[Json]) -> list[Json]:
        key = _DECLARATIONS[0]
        declared = [tool[key][0] for tool in tools if key in as_dict(tool)]
        return ([{key: declared}] if declared else []) + [tool for tool in tools if key not in as_dict(tool)]
