"""Some sessions of a capture file are read without the lines of the others."""

import random
from pathlib import Path

import pytest

from replay.ingest import targets
from replay.ingest.intake import FileIntake, Intake
from replay.ingest.readers.capture import CaptureReader
from replay.store import skipped_lines
from tests.support import day
from tests.support.commands import PROJECT
from tests.support.conversations import Claude, Gpt
from tests.support.stored import Writer, two_providers

FIXTURES = PROJECT / "tests" / "fixtures"


def opened(path):
    file = FileIntake(path, Intake())
    file.skips_lines = True
    reader, lines = CaptureReader(file), path.read_bytes().splitlines(keepends=True)
    reader.feed(1, lines[0])
    return reader, lines


def read_in_part(path, *batches):
    reader, lines = opened(path)
    for sessions in batches:
        for number, line in enumerate(lines, 1):
            if (glance := reader.glance(line)) and glance[0] in sessions:
                reader.feed(number, line)
    reader.finish()
    assert reader.file.intake.problems == []
    return facts(reader.file.intake.calls)


def facts(calls, sessions=None):
    return {
        call.uid: (call.session, call.started, call.envelope, call.origin, call.request.raw(), call.reply.raw())
        for call in calls
        if sessions is None or call.session in sessions
    }


def busy_file():
    """Short and long sessions that share heads and a greeting, some with a clock and some with many tools."""
    chance, providers = random.Random(0), two_providers()
    chats = [kind(providers[kind], f"chat-{n}", f"{n}-") for n, kind in enumerate([Claude, Gpt] * 6)]
    for chat in chats:
        chat.messages.insert(0, chat.user("Hello! " * 50))
        chat.tools += [chat.tool(f"tool_{number}") for number in range(chance.choice([0, 20]))]
    for _ in range(120):
        chat = chance.choice(chats)
        if chat in chats[::3]:
            chat.system = f"{chat.provider.now}{chat.system[10:]}"
        chat.turn()
    [file] = Writer().copy(chat.provider.records).files()
    return file, [chat.session for chat in chats]


def test_each_session_reads_as_it_does_in_the_whole():
    file, sessions = busy_file()
    whole = targets.read(file).calls
    for session in sessions:
        assert read_in_part(file, {session}) == facts(whole, {session}) != {}
    assert read_in_part(file, sessions[8:], sessions[4:8], sessions[:4]) == facts(whole)


def test_a_damaged_line_that_was_skipped_is_made_up_for_in_silence():
    file, sessions = busy_file()
    whole, lines = targets.read(file).calls, file.read_bytes().splitlines(keepends=True)
    file.write_bytes(b"".join([lines[0], lines[1].replace(b"parcel", b"pencil", 1), *lines[2:]]))
    for session in set(sessions) - {whole[0].session}:
        assert read_in_part(file, {session}) == facts(whole, {session})


def test_a_request_that_stands_for_a_lost_header_is_no_call_of_other_sessions():
    file, sessions = busy_file()
    whole = targets.read(file).calls
    file.write_bytes(file.read_bytes().partition(b"\n")[2])
    for session in (*sessions[:2], whole[0].session):
        assert read_in_part(file, {session}) == facts(whole, {session})


def test_few_lines_of_other_sessions_are_needed(monkeypatch):
    calls = [call._replace(worker=0) for call in day.day(900, seconds=600)]
    day.write_capture(Path("captures"), calls)
    [file] = Path("captures").rglob("*.jsonl")
    sessions, fetched, holding = {call.session for call in calls[600:700]}, [], skipped_lines.SkippedLines.holding
    monkeypatch.setattr(skipped_lines.SkippedLines, "holding", lambda *given: fetched.append(1) or holding(*given))
    assert read_in_part(file, sessions) == facts(targets.read(file).calls, sessions)
    assert len(fetched) <= 2 * len(day.AGENTS)


@pytest.mark.parametrize("name", ["capture-format-1.jsonl", "capture-format-2.jsonl"])
def test_a_glance_tells_the_session_and_the_start(name):
    reader, lines = opened(FIXTURES / name)
    calls, glances = targets.read(FIXTURES / name).calls, list(map(reader.glance, lines))
    assert glances[0] is None
    assert sorted(glances[1:], key=str) == sorted(
        [(call.session, started) for call in calls for started in (call.started, None)], key=str
    )


@pytest.mark.parametrize("session", ['a"b\\', "名前", "\ud83d", "two\nlines"])
def test_a_glance_at_any_name_and_at_any_damage(session):
    stored = Writer()
    stored.call(b"{}", session, started=None)
    reader, lines = opened(stored.files()[0])
    assert [reader.glance(line) for line in lines[1:]] == [(session, None)] * 2
    for bit in range(8 * 90):
        damaged = bytearray(lines[1])
        damaged[bit // 8] ^= 1 << bit % 8
        reader.glance(bytes(damaged))
