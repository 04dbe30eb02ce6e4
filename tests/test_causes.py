"""One case for each way of losing the cache, written from the providers' rules and from public bug reports."""

import json
import subprocess
import sys
import unicodedata

import pytest

import replay
from replay.analysis.diffing.leaves import leaves
from replay.causes.catalog import KINDS
from tests.support.conversations import MARKER, Claude, Gpt, prose

PNG = "iVBORw0KGgo" + "AbCd0123+/xy" * 400


def last(chat):
    return replay.why(chat.save()).calls[-1]


def blamed(chat):
    call = last(chat)
    assert call.missed, call
    return [(cause.code, cause.path) for cause in call.causes if cause.role != "advice"]


def with_thinking(chat):
    """Put a reasoning block ahead of the newest reply, as if the model had sent it."""
    block = {"type": "thinking", "thinking": prose(1500, len(chat.messages)), "signature": "c2ln"}
    chat.provider.records[-1]["response"]["content"].insert(0, block)
    chat.messages[-2]["content"].insert(0, block)


@pytest.mark.parametrize(
    ("before", "after", "kind"),
    [
        ("Now: 2026-11-02T09:00:01.123456+00:00", "Now: 2026-11-02T09:00:59.000001+00:00", "time"),
        ("It is 11:59 AM", "It is 12:00 PM", "time"),
        ("Today is Saturday, January 31, 2026.", "Today is Sunday, February 1, 2026.", "date"),
        ("Date: Mon, 02 Nov 2026", "Date: Tue, 03 Nov 2026", "date"),
        ("Trace 0b9e4c1e-aaaa-4bbb-8ccc-deadbeefcafe", "Trace f3d2a1b0-1234-4abc-9def-0123456789ab", "id"),
        ("Write to /tmp/tmpabcxyz/out", "Write to /tmp/tmpqq_rst/out", "temporary path"),
        ("See https://x.test/a?X-Amz-Signature=ab", "See https://x.test/a?X-Amz-Signature=zy", "signature"),
    ],
)
def test_volatile_values(before, after, kind):
    chat = Claude()
    base, chat.system = chat.system, f"{chat.system}{before}\nBe brief."
    chat.turns(2).system = f"{base}{after}\nBe brief."
    chat.turn()
    [cause] = last(chat).causes
    assert (cause.code, cause.path) == ("volatile-value", "system[0].text")
    assert f" {kind} in the system prompt" in cause.summary
    assert chat.system[: cause.offset] == f"{base}{before}"[: cause.offset] and cause.offset >= len(base)


@pytest.mark.parametrize(
    ("before", "after", "told"),
    [
        ("Use at most 3 sentences.", "Use at most 5 sentences.", "the system prompt changed"),
        ("You may refund.", "You may not refund.", "text was inserted"),
        ("Be brief.", "Be brief. ", "only whitespace differs"),
        ("a\nb\n", "a\r\nb\r\n", "only line ends differ"),
        ("café", unicodedata.normalize("NFD", "café"), "only the Unicode form differs"),
        ("ab", "a\u200bb", "only invisible characters differ"),
        ("skill a\nskill b\n", "skill b\nskill a\n", "the same lines are in another order"),
    ],
)
def test_edits_that_are_not_volatile(before, after, told):
    chat = Claude()
    base, chat.system = chat.system, chat.system + before
    chat.turns(2).system = base + after
    chat.turn()
    [cause] = last(chat).causes
    assert cause.code == "system-changed" and cause.summary.endswith(told)


def test_a_clock_and_an_edit_in_one_text_are_two_causes():
    chat = Claude()
    base, chat.system = chat.system, f"It is 09:00:01.\n{chat.system}Be brief."
    chat.turns(2).system = f"It is 09:00:30.\n{base}Be thorough."
    chat.turn()
    assert [(cause.code, cause.role) for cause in last(chat).causes] == [
        ("volatile-value", "counted"),
        ("system-changed", "hidden"),
    ]


def reverse(mapping):
    items = list(mapping.items())
    mapping.clear()
    mapping.update(reversed(items))


