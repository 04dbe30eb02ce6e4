import hashlib
import json
import os
import stat
import subprocess

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import replay
from replay.ingest import targets
from replay.masking.keys import Key
from replay.masking.masker import Masker
from replay.model.call import Envelope, Origin, Outcome
from replay.store.folder import CaptureFolder, OpenCall
from replay.store.layout import is_whole
from tests.support.commands import PROJECT, run
from tests.support.conversations import Claude, prose

URL = "https://api.anthropic.com/v1/messages"


def write(path, bodies, session="s", replies=None):
    folder = CaptureFolder(path, Masker(Key(b"test")), Origin())
    for index, body in enumerate(bodies):
        call = OpenCall(session, os.urandom(8).hex(), 1e9 + index, Envelope(URL), body)
        folder.begin(call)
        folder.finish(call, Outcome(200), replies[index] if replies else b"{}")
    return path


def read_back(path):
    intake = targets.read(path)
    assert intake.problems == []
    assert all(is_whole(call.request) for call in intake.calls)
    return [call.request.raw() for call in intake.calls]


def write_conversation(path, chat):
    requests, replies = (
        [json.dumps(each[key]).encode() for each in chat.provider.records] for key in ("request", "response")
    )
    return write(path, requests, replies=replies)


def size_of(path):
    return sum(file.stat().st_size for file in path.rglob("*.jsonl"))


texts = st.text(st.characters(), max_size=12) | st.sampled_from(["x " * 300, '"cache_control": {}', "\u2028", "\ud83d"])
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts | st.just("cache_control"), inner, max_size=3),
    max_leaves=6,
)
styles = st.sampled_from(
    [{}, {"separators": (",", ":")}, {"indent": 1}, {"ensure_ascii": False}, {"separators": (" ,\r\n", " : ")}]
)


@st.composite
def related_bodies(draw):
    """Requests that share, drop, move and mark the same few items, as a conversation's do."""
    items = draw(st.lists(values, min_size=1, max_size=6))
    items += [item | {"cache_control": {"type": "ephemeral"}} for item in items if isinstance(item, dict)]
    picks, bodies, history, style = st.lists(st.sampled_from(items), max_size=5), [], [], draw(styles)
    for _ in range(draw(st.integers(1, 8))):
        start, stop = sorted(draw(st.tuples(st.integers(0, len(history)), st.integers(0, len(history)))))
        history = draw(st.sampled_from([history, history, history[:start] + history[stop:]])) + draw(picks)
        body = {
            "tools": draw(picks),
            "messages": history,
            "system": draw(st.sampled_from(items)),
            "request": {"contents": history},
        }
        style = draw(st.sampled_from([style, style, draw(styles)]))
        bodies.append(json.dumps(body, **style).encode(errors="surrogatepass"))
    return bodies


@given(related_bodies())
def test_requests_come_back_byte_for_byte(tmp_path_factory, bodies):
    assert read_back(write(tmp_path_factory.mktemp("store"), bodies)) == bodies


@given(related_bodies(), st.integers(0, 10**6), st.binary(max_size=4), st.integers(0, 3))
def test_broken_json_comes_back_too(tmp_path_factory, bodies, at, junk, cut):
    at %= len(bodies[-1])
    bodies += [bodies[-1][:at] + junk + bodies[-1][at + cut :], bodies[0]]
    assert read_back(write(tmp_path_factory.mktemp("store"), bodies)) == bodies


@given(st.lists(st.binary(max_size=60), min_size=1, max_size=4))
@example([b"", b"{}", b' {"messages":[ ]} x', b'{"messages":[1,2], "messages":[12,3]}', b'{"messages":[1, 2,3]}'])
@example([b'{"messages":[1]}', b'{"messages":[1]}', b'{"messages":[12]}', b"[" * 5000, b'{"a":"\x00"}'])
def test_any_bytes_come_back(tmp_path_factory, bodies):
    assert read_back(write(tmp_path_factory.mktemp("store"), bodies)) == bodies


@pytest.mark.parametrize("habit", ["append", "rewrite the first message", "interleave"])
def test_a_session_grows_with_its_new_text(tmp_path, habit):
    def stored(turns):
        chat = Claude()
        other = Claude(chat.provider, seed="b")
        for turn in range(turns):
            if habit == "rewrite the first message":
                chat.messages[0] = chat.user(f"Turn {turn}.")
            (other if habit == "interleave" and turn % 2 else chat).turn()
        return size_of(write_conversation(tmp_path / str(turns), chat))

    assert stored(120) - stored(80) < (stored(80) - stored(40)) * 1.03


