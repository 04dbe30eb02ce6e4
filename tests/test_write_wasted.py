"""Write premiums and long lifetimes that nothing used."""

import pytest

import replay
from replay.diagnosis.diagnosed import DiagnosedLog
from replay.diagnosis.stream import Diagnoser
from replay.diagnosis.unused_writes import UnusedWrites
from replay.ingest.targets import read
from tests.support.commands import run, run_json
from tests.support.conversations import MARKER, Claude, prose
from tests.support.one_shots import HOUR, Log, findings, forecast, said, text

SYSTEM = [text(prose(8000, "rules"), MARKER)]


def hourly(pauses, log=None, name="chat"):
    chat = Claude(log or Log(), name, name)
    chat.marker = HOUR
    for pause in (0, *pauses):
        chat.turn(pause)
    return chat


def test_an_hour_that_no_pause_needed_saves_what_whatif_says():
    log = hourly([20] * 6).provider
    (finding,) = findings(log)
    assert (finding.code, finding.role, finding.lost_tokens) == ("write-wasted", "advice", 0)
    assert "default lifetime of 5m" in finding.fix
    assert finding.avoidable_usd == pytest.approx(forecast(log, ttl="5m").saved_usd, rel=0.01)


@pytest.mark.parametrize(("reads", "advised"), [(4, False), (5, True)])
def test_it_takes_five_reads(reads, advised):
    assert bool(findings(hourly([20] * reads).provider)) == advised


@pytest.mark.parametrize(("turns", "evidence"), [(12, "suspected"), (13, "confirmed")])
def test_a_log_shorter_than_an_hour_only_suggests_it(turns, evidence):
    assert [finding.evidence for finding in findings(hourly([290] * turns).provider)] == [evidence]


@pytest.mark.parametrize(("goes_on_for", "evidence"), [(3599, "suspected"), (3600, "confirmed")])
def test_a_part_of_a_log_goes_by_the_end_of_the_whole(tmp_path, goes_on_for, evidence):
    calls, diagnoser = read(hourly([20] * 6).provider.save(tmp_path / "log.jsonl")).calls, Diagnoser()
    writes = UnusedWrites(diagnoser.prices, log_end=calls[0].started + goes_on_for)
    for result in diagnoser.stream(calls):
        writes.add(result.judged, result.report.cost_usd)
    assert {advice.cause.evidence for advice in writes.advice()} == {evidence}


def test_one_pause_that_the_hour_bridged_outweighs_the_premium():
    log = hourly([20] * 6 + [310]).provider
    assert findings(log) == [] and forecast(log, ttl="5m").saved_usd < 0


def test_an_early_pause_is_set_against_the_premium():
    log = hourly([900] + [20] * 30).provider
    (finding,) = findings(log)
    assert "the 1 call after a pause" in finding.summary
    assert finding.avoidable_usd == pytest.approx(forecast(log, ttl="5m").saved_usd, rel=0.02)


def test_a_head_that_the_hour_keeps_from_one_conversation_to_the_next_pays():
    log = Log()
    for n in range(8):
        log.now += 900
        hourly([10], log, f"chat-{n}")
    assert findings(log) == [] and forecast(log, ttl="5m").saved_usd < 0


def test_entries_from_before_the_log_may_owe_their_life_to_the_hour():
    log = hourly([20] * 16).provider
    del log.records[:10]
    assert findings(log) == []


def test_tokens_that_a_miss_counts_are_not_counted_again():
    chat = hourly([20] * 6)
    chat.system = "Be brief. " + chat.system
    diagnosis = replay.why(chat.turns(2).save())
    (wasted,) = (finding for finding in diagnosis.findings if finding.code == "write-wasted")
    written = sum(call.written_tokens for call in diagnosis.calls)
    assert diagnosis.totals.lost_tokens > 0 and wasted.avoidable_tokens == written - diagnosis.totals.lost_tokens


def test_advice_is_withdrawn_when_later_calls_prove_it_wrong(tmp_path):
    calls = read(hourly([20] * 6 + [900]).save(tmp_path / "log.jsonl")).calls
    diagnosed = DiagnosedLog(calls[:-2])
    diagnosed.add(calls[-2:-1])
    assert [len(call.causes) for call in diagnosed.sessions["chat"]] == [1] * 7
    diagnosed.add(calls[-1:])
    assert diagnosed.diagnosis().findings == [] and not any(call.causes for call in diagnosed.sessions["chat"])


