import gzip
import json
import os
import shutil
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection, IncompleteRead
from pathlib import Path

import cramjam
import pytest

import replay
from replay.model.body import Body
from replay.providers.common.agent_headers import names_from
from replay.record.proxy.upstream import Upstream
from tests.support import llama
from tests.support.agent import APIS, build_agent, chat_model, converse
from tests.support.commands import run
from tests.support.proxying import REQUEST, eventually, proxy_to, recorded
from tests.support.server import Answer, LoopbackServer, message, message_events

BODY = json.dumps(REQUEST, indent=1).encode()


@pytest.fixture
def proxy(server):
    with proxy_to(server.url) as process:
        yield process


def connect(proxy):
    return HTTPConnection(proxy.url.removeprefix("http://"), timeout=30)


def post(proxy, body=BODY, headers=None, target="/v1/messages", link=None):
    link = link or connect(proxy)
    link.request("POST", target, body, headers or {})
    return link.getresponse()


def first_error():
    return recorded()[0].outcome.error


def test_a_call_passes_untouched_and_is_recorded_with_the_upstreams_url(server, proxy):
    server.answers.append(Answer(message(read=7), headers={"set-cookie": "seen=1", "request-id": "req_1"}))
    link = connect(proxy)
    headers = {"x-api-key": "dummy-key-of-some-length", "x-replay-session": "café".encode(), "x-replay-agent": "a"}
    reply = post(proxy, BODY, headers, "/v1/messages?beta=true&x=%2F", link)
    assert json.load(reply) == message(read=7)
    names = sorted(name.lower() for name, _ in reply.getheaders())
    assert names == ["content-length", "content-type", "date", "request-id", "server", "set-cookie"]
    (call,) = recorded("café")
    assert (call.request.raw(), call.envelope.agent) == (BODY, "a")
    assert call.envelope.url == f"{server.url}/v1/messages?beta=true&x=%2F"
    assert not any(b"dummy-key" in file.read_bytes() for file in Path("captures").rglob("*.jsonl"))

    post(proxy, link=link).read()
    first, second = server.received
    assert (first.path, first.body) == ("/v1/messages?beta=true&x=%2F", BODY)
    assert second.headers == {"host": server.url[7:], "accept-encoding": "identity", "content-length": str(len(BODY))}
    assert first.headers == second.headers | {"x-api-key": "dummy-key-of-some-length"}


@pytest.mark.parametrize(
    ("encoding", "compress"),
    [("gzip", gzip.compress), ("zstd", cramjam.zstd.compress), ("br", cramjam.brotli.compress)],
)
def test_compressed_bodies_stay_compressed(server, proxy, encoding, compress):
    sent, answer = bytes(compress(BODY)), bytes(compress(json.dumps(message(read=7)).encode()))
    server.answers.append(Answer(answer, headers={"content-encoding": encoding}))
    assert post(proxy, sent, {"content-encoding": encoding}).read() == answer
    assert server.received[0].body == sent
    assert recorded()[0].request.raw() == BODY
    assert replay.why().calls[0].read_tokens == 7


def test_each_event_arrives_before_the_next_is_sent(server, proxy):
    events, arrived = message_events("a", "b", read=7), threading.Semaphore(0)
    server.answers.append(Answer(event for event in events if arrived.acquire(timeout=30)))
    reply = post(proxy)
    for event in events:
        arrived.release()
        assert reply.read(len(event)) == event
    assert replay.why().calls[0].read_tokens == 7


def test_an_upload_is_passed_on_before_it_ends():
    with socket.create_server(("127.0.0.1", 0)) as upstream, proxy_to(_url(upstream)) as proxy:
        link = connect(proxy)
        link.request("POST", "/v1/files", headers={"transfer-encoding": "chunked"})
        link.send(b"5\r\nfirst\r\n")
        with upstream.accept()[0] as accepted, accepted.makefile("rb") as lines:
            accepted.settimeout(30)
            assert b"first\r\n" in lines
            link.close()
            assert b"0\r\n" not in lines.read()


