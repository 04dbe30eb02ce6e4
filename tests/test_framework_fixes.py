"""A fix names the framework's own setting, and that very text, given to the real framework, does what it says."""

import itertools
import json
import re
import time
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import anthropic
import pytest
from langgraph.graph import START, MessagesState, StateGraph

import replay
from replay.record import recorder
from tests.support import framework_agents as agents
from tests.support.conversations import MARKER, Claude, prose
from tests.support.litellm_offline import litellm  # noqa: F401
from tests.support.opening import open_target
from tests.test_export import rendered

pytestmark = pytest.mark.usefixtures("litellm")

RAW = "add cache_control to the last system block and the newest message"
KEYWORDS = {
    agents.create_agent: ["middleware"],
    agents.create_agent_async: ["middleware", "cache_control"],
    agents.langgraph: ["cache_control"],
    agents.chat_model: ["middleware", "cache_control"],
    agents.pydantic_ai: ["model_settings"],
    agents.strands: ["cache_config"],
    agents.strands_on_litellm: ["cache_config"],
    agents.litellm: ["cache_control_injection_points"],
    agents.openai_agents: ["extra_args"],
    agents.adk: ["context_cache_config"],
    agents.adk_without_litellm: ["context_cache_config"],
}
IN_LANGCHAIN = (agents.create_agent, agents.create_agent_async, agents.langgraph, agents.chat_model)
CASES = [
    pytest.param(program, on_bedrock, id=program.__name__ + "-bedrock" * on_bedrock)
    for program, on_bedrock in itertools.product(KEYWORDS, (False, True))
    if not (on_bedrock and program is agents.adk_without_litellm)
]


def settings_in(fix):
    """Each keyword between backticks, with its value built from the module that the fix names."""
    found = {}
    for code, module in re.findall(r"`(\w+=[^`]+)`(?: from ([\w.]+))?", fix):
        found |= eval(f"dict({code})", dict(vars(import_module(module))) if module else {})
    return found


def fix_of(target, code):
    return next(cause.fix for call in replay.why(target).calls for cause in call.causes if cause.code == code)


def assert_exports_keep(target, code):
    fix = fix_of(target, code)
    assert fix.replace("`", "") in re.sub(r"[\\`]", "", rendered(target))
    for content in ("none", "excerpts", "full"):
        Path("bug.jsonl").write_text(rendered(target, "bundle", content=content))
        assert fix_of("bug.jsonl", code) == fix
    Path("again.jsonl").write_text(rendered("bug.jsonl", "bundle", content="none"))
    assert fix_of("again.jsonl", code) == fix


@pytest.mark.parametrize(("program", "on_bedrock"), CASES)
def test_the_named_settings_add_markers_and_lengthen_them(server, monkeypatch, program, on_bedrock):
    if on_bedrock and program in IN_LANGCHAIN:
        pytest.importorskip("langchain_aws")
    # Twenty minutes pass with each call.
    clock = SimpleNamespace(**vars(time) | {"time": lambda: time.time() + 1200 * len(server.received)})
    monkeypatch.setattr(recorder, "time", clock)
    server.respond = agents.respond

    def lifetimes_with(fix, folder):
        settings = settings_in(fix)
        assert list(settings) == KEYWORDS[program]
        keyword = "cache_control" if program is agents.chat_model else KEYWORDS[program][0]
        with replay.capture(folder):
            program(server.url, on_bedrock, **{keyword: settings[keyword]})
        prompt = open_target(folder).diagnosed.sent()[-1].prompt
        ends = {marker.end for marker in prompt.markers}
        assert len(prompt.keys) in ends
        assert prompt.history_start in ends or (keyword == "cache_control" and "SystemMessage" in fix)
        return {marker.ttl for marker in prompt.markers}

    with replay.capture("unmarked"):
        program(server.url, on_bedrock)
    assert all(ttl <= 300 for ttl in lifetimes_with(fix_of("unmarked", "no-breakpoint"), "marked"))
    assert lifetimes_with(fix_of("marked", "expired"), "longer") == {3600}
    assert_exports_keep("unmarked", "no-breakpoint")
    assert_exports_keep("marked", "expired")


def test_a_history_behind_the_last_marker_gets_the_setting_too():
    chat = Claude()
    chat.fields = {"headers": {"user-agent": "pydantic-ai/2.85.0"}}

    def unmark_history(request):
        request.pop("cache_control", None)
        for block in (block for message in request["messages"] for block in message["content"]):
            block.pop("cache_control", None)
        request["system"][-1]["cache_control"] = MARKER

    for _ in range(6):
        chat.turn(edit=unmark_history)
    assert settings_in(fix_of(chat.save(), "breakpoint-misplaced")) == {"model_settings": {"cache": True}}


def test_the_sdk_called_in_a_graphs_node_gets_the_raw_marker(server):
    server.respond = agents.respond
    client = anthropic.Anthropic(api_key="dummy", base_url=server.url)

    def talk(state):
        for question in agents.QUESTIONS:
            messages = [{"role": "user", "content": question}]
            client.messages.create(model=agents.CLAUDE, max_tokens=9, system=agents.SYSTEM, messages=messages)

    with replay.capture():
        StateGraph(MessagesState).add_node(talk).add_edge(START, "talk").compile().invoke({"messages": []})
    assert fix_of("captures", "no-breakpoint").startswith(RAW)


@pytest.mark.parametrize(
    ("user_agent", "path", "start"),
    [
        ("langchain-anthropic/1.9.3", "messages", "give create_agent"),
        ("litellm/1.116.0", "messages", "pass `cache_control_injection_points"),
        ("pydantic-ai/2.85.0", "messages", "give Pydantic AI"),
        ("pydantic-ai/2.85.0", "chat/completions", RAW),
        ("strands-agents-ts-sdk", "messages", RAW),
        ("Boto3/1.45.11 x-client-framework:langchain-aws", "messages", RAW),
    ],
)
def test_without_a_stack_the_user_agent_tells(user_agent, path, start):
    call = {"session": "s", "url": f"http://127.0.0.1:9/v1/{path}", "headers": {"user-agent": user_agent}}
    turns = [{"role": role, "content": prose(9000, turn)} for turn, role in enumerate(("user", "assistant", "user"))]
    requests = ({"model": agents.CLAUDE, "max_tokens": 9, "messages": turns[:count]} for count in (1, 3))
    Path("log.jsonl").write_text("".join(json.dumps(call | {"request": each}) + "\n" for each in requests))
    assert fix_of("log.jsonl", "no-breakpoint").startswith(start)
