import gzip
import json

import pytest

import replay
from replay.ingest.targets import read
from replay.ingest.times import parse_time
from tests.support.conversations import START
from tests.support.foreign_logs import edited_chat, lines, save
from tests.support.server import message_events

RECORDS = edited_chat()
REQUEST = RECORDS[0]["request"]


def test_only_the_request_is_required(tmp_path):
    [call] = replay.why(save(tmp_path, "plain", [{"request": REQUEST}])).calls
    assert (call.id, call.line, call.read_tokens) == ("log:1", 1, None)


def test_bodies_as_text_keep_their_bytes(tmp_path):
    text, stream = json.dumps(REQUEST, indent=3), b"".join(message_events("Hi", read=5)).decode()
    path = save(tmp_path, "plain", [{"request": text, "response": stream}])
    assert read(path).calls[0].request.raw() == text.encode()
    assert replay.why(path).calls[0].read_tokens == 5


def test_optional_fields_in_any_case_and_quoted(tmp_path):
    fields = {"Agent": "a", "TENANT": 7, "host": "h", "process": "12", "release": "v2", "status": "200", "Session": 3}
    [call] = read(save(tmp_path, "plain", [{"Request": REQUEST, **fields}])).calls
    assert (call.session, call.envelope.agent, call.envelope.tenant, call.outcome.status) == ("3", "a", "7", 200)
    assert (call.origin.host, call.origin.process, call.origin.release) == ("h", 12, "v2")


def test_a_nested_request_key_is_not_taken_for_the_request(tmp_path):
    [call] = read(save(tmp_path, "plain", [{"meta": {"request": {"id": 1}}, "request": REQUEST}])).calls
    assert call.request.value() == REQUEST


def test_damaged_lines_are_named_and_the_rest_is_read(tmp_path):
    first, second, third = lines(RECORDS).splitlines(keepends=True)
    (tmp_path / "log").write_text(f'Export\n{first}{{"request": 1}}\n{second}{third[:99]}')
    intake = read(tmp_path / "log")
    assert ([call.line for call in intake.calls], intake.other_lines) == ([2, 4], 1)
    assert [(problem.line, problem.cause) for problem in intake.problems] == [
        (3, "it has no `request` with a body"),
        (5, "the last line is unfinished"),
    ]


def test_a_cut_gzip_gives_what_it_has(tmp_path):
    (tmp_path / "log").write_bytes(gzip.compress(lines(RECORDS).encode(), 0)[:-2000])
    intake = read(tmp_path / "log")
    assert len(intake.calls) == 2
    assert "the gzip data is damaged" in intake.problems[0].cause


@pytest.mark.parametrize(
    "written",
    [
        *(START, START * 1000, str(START), START * 10**9),
        *("2026-11-02T09:00:00Z", "2026-11-02 10:00:00+01:00", "2026-11-02t09:00:00z", "2026-11-02 09:00:00 UTC"),
        *("2026/11/2 9:00", "Mon, 02 Nov 2026 09:00:00 GMT", "November 2, 2026 9:00 AM", "2-Nov-2026 04:00:00.0 -0500"),
    ],
)
def test_times_as_people_write_them(written):
    assert parse_time(written) == START


def test_a_numeric_date_is_read_only_if_it_has_one_meaning(tmp_path):
    assert parse_time("13/11/2026 09:00") == parse_time("11/13/2026 9:00 am") == START + 11 * 86_400
    intake = read(save(tmp_path, "plain", [{"request": REQUEST, "ts": "02/11/2026 09:00"}]))
    assert intake.calls[0].started is None
    assert "could be day first or month first" in intake.problems[0].cause


@pytest.mark.parametrize("written", [-1, 10**400, float("nan"), True, [], "soon", "31/02/2026"], ids=range(7))
def test_what_is_no_time(written):
    with pytest.raises(ValueError, match="is not a time"):
        parse_time(written)
