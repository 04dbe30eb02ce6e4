"""Each rule that picks a new conversation's parent, with a case on either side of it."""

import pytest

from tests.support.conversations import Gpt
from tests.support.links import BRANCHES, CONTINUES, NO_PARENT, SYSTEM, Desk, calls, codes, link, partly, text

QUESTION = text(1000, "question")


def at(second, system=SYSTEM):
    return f"It is 09:00:{second:02}.\n{system}"


# How much two calls must share to be compared at all.


@pytest.mark.parametrize(
    ("system", "document", "expected"),
    [
        pytest.param(1000, 3500, (1, BRANCHES), id="over a fifth of the prompt"),
        pytest.param(1000, 4600, NO_PARENT, id="under a fifth"),
        pytest.param(4200, 40_000, (1, BRANCHES), id="a small share, but enough to cache"),
        pytest.param(3800, 40_000, NO_PARENT, id="a small share, and too little to cache"),
    ],
)
def test_a_parent_shares_a_fifth_of_the_prompt_or_enough_to_cache(system, document, expected):
    desk = Desk()
    for name in ("ann", "bob"):
        customer = desk.customer(text(system, "system"))
        customer.says(text(document, name), "OK")
    assert link(customer) == expected


@pytest.mark.parametrize(("share", "expected"), [(0.65, (1, BRANCHES)), (0.55, NO_PARENT)])
def test_a_text_counts_as_shared_if_six_tenths_of_it_are(share, expected):
    """Two agents' prompts often start with the same boilerplate."""
    desk = Desk()
    desk.customer().says("Where is my parcel?", "OK")
    (bob := desk.customer(partly(SYSTEM, share))).says("Cancel it all", "OK")
    assert link(bob) == expected


@pytest.mark.parametrize(("size", "expected"), [(4200, (1, BRANCHES)), (3800, NO_PARENT)])
def test_a_text_with_another_time_in_it_counts_almost_in_full(size, expected):
    desk = Desk()
    for second, name in enumerate(("ann", "bob")):
        customer = desk.customer(at(second, text(size, "system")))
        customer.says(text(40_000, name), "OK")
    assert link(customer) == expected


@pytest.mark.parametrize(("size", "expected"), [(1400, (1, BRANCHES)), (1200, NO_PARENT)])
def test_only_the_four_largest_changed_texts_are_compared(size, expected):
    """Comparing all with all would be slow. One is the document, so three must add up to 4,000 bytes."""
    desk = Desk()
    for second, name in enumerate(("ann", "bob")):
        system = [{"type": "text", "text": at(second, text(size + part, f"part {part}"))} for part in range(5)]
        customer = desk.customer()
        customer.says(text(40_000, name), "OK")["request"]["system"] = system
    assert link(customer) == expected


@pytest.mark.parametrize(("size", "expected"), [(4600, (1, BRANCHES)), (4000, NO_PARENT)])
def test_an_edited_tool_counts_for_nine_tenths_of_its_size(size, expected):
    """Its name says that it is the same tool, so its texts need not be compared."""
    desk = Desk()
    for second, name in enumerate(("ann", "bob")):
        customer = desk.customer("Help.")
        customer.chat.tools = [customer.chat.tool("search") | {"description": at(second, text(size, "tool"))}]
        customer.says(text(40_000, name), "OK")
    assert link(customer) == expected


@pytest.mark.parametrize(
    ("between", "second", "expected"),
    [
        pytest.param(3, 1, (1, BRANCHES), id="among the last four"),
        pytest.param(4, 1, NO_PARENT, id="further back"),
        pytest.param(4, 0, (1, BRANCHES), id="further back, with the very same head"),
    ],
)
def test_a_similar_head_is_looked_for_in_the_last_four_calls(between, second, expected):
    """Each comparison takes time, while an equal head is found by its hash."""
    desk = Desk()
    desk.customer(at(0)).says("Where is my parcel?", "OK")
    desk.unrelated_calls(between)
    (bob := desk.customer(at(second))).says("Cancel it all", "OK")
    assert link(bob) == expected


def test_of_two_calls_that_share_as_much_the_one_to_the_same_model_wins():
    desk = Desk()
    for name, model in (("ann", "claude-sonnet-4-6"), ("bob", "claude-opus-4-6"), ("cy", "claude-sonnet-4-6")):
        customer = desk.customer()
        customer.chat.model = model
        customer.says(text(50, name), "OK")
    assert link(customer) == (1, BRANCHES)


def test_a_first_message_is_found_however_much_follows_it():
    """Only the last 96 blocks of a history are indexed."""
    desk = Desk()
    for second, name in enumerate(("ann", "bob")):
        desk.unrelated_calls(4)
        customer = desk.customer(at(second))
        snippets = [text(20, f"{name}{number}") for number in range(100)]
        customer.chat.messages = [customer.chat.user(each) for each in (QUESTION, *snippets)]
        customer.says(text(50, name), "OK")
    assert link(customer) == (5, BRANCHES)


