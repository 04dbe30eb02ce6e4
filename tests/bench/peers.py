"""Runs in the peers' environment: records a plain log with each peer's own recorder, and prints the time per call."""

import json
import sys
import time
from pathlib import Path
from types import SimpleNamespace


def calls(log):
    with open(log, "rb") as lines:
        yield from map(json.loads, lines)


def with_tokenbill(log, folder):
    from tokenbill.instrument import Recorder

    recorders, spent, count, reply = {}, 0.0, 0, None
    for record in calls(log):
        if (name := record.get("process") or record["session"]) not in recorders:
            options = {"format": "trace@2", "content": "fingerprint", "key_file": folder / "key", "queue_size": 10**6}
            recorder = Recorder(folder / f"tokenbill-{name}.jsonl", **options)
            messages = SimpleNamespace(create=lambda **_: reply)  # noqa: B023 (the latest reply is meant)
            recorders[name] = (recorder, recorder.wrap(SimpleNamespace(messages=messages)))
        reply = json.loads(json.dumps(record["response"]), object_hook=lambda fields: SimpleNamespace(**fields))
        start = time.perf_counter()
        recorders[name][1].messages.create(**record["request"])
        spent, count = spent + time.perf_counter() - start, count + 1
    for recorder, _ in recorders.values():
        recorder.close()
    return spent / count


def with_promptcachelint(log, folder):
    import httpx2
    from promptcachelint.recorder import JsonlSink, Recorder
    from promptcachelint.transport import wrap_transport

    recorder, spent, count, record = Recorder(), 0.0, 0, None
    recorder.add_sink(JsonlSink(folder / "promptcachelint.jsonl"))
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, json=record["response"]))
    clients = {1: httpx2.Client(transport=wrap_transport(transport, recorder)), -1: httpx2.Client(transport=transport)}
    for record in calls(log):
        body, count = json.dumps(record["request"]).encode(), count + 1
        for sign, client in clients.items():
            start = time.perf_counter()
            client.post(record["url"], content=body, headers={"content-type": "application/json"})
            spent += sign * (time.perf_counter() - start)
    return spent / count


if __name__ == "__main__":
    peer, log, folder = sys.argv[1:]
    print(globals()[f"with_{peer}"](log, Path(folder)))
