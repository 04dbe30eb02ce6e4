"""What a capture takes on disk, and when its writer starts a new file."""

import json
import random
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from replay.store import bases, folder, writer
from replay.store.patches import difference, patched
from tests.support import day
from tests.support.conversations import Claude, Provider, prose
from tests.support.stored import Writer, read_back

HOUR, DAY = 3600, 86_400


def size_of(path):
    return sum(file.stat().st_size for file in Path(path).rglob("*.jsonl"))


def request(system, question="Hello", tool="Looks it up."):
    tools, messages = [{"name": "search", "description": tool}], [{"role": "user", "content": question}]
    return json.dumps({"tools": tools, "system": system, "messages": messages}, ensure_ascii=False).encode()


@pytest.mark.parametrize("pause", [(5, 60), (300, 600)], ids=["few open", "more open than remembered"])
def test_a_day_takes_less_than_15_percent_of_its_log(monkeypatch, pause):
    monkeypatch.setattr(writer, "SESSIONS_REMEMBERED", 16)
    calls = list(day.day(1800, seconds=600, pause=pause))
    day.write_capture(Path("captures"), calls)
    assert len(list(Path("captures").rglob("*.jsonl"))) == day.WORKERS
    assert size_of("captures") < 0.15 * sum(len(day.plain_line(call)) for call in calls)
    assert sorted(read_back("captures")) == sorted(call.request for call in calls)


def head(seed):
    return day.text(random.Random(seed), 20_000)


ALIKE = head(0)
CLOCKS = {
    "at the start": lambda now, _: request(f"It is {now}.{ALIKE}"),
    "in the middle": lambda now, _: request(f"{ALIKE[:10_000]}{now}{ALIKE[10_000:]}"),
    "at both ends": lambda now, _: request(f"{ALIKE[:70]}{now}{ALIKE}{now * 7}{ALIKE[:80]}"),
    "in five places": lambda now, _: request(f"é{now}→".join(ALIKE[at : at + 3000] for at in range(0, 18_000, 3000))),
    "in a tool": lambda now, _: request("Be kind.", tool=f"As of {now}: {ALIKE}"),
    "in each of six agents": lambda now, turn: request(f"It is {now}.{head(turn % 6)}"),
    "in agents that share most": lambda now, turn: request(f"{now}{ALIKE[:3000]}{head(turn % 3 + 1)[:2500]}{ALIKE}"),
}


@pytest.mark.parametrize("where", CLOCKS)
def test_a_clock_is_stored_as_a_difference(where):
    chance, stored = random.Random(0), Writer()
    bodies = [CLOCKS[where](chance.randrange(10 ** chance.randint(3, 9)), turn) for turn in range(200)]
    for turn, body in enumerate(bodies):
        stored.call(body, f"chat-{turn}")
        if turn == 149:
            settled = stored.size()
    assert (stored.size() - settled) / 50 < 700
    assert read_back("captures") == bodies


def test_a_difference_is_taken_after_masking():
    stored, secrets = Writer(), [f"sk-ant-api03-{'Dummy0Key' * 9}{number}abcAA" for number in range(4)]
    for secret in secrets:
        stored.call(request(f"Use {secret} here. {ALIKE}"))
    assert stored.size() < 3 * len(ALIKE)
    assert b"Dummy0Key" not in stored.files()[0].read_bytes()
    assert len({re.search(rb"\[redacted:.*?\]", body)[0] for body in read_back("captures")}) == 4


@given(st.lists(st.tuples(st.integers(0, 3000), st.integers(0, 200), st.text("aé→😀 ", max_size=40)), max_size=6))
def test_a_difference_gives_the_piece_back(edits):
    base = text = prose(1000, 0).replace("a", "é").replace("e", "è") * 3
    for at, cut, new in edits:
        text = text[:at] + new + text[at + cut :]
    assert patched(base.encode(), difference(base.encode(), text.encode())) == text.encode()


def test_the_texts_to_compare_with_are_bounded(monkeypatch):
    monkeypatch.setattr(bases, "MOST_BYTES", 50_000)
    kept = bases.Bases()
    for number in range(5):
        kept.keep(number, head(number).encode())
    assert [kept.patch(9, f"1{head(number)}".encode()[1:-1]) is not None for number in range(5)] == [0, 0, 0, 1, 1]


def interleaved(sessions, turns):
    provider = Provider()
    chats = [Claude(provider, f"chat-{number}", seed=f"{number}-", system_size=500) for number in range(sessions)]
    for _ in range(turns):
        for chat in chats:
            chat.turn(pause=0)
    return provider.records


def test_long_sessions_take_no_more_when_they_interleave():
    records = interleaved(70, 12)
    apart = Writer("apart").copy(sorted(records, key=lambda record: record["session"]))
    assert Writer().copy(records).size() < 1.02 * apart.size()


def test_open_sessions_that_outgrow_a_file_pay_little_for_rotation(monkeypatch):
    records = interleaved(4, 60)
    whole = Writer("whole").copy(records)
    monkeypatch.setattr(folder, "FULL_BYTES", 30_000)
    rotated = Writer().copy(records)
    assert (len(whole.files()), len(rotated.files()) > 2) == (1, True)
    assert rotated.size() < 2.2 * whole.size()
    assert sorted(body for file in rotated.files() for body in read_back(file)) == sorted(read_back("whole"))


def test_a_file_is_named_after_its_first_call_and_lasts_an_hour():
    stored = Writer()
    for number, after in enumerate([0, HOUR, HOUR + 1, DAY]):
        stored.call(request("", prose(2000, number)), started=day.START + after)
    assert [f"{file.parent.name}/{file.name[:16]}" for file in stored.files()] == [
        "2026-11-02/20261102T000000Z",
        "2026-11-02/20261102T010001Z",
        "2026-11-03/20261103T000000Z",
    ]


def test_a_quiet_writer_keeps_a_file_for_up_to_a_day():
    stored = Writer()
    for hour in range(0, 40, 2):
        stored.call(request(ALIKE), started=day.START + hour * HOUR)
    assert [file.name[:11] for file in stored.files()] == ["20261102T00", "20261102T02", "20261103T04"]


def test_a_reply_goes_to_the_file_of_its_request():
    stored = Writer()
    slow = stored.begin(request("slow"))
    stored.call(request("quick"), started=1e9 + 2 * HOUR)
    stored.folder.finish(slow, folder.Outcome(200), b'{"id":"late"}')
    assert [file.read_bytes().count(b"\n") for file in stored.files()] == [3, 3]
    assert b"late" in stored.files()[0].read_bytes()
