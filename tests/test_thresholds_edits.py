"""Each rule that tells an edited history from another conversation's, with a case on either side of it."""

import pytest

from tests.support.conversations import Claude
from tests.support.customers import QUESTIONS
from tests.support.links import (
    BRANCHES,
    CONTINUES,
    NO_PARENT,
    REMINDER,
    SYSTEM,
    Desk,
    calls,
    codes,
    hashed,
    last_link,
    link,
    partly,
    rewrite,
    text,
)

QUESTION, ANSWER = text(300, "question"), text(300, "answer")


def talk(customer, turns, size=300):
    """Turns that no other conversation has."""
    for _ in range(turns):
        seed = f"{customer.name}{len(customer.records)}"
        customer.says(text(300, f"q{seed}"), text(size, f"a{seed}"))
    return customer


# What shared text proves.


@pytest.mark.parametrize(("size", "relation"), [(200, CONTINUES), (170, BRANCHES)])
def test_an_answer_ties_two_calls_if_it_is_longer_than_a_stock_phrase(size, relation):
    (ann := Desk().customer()).says(QUESTION, text(size, "answer"))
    rewrite(ann, 0, "Something else entirely")
    ann.says("thanks", "Bye")
    assert link(ann) == (1, relation)


def test_a_tool_calls_id_ties_two_calls_however_short_it_is():
    chat = Claude()
    del chat.turn()["response"]["content"][0], chat.messages[1]["content"][0]
    chat.messages[0] = chat.user("Something else entirely")
    assert link(chat.turns(1)) == (1, CONTINUES)


@pytest.mark.parametrize(("share", "relation"), [(0.55, CONTINUES), (0.45, BRANCHES)])
def test_a_short_answer_ties_two_calls_if_the_rest_is_at_least_half_alike(share, relation):
    (ann := Desk().customer()).says(QUESTION, "It left on Monday.")
    rewrite(ann, 0, partly(QUESTION, share))
    ann.says("thanks", "Bye")
    assert link(ann) == (1, relation)


def test_a_greeting_in_the_first_call_does_not_show_that_the_log_lacks_calls():
    """If it did, a short answer would no longer be enough."""
    (ann := Desk().customer()).hears("Welcome to the shop!")
    ann.says(QUESTION, "It left on Monday.")
    rewrite(ann, 1, partly(QUESTION, 0.55))
    ann.says("thanks", "Bye")
    assert link(ann) == (1, CONTINUES)


def after_a_stock_answer(before, after):
    """The answer proves nothing, so all rests on whether `after` is a version of `before`."""
    desk = Desk()
    desk.customer().says("Cancel it all", "OK")
    (bob := desk.customer()).says(before, "OK")
    rewrite(bob, 0, after)
    bob.says("thanks", "Bye")
    return link(bob)[1]


@pytest.mark.parametrize(("words", "relation"), [("Order 42", CONTINUES), ("Thanks!", BRANCHES)])
def test_a_text_inside_another_is_a_version_of_it_from_eight_characters(words, relation):
    assert after_a_stock_answer(words + REMINDER, words) == relation


@pytest.mark.parametrize(
    ("stamp", "relation"), [("2026-11-02T09:00:10.123456Z", CONTINUES), ("Parcel number twelve", BRANCHES)]
)
def test_a_text_with_another_time_is_a_version_of_it_even_with_microseconds_added(stamp, relation):
    assert after_a_stock_answer(f"2026-11-02T09:00:00Z {QUESTION}", f"{stamp} {QUESTION}") == relation


def test_a_call_with_its_parents_reply_needs_to_share_nothing_else():
    (ann := Desk().customer("Help.")).says(QUESTION, "It left on Monday.")
    rewrite(ann, 0, partly(QUESTION, 0.55))
    ann.says(text(5000, "document"), "OK")
    assert link(ann) == (1, CONTINUES)


def test_an_edited_history_is_not_followed_into_another_tenant():
    ann = talk(Desk().customer(tenant="shop"), 2)
    ann.chat.fields["tenant"] = "bank"
    del ann.chat.messages[:2]
    assert link(talk(ann, 1)) == NO_PARENT


