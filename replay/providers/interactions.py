"""Gemini's Interactions API."""

from collections.abc import Iterator

from replay.model.blocks import Block, Kind, block, canonical, text_block
from replay.model.dialect import Reply, Vocabulary, append_text, error_text
from replay.model.jsontext import Json, JsonObject, as_dict, as_list, as_text, parse_or_none
from replay.model.settings import Section, Setting
from replay.providers.chat import read_content, read_tool
from replay.providers.common.charges import tier_of
from replay.providers.gemini import GoogleDialect, gemini_usage


def read_system(text: Json) -> list[Block]:
    return [text_block("system", (), text)]


def read_step(step: Json) -> list[Block]:
    if type(step) is not dict:
        return [text_block("user", (), step)]
    type_name = as_text(step.get("type"))
    if type_name == "text":
        return [text_block("user", (), step.get("text"), text_path=("text",))]
    if type_name in ("user_input", "model_output"):
        return read_content("user" if type_name == "user_input" else "assistant", step.get("content"))
    role, kind = _role_and_kind(type_name)
    ident, name = as_text(step.get("call_id") or step.get("id")), as_text(step.get("name")) or type_name
    return [block(role, kind, (), canonical(step), name=name, ident=ident)]


def _role_and_kind(type_name: str) -> tuple[str, Kind]:
    if type_name == "thought":
        return "assistant", "thinking"
    if type_name.endswith("_call"):
        return "assistant", "call"
    return ("tool", "result") if type_name.endswith("_result") else ("user", "media")


class Interactions(GoogleDialect):
    name = "interactions"
    endpoint = r"/v1\w*/interactions"
    telling_keys = ("model", "agent")
    rank = 50
    layout = (
        ("tools", "tools", read_tool),
        ("system_instruction", "system", read_system),
        ("input", "messages", read_step),
    )
    settings = (
        Setting("response_format", "tools", documented=False),
        Setting("generation_config.thinking_level", "tools", documented=False),
        Setting("generation_config.tool_choice", "tools", documented=False),
    )
    vocabulary = Vocabulary(choices="thinking_level", ids="previous_interaction_id", others="generation_config steps")
    previous_reply_field = "previous_interaction_id"
    last_events = ("interaction.completed",)
    default_path = "/v1/interactions"

    def fits(self, request: JsonObject, reply: JsonObject) -> bool:
        telling = ("system_instruction", "previous_interaction_id", "generation_config")
        return "input" in request and ("steps" in reply or not request.keys().isdisjoint(telling))

    def read_reply(self, reply: JsonObject) -> Reply:
        return Reply(
            [made for step in as_list(reply.get("steps")) for made in read_step(step)],
            *gemini_usage(as_dict(reply.get("usage"))),
            id=as_text(reply.get("id")),
            model=as_text(reply.get("model")),
            error=error_text(reply),
            service_tier=tier_of(reply.get("service_tier")),
        )

    def assemble(self, events: list[JsonObject]) -> JsonObject | None:
        if not any("event_type" in event for event in events):
            return None
        body: JsonObject = {}
        steps: dict[str, JsonObject] = {}
        for event in events:
            body |= as_dict(event.get("interaction"))
            if "step" in event:
                steps[str(event.get("index"))] = as_dict(event["step"])
            elif "delta" in event:
                _extend(steps.setdefault(str(event.get("index")), {"type": "model_output"}), as_dict(event["delta"]))
            elif "error" in event:
                body["error"] = event["error"]
        for step in steps.values():
            if type(step.get("arguments")) is str:
                step["arguments"] = parse_or_none(step["arguments"]) or {}
        return body | {"steps": body.get("steps") or list(steps.values())}

    def events(self, reply: JsonObject) -> Iterator[JsonObject]:
        yield {"event_type": "interaction.created", "interaction": reply | {"status": "in_progress", "steps": []}}
        for index, step in enumerate(map(as_dict, as_list(reply.get("steps")))):
            spoken = as_list(step.get("content")) if step.get("type") == "model_output" else []
            yield {"event_type": "step.start", "index": index, "step": {"type": "model_output"} if spoken else step}
            yield from ({"event_type": "step.delta", "index": index, "delta": content} for content in spoken)
            yield {"event_type": "step.stop", "index": index}
        yield {"event_type": "interaction.completed", "interaction": reply}

    def reply_items(self, reply: JsonObject) -> list[Json]:
        return as_list(reply.get("steps"))

    def output_limit(self, request: JsonObject, model: str, least: int) -> dict[str, int | None]:
        return {"generation_config.max_output_tokens": least}

    def text_item(self, text: str, section: Section) -> JsonObject:
        return {"type": "user_input", "content": [{"type": "text", "text": text}]}


def _extend(step: JsonObject, delta: JsonObject) -> None:
    match delta.get("type"):
        case "text":
            content = step["content"] = [as_dict(item) for item in as_list(step.get("content"))] or [{"type": "text"}]
            append_text(content[-1], "text", delta.get("text"))
        case "arguments_delta":
            append_text(step, "arguments", delta.get("arguments"))
        case "thought_signature":
            append_text(step, "signature", delta.get("signature"))
        case "thought_summary":
            step["summary"] = [*as_list(step.get("summary")), delta.get("content")]
