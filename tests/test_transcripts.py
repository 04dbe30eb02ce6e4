"""Coding agents' transcripts: what is a call, and why it missed."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import replay
from replay.ingest.follow import Follower
from replay.model.jsontext import dumps
from tests.support.commands import run, run_json
from tests.support.transcripts import HEAD, ClaudeCode, Codex, GeminiCli, Pi
from tests.support.tui import browse

AGENTS = [ClaudeCode, Codex, Pi, GeminiCli]
SECRET = "sk-ant-api03-" + "aB3dE6gH9jK2" * 6


def why(*chats):
    for number, chat in enumerate(chats):
        chat.save(f"projects/shop/{number}.jsonl")
    return replay.why("projects")


def verdicts(*chats):
    return [call.verdict for call in why(*chats).calls]


def last_cause(chat):
    cause = why(chat).calls[-1].main_cause
    return cause and (cause.code, cause.evidence)


@pytest.mark.parametrize("agent", AGENTS)
def test_a_healthy_session_has_each_call_once(agent):
    found = why(agent().calls(4))
    assert [call.verdict for call in found.calls] == ["cold", "hit", "hit", "hit"]
    assert [call.output_tokens for call in found.calls] == [200] * 4
    assert (found.findings, found.warnings) == ([], []) and found.totals.cost_usd > 0


@pytest.mark.parametrize(
    ("agent", "name"),
    [
        (ClaudeCode, "shop/fix-the-login-test-please@"),
        (Codex, "shop/speed-up-the-search@"),
        (Pi, "shop/rename-the-module@"),
        (GeminiCli, "shop/explain-the-parser@"),
    ],
)
def test_a_session_is_named_by_project_and_first_prompt(agent, name):
    paths = [agent().wait(number * 60).calls(2).save(f"tmp/shop/chats/{number}.jsonl") for number in range(2)]
    sessions = {call.session for call in replay.why("tmp").calls}
    assert len(sessions) == 2 and all(session.startswith(name) for session in sessions)
    assert replay.why(paths[0]).calls[0].session in sessions
    assert len(replay.why(sessions.pop(), within="tmp").calls) == 2


def test_a_name_skips_what_the_agent_wrote_and_what_is_no_word():
    chat = ClaudeCode("<command-name>/clear</command-name>").prompt("Caveat", isMeta=True)
    chat.prompt(f"Use {SECRET} for jane@example.com, 2 times").call()
    assert why(chat).calls[0].session.startswith("shop/use-for-times@")


@pytest.mark.parametrize("agent", AGENTS)
def test_a_miss_with_no_sign_is_not_visible(agent):
    found = why(agent().calls(2).call(read=0))
    [finding] = found.findings
    assert (finding.code, finding.category) == ("not-visible", "unknown") and "`replay " in finding.fix
    assert finding.lost_tokens == pytest.approx(HEAD + 6000, abs=10)
    assert len(found.notes) == 1 and "lacks the requests" in found.notes[0]


@pytest.mark.parametrize(
    ("chat", "pause", "cause"),
    [
        (lambda: ClaudeCode(ttl="5m"), 290, ("not-visible", "suspected")),
        (lambda: ClaudeCode(ttl="5m"), 300, ("expired", "confirmed")),
        (ClaudeCode, 3590, ("not-visible", "suspected")),
        (ClaudeCode, 3600, ("expired", "confirmed")),
        (Pi, 300, ("expired", "suspected")),
        (Pi, 3600, ("expired", "confirmed")),
        (Codex, 290, ("not-visible", "suspected")),
        (Codex, 300, ("expired", "suspected")),
        (GeminiCli, 3600, ("expired", "suspected")),
    ],
)
def test_a_pause_is_judged_by_the_lifetime_that_the_log_shows(chat, pause, cause):
    assert last_cause(chat().calls(2).wait(pause).prompt("Go on").call(read=0)) == cause


@pytest.mark.parametrize(("late_hit", "code"), [(350, "expired"), (370, "not-visible")])
def test_a_late_hit_shows_a_long_lifetime_where_usage_does_not(late_hit, code):
    assert last_cause(Pi().calls(2).wait(late_hit).call().wait(600).call(read=0))[0] == code


def test_a_slow_reply_is_no_pause_since_a_call_starts_at_its_input():
    assert last_cause(ClaudeCode(ttl="5m").calls(2).call(read=0, takes=400))[0] == "not-visible"


def upgrade(chat):
    chat.version = "2.1.201"


def switch_model(chat):
    chat.model = "claude-sonnet-4-6"


EVENTS = {
    "restarted": upgrade,
    "restarted ": lambda chat: chat.line("attachment", attachment={"type": "hook", "hookName": "SessionStart:resume"}),
    "restarted  ": lambda chat: chat.line("progress", data={"type": "hook", "hookName": "SessionStart:resume"}),
    "model-changed": switch_model,
    "tools-changed": lambda chat: chat.line("attachment", attachment={"type": "deferred_tools_delta"}),
    "compaction": lambda chat: chat.line("system", subtype="microcompact_boundary"),
    "setting-changed": lambda chat: chat.prompt("<local-command-stdout>Set effort level to max</local-command-stdout>"),
    "setting-changed ": lambda chat: chat.prompt(
        "<local-command-stdout>Set model to \x1b[1mOpus\x1b[22m with \x1b[1mlow\x1b[22m effort</local-command-stdout>"
    ),
}


@pytest.mark.parametrize("code", EVENTS)
def test_an_event_is_named_only_on_a_miss_that_no_expiry_explains(code):
    def after(pause, read):
        chat = ClaudeCode().calls(2).wait(pause)
        EVENTS[code](chat)
        return last_cause(chat.prompt("Go on").call(read=read))

    assert after(0, HEAD) == (code.strip(), "confirmed" if code == "model-changed" else "suspected")
    assert after(0, None) is None
    assert after(4000, 0) == ("expired", "confirmed")


def test_effort_and_speed_in_the_other_agents():
    codex = Codex().calls(2)
    codex.effort = "high"
    pi = Pi().calls(2).line("thinking_level_change", thinkingLevel="high")
    for chat in (codex.prompt("Go on").call(read=0), pi.call(read=0)):
        assert why(chat).findings[0].summary == "the effort changed to high"
    assert "fast mode" in why(ClaudeCode().calls(2).call(read=0, usage={"speed": "fast"})).findings[0].summary


def test_the_provider_s_reason_leads_and_confirms_an_event_that_fits():
    assert last_cause(ClaudeCode().calls(2).call(read=0, reason="tools_changed")) == ("tools-changed", "confirmed")
    assert last_cause(ClaudeCode().calls(2).call(reason="unavailable")) is None
    for reason, code in (("system_changed", "restarted"), ("tools_changed", "tools-changed")):
        upgrade(chat := ClaudeCode().calls(2))
        assert last_cause(chat.call(read=0, reason=reason)) == (code, "confirmed")


@pytest.mark.parametrize(
    ("agent", "compact"),
    [
        (ClaudeCode, lambda chat: chat.line("system", subtype="compact_boundary", parentUuid=None)),
        (Codex, lambda chat: chat.line("compacted", message="")),
        (Pi, lambda chat: chat.line("compaction", summary="So far")),
    ],
)
def test_a_summary_is_new_text_and_no_loss(agent, compact):
    last = why(compact(agent().calls(6)).call(grow=-9000, read=HEAD)).calls[-1]
    assert (last.verdict, last.lost_tokens, last.main_cause.code) == ("hit", 0, "compaction")


@pytest.mark.parametrize(("short", "verdict"), [(2048, "hit"), (2049, "miss")])
def test_a_rewritten_last_message_is_no_miss(short, verdict):
    chat = ClaudeCode().calls(2)
    assert verdicts(chat.call(read=chat.tokens - short))[-1] == verdict


@pytest.mark.parametrize(("left", "verdict"), [(0.49, "cold"), (0.51, "miss")])
def test_a_prompt_of_under_half_the_size_is_a_new_history(left, verdict):
    chat = GeminiCli().calls(9)
    assert verdicts(chat.call(grow=round(chat.tokens * (left - 1)), read=0))[-1] == verdict


@pytest.mark.parametrize("agent", [ClaudeCode, Pi])
def test_a_rewind_continues_the_call_that_it_goes_back_to(agent):
    chat = agent().calls(2)
    point = chat.last, chat.tokens
    chat.calls(2).last, chat.tokens = point
    last = why(chat.prompt("Try again").call(grow=20_000)).calls[-1]
    assert (last.verdict, last.parent) == ("hit", f"{last.session}:2")


def test_a_sub_agent_is_a_lane_of_its_session_and_counts_once():
    chat = ClaudeCode().call()
    helper = chat.sub_agent("Search the code").calls(3)
    chat.nest(helper).wait(60).result().call().save(f"projects/shop/{chat.id}.jsonl")
    nested = replay.why("projects").calls
    helper.save(f"projects/shop/{chat.id}/subagents/agent-1.jsonl")
    Path(f"projects/shop/{chat.id}/subagents/agent-1.meta.json").write_text('{"agentType": "Explore"}')
    found = replay.why("projects")
    for calls in (nested, found.calls):
        assert [call.lane for call in calls] == ["lane-1", *["sub-agent"] * 3, "lane-1"]
        assert len({call.session for call in calls}) == 1 and not any(call.missed for call in calls)
    assert [call.output_tokens for call in found.calls] == [200] * 5 and found.warnings == []


@pytest.mark.parametrize("agent", [ClaudeCode, Pi])
def test_a_copied_history_counts_once_and_is_continued(agent):
    chat = agent().calls(3)
    chat.save("projects/shop/a.jsonl")
    Path("projects/shop/b.jsonl").write_text(chat.call(read=0).text().replace(chat.id, "another"))
    assert [call.verdict for call in replay.why("projects").calls] == ["cold", "hit", "hit", "miss"]


def test_a_codex_fork_takes_no_times_from_its_copy():
    chat = Codex().calls(2).wait(4000).prompt("Go on").call(read=0)
    fork = chat.fork().calls(2)
    both = why(fork, chat).calls
    assert [call.verdict for call in both] == ["cold", "hit", "miss", "hit", "hit"]
    assert both[2].main_cause.code == "expired" and both[3].parent == both[2].id and both[3].agent == "sub-agent"
    alone = replay.why("projects/shop/0.jsonl").calls
    assert [call.started_unix_s is None for call in alone] == [True] * 3 + [False] * 2


def test_two_codex_runs_with_equal_counts_are_both_counted():
    assert len(why(Codex().calls(2), Codex().calls(2)).calls) == 4


def test_what_is_no_call_is_passed_over():
    chat = ClaudeCode().call()
    chat.line("assistant", message={"id": "x", "model": "<synthetic>", "usage": {"input_tokens": 0}})
    pi = Pi().call().reply({"input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0})
    found = why(chat.call(), pi.call(), ClaudeCode())
    assert sorted(call.verdict for call in found.calls) == ["cold", "cold", "hit", "hit"] and found.warnings == []


def test_the_server_s_own_passes_are_no_larger_prompt():
    chat = ClaudeCode().call()
    one = {"type": "message", "input_tokens": 3, "output_tokens": 100, "cache_creation_input_tokens": 1500}
    passes = [one | {"cache_read_input_tokens": chat.tokens + more} for more in (0, 1500)]
    chat.call(grow=3003, usage={"cache_read_input_tokens": 2 * chat.tokens + 1500, "iterations": passes})
    assert verdicts(chat.call()) == ["cold", "hit", "hit"]


def test_gemini_s_document_and_its_lines_are_the_same_calls():
    chat = GeminiCli().calls(2).call(read=0)
    Path("old.json").write_text(chat.document())
    lines, document = why(chat).calls, replay.why("old.json").calls
    assert [(each.verdict, each.gap_s) for each in lines] == [(each.verdict, each.gap_s) for each in document]
    Path("old.json").rename("projects/old.json")
    assert len(replay.why("projects").calls) == 3


def test_half_an_emoji_is_read_and_a_damaged_line_is_named():
    lines = ClaudeCode().call(said="\ud83d", result="\ude00").calls(2).text().splitlines()
    lines[4] = lines[4][:-30]
    Path("chat.jsonl").write_text("\n".join(lines) + "\n")
    found = replay.why("chat.jsonl")
    assert len(found.calls) == 3 and found.warnings[0].startswith("chat.jsonl:5: not valid JSON")


def test_a_growing_transcript_is_followed():
    chat = ClaudeCode().calls(2).prompt("Go on")
    follower = Follower(chat.save("chat.jsonl"))
    assert len(follower.poll().calls) == 2
    chat.call().line("system", subtype="turn_duration").save("chat.jsonl")
    assert len(follower.poll().calls) == 1


def test_compacting_before_a_break_is_advised_with_its_price():
    found = why(ClaudeCode().call(grow=125_003).wait(4000).prompt("Go on").call(read=0))
    [finding] = found.findings
    # 100,000 tokens fewer are written at $10, not read at $0.50. Compacting reads 40,000 more, and writes 4,000 at $25.
    assert finding.avoidable_usd == pytest.approx(0.95 - 0.02 - 0.10)
    shown = " ".join(run("why", "projects").stdout.split())
    assert "run /compact before a break" in shown and "would have saved about $0.83" in shown
    assert "at list prices for 2 calls" in shown


def test_whatif_prices_the_other_lifetime():
    chat = ClaudeCode(ttl="5m").call(grow=85_003).wait(600).prompt("Go on").call(grow=1003, read=0)
    assert "CLAUDE_CODE_PROMPT_CACHE_TTL=1h" in why(chat).findings[0].fix
    # 100,000 tokens are read at $0.50 and not written at $6.25, and 101,000 are written at $10, not $6.25.
    assert run_json("whatif", "projects", "--ttl", "1h")["saved_usd"] == pytest.approx(0.575 - 0.37875)
    chat = ClaudeCode().call(grow=85_003).wait(600).prompt("Go on").call(grow=1003).save("long.jsonl")
    assert run_json("whatif", chat, "--ttl", "5m")["saved_usd"] == pytest.approx(0.37875 - 0.575)


def test_each_command_works_or_says_what_it_needs():
    path = ClaudeCode().calls(2).call(read=0, reason="tools_changed").save("chat.jsonl")
    assert "replay diff" not in run("why", path).stdout
    for command in ("diff", "show"):
        shown = " ".join(run(command, path).stdout.split())
        assert "tools-changed" in shown and "replay run -- claude" in shown and "intact" not in shown
    for command in (("show", "--raw"), ("whatif", "--fix"), ("resend", "--to", "http://127.0.0.1:1")):
        assert "replay run -- claude" in " ".join(run(command[0], path, *command[1:], status=2).stderr.split())
    assert "tools-changed" in run("check", path, status=1).stdout
    assert "start it with `replay run -- claude`" in run("export", path, "-o", "-").stdout


async def test_the_tui_opens_on_the_miss_and_says_why_there_is_no_diff():
    path = ClaudeCode().calls(2).wait(4000).prompt("Go on").call(read=0).save("chat.jsonl")
    async with browse(str(path), (120, 40)) as tui:
        await tui.until("There is no diff")
        assert "miss[expired]" in tui.screen() and "claude`" in tui.screen() and "first change" not in tui.screen()
        await tui.press("p")
        assert "gives only the usage" in next(iter(tui.app._notifications)).message


@pytest.mark.parametrize("agent", AGENTS)
async def test_the_tui_shows_and_finds_the_users_words(agent):
    path = agent("Mend the kettle").calls(2).prompt("Now the toaster").calls(2).save("chat.jsonl")
    async with browse(str(path)) as tui:
        assert re.search(r"(?s) 1 [^\n]*“Mend the kettle”.* 3 [^\n]*“Now the toaster”", await tui.until("toaster"))
        await tui.press("/")
        assert "Turns (1 of 4)" in await tui.type("TOASTER")


@pytest.mark.parametrize("name", ["report.md", "report.html", "bundle.jsonl"])
def test_an_export_holds_no_word_of_the_prompt_that_names_the_session(name):
    path = ClaudeCode("Dismiss Jane today").calls(2).wait(4000).prompt("Go on").call(read=0).save("chat.jsonl")
    assert "It holds no prompt text" in run("export", path, "-o", name).stderr
    assert "jane" not in Path(name).read_text().lower()


def test_ls_by_agent_names_the_coding_agents_as_the_filter_takes_them():
    why(ClaudeCode().calls(3), Codex().calls(2))
    groups = run_json("ls", "projects", "--by", "agent")["groups"]
    assert {each["name"]: each["totals"]["calls"] for each in groups} == {"Claude Code": 3, "Codex": 2}
    assert run_json("why", "projects", "--agent", "Codex")["totals"]["calls"] == 2


def test_import_and_bundles_keep_the_diagnosis():
    upgrade(chat := ClaudeCode().calls(2))
    path = chat.call(read=0).wait(4000).prompt("Go on").call(read=0).save("chat.jsonl")
    run("import", path)
    run("export", path, "--full", "-o", "bundle.jsonl")
    found = [
        [(each.summary, each.lost_usd) for each in replay.why(at).findings] for at in (path, "captures", "bundle.jsonl")
    ]
    assert found[0] == found[1] == found[2] and len(found[0]) == 2
    assert run_json("import", path)["added_calls"] == 0


@pytest.mark.parametrize("suffix", ["md", "html", "jsonl"])
def test_an_export_without_content_hides_the_prompt_in_a_session_s_name(suffix):
    path = ClaudeCode("Zebra merger plan").calls(2).call(read=0).save("chat.jsonl")
    run("export", path, "--no-content", "-o", f"out.{suffix}")
    assert not any(word in Path(f"out.{suffix}").read_text().lower() for word in ("zebra", "shop"))


def test_calls_with_no_request_and_no_named_parent_are_linked_by_their_counts():
    def span(number, tokens, read):
        counts = {"input_tokens": tokens, "cache_read.input_tokens": read, "cache_creation.input_tokens": tokens - read}
        values = {f"gen_ai.usage.{name}": {"intValue": count} for name, count in counts.items()}
        texts = {"operation.name": "chat", "request.model": "claude-sonnet-4-6", "conversation.id": "c"}
        values |= {f"gen_ai.{name}": {"stringValue": text} for name, text in texts.items()}
        times = dict.fromkeys(("startTimeUnixNano", "endTimeUnixNano"), (1_790_000_000 + number) * 10**9)
        attributes = [{"key": key, "value": value} for key, value in values.items()]
        return {"traceId": "a" * 32, "spanId": f"{number + 1:016x}", "name": "chat", "attributes": attributes} | times

    def calls(*counts):
        spans = [span(number, *each) for number, each in enumerate(counts)]
        Path("trace.json").write_text(json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}))
        return replay.why("trace.json").calls

    router_and_agent = calls((2000, 0), (4001, 0), (2100, 2000), (4500, 4001))
    assert [call.verdict for call in router_and_agent] == ["cold", "cold", "hit", "hit"]
    last = calls((2000, 0), (4000, 0))[-1]
    assert (last.main_cause.code, last.evidence, last.lost_tokens) == ("not-visible", "suspected", 2000)


def test_a_stub_request_is_judged_by_usage_and_never_said_to_lack_a_marker():
    request = {"model": "claude-sonnet-4-6", "messages": []}
    with open("stub.jsonl", "w") as log:
        for read, write in ((0, 3000), (3000, 200), (0, 3331)):
            usage = {"input_tokens": 3, "cache_read_input_tokens": read, "cache_creation_input_tokens": write}
            print(json.dumps({"request": request, "response": {"type": "message", "usage": usage}}), file=log)
    found = replay.why("stub.jsonl")
    assert [call.verdict for call in found.calls] == ["cold", "hit", "miss"]
    assert [(finding.code, finding.lost_tokens) for finding in found.findings] == [("not-visible", 3200)]


def test_with_nothing_recorded_it_says_which_transcripts_there_are(tmp_path):
    home = {"HOME": str(tmp_path / "home"), "CODEX_HOME": str(tmp_path / "my codex")}
    assert "Found" not in run("why", status=2, env=home).stderr
    ClaudeCode().call().save("home/.claude/projects/shop/a.jsonl")
    Codex().call().save("my codex/sessions/2027/01/02/rollout-a.jsonl")
    for command in (["why"], []):
        told = run(*command, status=2, env=home).stderr
        assert "Found 1 Claude Code transcript: replay why ~/.claude/projects" in told
        assert f"replay why '{tmp_path}/my codex/sessions'" in told and "Gemini" not in told


@pytest.fixture
def large_folder():
    """With a damaged line, a sub-agent, and a copy that goes on."""
    for number in range(36):
        chat = ClaudeCode().wait(number).calls(2, result="x" * 250_000).call(read=0)
        chat.save(f"projects/{chat.id}.jsonl")
    chat.sub_agent("Look").wait(1).result().calls(2).save(f"projects/{chat.id}/subagents/agent-1.jsonl")
    Path("projects/copy.jsonl").write_text(chat.call(read=0).text().replace(chat.id, "another") + "{damaged\n")
    return "projects"


def test_a_large_folder_gives_the_same_answer_in_parts_and_on_any_number_of_cores(large_folder, monkeypatch):
    script = "import os, sys, msgspec, replay; os.sched_getaffinity = lambda _: range(int(sys.argv[1]))\n"
    script += "forks = []; os.register_at_fork(before=lambda: forks.append(1))\n"
    script += "print(msgspec.json.encode(replay.why('projects')).decode(), len(forks))"
    one, two = (subprocess.check_output([sys.executable, "-c", script, n], text=True).rsplit(" ", 1) for n in "12")
    monkeypatch.setattr("replay.survey.transcripts._LEAST_BYTES", 2**40)
    whole = replay.why(large_folder)
    assert one[0] == two[0] == dumps(whole).decode() and (one[1], two[1]) == ("0\n", "2\n")
    assert len(whole.calls) == 36 * 3 + 3 and "copy.jsonl:15: not valid JSON" in whole.warnings[0]


def test_a_large_folder_s_calls_are_read_again_when_they_are_needed(large_folder):
    last = run_json("why", large_folder)["findings"][0]["example"]
    assert "There is no diff" in run("diff", last, "--in", large_folder).stdout
    assert len(run_json("whatif", large_folder)["calls"]) == 36 * 3 + 3
    assert "not-visible" in run("export", large_folder, "-o", "-").stdout


def test_a_large_folder_with_another_kind_of_log_is_read_whole(large_folder):
    Path("projects/zz.jsonl").write_text(json.dumps({"request": {"model": "gpt-5", "messages": []}}))
    assert len(replay.why(large_folder).calls) == 36 * 3 + 4


def test_a_codex_fork_that_copies_nothing_keeps_its_times():
    chat = Codex()
    chat.records[0]["payload"] |= {"forked_from_id": "parent", "history_base": {"thread_id": "parent"}}
    chat.wait(-4.9).call().wait(400).prompt("Go on").call(read=0)
    assert last_cause(chat) == ("expired", "suspected")


def test_the_call_that_writes_codex_s_summary_is_named():
    chat = Codex().calls(2).line("event_msg", type="task_started").call(read=0)
    assert last_cause(Codex().calls(2).call(read=0).line("compacted"))[0] == "not-visible"
    chat.records[-4:-2] = chat.line("response_item", type="message", role="assistant").records[-1:]
    chat.records.pop()
    assert last_cause(chat.line("compacted")) == ("compaction", "suspected")


def test_gemini_s_resume_is_named():
    chat = GeminiCli().calls(2)
    chat.records.append({"$set": {"sessionId": chat.id}})
    assert last_cause(chat.prompt("Go on").call(read=0)) == ("restarted", "suspected")


@pytest.mark.parametrize(("part", "code"), [("tools", "tools-changed"), ("system", "system-changed")])
def test_newer_claude_code_shows_which_part_of_the_head_changed(part, code):
    chat, head = ClaudeCode(), {"tools": [{"name": "Bash"}], "system": [{"text": "Be brief."}]}
    for name, shape in (("a", head), ("b", head | {part: []})):
        chat.records.append({"type": "api-request-shape", "sessionId": chat.id, "shapeHash": name, "shape": shape})
        chat.records.append({"type": "api-request", "sessionId": chat.id, "shapeHash": name})
        chat.call(read=0)
    assert last_cause(chat) == (code, "suspected")


def test_claude_code_s_summary_call_is_counted_with_its_request_id():
    chat = ClaudeCode().call()
    side, came = chat.sub_agent("Summarise"), {"requestId": "req_1", "usage": {"input_tokens": 900, "output_tokens": 9}}
    side.line("attachment", attachment={"type": "model_call", "sent": {"model": "claude-haiku-4-5"}})
    side.line("attachment", attachment={"type": "model_call", "came": came})
    chat.save(f"projects/{chat.id}.jsonl")
    side.save(f"projects/{chat.id}/subagents/model-calls/calls.jsonl.record")
    first, last = replay.why("projects").calls
    assert (last.session, last.model, last.input_tokens) == (first.session, "claude-haiku-4-5", 900)
    assert "request: req_1" in run("show", last.id, "--in", "projects").stdout


def test_a_suggested_whatif_names_the_target():
    ClaudeCode(ttl="5m").call().wait(600).prompt("Go on").call(read=0).save("my chat.jsonl")
    assert "`replay whatif 'my chat.jsonl' --ttl 1h`" in " ".join(run("why", "my chat.jsonl").stdout.split())
