import json
import shlex
import shutil
import socket
import venv
from pathlib import Path

import pytest

import replay
from replay.model.body import Body
from replay.providers.registry import ANTHROPIC
from replay.record.naming import Names
from replay.rerun.offline.replies import NoReplyError, Replies
from tests.support import llama
from tests.support.agent import APIS
from tests.support.conversations import Claude
from tests.support.node import node
from tests.support.opening import open_target
from tests.support.proxying import REQUEST, python, recorded, run_program, script
from tests.support.server import Answer, message


def write_log(*entries):
    Path("log.jsonl").write_text("".join(json.dumps(entry) + "\n" for entry in entries))
    return "log.jsonl"


def entry(text, request=REQUEST, **fields):
    return {"request": request, "response": message(text, read=7), "session": "s"} | fields


def rerun(server, *command, entries=None, **options):
    return run_program(server.url, *command, replies=write_log(*entries or [entry("Recorded")]), **options)


AGENT = """
    import sys
    from langchain_core.messages import HumanMessage
    from tests.support.agent import QUESTIONS, build_agent, chat_model
    api, url, streaming, mistake, thread = sys.argv[1:]
    agent = build_agent(chat_model(api, url, streaming=streaming == "True"), mistake)
    for question in QUESTIONS:
        state = agent.invoke({"messages": [HumanMessage(question)]}, {"configurable": {"thread_id": thread}})
        print(state["messages"][-1].text, state["messages"][-1].usage_metadata["output_tokens"])
"""


@pytest.mark.parametrize(("api", "streaming"), [*((api, True) for api in APIS), ("anthropic", False)])
def test_a_mended_agent_shows_no_miss_with_the_server_stopped(tiny_model, api, streaming):
    with llama.serve(tiny_model) as url:
        agent = [*python(AGENT), api, url, streaming]
        live = run_program(url, *agent, "clock-in-system", "s")
    assert "3 cache misses" in live.stderr and "volatile-value" in live.stderr
    mended = run_program(url, *agent, "none", "s", replies="s")
    assert mended.stdout == live.stdout
    assert "tools do run" in mended.stderr.splitlines()[0]
    assert "before, 3 cache misses (" in mended.stderr
    assert "after, no cache misses predicted. Used 4 of 4 recorded replies." in mended.stderr
    assert replay.why().totals == replay.why("s").totals
    assert "Left out: 1 offline rerun" in replay.why().notes[-1]
    new = replay.why(mended.stderr.split()[-1]).calls
    assert [(call.verdict, call.evidence, call.agent, call.read_tokens) for call in new] == [
        (verdict, "predicted", "support", None) for verdict in ("cold", "hit", "hit", "hit")
    ]
    assert new[0].parent is None
    if not streaming:
        unmended = run_program(url, *agent, "clock-in-system", "fresh-id", replies="s")
        assert unmended.stdout == live.stdout
        assert "after, 3 cache misses predicted" in unmended.stderr


PYTHON_CLIENTS = {
    "anthropic, async": """
        import anthropic, asyncio
        client = anthropic.AsyncAnthropic(base_url=BASE, api_key="dummy")
        print(asyncio.run(client.messages.create(**REQUEST)).content[0].text)
    """,
    "httpx": "import httpx; print(httpx.post(URL, json=REQUEST).text)",
    "requests": "import requests; print(requests.post(URL, json=REQUEST).text)",
    "urllib": "import urllib.request as u; print(u.urlopen(URL, json.dumps(REQUEST).encode()).read())",
    "aiohttp": """
        import aiohttp, asyncio
        async def main():
            async with aiohttp.ClientSession(BASE) as session, session.post("/v1/messages", json=REQUEST) as reply:
                print(await reply.text())
        asyncio.run(main())
    """,
    "boto3, streamed": """
        import boto3
        keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy", "region_name": "us-east-1"}
        client = boto3.client("bedrock-runtime", endpoint_url=BASE, **keys)
        body = json.dumps(REQUEST | {"anthropic_version": "bedrock-2023-05-31"})
        print(list(client.invoke_model_with_response_stream(modelId="anthropic.claude-v1:0", body=body)["body"]))
    """,
    "its own capture": "import httpx2, replay; replay.capture(); print(httpx2.post(URL, json=REQUEST).text)",
}


