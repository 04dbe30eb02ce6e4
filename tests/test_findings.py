"""How causes become findings, and what the headline says of them."""

import json
import re
from decimal import Decimal
from pathlib import Path

import pytest
from msgspec.structs import replace

import replay
from replay.causes.system_changed import SystemEdited
from replay.diagnosis.findings import findings_of
from replay.diagnosis.results import CallReport, Cause, Diagnosis, Loss, Totals
from replay.diagnosis.totals import totals_of
from replay.report.headline import totals_lines
from replay.report.lines import as_text
from replay.report.why_text import why_lines
from tests.support.commands import run, run_json
from tests.support.conversations import MARKER, Claude, Gpt, Provider, prose
from tests.support.tui import browse


def paused_and_edited():
    chat = Claude().turns(2)
    chat.turn(pause=900)
    chat.system += "Be brief."
    return chat.turns(1)


def history_unmarked():
    chat = Claude()
    for _ in range(6):
        chat.turn(edit=lambda request: request["messages"][-1]["content"][-1].pop("cache_control"))
    return chat


def unmarked():
    chat = Claude()
    chat.marker = None
    return chat.turns(3)


def without_figures():
    chat = Gpt().turns(3)
    chat.provider.records = [
        record | {"url": "http://127.0.0.1/v1/chat/completions"} for record in chat.provider.records
    ]
    for record in chat.provider.records:
        del record["response"]["usage"]["prompt_tokens_details"]
    return chat


def shape(chat):
    return sorted((each.code, len(each.calls)) for each in replay.why(chat.save()).findings)


def sessions(count):
    """Each starts after the entries of the one before have expired."""
    provider = Provider()
    for number in range(count):
        provider.now += 4000
        yield number, Claude(provider, f"s{number}", f"s{number}-")


def call(turn, *causes, verdict="miss", lost=0):
    return CallReport(id=f"a:{turn}", session="a", turn=turn, verdict=verdict, lost_tokens=lost, causes=list(causes))


def cause(code, **fields):
    return Cause(**{"code": code, "category": "fixable", "path": "", "summary": "", "fix": ""} | fields)


def told(calls, most):
    reports = {each.id: each for each in calls}
    diagnosis = Diagnosis(totals=totals_of(calls), findings=findings_of(calls, reports), calls=calls)
    return as_text(why_lines(diagnosis, reports, lambda _: "", most=most))


# Categories.


def test_the_json_splits_the_loss_by_category():
    document = run_json("why", paused_and_edited().save())
    parts, findings = document["totals"]["lost_by_category"], document["findings"]
    assert {each["code"]: each["category"] for each in findings} == {"expired": "tradeoff", "system-changed": "fixable"}
    assert parts == {
        each["category"]: {"lost_tokens": each["lost_tokens"], "lost_usd": each["lost_usd"], "suspected_tokens": 0}
        for each in findings
    }
    assert sum(part["lost_usd"] for part in parts.values()) == pytest.approx(document["totals"]["lost_usd"])
    assert document["calls"][2]["causes"][0]["category"] == "tradeoff"


@pytest.mark.parametrize("command", [["why"], ["export"]])
def test_the_headline_says_how_much_is_fixable(command):
    text = run(*command, paused_and_edited().save()).stdout
    assert re.search(r"\n\$[\d.]+ is fixable, \$[\d.]+ is a trade-off\.", text)
    assert "on turn 3; a trade-off" in text


def test_one_category_is_said_once():
    text = run("why", unmarked().save()).stdout
    assert text.splitlines()[1] == "All of it is fixable."
    assert text.count("fixable") == 1


@pytest.mark.parametrize("amounts", [(0.334, 0.334, 0.334), (0.0555, 0.0555), (12.3, 0.0001), (0.006, 0.006, 0.006)])
def test_the_parts_that_are_shown_add_up(amounts):
    parts = {name: Loss(9, usd) for name, usd in zip(("fixable", "tradeoff", "unknown"), amounts, strict=False)}
    text = as_text(totals_lines(Totals(calls=9, misses=3, lost_usd=sum(amounts), lost_by_category=parts)))
    total, *shown = map(Decimal, re.findall(r"(?<!<)\$(\d+\.\d+)", text))
    assert sum(shown) == total


def test_a_part_with_no_price_is_told_in_tokens():
    parts = {"fixable": Loss(3000, None), "provider": Loss(9, 0.5)}
    text = as_text(totals_lines(Totals(calls=9, misses=2, lost_usd=0.5, lost_by_category=parts)))
    assert "3,000 tokens are fixable, $0.50 is the provider's doing." in text


