"""A large target is indexed and diagnosed in parts. Here the parts are tiny, so that small logs have many."""

import gzip
import json
import os
import re
from codecs import BOM_UTF8
from pathlib import Path

import msgspec
import pytest
from click.testing import CliRunner

import replay
from replay.cli.main import replay as command_line
from replay.errors import ReplayError
from replay.folders import cache_folder
from replay.loading import NO_FILTERS, Filters, Loader
from replay.overview import answer
from replay.survey import parts, scanning, surveying
from replay.survey.workers import Workers
from tests.support import day
from tests.support.conversations import Claude, Provider
from tests.support.opening import open_target

LOG = Path("day.jsonl")


def calls(count=600, **options):
    return day.day(count, **{"seconds": count * 6, "head_size": 6000} | options)


@pytest.fixture
def diagnosed_parts(monkeypatch, tmp_path):
    """Makes every target large. It lists the sessions of each part that is diagnosed."""
    diagnose, seen = parts.diagnose, []
    monkeypatch.setattr(parts, "diagnose", lambda job, *watch: seen.append(set(job.own)) or diagnose(job, *watch))
    monkeypatch.setattr("replay.survey.workers._cores", lambda: 1)
    monkeypatch.setattr(parts, "PART_WEIGHT", 4e6)
    monkeypatch.setattr(parts, "_CONTEXT_SHARE", 0.5)
    monkeypatch.setattr(surveying, "LARGE_BYTES", 0)
    monkeypatch.setattr(scanning, "_STRETCH_BYTES", 2**18)
    monkeypatch.setattr(scanning, "_WORTH_KEEPING_BYTES", 0)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return seen


pytestmark = pytest.mark.usefixtures("diagnosed_parts")


def in_parts(target, filters=NO_FILTERS):
    loader = Loader(target, None, filters, Workers())
    assert loader.survey
    return answer(loader).diagnosis


def whole(target, filters=NO_FILTERS):
    opened = open_target(target)
    return opened.diagnosed.diagnosis(filters.among(opened.calls), opened.notes())


def gist(diagnosis):
    """Without the parent that a first call shares its head with: any call with that head will do."""
    calls = [
        (call.id, call.line, call.source, call.verdict, call.lost_tokens, call.relation == "continues" and call.parent)
        for call in diagnosis.calls
    ]
    findings = [(each.code, each.calls, each.lost_tokens, each.sessions, each.example) for each in diagnosis.findings]
    totals = diagnosis.totals
    sums = (totals.calls, totals.sessions, totals.misses, totals.read_tokens, totals.hit_rate, totals.lost_tokens)
    return calls, findings, sums, round(totals.lost_usd, 6), diagnosis.notes, diagnosis.warnings


def invoke(*words):
    result = CliRunner().invoke(command_line, list(map(str, words)), catch_exceptions=False)
    return result.stdout


@pytest.mark.parametrize(("write", "target"), [(day.write_plain, LOG), (day.write_capture, Path("captures"))])
def test_parts_give_the_answer_of_the_whole(write, target, diagnosed_parts):
    write(target, calls())
    diagnosis = in_parts(target)
    assert len(diagnosed_parts) >= 4 and max(map(len, diagnosed_parts)) < 70
    assert gist(diagnosis) == gist(whole(target)) == gist(replay.why(target))
    assert (diagnosis.findings[0].code, diagnosis.findings[0].agent) == ("volatile-value", day.WITH_CLOCK)


def test_unnamed_agents_with_one_fault_are_one_finding():
    day.write_plain(LOG, (call._replace(agent="") for call in calls()))
    assert gist(diagnosis := in_parts(LOG)) == gist(whole(LOG))
    assert [finding.code for finding in diagnosis.findings].count("volatile-value") == 1


def test_a_conversation_is_followed_through_parts_when_each_call_has_a_session_of_its_own():
    day.write_plain(LOG, (call._replace(session=f"request-{n}") for n, call in enumerate(calls(pause=(100, 200)))))
    assert gist(in_parts(LOG)) == gist(whole(LOG))


