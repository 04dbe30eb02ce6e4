"""The `stable_prefix` fixture, with real SDKs on a mock transport."""

import os
import subprocess
import sys
from pathlib import Path

import anthropic
import httpx2
import openai
import pytest
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware

import replay
from replay.testing import StablePrefix
from tests.support.server import Answer, message

TOOLS = [{"name": name, "input_schema": {"type": "object"}} for name in ("search", "refund")]
COMPLETION = {"choices": [{"index": 0, "message": {"role": "assistant", "content": "ok"}}]}


def asker(api):
    """Asks with no key, and gets the same reply each time."""
    reply = COMPLETION if api == "chat" else message("ok")
    if api == "no-usage":
        del reply["usage"]
    options = {"api_key": "dummy", "base_url": "http://127.0.0.1:9", "max_retries": 0}
    options["http_client"] = httpx2.Client(transport=httpx2.MockTransport(lambda _: httpx2.Response(200, json=reply)))

    def ask(system, history, tools=TOOLS, model=""):
        if api == "chat":
            messages = [{"role": "system", "content": system}, *history]
            functions = [{"type": "function", "function": {"name": tool["name"]}} for tool in tools]
            openai.OpenAI(**options).chat.completions.create(model=f"gpt-5{model}", messages=messages, tools=functions)
            return
        marker = {"cache_control": {"type": "ephemeral"}} if api == "marked" else {}
        anthropic.Anthropic(**options).messages.create(
            model=f"claude-sonnet-4-6{model}", max_tokens=9, system=system, messages=history, tools=tools, **marker
        )

    return ask


def history(turns, topic="question"):
    said = [[("user", f"{topic} {'abc'[turn]}"), ("assistant", "ok")] for turn in range(turns)]
    return [{"role": role, "content": text} for turn in said for role, text in turn][:-1]


def dressed(turns, form):
    """The newest message has something around it, which is gone when it is sent again."""
    *earlier, newest = history(turns)
    return [*earlier, newest | {"content": form.format(newest["content"])}]


def verdict(api, *requests, accept=()):
    guard, ask = StablePrefix(Path("captures")), asker(api)
    guard.accept(*accept)
    with guard.capture():
        for request in requests:
            ask(*request)
    return guard.failure()


every_api = pytest.mark.parametrize("api", ["no-usage", "made-up-usage", "marked", "chat"])
BRIEF = "Be brief."
BREAKS = {
    "clock": ("volatile-value", [("It is 09:41:07.", history(1)), ("It is 09:41:52.", history(2))]),
    "clock-one-shot": ("volatile-value", [("It is 09:41:07.", history(1)), ("It is 09:41:52.", history(1, "other"))]),
    "system": ("system-changed", [(BRIEF, history(1)), ("Answer in French.", history(2))]),
    "system-same-question": ("system-changed", [(BRIEF, history(1)), ("Be very brief.", history(1))]),
    "tool-order": ("tools-reordered", [(BRIEF, history(1)), (BRIEF, history(2), TOOLS[::-1])]),
    "tool-removed": ("tools-changed", [(BRIEF, history(1)), (BRIEF, history(2), TOOLS[:1])]),
    "model": ("model-changed", [(BRIEF, history(1)), (BRIEF, history(2), TOOLS, "-mini")]),
    "edit": ("history-edited", [(BRIEF, history(2)), (BRIEF, [*history(1, "other"), *history(3)[1:]])]),
    "reminder": ("history-edited", [(BRIEF, dressed(turns, "{} <reminder>Be polite.</reminder>")) for turns in (1, 2)]),
    "context": ("history-edited", [(BRIEF, dressed(turns, f"Page {turns}. " * 50 + "{}")) for turns in (1, 2)]),
    "window": ("history-dropped", [(BRIEF, history(1)), (BRIEF, history(2)), (BRIEF, history(3)[2:])]),
}


@every_api
@pytest.mark.parametrize("mistake", BREAKS)
def test_a_break_in_a_tiny_prompt_fails(api, mistake):
    code, requests = BREAKS[mistake]
    assert f"\n{code}: " in (verdict(api, *requests, accept=["no-breakpoint"]) or "")


@every_api
def test_growing_interleaved_conversations_and_a_side_call_pass(api):
    requests = [(BRIEF, history(turns, topic)) for turns in (1, 2, 3) for topic in ("tents", "stoves")]
    requests.insert(1, ("Write a title for this chat.", history(1, "tents"), []))
    assert verdict(api, *requests, accept=[] if api in ("marked", "chat") else ["no-breakpoint"]) is None


@every_api
def test_a_conversation_without_markers_fails_only_where_they_are_needed(api):
    failure = verdict(api, *((BRIEF, history(turns)) for turns in (1, 2, 3)))
    assert failure is None if api in ("marked", "chat") else failure.startswith("2 of 3 calls sent a conversation")


@pytest.mark.parametrize("topics", [["tents"], ["tents", "stoves", "boots"], ["tents", "tents"]])
def test_calls_that_nothing_continues_need_no_marker(topics):
    assert verdict("no-usage", *((BRIEF, history(1, topic)) for topic in topics)) is None


