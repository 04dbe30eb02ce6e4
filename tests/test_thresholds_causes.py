"""The thresholds and guards by which a cause is found, told from its look-alikes and shown.

Each test says why its rule is there, and shows a log on either side of it. Only results are looked at.
"""

import base64
import itertools
import json
import random
from pathlib import Path

import httpx
import pytest

import replay
from replay.analysis.blind_spots import Note
from replay.analysis.diffing.texts import text_differences
from replay.masking.keys import Key
from replay.masking.masker import Masker
from replay.model.call import Envelope, Origin, Outcome
from replay.store.folder import CaptureFolder, OpenCall
from tests.support.commands import run
from tests.support.conversations import Claude, Gpt, Provider, prose
from tests.test_thresholds_verdicts import (
    bare,
    blamed,
    codes,
    edit_result,
    forecast,
    last,
    mark_system_only,
    on_unknown_server,
    self_hosted,
    stored,
    two_customers,
    usage,
    with_server_search,
)

IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "iVBORw0KGgo" * 40}}


def text(words):
    return {"type": "text", "text": words}


def with_system_line(*lines):
    """The last line of the system prompt changes."""
    chat = Claude()
    system = chat.system
    for line in lines:
        chat.system = system + line
        chat.turn()
    return chat


def with_result(before, after, kind=Claude):
    """A tool result that was already sent changes."""
    chat = kind().turns(1)
    result = chat.messages[2] if kind is Gpt else chat.messages[2]["content"][0]
    result["content"] = before
    chat.turns(3)
    result["content"] = after
    return chat.turns(1)


def only_cause(chat):
    [cause] = last(chat).causes
    return cause


def noted(chat, words):
    return any(words in note for note in last(chat).notes)


# A value that changes by itself, or an edit


@pytest.mark.parametrize(
    ("before", "after", "code"),
    [
        ("Build ab1c", "Build xy2z", "system-changed"),
        ("Build ab1cd", "Build xy2zw", "volatile-value"),
    ],
)
def test_an_id_is_five_characters_with_a_digit_since_shorter_ones_are_words(before, after, code):
    assert codes(with_system_line(before, after)) == [code]


@pytest.mark.parametrize(
    ("lines", "kind"),
    [
        (["Give 3 examples.", "Give 5 examples.", "Give 5 examples."], ""),
        (["Höchstens 3 Sätze.", "Höchstens 5 Sätze."], ""),
        (["Name: Aria", "Name: Nova"], ""),
        (["Mode: plan", "Mode: act", "Mode: plan", "Mode: act"], ""),
        (["Steps left: 10", "Steps left: 9", "Steps left: 9", "Steps left: 8"], "counter"),
        (["User name: alice", "User name: bob", "User name: carol"], "id"),
        (["Balance is over 120", "Balance is over 95", "Balance is over 80"], "value"),
        (["Heute ist Montag.", "Heute ist Dienstag.", "Heute ist Mittwoch."], "value"),
        ([f"Topic: {letter * 40}" for letter in "xyz"], "value"),
        ([f"Topic: {letter * 41}" for letter in "xyz"], ""),
        (["Give 3 examples.\nUse 2 words.", "Give 5 examples.\nUse 2 words.", "Give 5 examples.\nUse 4 words."], ""),
    ],
)
def test_a_number_or_a_word_is_volatile_only_if_it_keeps_changing_at_one_spot(lines, kind):
    """Its first change then belongs to the same finding."""
    diagnosis = replay.why(with_system_line(*lines).save())
    causes = [cause for call in diagnosis.calls for cause in call.causes]
    assert {(cause.code, cause.volatile_kind) for cause in causes} == {
        ("volatile-value" if kind else "system-changed", kind)
    }
    assert len(diagnosis.findings) == 1


def test_the_fix_for_a_counter_undoes_its_first_change_too():
    log = with_system_line(*(f"Steps left: {left}" for left in (9, 8, 7))).save()
    saved = json.loads(run("whatif", log, "--fix", "volatile-value", "--json").stdout)["saved_usd"]
    assert saved == pytest.approx(replay.why(log).totals.lost_usd, rel=0.02)


def test_a_value_is_recognised_by_the_label_some_way_before_the_change():
    label = "conversation_id: support-desk-for-returns-"
    assert only_cause(with_system_line(f"{label}north", f"{label}south", f"{label}north")).volatile_kind == "id"


