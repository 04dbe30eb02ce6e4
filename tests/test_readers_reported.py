"""What a log says beside its bodies, and what it cannot see."""

import json
from pathlib import Path

import pytest
from msgspec.structs import replace

import replay
from replay.analysis.diffing.volatile import steady
from replay.export.bundle.reading import read_bundles
from replay.ingest.importer import Importer
from replay.ingest.intake import FileIntake, Intake
from replay.ingest.targets import read
from replay.masking.hiding import Hider
from replay.masking.keys import Key
from replay.masking.masker import Masker
from replay.model.call import Envelope, Outcome, Reported, Visible
from replay.model.charge import Charge
from replay.model.usage import Usage
from tests.support.commands import run, run_json
from tests.support.foreign_logs import FORMATS, chat_completion, edited_chat, save
from tests.support.proxying import python, run_program
from tests.support.stored import with_checksum

RECORDS = edited_chat()
TOOL_USE = {"type": "tool_use", "id": "t1", "name": "look_up", "input": {"order": 7}}
SECRET = "sk-ant-api03-" + "aB3dE6gH9jK2" * 6
REFUSAL = f"cannot parse 'my parcel' from jane@example.com with {SECRET}"


def converted_log(folder, records=RECORDS):
    logged = [record | {"response": chat_completion(record["response"])} for record in records]
    return save(folder, "litellm", FORMATS["litellm"](logged))


def counts_only_log(folder):
    records = FORMATS["bedrock"](RECORDS)
    for record in records:
        del record["output"]["outputBodyJson"]
    return save(folder, "bedrock", records)


def refused_log(folder):
    failure = {"status": "failure", "error_str": REFUSAL, "error_information": {"error_code": "400"}}
    return save(folder, "litellm", [FORMATS["litellm"](RECORDS)[0] | failure])


def with_tool_use():
    reply = RECORDS[0]["response"]
    return RECORDS[0] | {"response": reply | {"content": [reply["content"][0], TOOL_USE]}}


def test_a_reply_stays_as_logged_and_reads_as_the_one_that_was_sent(tmp_path):
    record = with_tool_use()
    [logged] = read(converted_log(tmp_path, [record])).calls
    [sent] = read(save(tmp_path, "plain", [record])).calls
    assert logged.reply.value() == chat_completion(record["response"])
    unsplit = replace(sent.read_reply(), charge=Charge())  # This log does not split writes by lifetime.
    assert logged.read_reply() == logged.read_reply(keyless=True) == unsplit


def test_a_record_s_counts_fill_in_those_that_its_reply_lacks(tmp_path):
    record = FORMATS["bedrock"](RECORDS)[1]
    whole = read(save(tmp_path, "bedrock", [record])).calls[0].read_reply()
    usage = {name: count for name, count in RECORDS[1]["response"]["usage"].items() if "cache" not in name}
    reply = record["output"]["outputBodyJson"] = RECORDS[1]["response"] | {"usage": usage}
    [call] = read(save(tmp_path, "bedrock", [record])).calls
    assert call.reply.value() == reply
    assert call.read_reply() == replace(whole, charge=Charge()) and whole.usage.read


@pytest.mark.parametrize("log", [converted_log, counts_only_log])
def test_import_and_a_full_export_keep_what_was_reported(tmp_path, log):
    path = log(tmp_path)
    run("import", path)
    run("export", path, "--full", "-o", "bundle.jsonl")
    bundled = read_bundles(read(Path("bundle.jsonl")))[0].payloads.values()
    for calls in (read(path).calls, read(Path("captures")).calls, bundled):
        reads = [call.read_reply().usage.read for call in calls]
        assert reads[-2:] == [record["response"]["usage"]["cache_read_input_tokens"] for record in RECORDS[-2:]]
    assert [call.verdict for call in replay.why("captures").calls] == ["cold", "hit", "miss"]
    assert run_json("import", path)["added_calls"] == 0


