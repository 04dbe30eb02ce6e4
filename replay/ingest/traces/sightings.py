"""What one span shows of a call to a model, in any library's conventions."""

from ast import literal_eval
from collections.abc import Iterator
from functools import partial

from msgspec import Struct

from replay.ingest.intake import FileIntake
from replay.ingest.readers.values import amount, integer
from replay.ingest.traces import counts, events, flattened, writers
from replay.ingest.traces.counts import Counts
from replay.ingest.traces.replies import Output, read_output
from replay.ingest.traces.requests import CutError, Request, TracedPrompt, without_attachment_ids
from replay.ingest.traces.spans import KIND_KEYS, Names, Span, decoded, label, names_in
from replay.model.body import Body
from replay.model.call import Origin, Visible
from replay.model.jsontext import Json, JsonObject, as_dict, as_list, as_text, dumps, members
from replay.providers.traced import OUTPUT

_CALL_KINDS = frozenset({"llm", "generation", "chat_model"})
_CALL_OPERATIONS = frozenset({"chat", "generate_content", "text_completion", "completion", "responses", "response"})
_ASKED_MODEL = (
    *("gen_ai.request.model", "llm.request.model_name", "llm.model_name", "langfuse.observation.model.name"),
    *("mlflow.llm.model", "ai.model.id", "langsmith.metadata.ls_model_name"),
)
_INPUTS = (
    *("input.value", "mlflow.spanInputs", "request_data", "gen_ai.input.messages", "ai.prompt.messages"),
    *("langfuse.observation.input", "gen_ai.prompt", "gen_ai.request.messages"),
)
_OUTPUTS = (
    *("output.value", "mlflow.spanOutputs", "gen_ai.output.messages", "langfuse.observation.output"),
    *("gen_ai.completion", "ai.response.text"),
)
_PARAMETERS = ("llm.invocation_parameters", "invocation_params", "langfuse.observation.model.parameters")
_LONGEST_REPR = 4096
_SETTINGS = {
    "gen_ai.request.previous_response.id": "previous_response_id",
    "gen_ai.request.reasoning_effort": "reasoning_effort",
    "gen_ai.request.reasoning.level": "reasoning_effort",
}


class Sighting(Struct, kw_only=True, eq=False):
    """It keeps nothing of the span that is large, but for bodies whose pieces are shared."""

    file: FileIntake
    line: int | None
    trace: str
    span: str
    parent: str
    scope: str
    started: float | None
    ended: float | None
    first_byte_ms: float | None
    request: Request | None = None
    to_record: str = ""
    """How to keep the prompt, if a limit is why it is missing."""
    reply: Body | None = None
    reply_id: str
    asked_model: str
    model: str
    counts: Counts | None
    error: str
    status: int | None
    service_tier: str
    url: str
    origin: Origin
    of_resource: Names
    ends_stream: bool
    """Logfire's span for a stream ends at once, and a note beside it has the reply."""

    def take(self, prompt: TracedPrompt, output: Output) -> None:
        try:
            self.request = prompt.request(self.file)
        except CutError:
            self.to_record = writers.CUT
        if self.request and self.request.is_arguments:
            self.reply = self.file.reply(dumps(output.whole)) if output.whole else None
        elif self.request:
            self.reply = Body.of({"id": self.reply_id, "model": self.model, OUTPUT: output.messages})


def is_call(span: Span) -> bool:
    """Agents and chains carry token counts too, which are totals."""
    if span.attributes.get("logfire.span_type") == "pending_span":
        return False
    if operation := span.label("ai.operationId"):
        return operation.endswith((".doGenerate", ".doStream"))
    kind, operation = span.label(*KIND_KEYS).lower(), span.label("gen_ai.operation.name", "llm.request.type").lower()
    if kind and kind not in ("span", "unknown"):
        return kind in _CALL_KINDS and not operation.startswith("embed")
    if operation:
        return operation in _CALL_OPERATIONS
    if "request_data" in span.attributes:
        return not span.name.startswith(("Embedding", "Image"))
    return "gen_ai.request.model" in span.attributes and "embed" not in span.label("gen_ai.request.model")


def sighting_of(span: Span, file: FileIntake, line: int | None) -> Sighting:
    output, parameters = _output(span), _parameters(span)
    asked = (
        label(parameters.get("model")) or span.label(*_ASKED_MODEL) or label(span.object("request_data").get("model"))
    )
    found = [each for each in (output.counts, *_counts(span)) if each]
    first_chunk_s = amount(span.first("gen_ai.response.time_to_first_chunk"))
    stream_s = amount(span.first("duration")) if span.attributes.get("logfire.span_type") == "log" else None
    seen = Sighting(
        file=file,
        line=line,
        trace=span.trace,
        span=span.id,
        parent=span.parent,
        scope=span.scope,
        started=span.started and span.started - (stream_s or 0),
        ended=span.ended,
        first_byte_ms=first_chunk_s and round(first_chunk_s * 1000, 1),
        reply_id=span.label("gen_ai.response.id", "ai.response.id") or output.id,
        asked_model=asked or output.model,
        model=span.label("gen_ai.response.model", "llm.response.model_name") or output.model,
        counts=max(found, key=lambda each: each.fullness, default=None),
        error=span.error or span.label("error.type"),
        status=integer(span.first("http.response.status_code")),
        service_tier=span.label("openai.response.service_tier", "gen_ai.openai.response.service_tier"),
        url=_server(span),
        origin=Origin(label(span.resource.get("host.name")), integer(span.resource.get("process.pid"))),
        of_resource=names_in(span.resource),
        ends_stream=stream_s is not None,
    )
    if span.attributes.get("anthropic.content.truncated"):
        seen.to_record = writers.CUT_BY_ANTHROPIC
    else:
        _take_prompt(seen, span, parameters, output)
    return seen


