"""Each rule that keeps a what-if from copying one conversation's text into another's request."""

import pytest

from replay.causes.catalog import KINDS
from replay.rerun.fixes.remedies import fixed
from replay.rerun.whatif import what_if
from tests.support.conversations import Claude
from tests.support.links import BRANCHES, CONTINUES, Desk, link, text
from tests.support.opening import open_target


def added_tokens(chat, code):
    """How much a fix for this code would add to the last call."""
    opened = open_target(chat.save())
    call = what_if(opened.diagnosed, opened.calls, {code}).calls[-1]
    return call.whatif_input_tokens - call.input_tokens


def rewritten(customer):
    """The text of each request in the log, with every fix applied."""
    versions = fixed(open_target(customer.chat.save()).diagnosed.sent(), KINDS)
    return [version.call.request.raw().decode() for version in versions]


def after_a_tool_call():
    ann = Desk().customer()
    ann.chat.messages = [ann.chat.user("Where is my parcel?")]
    ann.chat.turn()
    return ann


@pytest.mark.parametrize(("size", "restored"), [(1050, True), (900, False)])
def test_tool_calls_are_restored_only_if_more_is_shared_than_a_long_stock_answer(size, restored):
    """Another customer's words can be crossed out of a text, but an id cannot."""
    ann = after_a_tool_call()
    ann.says("yes", text(size, "answer"))
    del ann.chat.messages[:-2]
    ann.says("thanks", "Bye")
    assert (added_tokens(ann.chat, "history-dropped") > 0) == restored


def test_an_id_that_only_these_calls_have_removes_all_doubt():
    chat = Claude().turns(2)
    del chat.messages[:3]
    assert added_tokens(chat.turns(1), "history-dropped") > 0


def test_a_text_that_one_conversation_sent_twice_is_still_its_own():
    ann = after_a_tool_call()
    for answer in ("I cannot read that.", "Now I can read it."):
        ann.says(text(1050, "invoice"), answer)
    del ann.chat.messages[:-2]
    ann.says("thanks", "Bye")
    assert added_tokens(ann.chat, "history-dropped") > 0


@pytest.mark.parametrize(("words", "restored"), [("I am Bob", True), ("hi", False)])
def test_tools_are_not_taken_from_a_call_that_shares_only_what_others_have_said(words, restored):
    desk = Desk()
    desk.customer(session="ann").says("hi", "OK")
    bob = desk.customer()
    bob.chat.tools = [bob.chat.tool("account")]
    bob.says(words, "OK")
    bob.chat.tools = [bob.chat.tool("cart") | {"description": "Shows the cart."}]
    bob.says("thanks", "Bye")
    assert (added_tokens(bob.chat, "tools-changed") > 0) == restored


def test_a_call_that_names_its_parent_is_no_stranger_whatever_was_said():
    desk, tool = Desk(), {"type": "function", "name": "account", "description": text(9000, "tool")}

    def log(name, **request):
        output = [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "OK"}]}]
        usage = {"input_tokens": 2500, "input_tokens_details": {"cached_tokens": 0}}
        request |= {"model": "gpt-5", "instructions": text(5000, "system"), "input": "hi"}
        desk.records.append({"request": request, "response": {"id": name, "output": output, "usage": usage}})

    log("ann")
    log("bob", tools=[tool])
    log("bob again", previous_response_id="bob")
    assert added_tokens(desk.customer().chat, "tools-changed") > 0


@pytest.mark.parametrize(("answer_size", "restored"), [(1050, True), (300, False)])
def test_a_long_text_in_the_newest_turn_removes_no_doubt_since_anybody_may_send_it(answer_size, restored):
    document, ann = text(2000, "terms"), Desk().customer()
    ann.chat.messages = [ann.chat.user("I am Ann"), ann.chat.user(document)]
    ann.hears("Hello!")
    ann.says("Is that right?", text(answer_size, "answer"))
    del ann.chat.messages[:2]
    ann.says(document, "Bye")
    assert link(ann) == (1, CONTINUES)
    assert ("I am Ann" in rewritten(ann)[-1]) == restored


@pytest.mark.parametrize(("size", "crossed_out"), [(300, True), (1050, False)])
def test_doubt_about_a_later_call_keeps_its_tools_words_out_of_the_earlier_calls(size, crossed_out):
    """Its tools are bound from the first turn on, and that turn may be another customer's."""
    (ann := Desk().customer()).says("Where is my parcel?", text(size, "answer"))
    ann.chat.tools = [ann.chat.tool("account") | {"description": "Shows the account of Bob"}]
    ann.says("thanks", "Bye")
    first = rewritten(ann)[0]
    assert ("input_schema" in first, "Bob" in first) == (True, not crossed_out)


def test_a_doubtful_branch_takes_none_of_the_history_that_its_parent_gets_back():
    desk, question = Desk(), text(300, "question")
    (ann := desk.customer()).says("I am Ann", "Hello, Ann!")
    ann.says(question, text(1050, "answer"))
    del ann.chat.messages[:-2]
    ann.says("thanks", "Bye")
    (bob := desk.customer()).says(question, "OK")
    assert link(bob) == (3, BRANCHES)
    *_, anns, bobs = rewritten(bob)
    assert ("I am Ann" in anns, bobs.count('"role"')) == (True, 1)
