import json
import os
import re
import threading
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import replay
from replay.report.lines import Span, line_width, wrapped
from replay.tui.app import ReplayApp
from replay.tui.source import Source
from replay.wording import dollars
from tests.support.bills import Agent, changing, traffic
from tests.support.conversations import Claude, prose
from tests.support.tui import Driver, browse

SNAPSHOTS = Path(__file__).with_name("snapshots")


@pytest.fixture
def log():
    """A calm session, and one that misses at turns 3 (two causes) and 6 (a pause), with a helper in between."""
    calm = Claude(session="calm", seed="c")
    calm.system = prose(6000, "calm")
    calm.turns(2)
    chat, helper = Claude(calm.provider, "shop"), Claude(calm.provider, "shop", "h")
    helper.system, helper.tools, helper.fields = prose(5000, "helper"), [], {"agent": "helper"}
    chat.fields = {"agent": "main"}
    base, chat.system = chat.system, f"{chat.system}The time is 09:41:07.\nBe brief."
    chat.turns(2).system = f"{base}The time is 09:41:52.\nBe brief."
    chat.messages[0] = chat.user(chat.messages[0]["content"][0]["text"] + "Thank you.")
    chat.turns(2)
    helper.turn()
    chat.turn(pause=600)
    return chat.turns(1).save()


def turns_shown(screen):
    return [int(turn) for turn in re.findall(r"^[› ] +(\d+) [\d:]+ (?:hit|miss|cold)", screen, re.MULTILINE)]


@pytest.mark.parametrize("size", [(80, 24), (160, 48)])
async def test_it_opens_on_the_answer(log, size):
    async with browse(log, size) as tui:
        screen = tui.screen()
    for shown in ("miss[volatile-value]", "shop:3  system[0].text", "09:41:07", "09:41:52", "cost: $0.01", "fix: move"):
        assert shown in screen
    snapshot = SNAPSHOTS / f"first-screen-{size[0]}x{size[1]}.txt"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        snapshot.write_text(screen, encoding="utf-8")
    assert screen == snapshot.read_text(encoding="utf-8")


async def test_a_named_turn_is_opened():
    async with browse(f"{Claude().turns(4).save('other.jsonl')}:2") as tui:
        assert "Turn 2 " in tui.screen() and "hit: it read all" in tui.screen()


async def test_a_large_target_shows_its_first_miss_while_the_rest_is_read(monkeypatch):
    chat = Claude().turns(2)
    chat.tools.reverse()
    log, release, load = chat.turns(101).save(), threading.Event(), Source.load
    monkeypatch.setattr(Source, "load", lambda source: release.wait(60) and load(source))
    app = ReplayApp(Source(str(log), None))
    async with app.run_test(size=(80, 24)) as pilot:
        tui = Driver(app, pilot)
        while "miss[tools-reordered]" not in tui.screen():
            await pilot.pause(0.02)
        assert "Reading… so far" in tui.screen()
        release.set()
        assert "miss[tools-reordered]" in await tui.until("103 calls")


async def test_moving_between_turns_and_misses(log):
    async with browse(log) as tui:
        assert "miss[expired]" in (screen := await tui.press("n")) and "10m10s!" in screen
        assert "Turn 3 " in await tui.press("n")
        assert "Turn 6 " in await tui.press("N")
        assert "Turn 7 " in await tui.press("]")
        assert "Turn 5 " in await tui.press("[", "k")
        assert "Turn 1 " in await tui.press("g")
        assert "Turn 7 " in await tui.press("G")
        assert "Turn 1 " in await tui.press("pageup")


async def test_turns_filter_by_miss_lane_and_text(log):
    async with browse(log) as tui:
        assert turns_shown(await tui.press("m")) == [3, 6]
        assert turns_shown(await tui.press("m", "l", "l")) == [5]
        assert turns_shown(await tui.press("escape")) == [1, 2, 3, 4, 5, 6, 7]
        await tui.press("/")
        assert turns_shown(await tui.type("expired")) == [6]