def test_an_opening_does_not_continue_another_agents_warm_up():
    """Every history starts with the empty one."""
    desk = Desk()
    warm_up = desk.customer().says("", "")
    warm_up["request"]["messages"] = warm_up["response"]["content"] = []
    (bob := desk.customer(text(5000, "returns agent"))).says("hi", "OK")
    assert link(bob) == NO_PARENT


# The same first words again: one request sent twice, or two customers?


@pytest.mark.parametrize(
    ("size", "gap", "expected"),
    [
        pytest.param(170, 250, (2, BRANCHES), id="a stock phrase, once its entry may have expired"),
        pytest.param(210, 250, (1, CONTINUES), id="too long for a stock phrase"),
        pytest.param(170, 230, (1, CONTINUES), id="while its entry lasts"),
    ],
)
def test_a_short_opening_is_not_expected_in_the_cache_after_four_minutes(size, gap, expected):
    """Otherwise each "hi" would be an expired repeat of the one before."""
    desk = Desk()
    desk.customer().says(text(size, "greeting"), "OK")
    desk.customer().says("Where is my parcel?", "OK", pause=200)
    (cy := desk.customer()).says(text(size, "greeting"), "OK", pause=gap - 200)
    assert link(cy) == expected


@pytest.mark.parametrize("other_tenant", [False, True])
def test_a_short_opening_has_expired_if_no_call_kept_its_head_alive(other_tenant):
    desk = Desk()
    desk.customer(tenant="shop").says("hi", "OK")
    if other_tenant:
        desk.customer(tenant="bank").says("Where is my card?", "OK")
    (bob := desk.customer(tenant="shop")).says("hi", "OK", pause=400)
    assert (link(bob), codes(bob)) == ((1, CONTINUES), ["expired"])


@pytest.mark.parametrize(("pause", "relation"), [(0.5, BRANCHES), (2, CONTINUES)])
def test_two_greetings_in_flight_at_once_are_two_customers(pause, relation):
    desk = Desk()
    desk.customer().says("hi", "OK")
    (bob := desk.customer()).says("hi", "OK", pause=pause)
    assert link(bob) == (1, relation)


def test_a_greeting_that_is_logged_twice_is_one_customer():
    desk = Desk()
    desk.records.append((ann := desk.customer()).says("hi", "OK"))
    assert link(ann) == (1, CONTINUES)


@pytest.mark.parametrize(
    ("others", "words", "relation"),
    [
        pytest.param("none", "hi", CONTINUES, id="alone in the log"),
        pytest.param("another opening", "hi", BRANCHES, id="among other conversations"),
        pytest.param("went on", "hi", BRANCHES, id="after the first was handed on"),
        pytest.param("another opening", QUESTION, CONTINUES, id="too long for a greeting"),
    ],
)
def test_a_greeting_under_another_head_is_an_edit_only_if_nobody_else_is_there(others, words, relation):
    desk = Desk()
    if others == "another opening":
        desk.unrelated_calls(1)
    (ann := desk.customer()).says(words, "OK")
    if others == "went on":
        ann.chat.system = text(5000, "returns agent")
        ann.says("thanks", "Bye")
    (bob := desk.customer(SYSTEM + " Answer in French.")).says(words, "OK")
    assert link(bob)[1] == relation


@pytest.mark.parametrize(
    ("heading", "relation"), [("It is 09:00:0{}.\n", CONTINUES), ("Customer cus_8f3a91c{}\n", BRANCHES)]
)
def test_a_time_does_not_tell_two_customers_apart_but_an_id_does(heading, relation):
    desk = Desk()
    desk.unrelated_calls(1)
    for number in range(2):
        (customer := desk.customer(heading.format(number) + SYSTEM)).says("hi", "OK")
    assert link(customer) == (2, relation)


@pytest.mark.parametrize(("heads", "relation"), [(2, CONTINUES), (3, BRANCHES)])
def test_one_question_under_a_third_head_is_a_fan_out_and_no_edit(heads, relation):
    desk = Desk()
    for language in ("French", "German", "Dutch")[:heads]:
        (customer := desk.customer(f"{SYSTEM} Answer in {language}.")).says(QUESTION, "OK")
    assert link(customer)[1] == relation


@pytest.mark.parametrize(
    ("size", "model", "relation"),
    [
        pytest.param(3800, "claude-sonnet-4-6", BRANCHES, id="too little to cache"),
        pytest.param(4200, "claude-sonnet-4-6", CONTINUES, id="a document that could have been read"),
        pytest.param(4200, "claude-haiku-4-5", BRANCHES, id="a document for another model"),
    ],
)
def test_a_title_generator_that_gets_the_users_words_has_not_edited_the_prompt(size, model, relation):
    desk = Desk()
    desk.customer().says(text(size, "document"), "OK")
    titler = desk.customer("Write a title.")
    titler.chat.model = model
    titler.says(text(size, "document"), "A title")
    assert link(titler) == (1, relation)


