"""A small agent under a real tracing library: `traced_program.py WRITER URL API...`.

It holds two conversations in each API, named `API-steady` and `API-clock`. The second has the time in its system
prompt. Each has a tool call, its result, and a question with an image. The last call is streamed.
"""

import base64
import contextlib
import datetime
import importlib
import json
import sys
import urllib.request

WRITER, URL, *APIS = sys.argv[1:]
SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
TOOL = {"name": "look_up", "description": "Finds an order."}
FOUND = "It was shipped. " * 60
IMAGE = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(64)).decode()
IMAGE_URL = f"data:image/png;base64,{IMAGE}"
MARKED = {"cache_control": {"type": "ephemeral"}}
CLAUDE, GPT, GEMINI = "claude-sonnet-4-6", "gpt-4.1", "gemini-2.5-flash"


def messages(system, question, wrap):
    import anthropic

    client = wrap(anthropic.Anthropic(api_key="dummy", base_url=URL))
    history = [{"role": "user", "content": question}]

    def ask(**more):
        head = {"system": [{"type": "text", "text": system()} | MARKED], "tools": [TOOL | {"input_schema": SCHEMA}]}
        return client.messages.create(model=CLAUDE, max_tokens=99, messages=history, **head, **MARKED, **more)

    said = ask().content
    history += [{"role": "assistant", "content": said}]
    history += [{"role": "user", "content": [{"type": "tool_result", "tool_use_id": said[-1].id, "content": FOUND}]}]
    history += [{"role": "assistant", "content": ask().content}]
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": IMAGE}}
    history += [{"role": "user", "content": [{"type": "text", "text": "And this?"}, image]}]
    list(ask(stream=True))


def _openai(wrap):
    import openai

    return wrap(openai.OpenAI(api_key="dummy", base_url=f"{URL}/v1"))


def chat(system, question, wrap):
    client, history = _openai(wrap), [{"role": "user", "content": question}]

    def ask(**more):
        tools = [{"type": "function", "function": TOOL | {"parameters": SCHEMA}}]
        sent = [{"role": "system", "content": system()}, *history]
        return client.chat.completions.create(model=GPT, messages=sent, tools=tools, **more)

    said = ask().choices[0].message
    history += [said, {"role": "tool", "tool_call_id": said.tool_calls[0].id, "content": FOUND}]
    history += [{"role": "assistant", "content": ask().choices[0].message.content}]
    image = {"type": "image_url", "image_url": {"url": IMAGE_URL}}
    history += [{"role": "user", "content": [{"type": "text", "text": "And this?"}, image]}]
    list(ask(stream=True, stream_options={"include_usage": True}))


def responses(system, question, wrap):
    client, history = _openai(wrap), [{"role": "user", "content": question}]

    def ask(**more):
        tools = [{"type": "function", **TOOL, "parameters": SCHEMA}]
        return client.responses.create(model=GPT, instructions=system(), input=list(history), tools=tools, **more)

    said = ask().output
    history += [*said, {"type": "function_call_output", "call_id": said[-1].call_id, "output": FOUND}]
    history += ask().output
    parts = [{"type": "input_text", "text": "And this?"}, {"type": "input_image", "image_url": IMAGE_URL}]
    history += [{"role": "user", "content": parts}]
    list(ask(stream=True))


def gemini(system, question, wrap):
    from google import genai
    from google.genai.types import Content, GenerateContentConfig, Part

    client = wrap(genai.Client(api_key="dummy", vertexai=False, http_options={"base_url": URL}))
    history = [Content(role="user", parts=[Part(text=question)])]

    def ask(send):
        tools = [{"function_declarations": [TOOL | {"parameters": SCHEMA}]}]
        config = GenerateContentConfig(system_instruction=system(), tools=tools)
        return send(model=GEMINI, contents=list(history), config=config)

    history += [ask(client.models.generate_content).candidates[0].content]
    history += [Content(role="user", parts=[Part.from_function_response(name="look_up", response={"state": FOUND})])]
    history += [ask(client.models.generate_content).candidates[0].content]
    image = Part.from_bytes(data=base64.b64decode(IMAGE), mime_type="image/png")
    history += [Content(role="user", parts=[Part(text="And this?"), image])]
    list(ask(client.models.generate_content_stream))


