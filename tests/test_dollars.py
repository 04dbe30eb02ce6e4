"""What a call cost, and what its miss cost. Each expected figure is tokens times a published price."""

import httpx
import httpx2
import pytest
from pytest import approx

import replay
from replay.masking.keys import Key
from replay.masking.masker import Masker
from replay.rerun.resend.budget import Budget
from replay.rerun.resend.planning import addressed, plan_resend
from tests.support.commands import run_json
from tests.support.conversations import Claude, Gpt, Provider, prose
from tests.support.opening import open_target
from tests.support.single_calls import (
    BEDROCK,
    OPENROUTER,
    SEARCH,
    TEXT,
    chat,
    chat_counts,
    claude,
    converse,
    cost_of,
    counts,
    gemini,
    judged,
    responses,
    saved,
)

N = 100_000  # Under every threshold for long prompts. So many tokens cost a tenth of the listed price.
XAI = "https://api.x.ai/v1/chat/completions"
VERTEX = "https://{}aiplatform.googleapis.com/v1/projects/p/locations/l/publishers/{}"
PROFILE = "arn%3Aaws%3Abedrock%3Aus-east-1%3A111122223333%3Aapplication-inference-profile%2Fo1abc"
NOVA = {"inputTokens": N, "cacheReadInputTokens": 0}


def routed(**stated):
    return chat(chat_counts(N, **stated), "anthropic/claude-sonnet-4.6", OPENROUTER)


def on_vertex(model, region=""):
    return claude(counts(N), model, VERTEX.format(region, f"anthropic/models/{model}:rawPredict"))


def on_bedrock(name):
    return claude(counts(N), url=BEDROCK.format(name) + "/invoke")


def refusal(category, output=0):
    return claude(counts(N, output=output), stop_reason="refusal", stop_details={"category": category})


def fell_back(category, output=0):
    declined = counts(N, output=output, type="message", model="claude-fable-5")
    passes = [declined, counts(N, output=1000, type="fallback_message", model="claude-opus-4-8")]
    content = [{"type": "fallback", "trigger": {"category": category}}, TEXT]
    return claude(counts(N, output=1000, iterations=passes), "claude-opus-4-8", content=content)


