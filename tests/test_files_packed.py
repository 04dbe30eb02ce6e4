"""Compressed files, archives and tables."""

import bz2
import csv
import gzip
import io
import json
import lzma
import sqlite3
import sys
import tarfile
import zipfile
from datetime import UTC, datetime
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

import replay
from replay.ingest.follow import Follower
from replay.ingest.targets import read
from tests.support.commands import run, run_json
from tests.support.conversations import Claude
from tests.support.foreign_logs import edited_chat, lines

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

RECORDS = edited_chat()
LOG = lines(RECORDS).encode()
UNNAMED = [lines([{"request": each["request"], "response": each["response"]}]).encode() for each in RECORDS]
COMPRESS = {"gz": gzip.compress, "zst": zstd.compress, "bz2": bz2.compress, "xz": lzma.compress}


def zipped(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def tarred(files):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return data.getvalue()


PACK = {"zip": zipped, "tar": tarred} | {
    f"tar.{suffix}": lambda files, compress=compress: compress(tarred(files)) for suffix, compress in COMPRESS.items()
}


def saved(name, data):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(data)
    return Path(name)


def verdicts(path):
    return [(call.id, call.verdict) for call in replay.why(path).calls]


EDITED = [("chat:1", "cold"), ("chat:2", "hit"), ("chat:3", "miss")]


@pytest.mark.parametrize("suffix", COMPRESS)
def test_compression_is_known_by_content_and_found_in_a_folder(suffix):
    data = COMPRESS[suffix](LOG[:9000]) + COMPRESS[suffix](LOG[9000:])
    assert verdicts(saved("log", data)) == verdicts(saved(f"logs/app.jsonl.{suffix}", data).parent) == EDITED


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig"])
def test_a_log_that_powershell_saved(encoding):
    assert verdicts(saved("log", LOG.decode().replace("\n", "\r\n").encode(encoding))) == EDITED


@pytest.mark.parametrize("suffix", COMPRESS)
def test_cut_data_keeps_what_was_read_and_fails_the_check(suffix):
    first, second, third = lines(Claude().turns(3).provider.records).encode().splitlines(keepends=True)
    path = saved(f"logs/app.{suffix}", COMPRESS[suffix](first + second) + COMPRESS[suffix](third)[:200])
    found = replay.why(path)
    assert len(found.calls) == 2
    assert f"{path}:3: the " in found.warnings[0] and "data is damaged from here on" in found.warnings[0]
    assert "the check cannot pass" in run("check", "logs", status=2).stderr


@pytest.mark.parametrize("kind", PACK)
def test_an_archive_reads_like_its_folder(kind):
    files = {
        "a/app.jsonl": UNNAMED[2],
        "b/app.jsonl": UNNAMED[0],
        "a/app.jsonl.2.xz": lzma.compress(UNNAMED[0]),
        "a/app.jsonl.1": UNNAMED[1],
        "more.zip": zipped({"inner.jsonl": UNNAMED[0]}),
        "a/._app.jsonl": b"\0\5\x16\7",
        "__MACOSX/a/app.jsonl": b"\0\5\x16\7",
        "notes.txt": b"Hello",
    }
    for name, data in files.items():
        saved(f"logs/{name}", data)
    packed, plain = replay.why(saved("packed", PACK[kind](files))), replay.why("logs")
    assert [(call.id, call.read_tokens) for call in packed.calls] == [(c.id, c.read_tokens) for c in plain.calls]
    assert [call.id for call in packed.calls] == ["inner:1", "a/app:1", "a/app:2", "a/app:3", "b/app:1"]
    assert packed.warnings == plain.warnings == ["1 file was not read: notes.txt"]


def test_a_zipped_capture_folder_from_stdin():
    run("import", saved("log.jsonl", LOG))
    files = {str(path): path.read_bytes() for path in Path("captures").rglob("*") if path.is_file()}
    assert any(name.endswith(".gitignore") for name in files)
    found = run_json("why", "-", stdin=zipped(files), text=False)
    assert ([(call["id"], call["verdict"]) for call in found["calls"]], found["warnings"]) == (EDITED, [])


@pytest.mark.parametrize("cut", [0, 100, 700])
def test_a_cut_tar_keeps_its_first_files(cut):
    start = len(tarred({"a.jsonl": LOG}).rstrip(b"\0")) // 512 * 512 + 512
    intake = read(saved("logs.tar", tarred({"a.jsonl": LOG, "b.jsonl": LOG})[: start + cut]))
    assert len(intake.calls) == 3
    assert "the tar data is damaged" in intake.unreadable[0].cause


def test_a_zip_without_its_end_is_called_damaged():
    with pytest.raises(replay.ReplayError, match="the zip data is damaged"):
        replay.why(saved("logs.zip", zipped({"a.jsonl": LOG})[:-30]))


def test_endless_packing_is_refused():
    archive, compressed = LOG, LOG
    for _ in range(5):
        archive, compressed = zipped({"again.jsonl": archive}), gzip.compress(compressed)
    with pytest.raises(replay.ReplayError, match="is an archive within 3 others"):
        replay.why(saved("a.zip", archive))
    with pytest.raises(replay.ReplayError, match="compressed 4 times"):
        replay.why(saved("a.gz", compressed))


def test_an_archive_is_imported_and_followed():
    path = saved("logs/old.tar.gz", PACK["tar.gz"]({"app.jsonl": LOG}))
    assert run_json("import", path)["sessions"] == {"chat": 3}
    follower = Follower(path.parent)
    assert [len(follower.poll().calls) for _ in range(2)] == [3, 0]


def test_a_database_that_holds_records_is_not_half_read():
    with sqlite3.connect("logs.db") as database:
        database.execute("create table log (line text)")
        database.execute("insert into log values (?)", ['\n{"request": {"model": "m", "messages": []}}\n'])
    database.close()
    with pytest.raises(replay.ReplayError, match="it is an SQLite database"):
        replay.why("logs.db")


def as_csv(records, delimiter=","):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter)
    writer.writerow(["ts", "session", "request", "response"])
    for each in records:
        writer.writerow([each["ts"], "chat", json.dumps(each["request"], indent=1), json.dumps(each["response"])])
    return text.getvalue().encode()


