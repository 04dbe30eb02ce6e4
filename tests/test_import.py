import os
import pty
import subprocess

import msgspec
import pytest

import replay
from replay.ingest.targets import read
from tests.support.commands import REPLAY, run, run_json
from tests.support.conversations import Claude, Provider
from tests.support.foreign_logs import FORMATS, edited_chat, save

RECORDS = edited_chat()


def diagnosis(target):
    found = msgspec.to_builtins(replay.why(target))
    for call in found["calls"]:
        for place in ("uid", "source", "line"):
            call.pop(place, None)
    return found


def added(*paths):
    return run_json("import", *paths)["added_calls"]


@pytest.mark.parametrize("name", FORMATS)
def test_the_diagnosis_is_the_same_after_import(tmp_path, name):
    path = save(tmp_path, name, FORMATS[name](RECORDS))
    assert added(path) == 3
    assert diagnosis("captures") == diagnosis(path)


def test_importing_twice_writes_nothing(tmp_path):
    path = save(tmp_path, "plain", RECORDS)
    done = run("import", path)
    assert (done.stdout, done.stderr) == (
        "Imported 3 calls to captures, as the session chat.\n",
        "Next: replay why chat\n",
    )
    before = {file: file.read_bytes() for file in tmp_path.glob("captures/*/*")}
    assert run("import", path, "captures").stdout.startswith("Nothing new")
    assert {file: file.read_bytes() for file in tmp_path.glob("captures/*/*")} == before


@pytest.mark.parametrize("time", [None, 1_793_610_000])
def test_a_grown_log_keeps_its_order_and_its_repeats_without_the_help_of_times(tmp_path, time):
    provider = Provider()
    chats = [Claude(provider, session, session) for session in ("zebra", "apple")]
    for turn in range(8):
        chats[turn % 2].fields = {"ts": time, "agent": "planner", "tenant": "t", "host": "h", "release": f"v{turn % 3}"}
        chats[turn % 2].turn()
    records = [*provider.records, provider.records[-1], provider.records[-1]]
    assert [added(save(tmp_path, "plain", records[:size])) for size in (3, 9, 10, 10)] == [3, 6, 1, 0]
    assert diagnosis("captures") == diagnosis("log.jsonl")


def test_the_process_survives(tmp_path):
    added(save(tmp_path, "plain", [RECORDS[0] | {"host": "h", "process": 7}]))
    assert replay.why().calls[0].worker == "h/7"


def test_a_reply_that_came_later_completes_its_call(tmp_path):
    first, *_ = FORMATS["trace"](RECORDS)
    assert [added(save(tmp_path, "trace", [record])) for record in (first | {"response": None}, first)] == [1, 1]
    assert [call.verdict for call in replay.why().calls] == ["cold"]


def test_captures_keep_their_ids(tmp_path):
    run("import", save(tmp_path, "plain", RECORDS), env={"REPLAY_DIR": "other"})
    assert [added("other"), added("other"), added("log.jsonl")] == [3, 0, 0]
    assert [call.uid for call in read(tmp_path / "captures").calls] == [call.uid for call in replay.why("other").calls]


def test_secrets_are_masked(tmp_path):
    key = "sk-ant-api03-" + "aB3x" * 20
    chat = Claude()
    chat.system += f" Use {key}."
    chat.fields = {"headers": {"x-api-key": "a-gateway-password"}}
    added(chat.turns(1).save())
    stored = "".join(file.read_text() for file in tmp_path.glob("captures/*/*.jsonl"))
    assert "[redacted:" in stored
    assert key not in stored
    assert "a-gateway-password" not in stored


def test_a_folder_warns_of_unknown_files_and_a_named_one_is_refused(tmp_path):
    (tmp_path / "logs").mkdir()
    save(tmp_path / "logs", "plain", RECORDS)
    (tmp_path / "logs" / "notes.json").write_text('{"a": 1}')
    assert "notes.json: no known format" in run("import", "logs").stderr
    assert "in no format that replay reads" in run("import", "logs/notes.json", status=2).stderr


def test_a_bundle_is_not_passed_over_in_silence(tmp_path):
    run("export", save(tmp_path, "plain", RECORDS), "-o", "bundle.jsonl")
    assert "a bundle is not imported" in run("import", "bundle.jsonl", status=2).stderr


def test_progress_shows_on_a_terminal(tmp_path):
    ours, theirs = pty.openpty()
    command = [*REPLAY, "import", save(tmp_path, "plain", RECORDS)]
    subprocess.run(command, stderr=theirs, stdout=subprocess.DEVNULL, check=True, timeout=120)
    shown = os.read(ours, 65536)
    os.close(ours)
    os.close(theirs)
    assert b"33%" in shown


def test_equal_calls_of_two_tenants_are_two(tmp_path):
    assert [added(save(tmp_path, "plain", [RECORDS[0] | {"tenant": name}])) for name in ("acme", "globex")] == [1, 1]