def _url(listener):
    return f"http://127.0.0.1:{listener.getsockname()[1]}"


def test_errors_redirects_and_other_requests_pass_through(server, proxy):
    with LoopbackServer() as elsewhere:
        server.answers.append(Answer({"error": {"message": "Overloaded"}}, 529, {"retry-after": "3"}))
        server.answers.append(Answer(b"", 307, {"location": elsewhere.url}))
        busy = post(proxy)
        assert (busy.status, busy.getheader("retry-after")) == (529, "3")
        assert json.load(busy) == {"error": {"message": "Overloaded"}}
        assert post(proxy, target="/v1/messages/count_tokens").status == 307
        link = connect(proxy)
        for method in ("HEAD", "GET"):
            link.request(method, "/api/hello")
            assert bool(link.getresponse().read()) == (method == "GET")
        assert not elsewhere.received
    assert [call.error for call in replay.why().calls] == ["HTTP 529: Overloaded"]


def test_no_target_leads_anywhere_else(server):
    with LoopbackServer() as elsewhere, proxy_to(f"{server.url}/team/") as proxy:
        host = elsewhere.url[7:]
        for target in (f"{elsewhere.url}/v1/messages", f"@{host}/", "/../admin", "/v1/%2e%2E/x", "/..%2fx", "/..;/x"):
            assert post(proxy, target=target).status == 400
        assert not server.received
        assert post(proxy, headers={"host": host}, target=f"//{host}/v1/messages").status == 200
        assert (server.received[0].path, server.received[0].headers["host"]) == (
            f"/team//{host}/v1/messages",
            server.url[7:],
        )
        assert not elsewhere.received


def test_a_websocket_is_told_to_use_http(server, proxy):
    link = connect(proxy)
    link.request("GET", "/v1/responses", headers={"connection": "Upgrade", "upgrade": "WebSocket"})
    reply = link.getresponse()
    assert reply.status == 426
    assert "supports_websockets = false" in json.load(reply)["error"]["message"]
    assert not server.received


def test_an_upstream_that_is_down_is_a_recorded_502():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with proxy_to(_url(reserved)) as proxy:
            reply = post(proxy)
            assert reply.status == 502
            assert _url(reserved) in json.load(reply)["error"]["message"]
    assert first_error().startswith("ConnectError")


def test_a_stream_that_drops_is_dropped_for_the_client(server, proxy):
    server.answers.append(Answer(iter([*message_events("a", read=7)[:3], None])))
    with pytest.raises(IncompleteRead):
        post(proxy).read()
    assert first_error().startswith("RemoteProtocolError")
    assert replay.why().calls[0].read_tokens == 7
    assert post(proxy).status == 200