@pytest.mark.parametrize(("added", "code"), [(64, "volatile-value"), (65, "system-changed")])
def test_a_value_that_grows_by_more_than_64_characters_is_new_content(added, code):
    assert codes(with_system_line("Files: /tmp/run", "Files: /tmp/run" + ("/reports" * 9)[:added])) == [code]


def test_in_a_rewritten_message_a_changed_time_is_part_of_the_edit():
    assert codes(with_result("At 09:41\nNo news.\nIn stock.", "At 09:42\nNo news.\nSold out.")) == ["history-edited"]


@pytest.mark.parametrize(
    ("lines", "findings"),
    [(["Time: 09:4{}", "Budget: 1{}"], 2), (["req-7f3a{} began", "req-9c1b{} began"], 1)],
    ids=["labelled", "unlabelled"],
)
def test_volatile_values_are_told_apart_by_the_first_word_of_their_line_unless_that_varies_too(lines, findings):
    provider = Provider()
    for number, line in enumerate(lines):
        chat = Claude(provider, f"user-{number}", seed=f"u{number}-")
        system = chat.system
        for turn in range(3):
            chat.system = f"{system}{line.format(0)} {turn}"
            chat.turn(pause=10 if turn else 4000)
    assert len(replay.why(chat.save()).findings) == findings


@pytest.mark.parametrize(("field", "code"), [("signature", "volatile-value"), ("comment", "history-edited")])
def test_other_base64_is_an_edit_unless_its_field_is_named_a_signature(field, code):
    chat = Claude().turns(1)
    arguments = chat.messages[1]["content"][1]["input"]
    for seed in (1, 2):
        arguments[field] = base64.b64encode(random.Random(seed).randbytes(256)).decode()
        chat.turn()
    assert codes(chat) == [code]


def test_the_same_items_in_another_order_are_one_shuffle():
    chat = Claude()
    required = chat.tools[0]["input_schema"]["required"] = ["query", "limit"]
    chat.turns(1)
    required.reverse()
    assert only_cause(chat.turns(1)).summary.endswith("the same items are in another order")


def test_a_text_that_is_indented_anew_differs_only_in_whitespace():
    """Texts of very different lengths are not even compared for this, but indenting can nearly double one."""
    lines = prose(2000, "rows").replace(" ", "\n").splitlines()
    assert "only whitespace" in only_cause(with_result("\n".join(lines), "\n      ".join(lines))).summary


@pytest.mark.parametrize(("before", "after", "cut"), [(1000, 690, 1), (1000, 710, 0), (201, 50, 1), (200, 50, 0)])
def test_a_result_counts_as_cut_if_it_had_some_length_and_lost_over_30_percent(before, after, cut):
    """A cut result gets its own fix: shorten it before it is first sent."""
    result = prose(1000, "result")
    assert only_cause(with_result(result[:before], result[:after])).fix.startswith("shorten it") == cut


# What is shown of a change


@pytest.mark.parametrize(("length", "clipped"), [(40, False), (41, True)])
def test_an_excerpt_has_forty_characters_on_either_side(length, clipped):
    side = "-" * length
    excerpt = only_cause(with_system_line(f"{side}yes{side}", f"{side}no{side}")).excerpt
    assert (excerpt.lead, excerpt.trail) == ("…" * clipped + "-" * 40, "-" * 40 + "…" * clipped)


@pytest.mark.parametrize(("length", "shown"), [(150, 150), (151, 120)])
def test_a_long_change_is_clipped_only_where_that_saves_more_than_the_remark_takes(length, shown):
    assert only_cause(with_system_line("", "=" * length)).excerpt.added.count("=") == shown


@pytest.mark.parametrize(("length", "whole"), [(60, True), (61, False)])
def test_a_short_setting_is_shown_whole_and_a_long_one_by_what_differs(length, whole):
    chat = Gpt()
    for end in "ab":
        chat.settings = {"verbosity": end.rjust(length - len('""'), "-")}
        chat.turn(read=0)
    assert (len(only_cause(chat).excerpt.added) == length) == whole


@pytest.mark.parametrize(("length", "described"), [(196, False), (200, True)])
def test_base64_of_200_characters_is_a_file_and_is_described_and_not_shown(length, described):
    """Another file is an edit, although the hash that stands for it looks like an id."""
    before, after = (base64.b64encode(random.Random(seed).randbytes(150)).decode()[:length] for seed in (1, 2))
    cause = only_cause(with_result(before, after))
    assert ("‹base64" in cause.excerpt.lead) == described
    assert cause.code == "history-edited" or not described


