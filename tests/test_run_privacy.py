"""What one process of a run asks to keep off the disk stays off it, whoever records the call."""

import json
import shlex
import sys
from pathlib import Path

import pytest

import replay
from replay.record.privacy import Privacy
from replay.record.run.shared_privacy import SharedPrivacy
from tests.support.commands import REPLAY
from tests.support.hooked import on_disk
from tests.support.node import node
from tests.support.proxying import REQUEST, python, recorded, run_program, script
from tests.support.server import message

PRIVATE = REQUEST | {"system": "The order ORD-998877 of ada@example.com, in customer file CF-554433, is late."}
CHILD = f"""
import os, httpx2
def ask():
    httpx2.post(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", json={PRIVATE}).raise_for_status()
if __name__ == "__main__":
    ask()
"""
CURL = f"curl -fsS -o /dev/null -d {shlex.quote(json.dumps(PRIVATE))} $ANTHROPIC_BASE_URL/v1/messages"
PARENT_SETUP = """
import multiprocessing, os, subprocess, sys
import replay, child
PYTHON, CHILD = sys.executable, os.path.abspath("child.py")
OWN = {name: os.environ[name] for name in ("ANTHROPIC_BASE_URL", "HOME")}
def run(*command, **options):
    subprocess.run(command, check=True, **options)
def in_process(method):
    process = multiprocessing.get_context(method).Process(target=child.ask)
    process.start()
    process.join()
"""
ONE_CALL_EACH = [
    "run(PYTHON, CHILD)",
    "run(PYTHON, CHILD, env=OWN)",
    "run(PYTHON, CHILD, cwd='elsewhere')",
    "os.system(f'{PYTHON} {CHILD}')",
    "os.waitpid(os.posix_spawn(PYTHON, [PYTHON, CHILD], OWN), 0)",
    *(f"in_process({method!r})" for method in ("fork", "spawn", "forkserver")),
    "run(PYTHON, '-c', f'import subprocess; subprocess.run({[PYTHON, CHILD]}, env={OWN})')",
    "run(PYTHON, '-c', 'import replay, child; replay.capture(); child.ask()', env=OWN)",
    "run(PYTHON, '-c', 'import replay, child; replay.capture(mask=[\"other\"]); child.ask()')",
    "run(PYTHON, '-I', CHILD)",
    f"run('sh', '-c', {CURL!r})",
    "run('node', 'program.mjs')",
    f"import requests; requests.post(OWN['ANTHROPIC_BASE_URL'] + '/v1/messages', json={PRIVATE})",
    "capture.stop(); child.ask()",
    "os.execve(PYTHON, [PYTHON, CHILD], OWN)",
]


@pytest.fixture(autouse=True)
def _child_script():
    script(CHILD, "child.py")


def parent(options, *steps):
    body = "".join(f"    {step}\n" for step in (f"capture = replay.capture({options})", *steps))
    return python(f"{PARENT_SETUP}\nif __name__ == '__main__':\n{body}")


@pytest.mark.parametrize(
    ("options", "rerun"), [("hashes_only=True", False), *(("mask=['ORD-.+?7']", r) for r in (0, 1))]
)
def test_every_descendant_inherits_the_privacy(server, options, rerun):
    script("[tool.replay]\nmask = ['CF-[0-9]+']", "pyproject.toml")
    script("[tool.replay]\nmask = []", "elsewhere/pyproject.toml")
    node(f"""
        import Anthropic from "@anthropic-ai/sdk";
        await new Anthropic({{ apiKey: "dummy" }}).messages.create({json.dumps(PRIVATE)});
    """)
    # However the calls fall into sessions, each finds a reply.
    entries = [{"request": REQUEST, "response": message(), "session": f"s{n // 4}"} for n in range(80)]
    log = script("\n".join(map(json.dumps, entries)), "log.jsonl")
    run_program(server.url, *parent(options, *ONE_CALL_EACH), replies=rerun and log)
    assert len(recorded()) == len(ONE_CALL_EACH)
    assert len(server.received) == (0 if rerun else len(ONE_CALL_EACH))
    stored = on_disk()
    assert [word for word in ("ORD-998877", "ada@example.com", "CF-554433") if word in stored] == []
    assert ("is late" in stored) == options.startswith("mask")


def test_privacy_holds_when_the_programs_own_capture_is_switched_off(server):
    program = parent("hashes_only=True", "child.ask()", f"run('sh', '-c', {CURL!r})")
    run_program(server.url, *program, env={"REPLAY_CAPTURE": "0"})
    assert len(recorded()) == 2 and "is late" not in on_disk()


def test_a_run_inside_a_run_inherits_the_privacy(server):
    run_program(server.url, *parent("hashes_only=True", f"run(*{REPLAY}, 'run', 'sh', '-c', {CURL!r})"))
    assert len(recorded()) == 1 and "is late" not in on_disk()


def test_privacy_asked_in_the_middle_of_a_session_is_no_change_of_its_prompt(server):
    program = python("""
        import child, replay
        with replay.session("s"):
            child.ask()
            replay.capture(hashes_only=True)
            child.ask()
    """)
    done = run_program(server.url, *program)
    assert [b"is late" in call.request.raw() for call in recorded()] == [True, False]
    assert "no cache misses" in done.stderr and not replay.why().findings


def test_a_bad_pattern_fails_its_own_process_alone(server):
    bad = shlex.join([sys.executable, "-c", "import replay; replay.capture(mask=['('])"])
    done = run_program(server.url, "sh", "-c", f"{bad}; {CURL}")
    assert "not a regular expression" in done.stderr
    assert len(recorded()) == 1 and "ada@example.com" in on_disk()


def test_a_process_that_outlives_its_run_is_never_less_strict():
    Path("privacy").touch()
    SharedPrivacy("privacy").add(Privacy(masks=True, patterns=("ORD",)))
    started_in_time = SharedPrivacy("privacy")
    Path("privacy").unlink()
    assert started_in_time.strictest() == Privacy(masks=True, patterns=("ORD",))
    assert SharedPrivacy("privacy").strictest().hashes_only
