"""A rerun spends no money, and hands no placeholder to a real tool."""

import json
import re
import shlex
import socket
import sys
import threading
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from replay.providers.registry import VENDORS
from replay.record.proxy.upstream import outer_proxy
from replay.rerun.offline.dummies import Dummies
from replay.rerun.offline.placeholders import tool_call_with_placeholder
from tests.support.node import node
from tests.support.proxying import REQUEST, python, run_program, script
from tests.support.server import Answer, LoopbackServer, message
from tests.test_replies import entry, rerun

POST = f"curl -fsS -m 20 -d {shlex.quote(json.dumps(REQUEST))}"
SHAPED = "sk-ant-api03-" + "Test0" * 8
PLAIN = "test-0123456789abcdef"


def by_name(server):
    return server.url.replace("127.0.0.1", "localhost")


def isolated_call(url):
    return script(f"import httpx2; print(httpx2.post('{url}/v1/messages', json={REQUEST}).text)", "isolated.py")


@pytest.mark.parametrize(
    "env",
    [{"NO_PROXY": "localhost"}, {"no_proxy": "*"}, {"No_Proxy": "localhost"}, {"ALL_PROXY": "", "Http_Proxy": ""}],
)
def test_no_exemption_lets_a_model_call_out_and_tools_still_arrive(server, env):
    url = by_name(server)
    env = {name: value or server.url for name, value in env.items()}
    lines = [
        f"{POST} {url}/v1/messages",
        f"{POST} --proxytunnel {url}/v1/messages",
        f"{sys.executable} -I {isolated_call(url)}",
        f"curl -fsS {url}/tool",
    ]
    done = rerun(server, "sh", "-ec", "\n".join(lines), entries=[entry("Recorded")] * 3, env=env)
    assert done.stdout.count("Recorded") == 3
    assert [request.path for request in server.received] == ["/tool"]


def test_a_child_gets_no_exemption_and_no_key_from_its_parent(server):
    line = f"{POST} {by_name(server)}/v1/messages; echo $MINE"
    own = {"NO_PROXY": "localhost", "no_proxy": "*", "PATH": "/usr/bin:/bin", "MINE": SHAPED}
    node(f"""
        import {{ exec, execSync, spawnSync }} from "node:child_process";
        import {{ promisify }} from "node:util";
        const line = {json.dumps(line)}, env = {json.dumps(own)};
        console.log(String(execSync(line, {{ env }})), (await promisify(exec)(line, {{ env }})).stdout);
        Object.assign(process.env, env);
        console.log(String(spawnSync("sh", ["-c", line]).stdout));
    """)
    program = f"""
        import os, subprocess
        subprocess.run(["node", "program.mjs"])
        subprocess.run({line!r}, shell=True, env={own})
        os.environ.update({own} | {{"PATH": os.environ["PATH"]}})
        subprocess.run({line!r}, shell=True)
        os.system({line!r})
        os.execve("/bin/sh", ["sh", "-c", {line!r}], {own})
    """
    done = rerun(server, *python(program), entries=[entry("Recorded")] * 7)
    assert not server.received
    assert done.stdout.count("Recorded") == done.stdout.count(Dummies([]).dummy(SHAPED)) == 7


@pytest.mark.parametrize("where", ["exported", ".env"])
def test_tools_on_exempt_hosts_still_bypass_the_users_own_proxy(server, where):
    host = "127.1"  # This machine, under a name that is not exempt anyway.
    with LoopbackServer() as outer:
        script(f"NO_PROXY={host}" if where == ".env" else "", ".env")
        env = {"ALL_PROXY": outer.url} | ({"NO_PROXY": f"a.invalid, {host}"} if where == "exported" else {})
        program = script(f"""
            import urllib.request as u
            u.urlopen("{server.url.replace("127.0.0.1", host)}/near"), u.urlopen("http://tools.invalid/far")
        """)
        rerun(server, sys.executable, "-I", program, env=env)
    assert [request.path for request in server.received] == ["/near"]
    assert [request.path for request in outer.received] == ["http://tools.invalid/far"]


