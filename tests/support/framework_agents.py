"""A conversation of two turns in each real framework. `setting` holds the keywords that a fix names."""

import asyncio
import json
import re

import boto3

from replay.providers.common.streams import restream, wants_stream
from replay.providers.registry import dialect_at
from tests.support.conversations import prose
from tests.support.server import Answer, message

SYSTEM, QUESTIONS = prose(9000, "policy"), ("Where is order 7?", "And order 8?")
CLAUDE, ON_BEDROCK = "claude-sonnet-4-6", "us.anthropic.claude-sonnet-4-6"
AWS = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}


def respond(request):
    """All of a marked request is written to the cache, and none is ever read."""
    written = 2400 if re.search(b"cache_control|cachePoint", request.body) else 0
    dialect, reply = dialect_at(request.path), message(write=written, plain=2403 - written)
    if dialect.name == "converse":
        usage = {"inputTokens": 2403 - written, "outputTokens": 3, "totalTokens": 2406}
        usage |= {"cacheReadInputTokens": 0, "cacheWriteInputTokens": written}
        output = {"message": {"role": "assistant", "content": [{"text": "Hello."}]}}
        reply = {"output": output, "stopReason": "end_turn", "usage": usage, "metrics": {"latencyMs": 1}}
    if not wants_stream(json.loads(request.body), request.path):
        return Answer(reply)
    kind, chunks = restream(dialect, reply, request.path)
    return Answer(b"".join(chunks), headers={"content-type": kind})


def _bedrock(url):
    return boto3.client("bedrock-runtime", endpoint_url=url, region_name="us-east-1", **AWS)


def _chat_model(url, on_bedrock):
    if on_bedrock:
        from langchain_aws import ChatBedrockConverse

        return ChatBedrockConverse(model=ON_BEDROCK, client=(client := _bedrock(url)), bedrock_client=client)
    from langchain_anthropic import ChatAnthropic

    return ChatAnthropic(model=CLAUDE, api_key="dummy", base_url=url)


def _in_graph(graph, is_async):
    messages = []
    for question in QUESTIONS:
        state = {"messages": [*messages, question]}
        messages = (asyncio.run(graph.ainvoke(state)) if is_async else graph.invoke(state))["messages"]


def create_agent(url, on_bedrock, is_async=False, **setting):
    from langchain.agents import create_agent

    _in_graph(create_agent(_chat_model(url, on_bedrock), system_prompt=SYSTEM, **setting), is_async)


def create_agent_async(url, on_bedrock, **setting):
    create_agent(url, on_bedrock, is_async=True, **setting)


def langgraph(url, on_bedrock, **setting):
    from langgraph.graph import START, MessagesState, StateGraph

    def talk(state):
        return {"messages": [model.invoke([("system", SYSTEM), *state["messages"]], **setting)]}

    model = _chat_model(url, on_bedrock)
    _in_graph(StateGraph(MessagesState).add_node(talk).add_edge(START, "talk").compile(), False)


def chat_model(url, on_bedrock, **setting):
    model, messages = _chat_model(url, on_bedrock), [("system", SYSTEM)]
    for question in QUESTIONS:
        messages.append(question)
        messages.append(model.invoke(messages, **setting))


def pydantic_ai(url, on_bedrock, **setting):
    from pydantic_ai import Agent
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.models.bedrock import BedrockConverseModel
    from pydantic_ai.providers.anthropic import AnthropicProvider
    from pydantic_ai.providers.bedrock import BedrockProvider

    if on_bedrock:
        model = BedrockConverseModel(ON_BEDROCK, provider=BedrockProvider(bedrock_client=_bedrock(url)))
    else:
        model = AnthropicModel(CLAUDE, provider=AnthropicProvider(api_key="dummy", base_url=url))

    async def talk():
        agent, history = Agent(model, instructions=SYSTEM, **setting), []
        for question in QUESTIONS:
            history = (await agent.run(question, message_history=history)).all_messages()

    asyncio.run(talk())


def strands(url, on_bedrock, **setting):
    from strands import Agent
    from strands.models.anthropic import AnthropicModel
    from strands.models.bedrock import BedrockModel

    if on_bedrock:
        session = boto3.Session(region_name="us-east-1", **AWS)
        model = BedrockModel(model_id=ON_BEDROCK, boto_session=session, endpoint_url=url, streaming=False, **setting)
    else:
        client = {"api_key": "dummy", "base_url": url}
        model = AnthropicModel(model_id=CLAUDE, max_tokens=9, client_args=client, **setting)
    _ask_strands(Agent, model)


def strands_on_litellm(url, on_bedrock, **setting):
    from strands import Agent
    from strands.models.litellm import LiteLLMModel

    client = _route(url, on_bedrock)
    _ask_strands(Agent, LiteLLMModel(model_id=client.pop("model"), client_args=client, stream=False, **setting))


def _ask_strands(agent_class, model):
    agent = agent_class(model=model, system_prompt=SYSTEM, callback_handler=None)
    for question in QUESTIONS:
        agent(question)


def _route(url, on_bedrock):
    if on_bedrock:
        return {"model": f"bedrock/{ON_BEDROCK}", "api_base": url, "aws_region_name": "us-east-1", **AWS}
    return {"model": f"anthropic/{CLAUDE}", "api_base": url, "api_key": "dummy"}


def litellm(url, on_bedrock, **setting):
    from litellm import completion

    messages = [{"role": "system", "content": SYSTEM}]
    for question in QUESTIONS:
        messages.append({"role": "user", "content": question})
        reply = completion(messages=messages, **_route(url, on_bedrock), **setting)
        messages.append({"role": "assistant", "content": reply.choices[0].message.content})


def openai_agents(url, on_bedrock, extra_args=None):
    from agents import Agent, ModelSettings, RunConfig, Runner, set_trace_processors
    from agents.extensions.models.litellm_model import LitellmModel

    set_trace_processors([])
    route = _route(url, on_bedrock)
    model = LitellmModel(route.pop("model"), route.pop("api_base"), route.pop("api_key", None))
    settings = ModelSettings(extra_args=route | (extra_args or {}))

    async def talk():
        agent, history = Agent("shop", instructions=SYSTEM, model=model, model_settings=settings), []
        for question in QUESTIONS:
            history.append({"role": "user", "content": question})
            history = (await Runner.run(agent, history, run_config=RunConfig(tracing_disabled=True))).to_input_list()

    asyncio.run(talk())


def adk(url, on_bedrock, **setting):
    from google.adk.models.lite_llm import LiteLlm

    _ask_adk(LiteLlm(**_route(url, on_bedrock)), setting)


def adk_without_litellm(url, on_bedrock, **setting):
    from anthropic import AsyncAnthropic
    from google.adk.models.anthropic_llm import AnthropicLlm

    _ask_adk(AnthropicLlm(model=CLAUDE, client=AsyncAnthropic(api_key="dummy", base_url=url)), setting)


def _ask_adk(model, setting):
    from google.adk.agents import LlmAgent
    from google.adk.apps import App
    from google.adk.runners import InMemoryRunner

    app = App(name="shop", root_agent=LlmAgent(name="shop", model=model, instruction=SYSTEM), **setting)
    asyncio.run(InMemoryRunner(app=app).run_debug(list(QUESTIONS), quiet=True))
