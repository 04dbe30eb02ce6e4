"""Whatever goes wrong, no call that returned is lost, and the program sees no error of ours."""

import asyncio
import errno
import gc
import os
import shutil
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

import replay
from replay.ingest.readers.base import NO_REPLY
from replay.masking import masker
from replay.record.recorder import ABANDONED, CLOSED_EARLY
from replay.store import capture_files, folder
from replay.store.pruning import remove, stored_in
from tests.support.commands import PROJECT
from tests.support.hooked import URL, ask, asked, question, recorded
from tests.support.server import Answer, message, message_events

PRELUDE = """
import os, replay, httpx
from replay.store import disk
from tests.support.hooked import *
disk.NAP_S = 1  # As in conftest.py.
replay.capture()
"""


def program(source, **options):
    environment = os.environ | {"PYTHONPATH": str(PROJECT)}
    return subprocess.Popen([sys.executable, "-c", PRELUDE + source], env=environment, text=True, **options)


def answered(**options):
    return [asked(call) for call in recorded(**options) if call.outcome.status == 200 and call.reply]


def warnings(caplog):
    return [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]


@pytest.fixture
def stalled(server):
    """The URL of a stream that stops after its first text, until the test ends."""
    over = threading.Event()

    def events():
        yield from message_events("Hel")[:3]
        over.wait(60)

    server.respond = lambda request: Answer(events())
    yield f"{server.url}/v1/messages"
    over.set()


def test_kill_9_in_mid_call(stalled):
    source = f"""
ask("first")
with httpx.stream("POST", {stalled!r}, json=question("second"), timeout=60) as response:
    print("streaming", flush=True)
    response.read()
"""
    with program(source, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGKILL)
    assert [(asked(call), call.outcome.error) for call in recorded()] == [("first", ""), ("second", NO_REPLY)]


def test_a_write_that_the_system_cuts_short_goes_to_a_new_file():
    source = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))
for number in range(12):
    ask(f"{number:02} " * 500)
"""
    with program(source, stderr=subprocess.DEVNULL) as process:
        pass
    assert process.returncode == 0
    assert [text[:2] for text in answered()] == [f"{number:02}" for number in range(12)]
    assert len(list(Path("captures").rglob("*.jsonl"))) > 2


@pytest.mark.parametrize(("function", "code"), [("write", errno.ENOSPC), ("open", errno.EROFS), ("open", errno.EACCES)])
def test_a_full_or_read_only_disk_warns_once_and_recording_resumes(caplog, monkeypatch, function, code):
    def refuse(*_):  # Permissions alone would not stop root.
        raise OSError(code, os.strerror(code))

    with replay.capture():
        ask("before")
        with monkeypatch.context() as patch:
            patch.setattr(os, function, refuse)
            ask("during")
            ask("during")
        ask("after")
    assert answered(lost=2) == ["before", "after"]
    assert [os.strerror(code) in warning for warning in warnings(caplog)] == [True]


def test_the_last_of_the_disk_is_left_to_the_program(caplog, monkeypatch):
    with replay.capture():
        with monkeypatch.context() as patch:
            patch.setattr(capture_files, "MIN_FREE_BYTES", 2**62)
            ask("during")
        ask("after")
    assert answered(lost=1) == ["after"]
    assert "of disk is free" in warnings(caplog)[0]


def test_a_folder_that_cannot_be_made(caplog):
    Path("captures").touch()
    with replay.capture():
        ask("during")
        Path("captures").unlink()
        ask("after")
    assert (answered(lost=1), len(warnings(caplog))) == (["after"], 1)


def test_a_folder_deleted_between_calls_and_in_mid_call(caplog):
    def delete(request):
        shutil.rmtree("captures")
        return httpx.Response(200, json=message())

    with replay.capture():
        ask("first")
        shutil.rmtree("captures")
        ask("second")
        assert answered() == ["second"]
        httpx.Client(transport=httpx.MockTransport(delete)).post(URL, json=question("third"))
    assert (answered(), warnings(caplog)) == (["third"], [])


def test_prune_during_writes():
    source = """
