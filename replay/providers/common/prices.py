"""Prices from the user's settings, else from genai-prices.

Importing genai-prices takes longer than diagnosing a long session, so each model's rates are kept on disk.
"""

import contextlib
import os
import time
from bisect import bisect_right
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

import msgspec
from xxhash import xxh3_64_hexdigest

from replay.config import Price
from replay.folders import cache_folder
from replay.model.dialect import Reply
from replay.model.jsontext import dumps
from replay.model.rates import Rates
from replay.providers.common import price_schedule
from replay.providers.common.price_schedule import Purchase, Schedule, names_bedrock_model, schedule_of


class PriceBook:
    def __init__(self, overrides: dict[str, Price]) -> None:
        self._overrides = overrides
        self._resolved: dict[tuple[str, str, str, str], Schedule | None] = {}

    def rates_for(self, reply: Reply, asked: str, host: str, when: float | None, prompt_tokens: int) -> Rates | None:
        """Those of the model that answered, or else of the one that was asked for."""
        when = time.time() if when is None else when
        for model in _models_to_try(reply.model, asked):
            if (key := (model, host, reply.service_tier, reply.charge.region)) not in self._resolved:
                self._resolved[key] = self._override(model) or _cached_schedule(Purchase(*key))
            if schedule := self._resolved[key]:
                by_clock = schedule.rates[bisect_right(schedule.dates, when)]
                by_size = by_clock[bisect_right(schedule.clocks, when % 86_400)]
                if rates := by_size[bisect_right(schedule.sizes, prompt_tokens)]:
                    return rates
        return None

    def _override(self, model: str) -> Schedule | None:
        for pattern, price in self._overrides.items():
            if fnmatchcase(model.lower(), pattern.lower()):
                write = price.input if price.write is None else price.write
                long = write if price.write_long is None else price.write_long
                rates = Rates(price.input, price.output, price.read, write, long)
                return Schedule(dates=[], clocks=[], sizes=[], rates=[[[rates]]])
        return None


@lru_cache(maxsize=256)
def _models_to_try(answered: str, asked: str) -> tuple[str, ...]:
    if answered.endswith(".gguf"):  # A local server answers to any name.
        return (answered,)
    # Only a Bedrock name says whether the model is the global one.
    return tuple(filter(None, (asked, answered) if names_bedrock_model(asked) else (answered, asked)))


def _cached_schedule(purchase: Purchase) -> Schedule | None:
    name = xxh3_64_hexdigest(dumps((price_versions(), purchase)))
    with contextlib.suppress(OSError, RuntimeError, ValueError):  # RuntimeError: there is no home folder.
        cached: Schedule | None = msgspec.json.decode(
            (cache_folder() / "prices" / name).read_bytes(), type=Schedule | None
        )
        return cached
    schedule = schedule_of(purchase)
    with contextlib.suppress(OSError, RuntimeError):  # A torn file fails to decode, and is written again.
        (cache_folder() / "prices").mkdir(parents=True, exist_ok=True)
        (cache_folder() / "prices" / name).write_bytes(dumps(schedule))
    return schedule


@cache
def price_versions() -> tuple[list[str], int]:
    """What a cached schedule depends on: the release of genai-prices, and our code that reads it.

    The release is in the name of its `.dist-info` folder. Importing `importlib.metadata` would slow every command.
    """
    spec = find_spec("genai_prices")
    assert spec is not None and spec.origin is not None
    installed = sorted(name for name in os.listdir(Path(spec.origin).parents[1]) if name.startswith("genai_prices-"))
    return installed, os.stat(price_schedule.__file__).st_mtime_ns
