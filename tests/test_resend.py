"""`replay resend` against a loopback server."""

import json
import os
import pty
import subprocess
from pathlib import Path

import httpx2
import pytest

import replay
from tests.support.commands import REPLAY, run, run_json
from tests.support.conversations import MARKER, Claude, Gpt, prose
from tests.support.every_dialect import URLS, Talk
from tests.support.opening import open_target
from tests.support.server import Answer, LoopbackServer, message

KEY = "dummy-key-for-the-loopback-server"
FAST = ("--yes", "--rate", "60000")


def resend(server, target, *options, **settings):
    return run("resend", target, "--to", server.url, *FAST, *options, **settings)


def sent(server):
    return [json.loads(request.body) for request in server.received]


def stored():
    return "".join(path.read_text() for path in Path("captures").rglob("*.jsonl"))


def ticking():
    chat = Claude()
    for turn in range(3):
        chat.system = f"The time is 09:41:{turn:02}.\n" + prose(9000, "system")
        chat.turn()
    return chat.save()


@pytest.fixture
def caching(server):
    """The server, with a breakpoint cache of Claude's kind that lasts between resends."""
    provider = Claude()

    def respond(request):
        provider.provider.now += 5
        return Answer(provider.answer(json.loads(request.body), f"call_{len(server.received)}", "I", None))

    server.respond = respond
    return server


def test_the_miss_recurs_the_fix_hits_and_no_run_reads_another(caching):
    def verdicts(*options):
        result = run_json("resend", ticking(), "--to", caching.url, *FAST, *options)
        assert result.keys() == run_json("why", "log.jsonl").keys()
        return [(call["verdict"], [cause["code"] for cause in call["causes"]]) for call in result["calls"]]

    assert verdicts() == [("cold", []), *[("miss", ["volatile-value"])] * 2]
    assert verdicts("--fix") == verdicts("--fix") == [("cold", []), ("hit", []), ("hit", [])]
    assert [call.parent for call in replay.why().calls if call.turn == 1] == [None] * 3


def test_one_turn_goes_after_its_parent_with_only_the_salt_and_the_limit_changed(server):
    chat = Claude().turns(4)
    told = resend(server, f"{chat.save()}:3").stderr
    salt = sent(server)[0]["tools"][0]["name"]
    assert f"salt: {salt}" in told
    for body, record in zip(sent(server), chat.provider.records[1:3], strict=True):
        assert body["tools"].pop(0)["name"] == salt
        assert body["system"][0]["text"].startswith(f"[{salt}] ")
        body["system"][0]["text"] = body["system"][0]["text"].removeprefix(f"[{salt}] ")
        assert json.dumps(body) == json.dumps(record["request"] | {"max_tokens": 1})


@pytest.mark.parametrize(
    ("dialect", "limit", "header"),
    [
        ("anthropic", '"max_tokens":1,', "x-api-key"),
        ("converse", '"maxTokens":1}', "authorization"),
        ("chat", '"max_completion_tokens":16}', "authorization"),
        ("responses", '"max_output_tokens":16}', "authorization"),
        ("gemini", '"maxOutputTokens":1}', "x-goog-api-key"),
        ("interactions", '"max_output_tokens":1}', "x-goog-api-key"),
    ],
)
def test_each_dialect_has_its_path_key_header_limit_and_salt(server, dialect, limit, header):
    server.respond = lambda request: Answer({})
    resend(server, Talk(dialect).turns(2).save(), "--key-env", "MY_KEY", env={"MY_KEY": KEY})
    for request in server.received:
        assert request.path == httpx2.URL(URLS[dialect]).path
        assert request.headers[header].endswith(KEY)
        assert limit.encode() in request.body
        assert request.body.count(b"_resend") == 2
    assert [call.verdict for call in replay.why().calls] == ["cold", "hit"]
    assert KEY not in stored()


