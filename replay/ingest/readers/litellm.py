"""LiteLLM's standard logging payloads. They hold what the caller gave LiteLLM, not what it sent on."""

import re

from replay.ingest.intake import FileIntake
from replay.ingest.readers.base import LineReader
from replay.ingest.readers.exchange import LoggedExchange
from replay.ingest.readers.values import elapsed_ms, lowered
from replay.model.call import Reported, Visible
from replay.model.jsontext import Json, JsonObject, as_dict, as_list, as_text, dig, loads
from replay.providers.chat import Chat
from replay.providers.common.agent_headers import names_from
from replay.providers.openai import openai_usage

_PATHS = {
    **dict.fromkeys(("completion", "acompletion"), "/v1/chat/completions"),
    **dict.fromkeys(("responses", "aresponses"), "/v1/responses"),
    **dict.fromkeys(("anthropic_messages", "aanthropic_messages"), "/v1/messages"),
}
_CUT_MARKS = (b"litellm_truncated", b"[base64_data truncated: ")
_MADE_UP_ID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"


class LiteLLMReader(LineReader):
    title = "LiteLLM logging payloads"
    reads_sessions_apart = True

    def __init__(self, file: FileIntake) -> None:
        super().__init__(file)
        self._told_of_cuts = False
        # Its S3 logger writes a file for each call.
        self._session = "litellm" if re.match(r"time-\d\d-\d\d-\d\d-", file.stem) else ""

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
        request, reported = _request(payload, path), _reported(payload, path)
        if not self._told_of_cuts and any(mark in line for mark in _CUT_MARKS):
            self._told_of_cuts = True
            self.file.problem(number, "LiteLLM cut long values short, so a change inside them is unseen", skipped=False)
        started, began, ended = (
            self.file.time(number, field, payload.get(field))
            for field in ("startTime", "completionStartTime", "endTime")
        )
        host = re.match(r"\w+://[^/?]+", as_text(payload.get("api_base")))
        replied = lowered(dig(payload, "hidden_params.additional_headers"))
        LoggedExchange(
            url=(host[0] if host else "") + path,
            request=request,
            visible=Visible.ALL & ~Visible.WIRE_FORM,
            status=dig(payload, "error_information.error_code") if reported.error else 200,
            reply_headers={name.removeprefix("llm_provider-"): value for name, value in replied.items()}
            | {"x-litellm-model-id": payload.get("model_id") or None},
            reply=None if reported.error else payload.get("response"),
            reported=reported,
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


def _request(payload: JsonObject, path: str) -> JsonObject:
    messages = payload["messages"]
    if any(dig(message, "content") == "redacted-by-litellm" for message in as_list(messages)):
        raise ValueError("LiteLLM masked its messages (turn_off_message_logging)")
    if type(messages) is not list or not messages:
        raise ValueError("LiteLLM's logger left its messages out, or cut them short")
    request = {"model": payload.get("model")} | as_dict(payload.get("model_parameters"))
    if path == "/v1/responses":
        return request | {"input": messages}
    if path == "/v1/messages" and dig(messages[0], "role") == "system":
        request["system"], messages = messages[0].get("content"), messages[1:]
    return request | {"messages": messages}


def _reported(payload: JsonObject, path: str) -> Reported:
    if payload.get("status") == "failure":
        return Reported(error=as_text(payload.get("error_str")) or "the call failed")
    reply = as_dict(payload.get("response"))
    # Even the reply to a call in Anthropic's format is logged as a chat completion.
    is_converted = path == "/v1/messages" and ("choices" in reply or dig(reply, "usage.prompt_tokens") is not None)
    return Reported(
        usage=None if reply.get("usage") else openai_usage(as_dict(dig(payload, "metadata.usage_object"))),
        reply_format=Chat.name if is_converted else "",
    )
