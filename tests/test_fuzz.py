"""Whatever the input, the only outcomes are a result, a counted warning or a ReplayError."""

import base64
import copy
import json
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given
from hypothesis import strategies as st

from replay.errors import ReplayError
from replay.ingest.importer import Importer
from replay.ingest.times import parse_time
from replay.masking.keys import Key
from replay.masking.masker import Masker
from replay.model.jsontext import dumps, loads
from replay.providers.common.aws_events import aws_frame
from replay.providers.common.streams import assemble
from replay.providers.registry import dialect_at
from tests.support.commands import PROJECT
from tests.support.conversations import Gpt
from tests.support.foreign_logs import FORMATS, edited_chat, lines, text_of
from tests.support.opening import open_target
from tests.support.stored import with_checksum

ODD = st.sampled_from(
    [
        *(None, True, 0, -1, 1.5, 2**63, 10**400, 1e308, float("nan"), "", "text", "0", "\0", "\ud83d", "{", "[1]"),
        *([], [None], [[]], ["text"], [{}], {}, {"type": None}, {"type": []}, {"text": 1}, {"a": {"b": []}}),
    ]
)
CHANGES = st.lists(st.tuples(st.integers(0, 10**6), st.none() | st.tuples(ODD)), min_size=1, max_size=6)
SPLICES = st.lists(
    st.tuples(st.integers(0, 10**6), st.integers(0, 20), st.binary(max_size=6) | st.sampled_from([b"\n", b'"', b"9"])),
    min_size=1,
    max_size=4,
)
CLAUDE = edited_chat(system_size=100)
TEXT = {"text": "Hi"}
USAGE = {"input_tokens": 3000, "input_tokens_details": {"cached_tokens": 1024}, "output_tokens": 5}


def conversation(url, key, head, user, said, reply):
    requests = (head | {key: [user, *[*said, user] * turn]} for turn in range(3))
    return [{"ts": 10 * n, "url": url, "request": request, "response": reply} for n, request in enumerate(requests)]


