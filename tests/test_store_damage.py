"""A damaged capture draws a warning, and never brings a false cause."""

import errno
import json
import random
from codecs import BOM_UTF8
from contextlib import suppress

import pytest

import replay
from replay.ingest import targets
from replay.store import capture_files
from tests.support.commands import run
from tests.support.conversations import Claude, Gpt
from tests.support.stored import Writer, read_back, two_providers


def stored(chat):
    [file] = Writer().copy(chat.provider.records).files()
    return file


def damage(file, *numbers):
    lines = file.read_bytes().splitlines(keepends=True)
    for number in numbers:
        lines[number - 1] = lines[number - 1].replace(b'"type"', b'"tyqe"', 1)
    file.write_bytes(b"".join(lines))


def service():
    """Four sessions, which share their heads in pairs. One of them has a clock, and one an edit."""
    providers = two_providers()
    chats = [kind(providers[kind], f"chat-{n}", f"{n}-", 5000) for n, kind in enumerate([Claude, Gpt, Claude, Gpt])]
    for turn in range(4):
        chats[2].system = f"The time is 09:0{turn}:00.\n{chats[0].system}"
        chats[3].system += "Be brief." * (turn == 2)
        for chat in chats:
            chat.turn()
    return chats[0]


def judged(diagnosis):
    return {
        (call.session, call.started_unix_s): (call.verdict, {cause.code for cause in call.causes})
        for call in diagnosis.calls
    }


def test_a_flipped_bit_draws_a_warning_and_invents_nothing():
    file, chance = stored(service()), random.Random(0)
    data, truth = file.read_bytes(), judged(replay.why())
    ends = [at for at, byte in enumerate(data) if byte == ord("\n")]
    starts = [min(end + chance.randint(1, 150), ends[-1]) for end in ends]
    for at in [*range(0, ends[0], 3), *ends, *starts, *chance.sample(range(len(data)), 40)]:
        file.write_bytes(data[:at] + bytes([data[at] ^ 1 << chance.randrange(8)]) + data[at + 1 :])
        diagnosis = replay.why()
        assert diagnosis.warnings or judged(diagnosis) == truth, at
        assert len(diagnosis.calls) >= len(truth) - 2, at
        for call, (verdict, codes) in judged(diagnosis).items():
            assert verdict != "miss" or truth[call][0] == "miss", (at, call)
            assert codes <= truth[call][1] | {"unexplained", "not-visible"}, (at, call)


@pytest.mark.parametrize("bit", range(8))
def test_a_flip_in_the_last_line_end_or_in_the_format_loses_no_call(bit):
    file = stored(Claude().turns(2))
    data, bodies = file.read_bytes(), read_back(file)
    for at in (len(data) - 1, data.index(b'"format":') + 9):
        file.write_bytes(data[:at] + bytes([data[at] ^ 1 << bit]) + data[at + 1 :])
        calls = targets.read(file).calls
        assert [call.request.raw() for call in calls if call.reply] == bodies


@pytest.mark.parametrize(
    "edit",
    [
        lambda data: BOM_UTF8 + data.replace(b"\n", b"\r\n"),
        lambda data: b"\n" + data.replace(b"\n", b"\n\n \n"),
        lambda data: data.rstrip(),
        lambda data: data + b'{"sum":"0123456789abcdef","type":"request","session":"',
    ],
    ids=["BOM and CRLF", "blank lines", "no last line end", "an unfinished line"],
)
def test_what_an_editor_or_a_crash_adds_is_no_damage(edit):
    file = stored(Claude().turns(3))
    bodies = read_back(file)
    file.write_bytes(edit(file.read_bytes()))
    assert read_back(file) == bodies


def test_a_damaged_line_costs_only_its_own_call():
    file = stored(Claude().turns(14))
    damage(file, 20)
    diagnosis = replay.why(file)
    assert [call.verdict for call in diagnosis.calls] == ["cold"] + ["hit"] * 12
    assert diagnosis.warnings == [f"{file}:20: it does not match its checksum; skipped (1 in all)"]
    last = targets.read(file).calls[-1].request.holes["messages"].pieces()
    assert [at for at, piece in enumerate(last) if b"[lost with" in piece] == [16, 17, 18]
    assert "the file is damaged" in run("show", "chat:12", "--raw", status=2).stderr


def test_calls_outlive_a_damaged_header_and_first_request():
    damage(stored(Claude().turns(5)), 1, 2)
    diagnosis = replay.why()
    assert [(call.session, call.release, call.verdict) for call in diagnosis.calls] == [("chat", "v1", "hit")] * 4
    assert "2 skipped" in diagnosis.warnings[-1]


def test_no_line_takes_other_sessions_with_it():
    file = stored(service())
    data, whole = file.read_bytes(), {call.uid: call for call in targets.read(file).calls}
    for number, call in enumerate(whole.values(), 1):
        file.write_bytes(data)
        damage(file, 2 * number)
        others = [each for each in targets.read(file).calls if each.session != call.session]
        assert [each.request.raw() for each in others] == [whole[each.uid].request.raw() for each in others]
        assert len(others) == 12


def test_a_call_whose_settings_are_lost_twice_over_is_skipped():
    file = stored(Claude().turns(3))
    damage(file, 2, 4)
    intake = targets.read(file)
    assert (intake.calls, intake.problems[-1].cause) == ([], "its settings were lost with an earlier line")


def test_a_capture_that_another_program_rewrote_is_refused_for_that():
    file = stored(service())
    file.write_text("".join(json.dumps(json.loads(line)) + "\n" for line in file.read_bytes().splitlines()))
    assert ":2: another program has rewritten it" in run("why", file, status=2).stderr


def test_lines_that_were_deleted_are_missed():
    file = stored(Claude().turns(4))
    lines = file.read_bytes().splitlines(keepends=True)
    file.write_bytes(b"".join(lines[:3] + lines[5:]))
    assert targets.read(file).warnings() == [f"{file}:4: 2 lines are missing before this one"]


def refuse(*_):
    raise OSError(errno.EIO, "Input/output error")


def with_outages(records, lost):
    writer = Writer()
    for number, record in enumerate(records):
        with pytest.MonkeyPatch.context() as patch, suppress(OSError):
            if number in lost:
                patch.setattr(capture_files, "_append", refuse)
            writer.copy([record])
    return replay.why()


def test_calls_that_could_not_be_written_show_as_gaps():
    diagnosis = with_outages(Claude().turns(12).provider.records, {2, 3, 4, 8})
    assert [call.verdict for call in diagnosis.calls] == ["cold"] + ["hit"] * 7
    assert [warning.partition(":3: ")[2] for warning in diagnosis.warnings[:2]] == [
        "3 calls could not be recorded, from 2026-11-02 09:00:30 to 2026-11-02 09:00:50 UTC",
        "1 call could not be recorded, at 2026-11-02 09:01:30 UTC",
    ]