def test_conversations_that_move_between_long_sessions_are_read_whole(diagnosed_parts):
    day.write_plain(LOG, (call._replace(session=f"worker-{call.worker}") for call in calls(900)))
    diagnosis = in_parts(LOG)
    assert len(diagnosed_parts) == day.WORKERS
    assert diagnosis == whole(LOG)
    assert invoke("ls", LOG).count("worker-") == day.WORKERS


def with_day_around(provider):
    records = [json.loads(day.plain_line(call)) for call in calls(start=provider.records[0]["ts"], seconds=280)]
    provider.records = sorted(provider.records + records, key=lambda record: record["ts"])
    return provider.save(LOG)


def test_a_history_that_is_resumed_in_another_part_shows_its_loss():
    chat = Claude(session="monday").turns(3)
    chat.session, chat.system = "tuesday", chat.system + " Be brief."
    chat.turn(pause=240)
    log = with_day_around(chat.provider)
    for diagnosis in (
        in_parts(log),
        in_parts(log, Filters(since=chat.provider.now)),
        replay.why("tuesday", within=log),
    ):
        [call] = [call for call in diagnosis.calls if call.session == "tuesday"]
        assert (call.parent, call.main_cause.code) == ("monday:3", "system-changed")


def test_a_rare_head_that_was_not_read_is_found_in_another_part():
    provider = Provider()
    Claude(provider, "first", seed="a").turn()
    Claude(provider, "second", seed="b").turn(pause=250, read=0)
    diagnosis = in_parts(with_day_around(provider))
    assert [(call.parent, call.verdict) for call in diagnosis.calls if call.session == "second"] == [
        ("first:1", "miss")
    ]


@pytest.mark.parametrize(
    "filters",
    [Filters(since=day.START + 3500), Filters(until=day.START + 1500), Filters(agent="support", since=day.START + 900)],
)
def test_filters_choose_the_calls_that_they_would_of_the_whole(filters):
    day.write_plain(LOG, calls())
    assert gist(in_parts(LOG, filters)) == gist(whole(LOG, filters))


def test_since_diagnoses_little_more_than_its_time(diagnosed_parts):
    day.write_plain(LOG, calls())
    assert 10 < in_parts(LOG, Filters(since=day.START + 3500)).totals.calls < 30
    assert sum(map(len, diagnosed_parts)) < 20


@pytest.mark.parametrize(
    ("filters", "told"),
    [
        (Filters(agent="nobody"), "--agent; the agents are billing, returns"),
        (Filters(since=2e9), "--since; the calls ran from 2026-11-02 00:00:00"),
    ],
)
def test_filters_that_leave_nothing_are_an_error(filters, told):
    day.write_plain(LOG, calls())
    with pytest.raises(ReplayError, match=f"no call passes {told}"):
        in_parts(LOG, filters)


def test_one_session_is_read_without_the_rest_and_a_mistyped_one_without_any(diagnosed_parts):
    day.write_capture(Path("captures"), made := list(calls()))
    name = next(call.session for call in made[300:] if call.agent == day.WITH_CLOCK)
    with pytest.raises(ReplayError) as error:
        replay.why(name[:-1])
    assert f"It has 200 sessions: {name}," in error.value.args[1] and not diagnosed_parts
    assert [call.verdict for call in replay.why(name).calls] == ["miss"] * 3
    assert diagnosed_parts == [{name}]
    assert "The time is" in invoke("diff", f"{name}:3")


def test_a_payload_is_read_again_when_it_is_asked_for():
    day.write_plain(LOG, made := list(calls()))
    opened = Loader(LOG, None, NO_FILTERS, Workers()).open()
    assert opened.diagnosed.result(opened.calls[400].id).logged.request.raw() == made[400].request


