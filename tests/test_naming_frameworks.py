"""The hook takes the session and the agent from the real frameworks, and from OpenTelemetry."""

import asyncio
import inspect
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from opentelemetry import baggage, context
from opentelemetry.sdk.trace import TracerProvider

import replay
from replay.record.frameworks import clues, opentelemetry
from replay.record.naming import Names, current_names
from tests.support.commands import PROJECT, run
from tests.support.frameworks import (
    SCRIPTED,
    GoogleADK,
    LangChain,
    OpenAIAgents,
    PydanticAI,
    Strands,
    client,
    named,
    respond,
    strands_store,
)
from tests.support.hooked import ask, recorded
from tests.support.proxying import loopback_variables

NEW = [PydanticAI, OpenAIAgents, Strands, GoogleADK]
ALL = [LangChain, *NEW]
CUSTOMERS = ("ann", "bob")
TRACED = "NAMING_TESTS_HAVE_AN_SDK"
tracer = TracerProvider().get_tracer("shop")  # It exports nothing.


@pytest.fixture(scope="module", autouse=True)
def _tracing():
    """OpenAI's traces are on, as by default, and go nowhere. The last test runs some again the other way."""
    import agents

    agents.set_trace_processors([])
    if TRACED in os.environ:
        import pydantic_ai
        from opentelemetry import trace

        trace.set_tracer_provider(TracerProvider())
        pydantic_ai.Agent.instrument_all()
        agents.set_tracing_disabled(True)


@pytest.fixture
def url(server, caplog):
    server.respond = respond
    caplog.set_level("WARNING", "replay")
    with replay.capture():
        yield server.url
    assert not [record for record in caplog.get_records("call") if record.name in ("replay", "opentelemetry.context")]


@contextmanager
def carrying(key, value):
    token = context.attach(baggage.set_baggage(key, value))
    yield
    context.detach(token)


def span(attributes=None):
    return tracer.start_as_current_span("step", attributes=attributes)


async def two_turns_each(chats, mode):
    def in_thread(chat):
        chat.sync()
        chat.sync()

    async def in_task(chat):
        await getattr(chat, mode)()
        await getattr(chat, mode)()

    if mode != "sync":
        return await asyncio.gather(*map(in_task, chats))
    with ThreadPoolExecutor() as pool:
        return list(pool.map(in_thread, chats))


def sessions_and_agents():
    return {call[2:] for call in named()}


@pytest.mark.parametrize("mode", ["sync", "run", "stream"])
@pytest.mark.parametrize("framework", ALL)
async def test_customers_at_once_have_their_own_sessions_with_their_sub_agents(url, framework, mode):
    chats = {name: framework(url, name, f"chat-{name}", ("boss", "billing", "ledger")) for name in CUSTOMERS}
    await two_turns_each(chats.values(), mode)
    paths = {"billing": "tools/billing", "ledger": "tools/tools/ledger"} if framework is LangChain else {}
    calls = named()
    assert len(calls) == 20
    assert calls == [(who, agent, chats[who].session(), paths.get(agent, agent)) for who, agent, *_ in calls]
    assert current_names() == Names()


@pytest.mark.parametrize("mode", ["run", "stream"])
@pytest.mark.parametrize("framework", NEW)
async def test_without_an_id_a_conversation_is_still_one_session(url, framework, mode):
    await two_turns_each([framework(url, name, None, ("boss", "billing", "ledger")) for name in CUSTOMERS], mode)
    pairs = {(customer, session) for customer, _, session, _ in named()}
    assert len(pairs) == len({session for _, session in pairs}) == 2


@pytest.mark.parametrize("framework", ALL)
async def test_a_block_outranks_everything(url, framework):
    with replay.session("mine", agent="me"), span({"session.id": "visit", "gen_ai.agent.name": "desk"}):
        await framework(url, "ann", "chat").run()
    assert sessions_and_agents() == {("mine", "me")}


@pytest.mark.parametrize("framework", NEW)
@pytest.mark.parametrize("carrier", ["span", "baggage"])
@pytest.mark.parametrize(
    ("key", "value", "conversation"),
    [
        ("session.id", "visit", "chat"),
        ("gen_ai.conversation.id", "visit", None),
        ("gen_ai.conversation.id", "0b0e7c1c-5a52-4a0c-9d0b-3f4f5a6b7c8d", None),
    ],
)
async def test_the_applications_own_telemetry_names_the_session(url, framework, carrier, key, value, conversation):
    with span({key: value}) if carrier == "span" else carrying(key, value), span():
        await framework(url, "ann", conversation, ("boss", "billing")).run()
    assert sessions_and_agents() == {(value, "boss"), (value, "billing")}


