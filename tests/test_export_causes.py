"""Whatever a cause quotes is masked in an export, and what is harmless is still shown."""

import itertools
import json
import random
import re
import types
import typing
from pathlib import Path

import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import HumanMessage
from msgspec import Struct
from msgspec.structs import fields

import replay
from replay.analysis.cause import DetectedCause, Facts
from replay.causes.catalog import KINDS
from replay.diagnosis.reporting import worded
from replay.export.censor import Censor
from replay.export.files import render
from replay.export.masked_causes import MaskingQuoting
from replay.model.call import Writer
from replay.model.dialect import Dialect
from replay.model.jsontext import dumps
from replay.model.rules import Rules
from replay.model.settings import Setting
from replay.providers.registry import DIALECTS
from tests.support import planted
from tests.support.commands import run
from tests.support.conversations import Claude, Gpt, Provider, prose
from tests.support.opening import open_target
from tests.support.planted import leaks
from tests.test_export import EVERY_OUTPUT, rendered

KEY, EMAIL = planted.CREDENTIALS["anthropic"][1], planted.PERSONAL["email"][1]
PROMPT_TEXT = "zebra crossing!"
# The padding puts a secret across each length at which a name or an excerpt is cut.
PLANTED = [(f"{'n ' * pad}{secret}", secret) for secret in (KEY, EMAIL) for pad in (0, 20, 58)]

OUR_OWN_WORDS = {
    "BlocksCameOrWent.op": ["added", "removed", "moved"],
    "DroppedByServer.advice": ["keep it"],
    "Framework.to_mark": ["set it to on"],
    "Framework.to_mark_for_an_hour": ["set it to an hour"],
    "NoCause.next_step": ["wait"],
    "ReadsStayLevel.fix": ["wait"],
    "NoAffinity.names": [("x-affinity",)],
    "SatIdle.longer_ttl": ["1h"],
    "PartsUnseen.parts": [("the tools",)],
    "TookABreak.longer_ttl": ["", "1h"],
    "OtherApi.after": ["openai-chat"],
    "OtherApi.before": ["anthropic"],
    "Scope.name": ["upstream", "prompt_cache_key"],
    "ValueChanges.value": ["time"],
}
"""The text fields that never hold captured text, with values for each. Every other one is planted."""
DECLARED = {
    Writer: [Writer("Agent", "record it", "/compact", "set it")],
    Dialect: DIALECTS,
    Rules: [Rules()],
    Setting: [each for one in DIALECTS for each in one.settings],
}


def all_facts(base=Facts):
    for each in base.__subclasses__():
        if hasattr(each, "kind") and each.__module__.startswith("replay."):
            yield each
        yield from all_facts(each)


def drawn(kind, texts, chance):
    """A value of this type, with the next of `texts` in each string."""
    options, origin = typing.get_args(kind), typing.get_origin(kind)
    if kind in (str, typing.Any):
        return next(texts)
    if origin in (typing.Union, types.UnionType):
        return drawn(chance.choice(options), texts, chance)
    if origin is typing.Literal:
        return chance.choice(options)
    if origin is tuple:
        return tuple(drawn(options[0], texts, chance) for _ in range(2))
    if kind in DECLARED:
        return chance.choice(DECLARED[kind])
    if issubclass(kind, Struct):
        values = {}
        for field in fields(kind):
            own = OUR_OWN_WORDS.get(f"{kind.__name__}.{field.name}")
            own = ["", "record it"] if field.name == "to_record" else own
            values[field.name] = chance.choice(own) if own else drawn(field.type, texts, chance)
        return kind(**values)
    return chance.choice(
        {bool: [False, True], int: [1, 2], float: [1.0, 5000.0], type(None): [None]}.get(kind) or list(kind)
    )


def wordings(facts, text, *, hides_text):
    chance, quote = random.Random(0), MaskingQuoting(Censor([], [], hides_text=hides_text))
    texts = itertools.cycle([text, f"{text} too", f"{text} or"])
    for _ in range(60):
        drawn_facts = drawn(facts, texts, chance)
        scope = getattr(drawn_facts, "scope", None)
        if scope is None or scope.is_field == (scope.name == "prompt_cache_key"):
            yield dumps(worded(DetectedCause(drawn_facts), None, quote)).decode()


