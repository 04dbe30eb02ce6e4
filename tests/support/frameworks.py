"""Agents of the real frameworks behind one interface, and a loopback model that they all can talk to.

Each request says who made it: the system prompt is "I am AGENT." and the user's texts are "I am CUSTOMER.".
"""

import json
import re
import uuid

import openai

from tests.support.hooked import recorded
from tests.support.server import Answer

SCRIPTED = "scripted"


def respond(request):
    """A connection that is kept open would outlive the event loop of a synchronous run."""
    return Answer(_reply(request), headers={"connection": "close"})


def _reply(request):
    """Calls the first tool, if there is one and nothing was called since the user spoke."""
    body = json.loads(request.body)
    tools = [tool.get("function", tool) for tool in body.get("tools") or []]
    customer = speakers(request.body)[1]
    if request.path.endswith("/responses"):
        text = {"type": "output_text", "text": "Done.", "annotations": []}
        item = {"id": uuid.uuid4().hex, "type": "message", "role": "assistant", "content": [text]}
        return {"id": uuid.uuid4().hex, "object": "response", "output": [item | {"status": "completed"}]}
    message, reason = {"role": "assistant", "content": "Done."}, "stop"
    if tools and body["messages"][-1]["role"] != "tool":
        fields = tools[0].get("parameters", {}).get("properties", {})
        arguments = {key: field["enum"][0] if "enum" in field else f"I am {customer}." for key, field in fields.items()}
        function = {"name": tools[0]["name"], "arguments": json.dumps(arguments)}
        call = {"index": 0, "id": uuid.uuid4().hex, "type": "function", "function": function}
        message, reason = {"role": "assistant", "tool_calls": [call]}, "tool_calls"
    head = {"id": uuid.uuid4().hex, "created": 1, "model": SCRIPTED}
    usage = {"usage": {"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 10}}
    if not body.get("stream"):
        choice = {"index": 0, "message": message, "finish_reason": reason}
        return head | usage | {"object": "chat.completion", "choices": [choice]}
    choices = [{"index": 0, "delta": message}], [{"index": 0, "delta": {}, "finish_reason": reason}]
    chunks = [head | {"object": "chat.completion.chunk", "choices": each} for each in (*choices, [])]
    chunks[-1] |= usage
    return iter([*(f"data: {json.dumps(chunk)}\n\n".encode() for chunk in chunks), b"data: [DONE]\n\n"])


def speakers(body):
    """The agent and the customer."""
    body = json.loads(body)
    names = re.findall(r"I am (\w+)\.", json.dumps([body.get("instructions"), body.get("messages"), body.get("input")]))
    return names[0], names[-1]


def named():
    """For each recorded call: its customer and agent as the request says, then its session and agent as recorded."""
    return [(*speakers(call.request.raw())[::-1], call.session, call.envelope.agent) for call in recorded()]


def client(url):
    return openai.AsyncOpenAI(api_key="dummy", base_url=f"{url}/v1", max_retries=0)


class Chat:
    """One customer's conversation with a chain of agents, each of which has the next as a tool.

    `conversation` is the id that the application gives, if any. An agent called "nameless" is given no name.
    """

    def __init__(self, url, customer, conversation=None, agents=("billing",), tools=()):
        self.url, self.text, self.conversation, self.history = url, f"I am {customer}.", conversation, []
        self.agent = None
        for name in reversed(agents):
            self.agent = self.build(name, [self.as_tool(self.agent)] if self.agent else list(tools))

    def session(self):
        return self.conversation


class LangChain(Chat):
    def build(self, name, tools):
        from langchain.agents import create_agent
        from langchain_openai import ChatOpenAI

        model = ChatOpenAI(model=SCRIPTED, api_key="dummy", base_url=f"{self.url}/v1")
        return create_agent(model, tools, system_prompt=f"I am {name}.", name=None if name == "nameless" else name)

    def as_tool(self, agent):
        def consult(text: str) -> str:
            """Ask a colleague."""
            return agent.invoke({"messages": [text]})["messages"][-1].text

        return consult

    def _arguments(self):
        return {"messages": [self.text]}, {"configurable": {"thread_id": self.conversation}}

    def sync(self):
        self.agent.invoke(*self._arguments())

    async def run(self):
        await self.agent.ainvoke(*self._arguments())

    async def stream(self):
        async for _ in self.agent.astream(*self._arguments(), stream_mode="messages"):
            pass


class PydanticAI(Chat):
    def build(self, name, tools):
        from pydantic_ai import Agent
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider

        model = OpenAIChatModel(SCRIPTED, provider=OpenAIProvider(openai_client=client(self.url)))
        return Agent(model, name=None if name == "nameless" else name, instructions=f"I am {name}.", tools=tools)

    def as_tool(self, agent):
        async def consult(text: str) -> str:
            return (await agent.run(text)).output

        return consult

    def _options(self):
        return {"message_history": self.history, "conversation_id": None if self.history else self.conversation}

    def sync(self):
        self.history = self.agent.run_sync(self.text, **self._options()).all_messages()

    async def run(self):
        self.history = (await self.agent.run(self.text, **self._options())).all_messages()

    async def stream(self):
        async with self.agent.run_stream(self.text, **self._options()) as result:
            await result.get_output()
        self.history = result.all_messages()


class OpenAIAgents(Chat):
    def build(self, name, tools):
        from agents import Agent, OpenAIChatCompletionsModel, SQLiteSession, function_tool

        self.store = SQLiteSession(self.conversation) if self.conversation else None
        model = OpenAIChatCompletionsModel(SCRIPTED, client(self.url))
        tools = [tool if hasattr(tool, "on_invoke_tool") else function_tool(tool) for tool in tools]
        return Agent(name, instructions=f"I am {name}.", model=model, tools=tools)

    def as_tool(self, agent):
        return agent.as_tool("consult", "Ask a colleague.")

    def _start(self, method, **options):
        from agents import Runner

        given = self.text if self.store else [*self.history, {"role": "user", "content": self.text}]
        return getattr(Runner, method)(self.agent, given, session=self.store, **options)

    def _keep(self, result):
        self.history = json.loads(json.dumps(result.to_input_list()))  # As from a database.

    def sync(self):
        self._keep(self._start("run_sync"))

    async def run(self, **options):
        self._keep(await self._start("run", **options))

    async def stream(self):
        result = self._start("run_streamed")
        async for _ in result.stream_events():
            pass
        self._keep(result)


def strands_store(conversation):
    from strands.session import SnapshotSessionManager
    from strands.storage import LocalFileStorage

    return SnapshotSessionManager(conversation, storage=LocalFileStorage("strands"))


class Strands(Chat):
    def __init__(self, url, customer, conversation=None, agents=("billing",), tools=(), **options):
        self.first, self.options = agents[0], options
        super().__init__(url, customer, conversation, agents, tools)

    def build(self, name, tools):
        from strands import Agent, tool
        from strands.models.openai import OpenAIModel

        is_stored = self.conversation and name == self.first
        return Agent(
            OpenAIModel(client_args={"api_key": "dummy", "base_url": f"{self.url}/v1"}, model_id=SCRIPTED),
            name=None if name == "nameless" else name,
            system_prompt=f"I am {name}.",
            tools=[each if hasattr(each, "tool_spec") else tool(each) for each in tools],
            session_manager=strands_store(self.conversation) if is_stored else None,
            callback_handler=None,
            **self.options,
        )

    def as_tool(self, agent):
        return agent.as_tool()

    def sync(self):
        self.agent(self.text)

    async def run(self):
        await self.agent.invoke_async(self.text)

    async def stream(self):
        async for _ in self.agent.stream_async(self.text):
            pass


class GoogleADK(Chat):
    runner = None

    def build(self, name, tools):
        from google.adk.agents import LlmAgent
        from google.adk.integrations.openai import OpenAILlm

        model = OpenAILlm(model=SCRIPTED, client=client(self.url))
        return LlmAgent(name=name, model=model, instruction=f"I am {name}.", tools=tools)

    def as_tool(self, agent):
        from google.adk.tools.agent_tool import AgentTool

        return AgentTool(agent)

    def session(self):
        return f"{self.text[5:-1]}/{self.conversation}"

    def _options(self):
        from google.adk.runners import InMemoryRunner
        from google.genai.types import Content, Part

        if self.runner is None:
            self.runner = InMemoryRunner(self.agent, app_name="shop")
            self.runner.auto_create_session = True
            self.id = self.conversation or str(uuid.uuid4())
        message = Content(role="user", parts=[Part(text=self.text)])
        return {"user_id": self.text[5:-1], "session_id": self.id, "new_message": message}

    def sync(self):
        options = self._options()
        list(self.runner.run(**options))

    async def run(self, **more):
        options = self._options()
        async for _ in self.runner.run_async(**options, **more):
            pass

    async def stream(self):
        from google.adk.agents.run_config import RunConfig, StreamingMode

        await self.run(run_config=RunConfig(streaming_mode=StreamingMode.SSE))
