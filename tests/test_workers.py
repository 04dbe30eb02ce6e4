"""A day that is large by the real limits, through the command line: on one core, on all, and on a Dask cluster."""

import json
import os
import pty
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support import day
from tests.support.commands import PROJECT, REPLAY, SAMPLES, run

CALLS = 7500
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it chooses cores, and reads /proc")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("day")
    day.write_capture(path / "captures", day.day(CALLS, seconds=3600, head_size=6000))
    Path(path, "pyproject.toml").write_text('[tool.replay.prices."claude*"]\ninput = 7\nread = 1\n')
    return path


@pytest.fixture(autouse=True)
def _in_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)


@pytest.fixture(scope="module")
def on_one_core(folder):
    def one_core():
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])

    return subprocess.check_output([*REPLAY, "why", "--json"], preexec_fn=one_core, cwd=folder, text=True)


@on_linux
def test_the_answer_is_the_same_on_any_number_of_cores(on_one_core):
    done = run("why", "--json")
    assert (done.stdout, done.stderr) == (on_one_core, "")
    document = json.loads(on_one_core)
    assert (len(document["calls"]), document["findings"][0]["code"]) == (CALLS, "volatile-value")
    starts = [call["started_unix_s"] for call in document["calls"]]
    assert starts == sorted(starts)


@on_linux
def test_a_cluster_gives_the_same_answer_with_our_settings_and_paths(on_one_core, tmp_path, monkeypatch):
    from distributed import LocalCluster

    with monkeypatch.context() as elsewhere:
        elsewhere.chdir(tmp_path)
        cluster = LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, local_directory=str(tmp_path)
        )
    with cluster:
        done = run("why", "--json", "--cluster", cluster.scheduler_address)
        assert (done.stdout, done.stderr) == (on_one_core, "")
        assert cluster.scheduler.n_tasks >= 2
        document = SAMPLES.parents[1] / "tests" / "fixtures" / "bundle-format-1.jsonl"
        assert "the cluster is not used" in run("why", document, "--cluster", cluster.scheduler_address).stderr


IN_THE_TUI = """
import asyncio, sys
from replay.survey.workers import Workers
from replay.tui.app import ReplayApp
from replay.tui.source import Source
from tests.support.tui import Driver

async def export():
    app = ReplayApp(Source("captures", None, Workers(is_own_program=True)))
    async with app.run_test(size=(160, 48)) as pilot:
        await Driver(app, pilot).press("0", "0", "e")
        app.screen.dismiss(sys.argv[1])
        await Driver(app, pilot).settle()

asyncio.run(export())
"""


def test_workers_can_start_while_the_tui_is_up_as_for_a_post_mortem(tmp_path):
    report = tmp_path / "report.md"
    subprocess.run(
        [sys.executable, "-c", IN_THE_TUI, report], check=True, env=os.environ | {"PYTHONPATH": str(PROJECT)}
    )
    assert f"on {CALLS:,} calls" in report.read_text()
    assert "replay whatif --fix volatile-value" in report.read_text()


def test_a_cluster_address_that_makes_no_sense_is_an_error():
    told = run("ls", "--cluster", "carrier-pigeon://127.0.0.1", status=2).stderr
    assert told.startswith("error: cannot use the Dask cluster at carrier-pigeon://127.0.0.1")


def test_without_dask_the_error_names_the_extra(tmp_path):
    Path(tmp_path, "distributed.py").write_text("raise ImportError")
    told = run("why", "--cluster", "tcp://127.0.0.1:1", status=2, env={"PYTHONPATH": str(tmp_path)}).stderr
    assert "pip install 'cache-replay[dask]'" in told


def test_progress_shows_on_a_terminal_and_is_wiped():
    ours, theirs = pty.openpty()
    program = "from replay.cli import main, terminal; terminal._PATIENCE_S = 0; main.main()"
    process = subprocess.Popen([sys.executable, "-c", program, "why"], stdout=subprocess.PIPE, stderr=theirs)
    os.close(theirs)
    shown = b""
    with suppress(OSError):
        while chunk := os.read(ours, 4096):
            shown += chunk
    os.close(ours)
    assert b"volatile-value" in process.communicate()[0]
    assert b"\rDiagnosing..." in shown and b"100%" in shown and shown.endswith(b"   \r") and b"\n" not in shown


@on_linux
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_the_command(number):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("one core starts no worker")
    process = subprocess.Popen([*REPLAY, "why"], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    while not Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text():
        assert process.poll() is None
        time.sleep(0.01)
    time.sleep(0.1)
    process.send_signal(number)
    _, told = process.communicate(timeout=60)  # A worker would keep the pipes open.
    assert b"Traceback" not in told and process.returncode in (130, -signal.SIGKILL)


@on_linux
def test_ctrl_c_ends_it_however_often_it_is_pressed():
    process = subprocess.Popen([*REPLAY, "why"], stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True)
    while len(os.sched_getaffinity(0)) > 1 and not Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text():
        assert process.poll() is None
        time.sleep(0.01)
    for _ in range(2):
        time.sleep(0.2)
        os.killpg(process.pid, signal.SIGINT)
    _, told = process.communicate(timeout=60)
    assert b"Traceback" not in told and process.returncode in (130, -signal.SIGINT)
