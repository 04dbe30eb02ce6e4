"""Why did the bill go up? The overview of `why`, `ls --by`, and the post-mortem."""

import json
import re
from dataclasses import replace
from decimal import Decimal

import msgspec
import pytest

import replay
from replay.diagnosis.results import CallReport
from replay.diagnosis.spending.tally import spend_tally
from replay.diagnosis.spending.timeline import spending_from
from replay.report.lines import as_text
from replay.report.spending_text import spending_lines
from tests.support.bills import HAIKU, HOUR, OPUS, SONNET, START, Agent, by_day, changing, traffic
from tests.support.commands import run, run_json

ONE = (Agent(per_hour=5),)
THREE = (
    Agent(per_hour=5, tenant="acme"),
    Agent("search", 7, system_size=6000),
    Agent("billing", 4, system_size=20_000),
)


def changes_of(path):
    return replay.why(path).spending.changes


def hour_of(change):
    return (change.after.since_unix_s - START) / HOUR


def largest_part(change):
    parts = msgspec.structs.asdict(change.split_usd_per_hour)
    return max(parts, key=parts.get)


@pytest.fixture(scope="module")
def incident(tmp_path_factory):
    """Release v2 puts a clock into one agent's prompt at 13:00, and v3 takes it out at 18:00."""
    releases = changing(13, 18, release="v2"), changing(18, release="v3")
    clock = changing(13, 18, only="support", has_clock=True)
    return traffic(tmp_path_factory.mktemp("day") / "day.jsonl", by_day, *releases, clock, agents=THREE)


def test_a_switch_of_model_heads_the_answer_although_nothing_missed(tmp_path):
    log = traffic(
        tmp_path / "day.jsonl", changing(14, model=SONNET), agents=[Agent(per_hour=8, model=HAIKU, system_size=20_000)]
    )
    first, *rest = run("why", log).stdout.splitlines()
    assert re.fullmatch(r"The bill went up [23]\.\d× at 2026-11-02 14:\d\d UTC, from \$\S+ to \$\S+ an hour\.", first)
    assert f"   with: {SONNET} in place of {HAIKU}" in rest
    assert re.search(r"split: \+\$\S+ an hour = \+\$\S+ dearer models", "\n".join(rest))
    assert any(line.startswith("No cache misses") for line in rest)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("changed", "part"),
    [
        ({"per_hour": 25}, "calls"),
        ({"model": OPUS}, "models"),
        ({"system_size": 60_000}, "prompts"),
        ({"has_clock": True}, "misses"),
        ({"reply_tokens": 1200}, "replies"),
    ],
)
def test_each_kind_of_rise_is_timed_and_told_apart_and_its_parts_add_up(tmp_path, changed, part, seed):
    [change] = changes_of(traffic(tmp_path / "day.jsonl", changing(10, **changed), agents=ONE, seed=seed))
    assert hour_of(change) == pytest.approx(10, abs=1.5)
    assert largest_part(change) == part
    assert sum(msgspec.structs.astuple(change.split_usd_per_hour)) == pytest.approx(change.usd_per_hour)
    assert (change.release, change.agent) == (None, None)
    assert (change.model, change.former_model) == ((OPUS, SONNET) if part == "models" else (None, None))
    assert part == "models" or change.split_usd_per_hour.models == 0


def test_a_switch_of_model_is_priced_exactly_and_misses_that_were_there_before_are_not_blamed(tmp_path):
    agents = [Agent(per_hour=5, model=HAIKU, system_size=20_000, has_clock=True)]
    [change] = changes_of(traffic(tmp_path / "day.jsonl", changing(12, model=SONNET), agents=agents))
    assert change.split_usd_per_hour.models == pytest.approx(change.after.usd_per_hour * 2 / 3)
    assert abs(change.split_usd_per_hour.misses) < change.usd_per_hour * 0.1


def test_an_incident_has_its_start_its_end_its_releases_and_its_agent(incident):
    rise, fall = changes_of(incident)
    assert (hour_of(rise), hour_of(fall)) == pytest.approx((13, 18), abs=0.3)
    assert (rise.release, rise.agent, largest_part(rise), fall.release) == ("v2", "support", "misses", "v3")
    assert not fall.is_rise


