"""One call in each wire format, as a line of the plain log, with the usage that a test gives it."""

import json
from pathlib import Path

import replay
from tests.support.conversations import START
from tests.support.opening import open_target

ANTHROPIC = "https://api.anthropic.com/v1/messages"
OPENAI = "https://api.openai.com/v1/chat/completions"
OPENROUTER = "https://openrouter.ai/api/v1/chat/completions"
GEMINI = "https://generativelanguage.googleapis.com/v1beta/models/{}:generateContent"
BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com/model/{}"
ASKED = [{"role": "user", "content": "Where is my parcel?"}]
TEXT = {"type": "text", "text": "On its way."}
SEARCH = [
    {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "parcel"}},
    {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []},
]


def counts(plain=0, read=0, write=0, output=0, **more):
    cache = {"cache_read_input_tokens": read, "cache_creation_input_tokens": write}
    return {"input_tokens": plain, **cache, "output_tokens": output, **more}


def chat_counts(prompt, read=0, output=0, details=None, **more):
    details = {"cached_tokens": read} | (details or {})
    return {"prompt_tokens": prompt, "completion_tokens": output, "prompt_tokens_details": details, **more}


def claude(usage, model="claude-sonnet-4-6", url=ANTHROPIC, **reply):
    request = {"model": model, "max_tokens": 100, "messages": ASKED}
    answer = {"id": "msg_1", "type": "message", "role": "assistant", "model": model, "content": [TEXT]}
    if url != ANTHROPIC:
        request = {"anthropic_version": "bedrock-2023-05-31", "max_tokens": 100, "messages": ASKED}
    return {"url": url, "request": request, "response": answer | {"usage": usage} | reply}


def chat(usage, model="gpt-5", url=OPENAI, **reply):
    answer = {"id": "chatcmpl-1", "model": model, "choices": [{"message": {"role": "assistant", "content": "Soon."}}]}
    return {"url": url, "request": {"model": model, "messages": ASKED}, "response": answer | {"usage": usage} | reply}


def responses(usage, model="gpt-5", url="https://api.openai.com/v1/responses", **reply):
    answer = {"id": "resp_1", "model": model, "output": [], "usage": usage}
    return {"url": url, "request": {"model": model, "input": ASKED}, "response": answer | reply}


def gemini(usage, model="gemini-3.1-pro-preview", url=GEMINI):
    request = {"contents": [{"role": "user", "parts": [{"text": "Where is my parcel?"}]}]}
    return {"url": url.format(model), "request": request, "response": {"modelVersion": model, "usageMetadata": usage}}


def converse(usage, model="amazon.nova-pro-v1:0", **reply):
    request = {"messages": [{"role": "user", "content": [{"text": "Where is my parcel?"}]}]}
    return {"url": BEDROCK.format(model) + "/converse", "request": request, "response": {"usage": usage} | reply}


def saved(*lines):
    timed = ({"ts": START + 10 * number} | line for number, line in enumerate(lines))
    Path("calls.jsonl").write_text("".join(json.dumps(line) + "\n" for line in timed))
    return "calls.jsonl"


def cost_of(line):
    return replay.why(saved(line)).calls[0].cost_usd


def judged(line):
    [result] = open_target(saved(line)).diagnosed.results.values()
    return result.judged
