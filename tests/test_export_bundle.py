import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import replay
from replay.errors import ReplayError
from replay.export.files import export, render
from replay.report.diff_layout import Look, diff_rows
from replay.report.listings import call_facts, turn_table
from replay.report.pictures import prefix_lines
from replay.report.why_text import why_lines
from tests.support.commands import run, run_json
from tests.support.conversations import Claude, Gpt, Provider
from tests.support.opening import open_target

FIXTURE = Path(__file__).parent / "fixtures" / "bundle-format-1.jsonl"
CHANGES = {
    "volatile-value": lambda chat: setattr(chat, "system", chat.system.replace("09:41", "09:42")),
    "system-changed": lambda chat: setattr(chat, "system", "Be brief. " + chat.system),
    "tools-reordered": lambda chat: chat.tools.reverse(),
    "tools-changed": lambda chat: chat.tools.insert(0, chat.tool("refund")),
    "history-dropped": lambda chat: chat.messages.__delitem__(slice(1, 3)),
    "model-changed": lambda chat: setattr(chat, "model", {Claude: "claude-opus-4-6", Gpt: "gpt-5-mini"}[type(chat)]),
    "expired": lambda chat: setattr(chat.provider, "now", chat.provider.now + 200_000),
}


def log_of(code, builder=Claude):
    chat = builder()
    chat.system = "It is 09:41.\n" + chat.system
    CHANGES[code](chat.turns(4))
    return chat.turns(2).save()


def bundled(target, name="bug.jsonl", **options):
    opened = open_target(target)
    export(opened.diagnosed, opened.calls, Path(name), **options)
    return Path(name)


def verdicts(diagnosis):
    return [
        (call.id, call.parent, call.verdict, call.lost_usd, [(cause.code, cause.path) for cause in call.causes])
        for call in diagnosis.calls
    ]


@pytest.mark.parametrize("content", ["excerpts", "none", "full"])
@pytest.mark.parametrize("builder", [Claude, Gpt])
@pytest.mark.parametrize("code", CHANGES)
def test_a_bundle_keeps_the_diagnosis(code, builder, content):
    log = log_of(code, builder)
    sent, received = replay.why(log), replay.why(bundled(log, content=content))
    assert [finding.code for finding in received.findings] == [code]
    assert (verdicts(received), received.totals, received.warnings) == (verdicts(sent), sent.totals, [])


def test_the_maintainer_sees_what_the_sender_saw():
    log = log_of("volatile-value")
    run("export", log, "-o", "bug.jsonl")
    assert run("why", "bug.jsonl").stdout == run("why", log).stdout.replace("log.jsonl", "bug.jsonl")
    assert run("ls", "bug.jsonl").stdout == run("ls", log).stdout
    assert "1 - It is 09:41.\n   1 + It is 09:42.\n" in run("diff", "chat:5", "--in", "bug.jsonl").stdout
    assert "first change" in run("show", "bug.jsonl:5").stdout
    assert "--full" in run("show", "bug.jsonl:5", "--raw", status=2).stderr


def test_one_call_travels_with_its_parent_and_stays_the_subject():
    chat = Claude()
    for word in ("one", "two", "three", "four"):
        chat.system += word
        chat.turn()
    opened = open_target(bundled(f"{chat.save()}:3"))
    assert list(opened.diagnosed.reports) == ["chat:2", "chat:3"]
    assert [call.id for call in opened.calls] == ["chat:3"]
    assert "is not in the bundle" in run("why", "bug.jsonl:2").stdout


def test_a_full_bundle_holds_the_requests_exactly_and_once():
    chat = Claude().turns(30)
    chat.messages[0] = chat.user("I am ada@shop.example \ud83d \u2028")
    log = chat.turns(1).save()
    sent, received = open_target(log).diagnosed, open_target(bundled(log, content="full")).diagnosed
    for name in list(sent.results)[:30]:
        assert received.judged(name).call.request.raw() == sent.judged(name).call.request.raw()
    assert "I am [redacted:email:" in run("show", "bug.jsonl:31", "--raw").stdout
    assert received.compare("chat:31", "chat:1").hunks[0].op == "edited"
    assert Path("bug.jsonl").stat().st_size < log.stat().st_size / 4


@pytest.mark.parametrize("sessions", [1, 1500])
def test_a_finding_that_hits_thousands_of_calls_stays_small(sessions):
    provider = Provider()
    chat = Claude(provider, system_size=4500)
    chat.tools, opening = [], list(chat.messages)
    rest = chat.system
    for index in range(1500):
        chat.session, chat.system, chat.messages = f"s{index % sessions}", f"Request 7{index:05}\n{rest}", list(opening)
        chat.turn()
    opened = open_target(provider.save("log.jsonl"))
    sent = opened.diagnosed.diagnosis()
    assert [len(finding.calls) for finding in sent.findings] == [1499]
    for name in ("bug.md", "bug.html", "bug.jsonl"):
        export(opened.diagnosed, opened.calls, Path(name))
        assert Path(name).stat().st_size < 50_000
    received = replay.why("bug.jsonl")
    assert (received.totals, received.findings[0].lost_usd) == (sent.totals, sent.findings[0].lost_usd)
    assert "of the sender's 1,500 calls" in received.notes[-1]
    assert "on 1,499 calls" in run("why", "bug.jsonl").stdout


def test_bundles_open_in_a_folder_beside_a_log_of_the_same_name(tmp_path):
    log = log_of("tools-changed")
    shutil.copy(bundled(log), "again.jsonl")
    assert run_json("why", tmp_path)["totals"] == run_json("why", log)["totals"]  # Its own bundles add nothing.
    Claude().turns(2).save(log)
    listed = run_json("ls", tmp_path)["sessions"]
    assert {each["session"]: each["totals"]["misses"] for each in listed} == {"chat": 0, "chat~2": 1, "chat~3": 1}
    assert "chat~3:5 against chat~3:4" in run("diff", "chat~3", "--in", tmp_path).stdout