@pytest.mark.parametrize("framework", [PydanticAI, Strands])
async def test_a_default_name_is_no_name(url, framework):
    await framework(url, "ann", "one", ("nameless",)).run()
    with span({"gen_ai.agent.name": "desk"}):
        await framework(url, "bob", "two", ("nameless",)).run()
    assert sessions_and_agents() == {("one", ""), ("two", "desk")}


@pytest.mark.parametrize("outer", ALL)
@pytest.mark.parametrize("inner", ALL)
async def test_one_frameworks_agent_as_anothers_tool(url, outer, inner):
    async def consult(text: str) -> str:
        """Ask a colleague."""
        await inner(url, "ann").run()
        return "Done."

    chat = outer(url, "ann", "chat", ("boss",), [consult])
    await chat.run()
    assert [(session, agent.removeprefix("tools/")) for *_, session, agent in named()] == [
        (chat.session(), agent) for agent in ("boss", "billing", "boss")
    ]


def test_spans_and_baggage_name_plain_calls(url):
    with carrying("session.id", "carried"):
        ask()
    with span() as request, span({"gen_ai.agent.name": "boss"}):
        request.set_attribute("session.id", 7)
        with span({"gen_ai.conversation.id": "chat", "gen_ai.agent.name": "billing"}), span():
            ask()
        ask()
    assert [(call.session, call.envelope.agent) for call in recorded()] == [
        ("carried", ""),
        ("7", "billing"),
        ("7", "boss"),
    ]


def test_a_trace_with_no_end_keeps_its_nearest_and_outermost_spans(url):
    with ExitStack() as spans:
        spans.enter_context(span({"session.id": "visit"}))
        for depth in range(3 * opentelemetry.MOST_ENCLOSING):
            spans.enter_context(span({"gen_ai.agent.name": f"step {depth}"}))
        last = spans.enter_context(span())
        assert current_names() == Names("visit", f"step {depth}")
    assert len(last._replay_enclosing) == opentelemetry.MOST_ENCLOSING


def test_only_recent_runs_are_remembered():
    recent = clues.Recent()
    for count in range(clues.MOST_REMEMBERED):
        recent.note(str(count), clues.NO_CLUES)
    assert "0" in recent
    recent.note("new", clues.NO_CLUES)
    assert ("0" in recent, "new" in recent, str(count) in recent) == (False, True, True)


def test_create_agent_in_a_graph(url):
    from langgraph.graph import START, MessagesState, StateGraph

    agents = {"billing": "billing", "refunds": "billing", "other": "nameless"}
    nodes = [(node, LangChain(url, "ann", agents=(name,)).agent) for node, name in agents.items()]
    graph = StateGraph(MessagesState).add_sequence(nodes).add_edge(START, "billing").compile()
    with span({"session.id": "visit", "gen_ai.agent.name": "desk"}):
        graph.invoke({"messages": ["I am ann."]}, {"configurable": {"thread_id": "chat"}})
    assert [call[2:] for call in named()] == [("chat", name) for name in ("billing", "refunds/billing", "other/model")]


def test_a_call_from_a_tool_of_create_agent(url):
    def look_up(text: str) -> str:
        """Look it up."""
        return current_names().agent

    result = LangChain(url, "ann", tools=[look_up]).agent.invoke({"messages": ["I am ann."]})
    assert result["messages"][-2].text == "billing/tools"


@pytest.mark.parametrize("mode", ["run", "stream"])
@pytest.mark.parametrize("framework", [OpenAIAgents, GoogleADK])
async def test_a_hand_off_changes_the_agent(url, framework, mode):
    chat = framework(url, "ann", "chat", ("triage",))
    billing = chat.build("billing", [])
    if framework is OpenAIAgents:
        chat.agent.handoffs = [billing]
    else:
        chat.agent.sub_agents, billing.parent_agent = [billing], chat.agent
        billing.disallow_transfer_to_parent = billing.disallow_transfer_to_peers = True
    await getattr(chat, mode)()
    assert [call[2:] for call in named()] == [(chat.session(), "triage"), (chat.session(), "billing")]


async def test_openais_groups(url):
    from agents import RunConfig, trace

    await OpenAIAgents(url, "ann").run(run_config=RunConfig(group_id="one"))
    await OpenAIAgents(url, "ann").run(run_config=RunConfig(group_id="two", tracing_disabled=True))
    with trace("support", group_id="three"):
        await OpenAIAgents(url, "ann").run()
    assert sessions_and_agents() == {(group, "billing") for group in ("one", "two", "three")}


