"""A new provider, cause or reader is one module. Those in tests/toys are dropped into a copy of the package."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.commands import PROJECT, run, run_json
from tests.support.conversations import START, prose
from tests.support.foreign_logs import edited_chat, save
from tests.support.server import Answer

FOLDERS = {"toy_provider.py": "providers", "toy_cause.py": "causes", "toy_reader.py": "ingest/readers"}
URL = "https://api.toy.example/v1/answer"
KEY = "toy-key-for-tests"
CLIENT = """
import json, os, sys, httpx2, replay
if sys.argv[1] != "uncaptured":
    replay.capture(hashes_only=sys.argv[1] == "hashes")
for line in open("log.jsonl"):
    call = json.loads(line)
    print(httpx2.post(os.environ["TOY_BASE_URL"] + "/v1/answer", json=call["request"], headers=call["headers"]).text)
"""


@pytest.fixture(scope="module")
def toys(tmp_path_factory):
    """The environment of a process that has the toys."""
    package = tmp_path_factory.mktemp("toys") / "replay"
    shutil.copytree(PROJECT / "replay", package)
    for module, folder in FOLDERS.items():
        shutil.copy(PROJECT / "tests" / "toys" / module, package / folder)
    return {"PYTHONPATH": str(package.parent)}


def toy_calls(*, pause_s=10, team="north-office", **last_fields):
    """Three turns, of which the last reads nothing. The arguments say what is different about that one."""
    calls, turns, seen = [], [], 0
    for turn in range(3):
        turns.append({"who": "user", "says": prose(400, turn)})
        request = {"engine": "toy-1", "voice": "dry", "brief": prose(9000, "brief"), "turns": list(turns)}
        meter = {"seen": len(json.dumps(request)) // 4, "remembered": seen}
        reply, seen = {"says": prose(200, f"reply {turn}"), "meter": meter}, meter["seen"]
        headers = {"x-toy-key": KEY, "x-toy-team": "north-office"}
        calls.append({"ts": START + 10 * turn, "url": URL, "headers": headers, "request": request, "response": reply})
        turns.append({"who": "assistant", "says": reply["says"]})
    calls[-1]["ts"] = calls[-2]["ts"] + pause_s
    request |= last_fields
    headers["x-toy-team"], meter["remembered"] = team, 0
    return calls


def toy_log(**changes):
    Path("log.jsonl").write_text("".join(json.dumps(call) + "\n" for call in toy_calls(**changes)))
    return "log.jsonl"


def story(found):
    return [call["verdict"] for call in found["calls"]], [finding["code"] for finding in found["findings"]]


def test_the_package_itself_has_no_toy():
    run("why", toy_log(), status=2)
    run("explain", "voice-changed", status=2)


def test_a_new_cause_in_a_new_format_works_in_why_explain_and_check(toys):
    log = toy_log(voice="warm")
    found = run_json("why", log, env=toys)
    assert story(found) == (["cold", "hit", "miss"], ["voice-changed"])
    assert [call["read_tokens"] for call in found["calls"]] == [0, found["calls"][0]["input_tokens"], 0]
    assert "the voice changed from dry to warm" in run("why", log, env=toys).stdout
    assert "voice-changed" in run("explain", env=toys).stdout
    assert "Each voice has a cache of its own." in run("explain", "voice-changed", env=toys).stdout
    assert "voice-changed" in run("check", log, env=toys, status=1).stdout


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"pause_s": 120}, "expired"),
        ({"team": "south-office"}, "cache-identity"),
        ({"engine": "toy-2"}, "model-changed"),
        ({"brief": "Be brief. " + prose(9000, "brief")}, "system-changed"),
    ],
)
def test_the_usual_causes_follow_a_new_providers_rules_headers_and_layout(toys, changes, code):
    assert story(run_json("why", toy_log(**changes), env=toys)) == (["cold", "hit", "miss"], [code])


@pytest.mark.parametrize("mode", ["plain", "hashes"])
def test_the_hook_records_a_new_format(toys, server, mode):
    toy_log(engine="toy-2")
    replies = iter(call["response"] for call in toy_calls())
    server.respond = lambda request: Answer(next(replies))
    env = os.environ | toys | {"TOY_BASE_URL": server.url}
    subprocess.run([sys.executable, "-c", CLIENT, mode], env=env, check=True, capture_output=True)
    assert story(run_json("why", env=toys)) == (["cold", "hit", "miss"], ["model-changed"])
    stored = "".join(path.read_text() for path in Path("captures").rglob("*.jsonl"))
    assert KEY not in stored
    assert stored.count(prose(400, 0).splitlines()[0]) == (1 if mode == "plain" else 0)


def test_a_rerun_answers_a_new_format_from_a_recording(toys, server):
    program = [sys.executable, "-c", CLIENT, "uncaptured"]
    done = run("run", "--replies", toy_log(), "--", *program, env=toys | {"TOY_BASE_URL": server.url})
    assert list(map(json.loads, done.stdout.splitlines())) == [call["response"] for call in toy_calls()]
    assert server.received == []


def test_a_format_with_no_writing_half_is_refused_in_words(toys, server):
    log = toy_log(brief="Be brief. " + prose(9000, "brief"), stream=True)
    [left] = run_json("whatif", log, "--fix", env=toys)["not_undone"]
    assert left["how"] == "replay cannot write requests in the toy format"
    refusal = run("resend", log, "--to", server.url, "--yes", env=toys, status=2).stderr
    assert "can read requests in the toy format, but not write them" in refusal
    program = [sys.executable, "-c", CLIENT, "uncaptured"]
    done = run("run", "--replies", log, "--", *program, env=toys | {"TOY_BASE_URL": server.url})
    assert "cannot write a stream in the toy format" in done.stdout.splitlines()[-1]
    assert server.received == []


def test_an_export_shows_a_new_vendors_host_and_masks_its_account(toys):
    run("export", toy_log(voice="warm"), "-o", "bundle.jsonl", env=toys)
    exported = Path("bundle.jsonl").read_text()
    assert "api.toy.example" in exported
    assert "north-office" not in exported and KEY not in exported


def test_a_new_reader_is_one_module(toys, tmp_path):
    records = edited_chat()
    # The plain reader would take these too, and miss their replies.
    lines = [{"toy": each["url"], "request": each["request"], "answer": each["response"]} for each in records]
    found = run_json("why", save(tmp_path, "toy", lines), env=toys)
    reads = [record["response"]["usage"]["cache_read_input_tokens"] for record in records]
    assert [call["read_tokens"] for call in found["calls"]] == reads
    assert [finding["code"] for finding in found["findings"]] == ["system-changed"]
    assert "toy logs" in run("why", save(tmp_path, "other", [{"a": 1}]), env=toys, status=2).stderr
