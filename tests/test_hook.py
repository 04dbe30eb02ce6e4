"""The hook on httpx and httpx2."""

import gzip
import json
import logging
import subprocess
import sys
import threading
import zlib
from pathlib import Path

import httpx
import httpx2
import pytest

import replay
from replay.record import recorder
from tests.support.hooked import MOCK, URL, ask, asked, question, recorded
from tests.support.server import Answer, message, message_events

every_library = pytest.mark.parametrize("library", [httpx, httpx2], ids=lambda library: library.__name__)
GZIP = {"content-encoding": "gzip"}
SPACED = b'{ "model" : "claude-sonnet-4-6",\n "messages": [ {"content": "caf\\u00e9 \\ud83d", "role": "user"} ] }'


def gzipped(chunks):
    packer = zlib.compressobj(wbits=31)
    return [*(packer.compress(chunk) + packer.flush(zlib.Z_SYNC_FLUSH) for chunk in chunks), packer.flush()]


def answer_as(form):
    """The answer, and the bytes that the program should get."""
    events, whole = message_events("Hel", "lo."), json.dumps(message()).encode()
    return {
        "plain": (Answer(whole), whole),
        "gzipped": (Answer(gzip.compress(whole), headers=GZIP), whole),
        "streamed": (Answer(iter(events)), b"".join(events)),
        "streamed-gzipped": (Answer(iter(gzipped(events)), headers=GZIP), b"".join(events)),
    }[form]


def python(source):
    return subprocess.run([sys.executable, "-c", source], capture_output=True, text=True, check=True)


@every_library
@pytest.mark.parametrize("form", ["plain", "gzipped", "streamed", "streamed-gzipped"])
@pytest.mark.parametrize("stream", [False, True], ids=["read-at-once", "iterated"])
@pytest.mark.parametrize("mode", ["sync", "async"])
async def test_a_call_is_recorded_exactly_and_left_as_it_was(server, library, form, stream, mode):
    answer, expected = answer_as(form)
    server.answers.append(answer)
    request = library.Request("POST", f"{server.url}/v1/messages", content=SPACED)
    with replay.capture():
        if mode == "sync":
            with library.Client(verify=False) as client:
                response = client.send(request, stream=stream)
                got = b"".join(response.iter_bytes())
        else:
            async with library.AsyncClient(verify=False) as client:
                response = await client.send(request, stream=stream)
                got = b"".join([chunk async for chunk in response.aiter_bytes()])
    [call] = recorded()
    assert (type(response), got, server.received[0].body) == (library.Response, expected, SPACED)
    assert (call.request.raw(), call.outcome.status, call.outcome.error) == (SPACED, 200, "")
    assert call.reply.value()["content"] == message()["content"]


@every_library
def test_each_chunk_reaches_the_program_before_the_next_is_sent(server, library):
    events, delivered = message_events("a", "b"), threading.Semaphore(0)

    def in_step():
        for event in events:
            yield event
            assert delivered.acquire(timeout=30)

    server.answers.append(Answer(in_step()))
    got = []
    with replay.capture(), library.stream("POST", f"{server.url}/v1/messages", json=question()) as response:
        for chunk in response.iter_raw():
            got.append(chunk)
            delivered.release()
    assert got == events
    assert recorded()[0].reply.value()["content"][0]["text"] == "ab"


@every_library
def test_a_custom_transport_is_seen_and_so_is_a_client_made_earlier(library):
    class Custom(library.BaseTransport):
        def handle_request(self, request):
            return library.Response(200, content=iter(message_events("Hi")))

    client = library.Client(transport=Custom())
    with replay.capture():
        client.post(URL, json=question())
    assert recorded()[0].reply.value()["content"][0]["text"] == "Hi"


def test_a_transport_that_sends_through_another_client_is_one_call():
    inner = httpx.Client(transport=MOCK)
    with replay.capture():
        httpx.Client(transport=httpx.MockTransport(inner.send)).post(URL, json=question())
    assert len(recorded()) == 1


@pytest.mark.parametrize("order", ["{alias}; {capture}", "{capture}; {alias}"], ids=["before", "after"])
def test_httpx_as_an_alias_of_httpx2_is_hooked_once(server, order):
    steps = order.format(alias="import httpx2; httpx2.alias_httpx()", capture="import replay; replay.capture()")
    python(f"{steps}; import httpx; httpx.post('{server.url}/v1/messages', json={question()})")
    assert [call.outcome.status for call in recorded()] == [200]


def test_other_traffic_is_untouched(server):
    with replay.capture(), httpx.Client(base_url=server.url) as client:
        client.get("/v1/messages")
        client.post("/v1/messages/count_tokens", json=question())
        client.post("/v1/embeddings", json={"model": "small", "input": "text"})
        client.post("/sms/v1/messages", json={"to": "someone", "text": "Hi"})
        client.post("/v1/messages", content=iter([b"an ", b"upload"]), headers={"content-length": "9"})
        with client.stream("POST", "/orders", json=question()) as response:
            assert "Recorded" not in type(response.stream).__name__
    assert (len(server.received), server.received[4].body) == (6, b"an upload")
    assert not Path("captures").exists()


def test_the_innermost_capture_gets_the_call_and_the_last_one_unhooks():
    original = httpx.Client.send
    with replay.capture("outer"):
        with replay.capture("inner"):
            ask("a")
        ask("b")
    ask("c")
    assert [list(map(asked, recorded(folder))) for folder in ("inner", "outer")] == [["a"], ["b"]]
    assert httpx.Client.send is original


@pytest.mark.parametrize("value", ["0", " Off "])
def test_it_can_be_switched_off(monkeypatch, value):
    monkeypatch.setenv("REPLAY_CAPTURE", value)
    original = httpx.Client.send
    with replay.capture():
        ask()
        assert httpx.Client.send is original
    assert not Path("captures").exists()


def test_the_folder_is_named_once(caplog):
    with caplog.at_level(logging.INFO, "replay"):
        for _ in range(2):
            with replay.capture():
                ask()
    assert caplog.messages == [f"replay: recording calls to {Path('captures').absolute()}"]
    assert python("import replay; replay.capture(); replay.capture()").stderr == caplog.messages[0] + "\n"


def test_unnamed_calls_move_to_a_new_session_once_theirs_is_large(monkeypatch):
    monkeypatch.setattr(recorder, "_UNNAMED_SESSION_BYTES", 20_000)
    with replay.capture():
        for number in range(9):
            ask(f"{number} " * 4000)
    sessions = [call.session for call in recorded()]
    assert [sessions.count(name) for name in dict.fromkeys(sessions)] == [3, 3, 3]


def test_recording_imports_no_analysis_and_no_interface(server):
    source = f"import replay, sys; replay.capture(); import httpx2; httpx2.post('{server.url}/v1/messages', json="
    # httpx2 itself imports click and rich where they are installed.
    blocked = "import sys; sys.modules['httpx2._main'] = None; "
    loaded = python(f"{blocked}{source}{question()}); print(*sys.modules)").stdout.split()
    heavy = ("replay.analysis", "replay.report", "click", "rich", "textual", "deepdiff", "genai_prices")
    assert [name for name in loaded if name.startswith(heavy)] == []
    assert len(recorded()) == 1
