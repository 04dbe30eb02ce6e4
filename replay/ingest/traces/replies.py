"""What a trace holds of a reply: an SDK's object, LangChain's result, or only messages."""

from msgspec import Struct

from replay.ingest.traces import counts
from replay.ingest.traces.counts import Counts
from replay.ingest.traces.spans import decoded
from replay.model.jsontext import Json, JsonObject, as_dict, as_list, as_text, dig, first_item


class Output(Struct):
    messages: list[Json] = []
    whole: JsonObject | None = None
    """The reply in its provider's format, if the trace has that."""
    id: str = ""
    model: str = ""
    counts: Counts | None = None


def read_output(value: Json) -> Output:
    value = decoded(value)
    if type(value) is not dict:
        is_text = type(value) is str and value and not value.startswith(("<", "{", "["))  # Not an object's repr.
        return Output([_said(each) for each in ([value] if is_text else as_list(value))])
    if "generations" in value:
        return _from_langchain(value)
    if value.keys() == {"output"}:  # LangSmith wraps what is not an object.
        return read_output(value["output"])
    usage = as_dict(value.get("usage") or value.get("usage_metadata") or value.get("usageMetadata"))
    output = Output(
        id=as_text(value.get("id") or value.get("response_id") or value.get("responseId")),
        model=as_text(value.get("model") or value.get("model_version") or value.get("modelVersion")),
        counts=counts.in_reply(usage) if usage else None,
    )
    if choice := first_item(value.get("choices")):
        output.messages, output.whole = [_said(dig(choice, "message"))], value
    elif candidate := first_item(value.get("candidates")):
        output.messages = [_said(dig(candidate, "content"))]
    elif type(items := value.get("output")) is list or dig(items, "message"):
        output.messages, output.whole = as_list(items) or [_said(dig(items, "message"))], value
    elif "stop_reason" in value:
        output.messages, output.whole = [_said({"content": value.get("content")})], value
    else:  # One message, whose id is not the reply's.
        output.messages, output.id = [_said(value)], ""
    return output


def _from_langchain(result: JsonObject) -> Output:
    generation = first_item(first_item(result["generations"])) or first_item(result["generations"])
    message = as_dict(dig(generation, "message.kwargs") or dig(generation, "message"))
    notes = as_dict(result.get("llm_output") or result.get("llmOutput")) | as_dict(message.get("response_metadata"))
    said = {"content": message.get("content", dig(generation, "text")), "tool_calls": message.get("tool_calls")}
    usage = message.get("usage_metadata") or notes.get("usage") or notes.get("token_usage")
    model = as_text(notes.get("model_name") or notes.get("model"))
    return Output([_said(said)], None, as_text(notes.get("id")), model, counts.in_reply(as_dict(usage)))


def _said(message: Json) -> Json:
    if type(message) is not dict:
        return {"role": "assistant", "content": message}
    is_item = "role" not in message and as_text(message.get("type")).endswith(("_call", "reasoning"))
    return message if is_item else message | {"role": "assistant"}
