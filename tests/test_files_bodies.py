"""Request bodies with nothing around them."""

import json
from pathlib import Path

import pytest

import replay
from replay.ingest.readers.bare import BareReader
from tests.support.commands import run, run_json
from tests.support.conversations import prose
from tests.support.foreign_logs import edited_chat, lines

BODIES = [record["request"] for record in edited_chat()]
HI = [{"role": "user", "content": "Hi"}]
DIALECTS = {
    "anthropic": lambda system, text: {
        "model": "claude-sonnet-4-6",
        "system": [{"type": "text", "text": system, "cache_control": {"type": "ephemeral"}}],
        "messages": [{"role": "user", "content": text}],
    },
    "chat": lambda system, text: {
        "model": "gpt-4o",
        "messages": [{"role": "system", "content": system}, {"role": "user", "content": text}],
    },
    "responses": lambda system, text: {"model": "gpt-4o", "instructions": system, "input": text},
    "gemini": lambda system, text: {
        "systemInstruction": {"parts": [{"text": system}]},
        "contents": [{"role": "user", "parts": [{"text": text}]}],
    },
    "converse": lambda system, text: {
        "modelId": "anthropic.claude-sonnet-4-6",
        "system": [{"text": system}, {"cachePoint": {"type": "default"}}],
        "messages": [{"role": "user", "content": [{"text": text}]}],
    },
}


def saved(name, body, indent=None):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(json.dumps(body, indent=indent))
    return name


def at(time, size=12_000):
    return f"The time is 2027-01-04T{time}Z.\n{prose(size, 'system')}"


@pytest.mark.parametrize("name", DIALECTS)
def test_a_diff_of_two_bodies_names_the_cause(name):
    before = saved("a.json", DIALECTS[name](at("09:41:07"), "Where is my order?"), indent=2)
    after = saved("b.json", DIALECTS[name](at("09:41:52"), "Can I return a hat?"))
    found = run_json("diff", before, after)
    assert (found["before"], found["after"]) == (before, after)
    assert [cause["code"] for cause in found["causes"]] == ["volatile-value"]
    assert "09:41:07" in found["hunks"][0]["before"] and "09:41:52" in found["hunks"][0]["after"]


def test_a_diff_names_the_cause_in_a_prompt_too_short_to_cache():
    files = [saved(f"{name}/body.json", DIALECTS["chat"](at(f"09:41:0{name}", 50), "Hi")) for name in "12"]
    title = run("diff", *files).stdout.partition("\n\n")[0]
    assert title.startswith("2/body.json against 1/body.json")
    assert "volatile-value" in title and "below-minimum" in title


def test_another_question_is_no_edit():
    files = [saved(f"{text}.json", DIALECTS["chat"](at("09:41:07"), text)) for text in ("Hi", "Bye")]
    assert run_json("diff", *files)["causes"] == []


def test_two_turns_and_the_order_of_named_calls():
    first, second, third = (saved(f"{name}.json", body) for name, body in zip("abc", BODIES, strict=True))
    assert "The prefix is intact" in run("diff", first, second).stdout
    assert "miss[system-changed]" in run("diff", second, third).stdout
    found = run_json("diff", "c.json:1", "b.json:1")
    assert (found["before"], found["after"]) == ("b:1", "c:1")


@pytest.mark.parametrize(
    "write", [lines, json.dumps, lambda bodies: "\n".join(json.dumps(body, indent=2) for body in bodies)], ids=range(3)
)
def test_a_file_of_bodies_is_a_log(write):
    Path("logs").mkdir()
    Path("logs/run.json").write_text(write(BODIES))
    found = replay.why("logs")
    assert [(call.id, call.verdict) for call in found.calls] == [("run:1", "cold"), ("run:2", "hit"), ("run:3", "miss")]
    assert (found.calls[2].evidence, found.findings[0].code, found.warnings) == ("predicted", "system-changed", [])


def test_a_folder_of_bodies_is_one_session_in_order_of_number():
    for number, body in zip((2, 9, 10), BODIES, strict=True):
        saved(f"dump/request-{number}.json", body, indent=number % 2 or None)
    calls = replay.why("dump").calls
    assert [(call.id, call.verdict) for call in calls] == [("dump:1", "cold"), ("dump:2", "hit"), ("dump:3", "miss")]


@pytest.mark.parametrize(
    "record",
    [
        {"id": "1", "type": "GENERATION", "traceId": "t", "model": "gpt-4o", "input": HI},
        {"run_type": "llm", "model": "gpt-4o", "messages": HI},
        {"sessionId": "s", "messages": [{"type": "user", "content": "Hi"}]},
        {"call_type": "completion", "model": "gpt-4o", "messages": HI},
        {"model": "gpt-4o", "messages": HI, "response": {}},
        {"messages": HI, "info": {}, "trajectory_format": "mini-swe-agent-1"},
        {"messages": HI, "tools": []},
        {"contents": [{"role": "user", "parts": []}, {"role": "model", "parts": []}]},
        {"model": "text-embedding-3-small", "input": "Hi"},
    ],
    ids=range(9),
)
def test_other_tools_records_are_no_bodies(record):
    assert not BareReader.recognises(record)
