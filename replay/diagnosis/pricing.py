"""A judged call's tokens as dollars."""

from msgspec import Struct
from msgspec.structs import replace

from replay.analysis.cache.entries import prompt_tokens, tokens_in
from replay.analysis.cache.rules import default_lifetime, lifetime, lifetimes_offered
from replay.analysis.cause import DetectedCause
from replay.analysis.stages import JudgedCall
from replay.model.blocks import DEFAULT_TTL
from replay.model.charge import Pass
from replay.model.rates import Rates
from replay.model.usage import Usage
from replay.providers.common.prices import PriceBook


class Bill(Struct, frozen=True, gc=False):
    cost: float | None
    """What the provider says that it billed, or else what its list prices add up to."""
    rates: Rates | None
    """For its prompt, and in step with `cost`. None unless the price of a read is known too."""
    paid: Usage
    """How its prompt was billed, by the usage or else by the rules."""
    list_prices: Rates | None = None

    def waste(self, tokens: int) -> float | None:
        """What so many tokens that were not read cost, beyond the price of reading them."""
        return (self.rates.waste(self.paid, tokens) if tokens else 0.0) if self.rates else None

    def saving(self, cause: DetectedCause) -> float | None:
        """What following a cause's advice would have saved."""
        if not (self.rates and cause.avoidable_tokens):
            return None
        price = self.rates.cost(cause.advice_costs) if cause.advice_costs else 0
        return max(self.rates.waste(self.paid, cause.avoidable_tokens) - price, 0)


def bill_of(judged: JudgedCall, prices: PriceBook | None) -> Bill:
    tokens, charge = prompt_tokens(judged), judged.reply.charge
    if judged.usage:
        paid = _with_long_writes(judged, judged.usage)
    else:
        paid = Usage(tokens, 0, tokens if judged.breakpoints and judged.judgement.verdict != "uncached" else 0)
    if prices is None:
        return Bill(None, None, paid)
    rates = listed = rates_of(judged, tokens, prices)
    cost = _listed_cost(judged, paid, rates, prices)
    if charge.usd is not None:
        rates, cost = rates and rates.times(_share_billed(judged, paid, rates, cost)), charge.usd
    return Bill(cost, rates if rates and rates.read is not None else None, paid, listed)


def rates_of(judged: JudgedCall, tokens: int, prices: PriceBook | None) -> Rates | None:
    """The list prices for a prompt of this size."""
    reply = judged.reply
    if reply.summed and reply.charge.passes:
        tokens = min(tokens, reply.charge.passes[0].prompt_tokens)
    return prices.rates_for(reply, judged.model, judged.host, judged.call.started, tokens) if prices else None


def _listed_cost(judged: JudgedCall, paid: Usage, rates: Rates | None, prices: PriceBook) -> float | None:
    reply = judged.reply
    if rates is None or reply.usage is None or not (judged.usage or _is_all_at_one_price(judged, rates)):
        return None
    cost = rates.search_cost(reply.charge.web_searches)
    if not reply.charge.passes:
        return None if paid.read and rates.read is None else cost + rates.cost(paid if judged.usage else reply.usage)
    for each in reply.charge.passes:
        own = _rates_of_pass(judged, each, prices)
        if own is None or (each.usage.read and own.read is None):
            return None
        cost += own.cost(each.usage)
    return cost


def _rates_of_pass(judged: JudgedCall, run: Pass, prices: PriceBook) -> Rates | None:
    is_other = run.model not in ("", judged.model, judged.reply.model)
    reply, asked = (replace(judged.reply, model=run.model), "") if is_other else (judged.reply, judged.model)
    return prices.rates_for(reply, asked, judged.host, judged.call.started, run.prompt_tokens)


def _is_all_at_one_price(judged: JudgedCall, rates: Rates) -> bool:
    """Whether a usage with no count of cached tokens still tells the cost, since no read can be hiding in it."""
    return (
        judged.rules.omits_zero
        or rates.read in (None, rates.input)
        or prompt_tokens(judged) < judged.rules.minimum_tokens
        or (judged.breakpoints and not judged.markers)
    )


def _with_long_writes(judged: JudgedCall, usage: Usage) -> Usage:
    """Where the usage does not say which writes were for the long lifetime, the markers do."""
    if not usage.write or usage.write_long or judged.reply.charge.splits_writes or not _asks_for_a_lifetime(judged):
        return usage
    ends, usual = [marker.end for marker in judged.markers], default_lifetime(judged)
    long = [end for end in ends if (lifetime(judged, end) or 0) > usual] if lifetimes_offered(judged) else []
    if not long:
        return usage
    tokens = usage.write if long[-1] == ends[-1] else tokens_in(judged, long[-1]) - (usage.read or 0)
    return replace(usage, write_long=min(max(tokens, 0), usage.write))


def _asks_for_a_lifetime(judged: JudgedCall) -> bool:
    for marker in judged.markers:
        if marker.ttl != DEFAULT_TTL:
            return True
    return bool(judged.options.lifetime_s)


def _share_billed(judged: JudgedCall, paid: Usage, rates: Rates, listed: float | None) -> float:
    """How the provider's own figure stands to the list prices, which miss its discounts and its choice of upstream."""
    charge = judged.reply.charge
    if not charge.usd:
        return 0
    if not listed:
        return 1
    if charge.prompt_usd and not charge.passes and (listed_prompt := rates.cost(replace(paid, output=0))):
        return min(charge.prompt_usd, charge.usd) / listed_prompt if judged.usage else 1
    # A whole bill also has the fees for the server's tools, which no cache would have saved.
    return min(charge.usd / listed, 1) if judged.reply.summed else charge.usd / listed
