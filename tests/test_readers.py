import gzip
import json
from codecs import BOM_UTF8

import cramjam
import pytest

import replay
from replay.ingest.targets import read
from replay.providers.common.aws_events import aws_frame
from tests.support.conversations import START
from tests.support.foreign_logs import FORMATS, b64, edited_chat, iso, lines, save, text_of
from tests.support.server import message_events

RECORDS = edited_chat()
READS = [record["response"]["usage"]["cache_read_input_tokens"] for record in RECORDS]


def content(name):
    return json.loads(json.dumps(FORMATS[name](RECORDS)))


def assert_finds_the_edit(path, warnings=()):
    found = replay.why(path)
    assert [call.verdict for call in found.calls] == ["cold", "hit", "miss"]
    assert [call.read_tokens for call in found.calls] == READS
    assert [call.started_unix_s for call in found.calls] == [START + 10, START + 20, START + 30]
    assert [(finding.code, finding.path) for finding in found.findings] == [("system-changed", "system[0].text")]
    assert found.warnings == list(warnings)
    return found


SAVED = {
    "clean": lambda data: data,
    "gzip": gzip.compress,
    "windows": lambda data: BOM_UTF8 + data.replace(b"\n", b"\r\n"),
    "blank lines": lambda data: b"\n" * 30 + data + b"\n\n",
    "no last line end": bytes.rstrip,
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", FORMATS)
def test_every_format_is_known_by_its_content(tmp_path, name, saved):
    path = tmp_path / "no-suffix"
    path.write_bytes(SAVED[saved](text_of(name, content(name)).encode()))
    assert_finds_the_edit(path)


@pytest.mark.parametrize("name", ["plain", "trace", "tap", "litellm", "bedrock"])
@pytest.mark.parametrize(
    "write",
    [
        json.dumps,
        lambda records: "\n".join(json.dumps(record, indent=4) for record in records),
        lambda records: "".join(map(json.dumps, records)),
        lambda records: "".join(f"2026-11-02T09:00:00.000Z {json.dumps(record)}\n" for record in records),
    ],
    ids=["array", "indented", "run together", "stamped"],
)
def test_line_records_in_other_wrappings(tmp_path, name, write):
    (tmp_path / "log").write_text(write(content(name)))
    assert_finds_the_edit(tmp_path / "log")


def test_har_counts_what_is_no_call(tmp_path):
    har = content("har")
    for method, url, text in [
        ("GET", "https://example.com/app.js", None),
        ("OPTIONS", "https://api.anthropic.com/v1/messages", None),
        ("POST", "https://example.com/telemetry", '{"messages": [{"event": "click"}]}'),
        ("POST", "https://sms.example.com/v1/messages", '{"to": "1", "text": "hi"}'),
        ("POST", "https://api.anthropic.com/v1/messages/count_tokens", json.dumps(RECORDS[0]["request"])),
    ]:
        har["log"]["entries"].append({"request": {"method": method, "url": url, "postData": {"text": text}}})
    assert_finds_the_edit(save(tmp_path, "har", har), ["5 entries are not a call to a model"])


def test_har_with_base64_content_whether_or_not_it_is_still_compressed(tmp_path):
    har = content("har")
    forms = [b64, lambda data: b64(gzip.compress(data)), lambda data: json.dumps([b64(data[:7]), b64(data[7:])])]
    for entry, form in zip(har["log"]["entries"], forms, strict=True):
        reply = entry["response"]
        reply["headers"] = [{"name": "Content-Encoding", "value": "gzip"}]
        reply["content"] = {"encoding": "base64", "text": form(reply["content"]["text"].encode())}
    assert_finds_the_edit(save(tmp_path, "har", har))


def test_har_with_a_missing_body_and_a_failed_call(tmp_path):
    har = content("har")
    del har["log"]["entries"][0]["request"]["postData"]
    har["log"]["entries"][2]["response"] = {"status": 0, "_error": "net::ERR_ABORTED"}
    found = replay.why(save(tmp_path, "har", har))
    assert "entry 1: the request's body was not saved" in found.warnings[0]
    assert [call.error for call in found.calls] == [None, "net::ERR_ABORTED"]


def test_har_with_a_websocket(tmp_path):
    reply = {"id": "r", "output": [], "usage": {"input_tokens": 2000, "input_tokens_details": {"cached_tokens": 1024}}}
    events = [
        {"type": "response.create", "model": "gpt-5", "input": "hi"},
        {"type": "response.completed", "response": reply},
    ]
    entry = {
        "request": {"method": "GET", "url": "wss://api.openai.com/v1/responses"},
        "_webSocketMessages": [{"time": START, "data": json.dumps(event)} for event in events],
    }
    [call] = replay.why(save(tmp_path, "har", {"log": {"entries": [entry]}})).calls
    assert (call.read_tokens, call.started_unix_s) == (1024, START)


@pytest.mark.parametrize("name", ["plain", "har", "trace"])
def test_coding_agents_name_their_sessions(tmp_path, name):
    headers = {"X-Claude-Code-Session-Id": "s1", "x-claude-code-agent-id": "explore"}
    records = [record | {"headers": headers, "session": None} for record in RECORDS]
    calls = read(save(tmp_path, name, FORMATS[name](records))).calls
    assert {(call.session, call.envelope.agent) for call in calls} == {("s1", "explore")}


def test_cassette_layouts(tmp_path):
    cassette = content("cassette")
    httpx, parsed, binary = cassette["interactions"]
    reply = httpx["response"]
    httpx["response"] = {"status_code": 200, "content": reply["body"]["string"], "headers": reply["headers"]}
    httpx["response"]["headers"]["content-encoding"] = ["gzip"]
    parsed["request"]["parsed_body"] = json.loads(parsed["request"].pop("body"))
    parsed["response"]["parsed_body"] = json.loads(parsed["response"].pop("body")["string"])
    (tmp_path / "cassette.json").write_text(json.dumps(cassette))
    assert_finds_the_edit(tmp_path / "cassette.json")
    binary["request"]["body"] = binary["request"]["body"].encode()
    assert_finds_the_edit(save(tmp_path, "cassette", cassette))


@pytest.mark.parametrize(
    ("encoding", "codec"), [("gzip", cramjam.gzip), ("br", cramjam.brotli), ("zstd", cramjam.zstd)]
)
def test_cassette_with_compressed_replies(tmp_path, encoding, codec):
    cassette = content("cassette")
    for reply in (each["response"] for each in cassette["interactions"]):
        reply["body"]["string"] = bytes(codec.compress(reply["body"]["string"].encode()))
        reply["headers"]["Content-Encoding"] = [encoding]
    assert_finds_the_edit(save(tmp_path, "cassette", cassette))


def test_cassette_of_a_bedrock_stream_with_a_file_as_its_body(tmp_path):
    events = [{"messageStart": {}}, {"metadata": {"usage": {"inputTokens": 5, "cacheReadInputTokens": 1100}}}]
    request = b64(b'{"messages": [{"role": "user", "content": [{"text": "hi"}]}]}')
    (tmp_path / "c.yaml").write_text(
        "interactions:\n- request:\n    method: !!python/unicode POST\n"
        "    uri: https://bedrock-runtime.us-east-1.amazonaws.com/model/m/converse-stream\n"
        f"    body: !!python/object/new:_io.BytesIO\n      state: !!python/tuple [!!binary {request}, 0, null]\n"
        f"  response:\n    body:\n      string: !!binary {b64(b''.join(map(aws_frame, events)))}\n"
    )
    assert [call.read_tokens for call in replay.why(tmp_path / "c.yaml").calls] == [1100]


def test_trace_is_put_in_order_of_start(tmp_path):
    records = content("trace")
    records[0]["response"] |= {"body": None, "body_raw": b"".join(message_events("Hi", read=7)).decode()}
    records[2]["response"] = None
    calls = replay.why(save(tmp_path, "trace", records[::-1])).calls
    assert [(call.line, call.read_tokens) for call in calls] == [(3, 7), (2, READS[1]), (1, None)]
    assert calls[2].verdict == "error"


def test_tap_takes_a_socket_call_s_start_from_its_reply(tmp_path):
    request = {"method": "WEBSOCKET", "path": "/v1/responses", "body": {"model": "gpt-5", "input": "hi"}}
    response = {"status": 101, "body": {"created_at": START + 80, "output": []}}
    record = {"timestamp": iso(START + 82), "turn": "1.2", "duration_ms": 82_000, "request": request}
    [call] = read(save(tmp_path, "tap", [record | {"response": response}])).calls
    assert (call.started, call.outcome.duration_ms, call.outcome.status) == (START + 80, None, 200)


def test_compact_tap_with_a_lost_blob(tmp_path):
    with pytest.raises(replay.ReplayError, match="entry 1: it refers to a blob that is not in the file"):
        replay.why(save(tmp_path, "compact_tap", content("compact_tap") | {"blobs": {}}))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda texts: "".join(json.dumps({"logEvents": [{"message": text}]}) for text in texts),
        lambda texts: json.dumps([{"@message": json.loads(text)} for text in texts]),
        lambda texts: json.dumps({"results": [[{"field": "@message", "value": text}] for text in texts]}),
        lambda texts: "".join(f"2026-11-02T09:00:00+00:00 aws/bedrock/modelinvocations {text}\n" for text in texts),
    ],
    ids=["subscription", "insights", "query results", "tail"],
)
def test_bedrock_through_cloudwatch(tmp_path, wrap):
    (tmp_path / "log").write_text(wrap(list(map(json.dumps, content("bedrock")))))
    assert_finds_the_edit(tmp_path / "log")


