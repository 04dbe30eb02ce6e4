"""boto3, google-genai, LiteLLM and aiohttp, each against a loopback server."""

import gc
import gzip
import io
import json
import subprocess
import sys
import threading
from pathlib import Path
from unittest.mock import patch

import pytest

import replay
from replay.ingest.targets import read
from replay.providers.common.aws_events import aws_frame
from replay.record.recorder import ABANDONED, CLOSED_EARLY, end_abandoned
from tests.support.litellm_offline import litellm  # noqa: F401
from tests.support.server import Answer, message, message_events

MODEL = "us.anthropic.claude-sonnet-4-6"
CONVERSE = {"modelId": MODEL, "messages": [{"role": "user", "content": [{"text": "hi"}]}]}
CHAT = [{"role": "user", "content": "hi"}]
INVOKE = json.dumps({"anthropic_version": "bedrock-2023-05-31", "messages": CHAT})
USAGE = {"inputTokens": 4, "outputTokens": 2, "totalTokens": 1206, "cacheReadInputTokens": 1200}
CONVERSE_REPLY = {"output": {"message": {"role": "assistant", "content": [{"text": "Hi"}]}}, "usage": USAGE}
CONVERSE_FRAMES = [
    aws_frame({"messageStart": {"role": "assistant"}}),
    aws_frame({"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"text": "Hi"}}}),
    aws_frame({"metadata": {"usage": USAGE}}),
]
GEMINI = {"model": "gemini-2.5-flash", "contents": "hi"}
GEMINI_REPLY = {
    "candidates": [{"content": {"role": "model", "parts": [{"text": "Hi"}]}}],
    "usageMetadata": {"promptTokenCount": 2000, "cachedContentTokenCount": 1200},
}
GEMINI_EVENTS = [f"data: {json.dumps(GEMINI_REPLY)}\r\n\r\n".encode()] * 2


@pytest.fixture(autouse=True)
def _capturing(_own_folder, caplog):
    with replay.capture():
        yield
    assert "cannot" not in "".join(each.getMessage() for each in caplog.get_records("call") if each.name == "replay")


class Held:
    """A stream whose rest is sent only once the test has its first chunk, so that buffering would show."""

    def __init__(self, server, chunks, first=1):
        self._chunks, self._first, self._released = chunks, first, threading.Event()
        server.answers.append(Answer(self))

    def release(self):
        self._released.set()

    def __iter__(self):
        yield from self._chunks[: self._first]
        yield from self._chunks[self._first :] if self._released.wait(30) else [None]


def recorded():
    return read(Path("captures")).calls


def assert_one_call(server):
    [call], [report] = recorded(), replay.why().calls
    assert call.request.raw() == server.received[0].body
    assert (call.outcome.status, report.verdict, report.read_tokens) == (200, "hit", 1200)
    assert call.outcome.error == ""


@pytest.fixture
def bedrock(server):
    import boto3
    from botocore.config import Config

    session = boto3.Session("dummy", "dummy", region_name="us-east-1")
    config = Config(retries={"mode": "legacy", "total_max_attempts": 2})
    return session.client("bedrock-runtime", endpoint_url=server.url, config=config)


def test_converse(server, bedrock):
    server.answers.append(Answer(CONVERSE_REPLY))
    assert bedrock.converse(**CONVERSE)["usage"] == USAGE
    assert_one_call(server)


def test_converse_stream_is_unbuffered_and_ends_at_its_last_event(server, bedrock):
    held = Held(server, CONVERSE_FRAMES)
    events = iter(bedrock.converse_stream(**CONVERSE)["stream"])
    assert "messageStart" in next(events)
    held.release()
    assert [*next(events), *next(events)] == ["contentBlockDelta", "metadata"]
    assert_one_call(server)


@pytest.mark.parametrize("as_body", [str, lambda text: io.BytesIO(text.encode())], ids=["text", "file"])
@pytest.mark.parametrize(
    "take",
    [lambda body: body.read(), lambda body: b"".join(body.iter_chunks(7)), lambda body: b"".join(body.readlines())],
    ids=["read", "chunks", "lines"],
)
def test_invoke_model_leaves_the_reading_to_the_program(server, bedrock, as_body, take):
    server.answers.append(Answer(message(read=1200)))
    body = bedrock.invoke_model(modelId=MODEL, body=as_body(INVOKE))["body"]
    assert body.tell() == 0
    assert json.loads(take(body)) == message(read=1200)
    assert server.received[0].body == INVOKE.encode()
    assert_one_call(server)


def test_invoke_model_with_response_stream(server, bedrock):
    events = [json.loads(chunk.partition(b"data: ")[2]) for chunk in message_events("Hi", read=1200)]
    server.answers.append(Answer(map(aws_frame, events)))
    stream = bedrock.invoke_model_with_response_stream(modelId=MODEL, body=INVOKE)["body"]
    assert [json.loads(event["chunk"]["bytes"]) for event in stream] == events
    assert_one_call(server)


def test_boto3_s_retries_fold_into_one_call(server, bedrock):
    server.answers += [Answer({"message": "busy"}, 503), Answer(iter(CONVERSE_FRAMES))]
    assert len(list(bedrock.converse_stream(**CONVERSE)["stream"])) == 3
    assert [(call.outcome.status, call.outcome.error) for call in recorded()] == [(503, ""), (200, "")]
    assert [call.read_tokens for call in replay.why().calls] == [1200]


def test_boto3_calls_that_are_refused_cut_closed_or_abandoned(server, bedrock):
    from botocore.exceptions import ClientError
    from urllib3.exceptions import ProtocolError

    server.answers += [Answer({"message": "no"}, 400), Answer(iter([CONVERSE_FRAMES[0], None]))]
    with pytest.raises(ClientError):
        bedrock.converse(**CONVERSE)
    with pytest.raises(ProtocolError):
        list(bedrock.converse_stream(**CONVERSE)["stream"])
    bedrock.invoke_model(modelId=MODEL, body=INVOKE)["body"].close()
    bedrock.invoke_model(modelId=MODEL, body=INVOKE)
    gc.collect()
    end_abandoned()
    outcomes = [(call.outcome.status, call.outcome.error.partition(":")[0]) for call in recorded()]
    assert outcomes == [(400, ""), (200, "ProtocolError"), (200, CLOSED_EARLY), (200, ABANDONED)]


def test_a_store_that_cannot_be_written_does_not_fail_the_call(server, bedrock, caplog):
    Path("file").touch()
    server.answers.append(Answer(iter(CONVERSE_FRAMES)))
    with replay.capture("file/captures"):
        assert len(list(bedrock.converse_stream(**CONVERSE)["stream"])) == 3
    assert caplog.text.count("cannot record") == 1
    caplog.clear()


@pytest.fixture(params=["aiohttp", "httpx"])
async def gemini(request, server):
    import httpx2
    from google import genai

    options = {"async_client_args": {"transport": httpx2.AsyncHTTPTransport()}} if request.param == "httpx" else {}
    client = genai.Client(api_key="dummy", http_options={"base_url": server.url, **options})
    assert client._api_client._use_aiohttp() == (request.param == "aiohttp")
    yield client
    await client.aio.aclose()


async def test_gemini_sync(server, gemini):
    held = Held(server, GEMINI_EVENTS)
    chunks = gemini.models.generate_content_stream(**GEMINI)
    assert next(chunks).text == "Hi"
    held.release()
    assert len(list(chunks)) == 1
    assert_one_call(server)


async def test_gemini_async_with_a_compressed_reply(server, gemini):
    server.answers.append(Answer(gzip.compress(json.dumps(GEMINI_REPLY).encode()), 200, {"content-encoding": "gzip"}))
    with replay.session("trip"):
        assert (await gemini.aio.models.generate_content(**GEMINI)).text == "Hi"
    assert_one_call(server)
    assert recorded()[0].session == "trip"


async def test_gemini_async_stream_is_unbuffered(server, gemini):
    held = Held(server, GEMINI_EVENTS)
    chunks = await gemini.aio.models.generate_content_stream(**GEMINI)
    assert (await anext(chunks)).text == "Hi"
    held.release()
    assert len([chunk async for chunk in chunks]) == 1
    assert_one_call(server)


async def test_gemini_async_refused_and_cut(server, gemini):
    import aiohttp
    import httpx2
    from google.genai.errors import ClientError

    server.answers += [Answer({"error": {"message": "no"}}, 400), Answer(iter([GEMINI_EVENTS[0], None]))]
    with pytest.raises(ClientError):
        await gemini.aio.models.generate_content(**GEMINI)
    with pytest.raises((aiohttp.ClientPayloadError, httpx2.RemoteProtocolError)) as caught:
        [chunk async for chunk in await gemini.aio.models.generate_content_stream(**GEMINI)]
    refused, cut = recorded()
    assert (refused.outcome.status, refused.reply.value()) == (400, {"error": {"message": "no"}})
    assert cut.outcome.error.startswith(caught.type.__name__)


async def test_aiohttp_by_itself(server):
    import aiohttp

    server.answers.append(Answer(iter(message_events("Hi", read=1200))))
    body = {"model": "claude-sonnet-4-6", "messages": CHAT}
    async with aiohttp.ClientSession(server.url) as session:
        async with session.post("/v1/messages", json=body) as response:
            assert b"".join([line async for line in response.content]) == b"".join(message_events("Hi", read=1200))
        await (await session.post("/orders", json=body)).read()
        assert_one_call(server)
        streams = [Held(server, message_events("Hi", read=5)) for _ in range(2)]
        async with session.post("/v1/messages", json=body) as response:
            await response.content.readuntil(b"\n\n")
        await (await session.post("/v1/messages", json=body)).content.readany()
    for held in streams:
        held.release()
    gc.collect()
    end_abandoned()
    assert [call.outcome.error for call in recorded()] == ["", CLOSED_EARLY, ABANDONED]
    assert [call.read_tokens for call in replay.why().calls] == [1200, 5, 5]


def through_litellm(server, **options):
    return {"model": "anthropic/claude-sonnet-4-6", "messages": CHAT, "api_base": server.url, "api_key": "x"} | options


def test_litellm_sync(server, litellm):  # noqa: F811
    held = Held(server, message_events("Hi", "!", read=1200), first=3)
    chunks = litellm.completion(**through_litellm(server, stream=True))
    assert next(chunks).choices[0].delta.content == "Hi"
    held.release()
    assert list(chunks)
    assert_one_call(server)


async def test_litellm_async_is_recorded_once_although_httpx_runs_on_aiohttp(server, litellm):  # noqa: F811
    import aiohttp

    held = Held(server, message_events("Hi", "!", read=1200), first=3)
    session = aiohttp.ClientSession
    with patch.object(session, "_request", autospec=True, side_effect=session._request) as sent:
        chunks = await litellm.acompletion(**through_litellm(server, stream=True))
    assert (await anext(chunks)).choices[0].delta.content == "Hi"
    held.release()
    assert [chunk async for chunk in chunks]
    assert sent.call_count == 1
    assert_one_call(server)


async def test_litellm_async_refused(server, litellm):  # noqa: F811
    server.answers.append(Answer({"error": {"message": "no"}}, 400))
    with pytest.raises(litellm.BadRequestError):
        await litellm.acompletion(**through_litellm(server))
    assert [call.error for call in replay.why().calls] == ["HTTP 400: no"]


def test_libraries_are_hooked_when_the_program_imports_them():
    script = """
import sys, replay
replay.capture()
assert not {"aiohttp", "botocore", "urllib3", "yaml"} & set(sys.modules)
import aiohttp, botocore.httpsession
print(aiohttp.ClientSession._request.__code__, botocore.httpsession.URLLib3Session.send.__code__)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "adapters/aiohttp.py" in done.stdout
    assert "adapters/botocore.py" in done.stdout


def test_a_bedrock_model_has_its_price_behind_a_private_endpoint():
    usage = {"inputTokens": 2000, "outputTokens": 10, "cacheReadInputTokens": 0, "cacheWriteInputTokens": 0}
    hosts = ("bedrock-runtime.us-east-1.amazonaws.com", "vpce-1.bedrock-runtime.us-east-1.vpce.amazonaws.com")
    lines = (
        {"url": f"https://{host}/model/{MODEL}/converse", "request": CONVERSE, "response": {"usage": usage}}
        for host in hosts
    )
    Path("log.jsonl").write_text("\n".join(map(json.dumps, lines)))
    public, private = replay.why("log.jsonl").calls
    assert private.cost_usd == public.cost_usd > 0
