"""Calls for the hook to record, and what it recorded."""

import json
from pathlib import Path

import httpx

import replay
from replay.ingest import targets
from replay.ingest.ordering import in_order
from replay.store.layout import is_whole
from tests.support.server import message

URL = "http://127.0.0.1:9/v1/messages"
MOCK = httpx.MockTransport(lambda request: httpx.Response(200, json=message()))
_client = httpx.Client(transport=MOCK)


def question(text="Hello?"):
    return {"model": "claude-sonnet-4-6", "max_tokens": 9, "messages": [{"role": "user", "content": text}]}


def ask(text="Hello?"):
    """One call that needs no server."""
    assert _client.post(URL, json=question(text)).json() == message()


def recorded(folder="captures", *, damaged=False, lost=0):
    """`lost` calls could not be written."""
    intake = targets.read(Path(folder))
    gaps = [problem.cause for problem in intake.problems if "could not be recorded" in problem.cause]
    assert sum(int(gap.split()[0]) for gap in gaps) == lost
    assert damaged or len(intake.problems) == len(gaps)
    assert all(is_whole(call.request) for call in intake.calls)
    return in_order(intake.calls)


def asked(call):
    return json.loads(call.request.raw())["messages"][-1]["content"]


def on_disk(folder="captures"):
    """Every name and every byte."""
    paths = list(Path(folder).rglob("*"))
    return "".join([*map(str, paths), *(path.read_text() for path in paths if path.is_file())])


def send(*records):
    """Makes the calls of a plain log, and answers them as it says."""
    replies = iter(records)
    client = httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(200, json=next(replies)["response"])))
    for record in records:
        with replay.session(record["session"], tenant=record.get("tenant")):
            client.post("http://127.0.0.1:9" + httpx.URL(record["url"]).path, json=record["request"])


def changes(chat, **options):
    told = []
    with replay.capture(on_change=told.append, **options):
        send(*chat.provider.records)
    return told
