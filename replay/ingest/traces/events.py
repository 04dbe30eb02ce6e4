"""The earlier GenAI conventions, in which each message of a call is an event of its own."""

from replay.ingest.traces.spans import decoded
from replay.model.jsontext import Json, JsonObject, as_dict

CHOICE = "gen_ai.choice"
_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")} | {CHOICE: "assistant"}


def is_message(name: str) -> bool:
    return name in _ROLES


def message_in(name: str, body: Json) -> JsonObject:
    fields = as_dict(decoded(body))
    fields = as_dict(decoded(fields.get("gen_ai.event.content"))) or fields
    if name == CHOICE:
        said = decoded(fields.get("message"))
        fields = said if type(said) is dict else {"content": said}
    content = fields.get("content")
    if type(content) is str and content.startswith("[{"):  # An attribute cannot hold a list of blocks.
        content = decoded(content)
    message = {
        "role": fields.get("role") or _ROLES[name],
        "content": content,
        "tool_calls": decoded(fields.get("tool_calls")),
        "tool_call_id": fields.get("id") if _ROLES[name] == "tool" else None,
    }
    return {key: value for key, value in message.items() if value}


def as_attributes(messages: list[tuple[str, Json]]) -> JsonObject:
    """Events' names and messages, as the current conventions have them."""
    attributes = {
        "gen_ai.input.messages": [message for name, message in messages if name != CHOICE],
        "gen_ai.output.messages": [message for name, message in messages if name == CHOICE][:1],
    }
    return {key: value for key, value in attributes.items() if value}
