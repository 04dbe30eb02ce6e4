import hashlib
import json
import stat
import subprocess

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import replay
from replay.ingest import targets
from replay.store.folder import OpenCall
from tests.support.commands import PROJECT, run
from tests.support.conversations import Claude, prose
from tests.support.stored import Writer, read_back, with_checksum

FIXTURES = PROJECT / "tests" / "fixtures"


def write(path, bodies, session="s"):
    writer = Writer(path)
    for body in bodies:
        writer.call(body, session)
    return path


def write_conversation(path, chat):
    Writer(path).copy(chat.provider.records)
    return path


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


@given(related_bodies(), st.integers(1, 3))
def test_long_lists_of_several_sessions_come_back(tmp_path_factory, bodies, sessions):
    start = json.dumps([prose(40, number) for number in range(15)]).encode()[:-1] + b", "
    bodies, writer = (
        [body.replace(b'"messages": [', b'"messages": ' + start) for body in bodies * 2],
        Writer(tmp_path_factory.mktemp("store")),
    )
    for number, body in enumerate(bodies):
        writer.call(body, str(number % sessions))
    assert read_back(writer.folder.path) == bodies


@pytest.mark.parametrize("reply", [b"", b"\xff", b"a\nb", b'{"instructions":"%b","tools":[{}]}' % (b"x " * 400)])
def test_any_reply_comes_back(reply):
    writer = Writer()
    for session in "aab":
        writer.call(b"{}", session, reply=reply)
    assert [call.reply.raw() for call in targets.read(writer.folder.path).calls] == [reply] * 3


@pytest.mark.parametrize(
    "header", [b'{"type":"capture","format":3}\n', with_checksum({"type": "capture", "format": 3})]
)
def test_a_newer_format_asks_for_an_upgrade(tmp_path, header):
    (tmp_path / "new.jsonl").write_bytes(header)
    assert "reads up to format 2. Upgrade cache-replay" in run("why", "new.jsonl", status=2).stderr


def test_files_that_were_joined_keep_their_own_texts(tmp_path):
    files = [Writer(seed).copy(Claude(seed=seed).turns(2).provider.records).files()[0] for seed in "ab"]
    files.insert(1, FIXTURES / "capture-format-1.jsonl")
    (tmp_path / "all.jsonl").write_bytes(b"".join(file.read_bytes() for file in files))
    assert read_back("all.jsonl") == [body for file in files for body in read_back(file)]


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
    assert (
        [call.session for call in replay.why(name, within="captures").calls]
        == [call.session for call in replay.why().calls]
        == [name]
    )


@pytest.mark.parametrize("folder", ["captures", "."])
def test_captures_are_private_and_hidden_from_git(tmp_path, folder):
    subprocess.run(["git", "init", "-q"], check=True)
    (tmp_path / "app.py").touch()
    [file] = write(tmp_path / folder, [b"{}"]).rglob("*.jsonl")
    assert (stat.S_IMODE(file.stat().st_mode), stat.S_IMODE(file.parent.stat().st_mode)) == (0o600, 0o700)
    assert subprocess.run(["git", "status", "--porcelain"], capture_output=True, text=True).stdout == "?? app.py\n"


def test_a_capture_of_format_1_opens_whole():
    """Never record this file again: it stands for what users have stored."""
    frozen = FIXTURES / "capture-format-1.jsonl"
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


def test_a_capture_of_format_2_opens_whole():
    """Never record this file again: it stands for what users have stored."""
    frozen = FIXTURES / "capture-format-2.jsonl"
    intake = targets.read(frozen)
    bodies = b"".join(call.request.raw() + call.reply.raw() for call in intake.calls)
    assert hashlib.sha256(bodies).hexdigest().startswith("d5d33a886ac8c369")
    assert intake.warnings() == [f"{frozen}:11: 1 call could not be recorded, at 2026-11-02 09:00:50 UTC"]
    calls = replay.why(frozen).calls
    assert [call.id for call in calls if call.verdict != "hit"] == ["long:1", "café:1", "café:2", "café:3"]
    assert (len(calls), calls[-1].release, calls[-1].causes[0].code) == (14, "v1", "volatile-value")


def test_a_session_goes_on_from_format_1_into_format_2(tmp_path):
    old = tmp_path / "captures" / "frozen" / "0123456789abcdef.jsonl"
    old.parent.mkdir(parents=True)
    old.write_bytes((FIXTURES / "capture-format-1.jsonl").read_bytes())
    *_, third, last = targets.read(old).calls
    reply = third.reply.value()
    usage = reply["usage"]
    usage["cache_read_input_tokens"] += usage["cache_creation_input_tokens"]
    usage["cache_creation_input_tokens"] = 0
    writer = Writer()
    call = OpenCall("frozen", "new", last.started + 1, third.envelope, third.request.raw())
    writer.folder.finish(call, third.outcome, json.dumps(reply).encode())
    for diagnosis in (replay.why(), replay.why("frozen")):
        assert [call.verdict for call in diagnosis.calls] == ["cold", "hit", "miss", "error", "hit"]
        assert diagnosis.calls[-1].parent == "frozen:3"