async def test_sessions_sort_filter_and_open(log):
    async with browse(log) as tui:
        assert re.findall(r"^[› ](shop|calm) ", tui.screen(), re.MULTILINE) == ["shop", "calm"]
        screen = await tui.press("1", *"oooooo")
        assert "by name" in screen and re.findall(r"^[› ](shop|calm) ", screen, re.MULTILINE) == ["calm", "shop"]
        await tui.press("/")
        assert "Sessions (1 of 2)" in await tui.type("calm")
        assert turns_shown(await tui.press("enter")) == [1, 2]
        assert tui.app.focused.id == "turns"


async def test_a_finding_leads_to_its_turns(log):
    async with browse(log, (80, 24)) as tui:
        assert "Findings (3)" in await tui.press("2", "k")
        screen = await tui.press("enter")
        assert turns_shown(screen) == [6] and "miss[expired]" in screen
        assert "Findings (3)" in await tui.press("escape")


async def test_stepping_through_causes_moves_the_diff(log):
    async with browse(log, (80, 30)) as tui:
        screen = await tui.press("c")
        assert "cause 2 of 2" in screen and "also[history-edited]" in screen
        assert "+ Thank you." in screen.partition("[4] Diff")[2]


async def test_the_diffs_views(log):
    async with browse(log) as tui:
        assert re.search(r"- The time is 09:41:07\. +│ +\d+ \+ The time is 09:41:52", await tui.press("s"))
        assert "The·time·is·09:41:52" in await tui.press("s", "w")
        folded = int(re.search(r"(\d+) equal lines", tui.screen())[1])
        assert f"{folded - 3} equal lines" in await tui.press("}")
        assert f"{folded + 2} equal lines" in await tui.press("{", "{")
        screen = await tui.press("z")
        assert "Sessions" not in screen and "fix:" not in screen and "Diff" in screen
        assert "Sessions" in await tui.press("escape")


async def test_searching_the_diff(log):
    async with browse(log, (80, 24)) as tui:
        await tui.press("enter", "/")
        assert "call to search" in await tui.type("CALL TO")
        assert "Turn 3 " in await tui.press("n")


async def test_comparing_with_the_previous_turn_and_with_a_baseline(log):
    async with browse(log) as tui:
        assert "against turn 4 (parent)" in await tui.press("n")
        assert "against turn 5 (previous turn)" in (screen := await tui.press("v")) and "tool search, added" in screen
        assert "against shop:6 (baseline)" in await tui.press("b", "1", "j")
        assert "against turn 1 (parent)" in await tui.press("v")


async def test_the_payload_as_a_tree_and_as_raw_text(log):
    async with browse(log, (100, 30)) as tui:
        assert re.search(r"› +▾ text [\d,]+ characters", await tui.press("p"))
        assert re.search(r"› +▸ text \"", await tui.press("enter"))
        await tui.press("y")
        assert tui.app.clipboard == "system[0].text"
        await tui.press("/")
        assert re.search(r"› +│ Thank you\.", screen := await tui.type("thank")) and "match 1 of 1" in screen
        assert re.search(r"^›.*Thank", await tui.press("r"), re.MULTILINE)
        assert '{"model": "claude-sonnet-4-6"' in await tui.press("g")
        assert "[3] Turns" in await tui.press("escape", "escape")


async def test_copying(log):
    async with browse(log) as tui:
        assert "Sent to clipboard" in await tui.press("y")
        assert tui.app.clipboard == "system[0].text"
        await tui.press("Y")
        assert "+ The time is 09:41:52." in tui.app.clipboard


async def test_exporting_never_overwrites(log):
    async with browse(log) as tui:
        await tui.press("e", "enter")
        assert "volatile-value" in Path("replay-volatile-value.md").read_text()
        await tui.press("e", "enter")
        await tui.until("exists")