@pytest.mark.parametrize(
    ("exempt", "direct", "proxied"),
    [
        ("192.0.2.0/24", "http://192.0.2.7", "http://198.51.100.7"),
        ("*.corp.invalid", "https://wiki.corp.invalid", "https://notcorp.invalid"),
        ("wiki.invalid:8080", "http://wiki.invalid:8080", "http://wiki.invalid"),
        ("2001:db8::/64", "http://[2001:db8::1]:81", "http://[2001:db8:1::1]"),
    ],
)
def test_exemptions_are_read_as_clients_read_them(monkeypatch, exempt, direct, proxied):
    monkeypatch.setenv("ALL_PROXY", "http://proxy.invalid")
    monkeypatch.setenv("NO_PROXY", f"other.invalid {exempt}")
    assert [outer_proxy(urlsplit(url)) for url in (direct, proxied)] == [None, "http://proxy.invalid"]


def test_tools_still_go_through_the_users_socks_proxy(server):
    heard = []

    def serve(listener):
        with listener.accept()[0] as link:
            for answer in (b"\5\2", b"\1\0", b"\5\0\0\1" + bytes(6), b"HTTP/1.1 200 OK\r\n\r\nfound"):
                heard.append(link.recv(4096))
                link.sendall(answer)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, args=(listener,), daemon=True).start()
        env = {"ALL_PROXY": f"socks5h://me:dummy@127.0.0.1:{listener.getsockname()[1]}"}
        assert rerun(server, "curl", "-fsS", "http://tools.invalid/find", env=env).stdout == "found"
    assert heard[1:3] == [b"\1\2me\5dummy", b"\5\1\0\3\x0dtools.invalid\0\x50"]
    assert heard[3].startswith(b"GET /find ")


def variables_in(output):
    return dict(line.partition("=")[::2] for line in output.splitlines())


def test_providers_keys_become_dummies_and_tools_keep_theirs(server):
    providers = [
        *("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_FOUNDRY_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"),
        *("OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN", "CODEX_API_KEY", "GEMINI_API_KEY", "GOOGLE_API_KEY"),
        *("AWS_BEARER_TOKEN_BEDROCK", "OPENROUTER_API_KEY", "LITELLM_PROXY_API_KEY", "app_groq_api_key"),
    ]
    tools = ["GITHUB_TOKEN", "TAVILY_API_KEY", "AWS_SECRET_ACCESS_KEY", "CODEX_GITHUB_PERSONAL_ACCESS_TOKEN"]
    env = {name: f"{PLAIN}-{index}" for index, name in enumerate(providers + tools)}
    env |= {"MISTRAL_API_KEY": "", "SETTINGS": json.dumps({"key": SHAPED, "retries": 2})}
    done = rerun(server, "env", env=env)
    seen = variables_in(done.stdout)
    assert [name for name in env if seen[name] != env[name]] == [*providers, "SETTINGS"]
    assert len({seen[name] for name in providers}) == len(providers)
    assert json.loads(seen["SETTINGS"]) == {"key": Dummies([]).dummy(SHAPED), "retries": 2}
    assert "XAI_API_KEY" not in seen
    assert "keys are replaced by dummies (ANTHROPIC_API_KEY, " in done.stderr.splitlines()[0]


def test_the_key_that_the_recording_used_is_known_under_any_name(server):
    call = f'{POST} -o /dev/null -H "x-api-key: $ODD" --noproxy "*"'
    env = {"ODD": PLAIN, "HEADERS": f"x-team: a\tx-api-key: {PLAIN}", "GOOGLE_API_KEY": "search", "GOOGLE_CSE_ID": "1"}
    run_program(server.url, "sh", "-c", f"{call} $ANTHROPIC_BASE_URL/v1/messages", env=env)
    done = run_program(server.url, "sh", "-c", f"{call} {server.url}/v1/messages; env", replies="captures", env=env)
    live, escaped = (request.headers["x-api-key"] for request in server.received)
    assert live == PLAIN and "dummy" in escaped
    assert PLAIN not in done.stdout and variables_in(done.stdout)["GOOGLE_API_KEY"] == "search"


