"""The libraries that write traces, and how each is told to keep the prompt."""

from functools import lru_cache

from msgspec import Struct

_CAPTURE = "set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT="
OUR_HOOK = "record the requests with replay.capture() or `replay run`"

CUT = "unset OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT and OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT, or raise them"
CUT_BY_ANTHROPIC = "raise ANTHROPIC_OPEN_TELEMETRY_TRACES_MAX_CONTENT_BYTES"
DROPPED = "set OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT=100000 and OTEL_SPAN_EVENT_COUNT_LIMIT=100000"


class Library(Struct, frozen=True):
    name: str
    to_record: str
    omits_zero: bool = False
    """It records the cache's counts, but not a count of zero."""


_OFFICIAL = Library("OpenTelemetry", f"{_CAPTURE}SPAN_ONLY", omits_zero=True)
_OLDER_OFFICIAL = Library("OpenTelemetry", f"{_CAPTURE}true, and export logs as well as traces")
_OPENLLMETRY = Library("OpenLLMetry", "set TRACELOOP_TRACE_CONTENT=true")
_OPENINFERENCE = Library("OpenInference", "set OPENINFERENCE_HIDE_INPUTS=false and OPENINFERENCE_HIDE_INPUT_TEXT=false")
# By the start of the instrumentation scope. The first that fits counts.
_BY_SCOPE = {
    "opentelemetry.instrumentation.genai.": _OFFICIAL,
    "opentelemetry.instrumentation.google_genai": _OFFICIAL,
    "opentelemetry.util.genai": _OFFICIAL,
    "opentelemetry.instrumentation.openai_v2": _OLDER_OFFICIAL,
    "opentelemetry.instrumentation.botocore": _OLDER_OFFICIAL,
    "opentelemetry.instrumentation.": _OPENLLMETRY,
    "@traceloop/": _OPENLLMETRY,
    "openinference.": _OPENINFERENCE,
    "@arizeai/": _OPENINFERENCE,
    "com.anthropic.sdk": Library("Anthropic's SDK", "set ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE=content"),
    "pydantic-ai": Library("Pydantic AI", "pass include_content=True to InstrumentationSettings", omits_zero=True),
    "litellm": Library("LiteLLM", "set litellm.turn_off_message_logging = False"),
    "logfire": Library("Logfire", OUR_HOOK),
    "langfuse": Library("Langfuse", "give each generation its messages as `input`, unmasked, and export that field"),
    "langsmith": Library("LangSmith", "set LANGSMITH_HIDE_INPUTS=false, and export the field `inputs`"),
    "mlflow": Library("MLflow", "trace the calls with autolog(), as in mlflow.openai.autolog()"),
}
_VERCEL = Library("Vercel's AI SDK", "set recordInputs: true in its telemetry settings")
_UNKNOWN = Library("OpenTelemetry", f"have the instrumentation write gen_ai.input.messages, or {OUR_HOOK}")


@lru_cache(maxsize=256)
def library_of(scope: str) -> Library:
    known = (library for start, library in _BY_SCOPE.items() if scope.startswith(start))
    return _VERCEL if scope in ("ai", "gen_ai") else next(known, _UNKNOWN)