def test_a_reported_error_is_masked_like_a_reply(tmp_path):
    path = refused_log(tmp_path)
    run("import", path)
    run("export", path, "--full", "-o", "full.jsonl")
    run("export", path, "--no-content", "-o", "none.jsonl")
    hiding = Importer(Path("hashes"), Hider(Key(b"test"), steady))
    list(hiding.copy(read(path).calls))
    [imported], [hashed] = Path("captures").glob("*/*.jsonl"), Path("hashes").glob("*/*.jsonl")
    assert replay.why(imported).calls[0].error.startswith("HTTP 400: cannot parse 'my parcel'")
    assert replay.why(hashed).calls[0].error.startswith("HTTP 400: [hidden:")
    assert SECRET not in imported.read_text()
    assert not any(text in Path("full.jsonl").read_text() for text in (SECRET, "jane@"))
    for file in (hashed, Path("none.jsonl")):
        assert not any(text in file.read_text() for text in (SECRET, "jane@", "my parcel"))


@pytest.mark.parametrize("count", [0, -5, 2**60])
def test_a_capture_with_an_impossible_count_is_damaged(tmp_path, count):
    run("import", counts_only_log(tmp_path))
    [file] = Path("captures").glob("*/*.jsonl")
    records = list(map(json.loads, file.read_text().splitlines()))
    records[-1]["outcome"]["reported"]["usage"]["input"] = count
    file.write_bytes(b"".join(map(with_checksum, records)))
    assert "token counts are out of range" in replay.why(file).warnings[0]


ASK = """
    import anthropic
    client = anthropic.Anthropic(api_key="dummy")
    try:
        reply = client.messages.create(model="m", max_tokens=9, messages=[])
        print([block.type for block in reply.content], reply.content[-1].input, reply.usage.cache_creation_input_tokens)
    except anthropic.BadRequestError as error:
        print(error.body["error"][:24])
"""


def test_a_rerun_gets_replies_and_refusals_in_its_own_format(tmp_path, server):
    written = RECORDS[0]["response"]["usage"]["cache_creation_input_tokens"]
    done = run_program(server.url, *python(ASK), replies=converted_log(tmp_path, [with_tool_use()]))
    assert done.stdout == f"['text', 'tool_use'] {{'order': 7}} {written}\n"
    assert run_program(server.url, *python(ASK), replies=refused_log(tmp_path)).stdout == REFUSAL[:24] + "\n"


def test_a_call_with_no_start_has_no_visible_times(tmp_path):
    path = save(tmp_path, "plain", [RECORDS[0], RECORDS[1] | {"ts": None}])
    assert [call.visible for call in read(path).calls] == [Visible.ALL, Visible.ALL & ~Visible.TIMES]


@pytest.mark.parametrize("url", ["/v1/messages", "/model/claude/invoke"])
def test_what_a_log_cannot_see_survives_import(url):
    intake = Intake()
    file = FileIntake(Path("log.jsonl"), intake)
    reported = Reported(usage=Usage(3000, 2000, 0), model="claude-sonnet-4-6")
    facts = {"reply": None, "envelope": Envelope(url), "outcome": Outcome(reported=reported)}
    request = file.request(json.dumps(RECORDS[0]["request"]).encode())
    file.add(request=request, started=1e9, visible=Visible.ALL & ~Visible.MARKERS, **facts)
    file.add(request=None, started=1e9 + 1, **facts)
    file.add(request=None, **facts)
    list(Importer(Path("captures"), Masker(Key(b"test"))).copy(intake.calls))
    for calls in (intake.calls, read(Path("captures")).calls):
        assert [call.visible for call in calls] == [Visible.ALL & ~Visible.MARKERS, Visible.TIMES, Visible(0)]
        assert {(call.dialect.name, call.read_reply().model) for call in calls} == {("anthropic", reported.model)}
    assert [call.read_tokens for call in replay.why("captures").calls] == [2000] * 3