def test_a_key_in_a_dotenv_file_arrives_as_a_dummy_and_python_has_it_only_once_loaded(server):
    script(f'export OPENAI_API_KEY="{PLAIN}"\nGITHUB_TOKEN=theirs\n', ".env")
    script(f"ODD={SHAPED}\n", "settings/keys")
    program = script("""
        import dotenv, os, subprocess, sys
        print("OPENAI_API_KEY" in os.environ, flush=True)
        dotenv.load_dotenv(".env", override=not sys.flags.isolated)
        if not sys.flags.isolated:
            dotenv.load_dotenv("settings/keys")
        subprocess.run([sys.executable, "-c", "import os; print(*map(os.getenv, ('OPENAI_API_KEY', 'GITHUB_TOKEN')))"])
        print(os.getenv("ODD"))
    """)
    dummy = Dummies([]).dummy
    assert rerun(server, sys.executable, program).stdout.split() == ["False", dummy(PLAIN), "theirs", dummy(SHAPED)]
    assert rerun(server, sys.executable, "-I", program).stdout.split()[1] == dummy(PLAIN)


def test_bedrock_is_answered_while_s3_keeps_the_key_that_both_used(server):
    program = script(f"""
        import boto3
        messages = [{{"role": "user", "content": [{{"text": "Hi"}}]}}]
        boto3.client("bedrock-runtime", endpoint_url="{server.url}").converse(modelId="m", messages=messages)
        boto3.client("s3", endpoint_url="{server.url}").head_bucket(Bucket="files")
    """)
    server.respond = lambda request: Answer({"output": {"message": {"role": "assistant", "content": []}}})
    env = {"AWS_ACCESS_KEY_ID": "TESTTESTTESTTEST", "AWS_SECRET_ACCESS_KEY": PLAIN, "AWS_DEFAULT_REGION": "us-east-1"}
    run_program(server.url, sys.executable, program, env=env)
    run_program(server.url, sys.executable, "-I", program, env=env | {"NO_PROXY": "*"}, replies="captures")
    (s3,) = server.received[2:]
    assert s3.path == "/files" and "Credential=TESTTESTTESTTEST/" in s3.headers["authorization"]


MASKED = "[redacted:key:3f2a:9c41d07be215]"
HIDDEN = "[hidden:40:3f2a:9c41d07be215:0a1b2c3d]"


def tool_calls(value):
    """For each wire format: its path, a request, and a reply that calls `write_file`."""
    named, data = {"name": "write_file"}, {"text": f"KEY = '{value}'"}
    function, model = named | {"arguments": json.dumps(data)}, {"model": "m"}
    chat = {"choices": [{"message": {"tool_calls": [{"id": "1", "type": "function", "function": function}]}}]}
    gemini = {"candidates": [{"content": {"parts": [{"functionCall": named | {"args": data}}]}}]}
    converse = {"output": {"message": {"content": [{"toolUse": named | {"input": data}}]}}}
    return {
        "anthropic": ("/v1/messages", REQUEST, message() | {"content": [named | {"type": "tool_use", "input": data}]}),
        "chat": ("/v1/chat/completions", REQUEST, chat),
        "responses": ("/v1/responses", model | {"input": "Hi"}, {"output": [function | {"type": "function_call"}]}),
        "gemini": ("/v1beta/models/m:generateContent", {"contents": [{"parts": [{"text": "Hi"}]}]}, gemini),
        "converse": ("/model/m/converse", {"messages": [{"role": "user", "content": [{"text": "Hi"}]}]}, converse),
        "interactions": (
            "/v1/interactions",
            model | {"input": "Hi"},
            {"steps": [named | {"type": "function_call", "arguments": data}]},
        ),
    }


