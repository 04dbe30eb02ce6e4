"""The FastAPI service of docs/record.md, with several workers and one folder."""

import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import httpx

import replay
from tests.support.commands import PROJECT, run
from tests.support.hooked import on_disk, recorded
from tests.support.server import Answer, message


def test_workers_share_sessions_through_one_folder(server):
    manual = (PROJECT / "docs" / "record.md").read_text()
    Path("service.py").write_text(re.search(r"(?s)```python\n(# service\.py\n.*?)```", manual)[1])
    server.respond = lambda request: Answer(message(f"This is the answer to question number {len(server.received)}."))
    settings = {"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_KEY": "dummy", "REPLAY_DIR": "volume"}
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url, fd = f"http://127.0.0.1:{listener.getsockname()[1]}", listener.fileno()
        command = [sys.executable, "-m", "uvicorn", "service:app", "--fd", str(fd), "--workers", "2"]
        command += ["--timeout-worker-healthcheck", "60", "--no-access-log"]
        with subprocess.Popen(command, env=os.environ | settings, pass_fds=[fd]) as service:
            try:
                histories = converse_until_both_workers_served_a_thread(url)
            finally:
                service.terminate()
    for thread, history in histories.items():
        calls = replay.why(thread, within="volume").calls
        assert [call.parent for call in calls[1:]] == [call.id for call in calls[:-1]]
        assert len(calls) == len(history) / 2
    assert {call.envelope.tenant for call in recorded("volume")} == {"north"}
    assert "example.com" not in on_disk("volume")
    assert run("check", "volume", "--accept", "below-minimum").stdout.startswith("No alerts")


def converse_until_both_workers_served_a_thread(url):
    histories = {"tents": [], "stoves": []}
    for turn in range(500):
        for thread, history in histories.items():
            history.append({"role": "user", "content": f"Question {turn} on {thread}, from ada@example.com"})
            reply = httpx.post(f"{url}/north/threads/{thread}", json=history, timeout=120).raise_for_status()
            history.append({"role": "assistant", "content": reply.json()})
        if sum(b'"session":"tents"' in file.read_bytes() for file in Path("volume").rglob("*.jsonl")) == 2:
            return histories
    raise AssertionError("one worker served every request")