@pytest.mark.parametrize("client", PYTHON_CLIENTS)
def test_no_python_client_reaches_its_own_base_url(server, client):
    base = server.url.replace("http:", "https:")
    script(PYTHON_CLIENTS[client], "client.py")
    names = {"BASE": base, "URL": f"{base}/v1/messages", "REQUEST": REQUEST}
    program = python(f"""
        import json, replay
        with replay.session("s", agent="planner"):
            exec(open("client.py").read(), {names} | {{"json": json}})
    """)
    assert "Recorded" in rerun(server, *program, env={"no_proxy": "*"}).stdout
    (call,) = recorded()
    assert call.envelope.url.startswith(base)
    assert (call.session[:8], call.envelope.agent) == ("s-rerun-", "planner")
    assert "usage" not in call.reply.value()


def test_gemini_streams_over_aiohttp(server):
    request = {"contents": [{"role": "user", "parts": [{"text": "Hi"}]}]}
    reply = {"candidates": [{"content": {"parts": [{"text": "Recorded"}]}}], "usageMetadata": {"promptTokenCount": 5}}
    program = python(f"""
        import asyncio
        from google import genai
        client = genai.Client(api_key="dummy", http_options={{"base_url": "{server.url}"}})
        async def main():
            async for chunk in await client.aio.models.generate_content_stream(model="gemini-2.5-pro", contents="Hi"):
                print(chunk.text, chunk.usage_metadata.prompt_token_count)
        asyncio.run(main())
    """)
    assert rerun(server, *program, entries=[{"request": request, "response": reply}]).stdout == "Recorded 5\n"
    assert not server.received
    assert replay.why().calls[0].input_tokens is None


def test_a_bare_python_with_an_empty_environment_is_answered_too(server):
    venv.create("bare")
    script(f"import urllib.request as u; print(u.urlopen('{server.url}/v1/messages', b'{json.dumps(REQUEST)}').read())")
    starter = "import subprocess; subprocess.run(['bare/bin/python', 'program.py'], env={'no_proxy': '*'})"
    assert "Recorded" in rerun(server, *python(starter, "starter.py")).stdout
    assert not server.received


def test_node_is_answered_whatever_its_base_url(server):
    program = node(f"""
        import Anthropic from "@anthropic-ai/sdk";
        import {{ request }} from "node:http";
        const body = {json.dumps(REQUEST)};
        for (const baseURL of [undefined, "{server.url}"]) {{
          console.log(await new Anthropic({{ apiKey: "dummy", baseURL }}).messages.stream(body).finalText());
        }}
        await fetch("{server.url}/tool", {{ method: "POST", body: "{{}}" }});
        request("{server.url}/v1/messages", {{ method: "POST" }}, (reply) => reply.pipe(process.stdout))
          .end(JSON.stringify(body));
    """)
    one, two, three = rerun(server, *program, entries=list(map(entry, ["One", "Two", "Three"]))).stdout.splitlines()
    assert (one, two, json.loads(three)) == ("One", "Two", message("Three", read=7))
    assert [request.path for request in server.received] == ["/tool"]


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not on PATH")
def test_any_other_program_is_answered_or_refused_while_its_tools_go_through(server):
    with socket.create_server(("127.0.0.1", 0)) as provider:
        secure = f"https://127.0.0.1:{provider.getsockname()[1]}/v1/messages"
        post = f"curl -sS -m 20 -d {shlex.quote(json.dumps(REQUEST))}"
        lines = [
            f"{post} $ANTHROPIC_BASE_URL/v1/messages",
            f"{post} {server.url}/tool {server.url}/v1/messages",
            f"{post} $ANTHROPIC_BASE_URL/v1/messages/count_tokens",
            f"curl -sS -d to=123 {server.url}/sms/v1/messages",
            f"curl -sS --proxytunnel {server.url}/tunnelled",
            f"{post} {secure} || true",
        ]
        done = rerun(server, "sh", "-ec", "\n".join(lines), entries=[entry("One", url=secure), entry("Two")])
        provider.setblocking(False)
        with pytest.raises(BlockingIOError):
            provider.accept()
    assert '"One"' in done.stdout and '"Two"' in done.stdout
    assert [request.path for request in server.received] == ["/tool", "/sms/v1/messages", "/tunnelled"]
    assert "count_tokens was not sent" in done.stderr and "was refused" in done.stderr


