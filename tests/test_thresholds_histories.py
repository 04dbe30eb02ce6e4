"""Each rule that picks the parent of a call that sends an earlier history unchanged, with a case on either side."""

import copy
import json
from pathlib import Path

import pytest

import replay
from tests.support.conversations import Claude, Provider
from tests.support.foreign_logs import har_entry
from tests.support.links import BRANCHES, CONTINUES, REMINDER, SYSTEM, Desk, codes, link, rewrite, text

QUESTION, ANSWER = text(300, "question"), text(300, "answer")


def forked(customer, **options):
    """Another conversation that starts with this one's history."""
    other = customer.chat.provider.customer(**{"system": customer.chat.system} | options)
    other.chat.messages = copy.deepcopy(customer.chat.messages)
    return other


# Several conversations have had the same history.


def test_the_call_of_its_own_session_wins_over_a_later_one():
    desk = Desk()
    (ann := desk.customer(session="ann")).says("hi", "OK")
    desk.customer(session="bob").says("hi", "OK")
    ann.says("thanks", "Bye")
    assert link(ann) == (1, CONTINUES)


def test_the_call_to_the_same_model_wins_over_a_later_one():
    desk = Desk()
    ann, bob = desk.customer(session="ann"), desk.customer(session="bob")
    bob.chat.model = "claude-opus-4-6"
    for customer in (ann, bob):
        customer.says("hi", "OK")
    ann.chat.session = "another worker"
    ann.says("thanks", "Bye")
    assert link(ann) == (1, CONTINUES)


def test_its_own_session_wins_over_an_equal_clock_in_a_conversation_that_has_gone_quiet():
    desk = Desk()
    (ann := desk.customer(f"Today is 2026-11-02T09:00Z.\n{SYSTEM}", session="ann")).says("hi", "OK")
    (bob := desk.customer(f"Today is 2026-11-02T09:01Z.\n{SYSTEM}", session="bob")).says("hi", "OK")
    ann.chat.system = bob.chat.system
    ann.says("thanks", "Bye", pause=250)
    assert link(ann) == (1, CONTINUES)


@pytest.mark.parametrize(("gap", "parent"), [(230, 1), (250, 2)])
def test_a_call_that_still_waits_for_its_next_turn_wins_for_four_minutes(gap, parent):
    """After that, choosing it would make a call look expired that another has kept alive."""
    desk = Desk()
    (ann := desk.customer(session="worker-1")).says("hi", "OK")
    (bob := desk.customer(session="worker-2")).says("hi", "OK", pause=100)
    bob.says("yes", "Fine")
    ann.chat.session = "worker-3"
    ann.says("thanks", "Bye", pause=gap - 110)
    assert link(ann) == (parent, CONTINUES)


@pytest.mark.parametrize(("others", "found"), [(63, True), (64, False)])
def test_the_last_64_calls_with_one_history_can_be_resumed_from_another_session(others, found):
    desk = Desk()
    (ann := desk.customer("Help.", session="monday")).says("hi", ANSWER)
    for _ in range(others):
        desk.customer("Help.").says("hi", "OK", pause=1)
    ann.chat.session = "tuesday"
    ann.says("thanks", "Bye")
    assert (link(ann) == (1, CONTINUES)) == found


def test_a_session_finds_its_own_call_however_many_others_opened_alike():
    desk = Desk()
    (ann := desk.customer("Help.", session="ann")).says("hi", "OK")
    desk.unrelated_calls(4, "ann")
    for _ in range(64):
        desk.customer("Help.").says("hi", "OK", pause=1)
    ann.says("thanks", "Bye")
    assert link(ann) == (1, CONTINUES)


@pytest.mark.parametrize(
    ("heading", "session", "relation"),
    [
        pytest.param("You are helping {1}.", "shared", BRANCHES, id="heads of their own"),
        pytest.param("You are helping {1}.", "bob", CONTINUES, id="the other is of another session"),
        pytest.param("It is 09:00:0{0}.", "shared", CONTINUES, id="only a clock differs"),
    ],
)
def test_a_changed_head_is_an_edit_only_if_it_is_clear_whose_it_was(heading, session, relation):
    desk = Desk()
    (ann := desk.customer(heading.format(1, "Ann") + SYSTEM)).says("hi", "OK")
    desk.customer(heading.format(2, "Bob") + SYSTEM, session=session).says("hi", "OK")
    ann.chat.system = heading.format(3, "Ann, who likes tents") + SYSTEM
    ann.says("thanks", "Bye")
    assert link(ann)[1] == relation


def test_a_call_that_names_its_parent_is_believed_over_a_later_twin():
    desk = Desk()
    first = (ann := desk.customer()).says("hi", "OK")
    desk.customer().says("hi", "OK")
    record = ann.says("thanks", "Bye")
    thread = {"type": "continue", "previous_message_id": first["response"]["id"]}
    record["request"] = {"model": ann.chat.model, "thread": thread, "messages": record["request"]["messages"][-1:]}
    assert link(ann) == (1, CONTINUES)


