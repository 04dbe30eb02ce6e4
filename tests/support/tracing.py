"""A provider and a trace backend on one loopback port, for `traced_program.py`."""

import base64
import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

from replay.providers.common.streams import restream, wants_stream
from replay.providers.registry import dialect_at
from tests.support.server import Answer, LoopbackServer

_QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "DO_NOT_TRACK": "1",
    "TRACELOOP_TELEMETRY": "false",
    "LANGFUSE_MEDIA_UPLOAD_ENABLED": "false",
    "PYDANTIC_DISABLE_PLUGINS": "1",
}
_UNMARKED = 3
_ARGUMENTS = {"order": "500"}
_ANSWER = "Your order is on its way, and should be with you tomorrow."


class Backend:
    """Its cache holds each whole prompt, and `served` has each call's prompt tokens and read tokens."""

    def __init__(self):
        self.served = []
        self.otlp, self.runs, self.mlflow = [], {}, []
        self._prompts = []

    def __call__(self, request):
        body = gzip.decompress(request.body) if request.body[:2] == b"\x1f\x8b" else request.body
        if dialect := dialect_at(request.path):
            return self._answer(dialect, json.loads(body), request.path)
        if request.path.endswith(("/v1/traces", "/v1/logs")):
            self.otlp.append(_otlp_json(request.path, body))
            return Answer(b"")
        if request.path == "/runs/batch":
            for run in (run for runs in json.loads(body).values() for run in runs):
                self.runs.setdefault(run["id"], {}).update({key: value for key, value in run.items() if value})
        elif request.path == "/mlflow":
            self.mlflow.append(json.loads(body))
        return Answer({})

    def _answer(self, dialect, request, path):
        items = [request.get(field) or [] for field, _, _ in dialect.layout]
        items = [each for item in items for each in (item if type(item) is list else [item])]
        read = max((_tokens(known) for known in self._prompts if items[: len(known)] == known), default=0)
        self._prompts.append(items)
        total, read = _tokens(items), max(read - _UNMARKED, 0) if dialect.name == "anthropic" else read
        self.served.append((total, read))
        is_first = "shipped" not in json.dumps(request)
        reply = globals()[f"_{dialect.name}"](len(self.served), is_first, total, read)
        reply |= {"model": request["model"]} if "model" in request else {}
        if dialect.name == "responses":
            reply |= {key: request.get(key) for key in ("instructions", "tools")}
        return Answer(iter(restream(dialect, reply, path)[1]) if wants_stream(request, path) else reply)


def _tokens(items):
    return len(json.dumps(items)) // 4


def _anthropic(number, calls_tool, total, read):
    call = {"type": "tool_use", "id": f"toolu_{number}", "name": "look_up", "input": _ARGUMENTS}
    thought = {"type": "thinking", "thinking": "I need the order.", "signature": "c2lnbmVk"}
    usage = {"input_tokens": _UNMARKED, "cache_read_input_tokens": read, "output_tokens": 20}
    usage["cache_creation_input_tokens"] = total - _UNMARKED - read
    return {
        "id": f"msg_{number}",
        "type": "message",
        "role": "assistant",
        "content": [thought, call] if calls_tool else [{"type": "text", "text": _ANSWER}],
        "stop_reason": "tool_use" if calls_tool else "end_turn",
        "usage": usage,
    }


def _chat(number, calls_tool, total, read):
    function = {"name": "look_up", "arguments": json.dumps(_ARGUMENTS)}
    call = {"id": f"call_{number}", "type": "function", "function": function}
    said = {"role": "assistant"} | ({"content": None, "tool_calls": [call]} if calls_tool else {"content": _ANSWER})
    usage = {"prompt_tokens": total, "completion_tokens": 20, "total_tokens": total + 20}
    return {
        "id": f"chatcmpl-{number}",
        "object": "chat.completion",
        "created": 1,
        "choices": [{"index": 0, "message": said, "finish_reason": "tool_calls" if calls_tool else "stop"}],
        "usage": usage | {"prompt_tokens_details": {"cached_tokens": read}},
    }


def _responses(number, calls_tool, total, read):
    thought = {"type": "reasoning", "id": f"rs_{number}", "summary": [], "encrypted_content": "c2lnbmVk"}
    call = {
        "type": "function_call",
        "call_id": f"call_{number}",
        "name": "look_up",
        "arguments": json.dumps(_ARGUMENTS),
    }
    text = {"type": "output_text", "text": _ANSWER, "annotations": []}
    said = {"type": "message", "id": f"msg_{number}", "role": "assistant", "status": "completed", "content": [text]}
    usage = {"input_tokens": total, "output_tokens": 20, "total_tokens": total + 20}
    usage |= {"input_tokens_details": {"cached_tokens": read}, "output_tokens_details": {"reasoning_tokens": 0}}
    reply = {"id": f"resp_{number}", "object": "response", "created_at": 1, "status": "completed"}
    return reply | {"output": [thought, call] if calls_tool else [said], "usage": usage}


def _gemini(number, calls_tool, total, read):
    call = {"functionCall": {"name": "look_up", "args": _ARGUMENTS}, "thoughtSignature": "c2lnbmVk"}
    said = {"role": "model", "parts": [call if calls_tool else {"text": _ANSWER}]}
    usage = {"promptTokenCount": total, "candidatesTokenCount": 20, "totalTokenCount": total + 20}
    return {
        "responseId": f"reply-{number}",
        "modelVersion": "gemini-2.5-flash",
        "candidates": [{"content": said, "finishReason": "STOP", "index": 0}],
        "usageMetadata": usage | ({"cachedContentTokenCount": read} if read else {}),
    }


def _otlp_json(path, body):
    """As the collector writes it: protobuf's JSON, with enums as numbers and ids in hex."""
    from google.protobuf.json_format import MessageToJson
    from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    def with_hex_ids(fields):
        ids = fields.keys() & {"traceId", "spanId", "parentSpanId"}
        return fields | {key: base64.b64decode(fields[key]).hex() for key in ids}

    batch = (ExportLogsServiceRequest if path.endswith("logs") else ExportTraceServiceRequest).FromString(body)
    return json.loads(MessageToJson(batch, use_integers_for_enums=True), object_hook=with_hex_ids)


def traced(home, writer, *apis, settings=None):
    """Runs the program with none of the user's environment, and returns what it sent."""
    with LoopbackServer() as server:
        server.respond = backend = Backend()
        env = {"PATH": os.environ["PATH"], "HOME": str(home), **_QUIET, **(settings or {})}
        if writer == "mlflow":
            env["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"] = f"{server.url}/v1/traces"
            env["OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"] = "http/protobuf"
        command = [sys.executable, "-P", Path(__file__).with_name("traced_program.py"), writer, server.url, *apis]
        done = subprocess.run(command, cwd=home, env=env, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return backend
