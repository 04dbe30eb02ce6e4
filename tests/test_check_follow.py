"""`replay check --follow`, its monitor and its metrics."""

import gc
import json
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from msgspec.structs import replace
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

import replay
from replay.analysis.stages import JudgedCall
from replay.diagnosis.results import CallReport, Cause
from replay.ingest import targets
from replay.loading import Filters
from replay.monitor.alerts import Policy
from replay.monitor.conversations import LIMIT_BYTES, Conversations
from replay.monitor.live import Monitor
from replay.monitor.metrics import MAX_AGENTS, OTHER_AGENTS, Metrics
from replay.monitor.outlook import Outlook
from replay.monitor.shortfalls import Shortfalls
from replay.monitor.watcher import Watcher
from replay.report.lines import visible
from tests.support import day
from tests.support.commands import REPLAY, run_json
from tests.support.conversations import Claude
from tests.test_check import service, with_clock


def samples(text):
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def total(found, name, **labels):
    return sum(each.value for each in found if each.name == name and labels.items() <= each.labels.items())


def scrape_at(url, calls):
    for _ in range(1200):
        if total(found := samples(httpx.get(url).text), "replay_calls_total") == calls and total(
            found, "replay_hit_rate"
        ):
            return found
        time.sleep(0.05)
    raise AssertionError(f"the metrics never showed {calls} calls")


def calls_of(provider):
    return targets.read(provider.save("log.jsonl")).calls


def scraped(metrics):
    return samples(generate_latest(metrics.registry).decode())


def one_by_one(calls, monitor):
    conversations = Conversations()
    return [alert for call in calls for alert in monitor.judge(conversations.diagnose([call]))]


def watcher_of(path, window=2000, limit_bytes=LIMIT_BYTES):
    return Watcher(targets.Target(Path(path)), Monitor(Policy(), window), Filters().admit, Conversations(limit_bytes))


def until_quiet(watcher):
    """The calls, the alerts and the warnings."""
    found = []
    while lately := [news for _ in range(12) for news in watcher.poll()]:
        found += lately
    return ([each for news in found for each in getattr(news, field)] for field in ("calls", "alerts", "warnings"))