def responses():
    said = [
        {"type": "reasoning", "summary": [TEXT], "encrypted_content": "x"},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text"} | TEXT]},
        {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"},
    ]
    head = {"model": "gpt-5", "instructions": "Be brief.", "tools": [{"type": "function", "name": "f"}]}
    user = {"type": "function_call_output", "call_id": "c", "output": "ok"}
    reply = {"id": "r", "object": "response", "status": "completed", "output": said, "usage": USAGE}
    return conversation("https://api.openai.com/v1/responses", "input", head, user, said, reply)


def gemini():
    said = {"role": "model", "parts": [TEXT, {"functionCall": {"name": "f", "args": {}}, "thoughtSignature": "s"}]}
    head = {"systemInstruction": {"parts": [TEXT]}, "tools": [{"functionDeclarations": [{"name": "f"}]}]}
    user = {"role": "user", "parts": [{"functionResponse": {"name": "f", "response": TEXT}}]}
    reply = {"candidates": [{"content": said}], "usageMetadata": {"promptTokenCount": 3000}}
    return conversation("https://g/v1/models/gemini-2.5-pro:generateContent", "contents", head, user, [said], reply)


def interactions():
    said = {"type": "model_output", "content": [{"type": "text"} | TEXT]}
    head, user = {"model": "gemini-2.5-pro", "system_instruction": "Be brief."}, said | {"type": "user_input"}
    reply = {"id": "i", "steps": [said], "usage": {"total_input_tokens": 3000}}
    return conversation("https://g/v1beta/interactions", "input", head, user, [said], reply)


def converse():
    thought = {"reasoningContent": {"reasoningText": TEXT}}
    said = {"role": "assistant", "content": [thought, TEXT, {"toolUse": {"toolUseId": "t", "name": "f", "input": {}}}]}
    head = {"system": [TEXT, {"cachePoint": {"ttl": "1h"}}], "toolConfig": {"tools": [{"toolSpec": {"name": "f"}}]}}
    user = {"role": "user", "content": [{"toolResult": {"toolUseId": "t", "content": [TEXT]}}]}
    reply = {"output": {"message": said}, "usage": {"inputTokens": 3, "cacheWriteInputTokens": 3000}}
    return conversation("https://b/model/anthropic.claude-sonnet-4-6/converse", "messages", head, user, [said], reply)


DIALECTS = {"anthropic": CLAUDE, "chat": Gpt(system_size=100).turns(3).provider.records} | {
    build.__name__: build() for build in (responses, gemini, interactions, converse)
}


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def changed(value, changes):
    """Each change deletes a value somewhere inside, or replaces it."""
    value = json.loads(json.dumps(value))
    for at, replacement in changes:
        if found := list(places(value)):
            holder, key = found[at % len(found)]
            if replacement:
                holder[key] = copy.deepcopy(replacement[0])
            else:
                del holder[key]
    return value


def spliced(data, splices):
    for at, length, insert in splices:
        at %= len(data) + 1
        data = data[:at] + insert + data[at + length :]
    return data


def diagnose(data):
    """The number of calls and the warnings, or the refusal."""
    with TemporaryDirectory() as folder:
        Path(folder, "log").write_bytes(data)
        try:
            diagnosed = open_target(Path(folder, "log")).diagnosed
        except ReplayError as error:
            return 0, [str(error)]
    for call in diagnosed.reports:
        diagnosed.compare(call)
    assert loads(dumps(diagnosed.diagnosis()))["calls"]
    return len(diagnosed.reports), diagnosed.warnings


@cache
def capture_file():
    with TemporaryDirectory() as folder:
        Path(folder, "log").write_text(lines(CLAUDE))
        importer = Importer(Path(folder, "store"), Masker(Key(b"key")))
        list(importer.copy(importer.read(Path(folder, "log"), lenient=False)))
        return next(Path(folder).glob("store/*/*.jsonl")).read_bytes()


def events_of(name):
    record = DIALECTS[name][0]
    return list(dialect_at(record["url"]).events(record["response"]))


def sse(events):
    return b"".join(b"data: %b\n\n" % json.dumps(event).encode() for event in events)


@pytest.mark.parametrize("name", FORMATS)
@given(CHANGES)
def test_readers_on_odd_shapes(name, changes):
    content = changed(FORMATS[name](CLAUDE), changes)
    diagnose((json.dumps(content) if name == "cassette" else text_of(name, content)).encode())


@pytest.mark.parametrize("name", FORMATS)
@given(SPLICES)
def test_readers_on_damaged_bytes(name, splices):
    diagnose(spliced(text_of(name, FORMATS[name](CLAUDE)).encode(), splices))


@pytest.mark.parametrize("name", DIALECTS)
@given(CHANGES)
def test_the_diagnosis_on_odd_shapes(name, changes):
    records = [changed(record, changes[number::3]) for number, record in enumerate(DIALECTS[name])]
    calls, warnings = diagnose(lines(records).encode())
    assert calls > 1 or warnings


@given(CHANGES)
def test_captures_on_odd_shapes(changes):
    records = changed(list(map(json.loads, capture_file().splitlines())), changes)
    diagnose(b"".join(with_checksum(each) if type(each) is dict else lines([each]).encode() for each in records))


@given(CHANGES)
def test_captures_of_format_1_on_odd_shapes(changes):
    frozen = PROJECT / "tests" / "fixtures" / "capture-format-1.jsonl"
    diagnose(lines(changed(list(map(json.loads, frozen.read_bytes().splitlines())), changes)).encode())


@given(SPLICES)
def test_captures_on_damaged_bytes(splices):
    diagnose(spliced(capture_file(), splices))


@pytest.mark.parametrize("name", DIALECTS)
@given(CHANGES, SPLICES)
def test_server_sent_events(name, changes, splices):
    for stream in (sse(changed(events_of(name), changes)), spliced(sse(events_of(name)), splices)):
        assert isinstance(assemble(stream), bytes)
        records = [record | {"response": stream.decode(errors="replace")} for record in DIALECTS[name]]
        assert diagnose(lines(records).encode())[0] == 3


@pytest.mark.parametrize("name", ["converse", "anthropic"])
@given(CHANGES, SPLICES)
def test_aws_event_streams(name, changes, splices):
    events = events_of(name)
    if name == "anthropic":
        events = [{"chunk": {"bytes": base64.b64encode(dumps(event)).decode()}} for event in events]
    names, payloads = zip(*(next(iter(event.items())) for event in events), strict=True)
    stream = b"".join(aws_frame({key: value}) for key, value in zip(names, changed(payloads, changes), strict=False))
    for data in (stream, spliced(stream, splices)):
        assert isinstance(assemble(data), bytes)


@given(ODD | st.text("0123456789-/:.,TZ+ APMNov", max_size=30))
def test_times(value):
    try:
        seconds = parse_time(value)
    except ValueError as error:
        assert "is not a time" in str(error) or "day first" in str(error)
    else:
        assert seconds is None or 0 <= seconds < 2**35