EDITS = {
    "a tool's description": (lambda c: c.tools[1].update(description="New."), "tools-changed", "tools[1].description"),
    "a new parameter": (
        lambda c: c.tools[2]["input_schema"]["properties"].update(page={"type": "integer"}),
        "tools-changed",
        "tools[2].input_schema.properties.page",
    ),
    "a tool removed": (lambda c: c.tools.pop(1), "tools-changed", "tools[1]"),
    "tools reversed": (lambda c: c.tools.reverse(), "tools-reordered", "tools[0]"),
    "keys of a tool's input": (
        lambda c: reverse(c.messages[1]["content"][1]["input"]),
        "key-order",
        "messages[1].content[1].input",
    ),
    "a message inserted": (lambda c: c.messages.insert(1, c.user("Note.")), "history-edited", "messages[1].content[0]"),
    "a block cut": (lambda c: c.messages[3]["content"].pop(0), "history-edited", "messages[3].content[0]"),
    "a result cleared": (
        lambda c: c.messages[4]["content"][0].update(content="[cleared]"),
        "history-edited",
        "messages[4].content[0].content",
    ),
    "turns swapped": (
        lambda c: c.messages.__setitem__(slice(1, 5), c.messages[3:5] + c.messages[1:3]),
        "history-reordered",
        "messages[",
    ),
    "turns dropped": (lambda c: c.messages.__delitem__(slice(1, 5)), "history-dropped", "messages[1]"),
    "another model": (lambda c: setattr(c, "model", "claude-opus-4-8"), "model-changed", "model"),
    "thinking switched on": (
        lambda c: c.settings.update(thinking={"type": "adaptive"}),
        "setting-changed",
        "thinking.type",
    ),
    "a forced tool": (lambda c: c.settings.update(tool_choice={"type": "any"}), "setting-changed", "tool_choice"),
}


@pytest.mark.parametrize("name", EDITS)
def test_a_change_is_named_with_or_without_usage(name):
    edit, code, path = EDITS[name]
    for usage, evidence in ((True, "confirmed"), (False, "predicted")):
        chat = Claude()
        for _ in range(4):
            chat.turn(usage=usage)
        edit(chat)
        chat.turn(usage=usage)
        [(found, place)] = blamed(chat)
        assert (found, place[: len(path)], last(chat).evidence, last(chat).parent) == (code, path, evidence, "chat:4")


def test_the_tokens_read_tell_which_cause_counted():
    chat = Claude().turns(4)
    chat.messages[6]["content"][0]["content"] = "[cleared]"
    chat.turn(pause=400)
    assert {cause.code: cause.role for cause in last(chat).causes} == {"history-edited": "hidden", "expired": "counted"}


def test_a_change_that_the_provider_read_past_is_not_the_one_that_counted():
    chat = Claude().turns(5)
    read = chat.provider.records[-1]["response"]["usage"]["cache_read_input_tokens"]
    chat.tools.reverse()  # As if another worker, with this order, had served the earlier turns.
    chat.messages[8]["content"][0]["content"] = "[cleared]"
    chat.turn(read=read)
    assert {c.code: c.role for c in last(chat).causes} == {"tools-reordered": "hidden", "history-edited": "counted"}


def test_a_late_edit_does_not_bear_a_miss_that_began_before_it():
    chat = Gpt().turns(12)
    chat.messages[-3]["content"] = "[cleared]"
    chat.turn(read=0)
    assert [(cause.code, cause.role) for cause in last(chat).causes] == [
        ("unexplained", "counted"),
        ("history-edited", "hidden"),
    ]


def test_an_image_is_described_and_never_printed():
    chat = Claude()
    source = {"type": "base64", "media_type": "image/png", "data": PNG}
    chat.messages[0]["content"].insert(0, {"type": "image", "source": source})
    chat.turns(2)
    source["data"] = PNG[:-4] + "AAAA"
    chat.turn()
    [cause] = last(chat).causes
    assert (cause.code, cause.path) == ("history-edited", "messages[0].content[0].source.data")
    assert cause.excerpt.lead.startswith("‹image/png, 3,608 bytes, hash ")


