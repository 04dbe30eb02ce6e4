"""`replay check --follow`, its monitor and its metrics."""

import gc
import json
import signal
import subprocess
import time
from pathlib import Path

import httpx
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from replay.analysis.stages import JudgedCall
from replay.diagnosis.results import CallReport
from replay.ingest import targets
from replay.loading import Filters
from replay.monitor.alerts import Policy
from replay.monitor.live import Monitor
from replay.monitor.metrics import MAX_AGENTS, OTHER_AGENTS, Metrics
from replay.monitor.watcher import Watcher
from replay.report.lines import visible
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
    raised = [monitor.judge(list(monitor.diagnose([call]))) for call in calls_of(service(pausing=0.05, sessions=60))]
    assert any(call.lost_tokens for call in monitor.recent)
    assert not any(raised)


def test_an_alert_comes_again_only_after_a_whole_window_without_it():
    chat = with_clock(with_clock(Claude(), 3).turns(30), 3)
    monitor = Monitor(Policy(), window=10)
    raised = [alert for call in calls_of(chat.provider) for alert in monitor.judge(list(monitor.diagnose([call])))]
    assert [alert.finding.calls for alert in raised if alert.finding.code == "volatile-value"] == [
        ["chat:2"],
        ["chat:35"],
    ]


def test_old_calls_are_let_go_and_turns_keep_their_numbers():
    provider = service(pausing=0, sessions=60)
    Claude(provider, "endless", seed="e").turns(50)
    calls, monitor = calls_of(provider), Monitor(Policy(), window=20, held=20)
    gc.collect()
    before = sum(type(each) is JudgedCall for each in gc.get_objects())
    for call in calls:
        assert not monitor.judge(list(monitor.diagnose([call])))
    gc.collect()
    assert sum(type(each) is JudgedCall for each in gc.get_objects()) - before < 60 < len(calls) / 4
    assert (monitor.recent[-1].id, monitor.recent[-1].parent) == ("endless:50", "endless:49")


def test_a_retry_that_comes_polls_later_is_still_one_call():
    chat = Claude()
    chat.provider.now = time.time() - 20
    answered = chat.turn()
    refused = answered | {"status": 529, "ts": answered["ts"] - 1, "response": {"error": "overloaded"}}
    watcher, seen = Watcher(targets.Target(Path("log.jsonl")), Monitor(Policy()), Filters().admit), []
    for record in (refused, answered):
        with open("log.jsonl", "a") as log:
            log.write(json.dumps(record) + "\n")
        seen += [call for _ in range(3) for news in watcher.poll() for call in news.calls]
    assert [(call.id, call.attempts) for call in seen] == [("chat:1", 2)]


def test_labels_are_bounded_and_stay_text():
    agents = ['x"} 1\nforged{a="\\', "\ud83d\x1b", "long" * 1000, *map(str, range(500))]
    calls = [CallReport(id="s:1", session="s", turn=1, agent=agent, input_tokens=10, read_tokens=5) for agent in agents]
    metrics = Metrics(visible)
    metrics.add(calls, calls, [])
    found = samples(generate_latest(metrics.registry).decode())
    labels = {each.labels["agent"] for each in found}
    assert len(labels) == MAX_AGENTS + 1
    assert {'x"} 1↵forged{a="\\', OTHER_AGENTS} <= labels
    assert max(map(len, labels)) <= 100
    assert total(found, "replay_calls_total") == len(agents)
    metrics.add([], calls[-1:], [])
    rates = [each for each in samples(generate_latest(metrics.registry).decode()) if each.name.endswith("_rate")]
    assert [(each.name, each.value) for each in rates] == [("replay_hit_rate", 0.5)]


def test_a_session_that_was_deleted_starts_again_at_turn_one(tmp_path):
    log = Claude().turns(3).save()
    watcher = Watcher(targets.Target(tmp_path), Monitor(Policy()), Filters().admit)

    def turns():
        return [call.turn for _ in range(2) for news in watcher.poll() for call in news.calls]

    assert turns() == [1, 2, 3]
    log.unlink()
    Claude().turns(1).save("later.jsonl")
    assert turns() == [1]