def test_a_marked_message_is_stored_once(tmp_path):
    [file] = write_conversation(tmp_path, Claude().turns(4)).rglob("*.jsonl")
    assert file.read_text().count(prose(2000, "result a1")[:60]) == 1


def test_a_damaged_line_costs_only_its_own_call(tmp_path):
    [file] = write_conversation(tmp_path / "captures", Claude().turns(8)).rglob("*.jsonl")
    lines = file.read_bytes().splitlines(keepends=True)
    lines[5] = lines[5].replace(b"parcel", b"pencil", 1)
    file.write_bytes(b"".join(lines))
    diagnosis = replay.why()
    assert [call.verdict for call in diagnosis.calls] == ["cold"] + ["hit"] * 6
    assert diagnosis.warnings == [
        f"{file.relative_to(tmp_path)}:6: it does not match its checksum; skipped (1 in all)"
    ]
    assert "does not match its checksum" in run("show", "s:5", "--raw", status=2).stderr


def test_calls_outlive_a_damaged_first_request(tmp_path):
    [file] = write_conversation(tmp_path / "captures", Claude().turns(5)).rglob("*.jsonl")
    lines = file.read_bytes().splitlines(keepends=True)
    file.write_bytes(b"".join([b"{oops\n", lines[1][:50] + b"\n", *lines[2:]]))
    diagnosis = replay.why()
    assert [(call.session, call.verdict) for call in diagnosis.calls] == [("s", "hit")] * 4
    assert "2 skipped" in diagnosis.warnings[-1]


def test_an_unfinished_last_line_is_ignored(tmp_path):
    [file] = write_conversation(tmp_path / "captures", Claude().turns(2)).rglob("*.jsonl")
    file.write_bytes(file.read_bytes() + b'{"type":"request","id":"')
    diagnosis = replay.why()
    assert (len(diagnosis.calls), diagnosis.warnings) == (2, [])


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    (tmp_path / "new.jsonl").write_text('{"type":"capture","format":3,"sessions":{}}\n')
    assert "Upgrade cache-replay" in run("why", "new.jsonl", status=2).stderr


def test_copied_files_do_not_count_twice(tmp_path):
    [file] = write_conversation(tmp_path / "captures", Claude().turns(3)).rglob("*.jsonl")
    file.with_name("copy.jsonl").write_bytes(file.read_bytes())
    assert len(replay.why().calls) == 3


@pytest.mark.parametrize(
    "name", ["../up", "a/b", ".", "..", "samples", "user:42", "-x", "名前" * 200, "a\0b", "\ud83d"]
)
def test_any_session_name_stays_inside_the_folder(tmp_path, name):
    write(tmp_path / "captures", [b'{"model":"m","messages":[]}'], name)
    [file] = tmp_path.rglob("*.jsonl")
    assert file.parent.parent == tmp_path / "captures"
    assert [call.session for call in replay.why(name).calls] == [call.session for call in replay.why().calls] == [name]


@pytest.mark.parametrize("folder", ["captures", "."])
def test_captures_are_private_and_hidden_from_git(tmp_path, folder):
    subprocess.run(["git", "init", "-q"], check=True)
    (tmp_path / "app.py").touch()
    [file] = write(tmp_path / folder, [b"{}"]).rglob("*.jsonl")
    assert (stat.S_IMODE(file.stat().st_mode), stat.S_IMODE(file.parent.stat().st_mode)) == (0o600, 0o700)
    assert subprocess.run(["git", "status", "--porcelain"], capture_output=True, text=True).stdout == "?? app.py\n"


def test_a_capture_of_format_1_opens_whole():
    """Never record this file again: it stands for what users have stored."""
    frozen = PROJECT / "tests" / "fixtures" / "capture-format-1.jsonl"
    assert len(read_back(frozen)) == 4
    bodies = b"".join(call.request.raw() + call.reply.raw() for call in targets.read(frozen).calls)
    assert hashlib.sha256(bodies).hexdigest().startswith("a6ab909a4aebb745")
    calls = replay.why(frozen).calls
    assert [call.verdict for call in calls] == ["cold", "hit", "miss", "error"]
    assert (calls[2].id, calls[2].agent, calls[2].release, calls[2].causes[0].code) == (
        "frozen:3",
        "support",
        "v1",
        "volatile-value",
    )
