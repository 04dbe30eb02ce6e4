"""Following files: backlogs, rotation, large folders and traces."""

import gzip
import json
import os
import sys
from pathlib import Path

import pytest

from replay.ingest.changes import Changes
from replay.ingest.follow import Follower
from replay.ingest.targets import log_files, read
from tests.support import day
from tests.support.spans import batch, span
from tests.test_files_packed import as_csv
from tests.test_traces import CHAT, HELLO, save

CALLS = list(day.day(300, seconds=600, head_size=600))
LINES = list(map(day.plain_line, CALLS))
STARTS = [call.started for call in CALLS]


def portions(follower):
    found = [follower.poll().calls]
    while follower.unread_bytes:
        found.append(follower.poll().calls)
    return found


def starts(found):
    return [start for calls in found for start in sorted(call.started for call in calls)]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("log.jsonl", b"".join(LINES)),
        ("log.jsonl.gz", gzip.compress(b"".join(LINES), 1)),
        ("log.csv", as_csv(map(json.loads, LINES))),
    ],
    ids=["plain", "gz", "csv"],
)
def test_a_backlog_in_one_file_comes_in_portions(name, data):
    Path(name).write_bytes(data)
    found = portions(Follower(Path(name), portion=40))
    assert [len(calls) for calls in found] == [40] * 7 + [20]
    assert starts(found) == STARTS


@pytest.mark.parametrize("is_large", [False, True])
def test_files_that_were_written_side_by_side_come_in_order_of_time(is_large, monkeypatch):
    if is_large:
        monkeypatch.setattr("replay.ingest.follow._BACKLOG_BYTES", 0)
    day.write_capture(Path("day"), CALLS[150:])
    day.write_capture(Path("day"), CALLS[:150])
    found = portions(Follower(Path("day"), portion=20))
    assert starts(found) == STARTS
    assert max(map(len, found)) <= 60


def test_the_index_of_shared_text_starts_afresh_and_no_request_changes(monkeypatch):
    monkeypatch.setattr("replay.ingest.follow._CALLS_SHARING", 50)
    day.write_plain("day.jsonl", CALLS)
    day.write_capture(Path("day"), CALLS)
    for path in map(Path, ("day.jsonl", "day")):
        calls = [call for calls in portions(Follower(path, portion=20)) for call in calls]
        assert sorted(call.request.raw() for call in calls) == sorted(call.request.raw() for call in read(path).calls)
        assert len({id(call.request.frame) for call in calls}) > 1 or path.is_dir()


@pytest.mark.parametrize("size_kept", [0, 2**30], ids=["keeps its place", "is read again"])
def test_an_idle_file_that_grows_gives_only_what_is_new(size_kept, monkeypatch):
    monkeypatch.setattr("replay.ingest.followed_file._SMALL_BYTES", size_kept)
    day.write_plain("log.jsonl", CALLS[:100])
    os.utime("log.jsonl", (0, 0))
    follower = Follower(Path("log.jsonl"), portion=40)
    assert starts(portions(follower)) == STARTS[:100]
    day.write_plain("log.jsonl", CALLS[100:])
    assert starts(portions(follower)) == STARTS[100:]


@pytest.mark.parametrize("is_renamed", [True, False])
def test_a_log_that_is_rotated_in_the_middle_of_a_backlog_loses_and_repeats_nothing(is_renamed):
    Path("logs").mkdir()
    day.write_plain(log := Path("logs/app.jsonl"), CALLS[:200])
    follower = Follower(Path("logs"), portion=40)
    first = follower.poll().calls
    if is_renamed:
        log.rename("logs/app.jsonl.1")
    else:
        Path("logs/app.jsonl.1.gz").write_bytes(gzip.compress(log.read_bytes(), 1))
    log.write_bytes(b"".join(LINES[200:]))
    assert starts([first, *portions(follower)]) == STARTS