@pytest.mark.parametrize("dialect", URLS)
def test_a_call_with_no_tools_and_no_system_prompt_is_salted(server, dialect):
    record = json.loads(Talk(dialect).turns(1).records[0])
    request = {
        key: value for key, value in record["request"].items() if key in ("model", "messages", "input", "contents")
    }
    if dialect == "chat":
        del request["messages"][0]
    Path("log.jsonl").write_text(json.dumps(record | {"request": request}))
    resend(server, "log.jsonl")
    prompt = next(iter(open_target().diagnosed.sent())).prompt
    assert (prompt.tools_end, prompt.history_start) == (0, 1)
    assert prompt.blocks[0].value.endswith("_resend]")


def test_thinking_blocks_are_dropped_and_the_budget_stays(server):
    chat = Claude()
    chat.settings = {"thinking": {"type": "enabled", "budget_tokens": 2000}, "max_tokens": 8000, "stream": True}
    chat.turns(1).messages[1]["content"].insert(0, {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"})
    assert "thinking: dropped from 1 call" in resend(server, chat.turns(1).save()).stderr
    body = sent(server)[1]
    assert [block["type"] for block in body["messages"][1]["content"]] == ["text", "tool_use"]
    assert (body["thinking"]["budget_tokens"], body["max_tokens"], body.get("stream")) == (2000, 2001, None)


def test_the_salt_goes_behind_a_billing_header(server):
    header = {"type": "text", "text": "x-anthropic-billing-header: cc_version=2;"}
    chat = Claude()
    chat.turn(edit=lambda request: request["system"].insert(0, header))
    resend(server, chat.save())
    first, second = sent(server)[0]["system"]
    assert (first, second["cache_control"], second["text"][:2]) == (header, MARKER, "[r")


def held_records():
    records = [json.loads(line) for line in Talk("responses").turns(3).records]
    for turn, record in enumerate(records):
        record["response"]["id"] = f"resp_{turn}"
        if turn:
            record["request"]["previous_response_id"] = f"resp_{turn - 1}"
        record["request"]["input"] = record["request"]["input"][-1]["content"]
    return [json.dumps(record) for record in records]


def test_a_history_on_the_server_is_sent_in_full(server):
    Path("log.jsonl").write_text("\n".join(held_records()))
    resend(server, "log.jsonl:3")
    last = sent(server)[-1]
    assert [item["role"] for item in last["input"]] == ["user", "assistant", "user", "assistant", "user"]
    assert "previous_response_id" not in last


def test_a_history_that_was_not_logged_is_refused(server):
    Path("log.jsonl").write_text("\n".join(held_records()[1:]))
    assert "starts on the server" in resend(server, "log.jsonl", status=2).stderr
    assert not server.received


def test_a_capture_of_hashes_is_refused(server):
    with replay.capture(hashes_only=True), replay.session("hidden"):
        httpx2.post(f"{server.url}/v1/messages", json=Claude().request(), trust_env=False)
    assert "only hashes" in resend(server, "hidden", status=2).stderr
    assert len(server.received) == 1


def test_nothing_secret_leaves_from_the_log_or_the_environment(server):
    secret = "sk-ant-api03-" + "Zx9Qw8Er7Ty6" * 8
    chat = Claude()
    chat.system += f"Use the key {secret} for the shop."
    chat.settings = {"metadata": {"note": secret}}
    with LoopbackServer() as bystander:
        chat.url = f"{bystander.url.replace('//', '//user:hunter2@')}/v1/messages?beta=true&key=hunter2"
        chat.fields = {"headers": {"x-api-key": "hunter2", "cookie": "a=hunter2", "anthropic-beta": "some-beta"}}
        server.respond = lambda request: Answer(message(), headers={"set-cookie": "b=hunter2"})
        proxies = dict.fromkeys(("http_proxy", "HTTP_PROXY", "ALL_PROXY"), bystander.url)
        done = resend(server, chat.turns(2).save(), env={"ANTHROPIC_API_KEY": "hunter2"} | proxies)
        assert not bystander.received
    assert len(server.received) == 2
    for request in server.received:
        assert (request.path, request.headers["anthropic-beta"]) == ("/v1/messages?beta=true", "some-beta")
        assert request.body.count(b"[redacted:") == 2
        assert all(word not in f"{request} {done.stderr} {stored()}" for word in ("hunter2", secret))


def test_a_redirect_is_not_followed(server):
    with LoopbackServer() as elsewhere:
        server.respond = lambda request: Answer({}, 307, {"location": f"{elsewhere.url}/v1/messages"})
        assert "redirect is not followed" in resend(server, ticking(), status=2).stderr
        assert (len(server.received), elsewhere.received) == (1, [])


def test_a_refused_key_stops_the_run_and_is_not_echoed(server):
    server.respond = lambda request: Answer({"error": {"message": f"bad key {KEY}"}}, 401)
    done = resend(server, ticking(), "--key-env", "MY_KEY", env={"MY_KEY": KEY}, status=2)
    assert (len(server.received), "Check the key" in done.stderr) == (1, True)
    assert KEY not in done.stdout + done.stderr + stored()


def test_the_attempts_of_one_call_share_an_id_and_fold_into_it(server):
    server.answers += [Answer({}, 429, {"retry-after": "0"}), Answer({}, 529, {"retry-after": "0"})]
    resend(server, Claude().turns(2).save())
    ids = [request.headers["idempotency-key"] for request in server.received]
    assert ids[0] == ids[1] == ids[2] != ids[3]
    assert [call.attempts for call in replay.why().calls] == [3, 1]


@pytest.mark.parametrize(("wait", "attempts"), [("0", 3), ("3600", 1), ("Fri, 01 Jan 2100 00:00:00 GMT", 1)])
def test_retries_end(server, wait, attempts):
    server.respond = lambda request: Answer({}, 429, {"retry-after": wait})
    resend(server, ticking(), status=2)
    assert len(server.received) == attempts


def test_the_budget_is_checked_before_the_first_call(server):
    assert "--max-usd 0.001" in resend(server, ticking(), "--max-usd", "0.001", status=2).stderr
    assert "finite" in resend(server, ticking(), "--max-usd", "nan", status=2).stderr
    assert not server.received


def test_the_budget_stops_a_run_and_what_was_sent_is_diagnosed(caching):
    done = resend(caching, ticking(), "--max-usd", "0.03", "--json", status=2)
    calls = json.loads(done.stdout)["calls"]
    assert len(calls) == len(caching.received) == 2
    assert sum(call["cost_usd"] for call in calls) <= 0.03


def test_the_budget_counts_retries(server):
    server.respond = lambda request: Answer({}, 500, {"retry-after": "0"})
    assert "stopped before chat:1" in resend(server, ticking(), "--max-usd", "0.015", status=2).stderr
    assert len(server.received) == 1


def test_a_token_ceiling_stands_in_for_an_unknown_price(server):
    chat = Gpt()
    chat.model = "home-made"
    server.respond = lambda request: Answer({"choices": [], "usage": {"prompt_tokens": 3000}})
    assert "--max-tokens 5,000" in resend(server, chat.turns(3).save(), "--max-tokens", "5000", status=2).stderr
    assert len(server.received) == 1


def test_without_a_terminal_it_shows_the_cost_and_refuses(server):
    told = run("resend", ticking(), "--to", server.url, stdin="y\n", status=2).stderr
    assert "estimated cost: $0.0" in told
    assert "--yes" in told
    assert not server.received


@pytest.mark.parametrize(("answer", "status", "calls"), [(b"y\n", 0, 3), (b"\n", 130, 0)])
def test_in_a_terminal_it_asks(server, answer, status, calls):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answer)
    command = [*REPLAY, "resend", ticking(), "--to", server.url, "--rate", "60000", "--json"]
    done = subprocess.run(command, stdin=terminal, capture_output=True, timeout=120)
    os.close(keyboard)
    os.close(terminal)
    assert (done.returncode, len(server.received)) == (status, calls)
    assert len(json.loads(done.stdout)["calls"]) == calls if calls else not done.stdout.strip()


def test_a_login_page_is_no_proof(server):
    server.respond = lambda request: Answer(b"<html>Sign in</html>")
    done = resend(server, ticking(), "--fix", status=2)
    assert "not a model's reply" in done.stderr and "No misses" not in done.stdout and len(server.received) == 1