async def test_following_an_empty_folder_as_it_fills(tmp_path):
    (tmp_path / "captures").mkdir()
    chat = Claude()
    async with browse() as tui:
        assert "replay demo" in await tui.press(*"jn]cvbpyYez", "escape")
        await tui.press("f")
        log = chat.turns(2).save("captures/log.jsonl")
        await tui.until("Turn 2 ")
        chat.tools.reverse()
        line = json.dumps(chat.turn()) + "\n"
        for part in (line[:100], line[100:]):
            with log.open("a") as growing:
                growing.write(part)
            await tui.pilot.pause(0.6)
        assert "● following" in await tui.until("miss[tools-reordered]")
        log.unlink()
        await tui.until("No calls are recorded")
        Claude().turns(1).save("captures/other.jsonl")
        assert turns_shown(await tui.until("Turn 1 ")) == [1]
        assert "● following" not in await tui.press("f")


async def test_warnings_are_counted_in_the_headline_and_shown_on_a_key():
    log = Claude().turns(2).save()
    log.write_text(log.read_text() + "{torn\n")
    async with browse(log) as tui:
        await tui.until("! 1 warning")
        await tui.press("!")
        await tui.until("log.jsonl:3")


async def test_the_diff_scrolls_to_a_change_inside_a_wrapped_line():
    chat = Claude()
    for word in ("apple", "melon"):
        chat.system = f"{'日本語' * 200} {word}\n{prose(9000, 'system')}"
        chat.turn()
    async with browse(chat.save(), size=(80, 24)) as tui:
        assert "apple" in (await tui.until("[4] Diff")).partition("[4] Diff")[2]


async def test_help_is_about_the_focused_pane(log):
    async with browse(log) as tui:
        assert "read from the cache" in (screen := await tui.press("?")) and "Show only misses" in screen
        assert "Sort by the next column" in await tui.press("escape", "1", "?")


async def test_the_palette_runs_a_command(log):
    async with browse(log) as tui:
        await tui.press("ctrl+p")
        await tui.pilot.press(*"only misses")
        await tui.until("Key: m")
        await tui.press("enter")
        assert turns_shown(await tui.until("misses only")) == [3, 6]


async def test_the_mouse_and_tab_choose(log):
    async with browse(log) as tui:
        await tui.pilot.click("#turns", offset=(5, 7))
        await tui.until("Turn 6 ")
        await tui.pilot.click("#sessions", offset=(5, 3))
        assert turns_shown(await tui.until("· calm")) == [1, 2]
        await tui.press("tab", "tab", "tab")
        assert tui.app.focused.id == "diff"


async def test_light_dark_and_no_colour(log, monkeypatch):
    def colours(app):
        return {colour.lower() for colour in re.findall(r"fill: (#\w{6})", app.export_screenshot())}

    async with browse(log) as tui:
        dark = colours(tui.app)
        await tui.press("t")
        assert len(colours(tui.app) - dark) > 4
    monkeypatch.setenv("NO_COLOR", "1")
    async with browse(log) as tui:
        assert all(colour[1:3] == colour[3:5] == colour[5:] for colour in colours(tui.app) - {"#c5c8c6"})
        assert "›   3 " in tui.screen()


async def test_captured_text_stays_text():
    hostile = "[/INST] [b]x[/b] \x1b[31m\r 漢字😀 \ud83d"
    chat = Claude(session=f"[/x]{hostile}")
    chat.fields["agent"] = "[/lane]"
    chat.turns(2).tools[0]["name"] = hostile
    chat.system += hostile
    chat.turn()
    async with browse(chat.save()) as tui:
        screens = [tui.screen(), await tui.press("c"), await tui.press("y", "2"), await tui.press("p")]
        await tui.press("/")
        screens.append(await tui.type("[/inst"))
    assert all("[/INST] [b]x[/b] ␛[31m␍ 漢字😀 ‹U+D83D›" in screens[n] for n in (0, 1, 4))
    assert not any(character in "".join(screens) for character in "\x1b\r\ud83d")