def _take_prompt(seen: Sighting, span: Span, parameters: JsonObject, output: Output) -> None:
    """From the first place that has one. Once a value is cut, the same limit has cut the others without a sign."""
    try:
        for key, value in _inputs(span):
            # With attributes dropped, only a value that holds the whole request can be trusted.
            if span.has_dropped and key not in ("input.value", "mlflow.spanInputs", "langfuse.observation.input"):
                break
            prompt = TracedPrompt(
                input=without_attachment_ids(value) if key == "mlflow.spanInputs" and type(value) is str else value,
                system=span.first("gen_ai.system_instructions"),
                tools=partial(_tools, span),
                parameters=parameters,
                model=seen.asked_model,
                moved_system=span.label("langsmith.metadata.ls_provider") == "anthropic",
                appended_tools=key == "langfuse.observation.input",
            )
            seen.take(prompt, output)
            if seen.request or seen.to_record:
                break
    except flattened.IncompleteError:
        seen.to_record = writers.DROPPED
    if seen.request is None and span.has_dropped:
        seen.to_record = seen.to_record or writers.DROPPED
    if seen.request and span.is_rewritten:
        seen.request.visible &= ~Visible.KEY_ORDER


def _inputs(span: Span) -> Iterator[tuple[str, Json]]:
    yield from ((key, value) for key in _INPUTS if (value := span.attributes.get(key)))
    if listed := _listed_events(span).get("gen_ai.input.messages"):
        yield "events", listed
    if spread := flattened.messages(span.attributes, "llm.input_messages.", "gen_ai.prompt."):
        yield "", spread


def _listed_events(span: Span) -> JsonObject:
    """Earlier versions of Logfire and Pydantic AI keep a call's events in one attribute."""
    named = ((as_text(as_dict(each).get("event.name")), each) for each in as_list(decoded(span.first("events"))))
    return events.as_attributes(
        [(name, events.message_in(name, each)) for name, each in named if events.is_message(name)]
    )


def _tools(span: Span) -> Json:
    if tools := span.first("gen_ai.tool.definitions", "ai.prompt.tools", "gen_ai.request.available_tools"):
        return [decoded(tool) for tool in tools] if type(tools) is list else tools
    return None if span.has_dropped else flattened.tools(span.attributes)


def _parameters(span: Span) -> JsonObject:
    named = {name: value for key, name in _SETTINGS.items() if (value := span.attributes.get(key))}
    return span.object(*_PARAMETERS) | named


def _output(span: Span) -> Output:
    output = read_output(span.first(*_OUTPUTS))
    if logged := span.object("response_data"):
        output = read_output({"choices": [logged], "usage": logged.get("usage")})
        output.whole = None
    if not output.messages:
        try:
            spread = flattened.messages(span.attributes, "llm.output_messages.", "gen_ai.completion.")
        except flattened.IncompleteError:
            spread = []
        output.messages = read_output(spread or _listed_events(span).get("gen_ai.output.messages")).messages
    return output


def _counts(span: Span) -> Iterator[Counts | None]:
    if details := span.object("langfuse.observation.usage_details"):
        yield counts.in_langfuse(details)
    if summary := span.object("mlflow.chat.tokenUsage", "langsmith.metadata.usage_metadata"):
        yield counts.in_object(summary)
    if raw := span.object("gen_ai.usage.raw"):
        yield counts.in_reply(raw)
    if printed := span.label("metadata.usage_object"):
        yield counts.in_reply(_from_repr(printed))
    attributes = span.attributes
    for notes in map(as_dict, members(span.object("ai.response.providerMetadata"))):
        yield counts.in_reply(as_dict(notes.get("usage")))
        attributes = {f"ai.usage.{key}": value for key, value in notes.items()} | attributes
    yield counts.in_attributes(attributes)


def _from_repr(text: str) -> JsonObject:
    """LiteLLM has the cache's counts only in a Python dict that it printed."""
    try:
        return as_dict(literal_eval(text[:_LONGEST_REPR]))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return {}


def _server(span: Span) -> str:
    """Without a path, which would name a wire format."""
    if not (host := span.label("server.address")):
        return ""
    port = span.label("server.port")
    address = f"[{host}]" if ":" in host else host
    scheme = span.label("url.scheme") or ("https" if port in ("", "443") else "http")
    return f"{scheme}://{address}" + ("" if port in ("", "80", "443") else f":{port}")
