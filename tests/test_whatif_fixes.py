"""The rewritten requests: diagnosed again, and read as a provider would read them."""

import copy
import json
import random

import pytest
from msgspec.structs import replace

from replay.causes.catalog import KINDS, kind_of
from replay.diagnosis.diagnosed import DiagnosedLog
from replay.model.body import Body
from replay.rerun.fixes.remedies import fixed
from replay.rerun.whatif import what_if
from tests.support.conversations import MARKER, Claude, Gpt, Provider, prose, schema
from tests.support.every_dialect import URLS, Talk
from tests.support.opening import open_target


def mend(path, codes=KINDS):
    return fixed(open_target(path).diagnosed.sent(), codes)


def bodies(nodes):
    return [json.loads(node.call.request.raw()) for node in nodes]


def codes_left(nodes):
    """By the rules alone, since the recorded usage belongs to the old requests."""
    diagnosed = DiagnosedLog()
    for node in nodes:
        reply = {key: value for key, value in node.call.reply.value().items() if key not in ("usage", "model")}
        diagnosed.add([replace(node.call, request=Body(node.call.request.raw()), reply=Body.of(reply))])
    return {finding.code for finding in diagnosed.diagnosis().findings}


def codes_found(path):
    return {finding.code for finding in open_target(path).diagnosed.diagnosis().findings}


def clock(talk, turn):
    talk.system = f"The time is 09:41:{turn:02}.\n" + prose(12_000, "system")


def tool_added(talk, turn):
    talk.tools[f"extra_{turn // 2}"] = schema()


def tools_reordered(talk, turn):
    talk.tools = dict(reversed(talk.tools.items()))


def keys_reordered(talk, turn):
    talk.tools["search"] = dict(reversed(talk.tools["search"].items()))


def system_edited(talk, turn):
    talk.system += "Be brief, and polite.\n" * (turn == 2)


def message_cut(talk, turn):
    if turn >= 2:
        talk.texts[2 * turn - 4] = "The text was removed."


def window(talk, turn):
    talk.texts = talk.texts[-5:]


MISTAKES = {
    "volatile-value": clock,
    "tools-changed": tool_added,
    "tools-reordered": tools_reordered,
    "key-order": keys_reordered,
    "system-changed": system_edited,
    "history-edited": message_cut,
    "history-dropped": window,
}


def logged(dialect, *mistakes):
    talk = Talk(dialect)
    for turn in range(6):
        for mistake in mistakes:
            mistake(talk, turn)
        talk.turns(1)
    return talk


def test_every_code_has_a_remedy_or_a_reason():
    assert all(kind.remedy or kind.obstacle != kind_of("of a later release").obstacle for kind in KINDS.values())


@pytest.mark.parametrize("dialect", URLS)
def test_a_healthy_log_is_left_alone(dialect):
    nodes = open_target(logged(dialect).save()).diagnosed.sent()
    assert fixed(nodes, KINDS) == nodes


@pytest.mark.parametrize("code", MISTAKES)
@pytest.mark.parametrize("dialect", URLS)
def test_each_edit_is_undone_in_each_dialect(dialect, code):
    path = logged(dialect, MISTAKES[code]).save()
    assert codes_found(path) == {code}
    nodes = mend(path, [code])
    assert codes_left(nodes) == set()
    if code not in ("volatile-value", "tools-changed", "tools-reordered", "key-order"):
        assert bodies(nodes) == [json.loads(line)["request"] for line in logged(dialect).records]


@pytest.mark.parametrize("dialect", URLS)
def test_causes_hidden_behind_others_are_undone_too(dialect):
    path = logged(dialect, clock, tool_added, tools_reordered, message_cut).save()
    assert codes_left(mend(path)) == set()


@pytest.mark.parametrize("dialect", URLS)
@pytest.mark.parametrize("named", ["volatile-value", "history-edited"])
def test_only_the_named_codes_are_undone(dialect, named):
    path = logged(dialect, clock, message_cut).save()
    assert codes_left(mend(path, [named])) == {"volatile-value", "history-edited"} - {named}