def test_json_inside_a_string():
    chat = Gpt().turns(4)
    function = chat.messages[1]["tool_calls"][0]["function"]
    function["arguments"] = json.dumps(json.loads(function["arguments"]), sort_keys=True)
    chat.turn()
    assert blamed(chat) == [("key-order", "messages[2].tool_calls[0].function.arguments")]


def test_reasoning_dropped_by_the_client():
    chat = Claude()
    for _ in range(3):
        with_thinking(chat.turns(1))
    for message in chat.messages[1:4:2]:
        message["content"].pop(0)
    chat.turn()
    assert blamed(chat) == [("thinking-dropped", "messages[1].content[0]")]


@pytest.mark.parametrize(
    ("model", "code"), [("claude-sonnet-4-5", "thinking-dropped"), ("claude-sonnet-4-6", "unexplained")]
)
def test_reasoning_dropped_by_the_server(model, code):
    chat = Claude()
    chat.model = model
    for _ in range(3):
        with_thinking(chat.turns(1))
    chat.messages[-1]["content"].append({"type": "text", "text": "And the stove?"})
    chat.turn(read=chat.provider.records[1]["response"]["usage"]["cache_read_input_tokens"])
    assert [found for found, _ in blamed(chat)] == [code]


def test_context_editing_on_the_server():
    chat = Claude().turns(4)
    chat.turn(read=2700)["response"]["context_management"] = {"applied_edits": [{"type": "clear_tool_uses_20250919"}]}
    assert blamed(chat) == [("server-edit", "")]


def test_a_compaction_block_from_the_provider():
    chat = Claude().turns(4)
    block = {"type": "compaction", "content": "They want a tent."}
    chat.provider.records[-1]["response"]["content"].insert(0, block)
    chat.messages[-2]["content"].insert(0, block)
    chat.turn(read=2700)
    call = last(chat)
    assert (call.verdict, call.causes[0].code, call.causes[0].path) == ("hit", "compaction", "messages[7].content[0]")


@pytest.mark.parametrize(
    ("chat", "pause", "evidence"), [(Claude, 301, "confirmed"), (Gpt, 2400, "suspected"), (Gpt, 90_000, "confirmed")]
)
def test_expiry(chat, pause, evidence):
    chat = chat().turns(2)
    chat.turn(pause)
    assert (blamed(chat), last(chat).evidence) == ([("expired", "")], evidence)


@pytest.mark.parametrize(("added", "missed"), [(16, False), (17, True)])
def test_lookback_ends_at_twenty_positions(added, missed):
    for usage in (True, False):
        chat = Claude().turns(2)
        chat.messages[-1]["content"] += [{"type": "text", "text": f"Note {n}."} for n in range(added)]
        chat.turn(usage=usage)
        assert [cause.code for cause in last(chat).causes] == ["lookback"] * missed


def test_a_marker_that_moved_back():
    def move_back(request):
        del request["messages"][-1]["content"][-1]["cache_control"]
        request["messages"][2]["content"][-1]["cache_control"] = MARKER

    chat = Claude().turns(3)
    chat.turn(edit=move_back)
    assert blamed(chat) == [("breakpoint-misplaced", "messages[2].content[0]")]


def test_a_history_that_is_never_marked_gets_advice_with_its_worth():
    chat = Claude()
    for _ in range(5):
        chat.turn(edit=lambda request: request["messages"][-1]["content"][-1].pop("cache_control"))
    diagnosis = replay.why(chat.save())
    [finding] = diagnosis.findings
    assert (diagnosis.totals.misses, finding.code, finding.role) == (0, "breakpoint-misplaced", "advice")
    assert finding.avoidable_usd == pytest.approx(finding.avoidable_tokens * 2.7e-6) and finding.avoidable_tokens > 3000


def test_markers_that_a_gateway_drops_are_not_blamed_on_the_request():
    chat = Claude()
    chat.minimum = 10**9
    assert blamed(chat.turns(3)) == [("marker-ignored", "messages[4].content[0]")]
    assert "gateway" in last(chat).causes[0].fix


def test_no_marker_and_too_short():
    chat = Claude()
    chat.marker = None
    assert (blamed(chat.turns(2)), last(chat).verdict) == ([("no-breakpoint", "")], "uncached")
    chat = Claude()
    chat.model, chat.minimum = "claude-haiku-4-5", 4096
    assert (blamed(chat.turns(2)), last(chat).verdict) == ([("below-minimum", "")], "uncached")