import select, sys
number = 0
while number < 300 or not select.select([sys.stdin], [], [], 0)[0]:
    with replay.session(f"user-{number % 5}"):
        ask(f"{number} " * 300)
    number += 1
for number in range(5):
    with replay.session(f"user-{number}"):
        ask("last")
"""
    Path("captures").mkdir()
    removed = 0
    with program(source, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        while removed < 200 and process.poll() is None:
            removed += sum(map(remove, stored_in(Path("captures"))))
        complaints = process.communicate("stop\n")[1]
    assert (process.returncode, complaints.splitlines()[1:]) == (0, [])
    assert answered().count("last") == 5
    assert len(answered()) == len(recorded())


def named_as_asked(count):
    calls = recorded()
    assert len({asked(call) for call in calls if call.reply}) == len(calls) == count
    assert all(asked(call).startswith(f"{call.session} {call.envelope.agent} ") for call in calls)
    return calls


@pytest.mark.parametrize("sessions", [1, 8])
def test_32_threads(sessions):
    together = threading.Barrier(32)

    def work(number):
        together.wait()
        with replay.session(f"s{number % sessions}", agent=f"a{number}"):
            for turn in range(10):
                ask(f"s{number % sessions} a{number} {turn}")

    with replay.capture(), ThreadPoolExecutor(32) as pool:
        list(pool.map(work, range(32)))
    named_as_asked(320)


async def test_200_tasks():
    async def slowly():
        for event in message_events("a", "b"):
            await asyncio.sleep(0)
            yield event

    client = httpx.AsyncClient(transport=httpx.MockTransport(lambda _: httpx.Response(200, content=slowly())))

    async def work(number):
        with replay.session(agent=f"a{number}"):
            async with client.stream("POST", URL, json=question(f"shared a{number} 0")) as response:
                await response.aread()

    with replay.capture(), replay.session("shared"):
        await asyncio.gather(*map(work, range(200)))
    assert {call.reply.value()["content"][0]["text"] for call in named_as_asked(200)} == {"ab"}


def test_workers_forked_while_a_thread_is_writing():
    source = """
import threading

def work(agent, turns):
    with replay.session("shared", agent=agent):
        for turn in range(turns):
            ask(f"shared {agent} {turn}")

work("parent", 1)
busy = threading.Thread(target=work, args=("busy", 200))
busy.start()
children = []
for number in range(4):
    if (child := os.fork()) == 0:
        work(f"child{number}", 10)
        os._exit(0)
    children.append(child)
busy.join()
assert [os.waitpid(child, 0)[1] for child in children] == [0] * 4
"""
    with program(source) as process:
        assert process.wait(120) == 0
    assert len({call.origin.process for call in named_as_asked(241)}) == 5


def partial_call():
    [call] = recorded()
    return call.outcome.error, call.reply.value()["content"][0]["text"]


def read_up_to_text(chunks):
    while b"Hel" not in next(chunks):
        pass


async def test_a_cancelled_stream(stalled):
    reading = asyncio.Event()

    async def read():
        async with httpx.AsyncClient() as client, client.stream("POST", stalled, json=question()) as response:
            async for line in response.aiter_lines():
                if "Hel" in line:
                    reading.set()

    with replay.capture():
        task = asyncio.create_task(read())
        await reading.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
    assert partial_call() == ("CancelledError", "Hel")


def test_a_stream_that_is_closed_early(stalled):
    with replay.capture(), httpx.stream("POST", stalled, json=question()) as response:
        chunks = response.iter_raw()
        read_up_to_text(chunks)
    assert partial_call() == (CLOSED_EARLY, "Hel")


def test_an_abandoned_stream(stalled):
    with replay.capture(), httpx.Client() as client:
        read_up_to_text(client.send(client.build_request("POST", stalled, json=question()), stream=True).iter_raw())
        gc.collect()
    assert partial_call() == (ABANDONED, "Hel")


def test_a_stream_that_is_still_open_at_exit(stalled):
    source = f"""
