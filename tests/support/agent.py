"""A real LangGraph agent that can make each classic mistake at a given turn."""

from datetime import datetime, timedelta

from langchain_anthropic import ChatAnthropic
from langchain_core.messages import HumanMessage, RemoveMessage, SystemMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES

APIS = ("anthropic", "chat", "responses")
MISTAKES = {
    "clock-in-system": "volatile-value",
    "tool-added": "tools-changed",
    "tools-swapped": "tools-changed",
    "model-switched": "model-changed",
    "summariser-prompt": "system-changed",
    "tools-reordered": "tools-reordered",
}
MISTAKE_TURN = 3

POLICY = "\n".join(
    f"Unused {product} can be returned within {days} days. If the carrier loses them, send a replacement."
    for product, days in [("tents", 30), ("stoves", 14), ("boots", 60), ("jackets", 30), ("ropes", 7), ("maps", 14)]
)
QUESTIONS = [
    "My tent never arrived, and the trip starts on Friday. Where is it, and what can you do if it is lost?",
    "The carrier says that it was delivered, but nothing is at the door and no neighbour has it.",
    "Please send a replacement to my office instead, and tell me when it will be there.",
    "Could you add a stove to the same parcel, and charge the card that I used last time?",
]


@tool
def find_order(customer: str) -> str:
    """Find a customer's recent orders."""
    return customer


@tool
def track_parcel(order: str) -> str:
    """Say where an order's parcel is."""
    return order


@tool
def send_replacement(order: str, address: str) -> str:
    """Ship an order again."""
    return address


@tool
def refund(order: str) -> str:
    """Pay an order back."""
    return order


def chat_model(api, url, name="tiny", **options):
    if api == "anthropic":
        return ChatAnthropic(model=name, base_url=url, api_key="dummy", max_tokens=64, **options)
    extra = {"use_responses_api": True} if api == "responses" else {"stream_usage": True}
    return ChatOpenAI(model=name, base_url=f"{url}/v1", api_key="dummy", max_tokens=64, **extra, **options)


def build_agent(model, mistake=None, other_model=None):
    calls = 0

    def support(state):
        nonlocal calls
        calls += 1
        active = mistake if calls >= MISTAKE_TURN else None
        tools = {
            "tool-added": [find_order, track_parcel, send_replacement, refund],
            "tools-swapped": [refund, send_replacement],
            "tools-reordered": [send_replacement, find_order, track_parcel],
        }.get(active, [find_order, track_parcel, send_replacement])
        clock = ""
        if mistake == "clock-in-system":
            clock = f"The time is {datetime(2027, 1, 2, 9, 41) + timedelta(seconds=7 * calls):%H:%M:%S}.\n"
        system = f"You are the support agent of an outdoor shop.\n{clock}{POLICY}"
        bound = (other_model if active == "model-switched" else model).bind_tools(tools)
        history = state["messages"]
        if mistake == "summariser-prompt" and calls == MISTAKE_TURN:
            summary = bound.invoke([SystemMessage("Summarise this conversation in two sentences."), *history])
            shortened = HumanMessage(f"Summary of the conversation so far: {summary.text}")
            return {"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), shortened]}
        return {"messages": [bound.invoke([SystemMessage(system), *history])]}

    graph = StateGraph(MessagesState).add_node(support).add_edge(START, "support")
    return graph.compile(checkpointer=InMemorySaver())


def converse(agent, thread):
    for question in QUESTIONS:
        agent.invoke({"messages": [HumanMessage(question)]}, {"configurable": {"thread_id": thread}})