def test_the_advice_is_in_exports_and_survives_in_a_bundle():
    path = hourly([20] * 6).save()
    assert "write-wasted" in run("export", path).stdout
    run("export", path, "-o", "bundle.jsonl")
    (sent,), (opened,) = (run_json("why", each)["findings"] for each in (path, "bundle.jsonl"))
    assert (opened["code"], opened["avoidable_usd"]) == ("write-wasted", sent["avoidable_usd"])
    assert run("check", path).returncode == 0


def one_shots(count, pause, size=12_000, marker=MARKER, log=None, **options):
    log = log or Log()
    for _ in range(count):
        item = text(prose(size, len(log.records)), marker)
        log.send(Claude, said("user", item), **{"system": SYSTEM, "pause": pause} | options)
    return log


@pytest.mark.parametrize("session", [None, "one"])
@pytest.mark.parametrize("marker", [MARKER, HOUR])
def test_one_shots_that_mark_their_own_text_waste_the_premium(session, marker):
    options = {"session": session, "system": [SYSTEM[0] | {"cache_control": marker}]}
    marked = replay.why(one_shots(40, 100, marker=marker, **options).save("marked.jsonl"))
    plain = replay.why(one_shots(40, 100, marker=None, **options).save("plain.jsonl"))
    (finding,) = marked.findings
    assert (finding.code, finding.path) == ("write-wasted", "messages[0].content[0]")
    assert finding.avoidable_usd == pytest.approx(marked.totals.cost_usd - plain.totals.cost_usd, rel=0.05)
    assert plain.findings == []


@pytest.mark.parametrize(
    ("count", "pause", "evidence"),
    [(4, 400, []), (5, 400, ["suspected"]), (6, 400, ["confirmed"]), (9, 10, []), (10, 10, ["suspected"]), (50, 1, [])],
)
def test_four_entries_must_have_had_their_chance(count, pause, evidence):
    assert [finding.evidence for finding in findings(one_shots(count, pause, system=None))] == evidence


@pytest.mark.parametrize(("size", "advised"), [(400, False), (1600, True)])
def test_a_premium_under_a_twentieth_of_the_bill_is_not_worth_a_change(size, advised):
    assert bool(findings(one_shots(40, 100, size))) == advised


def test_the_last_turns_of_conversations_are_not_wasted():
    log = Log()
    for n in range(12):
        Claude(log, f"chat-{n}", f"c{n}-").turns(2)
        log.now += 200
    assert findings(log) == []


@pytest.mark.parametrize(("one_in", "advised"), [(3, False), (30, True)])
def test_the_first_calls_that_get_a_follow_up_pay_for_those_that_do_not(one_in, advised):
    log = Log()
    for n in range(60):
        chat = Claude(log, f"chat-{n}", f"c{n}-")
        chat.messages = [chat.user(prose(12_000, n))]
        chat.turns(1 if n % one_in else 2)
    assert bool(findings(log)) == advised


def test_documents_that_other_sessions_ask_about_are_not_wasted():
    log = Log()
    for n in range(30):
        document = text(prose(12_000, n // 10 * 5 + n % 5), MARKER)
        log.send(Claude, said("user", document, f"Question {n}?"), system=SYSTEM, pause=40)
    assert findings(log) == []


def test_a_first_write_that_the_next_turn_lost_is_only_that_miss():
    log = Log()
    for n in range(12):
        chat = Claude(log, f"chat-{n}", f"c{n}-")
        chat.messages = [chat.user(prose(12_000, n))]
        chat.turn(100)
        chat.tools.append(chat.tool(f"late_{n}"))
        chat.turn()
    assert {finding.code for finding in findings(log)} == {"tools-changed"}


def test_a_conversation_whose_tools_change_keeps_its_earlier_pause():
    chat = hourly([20] * 12 + [900])
    chat.tools.append(chat.tool("late"))
    assert [finding.code for finding in findings(chat.turns(7).provider)] == ["tools-changed"]