def test_a_bundle_can_be_exported_again():
    bundle = bundled(log_of("system-changed"))
    assert "+ Be brief. It is" in run("export", bundle).stdout
    assert "brief" not in bundled(bundle, "bare.jsonl", content="none").read_text()
    assert verdicts(replay.why("bare.jsonl")) == verdicts(replay.why(bundle))
    assert "exported without it" in run("export", bundle, "--full", "-o", "full.jsonl", status=2).stderr


def test_format_1_still_opens():
    opened = open_target(FIXTURE)
    (finding,) = opened.diagnosed.diagnosis().findings
    assert (finding.code, finding.path, finding.calls) == ("volatile-value", "system[0].text", ["chat:3"])
    assert opened.diagnosed.compare("chat:3").hunks[0].after.startswith("It is 09:42.")
    assert opened.diagnosed.judged("chat:3").call.request.value()["model"] == "claude-sonnet-4-6"
    assert opened.diagnosed.warnings == []


def test_format_1_with_lookups_in_the_response_cache_still_opens():
    fixture = FIXTURE.with_name("bundle-format-1-lookups.jsonl")
    opened = open_target(fixture)
    assert [call.verdict for call in opened.calls] == ["cold", "local", "cold"]
    assert [each.logged.result.hit for each in opened.diagnosed.results.values()] == [False, True, False]
    assert opened.diagnosed.warnings == []
    assert '"b2"' in run("show", f"{fixture}:3", "--raw").stdout
    assert "\n- a1\n+ b2\n" in run("export", fixture).stdout
    assert verdicts(replay.why(bundled(fixture, content="full"))) == verdicts(opened.diagnosis())


@pytest.mark.parametrize("odd", ["\u2028\x85", "\ud83d"])
@pytest.mark.parametrize(("start", "line_end"), [(b"", b"\n"), (b"\xef\xbb\xbf", b"\r\n"), (b"\n", b"\n\n")])
def test_joined_bundles_open_whatever_their_line_ends_and_characters(start, line_end, odd):
    chat = Claude().turns(2)
    chat.system = f"A{odd}B {chat.system}"
    one = start + bundled(chat.turns(1).save(), content="full").read_bytes().replace(b"\n", line_end)
    Path("bug.jsonl").write_bytes(one + one)
    diagnosed = open_target("bug.jsonl").diagnosed
    assert (list(diagnosed.sessions), diagnosed.warnings) == (["chat", "chat~2"], [])
    assert diagnosed.judged("chat~2:3").call.request.value()["system"][0]["text"] == chat.system
    assert diagnosed.reports["chat~2:3"].causes[0].excerpt.added == f"A{odd}B "


def test_a_damaged_bundle_borrows_no_text_from_the_one_that_it_is_joined_to():
    first, second = (
        bundled(Claude(seed=seed).turns(2).save(), f"{seed}.jsonl", content="full").read_text().splitlines(True)
        for seed in "ab"
    )
    second[4] = second[4][:50] + "\n"
    Path("bug.jsonl").write_text("".join(first + second))
    diagnosed = open_target("bug.jsonl").diagnosed
    assert diagnosed.judged("chat~2:2").call.request.damaged
    assert diagnosed.warnings[0].startswith("bug.jsonl:11: not valid JSON")


def test_a_newer_format_asks_for_an_upgrade():
    Path("bug.jsonl").write_text('{"type":"bundle","format":99}\n')
    with pytest.raises(ReplayError, match=r"format 99.*Upgrade"):
        replay.why("bug.jsonl")


def test_damage_is_named_and_the_rest_is_read():
    lines = bundled(log_of("system-changed")).read_text().splitlines(keepends=True)
    lines[3] = lines[3].replace('"verdict":"hit"', '"verdict":"maybe"')
    Path("bug.jsonl").write_text("".join(lines)[:-40])
    received = replay.why("bug.jsonl")
    assert [call.turn for call in received.calls] == [1, 3, 4, 5]
    assert received.findings[0].code == "system-changed"
    told = "\n".join(received.warnings)
    assert all(part in told for part in ("bug.jsonl:4: Invalid enum", "bug.jsonl:8: the last line", "5 of its 6 calls"))


def places(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ():
        yield node, key
        yield from places(child)


@given(st.randoms(use_true_random=False))
def test_a_hostile_bundle_never_crashes_a_reader(chance):
    records = [json.loads(line) for line in FIXTURE.read_text().splitlines()]
    for holder, key in chance.sample(list(places(records)), 3):
        holder[key] = chance.choice([None, -1, 0, 2**70, 1e300, float("nan"), "", "chat:3", "\x1b\ud83d", [], {}, True])
    Path("bug.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    try:
        opened = open_target("bug.jsonl")
        diagnosed = opened.diagnosed
        lines = [*why_lines(diagnosed.diagnosis(opened.calls), diagnosed.reports, str), *turn_table(opened.calls)]
        for call in opened.calls:
            lines += [
                *call_facts(call, diagnosed.results[call.id].logged if call.id in diagnosed.results else None, 80),
                *prefix_lines(diagnosed.picture(call.id), 80),
            ]
            lines += [row.note for row in diff_rows(diagnosed.compare(call.id), Look())]
        lines += [[(render(diagnosed, opened.calls, kind)[0].decode(), "")] for kind in ("markdown", "html", "bundle")]
    except ReplayError as error:
        lines = [[(repr(error), "")]]
    assert all("\x1b" not in text for line in lines for text, _ in line)