async def test_a_file_in_no_known_format_ends_the_app_with_the_reason(tmp_path):
    (tmp_path / "notes.txt").write_text("hello\n")
    async with browse("notes.txt") as tui:
        pass
    assert "no format that replay reads" in str(tui.app.return_value)


def highlighted_and_explained(screen):
    """The code under the findings' cursor, and the one in the answer. None where there is none."""
    findings = screen.partition("[2] Findings")[2].partition("[3] Turns")[0]
    found = (re.search(r"(?m)^.{79,81}›(\S+)", findings), re.search(r"(?m)^ \w+\[([\w-]+)\]: ", screen))
    return tuple(each and each[1] for each in found)


async def test_the_highlighted_finding_is_always_the_one_that_is_explained(log):
    async with browse(log) as tui:
        seen = {highlighted_and_explained(tui.screen())}
        for key in ["c", "n", "k", "2", "j", "j", "c", "enter", "1", "j", "tab", "$", "g", "0", "]"]:
            seen.add(highlighted_and_explained(await tui.press(key)))
    assert seen == {(code, code) for code in ("volatile-value", "history-edited", "expired", None)}


@pytest.fixture
def day(tmp_path):
    (tmp_path / "day").mkdir()
    return traffic(
        tmp_path / "day/log.jsonl", changing(12, has_clock=True, release="v2"), agents=[Agent(per_hour=4)]
    ).parent


@pytest.mark.parametrize("size", [(80, 24), (100, 40), (160, 48)])
async def test_a_folder_opens_on_the_overview_and_one_key_leads_to_the_costliest_call(day, size):
    found = replay.why(day)
    async with browse(day, size) as tui:
        screen = " ".join(tui.screen().split())
        for shown in (
            "The bill went up",
            "└",
            "with: release v2",
            "cache misses",
            "›volatile-value",
            "fix: move the time",
        ):
            assert shown in screen
        assert f"lost to {found.totals.misses} cache misses (" in screen and "All of it is fixable." in screen
        assert "$ Costliest call" in screen
        assert f"›{found.findings[0].example} " in (screen := await tui.press("enter")) and "└" not in screen
        assert "└" in await tui.press("escape")
        assert f"--> {max(found.calls, key=lambda call: call.cost_usd).id} " in await tui.press("$")
        await tui.press("0", "e", "enter")
        assert Path("replay-volatile-value.md").read_text().startswith("# The bill went up")


async def test_sessions_are_listed_by_what_they_spent_with_their_first_prompt():
    small = Claude(session="7f3a09c1")
    small.messages = [small.user("Where is my parcel?")]
    small.turns(2).tools.reverse()
    large = Claude(small.turns(1).provider, "c01d55e2", "b")
    large.messages = [large.user("<reminder>Be brief.</reminder>"), large.user("Refund order 41")]
    async with browse(large.turns(20).save()) as tui:
        rows = re.findall(r"(?m)^[› ](7f3a09c1|c01d55e2) (.*?) +Nov 02.*? (\$\S+)", tui.screen())
    spent = [dollars(sum(call.cost_usd for call in replay.why(name, within="log.jsonl").calls)) for name, _, _ in rows]
    assert rows == [("c01d55e2", "Refund order 41", spent[0]), ("7f3a09c1", "Where is my parcel?", spent[1])]


async def test_turns_have_their_time_and_words_and_unnamed_lanes_their_first_prompt():
    chat = Claude()
    chat.messages = [chat.user("Fix the login test")]
    helper = Claude(chat.turns(2).provider, seed="h")
    helper.system, helper.tools, helper.messages = prose(5000, "helper"), [], [helper.user("Find all uses of auth")]
    async with browse(helper.turns(2).save()) as tui:
        assert re.search(r" 1 09:00:10 cold .* Fix the login test +“Fix the login test”", tui.screen())
        assert re.search(r" 4 09:00:40 hit .* Find all uses of auth +search call_h2", tui.screen())
        assert "lane Fix the login test" in await tui.press("l")


