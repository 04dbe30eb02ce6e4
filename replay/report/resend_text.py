"""What a resend is about to do, and what it spent."""

from collections.abc import Sequence

from replay.report import figures
from replay.report.lines import as_text
from replay.report.whatif_text import remedy_lines
from replay.rerun.fixes.remedies import Remedy
from replay.rerun.resend.budget import Budget
from replay.rerun.resend.planning import Request, ResendPlan
from replay.wording import counted, listed


def plan_text(
    plan: ResendPlan,
    requests: Sequence[Request],
    budget: Budget,
    key_env: str | None,
    undone: Sequence[Remedy],
    left: Sequence[Remedy],
) -> list[str]:
    urls = list(dict.fromkeys(request.url for request in requests))
    key = f"the key in ${key_env}" if key_env else "no key"
    lines = [f"Resending {counted(len(requests), 'call')} to {listed(urls)}, with {key}."]
    priced = [(each.rates.cost(each.expected), each.rates.cost(each.worst)) for each in requests if each.rates]
    if priced:
        expected, worst = map(sum, zip(*priced, strict=True))
        early = " That will stop it early." if expected > budget.max_usd else ""
        lines.append(
            f"estimated cost: {figures.usd(expected)}, or up to {figures.usd(worst)} if nothing is read from the "
            f"cache. The limit is --max-usd {budget.max_usd:g}.{early}"
        )
    if unpriced := [request.expected.input + request.expected.output for request in requests if not request.rates]:
        early = " That will stop it early." if sum(unpriced) > budget.max_tokens else ""
        lines.append(
            f"estimated cost: {sum(unpriced):,} tokens on {counted(len(unpriced), 'call')} with no known price. "
            f"The limit is --max-tokens {budget.max_tokens:,}.{early}"
        )
    lines.append(f"salt: {plan.salt} heads the tools and the system prompt, so that no earlier entry passes for a hit.")
    if calls := plan.lost_thinking:
        lines.append(f"thinking: dropped from {counted(calls, 'call')}, as the salt invalidates its blocks.")
    if calls := plan.spelled_out:
        lines.append(f"history: the server held it for {counted(calls, 'call')}, and it is now sent in full.")
    if plan.masked_values:
        lines.append(f"masked: {counted(plan.masked_values, 'secret')}, for which placeholders are sent.")
    if codes := plan.timed_causes:
        lines.append(f"timing: calls go one by one without their pauses, so {listed(codes)} will not recur.")
    return [*lines, *as_text(remedy_lines(undone, left, None)).splitlines()]


def spent_text(budget: Budget, sessions: Sequence[str]) -> str:
    amounts = [figures.usd(budget.spent_usd)] * bool(budget.spent_usd or not budget.spent_tokens)
    amounts += [f"{budget.spent_tokens:,} tokens"] * bool(budget.spent_tokens)
    return f"Recorded as {listed(sessions)}, with {listed(amounts)} counted against the limit."
