"""One model's prices from genai-prices, as a table by date, time of day and prompt size."""

import re
from datetime import UTC, datetime, time
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from replay.model.rates import Rates

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

_OPENAI_12H_WRITE = 2.5  # Times the input price. genai-prices has no such rate.
_BEDROCK_MODEL = r"\b(?:anthropic|amazon|meta|mistral|cohere|deepseek|openai|qwen)\.[a-z]"


class Schedule(Struct, frozen=True):
    """`rates[d][c][s]` holds from `dates[d - 1]`, `clocks[c - 1]` seconds into a day, and `sizes[s - 1]` tokens."""

    dates: list[float]
    clocks: list[float]
    sizes: list[int]
    rates: list[list[list[Rates | None]]]


def schedule_of(model: str, host: str, tier: str) -> Schedule | None:
    info = _find(model, host)
    if info is None:
        return None
    from genai_prices.types import StartDateConstraint, TimeOfDateConstraint

    conditions = [*(info.prices if isinstance(info.prices, list) else ()), *(info.price_variants or ())]
    constraints = [condition.constraint for condition in conditions]
    days = {each.start_date for each in constraints if isinstance(each, StartDateConstraint)}
    dates = sorted(datetime.combine(day, time(), UTC).timestamp() for day in days)
    edges = {
        edge
        for each in constraints
        if isinstance(each, TimeOfDateConstraint)
        for edge in (each.start_time, each.end_time)
    }
    clocks = sorted(
        datetime.combine(datetime(1970, 1, 2), edge, edge.tzinfo or UTC).timestamp() % 86_400 for edge in edges
    )
    context = {"service_tier": tier, "speed": tier} if tier else None
    prices = [
        [info.get_prices(datetime.fromtimestamp(day + clock, UTC), context) for clock in (0.0, *clocks)]
        for day in (0.0, *dates)
    ]
    tiered = (value for row in prices for price in row for value in vars(price).values())
    sizes = sorted({step.start + 1 for value in tiered for step in getattr(value, "tiers", ())})
    table = [[[_rates(price, size, model) for size in (0, *sizes)] for price in row] for row in prices]
    return Schedule(dates, clocks, sizes, table)


def _find(model: str, host: str) -> "ModelInfo | None":
    from genai_prices import Usage, calc_price

    # A gateway's own prices if it has any, else those of the model's maker.
    places = [(model, f"https://{host}/"), (model, None), (model.rpartition("/")[2], None)]
    if re.search(_BEDROCK_MODEL, model):  # Behind a private endpoint, only the name tells.
        places.append((model.rpartition("/")[2], "https://bedrock-runtime.us-east-1.amazonaws.com/"))
    for name, url in places:
        try:
            return calc_price(Usage(input_tokens=1), name, provider_api_url=url).model
        except (LookupError, ValueError):
            continue
    return None


def _rates(price: "ModelPrice", size: int, model: str) -> Rates | None:
    plain = _at_size(price.input_mtok, size)
    if plain is None:
        return None
    read, write, long = (
        _at_size(value, size) for value in (price.cache_read_mtok, price.cache_write_mtok, price.cache_write_1h_mtok)
    )
    if long is None:
        long = plain * _OPENAI_12H_WRITE if write and "gpt-" in model else write or plain
    return Rates(plain, _at_size(price.output_mtok, size) or 0, plain if read is None else read, write or plain, long)


def _at_size(value: Any, size: int) -> float | None:
    if hasattr(value, "tiers"):
        value = next((step.price for step in reversed(value.tiers) if size > step.start), value.base)
    return None if value is None else float(value)
