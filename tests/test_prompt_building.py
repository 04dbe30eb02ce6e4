"""What prompts share, and that sharing changes nothing in them."""

import pytest

from replay.model.blocks import DEFAULT_TTL, PartCache
from replay.model.body import Body, Items
from replay.model.frame_facts import frame_facts
from replay.model.jsontext import dumps
from replay.model.placeholders import masked_with
from replay.model.prompt import Marker, PromptBuilder
from replay.providers.anthropic import BILLING_HEADER, Anthropic
from replay.providers.chat import Chat, read_message

ANTHROPIC, CHAT = Anthropic(), Chat()
MARKED = {"cache_control": {"type": "ephemeral"}}
TOOLS = [{"name": "find"}, {"name": "open"}]


def text(words, **more):
    return {"type": "text", "text": words} | more


def said(role, *blocks):
    return {"role": role, "content": list(blocks)}


def split(shared=0, **lists):
    """A request with a hole for each list. The first `shared` messages are in its conversation's shared list."""
    holes = {path: Items([], 0, list(map(dumps, items))) for path, items in lists.items()}
    pieces = holes["messages"].tail
    holes["messages"] = Items([*pieces[:shared], dumps(said("user", text("later", **MARKED)))], shared, pieces[shared:])
    return Body(b"{%b}" % b",".join(b'"%b":[\0]' % path.encode() for path in lists), holes)


@pytest.mark.parametrize("shared", [0, 3, 40, 42])
def test_a_prompt_is_the_same_however_much_of_its_history_is_shared(shared):
    messages = [said(role, text("a"), text("b")) for role in ("user", "assistant") * 21]
    messages[30]["content"][0] |= MARKED
    body = split(shared, tools=TOOLS, system=[text("Be brief.", **MARKED)], messages=messages)
    prompt, whole = PromptBuilder().build(ANTHROPIC, body), PromptBuilder().build(ANTHROPIC, Body(body.raw()))
    assert (prompt.tools_end, prompt.history_start, prompt.newest_turn, len(prompt.keys)) == (2, 3, 83, 87)
    assert prompt.markers == [Marker(3, DEFAULT_TTL), Marker(64, DEFAULT_TTL)]
    assert prompt.path(64) == ("messages", 30, "content", 1)
    assert (prompt.blocks, prompt.parts, prompt.history_hash(87)) == (whole.blocks, whole.parts, whole.history_hash(85))
    assert (list(prompt.offsets), list(prompt.part_starts)) == (whole.offsets, whole.part_starts)


def test_a_shared_head_takes_nothing_from_the_prompts_that_start_with_it():
    builder = PromptBuilder()
    first, second = (
        builder.build(ANTHROPIC, split(tools=TOOLS, system=[text("Be brief.")], messages=[said("user", block)]))
        for block in (text("[redacted:email:0a1b:0123456789ab]", **MARKED), text("Hello"))
    )
    assert (first.markers, first.whole.masked_with) == ([Marker(4, DEFAULT_TTL)], {"0a1b"})
    assert (second.markers, second.whole.masked_with) == ([], frozenset())
    assert [block.value for block in second.blocks[2:]] == ["Be brief.", "Hello"]


def test_a_head_that_comes_again_still_leaves_its_unhashed_block_out():
    builder, lead = PromptBuilder(), f"{BILLING_HEADER} 1"
    for _ in range(2):
        prompt = builder.build(ANTHROPIC, split(system=[text(lead), text("Be brief.")], messages=[said("user")]))
        assert (prompt.unhashed.value, prompt.path(0)) == (lead, ("system", 1))


def test_options_are_shared_only_where_no_hole_can_hold_one():
    frame, holes = b'{"prompt_cache_key":%b,"messages":[\0]}', {"messages": Items([], 0, [b"{}"])}
    assert frame_facts(CHAT, Body(frame % b'"a"', holes)).options.has_routing_key
    holes = {"prompt_cache_key": Items([], 0, [b'"a"'])} | holes
    assert frame_facts(CHAT, Body(frame % b"\0", holes)).options is None


def test_a_clock_in_the_instructions_neither_fills_the_cache_nor_empties_it():
    cache, question = PartCache(read_message), dumps({"role": "user", "content": "Hello"})
    part = cache[question]
    for second in range(200):
        assert cache[dumps({"role": "system", "content": f"{second:03}" * 100_000})].blocks[0].size == 300_013
    assert len(cache) == 15 and cache[question] is part


@pytest.mark.parametrize("around", [b"%b", b"[[%b", b"%b[", b"[%b] and [1] more"])
def test_a_placeholder_is_found_among_other_brackets(around):
    assert masked_with(around % b"[redacted:email:0a1b:0123456789ab]") == {"0a1b"}
    assert masked_with(around % b"[redacted]") == frozenset()