def test_the_amounts_add_up_as_they_are_shown(incident):
    text = run("why", incident).stdout
    was, now = map(Decimal, re.search(r"from \$(\S+) to \$(\S+) an hour", text).groups())
    total, *parts = (
        Decimal(sign + amount) for sign, amount in re.findall(r"([+-])\$([\d.]+)", re.search("split: .*", text)[0])
    )
    assert total == now - was == sum(parts)


def test_the_chart_holds_all_the_spend_and_marks_the_loss_without_colour(incident):
    found = replay.why(incident)
    assert sum(found.spending.cost_usd) == pytest.approx(found.totals.cost_usd)
    assert sum(found.spending.lost_usd) == pytest.approx(found.totals.lost_usd)
    lines = as_text(spending_lines(found.spending, 80, leads=True)).splitlines()
    assert max(map(len, lines)) <= 80
    axis = next(line for line in lines if "└" in line).partition("└")[2]
    assert re.fullmatch(r"─{26}▲━{9}▼─{11}", axis)
    assert "▒" in lines[5]


def test_a_busier_cheap_agent_is_more_calls_and_no_change_of_model(tmp_path):
    agents = (Agent(per_hour=3), Agent("titles", 3, model=HAIKU, system_size=20_000))
    [change] = changes_of(traffic(tmp_path / "day.jsonl", changing(12, only="titles", per_hour=40), agents=agents))
    assert (change.agent, change.agent_is_new, change.model, largest_part(change)) == ("titles", False, None, "calls")
    assert change.split_usd_per_hour.models == 0


def test_a_new_agent_is_named(tmp_path):
    agents = (*ONE, Agent("research", 0, system_size=40_000))
    log = traffic(tmp_path / "day.jsonl", changing(15, only="research", per_hour=8), agents=agents)
    assert "with: the new agent research\n" in run("why", log).stdout


def test_a_release_at_another_time_is_not_blamed(tmp_path):
    [change] = changes_of(
        traffic(tmp_path / "day.jsonl", changing(8, release="v2"), changing(14, has_clock=True), agents=ONE)
    )
    assert change.release is None


def test_two_rises_are_both_told(tmp_path):
    first, second = changing(7, has_clock=True), changing(16, model=OPUS)
    changes = changes_of(traffic(tmp_path / "day.jsonl", first, second, agents=[Agent(per_hour=8)]))
    assert [(round(hour_of(each)), each.model) for each in changes] == [(7, None), (16, OPUS)]


def test_dearer_calls_are_told_even_if_the_traffic_falls_as_much(tmp_path):
    log = traffic(tmp_path / "day.jsonl", changing(16, model=OPUS, per_hour=4), agents=[Agent(per_hour=12)])
    text = run("why", log).stdout
    assert text.startswith("The cost of a call went up")
    assert re.search(r"split: \+\$\S+ a call = \+\$\S+ dearer models", text)


@pytest.mark.parametrize(("hours", "has_clock"), [(24, False), (24, True), (96, False)])
def test_the_daily_swing_does_not_head_the_answer(tmp_path, hours, has_clock):
    log = traffic(
        tmp_path / "day.jsonl", by_day, agents=[Agent(per_hour=240 / hours, has_clock=has_clock)], hours=hours
    )
    text = run("why", log).stdout
    assert re.match(r"\$\S+ spent on|No cache misses", text)
    assert "spend per" in text
    assert hours == 24 or "went" not in text


def test_prompts_that_grow_all_day_are_a_gradual_rise_and_no_step(tmp_path):
    def growing(agent, hour):
        return replace(agent, system_size=8000 + int(hour) * 2500)

    text = run("why", traffic(tmp_path / "day.jsonl", growing, agents=[Agent(per_hour=8)])).stdout
    assert re.match(r"The bill went up [23]\.\d× gradually, over 1d, from", text)
    assert re.search(r"split: \S+ an hour = \S+ longer prompts", text)
    assert "▲" not in text