@contextmanager
def no_collection_for_now():
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def test_it_waits_for_the_folder_prints_each_alert_once_and_serves_metrics():
    command = [*REPLAY, "check", "--follow", "--json", "--metrics-port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = process.stderr.readline().split()[-1]
            assert url.startswith("http://127.0.0.1:")
            Path("captures").mkdir()
            chat = Claude().turns(3)
            for batch in range(3):
                with open("captures/log.jsonl", "a") as log:
                    log.writelines(json.dumps(record) + "\n" for record in chat.provider.records[-3:])
                found = scrape_at(url, 3 * batch + 3)
                chat.tools.reverse()
                chat.turns(3)
        finally:
            process.send_signal(signal.SIGINT)
        printed = [json.loads(line) for line in process.stdout]
    assert process.returncode == 130
    assert [(alert["kind"], alert["finding"]["calls"]) for alert in printed] == [("changed-request", ["chat:4"])]
    totals = run_json("why")["totals"]
    assert total(found, "replay_tokens_total", kind="read") == totals["read_tokens"]
    assert total(found, "replay_misses_total", cause="tools-reordered") == totals["misses"] == 2
    assert round(total(found, "replay_cost_usd_total") - totals["cost_usd"], 9) == 0
    assert total(found, "replay_latency_seconds_count") == 9


def test_a_live_service_raises_nothing_while_only_some_users_pause():
    monitor = Monitor(Policy())
    assert not one_by_one(calls_of(service(pausing=0.05, sessions=60)), monitor) + monitor.settle()
    assert any(call.lost_tokens for call in monitor.latest()[""])


@pytest.mark.parametrize(("pause", "raised_at"), [(10, ["chat:2"]), (200, ["chat:2", "chat:35"])])
def test_an_alert_comes_again_only_after_a_whole_window_and_an_hour_without_it(pause, raised_at):
    chat = with_clock(Claude(), 3)
    for _ in range(30):
        chat.turn(pause=pause)
    raised = one_by_one(calls_of(with_clock(chat, 3).provider), Monitor(Policy(), window=10))
    assert [alert.finding.example for alert in raised if alert.finding.code == "volatile-value"] == raised_at


def all_open(calls=720, teams=1):
    """Every conversation begins before any has its second turn."""
    for call in day.day(calls, seconds=20, pause=(30, 60), head_size=6000):
        yield call._replace(agent=f"{call.agent}-{int(call.session[-4:], 16) % teams}")


@pytest.mark.parametrize(("path", "write"), [("day.jsonl", day.write_plain), ("day", day.write_capture)])
@pytest.mark.parametrize("limit_bytes", [LIMIT_BYTES, 5 * 2**20], ids=["at hand", "shelved"])
def test_it_agrees_with_check_when_a_window_holds_one_turn_of_each_conversation(path, write, limit_bytes, monkeypatch):
    monkeypatch.setattr("replay.monitor.watcher.WINDOW_CALLS", 40)
    write(Path(path), all_open(teams=2))
    watcher = watcher_of(path, window=24, limit_bytes=limit_bytes)
    calls, alerts, _ = until_quiet(watcher)
    checked = run_json("check", path, status=1)["alerts"]
    assert sorted((alert.kind, alert.level, alert.agent, alert.finding.code) for alert in alerts) == sorted(
        (alert["kind"], alert["level"], alert["agent"], alert["finding"]["code"]) for alert in checked
    )
    assert {alert.kind for alert in alerts} == {"changed-request", "low-reuse", "write-heavy"}
    later_turns = [(call.id, call.parent, call.lost_tokens) for call in replay.why(path).calls if call.turn > 1]
    assert sorted((call.id, call.parent, call.lost_tokens) for call in calls if call.turn > 1) == sorted(later_turns)
    assert watcher.conversations.lost == 0


def reports(agent, count, every, start=0):
    """Calls a second apart, of which one in `every` finds its cache expired."""
    expired = Cause(code="expired", category="tradeoff", path="", summary="", fix="", role="counted")
    for number in range(start, start + count):
        call = CallReport(id=f"{agent}{number}:2", session=f"{agent}{number}", turn=2, agent=agent, verdict="hit")
        call = replace(call, expected_tokens=1000, relation="continues", started_unix_s=day.START + number)
        yield (replace(call, verdict="miss", lost_tokens=1000, causes=[expired]) if number % every == 0 else call,)


def test_a_rare_agent_is_judged_by_its_own_calls():
    monitor, raised = Monitor(Policy(), window=100), []
    for turn in range(30):
        raised += monitor.judge([*reports("busy", 200, 50, 200 * turn), *reports("rare", 1, 1, 200 * turn)])
    assert [(alert.agent, alert.level, alert.reuse_rate) for alert in raised] == [("rare", "critical", 0)]
    assert monitor.judge(list(reports("busy", 200, 50, 100_000))) + monitor.judge([]) + monitor.active() == []


def test_a_rate_that_may_be_bad_luck_waits_for_more_calls_or_a_lull():
    monitor = Monitor(Policy())
    assert monitor.judge([*reports("unlucky", 20, 4), *reports("faulty", 20, 4)]) + monitor.active() == []
    assert monitor.judge(list(reports("unlucky", 100, 10, 20))) == []
    assert [(alert.agent, alert.reuse_rate) for alert in monitor.settle()] == [("faulty", 0.75)]


def test_a_conversation_that_was_idle_for_hours_is_shelved_and_still_found_expired():
    idler = Claude(session="idler").turns(2)
    Claude(idler.provider, "other", seed="o").turn(pause=7200)
    idler.turn()
    conversations, (*before, last) = Conversations(), calls_of(idler.provider)
    conversations.diagnose(before)
    held = conversations.held_bytes
    conversations.make_room()
    assert conversations.held_bytes < held
    [trail] = conversations.diagnose([last])
    checked = replay.why("log.jsonl").calls[-1]
    assert (trail[-1], checked.main_cause.code) == (checked, "expired")


@pytest.mark.parametrize("one_session", [False, True])
def test_forgetting_frees_calls_at_once_and_is_told_once(one_session, monkeypatch):
    monkeypatch.setattr("replay.monitor.watcher.WINDOW_CALLS", 20)
    day.write_plain("day.jsonl", (call._replace(session="all") if one_session else call for call in all_open(1500)))
    watcher = watcher_of("day.jsonl", limit_bytes=2**21)
    gc.collect()
    before = sum(type(each) is JudgedCall for each in gc.get_objects())
    with no_collection_for_now():
        calls, _, warnings = until_quiet(watcher)
        assert sum(type(each) is JudgedCall for each in gc.get_objects()) - before < 500
    assert watcher.conversations.held_bytes <= 2**21
    assert max(call.turn for call in calls) == (1500 if one_session else 3)
    orphans = 1000 - sum(call.relation == "continues" for call in calls)
    assert watcher.conversations.lost == orphans > 500
    assert sum("went on after being forgotten" in warning for warning in warnings) == 1
    metrics = Metrics(Monitor(Policy()), watcher.shortfalls, visible)
    assert total(scraped(metrics), "replay_forgotten_conversations_total") == orphans


def test_when_room_is_short_a_rare_agent_keeps_its_latest_session():
    calls = list(day.day(900, seconds=200, pause=(5, 10), head_size=6000))
    openers = [
        number for number, call in enumerate(calls) if call.agent == day.WITH_CLOCK and b"assistant" not in call.request
    ]
    for number in (openers[0], openers[-1]):
        calls[number] = calls[number]._replace(session=f"rare-{number}", agent="rare")
    day.write_plain("day.jsonl", calls)
    conversations, found = Conversations(limit_bytes=2**21), []
    for call in targets.read(Path("day.jsonl")).calls:
        found += (trail[-1] for trail in conversations.diagnose([call]))
        conversations.make_room()
    assert [call.main_cause and call.main_cause.code for call in found if call.agent == "rare"] == [
        None,
        "volatile-value",
    ]


def test_a_session_has_likely_ended_at_a_turn_that_its_agent_rarely_passes(monkeypatch):
    monkeypatch.setattr("replay.monitor.outlook._LATEST_SPARED", 0)
    outlook = Outlook()
    for agent, turn in (("chat", 1), ("chat", 2), ("tagger", 1)):
        for number in range(21):
            outlook.add(CallReport(id="", session=f"{agent}{number}", turn=turn, agent=agent))
    assert list(outlook.likely_ends()) == [("chat19", 2), ("chat20", 2), ("tagger19", 1), ("tagger20", 1)]


def test_one_endless_conversation_keeps_its_parents_and_its_turns():
    conversations = Conversations(limit_bytes=2**19)
    for turn, call in enumerate(calls_of(Claude(session="endless").turns(80).provider), 1):
        [(*_, report)] = conversations.diagnose([call])
        conversations.make_room()
        assert (report.id, report.verdict) == (f"endless:{turn}", "hit" if turn > 1 else "cold")
        assert conversations.held_bytes <= 2**19


def test_it_says_how_far_it_is_behind_ever_less_often():
    shortfalls = Shortfalls()
    told = {now: list(shortfalls.of_reading(now, 2_000_000 * now, 1_000_000 * now)) for now in range(1, 500)}
    assert [now for now in told if told[now]] == [21, 81, 201, 441]
    assert told[81] == ["40s behind, with 81.0 MB unread, so alerts come late"]
    found = scraped(Metrics(Monitor(Policy()), shortfalls, visible))
    assert (total(found, "replay_behind_seconds"), total(found, "replay_unread_bytes")) == (249, 499_000_000)
    assert [list(shortfalls.of_reading(now, 10**9, 0)) for now in (500, 501)] == [["caught up"], []]


def test_a_retry_that_comes_polls_later_is_still_one_call():
    chat = Claude()
    chat.provider.now = time.time() - 20
    answered = chat.turn()
    refused = answered | {"status": 529, "ts": answered["ts"] - 1, "response": {"error": "overloaded"}}
    watcher, seen = watcher_of("log.jsonl"), []
    for record in (refused, answered):
        with open("log.jsonl", "a") as log:
            log.write(json.dumps(record) + "\n")
        seen += [call for _ in range(3) for news in watcher.poll() for call in news.calls]
    assert [(call.id, call.attempts) for call in seen] == [("chat:1", 2)]


def test_labels_are_bounded_and_stay_text():
    agents = ['x"} 1\nforged{a="\\', "\ud83d\x1b", "long" * 1000, *map(str, range(500))]
    calls = [CallReport(id="s:1", session="s", turn=1, agent=agent, input_tokens=10, read_tokens=5) for agent in agents]
    monitor = Monitor(Policy())
    metrics = Metrics(monitor, Shortfalls(), visible)
    monitor.judge([(calls[-1],)])
    metrics.add(calls)
    found = scraped(metrics)
    labels = {each.labels["agent"] for each in found if each.labels}
    assert len(labels) == MAX_AGENTS + 1
    assert {'x"} 1↵forged{a="\\', OTHER_AGENTS} <= labels
    assert max(map(len, labels)) <= 100
    assert total(found, "replay_calls_total") == len(agents)
    rates = [each for each in found if each.name.endswith("_rate")]
    assert [(each.name, each.value) for each in rates] == [("replay_hit_rate", 0.5)]


def test_a_session_that_was_deleted_starts_again_at_turn_one(tmp_path):
    log = Claude().turns(3).save()
    watcher = watcher_of(tmp_path)

    def turns():
        return [call.turn for _ in range(2) for news in watcher.poll() for call in news.calls]

    assert turns() == [1, 2, 3]
    log.unlink()
    Claude().turns(1).save("later.jsonl")
    assert turns() == [1]
