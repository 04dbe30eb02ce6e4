"""The first lines of a diagnosis: what was lost, who can act on it, and what else could be saved."""

from collections.abc import Sequence

from replay.analysis.cause import Category
from replay.diagnosis.results import Diagnosis, Totals
from replay.report import figures
from replay.report.lines import Line, Span, Style, paragraph, visible
from replay.wording import brief, counted

CATEGORY_WORDS: dict[Category, str] = {
    "fixable": "fixable",
    "tradeoff": "a trade-off",
    "provider": "the provider's doing",
    "unknown": "of unknown cause",
}


def headline(diagnosis: Diagnosis, width: int | None = None) -> list[Line]:
    totals, calls = diagnosis.totals, diagnosis.calls
    if totals.errors == totals.calls:
        return paragraph([Span("No successful call: ", "bad")], brief(calls[-1].error or calls[-1].id, 300), width)
    lines = totals_lines(totals, f"{calls[0].id} ({calls[0].verdict})" if totals.calls == 1 else "")
    if not losing_calls(totals):
        short = sum(call.verdict == "uncached" for call in calls)
        return [*lines[:-1], [*lines[-1], Span(f", {short:,} too short to cache." if short else ".")]]
    rates = [f"hit rate {figures.percent(totals.hit_rate)}"] if totals.hit_rate is not None else []
    rates += [f"reuse rate {figures.percent(totals.reuse_rate)}"]
    rates += [f"{totals.lost_tokens:,} tokens not read from the cache"] if totals.lost_usd else []
    return [*lines, [Span(", ".join(rates), "dim")]]


def totals_lines(totals: Totals, scope: str = "") -> list[Line]:
    """They are green only if replies show that nothing was lost, and there is nothing to save."""
    least = "at least " if totals.without_cost else ""
    verb = "at list prices for" if totals.from_transcripts else "spent on"
    spent = f"{least}{figures.usd(totals.cost_usd)} {verb} " if totals.cost_usd is not None else ""
    told = visible(f"{spent}{scope or totals.scope}" + (f", {totals.errors:,} failed" if totals.errors else ""))
    told += f", {totals.served_locally:,} served locally" if totals.served_locally else ""
    caveats = caveat_lines(totals)
    if not (calls := losing_calls(totals, "predicted" if totals.lacks_cache_figures else "cache")):
        none = "No misses seen: " if unlinked(totals) else "No cache misses: "
        none = "No misses predicted: " if totals.lacks_cache_figures else none
        rate = f", {figures.percent(totals.hit_rate)} read from cache" if totals.hit_rate else ""
        return [*caveats, [Span(none, "" if caveats else "good"), Span(told + rate)]]
    lost = Span(f"{figures.amount(totals.lost_usd, totals.lost_tokens)} lost", "bad")
    first = [Span(f"{told}: ", "bold"), lost, Span(f" to {calls}{_share(totals)}", "bold")]
    return [first, *filter(None, [_split(totals)]), *caveats]


def caveat_lines(totals: Totals) -> list[Line]:
    """What no count of misses shows."""
    caveats = filter(None, (saving(totals), no_figures(totals), unlinked(totals)))
    return [[Span(f"{told[0].upper()}{told[1:]}.", "warn")] for told in caveats]


def unlinked(totals: Totals) -> str:
    """A few such calls are usual: a conversation's second agent has no parent either."""
    if not totals.unlinked or totals.unlinked * 2 < totals.calls:
        return ""
    fix = "record their prompts, or give each conversation a session.id"
    return f"{totals.unlinked:,} of the calls cannot be judged: {fix}"


def saving(totals: Totals) -> str:
    if totals.avoidable_usd:
        return f"about {figures.usd(totals.avoidable_usd)} could be saved by following the advice"
    tokens = totals.avoidable_tokens
    return f"about {tokens:,} tokens could cost less by following the advice" if tokens else ""


def no_figures(totals: Totals) -> str:
    """With no token counts at all, it may be the log that lacks the replies."""
    if not totals.lacks_cache_figures:
        return ""
    source = "the server reports" if totals.input_tokens else "in this log, the server reports"
    return f"{source} no cache figures, so no hit is confirmed"


def losing_calls(totals: Totals, kind: str = "cache") -> str:
    """Such as `2 cache misses and 1 uncached call`, or nothing."""
    misses = counted(totals.misses, f"{kind} miss", f"{kind} misses") if totals.misses else ""
    return " and ".join(filter(None, (misses, counted(totals.uncached, "uncached call") if totals.uncached else "")))


def _split(totals: Totals) -> Line:
    """The loss by who can act on it."""
    losses = totals.lost_by_category
    dollars = _adding_up([loss.lost_usd or 0 for loss in losses.values()])
    line: Line = []
    for (category, loss), usd in zip(losses.items(), dollars, strict=True):
        amount = f"{usd} is" if loss.lost_usd else counted(loss.lost_tokens, "token is", "tokens are")
        amount = amount if len(losses) > 1 else "All of it is"
        style: Style = "warn" if category == "fixable" else ""
        is_guess = category != "unknown" and loss.suspected_tokens * 2 > loss.lost_tokens
        line += [Span(", "), Span(f"{amount} {'probably ' * is_guess}{CATEGORY_WORDS[category]}", style)]
    return line and [*line[1:], Span(".")]


def _adding_up(amounts: Sequence[float]) -> list[str]:
    """Dollars with as many decimals as their sum has, and rounded so that they make up that sum as it is shown."""
    total = figures.usd(sum(amounts))
    if total.startswith("<"):
        return [total] * len(amounts)
    digits = figures.decimals(sum(amounts))
    shown = figures.adding_up(
        [amount * 10**digits for amount in amounts], round(round(sum(amounts), digits) * 10**digits)
    )
    return [f"{'' if each else '<'}${(each or 1) / 10**digits:,.{digits}f}" for each in shown]


def _share(totals: Totals) -> str:
    measured = totals.cost_usd and totals.lost_usd and not (totals.without_usage or totals.without_cost)
    return f" ({figures.percent((totals.lost_usd or 0) / (totals.cost_usd or 1))})" if measured else ""
