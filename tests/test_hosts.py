"""Hosts that record without a shared REPLAY_KEY, so that each masks under a key of its own."""

import itertools
import json

import httpx
import pytest

import replay
from tests.support.commands import run, run_json
from tests.support.conversations import Claude, Gpt, Provider
from tests.support.customers import customers
from tests.support.planted import CREDENTIALS

SECRET = CREDENTIALS["github"][1]
OPTIONS = {"plain": {}, "mask": {"mask": True}, "hashes_only": {"hashes_only": True}}
every_option = pytest.mark.parametrize("option", OPTIONS)
every_kind = pytest.mark.parametrize("kind", [Claude, Gpt])


def record(provider, monkeypatch, option, keys=("one", "two"), api_keys=("the-same-api-key-0123",)):
    """The hosts take turns."""
    for line, key, api_key in zip(provider.records, itertools.cycle(keys), itertools.cycle(api_keys)):
        monkeypatch.setenv("REPLAY_KEY", key)
        transport = httpx.MockTransport(lambda _, line=line: httpx.Response(200, json=line["response"]))
        with replay.capture(**OPTIONS[option]), replay.session(line["session"], tenant="ann@shop.example"):
            httpx.Client(transport=transport).post(line["url"], json=line["request"], headers={"x-api-key": api_key})
    return replay.why()


def secretive(kind, *arguments, **options):
    chat = kind(*arguments, **options)
    chat.system = f"It is 09:00:00.\n{chat.system}Deploy with {SECRET}, and tell ann@shop.example."
    chat.settings = {"tool_choice": {"type": "tool", "name": "search"}} if kind is Claude else {"prompt_cache_key": "a"}
    return chat


def ticking(chat, turns):
    for turn in range(turns):
        chat.system = f"It is 09:00:{turn:02}{chat.system[14:]}"
        chat.turn()
    return chat.provider


def outcomes(diagnosis):
    return [(call.verdict, [cause.code for cause in call.causes]) for call in diagnosis.calls[1:]]


@every_kind
@every_option
def test_a_healthy_conversation_stays_healthy(kind, option, monkeypatch):
    diagnosis = record(secretive(kind).turns(4).provider, monkeypatch, option)
    assert outcomes(diagnosis) == [("hit", [])] * 3
    assert [call.parent for call in diagnosis.calls] == [None, "chat:1", "chat:2", "chat:3"]
    assert run_json("whatif")["accuracy"]["within_2_percent"] == 3


@every_kind
@every_option
def test_real_misses_are_still_misses(kind, option, monkeypatch):
    diagnosis = record(ticking(secretive(kind), 4), monkeypatch, option)
    assert outcomes(diagnosis) == [("miss", ["unexplained" if option == "hashes_only" else "volatile-value"])] * 3
    assert "REPLAY_KEY" in run("why").stdout
    assert "REPLAY_KEY" in run("check", status=1).stdout


@every_option
def test_one_call_sessions_lose_their_shared_head(option, monkeypatch):
    provider = Provider()
    for number in range(4):
        chat = secretive(Claude, provider, f"thread-{number}", seed=number)
        chat.system = f"It is 09:00:{number:02}{chat.system[14:]}"
        chat.turn()
    assert record(provider, monkeypatch, option).totals.misses == 3


@pytest.mark.parametrize(("keys", "code"), [(("one", "two"), "unexplained"), (("shared",), "cache-identity")])
def test_another_api_key_is_blamed_only_where_it_can_be_seen(keys, code, monkeypatch):
    chat = Claude().turns(1)
    chat.turn(read=0)
    diagnosis = record(chat.provider, monkeypatch, "plain", keys, ("first-api-key-0123", "second-api-key-0123"))
    assert outcomes(diagnosis) == [("miss", [code])]
    assert ("REPLAY_KEY" in diagnosis.findings[0].fix) == (code == "unexplained")


def test_customers_whose_texts_have_one_size_are_not_taken_for_each_other(monkeypatch):
    people = customers(8)
    for turn in range(3):
        for customer in people[turn:] + people[:turn]:
            customer.says(f"{customer.name} {turn} " * 300, f"Noted, {customer.name}.")
    assert record(people[0].chat.provider, monkeypatch, "hashes_only", "abc").totals.misses == 0


@pytest.mark.parametrize("option", ["plain", "mask"])
def test_a_clock_beside_a_secret_can_be_priced(option, monkeypatch):
    lost = record(ticking(secretive(Claude), 4), monkeypatch, option).totals.lost_usd
    assert run_json("whatif", "--fix")["saved_usd"] == pytest.approx(lost, rel=0.1)


def test_without_usage_the_output_says_what_is_unseen(monkeypatch):
    chat = secretive(Claude)
    for _ in range(3):
        chat.turn(usage=False)
    assert "REPLAY_KEY" in " ".join(record(chat.provider, monkeypatch, "hashes_only").notes)


def test_a_value_that_only_one_host_masks_is_no_edit():
    chat = Claude()
    chat.system += "Write to ann@shop.example today."
    chat.turn()
    masked = json.dumps(chat.turn(read=0)).replace("ann@shop.example", f"[redacted:email:aaaa:{'1' * 12}]")
    chat.provider.records[-1] = json.loads(masked)
    assert outcomes(replay.why(chat.save())) == [("miss", ["unexplained"])]