def test_a_conversation_that_gets_one_answer_twice_has_not_made_it_stock():
    ann = Desk().customer()
    for question in ("Where is my parcel?", "And the tent?"):
        ann.says(question, ANSWER)
    rewrite(ann, 0, "Something else entirely")
    ann.says("thanks", "Bye")
    assert link(ann) == (2, CONTINUES)


@pytest.mark.parametrize(("logged_twice", "relation"), [(True, CONTINUES), (False, BRANCHES)])
def test_an_answer_that_two_customers_got_is_stock_but_not_one_that_was_logged_twice(logged_twice, relation):
    desk = Desk()
    record = (ann := desk.customer()).says(QUESTIONS[3], ANSWER)
    if logged_twice:
        desk.records.append(record)
    else:
        desk.customer().says(QUESTIONS[3], ANSWER)
    rewrite(ann, 0, "Something else entirely")
    ann.says("thanks", "Bye")
    assert link(ann)[1] == relation


def test_worked_examples_do_not_tie_two_calls_of_a_judge():
    """No call was seen to write the assistant's words, and the user's may be a template."""
    desk = Desk()
    for case in ("first case", "second case"):
        judge = desk.customer()
        judge.chat.messages = [judge.chat.user(text(1000, "rubric")), judge.chat.user(text(300, case))]
        judge.hears(ANSWER)
        judge.says("Grade it.", "Pass")
    assert link(judge) == (1, BRANCHES)


def test_an_answer_from_before_the_log_ties_two_calls_once_it_is_seen_written():
    ann = Desk().customer()
    ann.chat.messages = [ann.chat.user("hi")]
    ann.hears(ANSWER)
    ann.says("Say that again", ANSWER)
    rewrite(ann, 0, "Something else entirely")
    ann.says("thanks", "Bye")
    assert link(ann) == (1, CONTINUES)


@pytest.mark.parametrize("common", ["Where is my parcel?", "Where is my parcel? It is late."])
def test_a_text_inside_another_proves_nothing_if_others_have_said_either(common):
    desk = Desk()
    for greeting in ("hi", "hello"):
        (other := desk.customer()).says(greeting, "OK")
        other.says(common, "Fine")
    desk.customer().says("Where is my parcel?", "OK")
    (bob := desk.customer()).says("Where is my parcel? It is late.", "OK")
    desk.records.pop()  # The log lacks his first call.
    bob.says("thanks", "Bye")
    assert link(bob)[1] == BRANCHES


# Which of several calls an edited history came from.


@pytest.mark.parametrize("stock_answer", [False, True])
def test_a_call_is_found_by_its_answer_behind_somebody_who_said_the_newest_words(stock_answer):
    desk = Desk()
    desk.customer().says("Cancel it all", ANSWER if stock_answer else "OK")
    (ann := desk.customer()).says(QUESTION + REMINDER, ANSWER)
    desk.customer().says("thanks", "Bye")
    desk.unrelated_calls(4)
    rewrite(ann, 0, QUESTION)
    ann.says("thanks", "Bye")
    assert link(ann) == (2, CONTINUES)


def test_a_second_fork_finds_the_call_that_wrote_the_answer_and_not_the_first_fork():
    desk = Desk()
    ann = talk(desk.customer(), 2)
    desk.unrelated_calls(4)
    del ann.chat.messages[-2:]
    rewrite(ann, 0, "Something else entirely")
    ann.says("thanks", "Bye")
    assert link(ann) == (1, CONTINUES)


def test_the_reply_outweighs_another_run_that_has_the_very_question():
    desk = Desk()
    desk.customer().says(text(3000, "task"), "It left on Monday.")
    (bob := desk.customer()).says(text(3000, "task") + REMINDER, "It is on its way.")
    rewrite(bob, 0, text(3000, "task"))
    bob.says(text(3000, "task"), "OK")
    assert link(bob) == (2, CONTINUES)


