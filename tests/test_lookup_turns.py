"""What the commands and the TUI show for a look-up in LangChain's response cache, which has a key but no prompt."""

import json
from pathlib import Path

import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage, HumanMessage

import replay
from replay.ingest.targets import Target
from replay.loading import Filters
from replay.monitor.alerts import Policy
from replay.monitor.live import Monitor
from replay.monitor.watcher import Watcher
from tests.support.commands import run, run_json
from tests.support.server import Answer, message
from tests.support.tui import browse
from tests.test_langchain import model


@pytest.fixture(autouse=True)
def recorded(server):
    """In `shop`, a call and two hits. In `offline`, four misses of a model that uses no HTTP."""
    server.respond = lambda _: Answer(message(read=750, plain=250))
    chat = model(server, cache=replay.watch_cache(InMemoryCache()))
    fake = FakeListChatModel(responses=["One."], cache=replay.watch_cache(InMemoryCache()))
    with replay.capture():
        with replay.session("shop"):
            for _ in range(3):
                chat.invoke("Hi")
        with replay.session("offline"):
            for trace in ("a1", "b2"):
                fake.invoke([HumanMessage("Hi", additional_kwargs={"trace": trace})])
            fake.invoke([HumanMessage("Hi"), AIMessage("One."), HumanMessage("More")])
            fake.invoke("I am ada@example.com.")


def test_ls_lists_them_in_a_lane_of_their_own():
    assert run("ls", "shop").stdout.count("response cache  local") == 2


@pytest.mark.parametrize("turn", ["shop:2", "offline:1"])
def test_show_gives_the_key_and_no_picture(turn):
    shown = run("show", turn).stdout
    assert "llm_string" in shown and "messages[0]  human message" in shown and "no prompt was sent" in shown
    assert "├" not in shown and "no usage" not in shown
    key = json.loads(run("show", turn, "--raw").stdout)
    assert key["messages"][0]["content"] == "Hi" and run_json("show", turn)["request"] == key


def test_diff_of_one_says_what_it_is():
    shown = run("diff", "shop:2").stdout
    assert "is a look-up in the response cache" in shown and '"content": "Hi"' in shown and "parent" not in shown


def test_diff_compares_a_key_with_a_key_but_not_with_a_prompt():
    def changes(*calls):
        return [(hunk["op"], hunk["path"]) for hunk in run_json("diff", *calls)["hunks"]]

    assert "the same key" in run("diff", "shop:3", 2).stdout
    assert '+     "trace": "b2"' in run("diff", "offline:2", 1).stdout
    assert changes("offline:3", 1) == [("edited", "messages[0]"), ("added", "messages[1]"), ("added", "messages[2]")]
    assert [op for op, _ in changes("offline:1", 3)] == ["edited", "removed", "removed"]
    for calls in (("shop:2", 1), ("shop:1", 2)):
        assert "shop:2 is a look-up" in run("diff", *calls, status=2).stderr


def test_check_and_follow_agree_on_turns_and_alerts():
    watcher = Watcher(Target(Path("captures")), Monitor(Policy()), Filters().admit)
    batches = [news for _ in range(2) for news in watcher.poll()]
    turns = [(call.id, call.verdict) for news in batches for call in news.calls]
    assert turns == [(call.id, call.verdict) for call in replay.why().calls]
    followed = [alert.finding.code for news in batches for alert in news.alerts]
    checked = [alert["finding"]["code"] for alert in run_json("check", status=1)["alerts"]]
    assert followed == checked == ["response-cache-personal-data"]
    assert "ada@" not in run("check", status=1).stdout


def test_whatif_plays_only_the_calls_to_a_provider():
    assert [call["id"] for call in run_json("whatif")["calls"]] == ["shop:1"]
    assert run_json("whatif", "offline")["calls"] == []


async def test_the_tui_shows_the_key_and_no_picture():
    async with browse("shop:3") as tui:
        screen = tui.screen()
        assert "response cache served it" in screen and "a look-up's key" in screen and '"content": "Hi"' in screen
        assert "no usage" not in screen and "no earlier call" not in screen
        assert "the same key" in await tui.press("v")
        assert "llm_string" in await tui.press("p")
    async with browse("offline:1") as tui:
        assert "the response cache missed" in tui.screen() and "predicted" not in tui.screen().partition("\n")[2]


def test_a_look_up_whose_result_was_lost_is_not_taken_for_a_failed_call():
    (file,) = (each for each in Path("captures").rglob("*.jsonl") if b'"session":"shop"' in each.read_bytes())
    lines = file.read_bytes().splitlines(keepends=True)
    file.write_bytes(b"".join(lines[: max(at for at, line in enumerate(lines) if b'"session":"shop"' in line)]))
    assert [call["verdict"] for call in run_json("why", "shop")["calls"]] == ["hit", "local"]