def _langchain(model, system, question, wrap):
    from langchain_core.messages import HumanMessage, SystemMessage, ToolMessage

    history, config = [HumanMessage(question)], wrap({})
    history += [said := model.invoke([SystemMessage(system()), *history], config)]
    history += [ToolMessage(FOUND, tool_call_id=said.tool_calls[0]["id"])]
    history += [model.invoke([SystemMessage(system()), *history], config)]
    image = {"type": "image_url", "image_url": {"url": IMAGE_URL}}
    history += [HumanMessage([{"type": "text", "text": "And this?"}, image])]
    list(model.stream([SystemMessage(system()), *history], config))


def langchain_claude(*conversation):
    from langchain_anthropic import ChatAnthropic

    model = ChatAnthropic(model=CLAUDE, api_key="dummy", base_url=URL, max_tokens=99)
    _langchain(model.bind_tools([TOOL | {"input_schema": SCHEMA}], **MARKED), *conversation)


def langchain_gpt(*conversation):
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(model=GPT, api_key="dummy", base_url=f"{URL}/v1", stream_usage=True)
    _langchain(model.bind_tools([TOOL | {"parameters": SCHEMA}]), *conversation)


def pydantic_ai(system, question, wrap):
    from pydantic_ai import Agent, BinaryContent
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    def look_up(order: str) -> str:
        return FOUND

    model = AnthropicModel(CLAUDE, provider=AnthropicProvider(api_key="dummy", base_url=URL))
    settings = {"anthropic_cache": True, "max_tokens": 99}
    agent = Agent(model, name="support", instructions=lambda: system(), tools=[look_up], model_settings=settings)
    history = agent.run_sync(question).all_messages()
    agent.run_sync(
        ["And this?", BinaryContent(base64.b64decode(IMAGE), media_type="image/png")], message_history=history
    )


def _instrumented(*names):
    """Each name is `module:Class`. The session is on a span of the program's own."""
    from opentelemetry import _logs, trace
    from opentelemetry.exporter.otlp.proto.http._log_exporter import OTLPLogExporter
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk._logs import LoggerProvider
    from opentelemetry.sdk._logs.export import BatchLogRecordProcessor
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor

    spans, logs = TracerProvider(resource=Resource({"service.version": "1.2.3"})), LoggerProvider()
    spans.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(f"{URL}/v1/traces")))
    logs.add_log_record_processor(BatchLogRecordProcessor(OTLPLogExporter(f"{URL}/v1/logs")))
    trace.set_tracer_provider(spans)
    _logs.set_logger_provider(logs)
    for module, _, name in (each.partition(":") for each in names):
        getattr(importlib.import_module(module), name)().instrument(skip_dep_check=True)

    @contextlib.contextmanager
    def session(name):
        with spans.get_tracer("shop").start_as_current_span("conversation", attributes={"session.id": name}):
            yield lambda client: client

    return session


def _for_apis(**names):
    return _instrumented(*{name for start, name in names.items() for api in APIS if api.startswith(start)})


def genai():
    return _for_apis(
        messages="opentelemetry.instrumentation.genai.anthropic:AnthropicInstrumentor",
        chat="opentelemetry.instrumentation.genai.openai:OpenAIInstrumentor",
        gemini="opentelemetry.instrumentation.google_genai:GoogleGenAiSdkInstrumentor",
    )


def openllmetry():
    return _for_apis(
        messages="opentelemetry.instrumentation.anthropic:AnthropicInstrumentor",
        chat="opentelemetry.instrumentation.openai:OpenAIInstrumentor",
        langchain="opentelemetry.instrumentation.langchain:LangchainInstrumentor",
    )