async def test_conversations_that_openai_stores(url):
    from agents import Agent, OpenAIResponsesModel, Runner

    agent = Agent("billing", instructions="I am billing.", model=OpenAIResponsesModel(SCRIPTED, client(url)))
    first = await Runner.run(agent, "I am ann.")
    await Runner.run(agent, "I am ann.", previous_response_id=first.last_response_id)
    await Runner.run(agent, [*first.to_input_list(), {"role": "user", "content": "I am ann."}])
    await Runner.run(agent, "I am bob.", conversation_id="conv_1")
    *anns, bobs = [session for _, _, session, _ in named()]
    assert (len(anns), len(set(anns)), anns[0][:4], bobs) == (3, 1, "run-", "conv_1")


async def test_an_openai_run_that_waited_for_approval(url):
    from agents import Runner, function_tool

    @function_tool(needs_approval=True)
    def refund(text: str) -> str:
        return "Done."

    agent = OpenAIAgents(url, "ann", tools=[refund]).agent
    result = await Runner.run(agent, "I am ann.")
    state = result.to_state()
    state.approve(result.interruptions[0])
    await Runner.run(agent, state)
    assert (len(named()), len(sessions_and_agents())) == (2, 1)


async def test_two_users_of_adk_may_use_one_id(url):
    for name in CUSTOMERS:
        await GoogleADK(url, name, "main").run()
    assert sessions_and_agents() == {("ann/main", "billing"), ("bob/main", "billing")}


@pytest.mark.parametrize("option", ["trace_attributes", "baggage_attributes"])
async def test_strands_attributes_need_no_sdk(url, option):
    await Strands(url, "ann", **{option: {"session.id": "visit"}}).run()
    assert sessions_and_agents() == {("visit", "billing")}


@pytest.mark.parametrize("kind", ["graph", "swarm"])
async def test_a_strands_team_is_one_session(url, kind):
    from strands.multiagent import GraphBuilder, Swarm

    first, second = (Strands(url, "ann", agents=(name,)).agent for name in ("triage", "billing"))
    if kind == "swarm":
        await Swarm([first], session_manager=strands_store("chat")).invoke_async("I am ann.")
        assert sessions_and_agents() == {("chat", "triage")}
        return
    builder = GraphBuilder()
    builder.add_edge(builder.add_node(first, "triage"), builder.add_node(second, "billing"))
    await builder.set_max_node_executions(2).build().invoke_async("I am ann.")
    [(_, _, session, agent), (_, _, next_session, next_agent)] = named()
    assert (session, agent, next_agent) == (next_session, "triage", "billing")


async def test_one_task_reads_two_streams_in_turn(server):
    server.respond = respond
    with replay.capture():
        streams = [Strands(server.url, name, name).agent.stream_async(f"I am {name}.") for name in CUSTOMERS]
        assert all(map(inspect.isasyncgen, streams))
        while any([await anext(stream, None) for stream in streams]):
            assert current_names().session == ""
    assert sorted(named()) == [(name, "billing", name, "billing") for name in CUSTOMERS]


def test_a_source_that_fails_costs_no_call_and_no_other_name(monkeypatch):
    from langchain_core.runnables.config import var_child_runnable_config

    token = var_child_runnable_config.set({"metadata": 7})
    with replay.capture(), carrying("session.id", "visit"):
        ask()
    var_child_runnable_config.reset(token)
    assert [call.session for call in recorded()] == ["visit"]


def test_a_programs_own_package_called_agents_is_left_alone():
    Path("agents").mkdir()
    for name in ("__init__", "run"):
        Path(f"agents/{name}.py").touch()
    code = "import replay, sys; replay.capture(); import agents.run; assert 'opentelemetry' not in sys.modules"
    told = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stderr
    assert "cannot" not in told


def test_naming_needs_only_the_standard_library():
    code = "import replay.record.naming, replay.record.frameworks.adapters"
    subprocess.run([sys.executable, "-S", "-c", code], cwd=Path(replay.__file__).parents[1], check=True)


def test_with_the_frameworks_own_spans():
    """A tracer provider can be set only once in a process."""
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--basetemp", "inner", __file__]
    command += ["-k", "((at_once or without_an_id) and stream) or own_telemetry or default_name or groups"]
    done = subprocess.run(command, env=os.environ | {TRACED: "1"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:]


def test_a_rerun_names_its_calls_as_the_recording_did(server):
    server.respond = respond
    Path("shop.py").write_text(
        "import agents\nfrom tests.support.frameworks import OpenAIAgents\nagents.set_trace_processors([])\n"
        f"for customer in {CUSTOMERS}:\n    OpenAIAgents({server.url!r}, customer, customer).sync()\n"
    )
    variables = loopback_variables(server.url) | {"PYTHONPATH": str(PROJECT)}
    run("run", "--", sys.executable, "shop.py", env=variables)
    run("run", "--replies", "captures", "--", sys.executable, "shop.py", env=variables)
    assert [call.session.partition("-rerun-")[0] for call in recorded()] == [*CUSTOMERS, *CUSTOMERS]
