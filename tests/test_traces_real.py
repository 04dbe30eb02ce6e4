"""Real tracing libraries, around real SDKs, exporting to loopback. The provider's own counts are the truth."""

import json
from collections import defaultdict
from pathlib import Path

import pytest

from tests.support.commands import run_json
from tests.support.tracing import traced

CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
SDKS, LANGCHAIN = ("messages", "chat", "responses", "gemini"), ("langchain_claude", "langchain_gpt")
STEADY = ["cold", "hit", "hit"]


def saved(records):
    Path("trace.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    return "trace.jsonl"


def outcomes(report):
    """By session, each call's verdict, or the cause of its miss."""
    found = defaultdict(list)
    for call in report["calls"]:
        found[call["session"]].append(call["causes"][0]["code"] if call["verdict"] == "miss" else call["verdict"])
    return found


def expected(apis, cause="volatile-value"):
    return {f"{api}-steady": STEADY for api in apis} | {f"{api}-clock": ["cold", cause, cause] for api in apis}


def tokens(report):
    return [(call["input_tokens"], call["read_tokens"]) for call in report["calls"]]


@pytest.mark.parametrize(
    ("writer", "apis", "settings"),
    [
        ("genai", SDKS, {CAPTURE: "SPAN_ONLY"}),
        ("genai", ("messages",), {CAPTURE: "EVENT_ONLY"}),
        ("openllmetry", ("messages",), {}),
        ("openllmetry", LANGCHAIN, {}),
        ("openinference", SDKS, {}),
        ("openinference", LANGCHAIN, {}),
        ("logfire", (*SDKS[:3], "pydantic_ai"), {}),
        ("langfuse", ("chat", "responses", *LANGCHAIN), {}),
        ("langsmith", (*SDKS, *LANGCHAIN), {}),
        ("mlflow", (*SDKS[1:], "langchain_claude"), {}),
        ("sdk", ("messages",), {"ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE": "content"}),
    ],
    ids=lambda value: value if type(value) is str else "+".join(value.values() if type(value) is dict else value),
)
def test_each_call_counts_once_and_only_the_clock_is_blamed(tmp_path, writer, apis, settings):
    backend = traced(tmp_path, writer, *apis, settings=settings)
    report = run_json("why", saved(backend.mlflow or backend.otlp or backend.runs.values()))
    assert tokens(report) == backend.served
    assert outcomes(report) == expected(apis)


@pytest.mark.parametrize(
    ("writer", "settings", "advice"),
    [
        ("genai", {}, f"set {CAPTURE}=SPAN_ONLY"),
        ("openllmetry", {"TRACELOOP_TRACE_CONTENT": "false"}, "set TRACELOOP_TRACE_CONTENT=true"),
        ("openinference", {"OPENINFERENCE_HIDE_INPUTS": "true"}, "set OPENINFERENCE_HIDE_INPUTS=false"),
        ("openinference", {"OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT": "4096"}, "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"),
    ],
)
def test_a_trace_without_prompts_names_the_setting_that_hid_them(tmp_path, writer, settings, advice):
    backend = traced(tmp_path, writer, "messages", settings=settings)
    report = run_json("why", saved(backend.otlp))
    assert tokens(report) == backend.served
    assert outcomes(report) == expected(["messages"], "not-visible")
    assert advice in report["findings"][0]["fix"]
