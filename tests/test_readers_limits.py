import gzip
import json

import pytest

import replay
from replay.ingest import records
from tests.support.foreign_logs import edited_chat, lines

CALL = lines(edited_chat()[:1]).encode()
LAUGHS = "interactions:\n- &a0 [x, x]\n" + "".join(f"- &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"name,age\nAda,36\n", "it is a table with the columns name, age"),
        (b"[INFO] started\n", "it is text, but neither JSON nor a YAML cassette"),
        (b"\x89PNG\0\0", "it is an image"),
        (b"\x01\x02\0\0", "it is binary"),
        (b"%PDF-1.7\n", "it is a PDF"),
        (b"\xd4\xc3\xb2\xa1\x02\0\x04\0\n" + CALL, "it is a packet capture"),
        (b"\0\0\1\0\n\xf0\x01\n\x1a\n\x18\n\x0cservice.name\x12\x08", "it is OTLP as protobuf"),
        (b"INFO {'request': {'model': 'm'}}\n", "Python's repr"),
        (b'{"schema_version": "ATIF-v1.2", "steps": []}', "trajectory in ATIF"),
        (b'{"info": {}, "messages": [{"role": "user"}], "trajectory_format": "1"}', "a mini-swe-agent trajectory"),
        (b'{"messages": [{"role": "user", "content": "Hi"}]}\n' * 3, "no `model`, as a fine-tuning set"),
        (CALL.decode().encode("utf-16-le"), "it is UTF-16 with no byte order mark"),
        (b'{"level": "info"}\n' * 50, "it has records with the keys level"),
        (b'{"request": "GET / HTTP/1.1"}\n', "its `request` is not the body of a request"),
        (b'{"request": {"method": "GET", "uri": "/"}}\n', "its `request` is not the body of a request"),
        (b'{\n"log": {"entries": [\n{"a": ', "it is broken JSON .*line 3"),
        (b"[" * 100_000, "nested more than 500 levels"),
        (b"interactions: " + b"[" * 100_000, "nest"),
        (LAUGHS.encode(), "with aliases expanded"),
        (b"interactions: &a [*a]", "with aliases expanded"),
        (b"interactions:\n- &a " + b"x" * 100_000 + b"\n" + b"- *a\n" * 1000, "with aliases expanded"),
        (b"interactions: !!python/object/apply:os.mkdir [ran]", "not safe, valid YAML at line 1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_says_what_the_file_looked_like_and_what_opens(tmp_path, data, cause):
    (tmp_path / "log").write_bytes(data)
    with pytest.raises(replay.ReplayError, match=f"(?s){cause}.*It reads .*plain logs.*HAR"):
        replay.why(tmp_path / "log")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("start", "junk"), [(b"", b"\n"), (CALL, b"\n"), (CALL, b"junk\n"), (CALL, b'{"request":{}}\n')], ids=range(4)
)
def test_endless_junk_is_refused_at_the_limit(tmp_path, start, junk):
    (tmp_path / "log").write_bytes(gzip.compress(start + junk * 1_000_000, 1))
    with pytest.raises(
        replay.ReplayError, match=r"log:100\d\d\d: more than 100,000 lines are blank, damaged or no call"
    ):
        replay.why(tmp_path / "log")


@pytest.mark.parametrize(
    ("limit", "data", "cause"),
    [
        ("MAX_LINE_BYTES", CALL + b"x" * 2**21, "log:2: the line is longer than 1 MB"),
        ("MAX_LINE_BYTES", CALL + (b"x" * 2**19 + b"\n") * 4, "more than 1 MB are blank, damaged"),
        ("MAX_DOCUMENT_BYTES", b"[\n" + b"1,\n" * 2**20, "one document of more than 1 MB"),
    ],
    ids=range(3),
)
def test_size_limits_apply_after_decompression(tmp_path, monkeypatch, limit, data, cause):
    monkeypatch.setattr(records, limit, 2**20)
    (tmp_path / "log").write_bytes(gzip.compress(data))
    with pytest.raises(replay.ReplayError, match=cause):
        replay.why(tmp_path / "log")


def test_a_document_of_endless_damaged_entries_is_refused(tmp_path):
    (tmp_path / "log").write_text(json.dumps({"log": {"entries": [1] * 1_000_000}}))
    with pytest.raises(replay.ReplayError, match="more than 100,000 damaged entries"):
        replay.why(tmp_path / "log")


def test_a_line_that_is_too_deep_is_skipped(tmp_path):
    (tmp_path / "log").write_bytes(CALL + b'{"request": {"messages": %b}}\n' % (b"[" * 100_000 + b"]" * 100_000))
    found = replay.why(tmp_path / "log")
    assert len(found.calls) == 1
    assert "log:2: it is nested more than 500 levels deep" in found.warnings[0]


def test_nesting_within_the_limit_opens(tmp_path):
    calls = edited_chat()
    for depth, record in enumerate(calls, 488):
        record["request"]["tools"][0]["input_schema"] = json.loads('{"a":' * depth + "1" + "}" * depth)
    (tmp_path / "log").write_text(lines(calls))
    found = replay.why(tmp_path / "log")
    assert (len(found.calls), found.warnings) == (3, [])