@pytest.mark.parametrize("shared", ["newest turn", "stock answer"])
def test_a_long_text_that_anybody_may_have_does_not_outweigh_a_conversations_own(shared):
    desk, policy = Desk(), text(3000, "policy")
    for _ in range(1 if shared == "newest turn" else 2):
        other = talk(desk.customer(), 1)
        other.says(*((policy, "OK") if shared == "newest turn" else (text(50, other.name), policy)))
        talk(other, 1)
    ann = talk(desk.customer(), 1)
    ann.says("And the tent?", policy if shared == "stock answer" else "Fine")
    for record in desk.records:  # With replies in the log, they would settle it.
        del record["response"]
    own_call = len(desk.records)
    rewrite(ann, 0, "Something else entirely")
    ann.says(policy if shared == "newest turn" else "thanks", "Bye")
    assert link(ann) == (own_call, CONTINUES)


@pytest.mark.parametrize(("system", "parent"), [(SYSTEM, 2), (text(5000, "reviewer"), 3)], ids=["back", "stays"])
def test_an_edited_history_continues_the_last_call_of_the_agent_that_has_it_now(system, parent):
    ann = talk(Desk().customer(), 2)
    ann.chat.system = text(5000, "reviewer")
    talk(ann, 1).chat.system = system
    rewrite(ann, 0, "Something else entirely")
    assert (link(talk(ann, 1)), codes(ann)) == ((parent, CONTINUES), ["history-edited"])


@pytest.mark.parametrize(("system_size", "parent"), [(6000, 1), (3000, 2)])
def test_an_agent_that_comes_back_edited_is_compared_with_itself_if_that_is_worth_caching(system_size, parent):
    ann = Desk().customer()
    own = ann.chat.system = text(system_size, "writer")
    talk(ann, 1, size=20).chat.system = "Review this."
    talk(ann, 2, size=20).chat.system = own + " Be brief."
    ann.chat.provider.records.pop()  # The log lacks the reviewer's second call.
    assert link(talk(ann, 1)) == (parent, CONTINUES)


def test_an_agents_earlier_call_does_not_win_unless_its_reply_can_be_found():
    """Otherwise nothing tells which blocks are new since that call."""
    ann = talk(Desk().customer(), 1)
    ann.hears("OK")
    ann.says(QUESTION, "OK")
    ann.chat.system = text(5000, "reviewer")
    talk(ann, 2).chat.system = SYSTEM
    ann.chat.provider.records.pop()  # The log lacks the reviewer's second call.
    rewrite(ann, 0, "Something else entirely")
    assert link(talk(ann, 1)) == (3, CONTINUES)


# The child lacks the parent's reply, so the parent's newest turn has to show the link.


@pytest.mark.parametrize(("question", "parent"), [("And the tent?", 3), ("Cancel it all", 2)])
def test_an_edited_history_continues_a_call_whose_question_it_asks_again(question, parent):
    ann = talk(Desk().customer(), 2)
    ann.says("And the tent?", "OK")
    del ann.chat.messages[-2:]
    rewrite(ann, 0, "Something else entirely")
    ann.says(question, "Fine")
    assert link(ann) == (parent, CONTINUES)


def test_an_edited_history_continues_a_call_whose_question_it_has_answered():
    ann = talk(Desk().customer(), 2)
    del ann.records[-1]["response"]
    rewrite(ann, 0, "Something else entirely")
    assert link(talk(ann, 1)) == (2, CONTINUES)


# Where the parent's messages end in the child, and its new turn starts.


@pytest.mark.parametrize(("size", "moved"), [(36, True), (28, False)])
def test_an_old_answer_behind_the_newest_has_moved_unless_it_is_short_enough_to_be_said_again(size, moved):
    ann = talk(Desk().customer(), 1, size)
    talk(ann, 1)
    ann.chat.messages = [*ann.chat.messages[2:], *ann.chat.messages[:2]]
    assert ("history-reordered" in codes(talk(ann, 1))) == moved


def test_an_old_answer_that_is_still_in_its_place_too_was_said_again_and_has_not_moved():
    (ann := Desk().customer()).says(QUESTION, ANSWER)
    ann.says("And the tent?" + REMINDER, text(300, "tent"))
    rewrite(ann, -2, "And the tent?")
    ann.chat.messages.append(ann.chat.user("Say that again"))
    ann.hears(ANSWER)  # From the program's own store of answers, with no call.
    assert (link(talk(ann, 1)), codes(ann)) == ((2, CONTINUES), ["history-edited"])


