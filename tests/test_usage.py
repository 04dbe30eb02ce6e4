"""Reading a reply's usage: the prompt as it arrived, what was left in the cache, and the tier."""

import json

import httpx
import pytest

import replay
from replay.providers.common.streams import assemble, restream
from replay.providers.registry import ANTHROPIC
from tests.support.opening import open_target
from tests.support.single_calls import (
    OPENROUTER,
    SEARCH,
    TEXT,
    chat,
    chat_counts,
    claude,
    converse,
    counts,
    gemini,
    judged,
    responses,
)

FIRST, TOTAL = counts(4, read=5000, write=300, output=1), counts(9, read=10_300, write=8300, output=70)


def stream(at_start, at_end, content):
    message = claude(at_start)["response"] | {"content": []}
    events = [
        {"type": "message_start", "message": message},
        *({"type": "content_block_start", "index": at, "content_block": item} for at, item in enumerate(content)),
        {"type": "message_delta", "delta": {"stop_reason": "end_turn", "stop_sequence": None}, "usage": at_end},
        {"type": "message_stop"},
    ]
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


def facts(reply):
    usage = reply.usage
    return (usage.input, usage.read, usage.write, usage.output), reply.summed, reply.cached_tokens_left


@pytest.mark.parametrize("options", [{}, {"hashes_only": True}])
def test_a_capture_keeps_the_first_pass_of_a_stream_and_bills_the_sum(options):
    line, body = claude({}), stream(FIRST, TOTAL, [*SEARCH, TEXT])
    transport = httpx.MockTransport(
        lambda _: httpx.Response(200, text=body, headers={"content-type": "text/event-stream"})
    )
    with replay.capture(**options):
        httpx.Client(transport=transport).post(line["url"], json=line["request"] | {"stream": True})
    [result] = open_target().diagnosed.results.values()
    assert facts(result.judged.reply) == ((5304, 5000, 300, 70), False, 13_300)
    assert result.report.cost_usd == pytest.approx((9 * 3 + 10_300 * 0.3 + 8300 * 3.75 + 70 * 15) / 1e6)


def test_such_a_stream_is_taken_apart_as_it_came():
    reply = json.loads(assemble(stream(FIRST, TOTAL, [*SEARCH, TEXT]).encode()))
    chunks = b"".join(restream(ANTHROPIC, reply, claude({})["url"])[1])
    assert json.loads(assemble(chunks)) == reply
    assert b"at_message_start" not in chunks


@pytest.mark.parametrize(
    ("at_start", "content", "summed"), [(FIRST, [TEXT], False), (counts(), SEARCH, True), (TOTAL, SEARCH, True)]
)
def test_a_gateways_first_counts_are_not_taken_for_a_pass(at_start, content, summed):
    reply = judged(claude({}) | {"response": stream(at_start, TOTAL, content)}).reply
    assert facts(reply) == ((18_609, 10_300, 8300, 70), summed, None)


@pytest.mark.parametrize(("read", "left"), [(0, 8000), (3000, None)])
def test_a_bare_sum_tells_what_was_left_only_if_no_pass_read(read, left):
    reply = judged(claude(counts(9, read, 8000), content=SEARCH)).reply
    assert (reply.summed, reply.cached_tokens_left) == (True, left)


@pytest.mark.parametrize(
    ("passes", "left"),
    [
        ([("compaction", 90_000, 20), ("message", 0, 4000)], 4000),
        ([("message", 90_000, 20), ("message", 90_020, 700), ("advisor_message", 0, 50)], 90_720),
        ([("message", 90_000, 20), ("fallback_message", 0, 80_000)], 80_000),
    ],
)
def test_the_first_iteration_is_the_prompt_and_the_last_message_is_what_is_left(passes, left):
    iterations = [counts(2, read, write, 10, type=kind) for kind, read, write in passes]
    reply = judged(claude(counts(1, iterations=iterations))).reply
    assert facts(reply) == ((90_022, 90_000, 20, 10 * len(passes)), False, left)


def test_one_pass_leaves_what_its_usage_says():
    reply = judged(claude(FIRST | {"iterations": [FIRST | {"type": "message"}]})).reply
    assert facts(reply) == ((5304, 5000, 300, 1), False, None)


@pytest.mark.parametrize(
    ("model", "prompt", "read", "write", "expected"),
    [
        ("google/gemini-2.5-flash", 2100, 2000, 2000, (2100, 2000, 0)),
        ("google/gemini-2.5-flash", 9000, 2000, 2000, (9000, 2000, 0)),
        ("alias", 2100, 2000, 2000, (2100, 2000, 0)),
        ("anthropic/claude-sonnet-4.6", 4000, 2000, 2000, (4000, 2000, 2000)),
        ("anthropic/claude-sonnet-4.6", 2010, 2000, 500, (2500, 2000, 500)),
        ("anthropic/claude-sonnet-4.6", 10, 2000, 500, (2500, 2000, 500)),
    ],
)
def test_each_token_of_the_prompt_is_counted_once(model, prompt, read, write, expected):
    usage = judged(chat(chat_counts(prompt, read, details={"cache_write_tokens": write}), model, OPENROUTER)).usage
    assert (usage.input, usage.read, usage.write) == expected


def test_qwens_writes():
    details = {"cache_creation_input_tokens": 3000, "cache_creation": {"ephemeral_1h_input_tokens": 2000}}
    usage = judged(chat(chat_counts(5000, 1500, details=details), "qwen4-max")).usage
    assert (usage.input, usage.read, usage.write, usage.write_long) == (5000, 1500, 3000, 2000)


def test_what_geminis_tools_found_is_no_part_of_the_prompt():
    usage = judged(gemini({"promptTokenCount": 50, "toolUsePromptTokenCount": 9000, "cachedContentTokenCount": 4000}))
    assert (usage.usage.input, usage.usage.read) == (50, 50)


@pytest.mark.parametrize(
    ("line", "tier"),
    [
        (claude(counts(9, service_tier="batch")), "batch"),
        (claude(counts(9, service_tier="standard", speed="standard")), "standard"),
        (claude(counts(9, service_tier="standard", speed="fast")), "fast"),
        (claude(counts(9)), ""),
        (chat(chat_counts(9), service_tier="default"), "standard"),
        (chat(chat_counts(9), service_tier="on_demand"), "standard"),
        (responses({"input_tokens": 9}, service_tier="auto"), ""),
        (responses({"input_tokens": 9}, service_tier="flex"), "flex"),
        (gemini({"promptTokenCount": 9, "serviceTier": "priority"}), "priority"),
        (gemini({"promptTokenCount": 9, "trafficType": "ON_DEMAND_FLEX"}), "flex"),
        (gemini({"promptTokenCount": 9, "trafficType": "TRAFFIC_TYPE_UNSPECIFIED"}), ""),
        (converse({"inputTokens": 9}, serviceTier={"type": "reserved"}), "reserved"),
        (responses({}, url="https://generativelanguage.googleapis.com/v1/interactions", service_tier="flex"), "flex"),
    ],
)
def test_a_tier_has_one_name_in_every_format(line, tier):
    assert judged(line).reply.service_tier == tier
