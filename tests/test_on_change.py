"""The `on_change` option of `replay.capture()`."""

import gc
import json
import os
import random
import signal
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from uuid import uuid4

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import replay
from replay.causes.catalog import KINDS
from replay.masking.keys import Key
from replay.masking.masker import Masker
from replay.model.call import Envelope
from replay.record import on_change
from replay.store.folder import OpenCall
from tests.support.conversations import WORDS, Claude, Gpt, Provider, prose
from tests.support.customers import ANSWERS, QUESTIONS, customers
from tests.support.hooked import MOCK, URL, ask, changes, question, recorded, send

EMAIL = "ada@example.com"


def edited(log):
    """The turns on which `why` lists an edit."""
    calls = replay.why(log).calls
    return [call.turn for call in calls if any(KINDS[cause.code].is_edit for cause in call.causes)]


def watcher(told):
    """Takes a request with no hook and no disk in between."""
    watching = on_change.ChangeWatcher(Masker(Key.throwaway()), told.append)

    def notice(request, session="chat", url=URL):
        watching.notice(OpenCall(session, uuid4().hex, None, Envelope(url), json.dumps(request).encode()))

    return notice


def told_by_turn(chat):
    told, parts = [], []
    with replay.capture(on_change=told.append):
        for turn, record in enumerate(chat.provider.records, 1):
            send(record)
            assert all(change.before != change.after for change in told)
            parts += [(turn, change.part) for change in told]
            told.clear()
    return parts


@pytest.mark.parametrize("agent", [Claude, Gpt])
def test_on_change_is_silent_on_growth_moving_markers_rewinds_and_other_lanes(agent):
    provider = Provider()
    main, twin, helper = (agent(provider, seed=seed) for seed in "abc")
    helper.system, helper.tools = prose(3000, "helper"), []
    for _ in range(4):
        for chat in (main, twin, helper):
            chat.turn()
    main.messages[3:] = [main.user("Try another way.")]
    assert changes(main.turns(2)) == []


def test_on_change_ignores_what_follows_the_last_marker():
    chat = Claude()
    for note in "abc":
        chat.turn(
            edit=lambda request, note=note: request["messages"][-1]["content"].append({"type": "text", "text": note})
        )
    assert changes(chat) == []


@pytest.mark.parametrize("agent", [Claude, Gpt])
@pytest.mark.parametrize("part", ["model", "tools", "system", "history"])
def test_on_change_names_the_part_once_and_no_content(agent, part):
    chat = agent(session=EMAIL).turns(3)
    edits = {"model": "other", "tools": chat.tools[::-1], "system": "Be brief.", "history": chat.messages[2:]}
    setattr(chat, "messages" if part == "history" else part, edits[part])
    [change] = changes(chat.turns(3), mask=True)
    assert (change.part, change.session) == (part, recorded()[0].session)
    assert change.before != change.after
    assert not any(word in repr(change) for word in (*WORDS, "brief", EMAIL))


def test_on_change_sees_a_clock_in_calls_that_stand_alone():
    provider = Provider()
    for second in range(3):
        chat = Claude(provider, seed=str(second))
        chat.system += f"It is 09:41:0{second}."
        chat.turn()
    assert [change.part for change in changes(chat)] == ["system", "system"]


@pytest.mark.parametrize("agent", [None, "support"])
def test_a_new_conversation_with_other_tools_is_no_change_as_why_sees_none(agent):
    first = Claude().turns(2)
    second = Claude(first.provider, seed="b")
    second.tools.pop()
    with replay.session(agent=agent):
        assert changes(second.turns(2)) == []
    assert edited("captures") == []


def test_an_error_in_on_change_never_reaches_the_program(caplog):
    told, chat = [], Claude()

    def broken(change):
        told.append(change)
        raise RuntimeError("no pager")

    for _ in range(3):
        chat.turns(1).tools.reverse()
    with replay.capture(on_change=broken):
        send(*chat.provider.records)
        ask(json.dumps("\ud83d"))
    assert (len(told), len(recorded())) == (2, 4)
    assert ["no pager" in text for text in caplog.messages] == [True]


@given(st.booleans(), st.randoms(use_true_random=False))
def test_on_change_is_not_told_of_conversations_of_stock_phrases(tmp_path_factory, greets, chance):
    people, told = customers(12), []
    for customer in people if greets else ():
        customer.hears("Welcome to the outdoor shop!")
    with replay.capture(tmp_path_factory.mktemp("captures"), on_change=told.append):
        for customer in chance.choices(people, k=40):
            request = customer.says(chance.choice(QUESTIONS), chance.choice(ANSWERS))["request"]
            httpx.Client(transport=MOCK).post(URL, json=request)
    assert told == []


