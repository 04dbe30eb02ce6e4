"""Writes the records of a plain log as other tools would have logged the same calls."""

import base64
import json
from datetime import UTC, datetime
from email.utils import formatdate

import yaml

from tests.support.conversations import Claude

SUFFIXES = {"har": ".har", "cassette": ".yaml", "compact_tap": ".ctap.json", "cloudwatch": ".json"}


def edited_chat(**options):
    """Two healthy turns, then an edit of the system prompt."""
    chat = Claude(**options).turns(2)
    chat.system += " Be brief."
    chat.turn()
    return chat.provider.records


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def b64(data):
    return base64.b64encode(data).decode()


def har_entry(record):
    return {
        "startedDateTime": iso(record["ts"]),
        "time": 1500,
        "timings": {"wait": 900, "receive": 600},
        "request": {
            "method": "POST",
            "url": record["url"],
            "headers": [{"name": name, "value": value} for name, value in record.get("headers", {}).items()],
            "postData": {"text": json.dumps(record["request"])},
        },
        "response": {"status": 200, "headers": [], "content": {"text": json.dumps(record["response"])}},
    }


def interaction(record):
    request = {"method": "POST", "uri": record["url"], "headers": {}, "body": json.dumps(record["request"])}
    headers, body = {"Date": [formatdate(record["ts"], usegmt=True)]}, {"string": json.dumps(record["response"])}
    return {"request": request, "response": {"status": {"code": 200}, "headers": headers, "body": body}}


def trace_record(record):
    request = {"timestamp": record["ts"], "method": "POST", "url": record["url"], "headers": record.get("headers", {})}
    response = {"timestamp": record["ts"] + 0.9, "status_code": 200, "headers": {}, "body": record["response"]}
    return {"request": request | {"body": record["request"]}, "response": response, "logged_at": iso(record["ts"] + 2)}


def tap_record(record):
    return {
        "timestamp": iso(record["ts"] + 1.5),
        "turn": 1,
        "duration_ms": 1500,
        "request": {"method": "POST", "path": "/v1/messages?beta=true", "headers": {}, "body": record["request"]},
        "response": {"status": 200, "headers": {}, "body": record["response"]},
        "upstream_base_url": "https://api.anthropic.com",
    }


def bedrock_record(record):
    body = {key: value for key, value in record["request"].items() if key != "model"}
    usage = record["response"]["usage"]
    return {
        "schemaType": "ModelInvocationLog",
        "timestamp": iso(record["ts"]),
        "region": "us-east-1",
        "operation": "InvokeModel",
        "modelId": "us.anthropic.claude-sonnet-4-6",
        "input": {
            "inputBodyJson": body | {"anthropic_version": "bedrock-2023-05-31"},
            "inputTokenCount": usage["input_tokens"],
            "cacheReadInputTokenCount": usage["cache_read_input_tokens"],
            "cacheWriteInputTokenCount": usage["cache_creation_input_tokens"],
        },
        "output": {"outputBodyJson": record["response"], "outputTokenCount": usage["output_tokens"]},
    }


def litellm_payload(record):
    request = record["request"]
    return {
        "call_type": "anthropic_messages",
        "status": "success",
        "startTime": record["ts"],
        "model": request["model"],
        "api_base": record["url"],
        "messages": [{"role": "system", "content": request["system"]}, *request["messages"]],
        "model_parameters": {"tools": request["tools"]},
        "response": record["response"],
    }


def chat_completion(message):
    """An Anthropic reply as LiteLLM logs it."""
    said = {"role": "assistant", "content": "".join(block.get("text", "") for block in message["content"])}
    said["tool_calls"] = [
        {"id": block["id"], "function": {"name": block["name"], "arguments": json.dumps(block["input"])}}
        for block in message["content"]
        if block["type"] == "tool_use"
    ]
    usage = message["usage"]
    read, write = usage["cache_read_input_tokens"], usage["cache_creation_input_tokens"]
    counts = {
        "prompt_tokens": usage["input_tokens"] + read + write,
        "completion_tokens": usage["output_tokens"],
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": write,
    }
    return {"id": message.get("id"), "model": message.get("model"), "choices": [{"message": said}], "usage": counts}


def compact_tap(records):
    def compact(record):
        request = record["request"] | {"tools": {"__claude_tap_blob_ref__": {"hash": "sha256:1"}}}
        return {"__claude_tap_compact_record__": {"version": 1}, "record": tap_record(record | {"request": request})}

    blobs = {"sha256:1": {"kind": "json", "payload": records[0]["request"]["tools"]}}
    return {"__claude_tap_compact_trace__": {"version": 1}, "records": list(map(compact, records)), "blobs": blobs}


FORMATS = {
    "plain": list,
    "har": lambda records: {"log": {"entries": list(map(har_entry, records))}},
    "cassette": lambda records: {"interactions": list(map(interaction, records)), "version": 1},
    "trace": lambda records: list(map(trace_record, records)),
    "tap": lambda records: list(map(tap_record, records)),
    "compact_tap": compact_tap,
    "litellm": lambda records: list(map(litellm_payload, records)),
    "bedrock": lambda records: list(map(bedrock_record, records)),
    "cloudwatch": lambda records: {"events": [{"message": json.dumps(bedrock_record(each))} for each in records]},
}


def text_of(name, content):
    if name == "cassette":
        return yaml.dump(content, Dumper=yaml.CSafeDumper)
    return json.dumps(content, indent=2) if name in SUFFIXES else lines(content)


def save(folder, name, content):
    path = folder / f"log{SUFFIXES.get(name, '.jsonl')}"
    path.write_text(text_of(name, content))
    return path
