"""Markers on text that is never sent again, and entries that end inside a message."""

import pytest

import replay
from replay.causes.catalog import KINDS
from replay.rerun.fixes.remedies import fixed
from tests.support.conversations import MARKER, Claude, Gpt, prose
from tests.support.one_shots import Log, findings, forecast, said, text
from tests.support.opening import open_target

RULES = prose(8000, "rules")
NOTES = {"the same": lambda n: "Is the task done?", "varying": lambda n: f"Status {n}: {prose(80, n)}"}


def top_level(log):
    """The same calls, with the marker of the last block on the request instead."""
    for record in log.records:
        request = record["request"]
        request["cache_control"] = request["messages"][-1]["content"][-1].pop("cache_control")
    return log


def judged_transcript(note):
    log, history = Log(), []
    for n in range(6):
        history += [said("user", prose(3000, n)), said("assistant", prose(2000, f"answer {n}"))]
        log.send(Claude, *history, said("user", text(note(n), MARKER)), system=[text(RULES, MARKER)], session="judge")
    return log


def agent_with_note(note, where):
    chat = Claude(Log())
    for n in range(8):

        def edit(request, n=n):
            blocks = request["messages"][-1]["content"]
            del blocks[-1]["cache_control"]
            if where == "message":
                request["messages"].append(said("user", text(note(n), MARKER)))
            else:
                blocks.append(text(note(n), MARKER))

        chat.turn(edit=edit)
    return chat.provider


@pytest.mark.parametrize("automatic", [False, True])
@pytest.mark.parametrize(
    ("where", "note", "code"),
    [
        ("transcript", "the same", "breakpoint-misplaced"),
        ("transcript", "varying", "breakpoint-misplaced"),
        ("message", "the same", "history-edited"),
        ("message", "varying", "history-dropped"),
        ("block", "the same", "history-edited"),
        ("block", "varying", "history-edited"),
    ],
)
def test_the_fix_moves_the_marker_and_saves_what_the_finding_says(where, note, code, automatic):
    log = judged_transcript(NOTES[note]) if where == "transcript" else agent_with_note(NOTES[note], where)
    (finding,) = findings(top_level(log) if automatic else log)
    assert finding.code == code and finding.fix.startswith("move the marker off the throw-away text")
    assert ("top-level cache_control" in finding.fix) == automatic
    result = forecast(log, [code])
    assert result.saved_usd == pytest.approx(finding.lost_usd + (finding.avoidable_usd or 0), rel=0.25)
    assert result.added_tokens == 0 and "marker moves" in result.undone[0].how
    for version in fixed(open_target("log.jsonl").diagnosed.sent(), KINDS):
        assert version.prompt.markers[-1].end == len(version.prompt.keys) - 1


def test_a_status_line_joined_to_the_users_words_is_a_throw_away_text_too():
    log, history = Log(), []
    for n in range(6):
        question = prose(3000, n)
        newest = said("user", text(f"{question}\n{NOTES['varying'](n)}", MARKER))
        record = log.send(Claude, *history, newest, system=[text(RULES, MARKER)], session="chat")
        history += [said("user", question), said("assistant", record["response"]["content"][0])]
    assert replay.why(log.save("log.jsonl")).calls[-1].main_cause.fix.startswith("move the marker off")
    assert forecast(log, KINDS).saved_usd > 0.01


def test_a_last_message_that_is_taken_back_is_no_throw_away_text():
    chat = Claude(Log()).turns(3)
    chat.turn(edit=lambda request: request["messages"].append(said("user", text(prose(6000, "aside"), MARKER))))
    del chat.provider.records[-1]["request"]["messages"][-2]["content"][-1]["cache_control"]
    del chat.messages[-2:]
    chat.turn()
    assert not any("throw-away" in finding.fix for finding in findings(chat.provider))


def test_a_note_behind_the_marker_is_healthy():
    chat = Claude(Log())
    for _ in range(6):
        chat.turn(edit=lambda request: request["messages"].append(said("user", "Is the task done?")))
    assert findings(chat.provider) == []


def test_an_automatic_cache_has_no_marker_to_move():
    chat = Gpt(Log())
    for n in range(4):
        chat.turn(edit=lambda request, n=n: request["messages"].append(said("user", prose(3000, f"note {n}"))))
    (finding,) = findings(chat.provider)
    assert "marker" not in finding.fix


def test_questions_behind_fixed_examples_get_a_marker_on_the_examples():
    log, examples = Log(), [said("user", prose(4000, "asked")), said("assistant", prose(4000, "answered"))]
    for n in range(4):
        log.send(Claude, *examples, said("user", text(prose(300, n), MARKER)), system=RULES, session="quiz")
    (finding,) = findings(log)
    assert finding.fix.startswith("put a marker on messages[1]")


class NewGpt(Gpt):
    model = "gpt-5.6"


def second_call(*messages, kind=NewGpt):
    """It misses, after a call with one question."""
    log = Log()
    for sent in ([said("user", "Where is my parcel?")], messages):
        usage = log.send(kind, *sent, system=RULES, session="chat")["response"]["usage"]
        usage["prompt_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": usage["prompt_tokens"]}
    return replay.why(log.save("log.jsonl")).calls[1]


def test_a_block_added_to_the_last_message_hides_the_entry_at_its_old_end():
    (cause,) = second_call(said("user", "Where is my parcel?", "It is blue.")).causes
    assert (cause.code, cause.role, cause.path) == ("breakpoint-misplaced", "counted", "messages[1].content[1]")
    mended = fixed(open_target("log.jsonl").diagnosed.sent(), KINDS)[1]
    assert [marker.end for marker in mended.prompt.markers] == [2]


MARKED = text("Where is my parcel?") | {"prompt_cache_breakpoint": {"mode": "explicit"}}


@pytest.mark.parametrize(
    ("messages", "kind"),
    [
        ([said("user", "Where is my parcel?"), said("user", "It is blue.")], NewGpt),
        ([said("user", MARKED, "It is blue.")], NewGpt),
        ([said("user", "Where is my parcel?", "It is blue.")], Gpt),
    ],
    ids=["a new message", "a marker at the old end", "an older model"],
)
def test_it_is_not_blamed_where_the_entry_can_be_found(messages, kind):
    assert "breakpoint-misplaced" not in [cause.code for cause in second_call(*messages, kind=kind).causes]


def test_where_the_provider_marks_the_note_the_fix_adds_a_marker():
    log, history = Log(), []
    for n in range(4):
        history += [said("user", prose(6000, n))]
        usage = log.send(NewGpt, *history, said("user", "Is it done?"), system=RULES, session="judge")["response"][
            "usage"
        ]
        usage["prompt_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": usage["prompt_tokens"]}
    (finding,) = findings(log)
    assert "put a marker of your own" in finding.fix
    assert forecast(log, KINDS).saved_usd == pytest.approx(finding.avoidable_usd, rel=0.1)
