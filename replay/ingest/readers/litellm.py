"""LiteLLM's standard logging payloads. They hold what the caller gave LiteLLM, not what it sent on."""

import re

from replay.ingest.intake import FileIntake
from replay.ingest.readers.base import LineReader
from replay.ingest.readers.exchange import LoggedExchange
from replay.ingest.readers.values import elapsed_ms, lowered
from replay.model.jsontext import Json, JsonObject, as_dict, as_list, as_text, dig, loads, parse_or_none
from replay.model.usage import openai_usage
from replay.providers.agent_headers import names_from

_PATHS = {
    **dict.fromkeys(("completion", "acompletion"), "/v1/chat/completions"),
    **dict.fromkeys(("responses", "aresponses"), "/v1/responses"),
    **dict.fromkeys(("anthropic_messages", "aanthropic_messages"), "/v1/messages"),
}
_CUT_MARKS = (b"litellm_truncated", b"[base64_data truncated: ")
_MADE_UP_ID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"


class LiteLLMReader(LineReader):
    title = "LiteLLM logging payloads"

    def __init__(self, file: FileIntake) -> None:
        super().__init__(file)
        self._told_of_cuts = False
        # Its S3 logger writes a file for each call.
        self._session = "litellm" if re.match(r"time-\d\d-\d\d-\d\d-", file.default_session) else ""

    @staticmethod
    def recognises(record: Json) -> bool:
        return as_dict(record).keys() >= {"call_type", "startTime", "messages"}

    def feed(self, number: int | None, line: bytes) -> None:
        payload = loads(line)
        if not self.recognises(payload):
            raise ValueError("it is not a LiteLLM logging payload")
        path = _PATHS.get(as_text(payload["call_type"]))
        if path is None or payload.get("cache_hit") is True:  # LiteLLM answered that one from its own cache.
            self.file.intake.other_entries += 1
            return
        request, reply = _bodies(payload, path)
        if not self._told_of_cuts and any(mark in line for mark in _CUT_MARKS):
            self._told_of_cuts = True
            self.file.problem(number, "LiteLLM cut long values short, so a change inside them is unseen", skipped=False)
        started, began, ended = (
            self.file.time(number, field, payload.get(field))
            for field in ("startTime", "completionStartTime", "endTime")
        )
        failed = payload.get("status") == "failure"
        host = re.match(r"\w+://[^/?]+", as_text(payload.get("api_base")))
        replied = lowered(dig(payload, "hidden_params.additional_headers"))
        LoggedExchange(
            url=(host[0] if host else "") + path,
            request=request,
            status=dig(payload, "error_information.error_code") if failed else 200,
            reply_headers={name.removeprefix("llm_provider-"): value for name, value in replied.items()}
            | {"x-litellm-model-id": payload.get("model_id") or None},
            reply={"error": as_text(payload.get("error_str")) or "the call failed"} if failed else reply,
            started=started,
            first_byte_ms=elapsed_ms(started, began) if payload.get("stream") else None,
            duration_ms=elapsed_ms(started, ended),
            session=_session(payload) or self._session,
        ).add_to(self.file, number)


def _session(payload: JsonObject) -> str:
    """Unless the caller names one, `trace_id` is a fresh UUID on every call."""
    trace = as_text(payload.get("trace_id"))
    return (
        as_text(payload.get("session_id"))
        or names_from(lowered(dig(payload, "metadata.requester_custom_headers")))[0]
        or ("" if re.fullmatch(_MADE_UP_ID, trace) else trace)
    )


def _bodies(payload: JsonObject, path: str) -> tuple[JsonObject, Json]:
    messages, reply = payload["messages"], payload.get("response")
    if any(dig(message, "content") == "redacted-by-litellm" for message in as_list(messages)):
        raise ValueError("LiteLLM masked its messages (turn_off_message_logging)")
    if type(messages) is not list or not messages:
        raise ValueError("LiteLLM's logger left its messages out, or cut them short")
    if not dig(reply, "usage") and (usage := dig(payload, "metadata.usage_object")):
        reply = as_dict(reply) | {"usage": usage}
    request = {"model": payload.get("model")} | as_dict(payload.get("model_parameters"))
    if path == "/v1/responses":
        return request | {"input": messages}, reply
    if path == "/v1/messages":
        if dig(messages[0], "role") == "system":
            request["system"], messages = messages[0].get("content"), messages[1:]
        reply = _as_anthropic(reply) if dig(reply, "usage.prompt_tokens") is not None else reply
    return request | {"messages": messages}, reply


def _as_anthropic(reply: Json) -> JsonObject:
    """Even the reply to a call in Anthropic's format is logged as a chat completion."""
    said = as_dict(dig(next(iter(as_list(reply.get("choices"))), None), "message"))
    content = [*as_list(said.get("thinking_blocks"))]
    if text := as_text(said.get("content")):
        content.append({"type": "text", "text": text})
    for call in as_list(said.get("tool_calls")):
        name, arguments = dig(call, "function.name"), parse_or_none(as_text(dig(call, "function.arguments")))
        content.append({"type": "tool_use", "id": dig(call, "id"), "name": name, "input": arguments or {}})
    message = {"id": reply.get("id"), "role": "assistant", "model": reply.get("model"), "content": content}
    if usage := openai_usage(reply["usage"]):
        message["usage"] = {
            "input_tokens": usage.input - (usage.read or 0) - (usage.write or 0),
            "cache_read_input_tokens": usage.read,
            "cache_creation_input_tokens": usage.write,
            "cache_creation": {"ephemeral_1h_input_tokens": usage.write_long},
            "output_tokens": usage.output,
        }
    return message