def test_an_earlier_ok_is_not_taken_for_the_parents_reply():
    (ann := Desk().customer()).says(QUESTION, "OK")
    ann.says(text(300, "tent"), "OK")
    rewrite(ann, 0, partly(QUESTION, 0.9))
    rewrite(ann, 3, "Done.")  # The program words the reply in its own way.
    ann.says("thanks", "Bye")
    assert codes(ann) == ["history-edited"]


def test_a_repeated_answer_is_the_parents_if_it_follows_a_version_of_the_parents_question():
    ann = Desk().customer()
    for question in ("Where is my parcel?", "And the tent?", "thanks"):
        ann.says(question + REMINDER, ANSWER)
        rewrite(ann, -2, question)
    assert link(ann) == (2, CONTINUES)


@pytest.mark.parametrize("answer", [ANSWER, "OK"], ids=["long", "short"])
def test_a_repeated_answer_is_the_parents_even_if_the_question_was_repeated_too(answer):
    ann = Desk().customer()
    for question in ("Yes, go ahead", "Yes, go ahead", "thanks"):
        ann.says(question + REMINDER, answer)
        rewrite(ann, -2, question)
    assert (link(ann), codes(ann)) == ((2, CONTINUES), ["history-edited"])


def test_a_user_who_takes_back_a_repeated_question_has_kept_the_first_answer():
    ann = Desk().customer()
    for _ in range(2):
        ann.says(QUESTION, ANSWER)
    del ann.records[0], ann.chat.provider.records[0], ann.chat.messages[-2:]  # The log lacks the first call.
    ann.says("thanks", "Bye")
    assert [cause.path for cause in calls(ann)[-1].causes] == ["messages[2].content[0].text"]


@pytest.mark.parametrize("second_answer", [ANSWER, text(300, "other")], ids=["repeated", "new"])
def test_a_sliding_window_has_moved_nothing_even_if_it_keeps_an_answer_that_was_given_twice(second_answer):
    ann = talk(Desk().customer(), 1)
    ann.says("yes", ANSWER)
    ann.says("Say that again", second_answer)
    del ann.chat.messages[:-2]
    assert [cause.summary for cause in calls(talk(ann, 1))[-1].causes] == ["4 messages were dropped from the history"]


def test_a_history_with_no_new_answer_has_no_new_turn():
    ann = talk(Desk().customer(), 1, size=20)
    ann.says(QUESTION, "OK")
    del ann.chat.messages[-2:]
    rewrite(ann, 0, partly(ann.chat.messages[0]["content"][0]["text"], 0.9))
    ann.says(QUESTION, "OK")
    assert codes(ann) == ["history-edited"]


def test_all_the_blocks_of_a_reply_belong_to_the_new_turn():
    chat = Claude()
    for _ in range(2):
        chat.messages[-1]["content"].append({"type": "text", "text": REMINDER})
        chat.turn()
        chat.messages[-3]["content"].pop()
    assert codes(chat) == ["history-edited"]


def test_an_old_answer_right_before_the_reply_is_not_part_of_it():
    (ann := Desk().customer()).says(QUESTION, "OK")
    ann.says("Go on.", ANSWER)
    del ann.chat.messages[2]
    rewrite(ann, 0, partly(QUESTION, 0.9))
    ann.says("thanks", "Bye")
    assert calls(ann)[-1].causes[-1].summary == "1 message was dropped from the history"


# Hosts that store hashes under keys of their own, so that only sizes can be compared.


@pytest.mark.parametrize(("kept", "relation"), [(3, CONTINUES), (2, BRANCHES)])
def test_three_equal_sizes_tie_two_calls(kept, relation):
    """One or two agree by chance too often."""
    desk = Desk()
    ann = desk.customer()
    ann.says(text(300, "first"), text(400, "second"))
    ann.says(text(500, "third"), text(600, "fourth"))
    del ann.chat.messages[:-kept]
    ann.says("thanks", "Bye")
    assert last_link(hashed(desk, "aab"))[1] == relation


