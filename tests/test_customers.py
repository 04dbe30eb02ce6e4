"""Conversations that share a session, and much of their text, are still told apart."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import replay
from replay.causes.catalog import KINDS as CODES
from replay.rerun.fixes.remedies import fixed
from tests.support.commands import run
from tests.support.conversations import Claude, Gpt, Provider, prose
from tests.support.customers import ANSWERS, QUESTIONS, customers
from tests.support.opening import open_target

KINDS = st.sampled_from([Claude, Gpt])
LOST = st.sampled_from([0, 0.4])  # The share of calls that the log lacks.
CHANCE = st.randoms(use_true_random=False)


def save(people, folder):
    return people[0].chat.provider.save(folder / "log.jsonl")


def edits(diagnosis):
    causes = ((call.id, cause) for call in diagnosis.calls for cause in call.causes)
    return [(name, cause.code) for name, cause in causes if CODES[cause.code].is_edit and cause.volatile_kind != "time"]


def tick(chat):
    chat.system = f"It is 09:{chat.provider.now // 60 % 60:02}:{chat.provider.now % 60:02}.\n{prose(9000, 'system')}"


HABITS = st.sets(st.sampled_from(["clock", "greeting", "workers", "no usage", "no replies", "trimmed replies"]))


@settings(max_examples=120)
@given(KINDS, HABITS, st.integers(2, 8), CHANCE)
def test_conversations_of_stock_phrases_never_get_an_edit_blamed(tmp_path_factory, kind, habits, count, chance):
    people = customers(count, kind)
    for customer in people if "greeting" in habits else ():
        customer.hears("Welcome to the outdoor shop! Ask me anything about your orders and returns.")
    for customer in chance.choices(people, k=30):
        if "clock" in habits:
            tick(customer.chat)
        if "workers" in habits:
            customer.chat.session = f"process-{chance.randrange(3)}"
        record = customer.says(
            chance.choice(QUESTIONS), chance.choice(ANSWERS), pause=2, usage="no usage" not in habits
        )
        if "no replies" in habits:
            del record["response"]
        if "trimmed replies" in habits:
            customer.chat.messages[-1]["content"][0]["text"] = customer.chat.messages[-1]["content"][0]["text"][:-1]
    diagnosis = replay.why(save(people, tmp_path_factory.mktemp("log")))
    assert edits(diagnosis) == []
    assert "clock" in habits or diagnosis.totals.misses == 0


def slide(customer):
    del customer.chat.messages[:-2]


def rewrite_first(customer):
    customer.chat.messages[0] = customer.chat.user(f"{customer.name} changed their mind")


def add_a_tool(customer):
    customer.chat.tools.append(customer.chat.tool(f"account_of_{customer.name}_{len(customer.chat.tools)}"))


def remember(customer):
    customer.chat.system += f"\nRemember that {customer.name} likes tents."


def forget(customer):
    customer.chat.system = prose(9000, "system")


@settings(max_examples=150)
@given(KINDS, st.sampled_from(["", "Customer: {}\n", "You are helping {}.\n"]), st.booleans(), LOST, CHANCE)
def test_no_rewrite_puts_one_customers_text_into_anothers_request(tmp_path_factory, kind, heading, named, lost, chance):
    people, senders = customers(4, kind), []
    for customer in people:
        customer.chat.system = heading.format(customer.name) + customer.chat.system
        customer.chat.session = customer.name if named else "shared"
    for customer in chance.choices(people, k=16):
        if customer.records and chance.random() < 0.4:
            chance.choice([slide, rewrite_first, add_a_tool, remember, forget])(customer)
        own = f"My order is {customer.name}{'o' * len(senders)}"
        customer.says(chance.choice([*QUESTIONS, own]), chance.choice([*ANSWERS, f"I have found it. {own}"]), pause=2)
        if chance.random() < lost:
            customer.chat.provider.records.pop()
        else:
            senders.append(customer.name)
    assume(senders)
    nodes = open_target(save(people, tmp_path_factory.mktemp("log"))).diagnosed.sent()
    for sender, node in zip(senders, fixed(nodes, CODES), strict=True):
        assert set(re.findall(r"customer\dx", node.call.request.raw().decode())) <= {sender}


@pytest.mark.parametrize("kind", [Claude, Gpt])
def test_an_edit_among_stock_phrases_is_still_blamed_on_its_own_conversation(kind, tmp_path):
    people = customers(6, kind)
    for question in ("{}", "And then: {}", "thanks"):
        for customer in people:
            customer.says(question.format(prose(3000, customer.name)), ANSWERS[3])
    edited = people[0]
    edited.chat.messages[0] = edited.chat.user("Note: " + prose(3000, edited.name))
    edited.says("thanks", ANSWERS[3])
    diagnosis = replay.why(save(people, tmp_path))
    assert (diagnosis.calls[-1].parent, edits(diagnosis)) == ("shared:13", [("shared:19", "history-edited")])


def test_customers_with_heads_of_their_own_are_no_edit(tmp_path):
    people = customers(5)
    people[0].says("Where is my parcel?", ANSWERS[2])
    for number, customer in enumerate(people[1:]):
        customer.chat.system += prose(200, number)
    for _ in range(3):
        for customer in people[1:]:
            customer.says("hi", ANSWERS[2])
    diagnosis = replay.why(save(people, tmp_path))
    assert edits(diagnosis) == []
    assert [call.parent for call in diagnosis.calls[5:]] == [f"shared:{turn}" for turn in range(2, 10)]


def test_a_greeting_that_somebody_sent_long_ago_has_not_expired(tmp_path):
    first, second, third = customers(3)
    first.says("hi", "OK")
    for _ in range(4):
        second.says("yes", "OK", pause=200)
    third.says("hi", "OK")
    assert replay.why(save([first], tmp_path)).totals.misses == 0


def resumed():
    chat = Claude(session="monday").turns(3)
    chat.session = "tuesday"
    chat.system += "Always answer in French."
    return chat.turns(2)


def test_a_conversation_is_followed_into_a_new_session():
    calls = replay.why(resumed().save()).calls
    assert [(call.parent, call.verdict, [cause.code for cause in call.causes]) for call in calls[3:]] == [
        ("monday:3", "miss", ["system-changed"]),
        ("tuesday:1", "hit", []),
    ]


def test_a_named_session_gets_the_verdict_that_its_folder_gives():
    run("import", resumed().save())
    assert [(call.id, call.verdict) for call in replay.why("tuesday").calls] == [
        ("tuesday:1", "miss"),
        ("tuesday:2", "hit"),
    ]


def test_another_tenant_never_continues_a_conversation():
    chat = Claude().turns(2)
    chat.fields["tenant"] = "other"
    assert replay.why(chat.turns(1).save()).calls[-1].parent is None


def test_a_fix_across_conversations_shares_a_head_that_names_nobody():
    provider = Provider()
    for name in ("Alice", "Bob", "Carol"):
        chat = Claude(provider, name.lower(), seed=name)
        chat.system = f"Name: {name} Smith\n{chat.system}"
        chat.turn()
    nodes = fixed(open_target(chat.save()).diagnosed.sent(), CODES)
    (system,) = {json.loads(node.call.request.raw())["system"][0]["text"] for node in nodes}
    assert system.startswith("Name: xxxxx Smith\n")


def test_an_export_of_one_session_holds_no_other_customers_call():
    provider = Provider()
    for name in ("alice", "bob"):
        chat = Claude(provider, name, seed=name)
        chat.messages = [chat.user(f"I am {name}, and {prose(400, name)}")]
        chat.turns(2)
    run("import", chat.save())
    run("export", "bob", "--full", "-o", "bob.jsonl")
    assert ["I am bob" in (text := Path("bob.jsonl").read_text()), "I am alice" in text] == [True, False]
    assert [call.verdict for call in replay.why("bob.jsonl").calls] == ["hit", "hit"]


def test_a_customer_whose_first_call_is_missing_gets_nothing_of_the_one_who_asked_the_same(tmp_path):
    alice, bob = customers(2)
    alice.says("I am Alice, of Elm Road", "Noted.")
    alice.says(QUESTIONS[3], ANSWERS[3])
    bob.says(QUESTIONS[3], ANSWERS[3])
    bob.chat.provider.records.pop()
    bob.says("I am Bob", "Noted.")
    assert b"Alice" not in fixed(open_target(save([bob], tmp_path)).diagnosed.sent(), CODES)[-1].call.request.raw()


@pytest.mark.parametrize("tasks", [("tents", "tents"), ("tents", "stoves")])
def test_a_second_run_with_the_same_ids_and_results_is_blamed_for_its_own_edits(tasks):
    provider = Provider()
    for task in tasks:
        chat = Claude(provider)
        chat.messages = [chat.user(f"Count the {task}.")]
        provider.now += 4000
        for turn in range(5):
            if turn > 1:
                chat.messages[-3]["content"][0]["content"] = "[cleared]"
            chat.turn()
    assert edits(replay.why(chat.save())) == [(f"chat:{turn}", "history-edited") for turn in (3, 4, 5, 8, 9, 10)]


def test_a_log_that_is_seen_to_lack_calls_needs_more_than_a_stock_answer(tmp_path):
    alice, bob, carol = customers(3)
    alice.says("I am Alice", "Noted.")
    for customer, question, answer in ((carol, "yes", "OK"), (bob, QUESTIONS[3], ANSWERS[3])):
        customer.says(question, answer)
        customer.chat.provider.records.pop()
    carol.says("I am Carol", "Noted, Carol.")
    alice.says(QUESTIONS[3], ANSWERS[3])
    bob.says("I am Bob", "Noted, Bob.")
    assert edits(replay.why(save([bob], tmp_path))) == []
