"""The hook under the real SDKs and LangGraph."""

import time
from types import SimpleNamespace

import anthropic
import openai
import pytest
from langchain_core.messages import HumanMessage, SystemMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

import replay
from replay.record import recorder
from tests.support.agent import chat_model
from tests.support.conversations import MARKER, prose
from tests.support.hooked import question, recorded
from tests.support.server import Answer, message

THREAD = {"configurable": {"thread_id": "order 7"}}
HELLO = {"messages": [HumanMessage("Hello?")]}


def graph(*nodes, checkpointer=None):
    builder = StateGraph(MessagesState).add_sequence(nodes).add_edge(START, nodes[0][0])
    return builder.compile(checkpointer=checkpointer)


@pytest.mark.parametrize("sdk", ["anthropic", "openai"])
def test_an_sdks_retries_are_one_call(server, sdk):
    server.answers += [Answer({"error": {"message": "busy"}}, status, {"retry-after-ms": "1"}) for status in (429, 529)]
    with replay.capture():
        if sdk == "anthropic":
            anthropic.Anthropic(api_key="dummy", base_url=server.url).messages.create(**question())
        else:
            openai.OpenAI(api_key="dummy", base_url=f"{server.url}/v1").chat.completions.create(**question())
    assert len(server.received) == 3
    assert [(call.attempts, call.error) for call in replay.why().calls] == [(3, None)]


@pytest.mark.parametrize("mode", ["sync", "async"])
async def test_the_thread_names_the_session_and_nested_nodes_the_agent(server, mode):
    model = chat_model("anthropic", server.url)

    def talk(state):
        return {"messages": [model.invoke(state["messages"])]}

    async def talk_async(state):
        return {"messages": [await model.ainvoke(state["messages"])]}

    node = talk if mode == "sync" else talk_async
    team = graph(("reader", node))

    def delegate(state):
        for _ in range(2):
            graph(("critic", talk)).invoke(HELLO)

    agent = graph(("planner", node), ("research", team), ("tools", delegate), checkpointer=InMemorySaver())
    with replay.capture():
        agent.invoke(HELLO, THREAD) if mode == "sync" else await agent.ainvoke(HELLO, THREAD)
    assert [(call.session, call.envelope.agent) for call in recorded()] == [
        ("order 7", name) for name in ("planner", "research/reader", "tools/critic", "tools/critic")
    ]


def test_given_names_win_over_langgraphs(server):
    model = chat_model("anthropic", server.url)
    agent = graph(("planner", lambda state: {"messages": [model.invoke(state["messages"])]}))
    with replay.capture(), replay.session(tenant=12), replay.session("checkout"):
        agent.invoke(HELLO, THREAD)
    [call] = recorded()
    assert (call.session, call.envelope.agent, call.envelope.tenant) == ("checkout", "planner", "12")


def test_a_lifetime_that_ran_out_during_an_interrupt(server, monkeypatch):
    model = chat_model("anthropic", server.url, "claude-sonnet-4-6").bind(cache_control=MARKER)
    server.answers += [Answer(message("Shall I refund it?", write=2400)), Answer(message("Done.", write=2420))]

    def support(state):
        messages = [SystemMessage(prose(9000, "policy")), *state["messages"]]
        with replay.session(agent="support"):
            return {"messages": [model.invoke(messages)]}

    def approve(state):
        return {"messages": [HumanMessage(interrupt("Refund?"))]}

    agent = graph(("propose", support), ("approve", approve), ("act", support), checkpointer=InMemorySaver())
    with replay.capture():
        assert agent.invoke(HELLO, THREAD)["__interrupt__"]
        later = SimpleNamespace(**vars(time) | {"time": lambda: time.time() + 1200})
        monkeypatch.setattr(recorder, "time", later)
        agent.invoke(Command(resume="Yes."), THREAD)
    resumed = replay.why("order 7").calls[1]
    assert (resumed.parent, resumed.verdict, resumed.lost_tokens) == ("order 7:1", "miss", 2400)
    assert [cause.code for cause in resumed.causes] == ["expired"]
