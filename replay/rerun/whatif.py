"""What a target would have cost with a fix or another lifetime."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial

from msgspec.structs import astuple

from replay.causes.catalog import KINDS, kind_of
from replay.causes.expired import EXPIRED
from replay.causes.write_wasted import WRITE_WASTED
from replay.diagnosis.diagnosed import DiagnosedLog
from replay.diagnosis.notes import without_request
from replay.diagnosis.results import SCHEMA, CallReport, Finding
from replay.diagnosis.totals import known_sum
from replay.errors import ReplayError
from replay.model.blocks import TTL_SECONDS
from replay.rerun.fixes.remedies import remedies_from
from replay.rerun.forecast import Alternative, Bills, Forecast, Question, Sums, bills_of, forecast_of
from replay.rerun.whatif_results import Accuracy, Option, WhatIf
from replay.wording import counted, listed, no_price

# Each fix that a report prices plays the whole log again. So it takes only a few, of findings with this share or more.
_FIXES_PRICED, _WORTH_PRICING = 4, 0.02
_FIX_ALL = {"--fix": Alternative(frozenset(KINDS))}
_LIFETIMES = {f"--ttl {ttl}": Alternative(ttl=ttl) for ttl in TTL_SECONDS}


def what_if(
    diagnosed: DiagnosedLog, calls: Sequence[CallReport], codes: Collection[str] | None = None, ttl: str | None = None
) -> WhatIf:
    sent = [call for call in calls if not call.is_lookup]
    fixable = [call for call in calls if call.request_logged]
    if codes is not None and sent and not fixable:
        lacks = without_request(diagnosed.result(sent[0].id).logged)
        raise ReplayError(f"--fix rewrites requests, and {lacks}.", "--ttl works without them.")
    own, is_asked = Alternative(frozenset(codes or ()), ttl), codes is not None or ttl is not None
    named = {} if is_asked else _FIX_ALL | _LIFETIMES
    question = Question(alternatives=list(named.values()) or [own], is_measured=_is_measured(sent), is_asked=is_asked)
    parts = diagnosed.in_parts(calls, partial(forecast_of, question))
    bills, modelled = [part.bills for part in parts], Sums.of_parts([part.modelled for part in parts])
    before = Sums.of_parts([each.recorded for each in bills])
    after = _sums(own, bills) if is_asked else modelled
    prospects = {key: prospect for part in parts for key, prospect in part.prospects.items()}
    undone, not_undone = remedies_from(prospects, fixable, diagnosed.reports, own.codes if is_asked else KINDS)
    forecasts = {call.id: call for part in parts for call in part.calls}
    return WhatIf(
        schema=SCHEMA,
        fix=None if codes is None else sorted(codes),
        ttl=ttl,
        actual_usd=known_sum(call.cost_usd for call in sent),
        modelled_usd=modelled.usd,
        whatif_usd=after.usd,
        saved_usd=_saved(before, after) if is_asked else None,
        actual_hit_rate=before.hit_rate if question.is_measured else None,
        modelled_hit_rate=modelled.hit_rate,
        whatif_hit_rate=after.hit_rate,
        actual_unread_tokens=before.unread if question.is_measured else None,
        modelled_unread_tokens=modelled.unread,
        whatif_unread_tokens=after.unread,
        added_tokens=after.input - before.input,
        accuracy=Accuracy(*map(sum, zip(*(astuple(part.accuracy) for part in parts), strict=True))),
        undone=undone,
        not_undone=not_undone,
        options=[each for each in _options(named, bills) if undone or each.option not in _FIX_ALL],
        calls=[forecasts[call.id] for call in calls if call.id in forecasts],
        notes=list(_notes(parts, sent, question, ttl)),
        warnings=diagnosed.warnings,
    )


def savings(diagnosed: DiagnosedLog, calls: Sequence[CallReport], findings: Sequence[Finding]) -> list[Option]:
    """Of the fixes for the costliest findings, each alone and all together, and of any lifetime that helps."""
    if any(call not in diagnosed.results for call in diagnosed.bundled):
        return []
    tokens = [finding.lost_tokens + finding.avoidable_tokens for finding in findings]
    least = sum(tokens) * _WORTH_PRICING
    costly = dict.fromkeys(finding.code for finding, own in zip(findings, tokens, strict=True) if own > least)
    codes = [code for code in costly if kind_of(code).remedy] if any(call.request_logged for call in calls) else []
    named = {f"--fix {code}": Alternative(frozenset([code])) for code in codes[:_FIXES_PRICED]}
    named |= _FIX_ALL if len(codes) > 1 else {}
    named |= _LIFETIMES if costly.keys() & {EXPIRED.code, WRITE_WASTED.code} else {}
    if not named:
        return []
    question = Question(alternatives=list(named.values()), is_measured=_is_measured(calls))
    bills = diagnosed.in_parts(calls, partial(bills_of, question))
    return [each for each in _options(named, bills) if each.option not in _LIFETIMES or (each.saved_usd or 0) > 0]


def _is_measured(calls: Iterable[CallReport]) -> bool:
    return any(call.read_tokens is not None and call.verdict != "error" for call in calls)


def _sums(alternative: Alternative, bills: Sequence[Bills]) -> Sums:
    return Sums.of_parts([each.changed.get(alternative, each.recorded) for each in bills])


def _options(named: dict[str, Alternative], bills: Sequence[Bills]) -> Iterator[Option]:
    """Without those that no part had a use for."""
    before = Sums.of_parts([each.recorded for each in bills])
    for name, alternative in named.items():
        if any(alternative in each.changed for each in bills):
            after = _sums(alternative, bills)
            yield Option(name, after.usd, _saved(before, after), after.hit_rate, after.unread)


def _saved(before: Sums, after: Sums) -> float | None:
    return None if before.usd is None or after.usd is None else round(before.usd - after.usd, 9)


def _notes(parts: Sequence[Forecast], sent: list[CallReport], question: Question, ttl: str | None) -> Iterator[str]:
    lifetimes = sum((part.lifetimes for part in parts), Counter[tuple[str, ...]]())
    if ttl and (others := sum(count for choice, count in lifetimes.items() if ttl not in choice)):
        offered = list(dict.fromkeys(each for choice in lifetimes for each in choice))
        choice = f" Here the choice is {listed(offered)}." if offered else ""
        yield f"{counted(others, 'call')} cannot ask for a lifetime of {ttl}, so --ttl leaves them as they are.{choice}"
    if any(call.coding_agent for call in sent):
        yield "Dollars are list prices, whatever plan you are on. A transcript allows only --ttl, and no --fix."
    if ttl and any(call.started_unix_s is None for call in sent):
        yield "Some calls have no time, so nothing expires between them."
    if warm := sum(call.warm for part in parts for call in part.calls):
        yield (
            f"{counted(warm, 'call')} read more than the log accounts for, as from entries that were warm before it "
            "began. Those reads are taken as recorded."
        )
    if not question.is_measured and any(part.calls for part in parts):
        yield "No call reports cached tokens, so both bills are the model's, with token counts estimated where missing."
    if left_out := sum(part.left_out for part in parts):
        yield f"The bills leave out {counted(left_out, 'call')} that failed or reported no cached tokens."
    if unpriced := sorted({model for part in parts for model in part.unpriced_models}):
        yield no_price(unpriced)