@pytest.mark.parametrize("delimiter", ",;\t")
def test_csv_with_huge_cells_and_line_ends_in_them(delimiter):
    records = edited_chat(system_size=200_000)
    found = replay.why(saved("logs/export.csv", b"\xef\xbb\xbf" + as_csv(records, delimiter)).parent)
    assert ([(call.id, call.verdict) for call in found.calls], found.warnings) == (EDITED, [])
    assert [call.line for call in found.calls[:2]] == [2, as_csv(records[:1]).count(b"\n") + 1]


def test_a_growing_csv_gives_each_row_once_and_a_cut_one_is_named():
    data = as_csv(RECORDS)
    follower = Follower(saved("export", data[:-900]))
    first = follower.poll()
    assert "not valid CSV" in read(Path("export")).problems[0].cause
    saved("export", data)
    assert (len(first.calls), first.problems, len(follower.poll().calls)) == (2, [], 1)


def save_parquet(path):
    times = [datetime.fromtimestamp(each["ts"], UTC) for each in RECORDS]
    columns = {
        "ts": pyarrow.array(times, pyarrow.timestamp("ns", "Europe/Paris")),
        "session": ["chat"] * 3,
        "id": [b"\xff"] * 3,
        "request": [json.dumps(each["request"]).encode() for each in RECORDS],
        "response": [each["response"] for each in RECORDS],
        "headers": pyarrow.array([[("x-replay-agent", "a")]] * 3, pyarrow.map_(pyarrow.string(), pyarrow.string())),
    }
    pyarrow.parquet.write_table(pyarrow.table(columns), path)
    return Path(path)


def test_parquet_alone_and_in_an_archive():
    path = save_parquet("export.parquet")
    facts = [(call.line, call.started, call.envelope.agent) for call in read(path).calls]
    assert facts == [(number, each["ts"], "a") for number, each in enumerate(RECORDS, 1)]
    assert verdicts(saved("export.zip", zipped({path.name: path.read_bytes()}))) == EDITED
    with pytest.raises(replay.ReplayError, match="the Parquet data is damaged"):
        replay.why(saved("cut.parquet", path.read_bytes()[:-50]))


def test_parquet_says_what_to_install(monkeypatch):
    path = save_parquet("export.parquet")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(replay.ReplayError, match=r"pip install 'cache-replay\[parquet\]'"):
        replay.why(path)