def test_whatif_and_a_post_mortem_play_part_by_part_and_say_what_they_would_of_the_whole(diagnosed_parts, monkeypatch):
    day.write_plain(LOG, calls())
    commands = [("whatif", "day.jsonl"), ("whatif", "day.jsonl", "--fix"), ("export", "day.jsonl")]

    def outputs():
        """A part freezes a clock at its own first value, which moves a few tokens."""
        return [re.sub(r"(hash|was) \w{8}|\b\d+,\d{3}\b(?= +\$| \|\n)", "", invoke(*words)) for words in commands]

    from_parts = outputs()
    assert max(map(len, diagnosed_parts)) < 100
    monkeypatch.setattr(surveying, "LARGE_BYTES", 2**40)
    assert "".join(from_parts).splitlines() == "".join(outputs()).splitlines()
    assert "--fix volatile-value" in from_parts[2]


def test_ls_by_adds_the_parts_up_to_the_whole(diagnosed_parts, monkeypatch):
    day.write_plain(LOG, calls())
    from_parts = [invoke("ls", "day.jsonl", "--by", by) for by in ("agent", "hour")]
    assert len(diagnosed_parts) > 2
    monkeypatch.setattr(surveying, "LARGE_BYTES", 2**40)
    assert from_parts == [invoke("ls", "day.jsonl", "--by", by) for by in ("agent", "hour")]


def test_releases_are_compared_across_parts():
    lines = [day.plain_line(call) for call in calls()]
    later = [line.replace(b'"name":"tool_3"', b'"name":"tool_three"') for line in lines[300:]]
    LOG.write_bytes(
        b"".join(
            b'{"release":"%b",%b' % (name, line[1:])
            for name, own in ((b"a", lines[:300]), (b"b", later))
            for line in own
        )
    )
    told = [
        [(each.release, each.calls, each.first_changed_block) for each in how(LOG).releases]
        for how in (in_parts, whole)
    ]
    assert told[0] == told[1] == [("a", 300, None), ("b", 300, "tools[3]")]


def session_last(record):
    return {"request": record.pop("request"), **record}


def session_in_a_header(record):
    return record | {"headers": {"X-Session-Id": record.pop("session")}}


def session_in_the_request(record):
    record["request"]["metadata"] = {"user_id": json.dumps({"session_id": record.pop("session")})}
    return record


def without_times(record):
    return {name.title(): value for name, value in record.items() if name != "ts"}


@pytest.mark.parametrize("written", [session_last, session_in_a_header, session_in_the_request, without_times])
def test_a_session_is_found_wherever_the_log_names_it(written):
    LOG.write_text("".join(json.dumps(written(json.loads(day.plain_line(call)))) + "\n" for call in calls()))
    diagnosis, expected = in_parts(LOG), whole(LOG)
    assert diagnosis.totals.sessions == 200
    assert sorted(gist(diagnosis)[0]) == sorted(gist(expected)[0])


def test_a_log_as_people_save_it_gives_the_same_calls_and_warnings():
    lines = [day.plain_line(call).replace(b"\n", b"\r\n") for call in calls()]
    lines[100:100] = [b"\r\n", b"INFO the service has started and is listening\r\n"]
    lines[250] = lines[250][:3000] + b"\r\n"
    lines[400] = b"2026-11-02 00:40:00 INFO " + lines[400]
    lines[450] = lines[450].replace(b'"ts":', b'"ts":"noon","was":')
    lines[500] = b"{" + lines[500][90:]
    Path("logs").mkdir()
    Path("logs", LOG).write_bytes(BOM_UTF8 + b"".join(lines)[:-50])
    Path("logs/notes.json").write_text('{"owner": "ops"}')
    diagnosis, expected = in_parts("logs"), whole("logs")
    assert diagnosis.warnings == expected.warnings and "day.jsonl:251: " in diagnosis.warnings[0]
    assert sorted(gist(diagnosis)[0]) == sorted(gist(expected)[0])


def test_a_folder_with_a_compressed_log_is_read_whole():
    lines = [day.plain_line(call) for call in calls()]
    Path("logs").mkdir()
    Path("logs/day.jsonl.1.gz").write_bytes(gzip.compress(b"".join(lines[:300]), 1))
    Path("logs", LOG).write_bytes(b"".join(lines[300:]))
    assert replay.why("logs").totals.calls == 600