def test_bedrock_in_s3_with_bodies_beside_the_log(tmp_path):
    (tmp_path / "s3" / "data").mkdir(parents=True)
    records = content("bedrock")
    body = records[1]["input"].pop("inputBodyJson")
    records[1]["input"]["inputBodyS3Path"] = "s3://logs/09/data/abc_input.json.gz"
    records[2]["output"] = {"outputBodyS3Path": "s3://logs/09/data/gone_output.json.gz"}
    for number, record in enumerate(records):
        (tmp_path / f"s3/20261102T09000{number}000Z_ab.json.gz").write_bytes(gzip.compress(lines([record]).encode()))
    [warning] = replay.why(tmp_path / "s3").warnings
    assert "its request is only in S3; copy s3://logs/09/data/abc_input.json.gz" in warning
    (tmp_path / "s3/data/abc_input.json.gz").write_bytes(gzip.compress(json.dumps(body).encode()))
    assert assert_finds_the_edit(tmp_path / "s3").calls[0].id == "bedrock:1"


def test_bedrock_streams_converse_errors_and_embeddings(tmp_path):
    stream, converse, embedding = content("bedrock")
    events = [json.loads(chunk.partition(b"data: ")[2]) for chunk in message_events("Hi", read=9)]
    stream |= {"operation": "InvokeModelWithResponseStream", "output": {"outputBodyJson": events}}
    converse |= {"operation": "ConverseStream", "output": {}, "requestMetadata": {"session_id": "s"}}
    converse["input"]["inputBodyJson"] = {"messages": [{"role": "user", "content": [{"text": "hi"}]}]}
    embedding["input"]["inputBodyJson"] = {"inputText": "hi"}
    throttled = converse | {"errorCode": "ThrottlingException", "timestamp": iso(START + 99)}
    found = replay.why(save(tmp_path, "bedrock", [stream, converse, embedding, throttled]))
    assert [(call.id, call.read_tokens) for call in found.calls] == [("log:1", 9), ("s:1", READS[1]), ("s:2", None)]
    assert found.calls[2].error == "HTTP 429: ThrottlingException"
    assert found.warnings == ["1 entry is not a call to a model"]


def test_several_files_are_read_up_to_a_limit(tmp_path):
    paths = [save(tmp_path, "plain", RECORDS), save(tmp_path, "har", content("har"))]
    assert len(read(*paths).calls) == 6
    assert len(read(*paths, most_calls=2).calls) == 2
