"""`replay run --replies --exit-code`, by itself and under a real `git bisect run`."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.commands import PROJECT, run
from tests.support.conversations import prose
from tests.support.proxying import loopback_variables
from tests.support.server import Answer, message

AGENT = """\
import datetime, json, os, urllib.error, urllib.request
history = []
for turn in range({turns}):
    history.append({{"role": "user", "content": f"Question {{turn}}"}})
    request = {{"model": "claude-sonnet-4-6", "max_tokens": 9, "system": {clock}{system!r}, "messages": history}}
    request |= {marker}
    try:
        reply = urllib.request.urlopen(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", json.dumps(request).encode())
    except urllib.error.HTTPError:
        break
    history.append({{"role": "assistant", "content": json.load(reply)["content"]}})
{end}
"""
CLOCK, CRASH = 'f"It is {datetime.datetime.now():%H:%M:%S}. " + ', "raise SystemExit(1)"


def write_agent(turns=3, clock="", marker=None, end=""):
    marker = {"cache_control": {"type": "ephemeral"}} if marker is None else marker
    source = AGENT.format(turns=turns, clock=clock, system=prose(9000, "policy"), marker=marker, end=end)
    Path("agent.py").write_text(source)


@pytest.fixture
def rerun(server):
    """Records a healthy agent. All reruns go into the folder that they take their replies from."""
    variables = loopback_variables(server.url)
    server.answers += [Answer(message(write=2400)), *[Answer(message(read=2400, write=20))] * 2]
    write_agent()
    run("run", "--", sys.executable, "agent.py", env=variables)

    def again(status, program=(sys.executable, "agent.py"), **changes):
        write_agent(**changes)
        return run("run", "--replies", "captures", "--exit-code", "--", *program, env=variables, status=status).stderr

    yield again
    assert len(server.received) == 3


def test_each_rerun_is_judged_by_itself(rerun):
    alert = r"critical\[changed-request\]: .* missed the cache because the request changed \(volatile-value\)"
    assert re.search(alert, rerun(1, clock=CLOCK))
    assert rerun(0).endswith("replay: no alerts.\n")
    unmarked = rerun(1, marker={})
    assert "critical[never-cached]: 2 calls repeated a prefix that is never cached (no-breakpoint)" in unmarked
    assert "volatile-value" not in unmarked
    Path("pyproject.toml").write_text('[tool.replay]\naccept = ["volatile-value"]\n')
    rerun(0, clock=CLOCK)


def test_what_cannot_be_judged_neither_passes_nor_alerts(rerun):
    assert "the program exited with 1" in rerun(2, end=CRASH)
    assert "the program exited with 1" in rerun(2, clock=CLOCK, end=CRASH)
    assert "cannot run ./gone" in rerun(2, program=["./gone"])
    assert "no calls to judge" in rerun(2, turns=0)
    assert "used only 1 of 3 recorded replies" in rerun(2, turns=1, clock=CLOCK)
    assert "1 call failed or had no recorded reply" in rerun(2, turns=4)


def test_an_alert_stands_though_replies_are_left(rerun):
    rerun(1, turns=2, clock=CLOCK)


def test_a_stopped_rerun_cannot_be_judged(server):
    use = {"type": "tool_use", "id": "toolu_1", "name": "log_in", "input": {"key": "sk-ant-api03-" + "aB3x" * 24}}
    server.answers += [Answer(message()), Answer(message() | {"content": [use]})]
    write_agent()
    program, variables = ("--", sys.executable, "agent.py"), loopback_variables(server.url)
    run("run", *program, env=variables)
    assert (
        "rerun stopped" in run("run", "--replies", "captures", "--exit-code", *program, env=variables, status=2).stderr
    )


def test_it_needs_replies():
    assert "--exit-code needs --replies" in run("run", "--exit-code", "--", "true", status=2).stderr


def test_the_recipe_in_the_docs_finds_the_commit_that_added_a_clock(server, tmp_path):
    environment = os.environ | loopback_variables(server.url) | {"GIT_CONFIG_NOSYSTEM": "1", "TMPDIR": str(tmp_path)}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def shell(script):
        done = subprocess.run(["sh", "-ec", script], env=environment, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, (done.stdout, done.stderr)
        return done

    shell("git init -q; git config user.name Ann; git config user.email ann@example.com")
    # Bisect starts in the middle, where the commits cannot be judged.
    history = [{}, {}, {"turns": 0}, {"end": CRASH}, {"end": CRASH}, {}, {"clock": CLOCK}, {"clock": CLOCK}]
    commits = []
    for changes in history:
        write_agent(**changes)
        commits.append(
            shell("git add agent.py; git commit -q --allow-empty -m Work; git rev-parse HEAD").stdout.strip()
        )
    shell(f"git tag v1.0 {commits[0]}")
    [recipe] = re.findall(r"```sh\n([^`]*git bisect run[^`]*)```", (PROJECT / "docs/prevent.md").read_text())
    done = shell(recipe)
    assert re.search(rf"{commits[6]} is the first '?bad'? commit", done.stdout)
    assert "cannot be judged" in done.stderr
    assert len(server.received) == 3