def test_a_fall_in_traffic_is_a_fall_although_more_calls_then_start_cold(tmp_path):
    [change] = changes_of(traffic(tmp_path / "day.jsonl", changing(12, per_hour=4), agents=[Agent(per_hour=30)]))
    assert change.after.usd_per_call > change.before.usd_per_call * 1.25
    assert change.is_only_traffic and not change.is_rise


def test_a_short_spike_heads_the_answer(tmp_path):
    text = run("why", traffic(tmp_path / "day.jsonl", changing(9, 10, per_hour=120), agents=ONE)).stdout
    assert re.match(r"The bill went up \S+ around 2026-11-02 0(8:5|9:0)", text)


def test_a_post_mortem_without_misses_has_the_models_and_no_arbitrary_call(tmp_path):
    text = run("export", traffic(tmp_path / "day.jsonl", changing(12, model=OPUS), agents=ONE)).stdout
    assert re.findall(r"(?m)^## .*|^\| claude\S+", text)[:3] == ["## By model", f"| {OPUS}", f"| {SONNET}"]
    assert "## hit" not in text


def test_the_release_table_shows_a_rollback(tmp_path):
    text = run(
        "why", traffic(tmp_path / "day.jsonl", changing(12, 15, release="v2"), agents=[Agent(per_hour=8)])
    ).stdout
    assert re.search(r"\nv1 +Nov 02 00:\d\d +Nov 02 23:.*\nv2 +Nov 02 12:\d\d +Nov 02 14:", text)


def test_a_list_of_a_bundle_says_that_it_is_an_excerpt(incident, tmp_path):
    run("export", incident, "-o", bundle := tmp_path / "bundle.jsonl")
    for words in ([], ["--by", "model"]):
        assert re.search(r"a bundle holds only \d+ of its sender's", run("ls", bundle, *words).stderr)


def test_the_thin_end_of_a_log_is_no_fall():
    calls = calls_at(list(range(1000)) * 5) + calls_at(range(1000, 1012))
    assert spending_from([spend_tally(calls)]).changes == []


@pytest.mark.parametrize(("minutes", "cost", "count"), [(29, 0.1, 0), (32, 0.1, 2), (29, 10, 2)])
def test_a_brief_cheap_spell_is_no_level_to_rise_from_but_a_dear_one_is_told(minutes, cost, count):
    spell = calls_at(range(500, 500 + minutes), cost_usd=cost, model="other")
    calls = calls_at(range(500)) + spell + calls_at(range(500 + minutes, 1000))
    assert len(spending_from([spend_tally(calls)]).changes) == count


def calls_at(minutes, **fields):
    fields = {"cost_usd": 1.0} | fields
    return [CallReport("a:1", "a", 1, started_unix_s=START + minute * 60, **fields) for minute in minutes]


@pytest.mark.parametrize(
    ("minutes", "has_chart"),
    [(range(60), False), (range(61), True), (range(0, 900, 100), False), (range(0, 1000, 100), True)],
)
def test_a_chart_needs_an_hour_and_ten_minutes_with_calls(minutes, has_chart):
    assert (spending_from([spend_tally(calls_at(minutes))]) is not None) == has_chart


@pytest.mark.parametrize(("release", "cost", "count"), [("v2", 1.24, 0), ("v2", 1.26, 1), ("", 1.49, 0), ("", 1.51, 1)])
def test_a_change_is_a_quarter_or_more_and_a_half_if_nothing_came_with_it(release, cost, count):
    calls = calls_at(range(50)) + calls_at(range(50, 100), cost_usd=cost, release=release)
    assert len(spending_from([spend_tally(calls)]).changes) == count


def test_slightly_dearer_calls_are_no_rise_although_the_traffic_falls_markedly():
    calls = calls_at(range(500)) * 4 + calls_at(range(500, 1000), cost_usd=1.3)
    assert not any(change.is_rise for change in spending_from([spend_tally(calls)]).changes)


def test_calls_that_move_to_a_model_without_a_price_are_no_saving():
    calls = calls_at(range(100)) + calls_at(range(100, 200, 5)) + calls_at(range(100, 200), cost_usd=None)
    spending = spending_from([spend_tally(calls)])
    assert (spending.changes, spending.calls_left_out) == ([], 100)


