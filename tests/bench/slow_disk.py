"""What a slow disk costs the application: the longest call, and the longest freeze of its event loop."""

import asyncio
import os
import tempfile
import time
from pathlib import Path
from unittest import mock

import httpx2

import replay
from replay.ingest import targets
from tests.bench import logs
from tests.bench.tools import row

_CALLS, _MODEL_S = 20, 0.05


async def _concurrent_calls(body, reply):
    async def answer(_):
        await asyncio.sleep(_MODEL_S)
        return httpx2.Response(200, content=reply)

    async def call(number):
        with replay.session(number):
            await client.post(logs.URL, content=body)

    client, began, freeze = httpx2.AsyncClient(transport=httpx2.MockTransport(answer)), time.perf_counter(), 0
    calls = asyncio.gather(*map(call, range(_CALLS)))
    while not calls.done():
        before = time.perf_counter()
        await asyncio.sleep(0.001)
        freeze = max(freeze, time.perf_counter() - before)
    return time.perf_counter() - began, freeze


def slow_disk():
    _, _, body, reply = next(logs.session(0, tools=3, system_size=5000))
    write = os.write
    took, freeze = asyncio.run(_concurrent_calls(body, reply))
    row(f"{_CALLS} calls at once, not recorded", f"{took:.3f} s, the loop froze for {freeze * 1000:.0f} ms")
    for delay in (0, 0.005, 0.1, 1):

        def slow_write(descriptor, data, delay=delay):
            time.sleep(delay)
            return write(descriptor, data)

        with tempfile.TemporaryDirectory() as folder, mock.patch("os.write", slow_write):
            with replay.capture(folder):
                took, freeze = asyncio.run(_concurrent_calls(body, reply))
            kept = len(targets.read(Path(folder)).calls)
        row(f"  {delay * 1000:.0f} ms a write", f"{took:.3f} s, the loop froze for {freeze * 1000:.0f} ms, {kept} kept")
        time.sleep(1.1)  # Each case starts from a disk that is taken for healthy.