def test_facts_can_have_a_category_of_their_own(monkeypatch):
    monkeypatch.setattr(SystemEdited, "category", property(lambda _: "provider"))
    assert set(replay.why(paused_and_edited().save()).totals.lost_by_category) == {"tradeoff", "provider"}


def test_one_code_with_two_categories_is_two_findings():
    calls = [
        call(turn, cause("expired", role="counted", category=name), lost=turn)
        for turn, name in [(1, "provider"), (2, "tradeoff")]
    ]
    assert [(each.category, each.lost_tokens) for each in findings_of(calls, {})] == [("tradeoff", 2), ("provider", 1)]


@pytest.mark.parametrize("build", [paused_and_edited, history_unmarked, unmarked])
@pytest.mark.parametrize("calls_left_out", [0, 50])
def test_a_bundle_from_before_categories_opens_with_them(build, calls_left_out):
    def as_before(fields):
        if "misses" in fields:
            fields["calls"] += calls_left_out
            fields["misses"] += fields.pop("uncached")
            del fields["lost_by_category"], fields["avoidable_tokens"], fields["avoidable_usd"]
        return {name: value for name, value in fields.items() if name not in ("category", "handoff", "program")}

    run("export", build().save(), "-o", "new.jsonl")
    lines = (json.loads(line, object_hook=as_before) for line in Path("new.jsonl").read_text().splitlines())
    Path("old.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    old, new = replay.why("old.jsonl"), replay.why("new.jsonl")
    assert (old.findings, old.warnings) == (new.findings, [])
    assert old.totals == replace(new.totals, calls=new.totals.calls + calls_left_out)


# Grouping.


@pytest.mark.parametrize("fields", [{}, {"agent": "coder"}])
def test_tools_that_arrive_late_are_one_finding_wherever_they_land(fields):
    for number, chat in sessions(3):
        chat.fields, chat.system = fields, f"You help {('Ann', 'Bob', 'Cy')[number]}.\n{chat.system}"
        chat.turns(2).tools.insert(number + 1, chat.tool(f"server_{'xyz'[number]}"))
        chat.turn()
    assert shape(chat) == [("tools-changed", 3)]


def test_late_tools_are_one_finding_in_two_releases_of_a_program():
    for number, chat in sessions(2):
        chat.system = f"You are a coding agent.\n{prose(9000, number)}"
        chat.turns(2).tools.insert(number + 1, chat.tool(f"server_{'xy'[number]}"))
        chat.turn()
    assert shape(chat) == [("tools-changed", 2)]


def test_two_named_agents_have_a_finding_each():
    for number, chat in sessions(2):
        chat.fields = {"agent": f"agent-{number}"}
        chat.turns(2).tools.append(chat.tool("late"))
        chat.turn()
    assert shape(chat) == [("tools-changed", 1)] * 2


def test_late_tools_and_a_switch_of_tools_are_two_findings():
    chat = Claude().turns(1)
    chat.tools.append(chat.tool("late"))
    chat.turns(1).tools[:2] = [chat.tool("plan")]
    assert shape(chat.turns(1)) == [("tools-changed", 1)] * 2


def with_blocks(chat, *texts):
    def edit(request):
        request["system"] += [{"type": "text", "text": text} for text in texts]
        request["system"][-1]["cache_control"] = MARKER

    chat.turn(edit=edit)


@pytest.mark.parametrize(
    ("code", "text"),
    [("system-changed", "Known facts:\n{pad}{words}"), ("volatile-value", "Context:\n{pad}Time 09:41:0{turn}")],
)
def test_a_system_block_is_one_finding_wherever_it_stands(code, text):
    for number, chat in sessions(3):
        for turn in range(2):
            varying = text.format(pad=prose(200 * number, "pad"), words=prose(30, (number, turn)), turn=turn)
            with_blocks(chat, *(prose(100, index) for index in range(number)), varying)
    assert shape(chat) == [(code, 3)]


def test_two_system_blocks_that_change_are_two_findings():
    chat = Claude()
    for facts, mode in [("tea", "plan"), ("coffee", "plan"), ("coffee", "act")]:
        with_blocks(chat, f"Known facts: likes {facts}", f"Your mode: {mode}")
    assert shape(chat) == [("system-changed", 1)] * 2


def test_one_clock_in_every_tool_is_one_finding():
    chat = Claude()
    for turn in range(3):
        chat.tools = [chat.tool(name) | {"description": f"Indexed at 09:41:0{turn}."} for name in "abc"]
        chat.turn()
    assert shape(chat) == [("volatile-value", 2)]


def test_a_window_is_one_finding_whichever_message_leaves_first():
    chat = Claude().turns(6)
    del chat.messages[1:3]
    del chat.turns(1).messages[2:4]
    assert [each for each in shape(chat.turns(1)) if each[0] == "history-dropped"] == [("history-dropped", 2)]


def test_the_example_is_the_costliest_call():
    chat = Claude().turns(1)
    for pause in (900, 10, 900, 10):
        chat.turn(pause=pause)
    [finding] = replay.why(chat.save()).findings
    assert (finding.calls, finding.example) == (["chat:2", "chat:4"], "chat:4")


def test_a_finding_is_confirmed_even_if_its_costliest_call_is_only_suspected():
    sure, unsure = (cause("key-order", role="counted", evidence=each) for each in ("confirmed", "suspected"))
    [finding] = findings_of([call(1, sure, lost=5), call(2, unsure, lost=9)], {})
    assert (finding.example, finding.evidence) == ("a:2", "confirmed")


# The headline.


def test_uncached_calls_are_no_misses_but_their_loss_shows_and_fails_the_check():
    totals = replay.why(log := unmarked().save()).totals
    assert (totals.misses, totals.uncached) == (0, 2)
    assert re.search(r"\$[\d.]+ lost to 2 uncached calls", run("why", log).stdout)
    assert "critical[never-cached]" in run("check", log, status=1).stdout


def test_findings_that_cost_nothing_fold_into_one_line():
    chat = Claude().turns(2)
    chat.tools.append(chat.tool("late"))
    chat.system += "Be brief."
    folded, whole = (run("why", chat.turns(1).save(), *options).stdout for options in ([], ["--all"]))
    assert folded.splitlines()[-1] == "1 finding that cost nothing yet (system-changed): add --all to see it."
    assert "also[system-changed]" in whole
    assert "also[" not in folded


def test_warnings_and_failed_calls_are_never_folded():
    calls = [call(turn, cause("history-edited", role="counted", place=str(turn)), lost=9) for turn in (1, 2)]
    calls += [call(3, cause("response-cache-tenant", role="advice"), verdict="local")]
    calls += [call(4, cause("system-changed")), call(5, cause("system-changed"), verdict="error")]
    text = told(calls, most=1)
    assert re.findall(r"(?m)^(\w+)\[", text) == ["miss", "error", "warning"]
    assert text.endswith("1 smaller finding (9 tokens): add --all to see it.\n")


@pytest.mark.parametrize("command", ["why", "ls", "export"])
def test_a_saving_is_in_the_headline(command):
    assert re.search(r"About \$[\d.]+ could be saved", run(command, history_unmarked().save()).stdout)


def test_only_a_healthy_session_is_green():
    texts = [run("why", build().save(), "--color", "always").stdout for build in (history_unmarked, without_figures)]
    assert not any("\x1b[32mNo " in text for text in texts)
    [line] = run("why", Claude().turns(4).save(), "--color", "always").stdout.splitlines()
    assert line.startswith("\x1b[32mNo cache misses")


def test_savings_on_one_call_are_not_added_up():
    small, large = (
        cause(code, role="advice", avoidable_tokens=tokens, avoidable_usd=usd)
        for code, tokens, usd in (("breakpoint-misplaced", 900, 0.25), ("varying-start", 500, 1.0))
    )
    totals = totals_of([call(1, small, large, verdict="hit"), call(2, small, verdict="hit")])
    assert (totals.avoidable_tokens, totals.avoidable_usd) == (1400, 1.25)


@pytest.mark.parametrize("command", ["why", "ls", "export", "check"])
def test_a_server_that_reports_no_cache_figures_is_said_to(command):
    assert "he server reports no cache figures" in run(command, without_figures().save()).stdout


def test_one_reply_with_cache_figures_is_enough():
    chat = without_figures()
    chat.turn()
    assert "no cache figures" not in run("why", chat.save()).stdout.splitlines()[0]


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (paused_and_edited, "is a trade-off."),
        (history_unmarked, "could be saved"),
        (without_figures, "no cache figures"),
    ],
)
async def test_a_small_terminal_shows_the_whole_headline(build, words):
    async with browse(build().save(), (80, 24)) as tui:
        assert words in "".join(tui.screen().splitlines()[:2])
