"""The analysis does the same work for each call however long the log is, and its shortcuts change no answer."""

import difflib
import json
import os
import random
import subprocess
import sys
import weakref
from pathlib import Path

import pytest

import replay
from replay.analysis.cache.entries import entry_within
from replay.analysis.diffing.cuts import cut_between
from replay.analysis.diffing.sequences import matching_runs
from replay.analysis.diffing.texts import are_unrelated, text_differences
from replay.analysis.diffing.volatile import steady
from replay.diagnosis.diagnosed import DiagnosedLog
from replay.diagnosis.stream import Diagnoser
from replay.ingest import targets
from replay.model.prompt import PromptBuilder
from tests.support.conversations import Claude, prose
from tests.support.day import WITH_CLOCK, day, plain_line, text

CALLS = 900


def without(*fields):
    return lambda record: [record.pop(field) for field in fields]


def greet(record):
    record["request"]["messages"][0]["content"][0]["text"] = "Hello"


def calls_of_day(change=None, calls=CALLS, **shape):
    records = [json.loads(plain_line(call)) for call in day(calls, **({"seconds": calls, "head_size": 6000} | shape))]
    for record in records if change else ():
        change(record)
    Path("day.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    return targets.read(Path("day.jsonl")).calls


def functions_called(work):
    events = []
    sys.setprofile(lambda frame, event, argument: events.append(event))
    try:
        work()
    finally:
        sys.setprofile(None)
    return events.count("call")


@pytest.mark.parametrize(
    "change", [None, greet, without("agent"), without("session")], ids=["named", "greeting", "no agent", "no session"]
)
def test_a_late_call_of_a_day_takes_no_more_work_than_an_early_one(change):
    calls, diagnoser = calls_of_day(change), Diagnoser(priced=False)
    work = [functions_called(lambda at=at: list(diagnoser.stream(calls[at : at + 300]))) for at in (0, 300, 600)]
    assert work[2] < work[1] * 1.15


@pytest.mark.parametrize(("shape", "most"), [({}, 1.01), ({"seconds": 30, "pause": (100, 200)}, 1.7)])
def test_no_prompt_is_built_again_but_that_of_a_parent_long_ago(monkeypatch, shape, most):
    calls, built, build = calls_of_day(**shape), [], PromptBuilder.build
    monkeypatch.setattr(PromptBuilder, "build", lambda *arguments: built.append(1) or build(*arguments))
    reports = [result.report for result in Diagnoser(priced=False).stream(calls)]
    assert CALLS <= len(built) <= CALLS * most
    assert {each.agent for each in reports if each.missed} == {WITH_CLOCK}


def test_agents_without_names_get_the_parents_that_named_ones_get():
    named, unnamed = (DiagnosedLog(calls_of_day(change, 300)).reports.values() for change in (None, without("agent")))
    assert [(each.parent, each.lost_tokens) for each in unnamed] == [(each.parent, each.lost_tokens) for each in named]


def test_forgotten_sessions_leave_only_their_few_openings_that_read_nothing():
    calls, diagnoser = calls_of_day(calls=300), Diagnoser(priced=False)
    judged = [weakref.ref(result.judged) for result in diagnoser.stream(calls)]
    for session in {call.session for call in calls}:
        diagnoser.forget(session, keep_counting=False)
    assert {each().judgement.verdict for each in judged if each()} == {"cold"}


def test_the_entry_within_a_prefix_is_that_of_the_turn_which_ended_there():
    turns = DiagnosedLog(targets.read(Claude().turns(6).save()).calls).sent()
    last = turns[-1]
    for turn in turns[:-1]:
        entry = entry_within(last, turn.cached_end + 1, last)
        assert (entry.owner, entry.tokens, entry.exact) == (turn, turn.usage.read + turn.usage.write, True)
    head = entry_within(last, turns[0].cached_end - 1, last)
    assert (head.owner, head.end, head.exact) == (last, last.prompt.history_start, False)


@pytest.mark.parametrize("turns", [3, 16, 17, 20])
def test_an_edit_is_traced_to_its_parent_however_late_the_texts_are_indexed(turns):
    chat = Claude()
    other = Claude(chat.provider, seed="b")
    chat.turns(turns)
    other.turns(5)
    chat.messages[0] = chat.user("Another task.")
    chat.turn()
    edited = replay.why(chat.save()).calls[-1]
    assert (edited.parent, edited.relation, edited.causes[0].code) == (f"chat:{turns}", "continues", "history-edited")


def test_the_hashes_of_a_head_and_a_history_are_the_same_in_every_process():
    program = (
        "import pathlib; from replay.analysis.lineage.shared_heads import head_hashes;"
        "from replay.diagnosis.diagnosed import DiagnosedLog; from replay.ingest.targets import read;"
        "print([(*head_hashes(c), c.history_hash) for c in DiagnosedLog(read(pathlib.Path('log.jsonl')).calls).sent()])"
    )
    Claude().turns(2).save()
    first, second = (
        subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert first == second and first.count(b"(") == 2


@pytest.mark.parametrize("seed", range(30))
def test_long_lists_are_matched_as_difflib_matches_them(seed):
    chance, old = random.Random(seed), list(range(400))
    new = [item if chance.random() < 0.9 else -item - 1 for item in old if chance.random() < 0.95]
    if seed % 3 == 0:
        new.insert(chance.randrange(300), new.pop())
    expected = difflib.SequenceMatcher(None, old, new).get_matching_blocks()[:-1]
    assert matching_runs(old, new) == [tuple(each) for each in expected]


def test_a_list_with_every_other_item_changed_takes_linear_work():
    def work(length):
        old = list(range(length))
        new = [item if item % 2 else -item - 1 for item in old]
        runs = []
        count = functions_called(lambda: runs.extend(matching_runs(old, new)))
        assert runs == [(item, item, 1) for item in old[1::2]]
        return count

    assert work(3000) <= 10 * work(300)


def test_repeated_items_of_a_long_list_are_matched_between_those_that_occur_once():
    old = [item if item % 3 == 0 else -1 for item in range(600)]
    new = [1000, *old[1:300], *old[303:]]
    assert matching_runs(old, new) == [(1, 1, 2), (3, 3, 297), (303, 300, 297)]


def test_texts_that_differ_only_in_their_digits_keep_their_own_limits_and_kinds():
    assert [steady(f"at most {n} of 7") for n in (3, 4)] == ["at most 3 of \0", "at most 4 of \0"]
    kinds = [text_differences(f"sent {lead}793610000", f"sent {lead}793610007")[0].volatile_kind for lead in "12"]
    assert kinds == ["time", "counter"]


def test_a_clock_is_found_behind_an_edit():
    before, after = (f"{rule}\nsame\nRun 1{n}\nsame\nIt is 10:0{n}.\n" for rule, n in (("Be brief", 1), ("Be kind", 2)))
    assert [(each.nature, each.line) for each in text_differences(before, after)] == [("edit", 1), ("volatile", 5)]


def test_two_long_texts_are_cuts_of_one_only_if_they_part_at_a_mark():
    start, middle, other = (prose(3000, seed) for seed in "abc")
    shorter, longer = (f"{start}... [{n} characters truncated] ...{end}" for n, end in ((90, middle), (70, middle[9:])))
    assert cut_between(shorter, longer).shortened == 9
    assert (
        cut_between(f"{start}{middle} [90 characters truncated]", f"{start}{other} [70 characters truncated]") is None
    )


@pytest.mark.parametrize("seed", range(10))
def test_only_other_wording_makes_two_texts_unrelated(seed):
    chance = random.Random(seed)
    lines = text(chance, 8000).split("\n")
    clocked = ["\n".join(f"10:35:{second} {line}" for line in lines) for second in (10, 17)]
    assert not are_unrelated(*clocked)
    assert not are_unrelated("\n".join(lines), "\n".join(chance.sample(lines, len(lines))))
    assert not are_unrelated(*(" ".join(chance.randbytes(8).hex() for _ in range(500)) for _ in "ab"))
    assert not are_unrelated(text(chance, 1999), text(chance, 1999))
    assert are_unrelated(text(chance, 3000)[:2000], text(chance, 2000))
