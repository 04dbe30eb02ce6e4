import gzip
import json
import os
import pty
import shlex
import signal
import subprocess
import venv
from pathlib import Path

import httpx2
import pytest

import replay
from replay.model.vendor import BaseUrl, Vendor
from replay.providers.openai import OPENAI
from replay.record.proxy.forwarding import forward
from replay.record.proxy.serving import Server
from replay.record.recorder import Recorder
from replay.record.run.routes import Routes
from tests.support.commands import REPLAY, run
from tests.support.node import node
from tests.support.proxying import REQUEST, loopback_variables, python, recorded, run_program, script
from tests.support.server import Answer, LoopbackServer, message, message_events

CALL = f"""
import os, sys, httpx2
base = sys.argv[1] if sys.argv[1:] else os.environ["ANTHROPIC_BASE_URL"]
httpx2.post(base + "/v1/messages", json={REQUEST}).raise_for_status()
print(base)
"""
CURL = f"curl -sS -o /dev/null -d {shlex.quote(json.dumps(REQUEST))} $ANTHROPIC_BASE_URL/v1/messages"
URLLIB_CALL = f"""
import os, urllib.request
urllib.request.urlopen(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", {json.dumps(REQUEST).encode()}).read()
"""


def follow(done):
    """Runs the command that the closing line offers."""
    command, *rest = shlex.split(done.stderr.rpartition("more: replay ")[2])
    return json.loads(run(command, "--json", *rest).stdout)


def test_a_python_program_is_hooked_and_sees_its_own_variables(server):
    done = run_program(server.url, *python(CALL))
    assert done.stdout == f"{server.url}\n"
    (call,) = recorded()
    assert call.envelope.url == f"{server.url}/v1/messages"
    assert done.stderr == f"replay: recorded 1 call: no cache misses.\n  more: replay why {call.session}\n"


def test_a_variable_that_was_unset_is_unset_in_python_so_langchain_asks_for_usage(server):
    program = """
        import os, sys
        from langchain_openai import ChatOpenAI
        print("OPENAI_BASE_URL" in os.environ, ChatOpenAI(api_key="dummy").stream_usage)
    """
    assert run("run", "--", *python(program)).stdout == "False True\n"


@pytest.mark.parametrize("options", ["", "env={**os.environ, 'PYTHONPATH': 'elsewhere'}"], ids=["inherited", "copied"])
def test_each_call_of_each_descendant_is_recorded_once(server, options):
    script(CALL, "child.py")
    program = f"""
        import os, subprocess, sys
        subprocess.run([sys.executable, "child.py"], check=True, {options})
        subprocess.run({CURL!r}, shell=True, check=True, {options})
        subprocess.run(sys.executable + " child.py", shell=True, check=True, {options})
        os.system({CURL!r})
        os.chdir("/")
        exec({CALL!r})
    """
    done = run_program(server.url, *python(program))
    assert done.stdout.split() == [server.url] * 3
    assert len(recorded()) == len(server.received) == len(follow(done)["calls"]) == 5
    assert "recorded 5 calls in 4 sessions" in done.stderr


def test_a_pool_can_still_be_handed_os_system(server):
    program = f"import multiprocessing, os; multiprocessing.get_context('fork').Pool(1).map(os.system, [{CURL!r}])"
    run_program(server.url, *python(program))
    assert len(recorded()) == 1


def test_a_proxy_url_that_is_handed_to_python_is_recorded_once(server):
    done = run_program(server.url, "sh", "-c", f'{shlex.join(map(str, python(CALL)))} "$ANTHROPIC_BASE_URL"')
    assert done.stdout != f"{server.url}\n"
    assert [call.envelope.url for call in recorded()] == [f"{server.url}/v1/messages"]


@pytest.mark.parametrize("folder", ["captures", "their own"])
def test_a_program_that_captures_is_recorded_once_and_counted(server, folder):
    done = run_program(server.url, *python(f"import replay\nreplay.capture({folder!r})\n{CALL}"))
    assert len(list(Path().rglob("*.jsonl"))) == len(recorded(folder)) == len(follow(done)["calls"]) == 1


@pytest.mark.parametrize("value", ["", "1", "not json", '{"other": 1}'])
def test_a_replay_run_variable_that_is_not_ours_does_not_break_the_hook(server, value):
    program = python(f"import replay\nreplay.capture()\n{CALL}")
    subprocess.run(program, env=os.environ | loopback_variables(server.url) | {"REPLAY_RUN": value}, check=True)
    assert len(recorded()) == 1