def test_a_stray_time_decades_away_still_gives_a_chart_that_fits():
    spending = spending_from([spend_tally(calls_at([-START // 60 + 1, *range(100)]))])
    assert sum(spending.cost_usd) == 101
    assert max(map(len, as_text(spending_lines(spending, 80, leads=False)).splitlines())) <= 80


def test_tallies_of_parts_give_what_the_whole_gives(incident):
    found = replay.why(incident)
    halves = [[call for call in found.calls if int(call.session[-1]) % 2 == odd] for odd in (0, 1)]
    joined = spending_from(list(map(spend_tally, halves)))
    assert as_text(spending_lines(joined, 80, leads=True)) == as_text(spending_lines(found.spending, 80, leads=True))


@pytest.mark.parametrize(
    ("by", "names"),
    [
        ("hour", [f"2026-11-02T{hour:02}:00Z" for hour in range(24)]),
        ("day", ["2026-11-02"]),
        ("agent", ["support", "billing", "search"]),
        ("model", [SONNET]),
        ("release", ["v1", "v2", "v3"]),
        ("tenant", [None, "acme"]),
    ],
)
def test_ls_by_adds_up_to_the_whole(incident, by, names):
    groups, whole = run_json("ls", incident, "--by", by)["groups"], replay.why(incident).totals
    assert [each["name"] for each in groups] == names
    for field in ("calls", "misses", "cost_usd", "lost_usd"):
        assert sum(each["totals"][field] for each in groups) == pytest.approx(getattr(whole, field))


def test_ls_by_takes_the_filters_and_prints_times_that_they_take(incident):
    header, *rows = run(
        "ls", incident, "--by", "hour", "--agent", "support", "--since", "2026-11-02T22:00Z"
    ).stdout.splitlines()
    assert header.split()[:4] == ["hour", "calls", "per", "call"]
    assert [row.split()[0] for row in rows] == ["2026-11-02T22:00Z", "2026-11-02T23:00Z"]


@pytest.mark.parametrize("suffix", [".md", ".html"])
def test_a_post_mortem_has_the_chart_the_split_the_releases_and_what_whatif_says(incident, tmp_path, suffix):
    span = ("--since", "2026-11-02T04:00Z")
    run("export", incident, *span, "-o", report := tmp_path / f"report{suffix}")
    text, why = report.read_text(), run("why", incident, *span).stdout
    assert why.splitlines()[0].removesuffix(".") in text
    assert re.search("split: (.*)", why)[1] in text
    assert ("▒" if suffix == ".md" else '<path class="lost"') in text
    assert re.search(r"(?s)Releases.*v1.*v2.*v3.*What each fix.*miss\[volatile-value\]", text)
    saved = re.search(r"saved (\$\S+)", run("whatif", incident, *span, "--fix", "volatile-value").stdout)[1]
    assert re.search(rf"replay whatif --fix volatile-value.{{1,40}}{re.escape(saved)}", text)


def test_a_bundle_carries_the_overview_and_masks_its_names(tmp_path):
    log = traffic(
        tmp_path / "day.jsonl",
        changing(12, release="ann@example.com", has_clock=True),
        agents=[Agent(per_hour=5, tenant="acme")],
    )
    run("export", log, "-o", bundle := tmp_path / "bundle.jsonl")
    assert not re.search("ann@|acme", bundle.read_text() + run("export", log).stdout)
    sent, opened = (run("why", each).stdout.splitlines() for each in (log, bundle))
    assert opened[:9] == sent[:9]
    assert "with: release [redacted:email:" in opened[9]


@pytest.mark.parametrize("damage", [{"step_s": 0}, {"cost_usd": []}, {"lost_usd": [-1]}])
def test_a_bundle_with_a_damaged_chart_opens_with_a_warning(incident, tmp_path, damage):
    run("export", incident, "-o", bundle := tmp_path / "bundle.jsonl")
    lines = list(map(json.loads, bundle.read_text().splitlines()))
    lines[1]["spending"] |= damage
    bundle.write_text("".join(json.dumps(line) + "\n" for line in lines))
    assert "bundle.jsonl:2" in run("why", bundle).stderr
