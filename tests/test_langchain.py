"""LangChain's response cache and rate limiter, with the real LangChain and SDK."""

import asyncio
import time
from pathlib import Path

import pytest
from langchain_anthropic import ChatAnthropic
from langchain_core.caches import InMemoryCache
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.rate_limiters import BaseRateLimiter, InMemoryRateLimiter

import replay
from tests.support.agent import build_agent, converse, find_order, refund
from tests.support.commands import run, run_json
from tests.support.server import Answer, message


@pytest.fixture(autouse=True)
def capturing():
    with replay.capture(), replay.session("shop"):
        yield


def model(server, **options):
    return ChatAnthropic(model="claude-sonnet-4-6", base_url=server.url, api_key="dummy", max_tokens=64, **options)


def codes():
    return [[cause.code for cause in call.causes if cause.code.startswith("response")] for call in replay.why().calls]


class PromptOnlyCache(InMemoryCache):
    def lookup(self, prompt, llm_string):
        return super().lookup(prompt, "")

    def update(self, prompt, llm_string, return_val):
        super().update(prompt, "", return_val)


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_hit_is_a_turn_served_locally_outside_the_hit_rate(server, asynchronous):
    server.respond = lambda _: Answer(message(read=750, plain=250))
    chat = model(server, cache=replay.watch_cache(InMemoryCache()))
    texts = [(asyncio.run(chat.ainvoke("Hi")) if asynchronous else chat.invoke("Hi")).text for _ in range(3)]
    diagnosis = replay.why()
    assert (texts, len(server.received)) == (["Hello."] * 3, 1)
    assert [call.verdict for call in diagnosis.calls] == ["hit", "local", "local"]
    assert (diagnosis.totals.hit_rate, diagnosis.totals.served_locally, diagnosis.notes) == (0.75, 2, [])
    assert "2 served locally" in run("why").stdout


def test_the_wrappers_change_no_key_and_no_request(server):
    plain, inner = InMemoryCache(), InMemoryCache()
    limiter = replay.watch_limiter(InMemoryRateLimiter(requests_per_second=1000, check_every_n_seconds=0.001))
    model(server, cache=plain).invoke("Hi")
    model(server, cache=(watched := replay.watch_cache(inner)), rate_limiter=limiter).invoke("Hi")
    assert inner._cache.keys() == plain._cache.keys() and server.received[0].body == server.received[1].body
    assert limiter.requests_per_second == 1000
    watched.clear()
    assert not inner._cache


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_near_miss_shows_the_setting_or_the_id_that_differs(server, asynchronous):
    cache = replay.watch_cache(InMemoryCache())
    for temperature, trace, question in [(0.1, "a1", "Hi"), (0.7, "a1", "Hi"), (0.7, "b2", "Hi"), (0.7, "b2", "Bye")]:
        chat = model(server, cache=cache, temperature=temperature)
        prompt = [SystemMessage("Be brief."), HumanMessage(question, additional_kwargs={"trace": trace})]
        asyncio.run(chat.ainvoke(prompt)) if asynchronous else chat.invoke(prompt)
    assert codes() == [[], ["response-cache-miss"], ["response-cache-miss"], []]
    setting, detail = (call.causes[-1] for call in replay.why().calls[1:3])
    assert (setting.path, setting.excerpt.lead[-17:], setting.excerpt.added) == ("llm_string", '"temperature": 0.', "7")
    assert (detail.path, detail.excerpt.added) == ("messages[1].additional_kwargs.trace", "b2")
    assert "response-cache-miss" in run("export", "shop").stdout


def test_an_entry_that_crosses_tenants_is_a_critical_alert(server):
    chat = model(server, cache=replay.watch_cache(InMemoryCache()))
    for session, tenant in [("a1", "acme"), ("a2", "acme"), ("b1", "bolt")]:
        with replay.session(session, tenant=tenant):
            chat.invoke("What is my balance?")
    assert codes() == [[], [], ["response-cache-tenant"]]
    assert "warning[response-cache-tenant]" in run("why").stdout
    assert [(alert["kind"], alert["level"]) for alert in run_json("check", status=1)["alerts"]] == [
        ("response-cache", "critical")
    ]


