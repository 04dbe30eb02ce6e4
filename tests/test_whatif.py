"""The bills of `replay whatif`, against a provider simulation that shares no code with it."""

import json

import pytest

import replay
from tests.support.commands import run, run_json
from tests.support.conversations import MARKER, Claude, Gpt, Provider, prose


def ticking(chat, turns=5, clock=True):
    for turn in range(turns):
        chat.system = f"The time is 09:41:{turn * clock:02}.\n" + prose(9000, "system")
        chat.turn()
    return chat


def cost(chat):
    return replay.why(chat.save("other.jsonl")).totals.cost_usd


def close(amount):
    return pytest.approx(amount, rel=0.01)


@pytest.mark.parametrize("kind", [Claude, Gpt])
def test_a_fix_costs_what_the_mended_program_is_billed(kind):
    path = ticking(kind()).save()
    plain, mended = run_json("whatif", path), run_json("whatif", path, "--fix")
    assert plain["actual_usd"] == mended["actual_usd"] == replay.why(path).totals.cost_usd
    assert plain["whatif_usd"] == close(plain["actual_usd"])
    assert mended["whatif_usd"] == close(cost(ticking(kind(), clock=False)))
    assert [(each["code"], len(each["calls"])) for each in mended["undone"]] == [("volatile-value", 4)]
    assert plain["options"][0]["whatif_usd"] == mended["whatif_usd"]
    assert plain["accuracy"]["within_2_percent"] == plain["accuracy"]["calls"] == 4


def test_tools_bound_from_the_start_are_paid_for():
    late, early = Claude().turns(3), Claude()
    for chat in (late, early):
        chat.tools = [*chat.tools, chat.tool("browse") | {"description": prose(6000, "browse")}]
    result = run_json("whatif", late.turns(2).save(), "--fix")
    assert result["added_tokens"] == pytest.approx(3 * 1600, rel=0.1)
    assert result["whatif_usd"] == pytest.approx(cost(early.turns(5)), rel=0.02)


def test_a_clock_is_frozen_across_sessions():
    def service(clock):
        provider = Provider()
        for number in range(4):
            chat = Claude(provider, session=f"thread-{number}", seed=number)
            chat.system = f"The time is 09:41:{number * clock:02}.\n{chat.system}"
            chat.turn()
        return provider

    assert run_json("whatif", service(True).save("log.jsonl"), "--fix")["whatif_usd"] == close(cost(service(False)))


@pytest.mark.parametrize(("pause", "pays"), [(10, False), (900, True), (5000, False)])
def test_either_lifetime_is_priced_from_a_log_of_the_other(pause, pays):
    short, long = Claude(), Claude()
    long.marker = MARKER | {"ttl": "1h"}
    for chat in (short, long) * 5:
        chat.turn(pause)
    longer = run_json("whatif", short.save(), "--ttl", "1h")
    assert (longer["whatif_usd"], longer["saved_usd"] > 0) == (close(cost(long)), pays)
    assert run_json("whatif", long.save(), "--ttl", "5m")["whatif_usd"] == close(cost(short))
    assert run_json("whatif", long.save(), "--ttl", "1h")["saved_usd"] == 0


def test_a_read_renews_the_entry():
    chat = Claude()
    for _ in range(5):
        chat.messages = chat.messages[:1]
        chat.turn(200)
    assert run_json("whatif", chat.save())["accuracy"]["within_2_percent"] == 4


def test_an_unexplained_miss_is_no_saving():
    chat = Gpt().turns(2)
    chat.turn(read=0)
    result = run_json("whatif", chat.turns(2).save(), "--fix", "--ttl", "1h")
    assert result["modelled_usd"] < result["actual_usd"] == result["whatif_usd"]
    assert [each["code"] for each in result["not_undone"]] == ["unexplained"]
    assert "cannot ask for a lifetime of 1h" in result["notes"][0]


def test_an_unexplained_miss_stays_when_its_request_is_rewritten():
    chat = Gpt().turns(1)
    chat.turn(read=0)
    chat.tools = [*chat.tools, chat.tool("browse")]
    reads = [call["whatif_read_tokens"] for call in run_json("whatif", chat.turns(1).save(), "--fix")["calls"]]
    assert reads[:2] == [0, 0]
    assert reads[2] > 3000