@pytest.mark.parametrize(("alphabet", "described"), [("ACGTacgt", False), ("ACGTNacgt", True)])
def test_a_long_run_of_eight_letters_or_fewer_is_text_and_not_base64(alphabet, described):
    excerpt = only_cause(with_result(alphabet * 40, alphabet * 39 + alphabet[::-1])).excerpt
    assert ("‹base64" in excerpt.lead) == described


@pytest.mark.parametrize(("edited", "remark"), [(5, False), (6, True)])
def test_five_causes_of_one_kind_are_listed_and_the_rest_counted(edited, remark):
    chat = Claude().turns(7)
    for number in range(edited):
        edit_result(chat, number + 1)
    causes = last(chat.turns(1)).causes
    assert (len(causes), causes[0].summary.endswith("(and 1 more like it)")) == (5, remark)


# Key order


def with_reordered_schema(chat, **options):
    chat.turns(1)
    schema = chat.tools[0]["function"]["parameters"]
    schema["properties"] = dict(reversed(schema["properties"].items()))
    chat.turn(**options)
    return chat


def test_key_order_is_only_suspected_where_the_provider_may_parse_it_away():
    chat = with_reordered_schema(Gpt())
    assert blamed(chat) == ("key-order", "suspected")
    assert blamed(self_hosted(chat)) == ("key-order", "confirmed")
    assert blamed(with_reordered_schema(Gpt(), usage=False)) == ("key-order", "predicted")


def test_suspected_key_order_is_listed_beside_a_certain_cause():
    chat = with_reordered_schema(Gpt(), edit=lambda request: request["messages"][0].update(content="Be brief."))
    assert codes(chat) == ["key-order", "system-changed"]


def test_key_order_inside_a_string_is_certain_on_any_provider():
    chat = with_result('{"id": 1, "state": "sent"}', '{"state": "sent", "id": 1}', Gpt)
    assert blamed(chat) == ("key-order", "confirmed")


