"""`replay prune`."""

import os
import pty
import shutil
import subprocess
import time
from pathlib import Path

import pytest

import replay
from replay.store.pruning import remove, stored_sessions
from tests.support.commands import REPLAY, SAMPLES, run, run_json
from tests.support.hooked import ask, recorded

CAPTURES = Path("captures")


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


def test_a_session_goes_by_its_latest_call_and_as_a_whole():
    record("old", 30, 9)
    record("resumed", 30, 1)
    done = run("prune", "--older-than", "7d", "--yes")
    assert done.stdout.splitlines()[1].startswith("old ")
    assert "Deleted 1 session" in done.stderr
    assert left() == ["resumed", "resumed"]
    assert sorted(os.listdir(CAPTURES)) == [".gitignore", "resumed"]


def test_the_oldest_go_until_the_rest_fit():
    for days, name in enumerate("cab"):
        record(name, days)
    result = run_json("prune", "--max-size", "25 kB", "--yes")
    assert ([each["session"] for each in result["sessions"]], result["kept_sessions"]) == (["b"], 2)
    assert left() == ["a", "c"]


def test_nothing_goes_unless_somebody_agrees():
    record("old\x1b[2J", 9)
    assert "old␛[2J" in run("prune", "--older-than", "1d", "--dry-run", "--yes").stdout
    assert "--yes" in run("prune", "--older-than", "1d", status=2).stderr
    for answer, remaining in ((b"\n", 1), (b"y\n", 0)):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, answer)
        subprocess.run([*REPLAY, "prune", "--older-than", "1d"], stdin=terminal, check=True, timeout=120)
        os.close(keyboard)
        os.close(terminal)
        assert len(left()) == remaining


def test_only_our_own_files_go():
    ours = record("chat", 9)
    shutil.copytree(ours.parent, "elsewhere/chat")
    shutil.copytree(ours.parent, "elsewhere/linked")
    shutil.copytree(SAMPLES, CAPTURES / "samples")
    shutil.copytree(ours.parent, CAPTURES / "saved-for-the-bug")
    shutil.copy(ours, CAPTURES / "samples")
    shutil.copy(ours, ours.with_name("bundle.jsonl"))
    ours.with_name("a" * 16 + ".jsonl").write_text('{"request": {}}\n')
    ours.with_name("b" * 16 + ".jsonl").symlink_to(Path("elsewhere/chat", ours.name).absolute())
    linked = record("linked", 9).parent
    linked.rename("elsewhere/moved")
    linked.symlink_to(Path("elsewhere/moved").absolute())
    before = set(Path().rglob("*"))
    run("prune", "--max-size", "0", "--yes")
    assert before - set(Path().rglob("*")) == {ours}


def test_a_session_that_went_on_since_it_was_listed_stays():
    record("chat", 9)
    [listed] = stored_sessions(CAPTURES)
    record("chat", 0)
    assert not remove(listed)
    assert left() == ["chat", "chat"]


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
