"""Each wire format: what counts as the same prompt, usage, and streams."""

import json

import pytest
from botocore.eventstream import EventStreamBuffer

import replay
from replay.model.body import Body
from replay.providers.common.streams import assemble, restream
from replay.providers.registry import dialect_of
from tests.support.conversations import Gpt, prose

SYSTEM, ARGUMENTS = prose(20_000, "system"), {"query": "tent", "limit": 5}
SCHEMA = {"type": "object", "properties": {"query": {"type": "string"}}}
BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com/model/us.anthropic.claude-sonnet-4-6"
MARKED = {"cache_control": {"type": "ephemeral"}}
POINT = {"cachePoint": {"type": "default"}}


def anthropic(system, total, read):
    request = {"model": "claude-sonnet-4-6", "system": [{"type": "text", "text": system} | MARKED]}
    request |= {"messages": [{"role": "user", "content": "Hello"}], "anthropic_version": "2026-10-21"}
    content = [
        {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"},
        {"type": "text", "text": "Looking."},
        {"type": "tool_use", "id": "t1", "name": "search", "input": ARGUMENTS},
    ]
    usage = {"input_tokens": 0, "cache_read_input_tokens": read, "cache_creation_input_tokens": total - read}
    reply = {
        "type": "message",
        "role": "assistant",
        "content": content,
        "stop_reason": "tool_use",
        "stop_sequence": None,
    }
    return request, reply | {"usage": usage}


def chat(system, total, read):
    request = {
        "model": "gpt-5",
        "messages": [{"role": "system", "content": system}, {"role": "user", "content": "Hello"}],
    }
    calls = [{"id": f"c{n}", "type": "function", "function": {"name": "search", "arguments": "{}"}} for n in (1, 2)]
    choice = {"index": 0, "message": {"role": "assistant", "content": "Looking.", "tool_calls": calls}}
    usage = {"prompt_tokens": total, "prompt_tokens_details": {"cached_tokens": read}}
    return request, {"object": "chat.completion", "choices": [choice | {"finish_reason": "tool_calls"}], "usage": usage}


def responses(system, total, read):
    output = [
        {"type": "reasoning", "id": "rs_1", "summary": []},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Looking."}]},
        {"type": "function_call", "call_id": "c1", "name": "search", "arguments": "{}"},
    ]
    usage = {"input_tokens": total, "input_tokens_details": {"cached_tokens": read}}
    return {"model": "gpt-5", "instructions": system, "input": "Hello"}, {"output": output, "usage": usage}


def gemini(system, total, read):
    request = {
        "systemInstruction": {"parts": [{"text": system}]},
        "contents": [{"role": "user", "parts": [{"text": "Hello"}]}],
    }
    parts = [{"text": "Looking."}, {"functionCall": {"name": "search", "args": ARGUMENTS}, "thoughtSignature": "c2ln"}]
    usage = {"promptTokenCount": total} | ({"cachedContentTokenCount": read} if read else {})
    return request, {"candidates": [{"content": {"role": "model", "parts": parts}}], "usageMetadata": usage}


def gemini_cli(*counts):
    request, reply = gemini(*counts)
    return {"model": "gemini-2.5-pro", "request": request}, {"response": reply}


def interactions(system, total, read):
    steps = [{"type": "model_output", "content": [{"type": "text", "text": "Looking."}]}]
    reply = {"status": "completed", "steps": steps, "usage": {"total_input_tokens": total, "total_cached_tokens": read}}
    return {"model": "gemini-2.5-pro", "system_instruction": system, "input": "Hello"}, reply


def converse(system, total, read):
    request = {"system": [{"text": system}, POINT], "messages": [{"role": "user", "content": [{"text": "Hello"}]}]}
    content = [
        {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": "c2ln"}}},
        {"text": "Looking."},
        {"toolUse": {"toolUseId": "t1", "name": "search", "input": ARGUMENTS}},
    ]
    usage = {"inputTokens": 0, "cacheReadInputTokens": read, "cacheWriteInputTokens": total - read}
    return request, {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": "tool_use",
        "usage": usage,
    }


ENDPOINTS = [
    (anthropic, "https://api.anthropic.com/v1/messages", "system[0].text"),
    (anthropic, f"{BEDROCK}/invoke-with-response-stream", "system[0].text"),
    (
        anthropic,
        "https://aiplatform.googleapis.com/v1/publishers/anthropic/models/claude-sonnet-4-6:streamRawPredict",
        "system[0].text",
    ),
    (chat, "https://api.openai.com/v1/chat/completions", "messages[0].content"),
    (
        chat,
        "https://acme.openai.azure.com/openai/deployments/main/chat/completions?api-version=1",
        "messages[0].content",
    ),
    (responses, "https://api.openai.com/v1/responses", "instructions"),
    (
        gemini,
        "https://generativelanguage.googleapis.com/v1/models/gemini-2.5-pro:streamGenerateContent?alt=sse",
        "systemInstruction.parts[0].text",
    ),
    (
        gemini,
        "https://generativelanguage.googleapis.com/v1/models/gemini-2.5-pro:streamGenerateContent",
        "systemInstruction.parts[0].text",
    ),
    (
        gemini_cli,
        "https://cloudcode-pa.googleapis.com/v1internal:streamGenerateContent?alt=sse",
        "request.systemInstruction.parts[0].text",
    ),
    (interactions, "https://generativelanguage.googleapis.com/v1/interactions", "system_instruction"),
    (converse, f"{BEDROCK}/converse-stream", "system[0].text"),
]


def diagnose(tmp_path, exchanges, url=None):
    log = tmp_path / "log.jsonl"
    log.write_text("".join(json.dumps({"url": url, "request": q, "response": r}) + "\n" for q, r in exchanges))
    return replay.why(log)


@pytest.mark.parametrize("with_url", [True, False])
@pytest.mark.parametrize(("build", "url", "path"), ENDPOINTS)
def test_a_clock_is_found_in_every_format(tmp_path, build, url, path, with_url):
    turns = [("09:00:01", 0), ("09:00:01", 5000), ("09:00:09", 0)]
    calls = diagnose(
        tmp_path, [build(f"It is {now}.\n{SYSTEM}", 5000, read) for now, read in turns], (with_url and url) or None
    ).calls
    assert [(call.verdict, call.input_tokens, call.lost_tokens) for call in calls] == [
        ("cold", 5000, 0),
        ("hit", 5000, 0),
        ("miss", 5000, 5000),
    ]
    assert [(cause.code, cause.path, cause.offset) for cause in calls[2].causes] == [("volatile-value", path, 13)]
    assert calls[2].lost_usd or not with_url


@pytest.mark.parametrize(("build", "url", "_"), ENDPOINTS)
def test_a_stream_adds_up_to_its_reply(build, url, _):
    request, reply = build("Be brief.", 100, 40)
    _, chunks = restream(dialect_of(url, Body.of(request)), reply, url)
    assert json.loads(assemble(b"".join(chunks))) == reply


def test_botocore_reads_our_event_frames_and_we_stop_at_a_damaged_one():
    request, reply = converse("Be brief.", 100, 40)
    url = f"{BEDROCK}/converse-stream"
    _, frames = restream(dialect_of(url, Body.of(request)), reply, url)
    buffer = EventStreamBuffer()
    buffer.add_data(b"".join(frames))
    assert [event.headers[":event-type"] for event in buffer][-2:] == ["messageStop", "metadata"]
    cut = json.loads(assemble(b"".join(frames[:-1]) + frames[-1].replace(b"40", b"41")))
    assert (cut["output"], "usage" in cut) == (reply["output"], False)


@pytest.mark.parametrize(
    ("usage", "extra", "expected"),
    [
        ({"prompt_tokens": 900, "prompt_cache_hit_tokens": 640}, {}, (900, 640, None)),
        ({"prompt_tokens": 900, "prompt_tokens_details": None}, {}, (900, None, None)),
        (None, {"timings": {"cache_n": 899, "prompt_n": 1}}, (900, 899, None)),
        (
            {
                "prompt_tokens": 900,
                "prompt_tokens_details": {"cached_tokens": 500, "cache_creation_tokens": 300},
                "cache_read_input_tokens": 500,
                "cache_creation_input_tokens": 300,
            },
            {},
            (900, 500, 300),
        ),
    ],
    ids=["deepseek", "vllm without its flag", "llama.cpp stream", "litellm names each count twice"],
)
def test_usage_of_compatible_servers(tmp_path, usage, extra, expected):
    request, reply = chat("Be brief.", 0, 0)
    diagnosis = diagnose(tmp_path, [(request, reply | {"usage": usage} | extra)])
    [call] = diagnosis.calls
    assert (call.input_tokens, call.read_tokens, call.written_tokens) == expected
    assert ("--enable-prompt-tokens-details" in "".join(diagnosis.notes)) == (expected[1] is None)


def test_prices_match_the_published_check_value(tmp_path):
    request, reply = anthropic("Be brief.", 0, 0)
    reply["usage"] = {
        "input_tokens": 100_000,
        "cache_read_input_tokens": 500_000,
        "cache_creation_input_tokens": 400_000,
        "cache_creation": {"ephemeral_1h_input_tokens": 100_000},
    }
    for _ in ("from the library", "from the cache on disk"):
        [call] = diagnose(tmp_path, [(request | {"model": "claude-opus-5-6"}, reply)]).calls
        assert call.cost_usd == pytest.approx(2.80)


def test_a_hosts_name_does_not_make_it_bedrock():
    chat = Gpt()
    chat.url = "https://invoker.example.com/v1/responses"
    chat.turn().update(request={"model": "gpt-5", "input": "Hi"}, response={"output": [{"output": []}]})
    assert [call.verdict for call in replay.why(chat.save()).calls] == ["cold"]