def test_equal_sizes_tie_two_calls_only_if_they_outnumber_the_others():
    desk = Desk()
    ann, bob = desk.customer(), desk.customer()
    for turn in range(4):
        ann.says(text(300 + turn, "question"), text(400 + turn, "answer"))
        bob.chat.messages.append(bob.chat.user(text(500 + turn, "other question")))
        bob.hears(text(400 + turn, "other answer"))
    bob.says("thanks", "Bye")
    assert last_link(hashed(desk, "aaaab"))[1] == BRANCHES


def test_two_openings_of_one_size_are_not_one_request():
    desk = Desk()
    for name in ("ann", "bob"):
        desk.customer().says(text(300, name), "OK")
    assert last_link(hashed(desk, "ab")) == (1, BRANCHES)


@pytest.mark.parametrize(("size", "relation"), [(400, CONTINUES), (450, BRANCHES)])
def test_a_history_of_the_same_sizes_continues_a_call_only_with_a_reply_of_the_same_size(size, relation):
    desk = Desk()
    (ann := desk.customer()).says(QUESTION, text(400, "answer"))
    rewrite(ann, 1, text(size, "answer"))
    ann.says("thanks", "Bye")
    assert last_link(hashed(desk, "ab")) == (1, relation)


def test_its_own_session_wins_over_another_whose_sizes_match():
    desk = Desk()
    desk.customer(session="ann").says(text(300, "ann"), text(400, "for ann"))
    (bob := desk.customer(session="bob")).says(QUESTION + REMINDER, text(400, "for bob"))
    rewrite(bob, 0, QUESTION)
    bob.says("thanks", "Bye")
    assert last_link(hashed(desk, "abb")) == (2, CONTINUES)


def test_a_turn_of_the_same_sizes_is_no_second_try():
    desk = Desk()
    ann, bob = desk.customer(), desk.customer()
    for customer in (ann, bob, ann, bob):
        turn = f"{customer.name}{len(customer.records)}"
        customer.says(text(300, f"q{turn}"), text(400, f"a{turn}"))
    assert last_link(hashed(desk, "abab")) == (2, CONTINUES)


def test_a_hashed_text_with_another_time_is_still_alike():
    desk = Desk()
    for time, name in (("09:00:00", "ann"), ("09:00:01.250", "bob")):
        desk.customer(f"It is {time}.\n{SYSTEM}").says(text(50, name), "OK")
    assert last_link(hashed(desk, "aa")) == (1, BRANCHES)


def test_two_hashed_texts_are_not_alike_for_looking_alike():
    desk = Desk()
    for name in ("ann", "bob"):
        desk.customer(text(5000, f"agent of {name}")).says(text(50, name), "OK")
    assert last_link(hashed(desk, "aa")) == NO_PARENT


def test_two_prompts_with_worked_examples_of_the_same_sizes_are_not_one_request():
    desk = Desk()
    for name, system in (("ann", SYSTEM), ("bob", f"{SYSTEM} Be brief.")):
        judge = desk.customer(system)
        for example in range(2):
            judge.chat.messages.append(judge.chat.user(text(2000 + example, name)))
            judge.hears(text(300 + example, name))
        judge.says(text(300, name), "Pass")
    assert last_link(hashed(desk, "ab")) == (1, BRANCHES)


def test_heads_of_nearly_one_size_are_taken_for_one_agents_across_sessions():
    desk = Desk()
    for name in ("ann", "robert"):
        customer = desk.customer(session=name)
        customer.chat.tools = [customer.chat.tool("search") | {"name": f"search_as_{name}"}]
        customer.says(text(50, name), "OK")
    assert last_link(hashed(desk, "ab")) == (1, BRANCHES)


@pytest.mark.parametrize(("longer_by", "expected"), [(290, (1, BRANCHES)), (310, NO_PARENT)])
def test_hashed_heads_are_one_agents_if_their_sizes_are_within_200_bytes_and_two_percent(longer_by, expected):
    desk = Desk()
    for name, size in (("ann", 5000), ("bob", 5000 + longer_by)):
        desk.customer(text(size, name), session=name).says(text(50, name), "OK")
    assert last_link(hashed(desk, "ab")) == expected