def test_the_key_order_of_a_response_schema_counts_because_it_is_rendered():
    chat = Gpt()
    for names in (["answer", "reason"], ["reason", "answer"]):
        schema = {"type": "object", "properties": {name: {"type": "string"} for name in names}}
        chat.settings = {"response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}}}
        chat.turn()
    assert only_cause(chat).path == "response_format"


# What a logger did, and what the program did


def with_cut_result(kept, ending, growth):
    """A result of 12,000 more characters is cut, in a turn that adds about 2,300. The input grows by `growth`."""
    result = prose(13_000, "page").replace("\n", " ")
    chat = with_result(result[: kept + 12_000], result[:kept].rstrip() + ending, Gpt)
    usage(chat).update(prompt_tokens=stored(chat, -2) + growth, prompt_tokens_details={"cached_tokens": 2816})
    return chat


@pytest.mark.parametrize(("growth", "by_program"), [(-950, True), (-750, False)])
def test_a_cut_is_the_loggers_if_the_tokens_fell_by_less_than_any_tokeniser_would_make_them(growth, by_program):
    """At 2 to 6 bytes a token, a real cut leaves at most 2,300 / 2 - 12,000 / 6 = -850 more tokens."""
    assert ("history-edited" in codes(with_cut_result(500, "... [truncated]", growth))) == by_program


@pytest.mark.parametrize(
    ("kept", "ending", "by_logger"),
    [
        (25, "...", True),
        (15, "...", False),
        (500, "\n\n----- [truncated]", True),
        (500, "... (output was cut here, 12000 more characters not shown)", True),
        (500, "... (the rest was cleared to save space: call the tool again if you still need it)", False),
    ],
)
def test_a_loggers_cut_keeps_twenty_characters_and_ends_in_a_short_remark(kept, ending, by_logger):
    assert noted(with_cut_result(kept, ending, growth=600), "logger cut") == by_logger


def test_the_counts_of_two_models_cannot_show_who_cut_a_text():
    chat = with_cut_result(500, "...", growth=600)
    record = chat.provider.records[-1]
    record["request"]["model"] = record["response"]["model"] = "gpt-4o"
    assert not noted(chat, "logger cut")


def test_summed_usage_cannot_show_who_cut_a_text():
    result = prose(4000, "page")
    chat = with_result(result, result[:500] + "...")
    with_server_search(chat.provider.records[-1])
    assert codes(chat) == ["history-edited"]


def test_a_cut_that_is_undone_was_the_loggers_since_no_program_brings_text_back():
    result = prose(4000, "page")
    assert "history-edited" not in codes(with_result(result[:500] + "...", result))


@pytest.mark.parametrize(("skipped", "seen"), [(9000, False), (7000, True)])
def test_two_texts_that_a_logger_cut_differ_if_its_marks_give_different_lengths(skipped, seen):
    before = "Page... (litellm_truncated skipped 9000 chars) ...end"
    after = f"Page... (litellm_truncated skipped {skipped} chars. See the docs) ...end"
    [cause] = replay.why(with_result(before, after).save()).calls[-1].causes
    assert (cause.code, bool(cause.path)) == ("not-visible", seen)


@pytest.mark.parametrize(("tokens", "hinted"), [(6500, False), (7100, True)])
def test_far_more_tokens_than_the_logged_text_could_hold_hint_at_a_logger(tokens, hinted):
    """The 9,600 bytes are at most 4,800 tokens, and a provider may add 2,000 of its own."""
    chat = bare(Gpt, 7200).turns(1)
    chat.turn(read=0)["response"]["usage"]["prompt_tokens"] = tokens
    assert noted(chat, "logger cut") == hinted


@pytest.mark.parametrize("source", ["image", "server tool"])
def test_tokens_that_no_log_shows_are_no_hint_at_a_logger(source):
    chat = Claude()
    if source == "image":
        chat.messages[0]["content"].insert(0, IMAGE)
    record = chat.turns(1).turn(read=0)
    if source == "server tool":
        with_server_search(record)
    usage(chat)["input_tokens"] += 20_000
    assert codes(chat) == ["unexplained"] and not noted(chat, "logger cut")


@pytest.mark.parametrize(("other", "unseen"), [("hunter2", True), ("not set.\nAsk the user for it", False)])
def test_a_placeholder_may_stand_for_one_value_but_not_for_several_lines(other, unseen):
    chat = with_system_line("Password: [redacted:password:ab12:0123456789ab]", f"Password: {other}")
    assert noted(chat, "masked in only one call") == unseen


def send(line):
    transport = httpx.MockTransport(lambda _: httpx.Response(200, json=line["response"]))
    httpx.Client(transport=transport).post(line["url"], json=line["request"])


@pytest.fixture
def hashed(monkeypatch):
    """Records a conversation as hashes, on hosts that take turns and each have a key. Returns the last call."""

    def record(chat, hosts):
        for line, host in zip(chat.provider.records, itertools.cycle(hosts)):
            monkeypatch.setenv("REPLAY_KEY", host)
            with replay.capture(hashes_only=True), replay.session("shop"):
                send(line)
        return replay.why().calls[-1]

    return record


@pytest.mark.parametrize(("hosts", "verdict"), [(["one"], "miss"), (["one", "two"], "hit")])
def test_between_hashes_under_two_keys_the_parent_is_a_guess_so_its_size_is_only_an_estimate(hashed, hosts, verdict):
    chat = Claude().turns(1)
    chat.turn(read=stored(chat) - 100)
    assert hashed(chat, hosts).verdict == verdict


@pytest.mark.parametrize(("hosts", "code"), [(["one"], "system-changed"), (["one", "two"], "unexplained")])
def test_hashes_under_two_keys_show_no_edit(hashed, hosts, code):
    call = hashed(with_system_line("", "Be brief."), hosts)
    assert [cause.code for cause in call.causes] == [code]


def test_text_that_was_lost_with_a_damaged_line_is_not_shown_as_an_edit():
    chat = Claude().turns(3)
    chat.system += "Be brief."
    chat.turns(1).turn(read=0)
    with replay.capture(), replay.session("shop"):
        for line in chat.provider.records:
            send(line)
    [file] = Path("captures").rglob("*.jsonl")
    file.write_text(file.read_text().replace("Be brief.", "Be brief?"))
    call = replay.why().calls[-1]
    assert [cause.code for cause in call.causes] == ["unexplained"] and "damaged line" in call.notes[0]


# Blocks that come and go


@pytest.mark.parametrize(("added", "advice"), [(3, "keep"), (4, "bind")])
def test_tools_that_mostly_arrive_came_late_and_others_were_swapped(added, advice):
    chat = Claude().turns(1)
    chat.tools = chat.tools[1:] + [chat.tool(f"extra_{number}") for number in range(added)]
    assert only_cause(chat.turns(1)).fix.startswith(advice)


@pytest.mark.parametrize(("blocks", "rides"), [(2, True), (3, False)])
def test_a_block_or_two_that_move_to_each_newest_message_are_a_reminder(blocks, rides):
    def remind(request):
        request["messages"][-1]["content"][:0] = [text(prose(100, f"note {number}")) for number in range(blocks)]

    chat = Claude().turns(1)
    for _ in range(2):
        chat.turn(edit=remind)
    assert ("rides on the newest message" in last(chat).causes[0].summary) == rides


def test_a_last_message_that_is_gone_a_turn_later_was_a_note_and_not_trimmed_history():
    chat = Gpt().turns(1)
    chat.turn(edit=lambda request: request["messages"].append(chat.user(prose(2000, "note"))))
    assert only_cause(chat.turns(1)).fix.startswith("leave a note")


def test_a_change_behind_the_last_marker_is_no_cause():
    chat = Claude()
    for _ in range(3):
        chat.turn(edit=mark_system_only)
    edit_result(chat, 1)
    chat.turn(pause=900, edit=mark_system_only)
    assert codes(chat) == ["expired"]


def thinking(chat, blocks=1):
    """Makes a turn whose reply starts with reasoning."""
    thoughts = [
        {"type": "thinking", "thinking": prose(600, (len(chat.messages), number)), "signature": "c2ln"}
        for number in range(blocks)
    ]
    chat.turn()["response"]["content"][:0] = thoughts
    chat.messages[-2]["content"][:0] = thoughts
    return chat


@pytest.mark.parametrize("blocks", [1, 7])
def test_reasoning_that_left_with_its_turn_is_dropped_history(blocks):
    chat = thinking(Claude().turns(1), blocks).turns(2)
    del chat.messages[3:5]
    assert codes(chat.turns(1)) == ["history-dropped"]


def test_reasoning_is_dropped_on_its_own_if_its_tool_call_is_still_there_though_edited():
    chat = thinking(Claude())
    del chat.messages[1]["content"][1]
    chat.turns(2).messages[1]["content"] = [chat.messages[1]["content"][1] | {"input": {}}]
    assert "thinking-dropped" in codes(chat.turns(1))


@pytest.mark.parametrize(
    ("user_speaks", "keep", "dropped"), [(True, False, True), (False, False, False), (True, True, False)]
)
def test_an_older_model_drops_reasoning_when_the_user_speaks_unless_asked_to_keep_it(user_speaks, keep, dropped):
    chat = Claude()
    chat.model = "claude-sonnet-4-5"
    if keep:
        chat.settings = {"context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]}}
    thinking(thinking(chat))
    if user_speaks:
        chat.messages[-1]["content"].append(text("Also check the invoice."))
    chat.turn(read=stored(chat, 0))
    assert ("thinking-dropped" in codes(chat)) == dropped


def test_openai_is_only_suspected_of_dropping_reasoning_since_it_does_not_say_so():
    chat = Gpt().turns(1)
    chat.messages[1]["reasoning_content"] = prose(600, "thought")
    chat.turns(3).messages.append(chat.user("Also check the invoice."))
    chat.turn(read=2688)
    assert blamed(chat) == ("thinking-dropped", "suspected")


def test_a_history_that_starts_on_the_server_is_not_compared_with_a_whole_one():
    provider, said = Provider(), [{"role": "user", "content": prose(900, "question")}]
    answer = {"role": "assistant", "content": prose(900, "answer")}
    whole = [{"role": "user", "content": prose(900, "opening")}, {"role": "assistant", "content": "Go on."}, *said]
    for fields in ({"previous_response_id": "resp_unlogged", "input": said}, {"input": [*whole, answer, *said]}):
        request = {"model": "gpt-5", "instructions": prose(9000, "system")} | fields
        counts = {"input_tokens": 3000, "input_tokens_details": {"cached_tokens": 0}, "output_tokens": 200}
        output = [
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": answer["content"]}]}
        ]
        reply = {"object": "response", "output": output, "usage": counts}
        provider.records.append({"url": "https://api.openai.com/v1/responses", "request": request, "response": reply})
    assert codes(provider) == ["unexplained"] and noted(provider, "starts on the server")


# Markers


def test_a_text_whose_index_shifts_as_a_converse_cache_point_moves_on_has_not_changed_form():
    point, question, note = {"cachePoint": {"type": "default"}}, {"text": prose(9000, "question")}, {"text": "Thanks."}
    answer = {"role": "assistant", "content": [{"text": prose(300, "answer")}]}
    first = [{"role": "user", "content": [question, point, note, point]}]
    second = [{"role": "user", "content": [question, note]}, answer, {"role": "user", "content": [note, point]}]
    provider = Provider()
    for messages, read in ((first, 0), (second, 2000)):
        counts = {"inputTokens": 3, "cacheReadInputTokens": read, "cacheWriteInputTokens": 2400 - read}
        provider.records.append(
            {
                "url": "https://bedrock-runtime.us-east-1.amazonaws.com/model/anthropic.claude-sonnet-4-6/converse",
                "request": {"messages": messages},
                "response": {"output": {"message": answer}, "usage": counts},
            }
        )
    assert codes(provider) == ["unexplained"]


@pytest.mark.parametrize(("characters", "code"), [(4700, "below-minimum"), (5300, "marker-ignored")])
def test_a_marked_prefix_estimated_at_under_a_quarter_over_the_minimum_may_be_too_short(characters, code):
    chat = bare(Claude, characters)
    chat.minimum = 8192  # Nothing is ever written.
    for _ in range(2):
        chat.turn(edit=mark_system_only)
    assert codes(chat) == [code]


def test_a_long_run_of_tool_calls_is_suspected_of_outrunning_the_lookback_though_it_should_count_once():
    chat = Claude().turns(1)
    for number in range(12):
        chat.messages[-2]["content"].append({"type": "tool_use", "id": f"c{number}", "name": "search", "input": {}})
        chat.messages[-1]["content"].append({"type": "tool_result", "tool_use_id": f"c{number}", "content": "None."})
    assert blamed(chat.turns(1)) == ("lookback", "suspected")


# Time


@pytest.mark.parametrize(("pause", "advice"), [(3600, 'set "ttl": "1h"'), (3601, "no lifetime that this API offers")])
def test_the_long_lifetime_is_advised_only_for_a_pause_that_it_covers(pause, advice):
    chat = Claude().turns(1)
    chat.turn(pause=pause)
    assert only_cause(chat).fix.startswith(advice)


@pytest.mark.parametrize(("gap", "code"), [(0, "unexplained"), (0.9, "concurrent"), (1, "unexplained")])
def test_without_timings_calls_under_a_second_apart_are_suspected_of_overlapping(gap, code):
    """A log that gives every call the same time says nothing."""
    for chat in two_customers(Claude):
        del chat.turn(pause=gap, read=0)["first_byte_ms"]
    assert codes(chat) == [code]


@pytest.mark.parametrize(("warm", "code"), [(0.88, "concurrent"), (0.92, "unexplained")])
def test_overlap_explains_nothing_if_the_earlier_call_found_nine_tenths_of_the_prefix_cached(warm, code):
    first, second = two_customers(Gpt)
    first.turn()
    usage(first)["prompt_tokens_details"]["cached_tokens"] = round(stored(first) * warm)
    second.turn(pause=0.2, read=0)
    assert codes(second) == [code]


@pytest.mark.parametrize(("pause", "named"), [(120, False), (121, True)])
def test_an_unexplained_miss_names_a_pause_of_over_two_minutes(pause, named):
    chat = on_unknown_server(Gpt()).turns(2)
    chat.turn(pause=pause, read=0)
    assert only_cause(chat).fix.endswith(" idle") == named


@pytest.mark.parametrize(("turns", "doubted"), [(2, False), (3, True)])
def test_an_endpoint_is_doubted_to_cache_at_all_only_from_the_third_call_without_a_read(turns, doubted):
    chat = Gpt()
    chat.settings = {"prompt_cache_key": "chat"}
    for _ in range(turns):
        chat.turn(read=0)
    assert ("caches prompts of this size at all" in only_cause(chat).fix) == doubted


@pytest.mark.parametrize(("growth", "code"), [(-500, "server-edit"), (500, "unexplained")])
def test_automatic_truncation_is_blamed_only_if_the_input_shrank(growth, code):
    chat = Gpt()
    chat.settings = {"truncation": "auto"}
    chat.turns(2).turn(read=0)
    usage(chat)["prompt_tokens"] = stored(chat, -2) + growth
    assert codes(chat) == [code]


# Accounts, models and settings


def with_headers(*each_turn):
    chat = Claude()
    for headers in each_turn:
        chat.turn(read=0)["headers"] = headers
    return chat


@pytest.mark.parametrize(("first", "code"), [({"anthropic-workspace-id": "a"}, "cache-identity"), ({}, "unexplained")])
def test_a_header_that_only_one_call_logged_is_no_change_of_account(first, code):
    assert codes(with_headers(first, {"anthropic-workspace-id": "b"})) == [code]


@pytest.mark.parametrize(("known", "code"), [({}, "cache-identity"), ({"anthropic-workspace-id": "a"}, "unexplained")])
def test_another_api_key_is_no_suspect_within_one_workspace(known, code):
    keys = [{"x-api-key": f"[redacted:api-key:ab12:{digit * 12}]"} | known for digit in "12"]
    assert codes(with_headers(*keys)) == [code]


def test_the_order_of_beta_names_is_no_change():
    assert codes(with_headers({"anthropic-beta": "one,two"}, {"anthropic-beta": "two, one"})) == ["unexplained"]


def test_another_model_explains_its_other_host():
    chat = Gpt().turns(1)
    assert codes(on_unknown_server(chat).turns(1)) == ["model-changed"]


def test_an_alias_and_its_dated_name_are_one_model_even_if_the_replies_name_none():
    chat = Claude()
    for model in ("claude-sonnet-4-5", "claude-sonnet-4-5-20250929"):
        chat.model = model
        del chat.turn(read=0)["response"]["model"]
    assert codes(chat) == ["unexplained"]


def test_a_budget_that_comes_with_its_switch_is_one_change():
    chat = Claude().turns(1)
    chat.settings = {"thinking": {"type": "enabled", "budget_tokens": 2000}}
    assert only_cause(chat.turns(1)).path == "thinking.type"


@pytest.mark.parametrize(("earlier_image", "code"), [(False, "setting-changed"), (True, "unexplained")])
def test_only_a_conversations_first_image_is_a_suspect(earlier_image, code):
    chat = Claude()
    chat.messages[0]["content"][:0] = [IMAGE] * earlier_image
    chat.turns(2).messages[-1]["content"].append(IMAGE)
    chat.turn(read=2700)
    assert codes(chat) == [code]


def test_a_first_image_is_no_suspect_on_an_automatic_cache():
    chat = Gpt().turns(4)
    chat.messages.append(chat.user([{"type": "image_url", "image_url": {"url": "https://example.test/a.png"}}]))
    chat.turn(read=2688)
    assert codes(chat) == ["unexplained"]


def with_billing_header(host, model=Claude.model):
    chat = Claude()
    chat.url, chat.model = f"https://{host}/v1/messages", model
    for digit in "12":
        header = text(f"x-anthropic-billing-header: cc_version=2.1.0; cch=a{digit * 4};")
        chat.turn(edit=lambda request, header=header: request["system"].insert(0, header))
    return chat


def test_the_billing_header_is_harmless_at_anthropic_and_only_suspected_at_a_gateway_that_may_pass_it_on():
    assert blamed(with_billing_header("api.anthropic.com")) == ("unexplained", "suspected")
    assert blamed(with_billing_header("gateway.example.test")) == ("volatile-value", "suspected")


def test_the_billing_header_certainly_spoils_an_automatic_cache():
    chat = with_billing_header("llm.example.test", "house-model")
    for record in chat.provider.records:
        counts = record["response"]["usage"]
        record["response"]["usage"] = {
            "input_tokens": counts["cache_creation_input_tokens"],
            "cache_read_input_tokens": 0,
        }
    assert blamed(chat) == ("volatile-value", "confirmed")
    assert forecast(chat) < 1000


# A short text that varies, ahead of a long one that does not


def with_varying_start(starts, shared=9000, pause=10, read=0, model=Gpt.model):
    provider = Provider()
    for number, start in enumerate(starts):
        chat = bare(Gpt, shared, provider=provider, session=f"user-{number}", seed=f"u{number}-")
        chat.model, chat.system = model, f"{start}\n{chat.system}"
        chat.turn(pause=pause, read=read)
    return codes(chat) == ["varying-start"]


TOPICS = ["Topic: billing", "Topic: returns", "Topic: parcels"]


def test_a_varying_start_takes_three_different_requests_since_two_may_be_two_agents():
    assert with_varying_start(TOPICS)
    assert not with_varying_start(TOPICS[:2])
    assert not with_varying_start([*TOPICS[:2], TOPICS[0]], pause=1000)


@pytest.mark.parametrize(
    ("model", "characters", "advised"),
    [("house-model", 3800, False), ("house-model", 4300, True), ("gpt-5", 4700, False), ("gpt-5", 5300, True)],
)
def test_the_shared_text_must_be_1024_tokens_and_a_quarter_over_the_models_minimum(model, characters, advised):
    assert with_varying_start(TOPICS, characters, model=model) == advised


def test_a_varying_start_costs_nothing_if_the_requests_are_too_far_apart_or_read_it_anyway():
    assert not with_varying_start(TOPICS, pause=2000)
    assert not with_varying_start(TOPICS, read=2176)


@pytest.mark.parametrize(("keys", "advised"), [("aaa", True), ("abc", False)])
def test_a_value_masked_under_each_hosts_own_key_only_seems_to_vary(keys, advised):
    starts = [f"Key: [redacted:api-key:{key * 4}:{str(number) * 12}]" for number, key in enumerate(keys)]
    assert with_varying_start(starts, model="house-model", pause=4000) == advised


# LangChain's response cache


def looked_up(*lookups):
    """The causes of the last look-up. Each is a tenant, a role, a text, and the model's settings."""
    from langchain_core.caches import InMemoryCache

    cache = replay.watch_cache(InMemoryCache())
    with replay.capture():
        for tenant, role, content, settings in lookups:
            prompt = json.dumps([{"kwargs": {"type": role, "content": content}}])
            with replay.session("shop", tenant=tenant):
                if cache.lookup(prompt, settings) is None:
                    cache.update(prompt, settings, [])
    return [cause.code for cause in replay.why().calls[-1].causes]


@pytest.mark.parametrize(("size", "changed", "near"), [(1000, 135, 1), (1000, 145, 0), (100, 45, 1), (100, 55, 0)])
def test_settings_are_nearly_equal_if_they_differ_by_a_tenth_and_forty_characters(size, changed, near):
    """Any more, and the program meant to call another model."""
    lookups = [("acme", "human", "Hi", (letter * changed).ljust(size, ".")) for letter in "xy"]
    assert looked_up(*lookups) == ["response-cache-miss"] * near


@pytest.mark.parametrize(("role", "near"), [("system", True), ("human", False)])
def test_a_time_is_noise_in_a_system_prompt_but_meaning_in_a_question(role, near):
    lookups = [("acme", role, f"The shop at 09:4{minute}", "model") for minute in (1, 2)]
    assert looked_up(*lookups) == ["response-cache-miss"] * near


@pytest.mark.parametrize(("writer", "leaked"), [("acme", True), (None, False)])
def test_an_entry_that_was_written_for_no_tenant_belongs_to_nobody(writer, leaked):
    lookups = [(tenant, "human", "Hi", "model") for tenant in (writer, "bolt")]
    assert looked_up(*lookups) == ["response-cache-tenant"] * leaked


@pytest.mark.parametrize(("waited_s", "is_blamed"), [(101, True), (99, False), (0, False)])
def test_the_rate_limiter_is_blamed_only_if_the_entry_would_have_lasted_without_its_wait(waited_s, is_blamed):
    chat, folder = Claude(), CaptureFolder(Path("captures"), Masker(Key(b"test")), Origin())
    for number, (record, waited_ms) in enumerate(((chat.turn(), None), (chat.turn(pause=400), waited_s * 1000))):
        body, reply = (json.dumps(record[side]).encode() for side in ("request", "response"))
        call = OpenCall(session="chat", uid=str(number), started=record["ts"], envelope=Envelope(chat.url), body=body)
        folder.begin(call)
        folder.finish(call, Outcome(status=200, waited_ms=waited_ms), reply)
    [cause] = replay.why("chat").calls[-1].causes
    assert (cause.code, "rate limiter" in cause.summary, "limiter" in cause.fix) == ("expired", is_blamed, is_blamed)


@pytest.mark.parametrize(
    ("key", "steady", "expected"),
    [
        pytest.param("bbbb", "2" * 8, ("unseen", Note.MASKED_OTHERWISE), id="another key"),
        pytest.param("aaaa", "2" * 8, ("edit", None), id="the same key"),
        pytest.param("aaaa", "1" * 8, ("volatile", None), id="the same key, and equal but for volatile values"),
    ],
)
def test_unequal_hashes_show_a_change_only_under_one_key(key, steady, expected):
    before, after = f"[hidden:300:aaaa:{'1' * 12}:{'1' * 8}]", f"[hidden:300:{key}:{'2' * 12}:{steady}]"
    [difference] = text_differences(before, after)
    assert (difference.nature, difference.hidden_by) == expected