@pytest.mark.parametrize("dialect", URLS)
def test_all_tools_are_bound_once_from_the_first_turn(dialect):
    for node in mend(logged(dialect, tool_added).save()):
        names = [block.name for block in node.prompt.blocks[: node.prompt.tools_end]]
        assert names == ["search", "read_file", "write_file", "extra_0", "extra_1", "extra_2"]


@pytest.mark.parametrize("seed", range(20))
def test_any_mix_of_edits_and_codes_leaves_valid_requests(seed):
    chance, chat = random.Random(seed), Claude()
    for turn in range(8):
        chat.tools = chance.sample([*chat.tools, chat.tool(f"tool_{turn}")], chance.choice([3, 4]))
        if turn > 2:
            at = chance.randrange(1, len(chat.messages) - 3, 2)
            exchange = chat.messages[at : at + 2]
            del chat.messages[at : at + 2]
            exchange[1]["content"][0]["content"] = chance.choice(["Cleared.", exchange[1]["content"][0]["content"]])
            at = chance.choice([at, 1])
            chat.messages[at:at] = chance.choice([exchange, exchange, []])
        chat.turn()
    for codes in ([code] for code in (*MISTAKES, "history-reordered")):
        for body in bodies(mend(chat.save(), codes)):
            calls = [message["content"][-1]["id"] for message in body["messages"][1::2]]
            assert calls == [message["content"][0]["tool_use_id"] for message in body["messages"][2::2]]
            names = [*calls, *(tool["name"] for tool in body["tools"])]
            assert len(names) == len(set(names))
    assert codes_left(mend(chat.save())) == set()


@pytest.mark.parametrize("dialect", ["anthropic", "converse"])
def test_missing_markers_are_added_in_the_dialects_spelling(dialect):
    talk = logged(dialect)
    healthy = [json.loads(line)["request"] for line in talk.records]
    for marker in (', "cache_control": {"type": "ephemeral"}', ', {"cachePoint": {"type": "default"}}'):
        talk.records = [line.replace(marker, "") for line in talk.records]
    assert codes_found(talk.save()) == {"no-breakpoint"}
    for body, wanted in zip(bodies(mend(talk.save())), healthy, strict=True):
        assert (body["system"], body["messages"]) == (wanted["system"], wanted["messages"])


def test_bare_strings_become_blocks_to_take_a_marker():
    chat = Claude()
    chat.marker = None
    chat.messages = [{"role": "user", "content": "Hello."}]
    for _ in range(2):
        chat.turn(edit=lambda request: request.update(system=chat.system))
    first = bodies(mend(chat.save()))[0]
    assert first["system"] == [{"type": "text", "text": chat.system, "cache_control": MARKER}]
    assert first["messages"] == [
        {"role": "user", "content": [{"type": "text", "text": "Hello.", "cache_control": MARKER}]}
    ]


def test_a_restored_window_keeps_each_result_behind_its_call():
    chat = Claude()
    for _ in range(7):
        chat.messages = chat.messages[:1] + chat.messages[1:][-4:]
        chat.turn()
    messages = bodies(mend(chat.save()))[-1]["messages"]
    calls = [message["content"][-1]["id"] for message in messages[1::2]]
    assert calls == [message["content"][0]["tool_use_id"] for message in messages[2::2]]
    assert calls == [f"call_a{turn}" for turn in range(1, 7)]
    assert json.dumps(messages).count("cache_control") == 1


def test_reordered_history_and_dropped_thinking_are_restored():
    chat = Claude().turns(1)
    chat.messages[1]["content"].insert(0, {"type": "thinking", "thinking": prose(900, "t"), "signature": "c2ln"})
    chat.turns(3)
    before = copy.deepcopy(chat.messages)
    del chat.messages[1]["content"][0]
    chat.messages[3:7] = chat.messages[5:7] + chat.messages[3:5]
    chat.turns(2)
    assert codes_found(chat.save()) == {"thinking-dropped", "history-reordered"}
    assert bodies(mend(chat.save()))[-1]["messages"][: len(before)] == before