def test_tools_still_go_through_the_users_own_proxy(server):
    body = shlex.quote(json.dumps(REQUEST))
    calls = f"curl -sS http://tools.invalid/find; curl -sS -d {body} http://models.invalid/v1/messages"
    done = rerun(server, "sh", "-c", calls, env={"http_proxy": server.url.replace("//", "//user:dummy@")})
    assert "Recorded" in done.stdout
    assert [(each.path, "proxy-authorization" in each.headers) for each in server.received] == [
        ("http://tools.invalid/find", True)
    ]


def test_tools_run_and_a_call_too_many_fails_once_with_the_nearest_named(server):
    server.answers.append(Answer(b"sent"))
    program = python(f"""
        import anthropic, httpx2
        print(httpx2.post("{server.url}/v1/messages", json={{"to": "123"}}).text)
        print(httpx2.post("{server.url}/v1/embeddings", json={{"model": "m", "input": "a"}}).status_code)
        for _ in range(2):
            print(anthropic.Anthropic(api_key="dummy").messages.create(**{REQUEST}).usage.cache_read_input_tokens)
    """)
    done = rerun(server, *program, status=1)
    assert done.stdout.split() == ["sent", "404", "7"]
    assert "BadRequestError" in done.stderr and "has no recorded reply: the nearest is s:1" in done.stderr
    assert "1 call failed" in done.stderr
    assert len(server.received) == 1


def test_a_recorded_error_comes_again_and_a_missing_reply_is_named(server):
    failure = entry("", status=400, response={"error": {"message": "prompt is too long"}})
    program = python(f"""
        import httpx2
        for _ in range(2):
            print(httpx2.post("{server.url}/v1/messages", json={REQUEST}).json()["error"]["message"])
    """)
    done = rerun(server, *program, entries=[failure, entry("", REQUEST | {"max_tokens": 1}, response=None)])
    assert done.stdout.splitlines()[0] == "prompt is too long"
    assert "s:2, which got none" in done.stdout


def test_a_missing_recording_starts_nothing(server):
    run_program(server.url, "touch", "ran", replies="missing", status=2)
    assert not Path("ran").exists()


def ask(system, *turns):
    messages = [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(turns)]
    return REQUEST | {"system": system, "messages": messages}


def replies_of(*entries):
    replies = Replies(open_target(write_log(*entries)).diagnosed.sent())

    def take(request, session="s", agent="", tenant=""):
        return replies.take(Names(session, agent, tenant), ANTHROPIC, Body.of(request)).id

    return take


def test_tenants_who_share_a_session_name_get_their_own_replies():
    take = replies_of(entry("For Acme", tenant="acme"), entry("For Globex", tenant="globex"))
    assert [take(REQUEST, tenant=tenant) for tenant in ("globex", "acme")] == ["s:2", "s:1"]


@pytest.mark.parametrize("options", ['mask=[r"ORD-\\d+"]', "hashes_only=True"])
def test_a_rerun_keeps_off_the_disk_what_the_program_asks_to(server, options):
    program = python(f"""
        import httpx2, replay
        replay.capture({options})
        request = {REQUEST} | {{"system": "About ORD-998877"}}
        print(httpx2.post("{server.url}/v1/messages", json=request).text)
    """)
    assert "Recorded" in rerun(server, *program).stdout
    (call,) = recorded()
    assert b"998877" not in call.request.raw() and b"system" in call.request.raw()