client = httpx.Client()
chunks = client.send(client.build_request("POST", {stalled!r}, json=question()), stream=True).iter_raw()
while b"Hel" not in next(chunks):
    pass
"""
    with program(source) as process:
        assert process.wait(120) == 0
    assert partial_call() == (ABANDONED, "Hel")


def test_a_stream_that_is_never_closed_is_recorded_at_its_last_event(server):
    server.answers.append(Answer(iter(message_events("Hel"))))
    with replay.capture(), httpx.stream("POST", f"{server.url}/v1/messages", json=question()) as response:
        chunks = response.iter_raw()
        while b"message_stop" not in next(chunks):
            pass
        assert partial_call() == ("", "Hel")


def test_a_broken_stream_raises_the_librarys_own_error(server):
    server.answers.append(Answer(iter([*message_events("Hel")[:3], None])))
    with (
        replay.capture(),
        pytest.raises(httpx.RemoteProtocolError),
        httpx.stream("POST", f"{server.url}/v1/messages", json=question()) as response,
    ):
        response.read()
    error, text = partial_call()
    assert (error.partition(":")[0], text) == ("RemoteProtocolError", "Hel")


def test_a_reply_that_cannot_be_decoded_still_reaches_the_program(server):
    server.answers.append(Answer(iter([b"not gzip"]), headers={"content-encoding": "gzip"}))
    with replay.capture(), httpx.stream("POST", f"{server.url}/v1/messages", json=question()) as response:
        assert b"".join(response.iter_raw()) == b"not gzip"
    assert "damaged" in recorded()[0].outcome.error


def test_many_sessions_take_flat_memory_and_no_descriptors(monkeypatch):
    monkeypatch.setattr(folder, "MOST_PIECES", 51)
    monkeypatch.setattr(masker, "_SHORT_TEXTS_REMEMBERED", 16)

    def held_after(sessions):
        for number in sessions:
            with replay.session(number):
                ask(f"{number:03} " * 200)
        gc.collect()
        snapshot = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, str(PROJECT / "replay" / "*"))])
        return sum(trace.size for trace in snapshot.traces), len(os.listdir("/dev/fd"))

    tracemalloc.start()
    try:
        with replay.capture():
            early, late = held_after(range(100)), held_after(range(100, 600))
    finally:
        tracemalloc.stop()
    assert late[0] - early[0] < 10_000
    assert late[1] <= early[1]
    assert len(answered()) == 600


def test_a_capture_that_is_truncated_goes_on_in_a_new_file(tmp_path):
    with replay.capture(), replay.session("s"):
        ask("first")
        next(tmp_path.glob("captures/*/*.jsonl")).write_bytes(b"")
        ask("second")
    assert answered() == ["second"]


async def test_tasks_that_share_one_session_object_keep_their_own_names():
    planner = replay.session(agent="planner")

    async def serve(name):
        with replay.session(name):
            with planner:
                await asyncio.sleep(0)
            ask(name)

    with replay.capture():
        await asyncio.gather(serve("alice"), serve("bob"))
    assert {call.session: (asked(call), call.envelope.agent) for call in recorded()} == {
        name: (name, "") for name in ("alice", "bob")
    }


def test_generators_that_overlap_leave_no_name_behind():
    def stream(name):
        with replay.session(name):
            yield

    streams = [stream("carol"), stream("dave")]
    for each in streams * 2:
        next(each, None)
    with replay.capture():
        ask("later")
    assert recorded()[0].session.startswith("process-")


def test_a_providers_error_in_mid_stream_is_not_blamed_on_the_program(server):
    import anthropic

    error = b'event: error\ndata: {"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}\n\n'
    server.answers.append(Answer(iter([*message_events("Hel")[:3], error, b": more\n\n"])))
    client = anthropic.Anthropic(base_url=server.url, api_key="dummy")
    with replay.capture(), pytest.raises(anthropic.APIStatusError):
        list(client.messages.create(model="m", max_tokens=9, messages=[], stream=True))
    assert replay.why().calls[0].error == "the provider sent an error: Overloaded"