async def test_search_finds_a_text_in_any_turn_of_any_session():
    first = Claude(session="one").turns(2)
    second = Claude(first.provider, "two", "b").turns(2)
    second.messages[-1]["content"][0]["content"] += "Error: the Walrus is missing"
    async with browse(second.turns(3).save()) as tui:
        await tui.press("1", "/")
        assert "Sessions (1 of 2)" in (screen := await tui.type("walrus")) and turns_shown(screen) == [3]
        assert "Error: the Walrus is missing" in screen.partition("[4] Diff")[0]
        assert turns_shown(await tui.press("escape")) == [1, 2, 3, 4, 5]
        await tui.press("3", "G", "4", "/")
        assert turns_shown(await tui.type("walrus")) == [3]


async def test_search_finds_in_an_edited_text_only_the_lines_that_changed():
    chat = Claude()
    for minute in range(3):
        chat.system = f"The time is 09:4{minute}:07.\nMind the walrus.\n{prose(9000, 'system')}"
        chat.turn()
    async with browse(chat.save()) as tui:
        await tui.press("/")
        assert turns_shown(await tui.type("walrus")) == [1]


async def test_on_a_small_screen_the_focused_pane_has_the_room_and_the_compare_keys_show():
    chat = Claude().turns(20)
    chat.tools.reverse()
    async with browse(chat.turns(20).save(), (80, 24)) as tui:
        assert len(turns_shown(screen := tui.screen())) >= 8 and "fix: " in screen
        assert "v Compare  b Baseline" in screen.splitlines()[-1] and screen.endswith("q Quit\n")
        assert len((await tui.press("enter")).partition("[4] Diff")[2].splitlines()) >= 12


@pytest.mark.parametrize("size", [(80, 24), (140, 40), (160, 48)])
async def test_the_cause_column_stays_and_empty_ones_go(size):
    chat = Claude()
    chat.fields = {"first_byte_ms": None}
    chat.turns(2).tools.reverse()
    async with browse(chat.turns(2).save(), size) as tui:
        header = next(line for line in tui.screen().splitlines() if "verdict" in line).split()
    assert "cause" in header and not {"lane", "latency"} & set(header)


async def test_no_first_change_is_blamed_where_a_question_follows_a_warm_up():
    warm_up = Claude()
    warm_up.messages, warm_up.settings = [warm_up.user("Hi")], {"max_tokens": 1}
    chat = Claude(warm_up.turns(1).provider)
    chat.turn(read=0)
    async with browse(chat.save()) as tui:
        screen = tui.screen()
    assert "nothing that we can see changed" in " ".join(row[:71].strip() for row in screen.splitlines())
    assert "first change" not in screen and "△" in screen


@given(st.lists(st.text("ab 日", max_size=30), max_size=5), st.integers(2, 20))
def test_wrapping_loses_nothing_and_fits(texts, width):
    rows = wrapped([Span(text, "added" if n % 2 else "") for n, text in enumerate(texts)], width)
    assert [(letter, span.style) for row in rows for span in row for letter in span.text] == [
        (letter, "added" if n % 2 else "") for n, text in enumerate(texts) for letter in text
    ]
    assert all(line_width(row) <= width for row in rows)


async def test_a_diff_wraps_between_words():
    chat, line = Claude(), " ".join(["warehouse"] * 9)
    for word in ("apple", "melon"):
        chat.system = f"{line} {word} {line}\n{prose(9000, 'system')}"
        chat.turn()
    async with browse(chat.save(), (80, 24)) as tui:
        rows = re.findall(r"(?m)^ +\d* [-+] (.*?)[▁-█]?$", (await tui.press("z")).partition("[4] Diff")[2])
    assert len(rows) > 3 and {word for row in rows for word in row.split()} == {"warehouse", "apple", "melon"}