@pytest.mark.parametrize("begun", [b"", b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n"])
def test_a_client_that_gives_up_on_a_hung_upstream_frees_it(begun):
    with socket.create_server(("127.0.0.1", 0)) as upstream, proxy_to(_url(upstream)) as proxy:
        link = connect(proxy)
        link.request("POST", "/v1/messages", BODY)
        with upstream.accept()[0] as accepted, accepted.makefile("rb") as incoming:
            accepted.settimeout(30)
            accepted.sendall(begun)
            eventually(lambda: list(Path("captures").rglob("*.jsonl")))
            link.close()
            assert incoming.read().endswith(BODY)
        assert "closed" in first_error()


@pytest.mark.parametrize(("sent", "error"), [(signal.SIGINT, "the proxy was stopped"), (signal.SIGKILL, "no reply")])
def test_stopping_in_mid_call_loses_nothing(server, proxy, sent, error):
    post(proxy).read()
    released = threading.Event()
    server.answers.append(Answer(event for event in message_events("a") if released.wait(30)))
    hanging = post(proxy)
    proxy.send_signal(sent)
    assert "Traceback" not in proxy.communicate(timeout=30)[1]
    released.set()
    hanging.close()
    assert [call.outcome.error[: len(error)] for call in recorded()] == ["", error]


def test_a_failure_to_record_fails_no_request(server, proxy):
    Path("captures").write_text("a file, where the folder belongs")
    assert post(proxy).read() == post(proxy, b"not gzip", {"content-encoding": "gzip"}).read() != b""
    Path("captures").unlink()
    post(proxy).read()
    shutil.rmtree("captures")
    post(proxy).read()
    assert len(recorded()) == 1
    proxy.terminate()
    assert proxy.communicate()[1].count("cannot record") == 1


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="counts descriptors in /proc")
def test_parallel_clients_keep_their_names_and_leak_no_descriptor(server, proxy):
    def call(number):
        body = json.dumps(REQUEST | {"system": f"s{number}"})
        post(proxy, body, {"x-replay-session": f"s{number}", "connection": "close"}).read()

    with ThreadPoolExecutor(32) as pool:
        list(pool.map(call, range(200)))
    assert sorted((each.session, each.request.get("system")) for each in recorded()) == sorted(
        (f"s{number}",) * 2 for number in range(200)
    )
    assert len(os.listdir(f"/proc/{proxy.pid}/fd")) < 80


def test_a_session_in_the_body_is_found(proxy):
    post(proxy, json.dumps(REQUEST | {"metadata": {"user_id": '{"session_id":"s1"}'}})).read()
    assert recorded()[0].session == "s1"


@pytest.mark.parametrize(
    ("headers", "body", "names"),
    [
        ({"x-claude-code-session-id": "s", "x-claude-code-agent-id": "a"}, {}, ("s", "a")),
        ({}, {"metadata": {"user_id": "user_1f_account__session_s"}}, ("s", "")),
        ({"session-id": "s", "thread-id": "s"}, {}, ("s", "")),
        ({"session-id": "s", "thread-id": "t"}, {}, ("s", "t")),
        ({"x-session-affinity": "s", "x-session-id": "s"}, {}, ("s", "")),
        ({"x-session-affinity": "child", "x-parent-session-id": "s"}, {}, ("s", "child")),
        ({}, {"request": {"session_id": "s"}}, ("s", "")),
        ({"x-replay-session": "mine", "session-id": "s", "thread-id": "s"}, {}, ("mine", "")),
        ({}, {"metadata": {"user_id": "{broken"}, "request": 3}, ("", "")),
    ],
)
def test_coding_agents_name_their_calls(headers, body, names):
    assert names_from(headers, Body.of(body).get) == names


@pytest.mark.parametrize("url", ["api.example", "ftp://127.0.0.1", "http://", "http://127.0.0.1:x", "http://u:p@[::1]"])
def test_a_bad_upstream_is_refused(url):
    assert "error: the upstream" in run("proxy", "--to", url, "--port", "0", status=2).stderr


def test_a_taken_port_and_a_loop_are_refused(server):
    assert "--port 0" in run("proxy", "--to", server.url, "--port", server.url.rpartition(":")[2], status=2).stderr
    port = llama.free_port()
    assert "own port" in run("proxy", "--to", f"http://localhost:{port}", "--port", port, status=2).stderr


def test_both_readings_of_anthropics_base_url_work():
    upstream = Upstream("https://api.anthropic.com/")
    assert upstream.url_for("/messages") == upstream.url_for("/v1/messages") == "https://api.anthropic.com/v1/messages"


@pytest.mark.parametrize("api", APIS)
def test_streamed_calls_are_diagnosed_as_through_the_hook(tiny_model, api):
    with llama.serve(tiny_model) as url, replay.capture("hooked"):
        converse(build_agent(chat_model(api, url, streaming=True), "tool-added"), "s")
    with llama.serve(tiny_model) as url, proxy_to(url) as proxy:
        model = chat_model(api, proxy.url, streaming=True, default_headers={"x-replay-session": "s"})
        converse(build_agent(model, "tool-added"), "s")
    hooked, proxied = (
        [
            (call.id, call.parent, call.verdict, call.evidence, call.read_tokens, call.lost_tokens, call.causes)
            for call in replay.why(folder).calls
        ]
        for folder in ("hooked", "captures")
    )
    assert hooked == proxied
    assert [call[2] for call in proxied] == ["cold", "hit", "miss", "hit"]