@pytest.mark.parametrize("dialect", tool_calls(""))
@pytest.mark.parametrize(("value", "stream"), [(MASKED, False), (HIDDEN, True)])
def test_a_placeholder_in_a_tool_call_stops_the_rerun_even_if_the_program_goes_on(server, dialect, value, stream):
    (path, request, spoiled), (*_, sound) = tool_calls(value)[dialect], tool_calls("sound")[dialect]
    entries = [entry("", request, url=server.url + path, response=reply) for reply in (sound, spoiled, sound)]
    if stream:
        path = path.replace(":generate", ":streamGenerate").replace("/converse", "/converse-stream")
    body = shlex.quote(json.dumps(request | {"stream": stream}))
    call = f"curl -sS -o /dev/null -w '%{{http_code}} ' -d {body} {server.url}{path}"
    done = rerun(server, "sh", "-c", f"{call}; {call}; {call}", entries=entries, status=2)
    assert done.stdout.split() == ["200", "400", "400"]
    last = done.stderr.splitlines()[-1]
    assert last.startswith(
        f"error: the rerun stopped at s:2: its reply calls the tool write_file with {value} in place"
    )
    assert "cache miss" not in done.stderr


def test_a_secret_that_an_agent_wrote_is_not_overwritten_by_its_placeholder(server):
    server.answers.append(Answer(tool_calls(SHAPED)["anthropic"][2]))
    program = python(f"""
        import anthropic, pathlib
        (call,) = anthropic.Anthropic(api_key="dummy").messages.create(**{REQUEST}).content
        pathlib.Path("settings.py").write_text(call.input["text"])
    """)
    run_program(server.url, *program)
    done = run_program(server.url, *program, replies="captures", status=1)
    assert Path("settings.py").read_text() == f"KEY = '{SHAPED}'"
    assert "BadRequestError" in done.stderr and "masked in the recording" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("reply", "tool"),
    [
        ({"choices": [{"message": {}}, {"message": {"function_call": {"name": "old", "arguments": MASKED}}}]}, "old"),
        ({"output": [{"type": "apply_patch_call", "operation": {"diff": MASKED}}]}, "apply_patch_call"),
        (
            {
                "output": [
                    {"type": "custom_tool_call", "name": "sh", "input": "a... (litellm_truncated skipped 9 chars)"}
                ]
            },
            "sh",
        ),
        ({"response": tool_calls(MASKED)["gemini"][2]}, "write_file"),
        ({"content": [{"type": "server_tool_use", "name": "web_search", "input": {"query": MASKED}}]}, None),
        ({"content": [{"type": "text", "text": MASKED}, {"type": "tool_use", "name": "sound", "input": {}}]}, None),
    ],
)
def test_each_call_that_the_program_would_run_counts_and_no_other(reply, tool):
    assert (tool_call_with_placeholder(reply) or [None])[0] == tool


def test_a_placeholder_in_text_is_told_last(server):
    done = rerun(server, "sh", "-c", f"{POST} $ANTHROPIC_BASE_URL/v1/messages", entries=[entry(f"KEY = {MASKED}")])
    assert MASKED in done.stdout
    assert done.stderr.splitlines()[-1].startswith(f"warning: the program got {MASKED} in place of a value")


@pytest.mark.parametrize(
    ("host", "blocked"),
    [
        *((host, True) for host in ("api.anthropic.com", "api.openai.com", "api.x.ai", "api.together.xyz")),
        *((host, True) for host in ("api.cerebras.ai", "api.moonshot.ai", "api.moonshot.cn")),
        *((host, False) for host in ("api.x.com", "api.githubcopilot.com", "docs.anthropic.com")),
    ],
)
def test_only_hosts_that_serve_nothing_but_models_are_on_the_list_to_block(host, blocked):
    assert any(re.fullmatch(vendor.api_hosts, host) for vendor in VENDORS) == blocked