def test_the_walk_reaches_every_code():
    assert {each.kind.code for each in all_facts()} == set(KINDS)


@pytest.mark.parametrize("facts", list(all_facts()), ids=lambda each: each.__name__)
def test_no_cause_words_captured_text_unmasked(facts):
    for text, secret in PLANTED:
        for hides_text in (False, True):
            assert leaks("".join(wordings(facts, text, hides_text=hides_text)), secret) == []
    assert "zebra" not in "".join(wordings(facts, PROMPT_TEXT, hides_text=True))


def tool_added(text):
    chat = Claude().turns(2)
    chat.tools.append(chat.tool(text))
    return chat


def tools_reordered(text):
    chat = Claude()
    chat.tools.append(chat.tool(text))
    chat.turns(2).tools.reverse()
    return chat


def key_in_a_path(text):
    chat = Claude()
    properties = chat.tools[0]["input_schema"]["properties"]
    properties[text] = {"description": "red"}
    chat.turns(2)
    properties[text] = {"description": "blue"}
    return chat


def role(text):
    chat = Gpt().turns(3)
    chat.messages[0]["role"] = text
    return chat


def model(text):
    chat = Claude().turns(2)
    chat.model = text
    return chat


def setting(text):
    chat = Claude().turns(2)
    chat.settings = {"tool_choice": {"type": "tool", "name": text}}
    return chat


def cache_key(text):
    chat = Gpt().turns(2)
    chat.settings = {"prompt_cache_key": text}
    return chat


def account_header(text):
    chat = Gpt()
    chat.fields = {"headers": {"x-litellm-model-id": "first"}}
    chat.turns(2).fields = {"headers": {"x-litellm-model-id": text}}
    return chat


def billing_header(text):
    chat = Claude()
    chat.url = "https://gateway.example/v1/messages"
    for turn in range(3):
        header = {"type": "text", "text": f"x-anthropic-billing-header: cch=0{turn}a1f; {text}"}
        chat.turn(edit=lambda request, header=header: request["system"].insert(0, header))
    return chat


def summary(text):
    chat = Claude().turns(6)
    chat.messages = [chat.user(f"Summary of the conversation so far: {text} {prose(300, 0)}")]
    return chat


def dropped_message(text):
    chat = Claude().turns(1)
    chat.messages[1]["content"][0]["text"] = text
    del chat.turns(4).messages[1:3]
    return chat


def last_turn_misses(build):
    def save(text):
        chat = build(text)
        if build is not billing_header:
            chat.turn(read=0 if build in (cache_key, account_header) else None)
        return chat.save()

    return save


def altered_reply(text):
    chat = Gpt()
    chat.url, chat.model = "http://localhost:8080/v1/chat/completions", "qwen"
    first = chat.turn()["response"]
    first["usage"]["completion_tokens"] = 500
    first["choices"][0]["message"]["content"] = f"red {text}"
    chat.messages[1]["content"] = f"blue {text}"
    chat.turn(read=first["usage"]["prompt_tokens"] + 40)
    return chat.save()


def varying_start(text):
    provider = Provider()
    for name in ("Ann", "Bob", "Carol"):
        chat = Claude(provider, name, name)
        chat.tools, chat.system = [], f"You help {name} at {text}.\n{chat.system}"
        chat.turn()
    return provider.save("log.jsonl")


def near_miss(text):
    chat = FakeListChatModel(responses=["One."], cache=replay.watch_cache(InMemoryCache()))
    folder = Path(f"captures-{len(list(Path().iterdir()))}")
    with replay.capture(folder), replay.session("shop"):
        for colour in ("red", "blue"):
            chat.invoke([HumanMessage("Hi", additional_kwargs={"trace": f"{colour} {text}"})])
    return folder


LOGS = {
    "tool name": ("tools-changed", last_turn_misses(tool_added)),
    "tool order": ("tools-reordered", last_turn_misses(tools_reordered)),
    "key in a path": ("tools-changed", last_turn_misses(key_in_a_path)),
    "role": ("history-edited", last_turn_misses(role)),
    "model": ("model-changed", last_turn_misses(model)),
    "setting": ("setting-changed", last_turn_misses(setting)),
    "cache key": ("cache-identity", last_turn_misses(cache_key)),
    "account header": ("cache-identity", last_turn_misses(account_header)),
    "billing header": ("volatile-value", last_turn_misses(billing_header)),
    "summary": ("compaction", last_turn_misses(summary)),
    "dropped message": ("history-dropped", last_turn_misses(dropped_message)),
    "altered reply": ("reply-altered", altered_reply),
    "varying start": ("varying-start", varying_start),
    "near miss": ("response-cache-miss", near_miss),
}


