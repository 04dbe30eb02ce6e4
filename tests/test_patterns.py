"""Causes that show only across calls. Each has a variant that must be found, and look-alikes that must not."""

from pathlib import Path

import openai
import pytest

import replay
from replay.diagnosis.diagnosed import DiagnosedLog
from replay.ingest import targets
from tests.support import llama
from tests.support.commands import run
from tests.support.conversations import Claude, Gpt, prose
from tests.support.servers import Hosted, OwnServer, calls, counts, play, told


def healthy(sizes):
    return sizes[-1] // 16 * 16


# reads-stuck


@pytest.mark.parametrize(
    ("kind", "level", "fix"),
    [
        (OwnServer, 0, "prefix cache is on"),
        (Hosted, 0, "caches this model"),
        (Hosted, 1111, "gateway"),
        (Gpt, 1024, "prompt_cache_key"),
    ],
)
def test_reads_that_stay_level_are_one_finding_with_a_fix_for_that_server(kind, level, fix):
    [finding] = replay.why(play(kind(), 7, lambda sizes: level).save()).findings
    assert (finding.code, finding.evidence, len(finding.calls)) == ("reads-stuck", "suspected", 6)
    assert fix in finding.fix


def test_reads_that_stay_level_on_a_cache_with_markers_point_at_a_gateway():
    chat = Claude()
    for _ in range(5):
        chat.turn(read=0)
    assert told(chat)[-1] == "reads-stuck" and "gateway" in calls(chat)[-1].main_cause.fix


@pytest.mark.parametrize(("misses", "code"), [(2, "unexplained"), (3, "reads-stuck")])
def test_two_misses_in_a_row_are_chance(misses, code):
    chat = play(Hosted(), 4 + misses, lambda sizes: healthy(sizes) * (len(sizes) < 4))
    assert told(chat)[4:] == [code] * misses


def test_a_clock_is_not_taken_for_stuck_reads():
    chat = Gpt()
    system = chat.system
    for minute in range(5):
        chat.system = f"It is 10:0{minute}.\n{system}"
        chat.turn()
    assert set(told(chat)[1:]) == {"volatile-value"}


# Replicas


@pytest.mark.parametrize("replicas", [2, 4, 8])
def test_replicas_in_rotation_are_one_finding(replicas):
    chat = OwnServer()
    chat.result_size = 6000
    play(chat, replicas + 4, lambda sizes: healthy(sizes[: 1 - replicas]) if len(sizes) >= replicas else 0)
    [finding] = replay.why(chat.save()).findings
    assert (finding.code, finding.evidence) == ("cache-identity", "suspected")
    assert f"{replicas} turns back" in finding.summary and "replica" in finding.fix


def test_accounts_in_rotation_behind_a_gateway():
    chat, left = Claude(), [0, 0]
    for _ in range(6):
        chat.turn(read=left[-2])
        left.append(counts(chat)["cache_read_input_tokens"] + counts(chat)["cache_creation_input_tokens"])
    assert told(chat)[-1] == "cache-identity" and "account" in calls(chat)[-1].main_cause.fix


def test_one_read_of_an_older_turn_is_no_rotation():
    chat = Hosted()
    chat.result_size = 6000
    play(chat, 8, lambda sizes: healthy(sizes[:-1] if len(sizes) == 6 else sizes))
    assert told(chat)[5:] == ["hit", "unexplained", "hit"]


@pytest.mark.parametrize(
    ("headers", "settings", "code"),
    [
        ({"content-type": "application/json"}, {}, "cache-identity"),
        ({"x-session-affinity": "chat-1"}, {}, "unexplained"),
        ({"content-type": "application/json"}, {"user": "ann"}, "unexplained"),
        ({}, {}, "cache-identity"),
    ],
)
def test_a_missing_affinity_is_suspected_unless_the_log_shows_one(headers, settings, code):
    chat = Hosted()
    chat.url = "https://api.fireworks.ai/inference/v1/chat/completions"
    chat.fields, chat.settings = {"headers": headers}, settings
    assert told(play(chat, 3, lambda sizes: healthy(sizes) * (len(sizes) == 1)))[-1] == code


@pytest.mark.parametrize(("host", "code"), [("api.fireworks.ai", "cache-identity"), ("example.com", "unexplained")])
def test_a_changing_affinity_counts_only_where_the_provider_heeds_it(host, code):
    chat = Hosted()
    chat.url = f"https://{host}/v1/chat/completions"
    for turn in range(2):
        chat.fields = {"headers": {"x-session-affinity": f"request-{turn}"}}
        chat.turn(read=0)
    assert told(chat)[-1] == code


@pytest.mark.parametrize(
    ("model", "sent_back", "code"),
    [("grok-4", False, "thinking-dropped"), ("grok-4", True, "unexplained"), ("house-70b", False, "unexplained")],
)
def test_reasoning_that_is_not_sent_back_is_suspected_where_the_provider_names_it(model, sent_back, code):
    chat = Hosted()
    chat.model = model
    chat.turn()["response"]["choices"][0]["message"]["reasoning_content"] = "Let me think."
    if sent_back:
        chat.messages[-2]["reasoning_content"] = "Let me think."
    chat.turn(read=0)
    assert told(chat)[-1] == code


