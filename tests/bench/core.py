"""The hook, the store and `why`, beside the peers."""

import json
import shutil
import subprocess
import tempfile
import time
from functools import cache
from pathlib import Path

import httpx2

import replay
from tests.bench import logs
from tests.bench.tools import REPLAY, WORK, made, peer_environment, row, sessions, size_of, the_pass, timed


@cache
def peer_recording(peer, log):
    """The peer's program, the files that its recorder wrote, and the seconds that it added to a call."""
    programs = peer_environment("peers", "promptcachelint[httpx2]", "tokenbill")
    folder = WORK / f"{peer}-{log.stem}"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    script = Path(__file__).with_name("peers.py")
    added = float(subprocess.check_output([programs / "python", "-P", script, peer, log, folder]))
    return programs / peer, sorted(folder.glob("*.jsonl")), added


def hook_cost(calls, **options):
    """Mean seconds that the hook adds to a call, and that one `json.loads` of its body takes."""
    added = parsing = count = 0
    reply = b""
    client = httpx2.Client(transport=httpx2.MockTransport(lambda _: httpx2.Response(200, content=reply)))
    headers = {"x-api-key": "dummy-key-for-the-benchmark", "anthropic-version": "2026-10-21"}
    bare_send = httpx2.Client.send
    with tempfile.TemporaryDirectory() as folder, replay.capture(folder, **options):
        for name, _, body, reply in calls:  # noqa: B007 (the transport reads `reply`)
            request = client.build_request("POST", logs.URL, content=body, headers=headers)
            with replay.session(name):
                times = [time.perf_counter()]
                for step in (bare_send, httpx2.Client.send, lambda *_, body=body: json.loads(body)):
                    step(client, request)
                    times.append(time.perf_counter())
            added += (times[2] - times[1]) - (times[1] - times[0])
            parsing, count = parsing + times[3] - times[2], count + 1
    return added / count, parsing / count


def hook():
    cases = {
        "healthy session": logs.session(0),
        "clock in the system prompt": logs.session(0, habit="clock"),
        "first message rewritten": logs.session(0, habit="first message"),
        "10 KB requests, 3 turns a session": sessions(200, turns=3, tools=3, system_size=5000),
        "20 MB of images in each request": logs.session(0, turns=10, image_size=20 * 2**20),
    }
    for name, calls in cases.items():
        added, parsing = hook_cost(calls)
        row(name, f"{added * 1000:.2f} ms, {added / parsing:.2f} x json.loads; {3600 / added / 1e6:.1f} M calls/hour")
    for option, value in {"mask": True, "on_change": id, "hashes_only": True}.items():
        row(f"healthy session, with {option}", f"{hook_cost(logs.session(0), **{option: value})[0] * 1000:.2f} ms")
    log = made("one.jsonl", sessions(1))
    for peer in ("tokenbill", "promptcachelint"):
        row(f"{peer}, healthy session", f"{peer_recording(peer, log)[2] * 1000:.2f} ms")


def store():
    log = made("one.jsonl", sessions(1))
    row("plain log", f"{size_of(log) / 1e6:.0f} MB")
    row("our store, with all text", f"{size_of(made('one', sessions(1))) / size_of(log):.2%}")
    for peer in ("tokenbill", "promptcachelint"):
        row(peer, f"{sum(map(size_of, peer_recording(peer, log)[1])) / size_of(log):.2%}")


def why():
    for name, count in (("one", 1), ("ten", 10)):
        log, capture = made(f"{name}.jsonl", sessions(count)), made(name, sessions(count))
        unit = the_pass(log)

        def tell(what, timing, unit=unit):
            row(what, f"{timing.seconds / unit:.2f} of the pass ({timing.seconds:.2f} s, {timing.megabytes:.0f} MB)")

        row(f"the pass, {name} session{'s' * (count > 1)}", f"{unit:.2f} s")
        forget_prices = lambda: shutil.rmtree(WORK / "cache", ignore_errors=True)  # noqa: E731
        tell("  from the store, first run after installing", timed(REPLAY, "why", capture, before=forget_prices))
        tell("  from the store", timed(REPLAY, "why", capture))
        for habit in ("clock", "first message"):
            broken = made(f"{name}-{habit.replace(' ', '-')}", sessions(count, habit=habit))
            tell(f"  from the store, every call misses ({habit})", timed(REPLAY, "why", broken))
        tell("  from the plain log", timed(REPLAY, "why", log))
        program, files, _ = peer_recording("tokenbill", log)
        ledger = WORK / "tokenbill.db"
        own_home = {"runs": 1, "env": {"HOME": str(WORK)}}
        ledger.unlink(missing_ok=True)
        tell("  tokenbill ingest, from its store", timed(program, "ingest", "--db", ledger, *files, **own_home))
        tell("  tokenbill findings, after that", timed(program, "findings", "--db", ledger, **own_home))
        if count == 1:
            program, files, _ = peer_recording("promptcachelint", log)
            tell("  promptcachelint report, from its store", timed(program, "report", *files, runs=1))
