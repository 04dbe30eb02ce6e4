"""The thresholds and guards that decide whether `replay check` raises an alert, with a log on either side of each."""

import json
import signal
import subprocess

import pytest

from tests.support.commands import REPLAY
from tests.support.conversations import MARKER, Claude, Gpt, Provider, prose
from tests.test_thresholds_verdicts import bare, mark_system_only, output_of, stored, usage

TOO_LONG = 900
"""A pause, in seconds, that Claude's default lifetime does not cover."""


def alerts(chat, *options):
    """Each kind of alert that was raised, with its level."""
    return {alert["kind"]: alert["level"] for alert in output_of("check", chat.save(), *options)["alerts"]}


def paused(chat, times):
    for _ in range(times):
        chat.turn(pause=TOO_LONG)
    return chat


def service(sessions, turns=2):
    """Healthy conversations of one agent. Returns the last."""
    provider = Provider()
    for number in range(sessions):
        chat = bare(Claude, 5000, provider=provider, session=f"user-{number}", seed=f"u{number}-").turns(turns)
    return chat


# The reuse rate


@pytest.mark.parametrize(("share", "level"), [(0.81, None), (0.79, "warning"), (0.51, "warning"), (0.49, "critical")])
def test_reuse_is_a_warning_under_80_percent_and_critical_under_50(share, level):
    chat = Claude().turns(1)
    chat.turn(read=round(stored(chat) * share))
    assert alerts(chat).get("low-reuse") == level


@pytest.mark.parametrize(("sessions", "raised"), [(4, True), (5, False)])
def test_from_five_sessions_on_one_users_pause_is_no_alert(sessions, raised):
    """Somebody is bound to pause, so the rate is then that of all the agent's sessions."""
    assert ("low-reuse" in alerts(paused(service(sessions), 1))) == raised


@pytest.mark.parametrize(("misses", "raised"), [(2, False), (3, True)])
def test_a_services_rate_needs_three_misses_however_low_it_is(misses, raised):
    assert ("low-reuse" in alerts(paused(service(5, turns=1), misses))) == raised


def test_a_live_rate_waits_for_twenty_calls_that_could_have_read():
    """The first few calls of a service say little about its rate."""
    provider = Provider()
    for calls in (19, 20):
        chat = bare(Claude, 5000, provider=provider, session=f"user-{calls}", seed=f"u{calls}-")
        chat.fields = {"agent": f"agent-{calls}"}
        paused(chat, 1 + calls)
    # This agent's warning is printed after the critical alerts, so it shows that they are all out.
    chat = Claude(provider, "last")
    chat.turns(1).settings = {"inference_geo": "us"}
    chat.turn(read=0)
    command, critical = [*REPLAY, "check", chat.save(), "--follow", "--json"], []
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            while (alert := json.loads(process.stdout.readline()))["level"] == "critical":
                critical.append((alert["agent"], alert["kind"]))
        finally:
            process.send_signal(signal.SIGINT)
    assert critical == [("agent-20", "low-reuse")]


def test_accepted_losses_do_not_pad_the_rate():
    chat = paused(Claude().turns(1), 5)
    chat.turn(read=0)
    assert alerts(chat, "--accept", "expired") == {"low-reuse": "critical"}


# Runs of wasteful turns


@pytest.mark.parametrize(("misses", "raised"), [(2, False), (3, True)])
def test_writes_and_growing_costs_alert_from_three_turns_running(misses, raised):
    chat = Claude().turns(2)
    chat.turn(pause=TOO_LONG)
    assert ("write-heavy" in alerts(paused(chat, misses - 1))) == raised
    assert ("cost-growth" in alerts(paused(Claude().turns(1), misses))) == raised


@pytest.mark.parametrize(("misses", "raised"), [(1, False), (2, True)])
def test_the_first_call_may_be_one_of_three_heavy_writes(misses, raised):
    assert ("write-heavy" in alerts(paused(Claude().turns(1), misses))) == raised


def test_a_large_tool_result_that_loses_nothing_is_no_part_of_a_run():
    chat = Claude().turns(2)
    chat.messages[-1]["content"][0]["content"] = prose(20_000, "page")
    assert not {"write-heavy", "cost-growth"} & set(alerts(paused(chat.turns(1), 2)))


def test_tool_results_that_keep_doubling_are_no_cost_growth_beside_one_miss():
    chat = Claude().turns(1)
    for turn in range(4):
        chat.messages[-1]["content"][0]["content"] = prose(100 * 6**turn, turn)
        chat.turn(pause=TOO_LONG if turn == 3 else 10)
    assert "cost-growth" not in alerts(chat)


