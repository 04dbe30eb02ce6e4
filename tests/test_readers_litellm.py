"""The payloads here come from the real library."""

import asyncio
import contextlib
import json

import pytest

import replay
from tests.support.conversations import MARKER, prose
from tests.support.foreign_logs import FORMATS, edited_chat, save
from tests.support.litellm_offline import litellm  # noqa: F401
from tests.support.server import Answer, message, message_events

MODEL = "anthropic/claude-sonnet-4-6"


@pytest.fixture
def log(litellm, server, tmp_path):  # noqa: F811
    """Makes a call, and appends its payload to log.jsonl."""
    from litellm.integrations.custom_logger import CustomLogger

    payloads = asyncio.Queue()

    class Logger(CustomLogger):
        async def async_log_success_event(self, kwargs, response_obj, start_time, end_time):
            payloads.put_nowait(json.dumps(kwargs["standard_logging_object"], default=str))

        async_log_failure_event = async_log_success_event

    litellm.callbacks = [Logger()]

    async def call(answer, function="acompletion", **request):
        server.answers.append(answer)
        with contextlib.suppress(litellm.BadRequestError):
            reply = await getattr(litellm, function)(api_base=server.url, api_key="dummy", **{"model": MODEL} | request)
            if request.get("stream"):
                assert [chunk async for chunk in reply]
        with (tmp_path / "log.jsonl").open("a") as file:
            print(await asyncio.wait_for(payloads.get(), 60), file=file)

    return call


def chat(clock):
    system = [{"type": "text", "text": f"It is {clock}.\n{prose(9000, 1)}", "cache_control": MARKER}]
    return [{"role": "system", "content": system}, {"role": "user", "content": "Where is my parcel?"}]


async def test_claude_in_openai_s_shape(log):
    await log(Answer(message(write=2400)), messages=chat("09:00:01"))
    await log(Answer(iter(message_events("Hi", read=2400))), messages=chat("09:00:01"), stream=True)
    await log(Answer(message(write=2400)), messages=chat("09:00:07"))
    await log(Answer({"error": {"message": "too long"}}, 400), messages=chat("09:00:07"), litellm_session_id="s1")
    found = replay.why("log.jsonl")
    assert [(call.id, call.verdict, call.read_tokens) for call in found.calls] == [
        ("log:1", "cold", 0),
        ("log:2", "hit", 2400),
        ("log:3", "miss", 0),
        ("s1:1", "error", None),
    ]
    assert (found.findings[0].code, found.findings[0].path) == ("volatile-value", "messages[0].content[0].text")
    assert "too long" in found.calls[3].error


async def test_claude_in_its_own_shape(log):
    for record in edited_chat():
        await log(Answer(record["response"]), "anthropic_messages", **record["request"] | {"model": MODEL})
    found = replay.why("log.jsonl")
    assert [call.verdict for call in found.calls] == ["cold", "hit", "miss"]
    assert [(finding.code, finding.path) for finding in found.findings] == [("system-changed", "system[0].text")]


async def test_the_responses_api(log):
    usage = {"input_tokens": 3000, "output_tokens": 1, "total_tokens": 3001}
    reply = {"id": "resp_1", "created_at": 1, "model": "gpt-5", "status": "completed", "output": []}
    reply["usage"] = usage | {"input_tokens_details": {"cached_tokens": 2048}}
    await log(Answer(reply), "aresponses", model="openai/gpt-5", input="hi", instructions="Be brief.")
    assert [call.read_tokens for call in replay.why("log.jsonl").calls] == [2048]


async def test_masked_messages_are_not_diagnosed(log, litellm, monkeypatch):  # noqa: F811
    monkeypatch.setattr(litellm, "turn_off_message_logging", True)
    await log(Answer(message()), messages=chat("09:00:01"))
    with pytest.raises(replay.ReplayError, match=r"log\.jsonl:1: LiteLLM masked its messages"):
        replay.why("log.jsonl")


def test_cut_text_and_its_own_cache_hits_are_accounted_for(tmp_path):
    whole, *_ = FORMATS["litellm"](edited_chat())
    shortened = whole | {"messages": [{"role": "user", "content": "a... (litellm_truncated skipped 9 chars) ...z"}]}
    cut = whole | {"messages": "[{'role': 'sys...truncated by litellm"}
    found = replay.why(save(tmp_path, "litellm", [shortened, cut, whole | {"cache_hit": True}]))
    assert len(found.calls) == 1
    assert "log.jsonl:1: LiteLLM cut long values short" in found.warnings[0]
    assert "log.jsonl:2: LiteLLM's logger left its messages out" in found.warnings[1]
    assert found.warnings[-1] == "1 entry is not a call to a model"