def advised(model):
    own = counts(N // 2, output=500, type="message")
    passes = [own, counts(N, output=1000, type="advisor_message", model=model), own]
    return claude(counts(N, output=1000, iterations=passes))


def reasoned(model, url, total):
    usage = chat_counts(1000, output=100, total_tokens=total, completion_tokens_details={"reasoning_tokens": 60})
    return chat(usage, model, url)


COSTS = {
    "stated": (routed(cost=0.25), 0.25),
    "stated, with the upstream's copy": (
        routed(cost=0.25, is_byok=False, cost_details={"upstream_inference_cost": 0.25}),
        0.25,
    ),
    "own key": (routed(cost=0.01, is_byok=True, cost_details={"upstream_inference_cost": 0.2}), 0.21),
    "own key, before the flag": (routed(cost=0.01, cost_details={"upstream_inference_cost": 0.2}), 0.21),
    "own key, with only the fee": (routed(cost=0.01, is_byok=True), 0.3),
    "free": (routed(cost=0, is_byok=False), 0),
    "a gateway's zero": (routed(cost=0), 0.3),
    "negative": (routed(cost=-1), 0.3),
    "text": (routed(cost="much"), 0.3),
    "out of range": (routed(cost=1e300), 0.3),
    "stated for an unknown model": (chat({"prompt_tokens": N, "cost": 0.5}, "house"), 0.5),
    "stated on Messages": (claude(counts(N, cost=0.25)), 0.25),
    "ticks": (responses({"input_tokens": N, "cost_in_usd_ticks": 25 * 10**8}, "grok-4"), 0.25),
    "Perplexity": (chat(chat_counts(N, cost={"total_cost": 0.25}), "sonar"), 0.25),
    "DeepInfra": (chat(chat_counts(N, estimated_cost=0.25), "house"), 0.25),
    "Venice": (chat(chat_counts(N), "house", cost={"usd": 0.25, "diem": 0}), 0.25),
    "Claude batch": (claude(counts(write=N, service_tier="batch")), 0.1875),
    "batch of a retired model": (claude(counts(N, service_tier="batch"), "claude-3-7-sonnet-20250219"), 0.15),
    "Claude priority": (claude(counts(N, service_tier="priority")), 0.3),
    "Claude fast": (claude(counts(N, service_tier="standard", speed="fast"), "claude-opus-4-8"), 1.0),
    "OpenAI flex": (chat(chat_counts(N), service_tier="flex"), 0.0625),
    "OpenAI priority": (chat(chat_counts(N), service_tier="priority"), 0.25),
    "Gemini flex": (gemini({"promptTokenCount": N, "serviceTier": "flex"}), 0.1),
    "Vertex priority": (gemini({"promptTokenCount": N, "trafficType": "ON_DEMAND_PRIORITY"}), 0.36),
    "Vertex on demand": (gemini({"promptTokenCount": N, "trafficType": "ON_DEMAND"}), 0.2),
    "Converse flex": (converse(NOVA, serviceTier={"type": "flex"}), 0.04),
    "Converse priority": (converse(NOVA, serviceTier={"type": "priority"}), 0.14),
    "in the US": (claude(counts(N, inference_geo="us")), 0.33),
    "in the US, in a batch": (claude(counts(N, inference_geo="us", service_tier="batch")), 0.165),
    "anywhere": (claude(counts(N, inference_geo="global")), 0.3),
    "Bedrock global": (on_bedrock("global.anthropic.claude-sonnet-4-6"), 0.3),
    "Bedrock regional": (on_bedrock("eu.anthropic.claude-sonnet-4-6"), 0.33),
    "a profile whose reply names the model": (on_bedrock(PROFILE), 0.33),
    "a profile whose reply does not": (converse(NOVA, PROFILE), None),
    "a prompt router": (
        converse(NOVA, "router", trace={"promptRouter": {"invokedModelId": "arn:x/us.amazon.nova-pro-v1:0"}}),
        0.08,
    ),
    "Vertex global": (on_vertex("claude-sonnet-4-6"), 0.3),
    "Vertex regional": (on_vertex("claude-sonnet-4-6", "us-east5-"), 0.33),
    "Vertex regional, before the premium": (on_vertex("claude-sonnet-4@20250514", "us-east5-"), 0.3),
    "OpenAI in Europe": (chat(chat_counts(N), "gpt-5.5", "https://eu.api.openai.com/v1/chat/completions"), 0.55),
    "OpenAI in Europe, before the premium": (
        chat(chat_counts(N), "gpt-5", "https://eu.api.openai.com/v1/chat/completions"),
        0.125,
    ),
    "reasoning beside the output": (reasoned("grok-4-0709", XAI, 1160), 0.003 + 160 * 15e-6),
    "reasoning within the output": (reasoned("grok-4-0709", XAI, 1100), 0.003 + 100 * 15e-6),
    "reasoning only in Google's total": (
        chat(chat_counts(1000, output=100, total_tokens=2000), "gemini-3.1-pro-preview"),
        0.002 + 0.012,
    ),
    "Gemini's tools": (gemini({"promptTokenCount": 1000, "toolUsePromptTokenCount": N}), 0.202),
    "an advisor": (advised("claude-opus-4-8"), 0.315 + 0.525),
    "an advisor with no price": (advised("house"), None),
    "a compaction on demand": (claude(counts(iterations=[counts(N, output=1000, type="compaction")])), 0.315),
    "a free refusal": (refusal("cyber"), 0),
    "a billed refusal": (refusal("bio"), 0.3),
    "a refusal after some output": (refusal("cyber", 1000), 0.315),
    "a fallback after a free refusal": (fell_back("cyber"), 0.525),
    "a fallback after a billed refusal": (fell_back("bio"), 1.525),
    "a fallback after some output": (fell_back("cyber", 1000), 1.575),
    "short passes that add up to a long prompt": (
        claude(counts(3 * N, server_tool_use={"web_search_requests": 2}), "claude-sonnet-4-5", content=SEARCH * 2),
        0.9 + 0.02,
    ),
    "one long prompt": (claude(counts(3 * N), "claude-sonnet-4-5"), 1.8),
    "Mistral's reads": (chat(chat_counts(N, N), "mistral-large-latest", "https://api.mistral.ai/v1/"), 0.02),
    "reads beyond the prompt's count": (chat(chat_counts(N - 1, N)), 0.0125),
    "no count, on a model that caches": (chat({"prompt_tokens": 1024}), None),
    "no count, below the minimum": (chat({"prompt_tokens": 1023}), 1023 * 1.25e-6),
    "no count, and no marker": (claude({"input_tokens": N, "output_tokens": 0}), 0.3),
    "no count, which means zero": (chat({"prompt_tokens": N}, "gemini-3.1-pro-preview"), 0.2),
}


@pytest.mark.parametrize(("line", "usd"), COSTS.values(), ids=COSTS)
def test_the_cost_of_a_call_is_the_same_in_why_and_in_whatif(line, usd):
    assert cost_of(line) == approx(usd)
    assert run_json("whatif", "calls.jsonl")["actual_usd"] == approx(usd)


@pytest.mark.parametrize(
    "name",
    [
        "own key",
        "Venice",
        "Gemini flex",
        "Vertex priority",
        "Converse flex",
        "in the US",
        "an advisor",
        "a billed refusal",
        "a fallback after a billed refusal",
        "a fallback after a free refusal",
    ],
)
def test_a_capture_of_hashes_keeps_what_sets_the_price(name):
    line, usd = COSTS[name]
    transport = httpx.MockTransport(lambda _: httpx.Response(200, json=line["response"]))
    with replay.capture(hashes_only=True):
        httpx.Client(transport=transport).post(line["url"], json=line["request"])
    assert replay.why().totals.cost_usd == approx(usd)


def marked(text, ttl):
    return [{"type": "text", "text": text, "cache_control": {"type": "ephemeral", "ttl": ttl}}]


@pytest.mark.parametrize(
    ("ttls", "details", "usd"),
    [
        (("1h", "1h"), {}, 0.6),
        (("5m", "5m"), {}, 0.375),
        (("1h", "5m"), {}, 0.4875),
        (("1h", "1h"), {"cache_creation_token_details": {"ephemeral_1h_input_tokens": 0}}, 0.375),
    ],
    ids=["long", "short", "half each", "the usage says otherwise"],
)
def test_markers_tell_the_lifetime_of_writes_where_the_usage_does_not(ttls, details, usd):
    line = routed(details={"cache_write_tokens": N} | details)
    line["request"]["messages"] = [
        {"role": role, "content": marked(prose(9000, role), ttl)}
        for role, ttl in zip(("system", "user"), ttls, strict=True)
    ]
    assert cost_of(line) == approx(usd, rel=0.01)
    assert run_json("whatif", "calls.jsonl", "--fix")["saved_usd"] == 0


def with_a_miss(model="gpt-5", url=Gpt.url, stated=lambda usage: {}):
    talk = Gpt()
    talk.model, talk.url = model, url
    for turn in range(2):
        talk.system = f"It is 09:00:0{turn}.\n" + prose(9000, "system")
        usage = talk.turn()["response"]["usage"]
        usage |= stated(usage)
    return talk.save()


def halved(usage, fee=0.0):
    prompt = usage["prompt_tokens"] * 1.25e-6 / 2
    cost = prompt + usage["completion_tokens"] * 10e-6 / 2 + fee
    return {"cost": cost, "is_byok": False} | (
        {"cost_details": {"upstream_inference_prompt_cost": prompt}} if fee else {}
    )


@pytest.mark.parametrize(
    ("stated", "share"),
    [(halved, 0.5), (lambda usage: halved(usage, fee=1.0), 0.5), (lambda usage: {"cost": 0, "is_byok": False}, 0)],
    ids=["a discount", "a discount and a fee", "free"],
)
def test_losses_and_savings_follow_what_was_billed(stated, share):
    listed = replay.why(with_a_miss()).totals.lost_usd
    saving = run_json("whatif", "log.jsonl", "--fix")["saved_usd"]
    assert listed > 0 < saving
    assert replay.why(with_a_miss(stated=stated)).totals.lost_usd == approx(listed * share)
    assert run_json("whatif", "log.jsonl", "--fix")["saved_usd"] == approx(saving * share, abs=1e-8)


def test_with_no_price_for_a_read_the_loss_is_unknown_and_so_is_the_cost_of_a_call_that_read():
    model, url = "meta-llama/Llama-3.3-70B-Instruct-Turbo", "https://api.together.ai/v1/chat/completions"
    totals = replay.why(with_a_miss(model, url)).totals
    assert (totals.lost_tokens > 0, totals.cost_usd > 0, totals.lost_usd) == (True, True, None)
    forecast = run_json("whatif", "log.jsonl", "--fix")
    assert (forecast["actual_usd"], forecast["saved_usd"]) == (totals.cost_usd, None)
    assert cost_of(chat(chat_counts(N, read=1024), model, url)) is None


def test_calls_that_whatif_cannot_play_or_price_cost_the_same_in_every_bill():
    provider = Provider()
    Claude(provider).turns(3)
    unknown, uncounted = chat(chat_counts(N, cost=5), "house"), chat({"prompt_tokens": N, "cost": 7})
    path = saved(*provider.records, unknown | {"session": "a"}, uncounted | {"session": "b"})
    forecast, spent = run_json("whatif", path, "--fix"), replay.why(path).totals.cost_usd
    assert spent > 12
    assert (forecast["actual_usd"], forecast["whatif_usd"], forecast["saved_usd"]) == (spent, approx(spent), 0)


def test_a_resend_of_a_batch_is_budgeted_at_the_full_price():
    opened = open_target(saved(claude(counts(N, service_tier="batch", inference_geo="us"))))
    plan = plan_resend(opened.diagnosed, opened.calls, None, Masker(Key(b"k" * 32)))
    [request] = addressed(plan, opened.diagnosed, httpx2.URL("http://127.0.0.1:1"))
    assert request.rates.input == approx(3.3)
    budget = Budget(max_usd=10, max_tokens=0)
    budget.charge_reply(judged(routed(cost=0.25)).reply, request.worst, request.rates)
    assert budget.spent_usd == 0.25