def refused(record, message):
    record |= {"status": 400, "response": {"type": "error", "error": {"message": message}}}


def test_a_fifth_marker():
    chat = Claude().turns(2)
    for tool in chat.tools:
        tool["cache_control"] = MARKER
    refused(chat.turn(), "A maximum of 4 blocks with cache_control may be provided.")
    assert (last(chat).verdict, [cause.code for cause in last(chat).causes]) == ("error", ["too-many-breakpoints"])


def test_a_change_that_ends_in_a_400_is_still_listed():
    chat = Claude().turns(2)
    chat.system += "Be brief."
    refused(chat.turn(), "The thinking block is bound to a different conversation.")
    call = last(chat)
    assert (call.verdict, call.causes[0].code, call.causes[0].role) == ("error", "system-changed", "counted")


def test_workers_that_start_together():
    first = Claude().turns(1)
    second = Claude(first.provider, seed="b")
    second.turn(pause=0.2)
    assert blamed(second) == [("concurrent", "")]


@pytest.mark.parametrize(
    ("change", "evidence"),
    [
        (lambda chat: chat.fields.update(headers={"Authorization": "Bearer second-key"}), "suspected"),
        (lambda chat: chat.settings.update(prompt_cache_key="fresh"), "suspected"),
        (lambda chat: setattr(chat, "url", "https://eu.api.openai.com/v1/chat/completions"), "confirmed"),
    ],
)
def test_another_cache(change, evidence):
    chat = Gpt()
    chat.fields["headers"] = {"Authorization": "Bearer first-key"}
    change(chat.turns(2))
    chat.turn(read=0)
    assert ([code for code, _ in blamed(chat)], last(chat).evidence) == (["cache-identity"], evidence)
    assert "-key" not in repr(last(chat))


def test_an_undocumented_setting_is_only_a_suspect_and_a_hit_clears_it():
    chat = Claude().turns(2)
    chat.fields["headers"] = {"anthropic-beta": "a"}
    chat.turn(read=0)
    assert (blamed(chat), last(chat).evidence) == ([("setting-changed", "headers.anthropic-beta")], "suspected")
    for beta, read in (("b", None), ("c", 0)):
        chat.fields["headers"] = {"anthropic-beta": beta}
        chat.turn(read=read)
    assert blamed(chat) == [("unexplained", "")]


def test_a_random_miss_blames_no_innocent_change():
    chat = Gpt().turns(3)
    chat.settings |= {"temperature": 0.2, "max_tokens": 99, "metadata": {"trace": "x"}}
    chat.turn(read=0)
    assert blamed(chat) == [("unexplained", "")]


def test_a_reply_that_goes_back_changed_to_a_server_that_kept_it():
    chat = Gpt().turns(1)
    first = chat.provider.records[0]["response"]
    first["usage"]["completion_tokens"] = 500
    chat.messages[1]["content"] = chat.messages[1]["content"].upper()
    chat.turn(read=first["usage"]["prompt_tokens"] + 2)
    assert blamed(chat) == [("reply-altered", "messages[2].content")]


@pytest.mark.parametrize(("host", "usage"), [("https://gateway.test", True), ("https://api.anthropic.com", False)])
def test_the_billing_header_counts_only_away_from_anthropic(host, usage):
    chat = Claude()
    chat.url = f"{host}/v1/messages"
    for turn in range(3):
        header = {"type": "text", "text": f"x-anthropic-billing-header: cc_version=2.1.37; cch=0{turn}a1f;"}
        chat.turn(usage=usage, edit=lambda request, header=header: request["system"].insert(0, header))
    assert [(cause.code, cause.path) for cause in last(chat).causes] == [("volatile-value", "system[0].text")] * usage


@pytest.mark.parametrize(
    ("reason", "agrees"), [("system_changed", True), ("tools_changed", False), ("unavailable", None)]
)
def test_the_providers_own_reason_stands_beside_ours(reason, agrees):
    chat = Claude().turns(2)
    chat.system += "Be brief."
    chat.turn()["response"]["diagnostics"] = {"cache_miss_reason": {"type": reason}}
    assert (last(chat).provider_reason, last(chat).provider_agrees) == (reason, agrees)