def another(chat, **attributes):
    other = type(chat)(chat.provider, seed="other")
    vars(other).update(attributes)
    return other


def summarise(chat, kept):
    summary = chat.user(f"Summary of the conversation so far: {prose(600, 'summary')}")
    chat.messages = [summary, *chat.messages[len(chat.messages) - kept :]]


def clear_a_result(chat):
    holder = chat.messages[2] if isinstance(chat, Gpt) else chat.messages[2]["content"][0]
    holder["content"] = "[cleared]"


def reorder_keys(chat):
    fields = chat.tools[0].get("input_schema") or chat.tools[0]["function"]["parameters"]
    fields["properties"] = dict(reversed(fields["properties"].items()))


def swap_turns(chat):
    chat.messages[1:5] = chat.messages[3:5] + chat.messages[1:3]


def set_a_key(chat):
    schema = {"type": "json_schema", "json_schema": {"name": "answer", "schema": {"type": "object"}}}
    chat.settings |= {"response_format": schema} if isinstance(chat, Gpt) else {"tool_choice": {"type": "any"}}


def retry_a_change(chat):
    chat.system += " Be brief."
    record = chat.turn()
    chat.provider.records.append(
        record | {"ts": record["ts"] + 5, "response": chat.answer(record["request"], "", "", None)}
    )


def rewind(chat):
    chat.messages[3:] = [chat.user("Try another way.")]


HABITS = {
    "another model": (lambda chat: setattr(chat, "model", f"{chat.model}-mini"), "model"),
    "a setting of the cache key": (set_a_key, "settings"),
    "a tool added last": (lambda chat: chat.tools.append(chat.tool("delete")), "tools"),
    "no tools": (lambda chat: chat.tools.clear(), "tools"),
    "tools reordered": (lambda chat: chat.tools.reverse(), "tools"),
    "keys reordered": (reorder_keys, "tools"),
    "a clock": (lambda chat: setattr(chat, "system", chat.system.replace("09:41:07", "09:41:52")), "system"),
    "more instructions": (lambda chat: setattr(chat, "system", f"{chat.system} Be brief."), "system"),
    "a change sent twice": (retry_a_change, "system"),
    "a sliding window": (lambda chat: setattr(chat, "messages", chat.messages[:1] + chat.messages[3:]), "history"),
    "a result cleared": (clear_a_result, "history"),
    "turns swapped": (swap_turns, "history"),
    "a summary and the last turn": (lambda chat: summarise(chat, 2), "history"),
    "a summary alone": (lambda chat: summarise(chat, 0), "history"),
    "growth": (lambda chat: None, None),
    "a long pause": (lambda chat: chat.turn(pause=4000), None),
    "other sampling": (lambda chat: chat.settings.update(temperature=0.2, max_tokens=9), None),
    "a rewind": (rewind, None),
    "another conversation": (lambda chat: another(chat).turns(2), None),
    "a sub-agent": (lambda chat: another(chat, system=prose(6000, "helper"), tools=[]).turns(2), None),
    "a title": (lambda chat: another(chat, system="Name it.", tools=[], messages=chat.messages[:1]).turn(), None),
}


class Unmarked(Claude):
    marker = None


@pytest.mark.parametrize("agent", [Claude, Unmarked, Gpt])
@pytest.mark.parametrize("habit", HABITS)
def test_on_change_is_told_of_just_the_calls_on_which_why_lists_an_edit(agent, habit):
    chat, (act, part) = agent(), HABITS[habit]
    chat.system += "It is 09:41:07."
    act(chat.turns(4))
    assert told_by_turn(chat.turns(3)) == ([(5, part)] if part else [])
    assert edited(chat.save()) == ([5] if part else [])


def test_a_move_to_another_api_is_a_change_of_settings():
    told = []
    notice = watcher(told)
    messages = [{"role": "user", "content": prose(400, "a")}]
    notice(question() | {"messages": messages})
    messages += [{"role": "assistant", "content": prose(400, "b")}, {"role": "user", "content": "Go on."}]
    notice(question() | {"messages": messages})
    messages += [{"role": "assistant", "content": prose(400, "c")}, {"role": "user", "content": "And then?"}]
    notice(question() | {"messages": messages}, url="http://127.0.0.1:9/v1/chat/completions")
    assert [(change.part, change.before != change.after) for change in told] == [("settings", True)]