def test_a_stock_answer_still_tells_equal_histories_apart():
    desk = Desk()
    _, bob, _ = people = [desk.customer() for _ in range(3)]
    for customer, answer in zip(people, ("OK", "OK", "Hello!"), strict=True):
        customer.says("hi", answer)
    bob.says("thanks", "Bye")
    assert link(bob) == (2, CONTINUES)


@pytest.mark.parametrize("words", ["yes", "thanks"])
def test_under_a_clock_another_customers_equal_turn_is_no_first_try(words):
    """It has another head, so there is nothing more to read from it."""
    desk = Desk()
    ann, bob = desk.customer(), desk.customer()
    for second, (customer, said) in enumerate(((ann, "hi"), (bob, "hi"), (bob, words), (ann, "thanks"))):
        customer.chat.system = f"It is 09:00:0{second}.\n{SYSTEM}"
        customer.says(said, "OK")
    assert link(ann) == (1, CONTINUES)


# The history matches, and that may be a coincidence.


@pytest.mark.parametrize(
    ("system", "continues"), [(SYSTEM, True), (f"You are helping Bob.\n{SYSTEM}", False)], ids=["same", "other"]
)
def test_another_reply_is_taken_for_a_trimmed_one_only_under_the_same_head(system, continues):
    desk = Desk()
    (ann := desk.customer(session="monday")).says("hi", "Hello!\n")
    later = forked(ann, system=system, session="tuesday")
    rewrite(later, 1, "Hello!")
    later.says("thanks", "Bye")
    assert (link(later) == (1, CONTINUES)) == continues


def test_a_trimmed_reply_wins_over_a_call_that_shares_only_the_head():
    desk = Desk()
    (ann := desk.customer(session="monday")).says("hi", "Hello!\n")
    desk.customer(session="tuesday").says("Where is my parcel?", "OK")
    ann.chat.session = "tuesday"
    rewrite(ann, 1, "Hello!")
    ann.says("thanks", "Bye")
    assert link(ann) == (1, CONTINUES)


@pytest.mark.parametrize("same_middle", [True, False])
def test_two_long_histories_with_the_same_ends_are_one_only_if_their_middles_agree(same_middle):
    """The hash by which a history is looked up leaves out its middle."""
    ann = Desk().customer(session="ann")
    for turn in range(40):
        ann.chat.messages.append(ann.chat.user(f"Example {turn}"))
        ann.hears("Pass")
    ann.says(QUESTION, "Fail")
    bob = forked(ann, session="bob")
    if not same_middle:
        rewrite(bob, 40, "Bob's own example")
    bob.says("thanks", "Bye")
    assert link(bob) == (1, CONTINUES if same_middle else BRANCHES)


def test_an_edited_call_with_the_reply_wins_over_an_equal_one_that_got_another_reply():
    desk = Desk()
    desk.customer().says(QUESTION, "OK")
    (bob := desk.customer()).says(QUESTION + REMINDER, ANSWER)
    rewrite(bob, 0, QUESTION)
    bob.says("thanks", "Bye")
    assert link(bob) == (2, CONTINUES)


def test_an_edited_call_of_its_own_session_wins_over_a_stranger_who_has_gone_on():
    desk = Desk()
    (ann := desk.customer(session="ann")).says(QUESTION, "OK")
    ann.says("yes", "Fine")
    (bob := desk.customer(session="bob")).says(QUESTION + REMINDER, "OK")
    rewrite(bob, 0, QUESTION)
    bob.says("thanks", "Bye")
    assert link(bob) == (3, CONTINUES)


def test_its_own_trimmed_reply_wins_over_the_exact_one_of_a_stranger_who_has_gone_on():
    desk = Desk()
    (ann := desk.customer(session="ann")).says("hi", "OK\n")
    (bob := desk.customer(session="bob")).says("hi", "OK")
    bob.says("yes", "Fine")
    rewrite(ann, 1, "OK")
    ann.says("thanks", "Bye")
    assert link(ann) == (1, CONTINUES)


def test_a_trimmed_reply_under_a_clock_continues_a_call_of_stock_phrases():
    desk = Desk()
    for second in range(2):
        (customer := desk.customer(f"It is 09:00:0{second}.\n{SYSTEM}")).says("hi", "OK\n")
    customer.chat.system = f"It is 09:00:02.\n{SYSTEM}"
    rewrite(customer, 1, "OK")
    customer.says("thanks", "Bye")
    assert link(customer) == (2, CONTINUES)


def test_a_rewind_to_a_trimmed_reply_has_not_edited_the_turn_that_it_took_back():
    (ann := Desk().customer()).says(QUESTION, "Hello!\n")
    rewrite(ann, 1, "Hello!")
    ann.says(QUESTION, "OK")
    del ann.chat.messages[-2:]
    ann.says("thanks", "Bye")
    assert link(ann) == (1, CONTINUES)


# A turn is sent again, or forked.