def openinference():
    return _for_apis(
        messages="openinference.instrumentation.anthropic:AnthropicInstrumentor",
        chat="openinference.instrumentation.openai:OpenAIInstrumentor",
        gemini="openinference.instrumentation.google_genai:GoogleGenAIInstrumentor",
        langchain="openinference.instrumentation.langchain:LangChainInstrumentor",
    )


def sdk():
    """Anthropic's SDK writes spans by itself."""
    return _instrumented()


def logfire():
    import logfire
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor

    processor = SimpleSpanProcessor(OTLPSpanExporter(f"{URL}/v1/traces"))
    logfire.configure(send_to_logfire=False, console=False, metrics=False, additional_span_processors=[processor])
    if "pydantic_ai" in APIS:
        logfire.instrument_pydantic_ai()
    if "messages" in APIS:
        logfire.instrument_anthropic()
        logfire.instrument_openai()

    @contextlib.contextmanager
    def session(name):
        with logfire.span("conversation", thread_id=name):
            yield lambda client: client

    return session


def langfuse():
    import langfuse
    import langfuse.openai
    from langfuse.langchain import CallbackHandler

    client = langfuse.Langfuse(public_key="pk-dummy", secret_key="sk-dummy", base_url=URL, release="1.2.3")

    @contextlib.contextmanager
    def session(name):
        with client.start_as_current_observation(name="conversation"), langfuse.propagate_attributes(session_id=name):
            yield lambda each: {"callbacks": [CallbackHandler()]} if each == {} else each
        client.flush()

    return session


def langsmith():
    import langsmith
    from langsmith import wrappers

    limits = {"size_limit": 100, "size_limit_bytes": 2**24, "scale_up_nthreads_limit": 1}
    limits |= {"scale_up_qsize_trigger": 1000, "scale_down_nempty_trigger": 4, "use_multipart_endpoint": False}
    client = langsmith.Client(api_url=URL, api_key="dummy", info={"batch_ingest_config": limits})
    wraps = {"Anthropic": wrappers.wrap_anthropic, "OpenAI": wrappers.wrap_openai, "Client": wrappers.wrap_gemini}

    @contextlib.contextmanager
    def session(name):
        with (
            langsmith.tracing_context(enabled=True, client=client),
            langsmith.trace("conversation", metadata={"thread_id": name}, client=client),
        ):
            yield lambda each: wraps.get(type(each).__name__, dict)(each)
        client.flush()

    return session


def mlflow():
    """Its spans go out as OTLP, and each trace is also sent as `Trace.to_json` writes it."""
    import mlflow
    from mlflow.tracing.trace_manager import InMemoryTraceManager

    mlflow.set_tracking_uri(URL)
    for start, flavour in {"messages": "anthropic", "chat": "openai", "gemini": "gemini", "lang": "langchain"}.items():
        if any(api.startswith(start) for api in APIS):
            getattr(mlflow, flavour).autolog()

    @contextlib.contextmanager
    def session(name):
        with mlflow.start_span("conversation") as root:
            mlflow.update_current_trace(metadata={"mlflow.trace.session": name})
            yield lambda client: client
            with InMemoryTraceManager.get_instance().get_trace(root.trace_id) as held:
                pass
        urllib.request.urlopen(f"{URL}/mlflow", json.dumps(held.to_mlflow_trace().to_dict()).encode()).close()

    return session


def main():
    session = globals()[WRITER]()
    for api in APIS:
        steady = " ".join(f"Rule {number}: answer {api} about order {number} politely." for number in range(250))
        systems = {"steady": lambda text=steady: text, "clock": lambda text=steady: f"Now: {_now()}\n{text}"}
        for habit, system in systems.items():
            with session(f"{api}-{habit}") as wrap:
                globals()[api](system, f"I am {api} {habit}, and I have waited a week. Where is my order?", wrap)


def _now():
    return datetime.datetime.now().isoformat()


main()