def test_new_conversations_that_write_much_but_lose_nothing_are_no_run():
    chat = Claude()
    for number in range(3):
        chat.messages = [chat.user(prose(400, number))]
        chat.turn(edit=lambda request: request["system"][0].pop("cache_control"))
    chat.turn()
    assert "write-heavy" not in alerts(chat)


def test_ever_longer_forks_of_one_turn_are_no_cost_growth():
    chat = Claude().turns(1)
    start = list(chat.messages[:2])
    for number in range(4):
        chat.messages = [*start, chat.user(prose(1000 * (number + 1), number))]
        chat.turn(read=0)
    assert "low-reuse" in alerts(chat) and "cost-growth" not in alerts(chat)


def test_a_failed_call_does_not_break_a_run():
    chat = paused(Claude().turns(2), 2)
    messages = list(chat.messages)
    failed = chat.turn(edit=lambda request: request.update(max_tokens=10**6))
    failed.update(status=400, response={"type": "error", "error": {"message": "max_tokens is too large"}})
    chat.messages = messages
    assert "write-heavy" in alerts(paused(chat, 1))


@pytest.mark.parametrize(("unread", "raised"), [(0.78, False), (0.82, True)])
def test_cost_grows_at_the_uncached_rate_if_four_fifths_of_the_growth_is_paid_in_full(unread, raised):
    chat = Gpt()
    for _ in range(5):
        chat.turn()
        usage(chat)["prompt_tokens_details"]["cached_tokens"] = round(stored(chat) * (1 - unread))
    assert ("cost-growth" in alerts(chat)) == raised


def test_a_prompt_that_does_not_grow_is_no_cost_growth():
    chat = Claude()
    for _ in range(5):
        chat.turn(pause=TOO_LONG)
        del chat.messages[1:]
    assert "low-reuse" in alerts(chat) and "cost-growth" not in alerts(chat)


@pytest.mark.parametrize(("sessions", "raised"), [(5, True), (8, False)])
def test_in_a_service_a_run_alerts_only_if_it_is_over_a_fifth_of_the_calls(sessions, raised):
    assert ("write-heavy" in alerts(paused(service(sessions), 3))) == raised


# What counts as a fault of the request


def test_a_compaction_is_no_changed_request():
    chat = Claude().turns(4)
    chat.messages = [chat.user("Summary of the previous conversation:\n" + prose(600, "summary"))]
    assert "changed-request" not in alerts(chat.turns(1))


@pytest.mark.parametrize(("setting", "level"), [({"speed": "fast"}, "critical"), ({"inference_geo": "us"}, "warning")])
def test_a_change_that_is_only_suspected_is_a_warning(setting, level):
    chat = Claude().turns(1)
    chat.settings = setting
    chat.turn(read=0)
    assert alerts(chat)["changed-request"] == level


@pytest.mark.parametrize(
    ("part", "field", "raised"),
    [("request", "cache_salt", True), ("request", "prompt_cache_key", False), ("response", "provider", False)],
)
def test_another_cache_is_the_requests_fault_only_if_one_of_its_fields_certainly_chose_it(part, field, raised):
    chat = Gpt()
    for value in ("one", "two"):
        record = chat.turn(read=0)
        record[part][field] = value
    assert ("changed-request" in alerts(chat)) == raised


def test_a_request_refused_for_its_markers_alerts_though_it_lost_no_tokens():
    chat = Claude()
    chat.tools = [tool | {"cache_control": MARKER} for tool in chat.tools]
    chat.turn().update(status=400, response={"type": "error", "error": {"message": "A maximum of 4 blocks"}})
    assert alerts(chat) == {"changed-request": "critical"}


@pytest.mark.parametrize(("turns", "raised"), [(2, True), (5, False)])
def test_starting_too_short_to_cache_is_a_fault_only_if_no_call_is_ever_long_enough(turns, raised):
    assert ("never-cached" in alerts(bare(Claude, 500).turns(turns))) == raised


@pytest.mark.parametrize(("system", "turns", "raised"), [(9000, 2, False), (9000, 3, True), (50_000, 3, False)])
def test_an_unmarked_history_alerts_if_it_recurs_and_would_pull_reuse_under_the_warning_level(system, turns, raised):
    chat = bare(Claude, system)
    chat.messages = [chat.user(prose(8000, "question"))]
    for _ in range(turns):
        chat.turn(edit=mark_system_only)
    assert ("never-cached" in alerts(chat)) == raised
