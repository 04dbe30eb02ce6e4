"""Records in a program's own log, and the sessions of rotated files."""

import gzip
import json
from pathlib import Path

import pytest

import replay
from replay.ingest.follow import Follower
from replay.ingest.targets import read
from tests.support.commands import run, run_json
from tests.support.foreign_logs import FORMATS, edited_chat, lines

RECORDS = edited_chat()
UNNAMED = [lines([{"request": each["request"], "response": each["response"]}]) for each in RECORDS]
LOGGERS = {
    "none": "{}".format,
    "logging": "2027-01-02 10:00:00,123 INFO app.llm: {}".format,
    "compose": "web-1  | INFO:root:{}".format,
    "journald": "Jan 02 10:00:00 host app[12]: {}".format,
    "colour and context": '\x1b[32m[info]\x1b[0m {{main}} {{"user": 7}} {} took=3ms\x1b[0m'.format,
    "structlog": lambda text: f"event='call' record={text!r} level='info'",
    "logfmt": lambda text: f"level=info msg={json.dumps(text)} pid=1",
    "docker's file": lambda text: json.dumps({"log": f"INFO {text}\n", "stream": "stdout"}),
}
OTHER_LINES = ["Started", 'GET /health {"ok": true}', '{"level": "info"}', "config {'a': 1}", 'bad {"a": ', "[1, 2]"]


def saved(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    return Path(name)


@pytest.mark.parametrize("name", ["plain", "litellm", "trace"])
@pytest.mark.parametrize("logger", LOGGERS)
def test_records_among_other_lines(logger, name):
    texts = OTHER_LINES * 10
    for record in FORMATS[name](RECORDS):
        texts = [*texts, json.dumps(record), *OTHER_LINES]
    found = replay.why(saved("app.log", "\n".join(map(LOGGERS[logger], texts))))
    assert [(call.line, call.verdict) for call in found.calls] == [(61, "cold"), (68, "hit"), (75, "miss")]
    assert found.warnings == ["78 other lines of the log passed over"]


@pytest.mark.parametrize("logger", LOGGERS)
def test_a_cut_record_is_still_warned_of(logger):
    first, second, third = map(json.dumps, RECORDS)
    texts = ["Started", first[:5000], second, third[:5000], third[30:]]
    intake = read(saved("app.log", "".join(f"{LOGGERS[logger](text)}\n" for text in texts)))
    assert ([call.line for call in intake.calls], intake.other_lines) == ([3], 1)
    assert [problem.line for problem in intake.problems] == [2, 4, 5]


def test_records_that_two_threads_wrote_on_one_line():
    first, second, third = map(json.dumps, RECORDS)
    intake = read(saved("app.log", f"{first}\n{second}{third}\n{third}{third[:500]}\n"))
    assert ([call.line for call in intake.calls], [each.line for each in intake.problems]) == ([1, 2, 2, 3], [3])


def test_the_first_record_may_come_very_late():
    intake = read(saved("app.log", "2027-01-02 10:00:00 INFO all is well\n" * 120_000 + lines(RECORDS)))
    assert (len(intake.calls), intake.other_lines, intake.problems) == (3, 120_000, [])


def test_a_followed_log_may_have_no_record_yet():
    follower = Follower(path := saved("app.log", "Started\n"))
    assert "no known format so far" in follower.poll().problems[0].cause
    with path.open("a") as file:
        file.write(f"INFO {lines(RECORDS[:1])}")
    assert [call.line for call in follower.poll().calls] == [2]


@pytest.mark.parametrize(
    "names",
    [
        ("app.jsonl.10", "app.jsonl.2.gz", "app.jsonl"),
        ("app.jsonl.2026-12-31", "app.jsonl.2027-01-02", "app.jsonl"),
        ("app.log-20261231.gz", "app.log-20270102", "app.log"),
    ],
)
def test_rotated_files_are_one_session_oldest_first(names):
    for name, text in reversed(list(zip(names, UNNAMED, strict=True))):
        path = saved(f"logs/{name}", text)
        if name.endswith(".gz"):
            path.write_bytes(gzip.compress(text.encode()))
    run("import", "logs")
    for target in ("logs", "app"):
        calls = replay.why(target).calls
        assert [(call.id, call.verdict) for call in calls] == [("app:1", "cold"), ("app:2", "hit"), ("app:3", "miss")]
    assert [Path(call.source).name for call in Follower(Path("logs")).poll().calls] == list(names)


def test_a_rotation_while_following_repeats_nothing():
    path = saved("logs/app.jsonl", UNNAMED[0])
    follower = Follower(path.parent)
    follower.poll()
    saved(path, UNNAMED[0] + UNNAMED[1]).rename("logs/app.jsonl.1")
    saved(path, UNNAMED[2])
    assert [call.request.value() for call in follower.poll().calls] == [each["request"] for each in RECORDS[1:]]
    assert (follower.gone, follower.deleted) == (set(), set())


def test_files_of_one_name_in_different_folders_are_different_sessions():
    for name in ("eu/app.jsonl", "us/app.jsonl", "us/worker.jsonl"):
        saved(f"logs/{name}", UNNAMED[0])
    sessions = ["eu/app", "us/app", "worker"]
    assert [call.session for call in replay.why("logs").calls] == sessions
    assert list(run_json("import", "logs")["sessions"]) == sessions
    assert sorted(call.session for call in Follower(Path("logs")).poll().calls) == sessions
    assert [call.id for call in replay.why("us/app:1", within="logs").calls] == ["us/app:1"]


def test_files_that_were_not_read_are_counted():
    for name, text in {"app.jsonl": UNNAMED[0], "app.txt": "", "notes.json": "{}", ".gitignore": "*"}.items():
        saved(f"logs/{name}", text)
    assert "2 files were not read: app.txt and notes.json" in run("check", "logs").stderr
