"""`replay check` on finished logs."""

import random
from pathlib import Path

import pytest

from tests.support.commands import SAMPLES, run, run_json
from tests.support.conversations import MARKER, Claude, Gpt, Provider, prose


def alerts(log, *options):
    status = run_json("check", log, *options, status=1)
    return {(alert["level"], alert["kind"], alert["finding"]["code"]) for alert in status["alerts"]}


def passes(log, *options):
    return run("check", log, *options).stdout.startswith("No alerts: ")


def with_clock(chat, turns=5):
    system = chat.system
    for second in range(turns):
        chat.system = f"The time is 09:41:{second:02}.\n{system}"
        chat.turn()
    return chat


def service(pausing, sessions=40, agent=Claude):
    """Each user pauses past the lifetime before a share of their turns."""
    provider, chance = Provider(), random.Random(1)
    for number in range(sessions):
        chat = agent(provider, f"user-{number}", seed=f"u{number}-")
        for _ in range(chance.randint(1, 7)):
            chat.turn(pause=4000 if chance.random() < pausing else 10)
    return provider


@pytest.mark.parametrize("turns", [1, 2, 12])
@pytest.mark.parametrize("agent", [Claude, Gpt])
def test_a_healthy_session_passes_however_short(agent, turns):
    assert passes(agent().turns(turns).save())


def test_tool_results_that_outgrow_the_history_pass():
    chat = Claude()
    for turn in range(5):
        usage = chat.turn()["response"]["usage"]
        assert usage["cache_creation_input_tokens"] > usage["cache_read_input_tokens"]
        chat.messages[-1]["content"][0]["content"] = prose(20_000 * 2**turn, turn)
    assert passes(chat.save())


def test_a_conversation_that_starts_too_short_to_cache_passes():
    chat = Claude(system_size=100)
    chat.tools = []
    assert passes(chat.turns(7).save())


@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("*.jsonl")), ids=lambda path: path.stem)
def test_the_samples_fail_unless_they_are_healthy(sample):
    done = run("check", sample, status=0 if sample.stem == "healthy" else 1)
    assert ("[changed-request]" in done.stdout) == (sample.stem != "healthy")


def test_a_clock_raises_every_alert_and_is_explained_once():
    log = with_clock(Claude()).save()
    assert alerts(log) == {
        ("critical", "changed-request", "volatile-value"),
        ("critical", "low-reuse", "volatile-value"),
        ("warning", "write-heavy", "volatile-value"),
        ("warning", "cost-growth", "volatile-value"),
    }
    assert run("check", log, status=1).stdout.count("fix: ") == 1


def test_one_edit_in_a_long_session_alerts_whatever_the_rate():
    chat = Claude().turns(20)
    chat.tools.append(chat.tool("refund"))
    assert alerts(chat.turns(20).save()) == {("critical", "changed-request", "tools-changed")}


def test_a_prefix_with_no_marker_is_never_cached():
    chat = Claude()
    chat.marker = None
    assert ("critical", "never-cached", "no-breakpoint") in alerts(chat.turns(3).save())


def test_a_history_behind_the_last_marker_grows_at_the_uncached_rate():
    chat = Claude()
    chat.marker = None
    for _ in range(10):
        chat.turn(edit=lambda request: request["system"][0].update(cache_control=MARKER))
    assert alerts(chat.save()) == {
        ("warning", "cost-growth", "breakpoint-misplaced"),
        ("warning", "never-cached", "breakpoint-misplaced"),
    }


def test_expiry_alerts_only_through_the_rate():
    chat = Claude().turns(3)
    chat.turn(pause=900)
    log = chat.save()
    assert alerts(log) == {("warning", "low-reuse", "expired")}
    assert alerts(log, "--critical-below", "75%") == {("critical", "low-reuse", "expired")}
    assert passes(log, "--warn-below", "0.3")
    assert passes(log, "--accept", "Expired")
    assert passes(chat.turns(10).save())