@pytest.mark.parametrize(("cache", "expected"), [(InMemoryCache, []), (PromptOnlyCache, ["response-cache-tools"])])
def test_calls_with_different_tools_must_not_share_an_entry(server, cache, expected):
    chat = model(server, cache=replay.watch_cache(cache()))
    for tool in (find_order, refund):
        chat.bind_tools([tool]).invoke("Help.")
    assert codes() == [[], expected]


def test_personal_data_in_a_key_is_seen_even_if_the_capture_holds_no_text(server):
    chat = model(server, cache=replay.watch_cache(InMemoryCache()))
    with replay.capture(hashes_only=True):
        for text in ("I am <EMAIL>.", "I am ada@example.com."):
            chat.invoke(text)
    assert codes() == [[], ["response-cache-personal-data"]]
    assert not any("ada@" in file.read_text() for file in Path("captures").rglob("*.jsonl"))


def test_a_model_that_uses_no_http_still_shows_its_cache():
    chat = FakeListChatModel(responses=["One.", "Two."], cache=replay.watch_cache(InMemoryCache()))
    assert [chat.invoke("Hi").text for _ in range(2)] == ["One.", "One."]
    assert [call.verdict for call in replay.why().calls] == ["cold", "local"]


def test_local_turns_are_left_out_of_reruns(server):
    cache = replay.watch_cache(InMemoryCache())
    for thread in ("first", "second"):
        with replay.session(thread):
            converse(build_agent(model(server, cache=cache)), thread)
    verdicts = [call.verdict for call in replay.why().calls]
    assert (len(server.received), verdicts[4]) == (8 - verdicts.count("local"), "local")
    assert run_json("whatif")["actual_usd"] == pytest.approx(replay.why().totals.cost_usd)
    assert "no call to a provider" in run("resend", "second:1", "--to", server.url, "--yes", status=2).stderr


class SlowLimiter(BaseRateLimiter):
    """Moves the clocks on, in place of waiting."""

    def __init__(self, monkeypatch):
        self.skipped = self.next_wait = 0
        for name in ("time", "monotonic"):
            monkeypatch.setattr(time, name, lambda real=getattr(time, name): real() + self.skipped)  # noqa: B008

    def acquire(self, *, blocking=True):
        self.skipped += self.next_wait
        return True

    async def aacquire(self, *, blocking=True):
        return self.acquire()


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_wait_for_the_limiter_is_apart_from_latency_and_named_when_it_expires_an_entry(
    server, monkeypatch, asynchronous
):
    server.respond = lambda _: Answer(message(write=2000))
    limiter = SlowLimiter(monkeypatch)
    chat = model(server, rate_limiter=replay.watch_limiter(limiter)).bind(cache_control={"type": "ephemeral"})
    for limiter.next_wait in (0, 400):
        asyncio.run(chat.ainvoke("Hi")) if asynchronous else chat.invoke("Hi")
    call = replay.why().calls[1]
    assert call.limiter_wait_ms >= 400_000 > call.latency_ms  # The limiter moves the clock, and takes no real time.
    assert call.causes[0].code == "expired" and "for the rate limiter" in call.causes[0].summary
    assert "limiter" in run("ls", "shop").stdout


def test_the_wrappers_pass_settings_on_and_wrap_only_once():
    limiter = InMemoryRateLimiter(requests_per_second=1)
    watched, cache = replay.watch_limiter(limiter), replay.watch_cache(InMemoryCache())
    watched.requests_per_second = 100
    assert limiter.requests_per_second == 100 and watched and replay.watch_cache(cache) is cache
    with pytest.raises(TypeError, match="BaseCache"):
        replay.watch_cache(None)


def test_a_session_decorates_a_coroutine(server):
    @replay.session("decorated")
    async def ask():
        await model(server).ainvoke("Hi")

    asyncio.run(ask())
    assert [call.session for call in replay.why().calls] == ["decorated"]