def reasoning_turns(chat, reads):
    """Rounds of one question and three tool calls with reasoning. Each question after the first reads as given."""
    for number, read in enumerate([None, *reads]):
        if number:
            chat.messages.append(chat.user(f"And question {number}?"))
        for step in range(3):
            chat.turn(read=read if step == 0 else None)
            chat.messages[-2]["reasoning_content"] = prose(6000, (number, step))
    return told(chat)[3::3]


@pytest.mark.parametrize(
    ("reads", "found"),
    [([2688, 0], ["thinking-dropped"] * 2), ([None, 0], ["hit", "unexplained"]), ([7500], ["unexplained"])],
    ids=["each question misses", "an earlier one hit", "it read past the reasoning"],
)
def test_a_chat_template_that_drops_reasoning_at_each_question(reads, found):
    chat = OwnServer()
    chat.result_size = 12_000
    assert reasoning_turns(chat, reads) == found


# evicted


def with_side_calls(kind, sizes, reads):
    """Before each turn, a side call of so many characters. The turn then reads all or nothing."""
    chat = kind().turns(1)
    for number, (size, read) in enumerate(zip(sizes, reads, strict=True)):
        if size:
            side = kind(chat.provider, f"side-{number}", f"s{number}")
            side.system, side.tools = prose(size, number), []
            side.turn(read=0)
        chat.turn(read=None if read else 0)
    return [
        call.main_cause.code if call.lost_tokens else call.verdict for call in calls(chat) if call.session == "chat"
    ]


def test_calls_that_follow_more_traffic_than_any_hit_did_were_evicted():
    found = with_side_calls(OwnServer, [0, 2000, 90_000, 0, 80_000], [True, True, False, True, False])
    assert found == ["cold", "hit", "hit", "evicted", "hit", "evicted"]


@pytest.mark.parametrize(
    ("kind", "sizes", "reads"),
    [
        (Hosted, [0, 9000], [True, False]),
        (OwnServer, [9000, 2000], [True, False]),
        (OwnServer, [0, 0, 9000], [False, True, False]),
    ],
    ids=["a hosted server", "a hit followed more", "a miss followed none"],
)
def test_other_traffic_is_not_blamed_against_the_evidence(kind, sizes, reads):
    assert with_side_calls(kind, sizes, reads)[-1] == "unexplained"


@pytest.mark.parametrize(
    ("host", "is_own"),
    [("localhost:8000", True), ("[::1]:8000", True), ("vllm.ml.svc", True), ("8.8.8.8", False), ("[2606::1]", False)],
)
def test_a_server_is_taken_for_your_own_by_its_address(host, is_own):
    kind = type("Server", (Hosted,), {"url": f"http://{host}/v1/chat/completions"})
    assert (with_side_calls(kind, [9000], [False])[-1] == "evicted") == is_own


@pytest.mark.parametrize(("memory", "verdict"), [("0", "evicted"), ("256", "hit")])
def test_a_title_call_takes_the_only_slot_of_a_real_server_and_the_fix_works(tiny_model, memory, verdict):
    history = [{"role": "system", "content": prose(3000, "system")}]
    with replay.capture(), llama.serve(tiny_model, "--cache-ram", memory) as url:
        client = openai.OpenAI(base_url=f"{url}/v1", api_key="dummy")

        def ask(messages):
            return client.chat.completions.create(model="tiny", messages=messages, max_tokens=4).choices[0].message

        for turn in range(3):
            if turn == 2:
                ask([{"role": "user", "content": "Think of a title. " + prose(600, "title")}])
            history.append({"role": "user", "content": prose(300, turn)})
            history.append({"role": "assistant", "content": ask(history).content})
    last = replay.why().calls[-1]
    assert (last.main_cause.code if last.causes else last.verdict) == verdict


# system-hoisted


def with_reminders(kind, adds, reads, role="system"):
    chat = kind()
    chat.messages[0]["content"] = prose(8000, "task")
    chat.turns(1)
    for number, (add, read) in enumerate(zip(adds, reads, strict=True)):
        if add:
            chat.messages.append({"role": role, "content": f"Reminder {number}: be brief."})
        chat.turn(read=read)
    return chat


@pytest.mark.parametrize("role", ["system", "developer"])
def test_the_calls_that_add_a_system_message_are_the_ones_that_miss(role):
    chat = with_reminders(Hosted, [0, 1, 0, 1], [None, 2688, None, 0], role)
    assert told(chat) == ["cold", "hit", "system-hoisted", "hit", "system-hoisted"]
    assert calls(chat)[-1].main_cause.path == "messages[11].content"


def test_a_reminder_on_every_turn_is_not_taken_for_stuck_reads():
    assert set(told(with_reminders(Hosted, [1] * 5, [2688] * 5))[1:]) == {"system-hoisted"}