@pytest.mark.parametrize(("tool_size", "relation"), [(1100, CONTINUES), (600, BRANCHES)])
def test_a_side_call_shares_less_than_half_of_the_smaller_head(tool_size, relation):
    desk = Desk()
    for role in ("agent", "classifier"):
        customer = desk.customer(text(1000, role))
        customer.chat.tools = [customer.chat.tool("search") | {"description": text(tool_size, "tool")}]
        customer.says(QUESTION, "OK")
    assert link(customer) == (1, relation)


def test_a_call_with_no_head_at_all_is_a_side_call():
    desk = Desk()
    desk.customer().says(QUESTION, "OK")
    (bare := desk.customer()).says(QUESTION, "OK", edit=lambda request: request.pop("system"))
    assert link(bare) == (1, BRANCHES)


def test_an_opening_finds_its_exact_repeat_behind_later_calls_with_the_same_words():
    desk = Desk()
    (ann := desk.customer()).says(QUESTION, "OK")
    ann.says("thanks", "Bye")
    (bob := desk.customer()).says("hi", "Hello!")
    bob.says(QUESTION, "Fine")
    desk.unrelated_calls(4)
    (cy := desk.customer()).says(QUESTION, "OK")
    assert link(cy) == (1, CONTINUES)


@pytest.mark.parametrize(("size", "expected_in_cache"), [(210, True), (170, False)])
def test_a_branch_expects_its_question_in_the_cache_only_if_it_is_no_stock_phrase(size, expected_in_cache):
    desk, system = Desk(), text(9000, "system")
    for number in range(3):
        (customer := desk.customer(f"Customer cus_8f3a91c{number}\n{system}")).says(text(size, "question"), "OK")
    *_, parent, call = calls(customer)
    assert (call.relation, call.expected_tokens == parent.written_tokens) == (BRANCHES, expected_in_cache)


@pytest.mark.parametrize("is_marked", [True, False])
def test_a_marker_is_advised_only_where_there_is_none_even_if_the_head_barely_clears_the_minimum(is_marked):
    def unmark(request):
        del request["system"][0]["cache_control"]

    desk = Desk()
    for number in range(3):
        customer = desk.customer(f"Customer cus_8f3a91c{number}\n{SYSTEM}")
        customer.says(text(170, "question"), "OK", edit=None if is_marked else unmark)
    assert codes(customer) == ["volatile-value", *([] if is_marked else ["breakpoint-misplaced"])]


# A new session, and the other session whose head it should have read.


@pytest.mark.parametrize(("between", "expected"), [(11, (1, BRANCHES)), (12, NO_PARENT)])
def test_a_head_with_a_clock_is_looked_for_in_the_last_twelve_sessions(between, expected):
    desk = Desk()
    desk.customer(at(0), session="ann").says("Where is my parcel?", "OK")
    for number in range(between):
        desk.unrelated_calls(2, f"other-{number}")  # A busy session takes one place, not one for each call.
    (bob := desk.customer(at(1), session="bob")).says("Cancel it all", "OK")
    assert link(bob) == expected


@pytest.mark.parametrize(("pause", "expected"), [(3500, (1, BRANCHES)), (3700, NO_PARENT)])
def test_a_server_that_states_no_lifetime_is_expected_to_keep_a_head_for_an_hour(pause, expected):
    desk = Desk()
    for name in ("ann", "bob"):
        customer = desk.customer(session=name, kind=Gpt)
        customer.chat.url, customer.chat.model = "http://127.0.0.1:9/v1/chat/completions", "in-house"
        customer.says(text(50, name), "OK", pause=pause)
    assert link(customer) == expected


def test_two_sessions_with_no_head_have_nothing_to_share():
    desk = Desk()
    for name in ("ann", "bob"):
        (customer := desk.customer(session=name)).says(text(50, name), "OK", edit=lambda request: request.pop("system"))
    assert link(customer) == NO_PARENT


def test_a_head_that_differs_on_purpose_is_another_agents():
    desk = Desk()
    for name, task in (("ann", "Sell tents."), ("bob", "Refuse all refunds.")):
        (customer := desk.customer(f"{task}\n{SYSTEM}", session=name)).says(text(50, name), "OK")
    assert link(customer) == NO_PARENT


@pytest.mark.parametrize("field", ["agent", "tenant"])
@pytest.mark.parametrize(("digit", "parent"), [("1", "ann:1"), ("2", None)])
def test_masked_names_are_told_apart_by_their_hashes(field, digit, parent):
    desk = Desk()
    for name, each in (("ann", "1"), ("bob", digit)):
        customer = desk.customer(session=name, **{field: f"[redacted:email:aaaa:{each * 12}]"})
        customer.says(text(50, name), "OK")
    assert calls(customer)[-1].parent == parent
