import gzip
import zipfile
from pathlib import Path

import pytest
from anthropic.types.messages import MessageBatchIndividualResponse

import replay
from replay.ingest.follow import Follower
from tests.support.commands import run, run_json
from tests.support.conversations import Claude, prose
from tests.support.foreign_logs import lines

SYSTEM = prose(9000, "system")


def claude_batch(size=4, seed="q"):
    """Its requests, and its results. The last request ran first."""
    chat, requests, results = Claude(), [], []
    for number in reversed(range(size)):
        chat.messages = [chat.user(prose(300, f"{seed}{number}"))]
        record = chat.turn(edit=lambda request: request["messages"][0]["content"][0].pop("cache_control"))
        requests.insert(0, {"custom_id": f"request-{number}", "params": record["request"]})
        message = record["response"]
        results.append({"custom_id": f"request-{number}", "result": {"type": "succeeded", "message": message}})
    return requests, results[1:] + results[:1]


def openai_batch(size=4):
    requests, results = [], []
    for number in range(size):
        messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": prose(300, number)}]
        name, body = {"custom_id": f"request-{number}"}, {"model": "gpt-4o", "messages": messages}
        requests.append(name | {"method": "POST", "url": "/v1/chat/completions", "body": body})
        details = {"cached_tokens": 0 if number == size - 1 else 2176}
        usage = {"prompt_tokens": 2340, "completion_tokens": 5, "prompt_tokens_details": details}
        reply = {"model": "gpt-4o", "choices": [{"message": {"role": "assistant", "content": "Yes"}}], "usage": usage}
        results.append({"id": "batch_req_1", **name, "response": {"status_code": 200, "body": reply}, "error": None})
    return requests, results


def saved(name, records):
    Path(name).parent.mkdir(exist_ok=True)
    data = lines(records).encode()
    Path(name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)


@pytest.mark.parametrize("target", ["job", "job/input.jsonl", "job/batch_68a_output.jsonl.gz", "job.zip"])
@pytest.mark.parametrize("batch", [claude_batch, openai_batch])
def test_a_healthy_batch_has_no_miss_whichever_file_is_named(batch, target):
    requests, results = batch()
    saved("job/input.jsonl", requests)
    saved("job/batch_68a_output.jsonl.gz", results)
    with zipfile.ZipFile("job.zip", "w") as archive:
        for path in Path("job").iterdir():
            archive.write(path)
    found = replay.why(target)
    assert [(call.line, call.verdict) for call in found.calls] == [(4, "cold"), (1, "hit"), (2, "hit"), (3, "hit")]
    assert (found.findings, found.warnings, found.calls[0].id) == ([], [], "input:1")


def test_a_batch_costs_half():
    requests, results = claude_batch(1)
    saved("job/input.json", [{"requests": requests}])
    saved("job/results.jsonl", results)
    saved("plain.jsonl", [{"request": requests[0]["params"], "response": results[0]["result"]["message"]}])
    assert replay.why("job").totals.cost_usd == pytest.approx(replay.why("plain.jsonl").totals.cost_usd / 2)


def test_anthropics_failures():
    requests, results = claude_batch()
    error = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    results[0]["result"], results[1]["result"] = {"type": "errored", "error": error}, {"type": "expired"}
    for result in results:
        MessageBatchIndividualResponse.model_validate(result)
    saved("job/input.jsonl", requests)
    saved("job/results.jsonl", results)
    calls = replay.why("job").calls
    assert [call.verdict for call in calls] == ["cold", "hit", "error", "error"]
    assert "expired" in calls[2].error and "Overloaded" in calls[3].error


def test_openais_error_file_and_a_request_with_no_result():
    requests, results = openai_batch()
    expired = {"custom_id": "request-0", "response": None, "error": {"code": "batch_expired", "message": "Too late"}}
    saved("input.jsonl", requests)
    saved("output.jsonl", results[2:])
    saved("errors.jsonl", [expired])
    found = replay.why("input.jsonl")
    assert [call.verdict for call in found.calls] == ["cold", "hit", "error", "hit"]
    assert found.warnings == ["input.jsonl: 1 request has no result beside this file; verdicts are predicted"]


def test_a_clock_in_a_batch_is_named():
    requests, results = openai_batch()
    for number, (request, result) in enumerate(zip(requests, results, strict=True)):
        request["body"]["messages"][0]["content"] = f"It is 2027-01-04T09:41:0{number}Z. {SYSTEM}"
        result["response"]["body"]["usage"]["prompt_tokens_details"]["cached_tokens"] = 0
    saved("input.jsonl", requests)
    saved("output.jsonl", results)
    assert [finding.code for finding in replay.why("input.jsonl").findings] == ["volatile-value"]


def test_results_alone_say_what_they_need():
    saved("results.jsonl", claude_batch()[1])
    with pytest.raises(replay.ReplayError, match="put the batch's input file beside it"):
        replay.why("results.jsonl")


def test_batches_with_the_same_ids_are_paired_by_name_or_not_at_all():
    for day in ("mon", "tue"):
        requests, results = claude_batch(seed=day)
        results[-1]["result"]["message"]["usage"]["output_tokens"] = ord(day[0])
        saved(f"{day}_input.jsonl", requests)
        saved(f"{day}_results.jsonl", results)
    for day in ("mon", "tue"):
        first = replay.why(f"{day}_results.jsonl").calls[0]
        assert (first.id, first.output_tokens) == (f"{day}_input:1", ord(day[0]))
    Path("mon_results.jsonl").rename("msgbatch_01.jsonl")
    found = replay.why("mon_input.jsonl")
    assert {call.evidence for call in found.calls} == {"predicted"}
    assert "fit several input files" in found.warnings[0]


def test_results_that_come_later_are_followed_and_imported():
    requests, results = claude_batch()
    saved("job/input.jsonl", requests)
    follower = Follower(Path("job"))
    assert follower.poll().calls == []
    assert "4 requests have no result" in run("import", "job", status=2).stderr
    saved("job/results.jsonl", results)
    assert [len(follower.poll().calls) for _ in range(2)] == [4, 0]
    assert [run_json("import", "job")["added_calls"] for _ in range(2)] == [4, 0]
    imported, direct = replay.why("input"), replay.why("job")
    assert (imported.totals, [call.verdict for call in imported.calls]) == (direct.totals, ["cold", *["hit"] * 3])