@pytest.mark.parametrize(
    ("damage", "told"),
    [
        (
            lambda q: q["system"][0].update(
                text=q["system"][0]["text"][:500] + "... (litellm_truncated skipped 8500 chars)"
            ),
            "cut",
        ),
        (lambda q: q.update(json.loads(json.dumps({key: q.pop(key) for key in list(q)}, sort_keys=True))), "sorted"),
    ],
)
def test_a_loggers_marks_are_not_blamed(damage, told):
    chat = Claude().turns(2)
    damage(chat.turn(read=0)["request"])
    assert blamed(chat) == [("not-visible" if told == "cut" else "unexplained", "")]
    assert any(told in note for note in last(chat).notes)


@pytest.mark.parametrize(("key", "code"), [("aaaa", "volatile-value"), ("bbbb", "unexplained")])
def test_placeholders_compare_only_under_one_key(key, code):
    chat = Claude()
    base, chat.system = chat.system, f"{chat.system}[redacted:key:aaaa:{'1' * 12}]"
    chat.turns(2).system = f"{base}[redacted:key:{key}:{'2' * 12}]"
    chat.turn()
    assert [found for found, _ in blamed(chat)] == [code]
    assert ("REPLAY_KEY" in "".join(last(chat).notes)) == (key == "bbbb")


def test_every_code_has_a_page():
    assert all(page.broken != page.repaired and page.meaning for page in (kind.page for kind in KINDS.values()))


def test_a_marker_on_one_of_a_results_blocks_counts():
    def nest(request):
        del request["system"][0]["cache_control"]
        result = request["messages"][-1]["content"][0]
        marked = {"type": "text", "text": result["content"], "cache_control": result.pop("cache_control")}
        result["content"] = [{"type": "text", "text": "Found:"}, marked]

    chat = Claude().turns(1)
    chat.provider.records.clear()
    for _ in range(2):
        chat.turn(usage=False, edit=nest)
        del chat.messages[-2:]
    assert (last(chat).verdict, last(chat).causes) == ("hit", [])


def test_an_alias_that_moves_to_another_snapshot_is_a_change_of_model():
    chat = Gpt()
    chat.turn()["response"]["model"] = "gpt-5-2026-08-06"
    chat.turn(read=0)["response"]["model"] = "gpt-5-2026-11-20"
    assert blamed(chat) == [("model-changed", "model")]


@pytest.mark.parametrize("setting", [{"thinking": {"type": "enabled"}}, {"reasoning": {"max_tokens": 2000}}])
def test_a_gateways_switch_for_reasoning_is_named(setting):
    chat = Gpt().turns(2)
    chat.settings = setting
    chat.turn(read=0)
    assert [code for code, _ in blamed(chat)] == ["setting-changed"]


def test_a_changed_role_is_placed_at_the_role():
    chat = Gpt().turns(2)
    chat.turn(edit=lambda request: request["messages"][0].update(role="developer"))
    assert blamed(chat) == [("system-changed", "messages[0].role")]


@pytest.mark.parametrize("by_logger", [True, False])
def test_usage_tells_a_loggers_cut_from_the_programs(by_logger):
    def cut(request):
        request["system"][0]["text"] = request["system"][0]["text"][:4000] + "...[truncated]"

    chat = Claude().turns(2)
    record = chat.turn(pause=400, edit=None if by_logger else cut)
    cut(record["request"])
    assert ("system-changed" in dict(blamed(chat))) is not by_logger
    assert any("logger" in note for note in last(chat).notes) is by_logger


def test_a_value_that_also_changes_on_hits_is_not_blamed():
    chat = Claude()
    for number, pause in enumerate((10, 10, 10, 400)):
        system = chat.turn(pause)["request"]["system"][0]
        system["text"] = f"Write to <EMAIL_{number}>.\n{system['text']}"
    assert blamed(chat) == [("expired", "")]