def test_a_calls_own_cached_count_is_not_in_its_prediction():
    predicted = []
    for read in (None, 0, 1500):
        chat = Claude().turns(3)
        chat.turn(read=read)
        predicted.append(run_json("whatif", chat.save())["calls"][-1]["modelled_read_tokens"])
    assert len(set(predicted)) == 1
    assert predicted[0] > 3000


def test_entries_from_before_the_log_are_named_and_are_no_saving():
    chat = Claude().turns(4)
    del chat.provider.records[0]
    result = run_json("whatif", chat.save())
    assert [(call["warm"], bool(call["modelled_read_tokens"])) for call in result["calls"][:2]] == [
        (True, False),
        (False, True),
    ]
    assert result["whatif_usd"] == close(result["actual_usd"])
    assert "warm before it began" in result["notes"][0]


def test_calls_that_start_together_wait_for_the_first():
    provider = Provider()
    for name in "abc":
        Claude(provider, seed=name).turn(0.1)
    result = run_json("whatif", provider.save("log.jsonl"), "--fix")
    assert result["modelled_usd"] == close(result["actual_usd"])
    assert [call["whatif_read_tokens"] > 2000 for call in result["calls"]] == [False, True, True]


def test_a_reply_that_goes_back_as_it_came_is_read():
    chat = Gpt()
    chat.url, chat.model = "http://127.0.0.1:8000/v1/chat/completions", "qwen3-8b"
    first = chat.turn()["response"]
    first["usage"]["completion_tokens"] = 500
    function = chat.messages[1]["tool_calls"][0]["function"]
    function["arguments"] = function["arguments"].replace(" ", "")
    chat.turn(read=first["usage"]["prompt_tokens"] + 40)
    result = run_json("whatif", chat.save(), "--fix")
    assert [each["code"] for each in result["undone"]] == ["reply-altered"]
    assert result["calls"][1]["whatif_read_tokens"] == first["usage"]["prompt_tokens"] + 500
    assert [result[key] for key in ("actual_usd", "whatif_usd", "saved_usd")] == [None] * 3
    fewer = 460 - result["added_tokens"]
    assert run("whatif", "log.jsonl").stdout.startswith(f"--fix would have left {fewer} fewer tokens")


def test_a_log_without_usage_has_no_actual_bill():
    chat = ticking(Claude())
    for record in chat.provider.records:
        del record["response"]["usage"]
    result = run_json("whatif", chat.save(), "--fix")
    assert result["actual_usd"] is None
    assert 0 < result["whatif_usd"] < result["modelled_usd"] / 2


def test_one_turn_is_billed_with_the_cache_that_the_others_left():
    result = run_json("whatif", f"{ticking(Claude()).save()}:3", "--fix")
    assert [(call["id"], call["whatif_read_tokens"] > 3000) for call in result["calls"]] == [("chat:3", True)]


@pytest.mark.parametrize(
    ("words", "saves"),
    [
        ("--fix log.jsonl", True),
        ("--fix volatile-value log.jsonl", True),
        ("--fix=Key-Order,volatile-value log.jsonl", True),
        ("log.jsonl --fix lookback volatile-value", True),
        ("--fix chat --in log.jsonl", True),
        ("log.jsonl --fix lookback", False),
    ],
)
def test_fix_takes_codes_and_never_swallows_the_target(words, saves):
    ticking(Claude()).save()
    assert (run_json("whatif", *words.split())["saved_usd"] > 0) == saves


def test_a_misspelt_code_is_named():
    assert "volatle is not a code" in run("whatif", Claude().turns(1).save(), "--fix", "volatle", status=2).stderr


def test_the_text_leads_with_the_best_option_and_says_what_stays():
    chat = ticking(Claude())
    chat.turn(900)
    lines = run("whatif", chat.save()).stdout.splitlines()
    assert lines[0].startswith("--fix would have saved $")
    assert [line[:8] for line in lines[5:8]] == ["--fix   ", "--ttl 5m", "--ttl 1h"]
    assert any(line.startswith("cannot undo: expired") for line in lines)
    assert any("on 5 of 5 continuing calls" in line for line in lines)


def test_a_log_of_failures_has_nothing_to_play(tmp_path):
    record = Claude().turn() | {"status": 500, "response": {"error": {"message": "down"}}}
    (tmp_path / "log.jsonl").write_text(json.dumps(record))
    assert run("whatif", "log.jsonl").stdout.startswith("No successful call")