def test_a_second_marker_bridges_the_lookback_with_the_same_lifetime():
    chat = Claude()
    chat.marker = MARKER | {"ttl": "1h"}
    chat.turns(2).messages[-1]["content"] += [{"type": "text", "text": prose(80, n)} for n in range(25)]
    chat.turns(2)
    assert codes_found(chat.save()) == {"lookback"}
    nodes = mend(chat.save())
    assert codes_left(nodes) == set()
    assert [marker.ttl for marker in nodes[2].prompt.markers] == [3600] * 3


def test_surplus_markers_go_and_the_newest_stays():
    def mark_all(request):
        for message in request["messages"]:
            message["content"][-1]["cache_control"] = MARKER

    chat = Claude().turns(3)
    chat.turn(edit=mark_all, usage=False)
    assert codes_found(chat.save()) == {"too-many-breakpoints"}
    prompt = mend(chat.save())[-1].prompt
    ends = [marker.end for marker in prompt.markers]
    assert (len(ends), ends[0], ends[-1]) == (4, prompt.history_start, len(prompt.keys))


def test_a_block_is_split_where_its_fixed_text_ends():
    provider, manual = Provider(), prose(16_000, "manual")
    for name in "abc":
        chat = Claude(provider, seed=name)
        chat.messages = [chat.user(manual + f"Question {name}? " + prose(300, name))]
        chat.turn()
    path = provider.save("log.jsonl")
    for body, name in zip(bodies(mend(path)), "abc", strict=True):
        shared, own = body["messages"][0]["content"]
        assert shared == {"type": "text", "text": manual, "cache_control": MARKER}
        assert own["text"].startswith(f"Question {name}?")
    opened = open_target(path)
    assert what_if(opened.diagnosed, opened.calls, KINDS).saved_usd > 0.02


def test_the_model_the_settings_and_the_cache_key_stay_the_first_ones():
    chat = Gpt()
    chat.settings = {"prompt_cache_key": "one", "reasoning_effort": "low"}
    chat.turns(2).settings = {"prompt_cache_key": "two", "reasoning_effort": "low"}
    chat.turn(read=0)
    chat.settings = {"prompt_cache_key": "two"}
    chat.turn(read=0)
    chat.model = "gpt-5-mini"
    chat.turns(2)
    assert codes_found(chat.save()) == {"cache-identity", "setting-changed", "model-changed"}
    sent = {(body["model"], body["prompt_cache_key"], body["reasoning_effort"]) for body in bodies(mend(chat.save()))}
    assert sent == {("gpt-5", "one", "low")}


def test_a_clock_is_frozen_beside_a_history_that_the_server_holds():
    talk = logged("responses", clock)
    records = [json.loads(line) for line in talk.records]
    for turn, record in enumerate(records):
        record["response"]["id"] = f"resp_{turn}"
        if turn:
            record["request"] |= {"previous_response_id": f"resp_{turn - 1}", "input": record["request"]["input"][-1:]}
    talk.records = list(map(json.dumps, records))
    nodes = mend(talk.save())
    assert (codes_found(talk.save()), codes_left(nodes)) == ({"volatile-value"}, set())
    assert [body["input"] for body in bodies(nodes)] == [record["request"]["input"] for record in records]


def test_a_summary_stays_and_the_clock_is_frozen_across_it():
    chat = Claude()
    for turn in range(6):
        clock(chat, turn)
        if turn == 4:
            chat.messages = [chat.user("Summary of the conversation so far: " + prose(300, "summary"))]
        chat.turn()
    nodes = mend(chat.save())
    assert codes_left(nodes) == {"compaction"}
    assert [len(body["messages"]) for body in bodies(nodes)] == [1, 3, 5, 7, 1, 3]