def test_the_closing_line_covers_this_run_alone(server):
    program = python(f"import replay\nwith replay.session('-my session'):\n    exec({CALL!r})")
    done = [run_program(server.url, *program) for _ in range(2)][-1]
    assert "recorded 1 call" in done.stderr
    assert [call["id"] for call in follow(done)["calls"]] == ["-my session:2"]


def test_another_environment_falls_back_to_the_proxy(server):
    venv.create("bare")
    done = run_program(server.url, "bare/bin/python", script(URLLIB_CALL), env={"PYTHONPATH": ""})
    assert done.stderr.startswith("replay: recorded 1 call")


def test_a_module_of_the_programs_own_named_replay_is_not_shadowed(server):
    script("MINE = True", "app/replay.py")
    run_program(server.url, *python(f"from replay import MINE\n{URLLIB_CALL}", "app/main.py"))
    assert len(recorded()) == 1


def test_the_programs_own_sitecustomize_runs(server):
    script("import os\nSEEN = os.environ['ANTHROPIC_BASE_URL']", "site/sitecustomize.py")
    program = python("import sys; print(sys.modules['sitecustomize'].SEEN, any('bootstrap' in p for p in sys.path))")
    assert run_program(server.url, *program, env={"PYTHONPATH": "site"}).stdout == f"{server.url} False\n"


def test_the_node_sdks_are_recorded_through_the_proxy(server):
    completion = {"object": "chat.completion", "choices": [{"message": {"role": "assistant", "content": "Two"}}]}
    server.answers += [Answer(iter(message_events("O", "ne", read=7))), Answer(completion)]
    program = node(f"""
        import Anthropic from "@anthropic-ai/sdk";
        import OpenAI from "openai";
        const request = {json.dumps(REQUEST)};
        console.log(await new Anthropic({{ apiKey: "dummy" }}).messages.stream(request).finalText());
        const {{ choices }} = await new OpenAI({{ apiKey: "dummy" }}).chat.completions.create(request);
        console.log(choices[0].message.content);
    """)
    assert run_program(server.url, *program).stdout == "One\nTwo\n"
    assert [call.envelope.url for call in recorded()] == [
        f"{server.url}/v1/messages",
        f"{server.url}/v1/chat/completions",
    ]
    assert replay.why().calls[0].read_tokens == 7


def test_the_users_own_proxy_still_carries_the_calls(server):
    with LoopbackServer() as outer:
        outer.answers.append(Answer(message()))
        run_program("http://models.invalid/team", "sh", "-c", CURL, env={"http_proxy": outer.url})
    assert [request.path for request in outer.received] == ["http://models.invalid/team/v1/messages"]
    assert len(recorded()) == 1


def test_a_default_never_hides_the_users_older_variable(monkeypatch, server):
    monkeypatch.setenv("OPENAI_API_BASE", f"{server.url}/v1?api-version=1")
    routes = Routes([])
    for listener in routes.listeners:
        listener.close()
    assert routes.swapped.keys() == {
        "ANTHROPIC_BASE_URL",
        "ENABLE_TOOL_SEARCH",
        "GOOGLE_GEMINI_BASE_URL",
        "OPENAI_API_BASE",
    }
    assert routes.swapped["OPENAI_API_BASE"][1].endswith("/v1?api-version=1")
    assert {upstream.url for upstream in routes.upstreams.values()} >= {"https://api.anthropic.com", server.url}


def test_a_base_url_in_a_dotenv_file_is_not_outranked(tmp_path, server):
    (tmp_path / ".env").write_text(f"export OPENAI_BASE_URL={server.url}/v1\n")
    done = run("run", "--", "sh", "-c", "echo ${OPENAI_BASE_URL-unset}")
    assert done.stdout == "unset\n" and "a .env file sets OPENAI_BASE_URL" in done.stderr


def test_a_key_for_another_server_is_not_sent_to_the_provider_that_we_assumed(server):
    vendor = Vendor(base_urls=(BaseUrl("OPENAI_BASE_URL", server.url),), key_shape=OPENAI.key_shape)
    routes, recorder, told = Routes([], [vendor]), Recorder(Path("captures")), []
    proxy = Server(lambda each: forward(each, routes.upstream_for(each), recorder), routes.listeners, told.append)
    url = f"{routes.swapped['OPENAI_BASE_URL'][1]}/chat/completions"
    with proxy.in_background():
        headers = [{"authorization": "Bearer sk-gateway-dummy"}, {}, {"authorization": "Bearer sk-proj-dummy"}]
        assert [httpx2.post(url, json=REQUEST, headers=each).status_code for each in headers] == [400, 400, 200]
    assert len(server.received) == 1 and "Export OPENAI_BASE_URL" in told[0]