def test_a_program_that_stops_early_is_compared_only_as_far_as_it_came(server):
    chat = Claude().turns(1)
    chat.tools.reverse()
    chat.turn()
    program = python(f"import httpx2; httpx2.post('{server.url}/v1/messages', json={REQUEST})")
    told = run_program(server.url, *program, replies=str(chat.save())).stderr
    assert "before, no cache misses; after, no cache misses predicted. Used 1 of 2" in told


def test_a_miss_that_came_of_idle_time_does_not_pass_for_mended(server):
    request = REQUEST | {"system": "Be brief. " * 2000, "cache_control": {"type": "ephemeral"}}
    entries = [entry("", request, response=message(write=5000), ts=1.8e9 + idle) for idle in (0, 3600)]
    program = python(f"import httpx2\nfor _ in 'ab': httpx2.post('{server.url}/v1/messages', json={request})")
    told = rerun(server, *program, entries=entries).stderr
    assert "before, no cache misses; after, no cache misses predicted. Used 2 of 2" in told
    assert "Not tested: 1 recorded miss that only a live run can show (expired)." in told


def test_unnamed_lanes_are_told_apart_and_one_call_too_many_takes_no_others_reply():
    take = replies_of(
        entry("a", ask("Plan at 09:41.", "Go")),
        entry("Title", ask("Write a title.", "Name this chat")),
        entry("b", ask("Plan at 09:42.", "Go", "a", "On")),
    )
    assert [take(ask("Plan.", "Go")), take(ask("Plan.", "Go", "a", "On"))] == ["s:1", "s:3"]
    with pytest.raises(NoReplyError, match="nearest is s:3"):
        take(ask("Plan.", "Go", "a", "On", "b", "More"))
    assert take(ask("Write a title.", "Name this chat")) == "s:2"


def test_agents_keep_their_own_order_and_a_new_one_gets_nothing():
    take = replies_of(entry("a", agent="planner"), entry("b", agent="coder"), entry("c", agent="a1b2c3d4e5"))
    with pytest.raises(NoReplyError, match=r"agent critic .* nearest is s:1, from agent planner"):
        take(REQUEST, agent="critic")
    assert [take(REQUEST, agent=agent) for agent in ("f6e5d4c3b2", "coder", "planner")] == ["s:3", "s:2", "s:1"]


def test_parallel_calls_of_one_agent_may_come_in_any_order():
    timing = {"agent": "worker", "first_byte_ms": 900}
    take = replies_of(*(entry("a", ask("Sum up. " * 99, f"Page {n}"), ts=1.8e9 + n / 100, **timing) for n in (1, 2, 3)))
    assert [take(ask("Sum up.", f"Page {n}"), agent="worker") for n in (3, 1, 2)] == ["s:3", "s:1", "s:2"]


def test_sessions_pair_by_name_and_then_in_order_of_first_call():
    take = replies_of(*(entry("a", session=name) for name in ("old-1", "kept", "old-2", "old-1")))
    assert [take(REQUEST, name) for name in ("kept", "z", "y", "z")] == ["kept:1", "old-1:1", "old-2:1", "old-1:2"]
    with pytest.raises(NoReplyError, match="3 sessions, and this is one more"):
        take(REQUEST, "x")


def test_a_rerun_of_a_masked_recording_is_masked(server):
    def asking(address):
        return REQUEST | {"messages": [{"role": "user", "content": f"I am {address}."}]}

    program = python(f"import httpx2; httpx2.post('{server.url}/v1/messages', json={asking('ada@example.com')})")
    rerun(server, *program, entries=[entry("Recorded", asking("[redacted:email:aaaa:111111111111]"))])
    [call] = recorded()
    assert b"I am [redacted:email:" in call.request.raw()