def test_the_settings_can_accept_missing_markers():
    Path("pyproject.toml").write_text('[tool.replay]\naccept = ["no-breakpoint"]\n')
    assert verdict("no-usage", (BRIEF, history(1)), (BRIEF, history(2))) is None


def test_a_break_and_missing_markers_are_both_told():
    failure = verdict("no-usage", *BREAKS["clock"][1])
    assert failure.startswith("the prompt's prefix broke in 1 of 2 calls")
    assert failure.index("+ It is 09:41:52.") < failure.index("\nno-breakpoint: ")


def test_markers_may_start_on_the_second_turn_but_not_stop():
    def failure(*apis):
        guard = StablePrefix(Path("-".join(apis)))
        with guard.capture():
            for turns, api in enumerate(apis, 1):
                asker(api)(BRIEF, history(turns))
        return guard.failure()

    assert failure("no-usage", "marked", "marked") is None
    assert failure("marked", "marked", "no-usage").startswith("1 of 3 calls")


def test_on_change_is_not_called_for_missing_markers():
    changes = []
    with replay.capture(on_change=changes.append):
        for system, turns in ((BRIEF, 1), (BRIEF, 2), ("Answer in French.", 3)):
            asker("no-usage")(system, history(turns))
    assert len(changes) == 1


@pytest.mark.parametrize("middleware", [[], [AnthropicPromptCachingMiddleware()]], ids=["removed", "in place"])
def test_a_langchain_agent_fails_without_its_caching_middleware(server, middleware):
    def look_up(order: str) -> str:
        """Find an order."""
        return "Shipped."

    use = {"type": "tool_use", "id": "toolu_1", "name": "look_up", "input": {"order": "7"}}
    server.answers.append(Answer(message() | {"content": [use], "stop_reason": "tool_use"}))
    model = ChatAnthropic(model="claude-sonnet-4-6", api_key="dummy", base_url=server.url)
    guard = StablePrefix(Path("captures"))
    with guard.capture(), replay.session("shop"):
        create_agent(model, [look_up], system_prompt=BRIEF, middleware=middleware).invoke({"messages": ["Order 7?"]})
    if middleware:
        assert guard.failure() is None
        return
    lines = guard.failure().splitlines()
    assert lines.pop(4).endswith(" in test_a_langchain_agent_fails_without_its_caching_middleware")
    assert lines.pop(4).startswith("  fix: ")
    assert lines == [
        "1 of 2 calls sent a conversation again with no cache marker, and claude-sonnet-4-6 caches nothing without one",
        "",
        "no-breakpoint: nothing in the request asks for caching",
        "  --> shop:2, which continues shop:1",
        "",
        'If it is meant, or a gateway adds the markers: stable_prefix.accept("no-breakpoint")',
    ]


SUITE = """
import sys
import replay

def test_others_load_nothing():
    assert {name for name in sys.modules if name.startswith("replay.")} == {"replay.pytest_plugin"}

def talk(*systems):
    import httpx
    client, messages = httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(200, json={}))), []
    for turn, system in enumerate(systems):
        messages.append({"role": "user", "content": f"Question {turn}"})
        request = {"model": "claude-sonnet-4-6", "system": system, "messages": messages}
        request["cache_control"] = {"type": "ephemeral"}
        client.post("http://127.0.0.1:9/v1/messages", json=request)
        messages.append({"role": "assistant", "content": "Yes."})

def test_stable(stable_prefix):
    talk("Be brief.", "Be brief.")

def test_broken(stable_prefix):
    talk("It is 09:41:07.", "It is 09:41:52.")

def test_accepted(stable_prefix):
    stable_prefix.accept("volatile-value")
    talk("It is 09:41:07.", "It is 09:41:52.")

def test_silent(stable_prefix):
    pass

def test_fails_by_itself(stable_prefix):
    assert 1 == 2

def test_program_captures_too(stable_prefix, monkeypatch):
    monkeypatch.delenv("REPLAY_CAPTURE")
    with replay.capture():
        talk("Be brief.", "Be brief.")
"""


def test_in_a_users_suite():
    Path("test_suite.py").write_text(SUITE)
    command = [sys.executable, "-m", "pytest", "-v", "--basetemp", "temp"]
    out = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"REPLAY_CAPTURE": "0"}).stdout
    outcomes = dict(
        line.split("::test_")[1].split()[:2] for line in out.splitlines() if line.startswith("test_suite.py::")
    )
    assert outcomes == {
        **dict.fromkeys(("others_load_nothing", "stable", "accepted", "program_captures_too"), "PASSED"),
        **dict.fromkeys(("broken", "silent", "fails_by_itself"), "FAILED"),
    }, out
    assert "3 failed, 4 passed" in out
    assert " error" not in out.splitlines()[-1]
    assert "- It is 09:41:07." in out
    assert "+ It is 09:41:52." in out
    assert "captured no call" in out