@pytest.mark.parametrize(
    ("env", "seen"),
    [({}, "true"), ({"ENABLE_TOOL_SEARCH": "false"}, "false"), ({"ANTHROPIC_BASE_URL": "http://127.0.0.1:9"}, "")],
)
def test_claude_code_keeps_the_tool_search_that_it_would_have_had(env, seen):
    assert run("run", "--", "sh", "-c", "echo $ENABLE_TOOL_SEARCH", env=env).stdout == f"{seen}\n"


def test_requests_and_urllib_are_recorded_however_they_read(server):
    zipped = Answer(gzip.compress(json.dumps(message("Two")).encode()), headers={"content-encoding": "gzip"})
    streams = [Answer(iter(message_events(*text))) for text in ("Three", "Four")]
    server.answers += [Answer(message("One")), zipped, *streams, Answer(iter([*message_events("Cut")[:3], None]))]
    program = python(f"""
        import contextlib, json, os, requests, urllib.request
        url, request, session = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", {REQUEST}, requests.Session()
        body = json.dumps(request).encode()
        print(json.load(urllib.request.urlopen(url, body))["content"][0]["text"])
        print(session.post(url, json=request).json()["content"][0]["text"])
        print(sum(line.startswith(b"data") for line in session.post(url, body, stream=True).iter_lines(7)))
        print(sum(line.startswith(b"data") for line in urllib.request.urlopen(url, body)))
        with contextlib.suppress(requests.RequestException):
            session.post(url, body)
        session.post(url.replace("v1", "tool"), body)
    """)
    assert run_program(server.url, *program).stdout.split() == ["One", "Two", "10", "9"]
    calls = recorded()
    assert [call.reply.value()["content"][0]["text"] for call in calls] == ["One", "Two", "Three", "Four", "Cut"]
    assert [bool(call.outcome.error) for call in calls] == [False] * 4 + [True]
    assert all(call.request.value() == REQUEST and call.envelope.url == f"{server.url}/v1/messages" for call in calls)


def test_input_output_and_status_pass_through(server):
    done = run_program(server.url, "sh", "-c", 'cat; echo "$0"; exit 7', "--debug", stdin="in\n", status=7)
    assert done.stdout == "in\n--debug\n"
    assert done.stderr.startswith("replay: no calls to a model were recorded. It may be")
    run_program(server.url, "sh", "-c", "kill -KILL $$", status=137)


def test_what_cannot_start_is_named(server):
    assert "cannot run ./missing" in run_program(server.url, "./missing", status=127).stderr
    assert "cannot run" in run_program(server.url, script(""), status=126).stderr
    assert "ANTHROPIC_BASE_URL is set, but" in run_program("localhost:1", "true", status=2).stderr


# It counts the signals that come before SIGUSR1, and makes a call after them.
COUNTER = f"""
import signal, sys
wanted = {{signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1}}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
signal.alarm(60)
print("ready", sys.stdin.isatty(), flush=True)
while (number := signal.sigwait(wanted)) != signal.SIGUSR1:
    print("got", int(number), flush=True)
exec({CALL!r})
sys.exit(3)
"""


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to replay", "to the group"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_arrives_once(server, send, number):
    command, environment = [*REPLAY, "run", *python(COUNTER)], os.environ | loopback_variables(server.url)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment, start_new_session=True, preexec_fn=_heed, **pipes) as process:
        process.stdout.readline()
        send(process.pid, number)
        assert process.stdout.readline() == f"got {int(number)}\n"
        process.send_signal(signal.SIGUSR1)
        assert process.stdout.read() == f"{server.url}\n"
        assert "recorded 1 call" in process.stderr.read()
    assert process.returncode == 3


def _heed():
    for number in (signal.SIGINT, signal.SIGHUP):  # The tests may run in the background, or under nohup.
        signal.signal(number, signal.SIG_DFL)


def test_the_program_has_the_terminal_and_gets_ctrl_c_once(server):
    ours, theirs = pty.openpty()
    command, environment = [*REPLAY, "run", *python(COUNTER)], os.environ | loopback_variables(server.url)
    with subprocess.Popen(command, env=environment, preexec_fn=lambda: (_heed(), os.login_tty(theirs))) as process:
        os.close(theirs)
        with open(ours, "r+b", buffering=0) as screen:
            assert screen.readline() == b"ready True\r\n"
            screen.write(b"\x03")
            assert screen.readline().endswith(b"got 2\r\n")
            process.send_signal(signal.SIGUSR1)
            assert screen.readline().startswith(b"http://")
            assert process.wait(30) == 3