@pytest.mark.parametrize("held", ["previous_response_id", "conversation"])
def test_turns_of_a_history_on_the_server_are_no_change_but_a_clock_in_the_instructions_is(held, caplog):
    told = []
    notice = watcher(told)
    for turn in range(6):
        instructions = f"{prose(3000, 'system')}It is 09:41:{7 if turn < 5 else 52:02}."
        said = [{"role": "developer", "content": f"It is 10:00:0{turn}."}, {"role": "user", "content": "yes"}]
        names = {held: "conv_1"} if held == "conversation" else {held: f"resp_{turn}"} if turn else {}
        request = {"model": "gpt-5", "instructions": instructions, "input": said} | names
        notice(request, url="http://127.0.0.1:9/v1/responses")
        assert [change.part for change in told] == ["system"] * (turn == 5)
    assert not caplog.messages


@pytest.mark.parametrize(
    ("change", "part"),
    [({}, None), ({"instructions": "Be brief."}, "system"), ({"model": "gpt-4.1"}, "model"), ({"tools": []}, "tools")],
)
def test_a_turn_that_names_an_earlier_reply_is_compared_with_that_call(change, part):
    told, numbers = [], count()
    reply = httpx.MockTransport(lambda _: httpx.Response(200, json={"id": f"resp_{next(numbers)}", "output": []}))
    client, tools = httpx.Client(transport=reply), [{"type": "function", "name": "search"}]
    with replay.capture(on_change=told.append):
        for number in range(8):  # Two agents take turns.
            request = {"model": "gpt-5", "instructions": prose(3000, number % 2), "tools": tools, "input": f"Q{number}"}
            request |= {"previous_response_id": f"resp_{number - 2}"} if number > 1 else {}
            client.post("http://127.0.0.1:9/v1/responses", json=request | (change if number == 6 else {}))
    assert [each.part for each in told] == ([part] if part else [])


def test_a_thread_on_the_server_is_not_blamed_for_the_head_that_it_inherits(caplog):
    told = []
    notice = watcher(told)
    notice(Claude().request() | {"messages": question()["messages"]})
    for turn in range(3):
        notice(question() | {"thread": {"previous_message_id": f"msg_{turn}"}})
    assert (told, caplog.messages) == ([], [])


def test_the_users_settings_are_read_only_at_the_start():
    chat, told = Claude().turns(2), []
    chat.tools.reverse()
    with replay.capture(on_change=told.append):
        Path("pyproject.toml").write_text("[tool.replay")
        send(*chat.turns(1).provider.records)
    assert [change.part for change in told] == ["tools"]


@pytest.mark.parametrize("turns_per_session", [2, 200])
def test_memory_is_bounded_and_changes_are_still_told(monkeypatch, turns_per_session):
    monkeypatch.setattr(on_change, "_MOST_BYTES", 2**22)
    monkeypatch.setattr(on_change, "_SPARE_BYTES", 2**18)
    told, text = [], prose(50_000, "system")
    notice = watcher(told)
    tracemalloc.start()
    try:
        for turn in range(200):
            chat = Claude(system_size=0, seed=str(turn))
            chat.system = f"It is 09:{turn // 60:02}:{turn % 60:02}.\n{text}"
            notice(chat.request(), session=str(turn // turns_per_session))
        gc.collect()
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 6 * 2**20  # 10 MB of distinct text were sent.
    assert len(told) == 200 - 200 // turns_per_session


@pytest.mark.parametrize("seed", range(4))
def test_forgetting_the_older_calls_of_a_session_brings_no_false_alarm(monkeypatch, seed):
    monkeypatch.setattr(on_change, "_SPARE_BYTES", 10_000)
    people, told, chance = customers(6), [], random.Random(seed)
    notice = watcher(told)
    for customer in chance.choices(people, k=60):
        notice(customer.says(chance.choice(QUESTIONS), chance.choice(ANSWERS))["request"])
    assert told == []


def test_threads_that_share_a_session_are_each_told_of_their_own_change(caplog):
    told, chats = [], [Claude(seed=str(seed)).turns(5) for seed in range(8)]
    notice = watcher(told)
    for chat in chats:
        clear_a_result(chat)
        chat.turns(5)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda chat: [notice(record["request"]) for record in chat.provider.records], chats))
    assert ([change.part for change in told], caplog.messages) == (["history"] * 8, [])


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_that_is_forked_while_a_thread_analyses_is_told_of_its_change():
    told, chat, is_inside = [], Claude().turns(2), threading.Event()
    notice = watcher(told)
    for record in chat.provider.records:
        notice(record["request"])

    def analyse_slowly():
        with on_change._lock:
            is_inside.set()
            time.sleep(0.2)

    (thread := threading.Thread(target=analyse_slowly)).start()
    is_inside.wait()
    chat.tools.reverse()
    if (child := os.fork()) == 0:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(20)
        notice(chat.request())
        os._exit(len(told))
    thread.join()
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 1