@pytest.mark.parametrize(
    ("kind", "adds", "reads"),
    [
        (Hosted, [1, 1], [None, 2688]),
        (Hosted, [0, 0, 1], [0, None, 2688]),
        (Hosted, [0, 0, 0, 1], [None, None, None, 4608]),
        (Hosted, [1], [0]),
        (Gpt, [0, 1], [None, 2688]),
    ],
    ids=["one hit", "another missed too", "it read the history", "nothing is ever read", "once, on OpenAI"],
)
def test_a_system_message_is_not_blamed_against_the_evidence(kind, adds, reads):
    assert told(with_reminders(kind, adds, reads))[-1] == "unexplained"


# What is left unexplained


@pytest.mark.parametrize(("missing", "fix"), [({3, 9}, "nothing, while"), ({2, 4, 5, 7, 9}, "too frequent")])
def test_doing_nothing_is_advised_only_while_misses_are_rare(missing, fix):
    chat = play(Hosted(), 10, lambda sizes: healthy(sizes) * (len(sizes) not in missing))
    assert fix in calls(chat)[-1].main_cause.fix


def test_no_pattern_is_read_into_a_log_that_hides_text():
    chat = play(Hosted(), 6, lambda sizes: 0)
    for record in chat.provider.records:
        record["request"]["messages"][0]["content"] = "Be brief... (litellm_truncated skipped 9000 chars)"
    assert set(told(chat)[1:]) == {"not-visible"}


def test_hindsight_reaches_calls_that_were_diagnosed_earlier_and_their_export():
    log = play(OwnServer(), 6, lambda sizes: 0).save()
    diagnosed = DiagnosedLog()
    for call in targets.read(log).calls:
        diagnosed.add([call])
    assert [finding.code for finding in diagnosed.diagnosis().findings] == ["reads-stuck"]
    run("export", log, "-o", "report.jsonl")
    assert [len(finding.calls) for finding in replay.why("report.jsonl").findings] == [5]


def test_an_export_masks_the_name_in_an_affinity_header():
    chat = Hosted()
    chat.url = "https://api.fireworks.ai/inference/v1/chat/completions"
    for name in ("zebra-crossing", "pelican-crossing"):
        chat.fields = {"headers": {"x-session-affinity": name}}
        chat.turn(read=0)
    run("export", chat.save(), "--full", "-o", "report.jsonl")
    assert "cache-identity" in (text := Path("report.jsonl").read_text()) and "crossing" not in text


def test_the_headline_does_not_call_a_suspicion_certain():
    assert "All of it is probably fixable." in run("why", play(OwnServer(), 5, lambda sizes: 0).save()).stdout


@pytest.mark.parametrize(
    ("kind", "block", "found"), [(OwnServer, 16, True), (OwnServer, 528, False), (Hosted, 16, False)]
)
def test_replicas_are_found_on_your_own_server_even_where_turns_are_shorter_than_a_step(kind, block, found):
    lag = 1 if block > 16 else 2
    chat = play(kind(), 9, lambda sizes: sizes[-lag] // block * block if len(sizes) >= lag else 0)
    assert set(told(chat)[3:]) == {"cache-identity" if found else "hit"}


def test_three_misses_amid_others_are_not_stuck_reads():
    chat = play(Hosted(), 9, lambda sizes: healthy(sizes) * (len(sizes) not in (2, 4, 6, 7, 8)))
    assert set(told(chat)) == {"cold", "hit", "unexplained"}


@pytest.mark.parametrize(("uncounted", "code"), [(400, "unexplained"), (520, "server-edit")])
def test_a_count_that_stops_growing_shows_a_full_context(uncounted, code):
    """The new turn has some 2,400 bytes, so at least 400 tokens. It is counted as 610 less these."""
    chat = play(OwnServer(), 5, lambda sizes: healthy(sizes) if len(sizes) < 4 else 2700)
    counts(chat)["prompt_tokens"] = counts(chat, -2)["prompt_tokens"] + 610 - uncounted
    assert told(chat)[-1] == code


@pytest.mark.parametrize(("tier", "code"), [("default", "setting-changed"), ("priority", "unexplained")])
def test_the_tier_that_served_a_call_is_a_suspect(tier, code):
    chat = play(Gpt(), 2, lambda sizes: 0)
    for record, served in zip(chat.provider.records, ("priority", tier), strict=True):
        record["response"]["service_tier"] = served
    assert told(chat)[-1] == code


@pytest.mark.parametrize(
    ("url", "model", "fix"),
    [
        ("https://dashscope.aliyuncs.com/compatible-mode/v1", "qwen3-max", "cache_control"),
        ("https://generativelanguage.googleapis.com/v1beta/openai", "gemini-2.5-flash", "cachedContent"),
        ("https://api.openai.com/v1", "gpt-5", "prompt_cache_key"),
    ],
)
def test_the_next_step_is_one_that_this_provider_offers(url, model, fix):
    chat = Gpt()
    chat.url, chat.model = f"{url}/chat/completions", model
    assert fix in calls(play(chat, 2, lambda sizes: 0))[-1].main_cause.fix
