"""`replay prune`."""

import os
import pty
import shutil
import subprocess
import time
from pathlib import Path

import pytest

import replay
from replay.rerun.demo import SESSION, record_demo
from replay.store.pruning import remove, stored_in
from tests.support.commands import PROJECT, REPLAY, SAMPLES, run, run_json
from tests.support.hooked import ask, recorded

CAPTURES = Path("captures")
FORMAT_1 = PROJECT / "tests" / "fixtures" / "capture-format-1.jsonl"


def record(name, *ages_in_days):
    """One file for each age, as if from as many workers."""
    for days in ages_in_days:
        before = set(CAPTURES.rglob("*.jsonl"))
        with replay.capture(), replay.session(name):
            ask("x " * 5000)
        [file] = set(CAPTURES.rglob("*.jsonl")) - before
        os.utime(file, (time.time() - days * 86_400,) * 2)
    return file


def left():
    return sorted(call.session for call in recorded())


def record_in_format_1(name, *ages_in_days):
    (CAPTURES / name).mkdir(parents=True, exist_ok=True)
    for days in ages_in_days:
        file = CAPTURES / name / f"{days:016x}.jsonl"
        file.write_text(FORMAT_1.read_text().replace('"frozen"', f'"{name}"', 1))
        os.utime(file, (time.time() - days * 86_400,) * 2)
    return file


def test_a_file_goes_by_when_it_was_last_written():
    old = record("old", 30, 9)
    record("resumed", 20, 1)
    done = run("prune", "--older-than", "7d", "--yes")
    assert done.stdout.splitlines()[3].startswith(f"{old.relative_to(CAPTURES)} ")
    assert "Deleted 3 files" in done.stderr
    assert left() == ["resumed"]
    run("prune", "--max-size", "0", "--yes")
    assert os.listdir(CAPTURES) == [".gitignore"]


def test_in_format_1_a_session_goes_by_its_latest_call_and_as_a_whole():
    record_in_format_1("old", 30, 9)
    record_in_format_1("resumed", 30, 1)
    done = run("prune", "--older-than", "7d", "--yes")
    assert done.stdout.splitlines()[1].startswith("old/* ")
    assert "Deleted 2 files" in done.stderr
    assert [path.parent.name for path in CAPTURES.rglob("*.jsonl")] == ["resumed", "resumed"]
    assert os.listdir(CAPTURES) == ["resumed"]


def test_json_names_the_sessions_that_are_gone_and_counts_the_others():
    with replay.capture():
        for name in ("ended", "resumed"):
            with replay.session(name):
                ask()
    [file] = CAPTURES.rglob("*.jsonl")
    os.utime(file, (1e9, 1e9))
    size, lines = file.stat().st_size, file.read_bytes().splitlines(keepends=True)
    old = record_in_format_1("old", 9).stat()
    record("resumed", 0)
    result = run_json("prune", "--older-than", "7d", "--yes")
    assert result["sessions"] == [
        {"session": "ended", "size_bytes": len(lines[1] + lines[2]), "written_unix_s": 1e9},
        {"session": "old", "size_bytes": old.st_size, "written_unix_s": old.st_mtime},
    ]
    assert (result["dry_run"], result["kept_sessions"], result["shortened_sessions"]) == (False, 1, 1)
    assert result["files"] == [
        {"path": str(file), "size_bytes": size, "written_unix_s": 1e9},
        {"path": "captures/old", "size_bytes": old.st_size, "written_unix_s": old.st_mtime},
    ]


def test_the_oldest_go_until_the_rest_fit():
    for days, name in enumerate("cab"):
        record(name, days)
    result = run_json("prune", "--max-size", "25 kB", "--yes")
    assert ([each["session"] for each in result["sessions"]], result["kept_sessions"]) == (["b"], 2)
    assert left() == ["a", "c"]


def test_nothing_goes_unless_somebody_agrees():
    file = record("old", 9)
    assert file.name in run("prune", "--older-than", "1d", "--dry-run", "--yes").stdout
    assert "--yes" in run("prune", "--older-than", "1d", status=2).stderr
    for answer, remaining in ((b"\n", 1), (b"y\n", 0)):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, answer)
        subprocess.run([*REPLAY, "prune", "--older-than", "1d"], stdin=terminal, check=True, timeout=120)
        os.close(keyboard)
        os.close(terminal)
        assert len(left()) == remaining


@pytest.mark.parametrize("make", [record, record_in_format_1])
def test_only_our_own_files_go(make):
    ours = make("chat", 9)
    shutil.copytree(ours.parent, "elsewhere/chat")
    shutil.copytree(SAMPLES, CAPTURES / "samples")
    shutil.copytree(ours.parent, CAPTURES / "saved-for-the-bug")
    shutil.copy(ours, CAPTURES / "samples")
    shutil.copy(ours, ours.with_name("bundle.jsonl"))
    ours.with_name(ours.name[:-22] + "a" * 16 + ".jsonl").write_text('{"request": {}}\n')
    ours.with_name(ours.name[:-22] + "b" * 16 + ".jsonl").symlink_to(Path("elsewhere/chat", ours.name).absolute())
    ours.with_name(ours.name[:-22] + "c" * 16 + ".jsonl").mkdir()
    linked = record_in_format_1("linked", 9).parent
    linked.rename("elsewhere/moved")
    linked.symlink_to(Path("elsewhere/moved").absolute())
    before = set(Path().rglob("*"))
    run("prune", "--max-size", "0", "--yes")
    assert before - set(Path().rglob("*")) == {ours}


def test_what_was_written_to_since_it_was_listed_stays():
    record_in_format_1("old", 9)
    with replay.capture(), replay.session("chat"):
        ask()
        listed = stored_in(CAPTURES)
        ask()
    record_in_format_1("old", 0)
    assert list(map(remove, listed)) == [False, False]
    assert len(list(CAPTURES.rglob("*.jsonl"))) == 3


def test_a_demo_replaces_only_the_earlier_demos():
    record_in_format_1(SESSION, 9)
    record("chat", 9)
    for _ in range(2):
        record_demo(CAPTURES)
    assert left() == ["chat"] + [SESSION] * 6


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ([], "--older-than"),
        (["--max-size", "500"], "with a unit"),
        (["--older-than", "7"], "such as 15m"),
        (["nowhere", "--older-than", "7d"], "no capture folder at nowhere"),
    ],
)
def test_what_is_unclear_deletes_nothing(options, complaint):
    record("chat", 9)
    assert complaint in run("prune", "--yes", *options, status=2).stderr
    assert left() == ["chat"]
