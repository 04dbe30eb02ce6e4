"""A slow or hung disk holds up no call. The tests stop the disk outright, so that none of them measures time."""

import asyncio
import errno
import signal
import subprocess
import threading
from pathlib import Path

import httpx
import pytest

import replay
from replay.ingest import targets
from replay.store import capture_files, disk
from replay.store.disk import NAP_S
from tests.support.hooked import MOCK, URL, ask, asked, question, recorded
from tests.test_faults import answered, program, warnings


class StoppedDisk:
    """Every write waits until `resume`. `writes` has the number of lines in each that then went through."""

    def __init__(self, monkeypatch):
        self.running, self.writes, self.error = threading.Event(), [], None
        append = capture_files._append

        def held(path, size, data):
            assert self.running.wait(60)
            if self.error:
                raise self.error
            self.writes.append(data.count(b"\n"))
            append(path, size, data)

        monkeypatch.setattr(capture_files, "_append", held)

    def resume(self):
        self.running.set()
        disk.background.flush()


@pytest.fixture
def stopped(monkeypatch):
    monkeypatch.setattr(disk, "NAP_S", NAP_S)
    stopped = StoppedDisk(monkeypatch)
    on_sigterm = signal.getsignal(signal.SIGTERM)
    yield stopped
    stopped.resume()
    signal.signal(signal.SIGTERM, on_sigterm)


@pytest.fixture
def naps(monkeypatch):
    """The lines handed to the disk, each of which counts how long its caller waited."""
    lines, append = [], disk.background.append
    monkeypatch.setattr(disk.background, "append", lambda *given: lines.append(append(*given)) or lines[-1])
    return lambda: sum(line.naps for line in lines)


def test_calls_return_while_the_disk_hangs_and_are_written_once_it_resumes(stopped, naps):
    with replay.capture(), replay.session("chat"):
        for number in range(50):
            ask(str(number))
        assert stopped.writes == []
        stopped.resume()
    assert answered() == list(map(str, range(50)))
    assert len(stopped.writes) <= 2
    assert naps() <= disk.NAPS_PER_CALL < 0.05 / disk.NAP_S


async def test_an_event_loops_calls_share_one_short_wait(stopped, naps):
    async def call(client, number):
        with replay.session(number):
            await client.post(URL, json=question(str(number)))

    with replay.capture():
        async with httpx.AsyncClient(transport=MOCK) as client:
            await asyncio.gather(*(call(client, number) for number in range(100)))
        stopped.resume()
    assert (len(answered()), naps() <= disk.NAPS_PER_CALL) == (100, True)


def test_the_backlog_is_bounded_and_recording_resumes(stopped, monkeypatch, caplog):
    monkeypatch.setattr(disk, "MAX_BACKLOG_BYTES", 200_000)
    with replay.capture(), replay.session("chat"):
        for number in range(100):
            ask(f"{number} " * 5000)
        assert disk.background._backlog < 220_000
        stopped.resume()
        ask("after")
    calls = targets.read(Path("captures")).calls
    *early, last = answered(lost=101 - sum(call.reply is not None for call in calls))
    assert (last, early[0][:2], len(early) < 20) == ("after", "0 ", True)
    assert ["too slow" in warning for warning in warnings(caplog)] == [True]


def test_a_write_that_fails_after_its_call_returned_is_reported(stopped, caplog):
    with replay.capture():
        ask("lost")
        stopped.error = OSError(errno.EIO, "Input/output error")
        stopped.resume()
        stopped.error = None
        ask("after")
    assert (answered(lost=1), len(warnings(caplog))) == (["after"], 1)


SLOW = """
import time
disk.NAP_S = {nap}
write = os.write
os.write = lambda descriptor, data: (time.sleep({seconds}), write(descriptor, data))[1]
"""


def test_a_program_and_its_workers_finish_their_writes_before_they_exit():
    source = """
import multiprocessing
worker = multiprocessing.get_context("fork").Process(target=ask, args=("worker",))
ask("parent")
worker.start()
worker.join()
ask("last")
"""
    with program(SLOW.format(nap=NAP_S, seconds=0.2) + source) as process:
        assert process.wait(120) == 0
    assert answered() == ["parent", "worker", "last"]


def test_sigterm_waits_for_the_queue_and_still_ends_the_program():
    with program(
        SLOW.format(nap=NAP_S, seconds=0.2) + "ask('kept')\nos.kill(os.getpid(), 15)\ntime.sleep(60)"
    ) as process:
        assert process.wait(120) == -signal.SIGTERM
    assert answered() == ["kept"]


def test_a_hung_disk_does_not_keep_the_program_from_exiting():
    source = "disk._HUNG_S = 0.2\nask()"
    with program(SLOW.format(nap=NAP_S, seconds=3600) + source, stderr=subprocess.PIPE) as process:
        complaints = process.communicate(timeout=120)[1]
    assert (process.returncode, "the disk does not answer" in complaints) == (0, True)


def test_a_stream_that_has_begun_leaves_its_request_after_kill_9():
    source = """
client = httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(200, content=iter([b"data: "]))))
with client.stream("POST", URL, json=question("begun")):
    os.kill(os.getpid(), 9)
"""
    with program(SLOW.format(nap=1, seconds=0.2) + source) as process:
        assert process.wait(120) == -signal.SIGKILL
    assert [(asked(call), call.reply) for call in recorded()] == [("begun", None)]


def test_on_a_healthy_disk_a_call_that_has_returned_survives_kill_9():
    source = """
for number in range(30):
    with replay.session(number % 7):
        ask(str(number))
os.kill(os.getpid(), 9)
"""
    with program(source) as process:
        assert process.wait(120) == -signal.SIGKILL
    assert [asked(call) for call in recorded() if call.reply] == list(map(str, range(30)))
