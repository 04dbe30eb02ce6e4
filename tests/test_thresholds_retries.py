"""Each rule that puts calls in order and folds failed attempts into them, with a case on either side of it."""

import contextlib
from pathlib import Path

import httpx
import pytest

import replay
from tests.support.hooked import URL, ask, question
from tests.support.links import Desk, calls
from tests.support.server import message

OVERLOADED = {"status": 529, "response": {"error": {"message": "Overloaded"}}}
STAINLESS, AWS = {"x-stainless-retry-count": "1"}, {"amz-sdk-request": "attempt=2; max=3"}


def attempts_after_a_failure(wait=2, **differences):
    desk = Desk()
    record = (ann := desk.customer()).says("hi", "OK")
    desk.records = [record | OVERLOADED, record | {"ts": record["ts"] + wait} | differences]
    return [call.attempts for call in calls(ann)]


@pytest.mark.parametrize(
    ("headers", "wait", "attempts"),
    [({}, 120, [2]), ({}, 121, [1, 1]), (STAINLESS, 1800, [2]), (STAINLESS, 1801, [1, 1]), (AWS, 1800, [2])],
)
def test_a_retry_comes_within_two_minutes_or_thirty_if_the_sdk_says_that_it_is_one(headers, wait, attempts):
    """Later, it is somebody trying again. But an SDK may first wait out a timeout of ten minutes."""
    assert attempts_after_a_failure(wait, headers=headers) == attempts


@pytest.mark.parametrize(
    "differences", [{"url": "http://127.0.0.1:9/v1/messages"}, {"request": question()}], ids=["host", "request"]
)
def test_a_fallback_to_another_host_or_another_request_is_no_retry(differences):
    assert attempts_after_a_failure(**differences) == [1, 1]


@pytest.mark.parametrize(("failures", "attempts"), [(64, 2), (65, 1)])
def test_the_last_64_failures_of_a_session_wait_for_their_retries(failures, attempts):
    desk = Desk()
    records = [(ann := desk.customer("Help.")).says(f"Order {number}", "OK", pause=1) for number in range(failures)]
    desk.records = [*(record | OVERLOADED for record in records), records[0] | {"ts": desk.now + 1}]
    assert calls(ann)[-1].attempts == attempts


class BrokenStream(httpx.SyncByteStream):
    def __iter__(self):
        yield b'event: ping\ndata: {"type": "ping"}\n\n'
        raise httpx.ReadError("connection reset")


@pytest.mark.parametrize(("headers", "attempts"), [({}, [1, 1]), (STAINLESS, [2])])
def test_a_stream_that_broke_was_billed_so_it_stays_a_call_unless_the_sdk_retried_it(headers, attempts):
    broken = httpx.Response(200, headers={"content-type": "text/event-stream"}, stream=BrokenStream())
    replies = iter([broken, httpx.Response(200, json=message())])
    client = httpx.Client(transport=httpx.MockTransport(lambda _: next(replies)))
    with replay.capture():
        with contextlib.suppress(httpx.ReadError), client.stream("POST", URL, json=question()) as reply:
            reply.read()
        client.post(URL, json=question(), headers=headers)
    assert [call.attempts for call in replay.why().calls] == attempts


def test_a_call_with_no_time_stays_behind_the_one_before_it():
    ann = Desk().customer()
    for words in ("hi", "yes", "thanks"):
        ann.says(words, "OK")
    del ann.records[1]["ts"]
    assert [call.line for call in calls(ann)] == [1, 2, 3]


def test_of_two_copies_of_a_call_the_one_with_the_reply_is_kept():
    """A folder may be copied while a call is in flight, and again later."""
    with replay.capture():
        ask()
    (file,) = Path("captures").rglob("*.jsonl")
    lines = file.read_bytes().splitlines(keepends=True)
    file.with_name("copy.jsonl").write_bytes(b"".join(lines))
    file.with_name("0-early-copy.jsonl").write_bytes(b"".join(lines[:-1]))
    assert [call.latency_ms is None for call in replay.why().calls] == [False]