def asked_twice(first, second, *, pause=10, **options):
    """Two calls that each add a turn to the same history."""
    (ann := Desk().customer()).says(QUESTION, ANSWER)
    again = forked(ann, **options)
    ann.says(first, "OK")
    again.says(second, "OK", pause=pause)
    return again


@pytest.mark.parametrize(
    ("options", "parent"),
    [
        pytest.param({}, 2, id="a second try"),
        pytest.param({"pause": 0.5}, 1, id="before the first try could be read"),
        pytest.param({"session": "other"}, 1, id="in another session"),
    ],
)
def test_a_turn_that_is_sent_again_should_read_its_first_try(options, parent):
    assert link(asked_twice("thanks", "thanks", **options)) == (parent, CONTINUES)


@pytest.mark.parametrize(("size", "expected"), [(210, (2, BRANCHES)), (170, (1, CONTINUES))])
def test_a_fork_is_compared_with_its_sibling_if_their_turns_share_more_than_a_stock_phrase(size, expected):
    (ann := Desk().customer()).says(QUESTION, ANSWER)
    for question in ("Is it signed?", "Who wrote it?"):
        fork = forked(ann)
        fork.chat.messages.append(fork.chat.user(text(size, "document")))
        fork.says(question, "OK")
    assert link(fork) == expected


def test_a_second_try_never_reads_another_tenants_first():
    desk = Desk()
    ann, bob = desk.customer(tenant="shop"), desk.customer(tenant="bank")
    for customer, words in ((ann, "hi"), (bob, "hi"), (bob, "thanks"), (ann, "thanks")):
        customer.says(words, "OK")
    assert link(ann) == (1, CONTINUES)


def test_a_conversation_that_repeats_an_older_one_follows_its_own_calls():
    desk = Desk()
    for _ in range(2):
        customer = desk.customer()
        customer.says("hi", "OK", pause=1000)
        customer.says("thanks", "Bye")
    assert link(customer) == (3, CONTINUES)


@pytest.mark.parametrize(("gap", "parent"), [(230, 3), (250, 5)])
def test_a_second_run_is_blamed_for_its_own_edits_once_the_first_may_have_expired(gap, parent):
    """Until then it reads what the first run wrote after the same edit."""
    provider = Provider()
    for _ in range(2):
        provider.now += gap - 30
        chat = Claude(provider).turns(2)
        chat.messages[2]["content"][0]["content"] = "[cleared]"
        chat.turn()
    assert link(chat) == (parent, CONTINUES)


@pytest.mark.parametrize("other_tenants_run", [False, True])
def test_an_edited_turn_that_is_sent_again_with_no_run_of_its_own_repeats_its_first_try(other_tenants_run):
    chat = Claude().turns(2)
    chat.messages[2]["content"][0]["content"] = "[cleared]"
    record = chat.turn()
    if other_tenants_run:
        other = Claude(chat.provider)
        other.fields["tenant"] = "bank"
        other.turns(2)
    chat.provider.records.append(record | {"ts": record["ts"] + 400})
    assert link(chat) == (3, CONTINUES)


def test_a_prompt_with_worked_examples_that_is_sent_again_has_no_earlier_turn():
    desk = Desk()
    for _ in range(2):
        desk.customer().says("hi", "OK", pause=400)
        judge = desk.customer()
        judge.chat.messages = [judge.chat.user(text(300, "example"))]
        judge.hears("Pass")
        judge.says(QUESTION, "Fail")
    assert link(judge) == (2, CONTINUES)


# Two lines of the log are one call, or two calls were in flight at once.


@pytest.mark.parametrize("difference", ["none", "time", "request id", "no ids at all"])
def test_a_call_is_logged_twice_only_if_its_time_and_an_id_say_so(difference):
    """Mocks and some gateways give every reply one id, or none."""
    desk = Desk()
    first = desk.customer().says(QUESTION, ANSWER)
    if difference == "no ids at all":
        del first["response"]["id"]
    entries = [har_entry(first), har_entry(first | {"ts": first["ts"] + (10 if difference == "time" else 0)})]
    if difference == "request id":
        for number, entry in enumerate(entries):
            entry["response"]["headers"] = [{"name": "request-id", "value": f"req_{number}"}]
    Path("log.har").write_text(json.dumps({"log": {"version": "1.2", "entries": entries}}))
    assert any("twice" in note for note in replay.why("log.har").notes) == (difference == "none")


@pytest.mark.parametrize("on_server", [False, True])
def test_a_call_that_has_its_parents_reply_came_after_it_whatever_the_clocks_say(on_server):
    chat = Claude()
    first, second = chat.turn(), chat.turn(pause=0.5, read=0)
    if on_server:
        thread = {"type": "continue", "previous_message_id": first["response"]["id"]}
        second["request"] = {"model": chat.model, "thread": thread, "messages": second["request"]["messages"][-1:]}
        first["response"]["content"] = []  # The log has kept the reply's id and usage alone.
    assert codes(chat) == ["unexplained"]