def test_only_the_end_of_a_grown_log_is_scanned_again(monkeypatch):
    lines, scan, starts = b"".join(map(day.plain_line, calls())), scanning.scan, []
    LOG.write_bytes(lines[:3_000_000])
    in_parts(LOG)
    monkeypatch.setattr(scanning, "scan", lambda log, start, stop: starts.append(start) or scan(log, start, stop))
    in_parts(LOG)
    assert not starts
    LOG.write_bytes(lines)
    assert gist(in_parts(LOG)) == gist(whole(LOG))
    assert min(starts) == 3_000_000 // 2**18 * 2**18


@pytest.mark.parametrize("count", [450, 900])
def test_a_log_that_was_written_anew_is_scanned_anew(count):
    day.write_plain(LOG, calls())
    in_parts(LOG)
    LOG.unlink()
    day.write_plain(LOG, calls(count, seed=1))
    assert gist(in_parts(LOG)) == gist(whole(LOG))


def test_a_log_that_was_edited_in_place_and_then_grew_is_scanned_from_the_edit():
    day.write_plain(LOG, (made := list(calls()))[:-1])
    in_parts(LOG)
    LOG.write_bytes(LOG.read_bytes().replace(made[100].session.encode(), made[100].session.upper().encode(), 1))
    day.write_plain(LOG, made[-1:])
    assert gist(in_parts(LOG)) == gist(whole(LOG))


def test_a_log_that_is_replaced_in_mid_run_is_an_error():
    day.write_plain(LOG, calls())
    loader = Loader(LOG, None, NO_FILTERS, Workers())
    assert loader.survey
    LOG.write_bytes(b"".join(map(day.plain_line, calls(seed=1))))
    with pytest.raises(ReplayError, match="has changed while it was being read"):
        answer(loader)


def test_the_cache_holds_no_prompt_and_may_be_damaged():
    day.write_plain(LOG, calls())
    listed = invoke("ls", LOG)
    kept = list((cache_folder() / "indexes").iterdir())
    assert len(kept) == 2 and (cache_folder() / "indexes").stat().st_mode & 0o077 == 0
    for file in kept:
        assert b"The time is" not in file.read_bytes()
        file.write_bytes(file.read_bytes().replace(b"chat-", b"chit-"))
    assert invoke("ls", LOG) == listed


def test_ls_lists_what_it_would_of_the_whole_and_diagnoses_only_what_has_changed(diagnosed_parts, monkeypatch):
    made = list(calls(seconds=86_400))
    day.write_plain(LOG, made[:570])
    invoke("ls", LOG)
    diagnosed_parts.clear()
    assert len(json.loads(invoke("ls", LOG, "--json"))["sessions"]) == 190 and not diagnosed_parts
    day.write_plain(LOG, made[570:])
    text, document = invoke("ls", LOG), json.loads(invoke("ls", LOG, "--json"))
    assert not any(made[0].session in sessions for sessions in diagnosed_parts)
    monkeypatch.setattr(surveying, "LARGE_BYTES", 2**40)
    assert text == invoke("ls", LOG)
    assert document == json.loads(invoke("ls", LOG, "--json"))


def test_ls_follows_a_change_of_prices(monkeypatch):
    day.write_plain(LOG, calls())
    before = json.loads(invoke("ls", LOG, "--json"))["sessions"][0]["totals"]["cost_usd"]
    Path("prices.toml").write_text('[prices."claude*"]\ninput = 0\nread = 0\n')
    monkeypatch.setenv("REPLAY_CONFIG", os.path.abspath("prices.toml"))
    assert json.loads(invoke("ls", LOG, "--json"))["sessions"][0]["totals"]["cost_usd"] == 0 < before


def test_streamed_json_is_the_librarys_diagnosis():
    day.write_plain(LOG, calls(1200))
    assert invoke("why", LOG, "--json").encode() == msgspec.json.encode(replay.why(LOG)) + b"\n"
