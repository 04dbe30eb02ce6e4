"""Builds OTLP JSON, and the attributes that tracing libraries write for a call."""

import json
from hashlib import sha256

START = 1_793_610_000


def text(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def any_value(value):
    if type(value) is dict:
        return {"kvlistValue": {"values": attributes(value)}}
    if type(value) is list:
        return {"arrayValue": {"values": list(map(any_value, value))}}
    kinds = {str: "stringValue", bool: "boolValue", float: "doubleValue"}
    return {"intValue": str(value)} if type(value) is int else {kinds[type(value)]: value}


def attributes(fields):
    return [{"key": key, "value": any_value(value)} for key, value in fields.items() if value is not None]


def _ids(trace, **spans):
    named = {field: sha256(name.encode()).hexdigest()[:16] for field, name in spans.items() if name}
    return {"traceId": sha256(trace.encode()).hexdigest()[:32]} | named


def _nanoseconds(seconds):
    return str(round(seconds * 1000) * 10**6)


def span(name, fields, *, trace="trace", parent=None, started=START, seconds=2, **more):
    """Its id is made from its name."""
    times = {"startTimeUnixNano": _nanoseconds(started), "endTimeUnixNano": _nanoseconds(started + seconds)}
    ids = _ids(trace, spanId=name, parentSpanId=parent)
    return ids | {"name": name} | times | {"attributes": attributes(fields)} | more


def event(name, span_name, *, trace="trace", time=START, body=None, fields=None):
    record = _ids(trace, spanId=span_name) | {"eventName": name, "timeUnixNano": _nanoseconds(time)}
    return record | {"attributes": attributes(fields or {})} | ({"body": any_value(body)} if body else {})


def batch(*spans, scope="opentelemetry.instrumentation.genai.anthropic", resource=None):
    scoped = {"scope": {"name": scope}, "spans": list(spans)}
    return {"resourceSpans": [{"resource": {"attributes": attributes(resource or {})}, "scopeSpans": [scoped]}]}


def log_batch(*events):
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": list(events)}]}]}


def anthropic_call(request, reply, convention="genai"):
    """With no request, it is what a library writes that keeps no content."""
    usage = reply["usage"]
    read, write = usage["cache_read_input_tokens"], usage["cache_creation_input_tokens"]
    fields = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": reply["model"],
        "gen_ai.response.id": reply.get("id"),
        "gen_ai.usage.input_tokens": usage["input_tokens"] + read + write,
        "gen_ai.usage.output_tokens": usage["output_tokens"],
        "gen_ai.usage.cache_read.input_tokens": read or None,
        "gen_ai.usage.cache_write.input_tokens": write or None,
    }
    if request is None:
        return fields
    if convention == "openinference":
        fields = {"openinference.span.kind": "LLM", "llm.model_name": reply["model"]}
        return fields | _flattened(request) | {"input.value": text(request), "output.value": text(reply)}
    tools = [{key: value for key, value in tool.items() if key != "cache_control"} for tool in request["tools"]]
    return fields | {
        "gen_ai.tool.definitions": text(tools),
        "gen_ai.system_instructions": text(_parts(request["system"])),
        "gen_ai.input.messages": text(list(map(_message, request["messages"]))),
        "gen_ai.output.messages": text([_message(reply)]),
    }


def _message(message):
    return {"role": message.get("role", "assistant"), "parts": _parts(message["content"])}


def _parts(content):
    return [{"type": "text", "content": content}] if type(content) is str else list(map(_part, content))


def _part(block):
    if block["type"] == "tool_use":
        return {"type": "tool_call", "id": block["id"], "name": block["name"], "arguments": block["input"]}
    if block["type"] == "tool_result":
        return {"type": "tool_call_response", "id": block["tool_use_id"], "response": block["content"]}
    return {"type": "text", "content": block["text"]}


def _flattened(request):
    """The last messages, as far as the SDK's limit of 128 attributes keeps them."""
    fields = {}
    for number, message in list(enumerate(request["messages"]))[-55:]:
        fields[f"llm.input_messages.{number}.message.role"] = message["role"]
        fields[f"llm.input_messages.{number}.message.content"] = text(message["content"])
    return fields