def test_a_backlog_without_times_comes_file_by_file():
    Path("logs").mkdir()
    for name, lines in (("app.jsonl", LINES[100:200]), ("app.jsonl.1", LINES[:100])):
        Path("logs", name).write_bytes(b"".join(line.replace(b'"ts"', b'"no"') for line in lines))
    calls = [call for calls in portions(Follower(Path("logs"), portion=40)) for call in calls]
    assert [call.request.raw() for call in calls] == [call.request for call in CALLS[:200]]


def test_a_file_that_is_deleted_unread_draws_a_warning():
    day.write_plain("log.jsonl", CALLS)
    follower = Follower(Path("log.jsonl"), portion=40)
    follower.poll()
    os.remove("log.jsonl")
    unread = sum(map(len, LINES[40:]))
    assert follower.poll().warnings() == [f"log.jsonl: it was deleted or cut with {unread:,} bytes unread"]
    assert (follower.gone, follower.unread_bytes) == ({"log.jsonl"}, 0)


def old_folder(sessions):
    for number in range(sessions):
        (folder := Path("captures", f"s{number}")).mkdir(parents=True)
        (folder / "a.jsonl").write_text("\n")
        for path in (folder / "a.jsonl", folder):
            os.utime(path, (number, number))
    os.utime("captures", (0, 0))
    return Path("captures")


def test_it_finds_the_files_that_a_command_reads():
    folder = old_folder(3)
    for name in ("samples/a.jsonl", ".cache/a.jsonl", "s1/samples/a.jsonl", "b.jsonl.1", "b.jsonl", "notes.txt"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()
    assert list(Changes(folder).look()) == list(map(str, log_files(folder)))


@pytest.mark.parametrize(("platform", "looks"), [(sys.platform, 1 if sys.platform == "linux" else 14), ("other", 14)])
def test_a_look_at_a_large_folder_checks_few_files_and_still_finds_every_change(platform, looks, monkeypatch):
    changes, checked, stat = Changes(old_folder(1000)), [], os.stat
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        assert [len(changes.look()) for _ in range(2)] == [1000, 0]
        patch.setattr(os, "stat", lambda path: checked.append(path) or stat(path))
        assert changes.look() == {}
    assert len(checked) <= 251
    Path("captures/s1/a.jsonl").write_text("\n\n")
    Path("captures/s2/b.jsonl").write_text("\n")
    Path("captures/s3/a.jsonl").unlink()
    found = {path: stamp and stamp.size for _ in range(looks) for path, stamp in changes.look().items()}
    assert found == {"captures/s1/a.jsonl": 2, "captures/s2/b.jsonl": 1, "captures/s3/a.jsonl": None}


@pytest.mark.parametrize(
    ("portion", "polls_between", "expected"),
    [(None, 0, ("shop", False)), (100, 3, ("shop", False)), (100, 20, ("a", True))],
)
def test_a_call_whose_spans_lie_in_two_files_comes_once(portion, polls_between, expected):
    told = CHAT | {"gen_ai.response.id": "reply", "gen_ai.usage.input_tokens": 3000}
    save(batch(span("sdk", told, parent="call"), scope="com.anthropic.sdk.python"), name="traces/a.jsonl")
    follower = Follower(Path("traces"), portion=portion)
    calls = [call for _ in range(polls_between) for call in follower.poll().calls]
    save(batch(span("call", told | HELLO | {"session.id": "shop"})), name="traces/b.jsonl")
    calls += (call for _ in range(20) for call in follower.poll().calls)
    assert [(call.session, call.lacks_request) for call in calls] == [expected]


def test_old_spans_are_forgotten(monkeypatch):
    monkeypatch.setattr("replay.ingest.traces.following._SPANS_KEPT", 10)
    told = CHAT | HELLO | {"gen_ai.usage.input_tokens": 3000}
    lines = [batch(span("call", told, trace=f"t{number}", started=day.START + 60 * number)) for number in range(20)]
    save(*lines, name="traces/a.jsonl")
    follower = Follower(Path("traces"), portion=100)
    assert sum(len(follower.poll().calls) for _ in range(12)) == 20
    save(*lines, name="traces/b.jsonl")
    follower.poll()
    assert sum(len(follower.poll().calls) for _ in range(12)) == 15
