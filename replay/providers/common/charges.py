"""The cost and the tier that a reply states. Gateways add the same fields to every format."""

from functools import lru_cache

from msgspec.structs import replace

from replay.model.charge import Charge
from replay.model.jsontext import Json, JsonObject, as_count, as_dict, as_text, dig
from replay.model.usage import first_count

_TICKS_PER_USD = 10**10  # xAI's unit.
_MOST_USD = 10**6  # No call costs this much, so a larger figure is damage.
_DOLLAR_FIELDS = frozenset({"cost", "cost_details", "cost_in_usd_ticks", "estimated_cost"})
"""A usage with none of these states no price."""
_TIER_NAMES = {"default": "standard", "on_demand": "standard", "auto": "", "unspecified": ""}


def tier_of(name: Json) -> str:
    """One word for a tier, whoever names it: Vertex's `ON_DEMAND_FLEX` is "flex"."""
    return _tier_named(name) if type(name) is str else ""


@lru_cache(maxsize=64)
def _tier_named(name: str) -> str:
    tier = name.lower().removeprefix("traffic_type_").removeprefix("on_demand_")
    return _TIER_NAMES.get(tier, tier)


def stated_charge(reply: JsonObject, *, splits_writes: bool) -> Charge:
    usage = as_dict(reply.get("usage"))
    searches = first_count(usage, "server_tool_use.web_search_requests") if "server_tool_use" in usage else 0
    charge = _without_dollars(searches or 0, as_text(usage.get("inference_geo")), splits_writes)
    if "cost" not in reply and _DOLLAR_FIELDS.isdisjoint(usage):
        return charge
    details = as_dict(usage.get("cost_details"))
    return replace(
        charge,
        usd=_openrouters_usd(usage) if "is_byok" in usage or details else _others_usd(reply, usage),
        prompt_usd=_usd(details.get("upstream_inference_prompt_cost", details.get("upstream_inference_input_cost"))),
    )


@lru_cache(maxsize=64)
def _without_dollars(web_searches: int, region: str, splits_writes: bool) -> Charge:
    """Most replies have one of a few, which they can share."""
    return Charge(web_searches=web_searches, region=region, splits_writes=splits_writes)


def _openrouters_usd(usage: JsonObject) -> float | None:
    """With the user's own key, `cost` is only OpenRouter's fee. Otherwise it is all, and 0 for a free model."""
    cost, upstream = _usd(usage.get("cost")), _usd(dig(usage, "cost_details.upstream_inference_cost"))
    has_own_key = usage.get("is_byok", (upstream or 0) > (cost or 0))
    if not has_own_key:
        return cost
    return upstream + (cost or 0) if upstream else None


def _others_usd(reply: JsonObject, usage: JsonObject) -> float | None:
    """Gateways write 0 for a model whose price they do not know, so that is not believed."""
    return (
        _usd(usage.get("cost"))
        or _usd((as_count(usage.get("cost_in_usd_ticks")) or 0) / _TICKS_PER_USD)
        or _usd(dig(usage, "cost.total_cost"))  # Perplexity
        or _usd(usage.get("estimated_cost"))  # DeepInfra
        or _usd(dig(reply, "cost.usd"))  # Venice
        or None
    )


def _usd(value: Json) -> float | None:
    return float(value) if type(value) in (int, float) and 0 <= value < _MOST_USD else None