def test_thresholds_and_accepted_causes_come_from_the_settings():
    log = with_clock(Claude()).save()
    Path("pyproject.toml").write_text('[tool.replay]\naccept = ["volatile-value"]\n')
    assert passes(log)
    chat = Claude().turns(3)
    chat.turn(pause=900)
    Path("pyproject.toml").write_text("[tool.replay]\nwarn_below = 0.3\n")
    assert passes(chat.save())
    assert alerts("log.jsonl", "--warn-below", "90") == {("warning", "low-reuse", "expired")}
    Path("pyproject.toml").write_text("[tool.replay]\nwarn_below = 80\n")
    assert "warn_below" in run("check", log, status=2).stderr


@pytest.mark.parametrize(
    "settings",
    [
        '[ tool . "replay" ]\naccept = ["volatile-value"]',
        '[tool]\nother = 1\nreplay = {accept = ["volatile-value"]}',
        'tool = {other = 1, replay = {accept = ["volatile-value"]}}',
        'tool.replay.accept = ["volatile-value"]',
    ],
)
def test_the_settings_are_found_however_toml_spells_their_table(settings):
    log = with_clock(Claude()).save()
    Path("pyproject.toml").write_text(settings)
    assert passes(log)


def test_a_busy_service_passes_while_only_some_users_pause():
    log = service(pausing=0.1).save("log.jsonl")
    assert run_json("why", log)["totals"]["misses"] > 5
    assert passes(log)


def test_a_service_in_which_most_users_pause_alerts_once_for_the_agent():
    found = run_json("check", service(pausing=0.7).save("log.jsonl"), status=1)["alerts"]
    assert [(alert["session"], alert["finding"]["code"]) for alert in found if alert["kind"] == "low-reuse"] == [
        (None, "expired")
    ]


def test_one_broken_session_in_a_busy_service_alerts():
    provider = service(pausing=0.05)
    chat = Claude(provider, "broken", seed="z").turns(2)
    chat.tools.reverse()
    assert alerts(chat.turns(2).save()) == {("critical", "changed-request", "tools-reordered")}


def test_many_unrelated_faults_are_all_counted_and_the_first_shown():
    provider = Provider()
    for number in range(14):
        chat = Claude(provider, f"user-{number}", seed=f"u{number}-")
        chat.system = prose(9000, number)
        chat.turns(8).tools.append(chat.tool(f"tool_{'abcdefghijklmn'[number]}"))
        chat.turn()
    shown = run("check", provider.save("log.jsonl"), status=1).stdout
    assert (shown.split(",")[0], shown.count("fix: ")) == ("14 alerts", 10)
    assert "4 smaller alerts not shown" in shown


def test_nothing_to_check_is_no_pass():
    assert "no calls are recorded" in run("check", status=2).stderr
    chat = Claude()
    chat.turn().update(status=401, response={"error": {"message": "bad key"}})
    assert "no call succeeded" in run("check", chat.save(), status=2).stderr


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--accept", "compation"], "Did you mean compaction?"),
        (["--warn-below", "nan"], "not a rate"),
        (["--metrics-port", "0"], "needs --follow"),
    ],
)
def test_bad_options_are_named(options, complaint):
    assert complaint in run("check", SAMPLES / "healthy.jsonl", *options, status=2).stderr


def test_annotations_are_one_line_each_whatever_the_names():
    log = with_clock(Claude(session="50%\n::add-mask::x\x1b[2J")).save()
    headline, *lines = run("check", log, "--format", "github", status=1).stdout.splitlines()
    assert headline.startswith("4 alerts")
    assert [line.split(" ")[0] for line in lines] == ["::error", "::error", "::warning", "::warning"]
    assert all("50%25↵" in line and "\x1b" not in line and "volatile-value" in line for line in lines)


def test_a_capture_of_a_later_release_in_the_folder_fails_the_check(tmp_path):
    Claude().turns(2).save()
    (tmp_path / "later.jsonl").write_text('{"type":"capture","format":3}\n')
    assert "Upgrade" in run("check", tmp_path, status=2).stderr
    assert "Upgrade" in run("why", tmp_path).stderr
