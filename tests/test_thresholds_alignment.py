"""Each rule that says which block became which, and whether a summary replaced the history."""

import pytest

from tests.support.conversations import Claude, Gpt
from tests.support.links import Desk, calls, codes, partly, rewrite, text

SUMMARY = text(1000, "summary")
HEADING = "Summary of the conversation so far:"


# Which block became which.


def with_system_blocks(before, after):
    """What is said of a call whose system prompt, a list of texts, has changed."""
    chat = Claude()
    for texts in (before, after):
        blocks = [{"type": "text", "text": each} for each in texts]
        chat.turn(edit=lambda request, blocks=blocks: request["system"].__setitem__(slice(0, 0), blocks))
    return [cause.summary for cause in calls(chat)[-1].causes]


def is_an_edit(summaries):
    return not any("removed from" in summary for summary in summaries)


@pytest.mark.parametrize(("share", "edited"), [(0.55, True), (0.45, False)])
def test_of_several_new_texts_one_that_is_half_alike_is_the_old_one_edited(share, edited):
    rules = text(1000, "rules")
    assert is_an_edit(with_system_blocks([rules], ["Be brief.", partly(rules, share)])) == edited


def test_a_text_in_the_place_of_another_is_an_edit_however_unlike():
    assert is_an_edit(with_system_blocks(["Answer in French."], ["Be brief!"]))


@pytest.mark.parametrize(("count", "edited"), [(19, True), (20, False)])
def test_texts_are_paired_by_likeness_in_up_to_400_comparisons(count, edited):
    notes = [text(100, f"note {number}") for number in range(count)]
    assert is_an_edit(with_system_blocks(notes, ["Be brief.", *(f"{note} Checked." for note in notes)])) == edited


def test_a_tool_in_the_place_of_another_is_not_that_tool_edited():
    chat = Claude().turns(1)
    chat.tools[1] = chat.tool("delete_file")
    (cause,) = calls(chat.turns(1))[-1].causes
    assert cause.summary == "tool delete_file was added, and tool read_file was removed"


def test_a_developer_message_stands_for_the_system_message_in_its_place():
    chat = Gpt().turns(1)
    chat.system = f"Be brief.\n{chat.system}"
    chat.turn(edit=lambda request: request["messages"][0].update(role="developer"))
    assert is_an_edit(cause.summary for cause in calls(chat)[-1].causes)


# Whether the history was summarised.


def talked(turns, last_answer="It left on Monday.", desk=None):
    ann = (desk or Desk()).customer()
    for turn in range(turns):
        ann.says(text(2000, f"question {turn}"), last_answer if turn == turns - 1 else text(300, f"answer {turn}"))
    return ann


def is_compacted(customer, *texts, kept=0):
    """Whether it is a compaction if these texts replace all but the last `kept` messages."""
    chat = customer.chat
    chat.messages[: len(chat.messages) - kept] = map(chat.user, texts)
    customer.says("Go on.", "OK")
    return "compaction" in codes(customer)


@pytest.mark.parametrize(("size", "compacted"), [(60, True), (59, False)])
def test_a_summary_quotes_sixty_characters_of_a_reply(size, compacted):
    """Fewer could be a phrase that anybody uses."""
    assert is_compacted(talked(3, SUMMARY[:size]), f"So far: {SUMMARY[:size]}") == compacted


@pytest.mark.parametrize("part", [slice(0, 200), slice(400, 600), slice(700, None)], ids=["start", "middle", "end"])
def test_a_summary_may_keep_only_a_part_of_the_summarisers_reply(part):
    assert is_compacted(talked(3, SUMMARY), f"So far: {SUMMARY[part]}")


def test_quoting_a_stock_answer_makes_no_summary():
    desk = Desk()
    desk.customer().says("What is your return policy?", SUMMARY)
    ann = talked(3, SUMMARY, desk)
    assert not is_compacted(ann, f"Your site says: {SUMMARY}")


@pytest.mark.parametrize(("lead", "compacted"), [(350, True), (410, False)])
def test_a_summary_says_so_in_its_first_400_characters(lead, compacted):
    """Further down, the words are part of a document."""
    assert is_compacted(talked(3), f"{text(lead, 'lead')} {HEADING} {SUMMARY}") == compacted


@pytest.mark.parametrize(("share", "compacted"), [(0.45, True), (0.55, False)])
def test_a_text_ahead_of_the_turns_that_stay_is_a_summary_unless_it_is_half_like_one_that_left(share, compacted):
    assert is_compacted(talked(3, SUMMARY), partly(text(2000, "question 0"), share), kept=2) == compacted


def test_a_text_ahead_of_a_stock_answer_is_another_customers_question():
    assert not is_compacted(talked(3, "OK"), "Cancel it all", kept=1)


@pytest.mark.parametrize(("replaced", "compacted"), [(slice(0, 2), True), (slice(1, 2), False)], ids=["two", "one"])
def test_a_summary_replaces_two_blocks_or_more(replaced, compacted):
    ann = talked(3)
    ann.chat.messages[replaced] = [ann.chat.user(f"{HEADING} {SUMMARY}")]
    ann.says("Go on.", "OK")
    assert ("compaction" in codes(ann)) == compacted


@pytest.mark.parametrize(("count", "compacted"), [(3, True), (4, False)])
def test_a_summary_has_fewer_blocks_than_it_replaces(count, compacted):
    notes = [text(300, f"note {number}") for number in range(count - 1)]
    assert is_compacted(talked(3, SUMMARY), HEADING, *notes, kept=2) == compacted


def test_documents_that_make_way_for_another_are_no_compaction():
    """Nothing that the assistant said has left."""
    ann = Desk().customer()
    ann.chat.messages = [ann.chat.user(text(2000, name)) for name in ("manual", "price list")]
    ann.says("Where is my parcel?", SUMMARY)
    assert not is_compacted(ann, text(2000, "contract"), kept=2)


def test_dropped_reasoning_does_not_count_as_history_that_left():
    ann = talked(1, SUMMARY)
    ann.chat.messages[1]["content"].insert(0, {"type": "thinking", "thinking": "Let me see.", "signature": "c2ln"})
    ann.says("And the tent?", text(300, "tent"))
    del ann.chat.messages[1]["content"][0]
    rewrite(ann, 0, "Something else entirely")
    ann.says("Go on.", "OK")
    assert "compaction" not in codes(ann)


@pytest.mark.parametrize("was_there", [False, True])
def test_a_reply_in_the_system_prompt_is_a_summary_unless_the_reply_quoted_it(was_there):
    ann = Desk().customer()
    system = ann.chat.system
    ann.chat.system += SUMMARY if was_there else ""
    for turn in range(3):
        ann.says(text(2000, f"question {turn}"), SUMMARY if turn == 2 else text(300, f"answer {turn}"))
    ann.chat.system = f"{system}{SUMMARY} Be brief."
    assert is_compacted(ann, kept=2) != was_there


def test_where_no_answer_stays_a_new_text_must_read_as_a_summary():
    ann = talked(3)
    ann.chat.messages = ann.chat.messages[2:3]
    ann.hears("Let me look.")
    ann.says("Go on.", "OK")
    assert "compaction" not in codes(ann)