def every_output(log):
    """Of the log, and of each kind of bundle of it when that is exported again."""
    opened = open_target(log)
    for kind, content in EVERY_OUTPUT:
        yield content, (text := render(opened.diagnosed, opened.calls, kind, content=content)[0].decode())
        if kind == "bundle":
            Path("bug.jsonl").write_text(text)
            yield from ((again, rendered("bug.jsonl", kind, content=again)) for again in ("excerpts", "none"))


@pytest.mark.parametrize("place", LOGS)
def test_a_secret_that_a_cause_quotes_is_in_no_export(place):
    code, log_with = LOGS[place]
    for text, secret in PLANTED:
        for _, output in every_output(log_with(text)):
            assert code in output
            assert leaks(output, secret) == []


@pytest.mark.parametrize("place", [each for each in LOGS if each not in ("model", "account header")])
def test_prompt_text_that_a_cause_quotes_is_not_in_an_export_without_content(place):
    outputs = every_output(LOGS[place][1](PROMPT_TEXT))
    assert not any("zebra" in output for content, output in outputs if content == "none")


@pytest.mark.parametrize("content", ["excerpts", "full"])
@pytest.mark.parametrize("place", LOGS)
def test_a_harmless_cause_reads_in_a_bundle_as_it_did_to_the_sender(place, content):
    log = LOGS[place][1](PROMPT_TEXT)
    Path("bug.jsonl").write_text(rendered(log, "bundle", content=content))
    sent, received = (
        [(each.path, each.summary, each.fix, each.excerpt) for call in replay.why(target).calls for each in call.causes]
        for target in (log, "bug.jsonl")
    )
    assert received == sent
    assert "zebra" in str(received)


def test_a_masked_key_in_a_path_keeps_its_diff():
    assert "\n- red\n+ blue\n" in rendered(LOGS["key in a path"][1](EMAIL))


def test_a_full_bundle_is_worded_from_its_payloads_when_it_is_exported_again():
    Path("bug.jsonl").write_text(rendered(LOGS["tool order"][1]("refund"), "bundle", content="full"))
    assert "+ refund, write_file" in rendered("bug.jsonl")
    assert "sort the tools by name" in rendered("bug.jsonl", content="none")


def test_a_lookup_in_a_bundle_has_an_empty_diff():
    Path("bug.jsonl").write_text(rendered(near_miss("paint"), "bundle"))
    assert open_target("bug.jsonl").diagnosed.compare("shop:2").hunks == []


def test_no_excerpt_is_cut_from_hashes():
    lines = map(json.loads, rendered(LOGS["key in a path"][1]("colour"), "bundle", content="none").splitlines())
    assert [each["excerpt"] for line in lines if line["type"] == "call" for each in line["report"]["causes"]] == [None]


def test_a_varying_start_quotes_no_session_that_is_not_exported():
    assert "Bob" not in run("export", "Carol", "--in", varying_start("the shop")).stdout


@pytest.mark.parametrize("host", ["us-east5-aiplatform.googleapis.com", "llm.shop.example"])
def test_a_vertex_project_is_masked_and_a_public_region_is_not(host):
    chat, url = Claude(), f"https://{host}/v1/projects/%s/publishers/anthropic/models/{Claude.model}:rawPredict"
    chat.url = url % "falcon-prod/locations/us-east5"
    chat.turns(2).url = url % "heron-prod/locations/europe-west1"
    chat.turn(read=0)
    assert not any(re.search("falcon|heron", output) for _, output in every_output(chat.save()))
    assert ("/locations/eu" in rendered(chat.save())) == host.endswith("googleapis.com")


def test_a_users_pattern_is_masked_in_our_own_words_too():
    assert "tool_choice" not in rendered(LOGS["setting"][1]("search"), masks=["tool_choice"])