def test_an_unexplained_miss_says_what_the_log_hides():
    chat = Claude(system_size=30_000).turns(1)
    chat.turn(read=0)
    for record in chat.provider.records:
        record["request"]["system"][0]["text"] = chat.system[:1024]
        del record["ts"]
    call = last(chat)
    assert ["cut" in call.notes[0], "no times" in call.notes[1], "replay.capture()" in call.causes[0].fix] == [True] * 3


@pytest.mark.parametrize("kind", [Claude, Gpt])
def test_the_newest_exchange_moved_ahead_of_older_ones(kind):
    chat = kind().turns(4)
    chat.messages[1:] = [*chat.messages[-2:], *chat.messages[1:-2], chat.user("Go on.")]
    chat.turn()
    assert {code for code, _ in blamed(chat)} <= {"history-reordered", "history-edited"}


def test_a_newest_first_history_is_reordered():
    chat = Claude()
    exchanges = []
    for turn in range(3):
        question = chat.user(prose(3000, turn))
        chat.messages = [*exchanges, question]
        reply = chat.turn()["response"]
        exchanges = [question, {"role": "assistant", "content": reply["content"]}, *exchanges]
    assert [code for code, _ in blamed(chat)] == ["history-reordered"]


@pytest.mark.parametrize("attachment", ["screenshot", "citations"])
def test_an_attachment_that_changes_how_the_prompt_is_rendered(attachment):
    chat = Claude().turns(2)
    newest = chat.messages[-1]["content"]
    if attachment == "screenshot":
        newest[0]["content"] = [{"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}]
    else:
        source = {"type": "text", "media_type": "text/plain", "data": "Terms."}
        newest.append({"type": "document", "source": source, "citations": {"enabled": True}})
    chat.turn(read=2700 if attachment == "screenshot" else 0)
    assert [code for code, _ in blamed(chat)] == ["setting-changed"]


def test_a_new_conversation_that_misses_with_another_setting_names_it():
    first = Claude().turns(1)
    second = Claude(first.provider, seed="b")
    second.settings = {"thinking": {"type": "adaptive"}}
    second.turn(read=0)
    assert blamed(second) == [("setting-changed", "thinking.type")] and last(second).evidence == "suspected"


def test_explicit_mode_reads_only_where_a_marker_stands():
    def mark(request):
        newest = request["messages"][-1]
        newest["content"] = [
            {"type": "text", "text": newest["content"], "prompt_cache_breakpoint": {"mode": "explicit"}}
        ]

    chat = Gpt()
    chat.model, chat.settings = "gpt-5.6", {"prompt_cache_options": {"mode": "explicit"}}
    for _ in range(2):
        chat.turn(usage=False, edit=mark)
    assert blamed(chat) == [("lookback", "")]


def test_a_token_count_in_a_log_without_urls_is_no_call():
    chat = Claude().turns(2)
    chat.provider.records.append({"request": chat.request(), "response": {"input_tokens": 4800}})
    assert len(replay.why(chat.save()).calls) == 2


def test_several_differences_in_one_block_are_all_found_with_their_places():
    before = {"enum": ["a", "b"], "gone": 1, "order": {"x": 1, "y": 2}, "same": {"k": [1]}, "text": "one\ntwo"}
    after = {"come": 1, "enum": ["b", "a"], "order": {"y": 2, "x": 1}, "same": {"k": [1]}, "text": "one\nthree"}
    assert [(leaf.path, leaf.kind) for leaf in leaves(before, after, ("schema",))] == [
        (("schema", "come"), "added"),
        (("schema", "enum"), "shuffled"),
        (("schema", "gone"), "removed"),
        (("schema", "order"), "key-order"),
        (("schema", "text"), "value"),
    ]


@pytest.mark.parametrize("mistake", ["old-result", "key-order"])
def test_one_edited_text_or_reordered_keys_do_not_load_deepdiff(mistake):
    chat = Claude().turns(3)
    if mistake == "old-result":
        chat.messages[2]["content"][0]["content"] = "[cleared]"
    else:
        chat.tools = json.loads(json.dumps(chat.tools, sort_keys=True))
    code = (
        f"import replay, sys; print(replay.why({str(chat.turns(1).save())!r}).totals.misses, 'deepdiff' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["1", "False"]
