"""What a session would have cost with a fix or another lifetime."""

from collections.abc import Collection, Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from replay.analysis.cache.rules import lifetimes_offered
from replay.analysis.stages import JudgedCall
from replay.causes.catalog import KINDS
from replay.causes.expired import EXPIRED
from replay.causes.write_wasted import WRITE_WASTED
from replay.diagnosis.diagnosed import DiagnosedLog
from replay.diagnosis.notes import without_request
from replay.diagnosis.pricing import bill_of, rates_of
from replay.diagnosis.results import SCHEMA, CallReport, Finding
from replay.diagnosis.totals import known_sum
from replay.errors import ReplayError
from replay.model.usage import Usage
from replay.rerun.fixes.remedies import fixed, obstacle, remedies
from replay.rerun.simulation import Played, simulate
from replay.rerun.whatif_results import Accuracy, CallForecast, Option, WhatIf
from replay.wording import counted, listed, no_price

TOLERANCE = 0.02
# Each fix that a report prices plays the whole log again. So it takes only a few, of findings with this share or more.
_FIXES_PRICED, _WORTH_PRICING = 4, 0.02


class _Bill(Struct):
    usages: dict[JudgedCall, Usage]
    costs: dict[JudgedCall, float | None]
    unpriced: list[JudgedCall]
    """No change to these can be priced, so they cost what the provider said, if it did."""
    rest_usd: float | None
    """For the calls that are not played, since they failed or report no cached tokens."""

    @property
    def usd(self) -> float | None:
        return None if len(self.unpriced) == len(self.costs) else known_sum((*self.costs.values(), self.rest_usd))

    @property
    def input(self) -> int:
        return sum(usage.input for usage in self.usages.values())

    @property
    def unread(self) -> int:
        return self.input - sum(usage.read or 0 for usage in self.usages.values())

    @property
    def hit_rate(self) -> float | None:
        return 1 - self.unread / self.input if self.input else None


def what_if(
    diagnosed: DiagnosedLog, calls: Sequence[CallReport], codes: Collection[str] | None = None, ttl: str | None = None
) -> WhatIf:
    """All of the log is played, since other sessions warm the cache, and only `calls` are billed."""
    chosen = diagnosed.sent(calls)
    fixable = [call for call in calls if call.request_logged]
    if codes is not None and chosen and not fixable:
        raise ReplayError(
            f"--fix rewrites requests, and {without_request(chosen[0].call)}.", "--ttl works without them."
        )
    forecast = _Forecast(diagnosed, chosen)
    before, modelled = forecast.bill({}), forecast.modelled()
    asked = codes is not None or ttl is not None
    after = forecast.changed(codes or (), ttl) if asked else modelled
    undone, not_undone = remedies(diagnosed, fixable, (codes or ()) if asked else KINDS)
    options = []
    if not asked:
        bills = {"--fix": forecast.changed(KINDS, None)} if undone else {}
        bills |= {f"--ttl {each}": forecast.changed((), each) for each in _offered(chosen)}
        options = [_option(name, before, bill) for name, bill in bills.items()]
    measured = forecast.measured
    return WhatIf(
        schema=SCHEMA,
        fix=None if codes is None else sorted(codes),
        ttl=ttl,
        actual_usd=forecast.spent_usd,
        modelled_usd=modelled.usd,
        whatif_usd=after.usd,
        saved_usd=_saved(before, after) if asked else None,
        actual_hit_rate=before.hit_rate if measured else None,
        modelled_hit_rate=modelled.hit_rate,
        whatif_hit_rate=after.hit_rate,
        actual_unread_tokens=before.unread if measured else None,
        modelled_unread_tokens=modelled.unread,
        whatif_unread_tokens=after.unread,
        added_tokens=after.input - before.input,
        accuracy=forecast.accuracy(),
        undone=undone,
        not_undone=not_undone,
        options=options,
        calls=[forecast.call(judged, after) for judged in forecast.billed],
        notes=list(_notes(forecast, chosen, before, ttl)),
        warnings=diagnosed.warnings,
    )


def savings(diagnosed: DiagnosedLog, calls: Sequence[CallReport], findings: Sequence[Finding]) -> list[Option]:
    """What `whatif` says of the fixes for the costliest findings, each alone and all together. Only those that help."""
    tokens = [finding.lost_tokens + finding.avoidable_tokens for finding in findings]
    least = sum(tokens) * _WORTH_PRICING
    costly = [finding for finding, own in zip(findings, tokens, strict=True) if own > least]
    if not costly or not all(call.id in diagnosed.results for call in diagnosed.reports.values()):
        return []
    chosen, fixable = diagnosed.sent(calls), [call for call in calls if call.request_logged]
    undone = {each.code for each in remedies(diagnosed, fixable, {each.code for each in costly})[0]}
    codes = [code for code in dict.fromkeys(finding.code for finding in costly) if code in undone]
    changes: dict[str, tuple[Collection[str], str | None]] = {
        f"--fix {code}": ([code], None) for code in codes[:_FIXES_PRICED]
    }
    changes |= {"--fix": (KINDS, None)} if len(codes) > 1 else {}
    if any(finding.code in (EXPIRED.code, WRITE_WASTED.code) for finding in costly):
        changes |= {f"--ttl {each}": ((), each) for each in _offered(chosen)}
    if not changes:
        return []
    forecast = _Forecast(diagnosed, chosen)
    before = forecast.bill({})
    options = (_option(name, before, forecast.changed(*change)) for name, change in changes.items())
    return [
        each
        for each in options
        if (each.unread_tokens < before.unread if each.saved_usd is None else each.saved_usd > 0)
    ]


def _option(name: str, before: _Bill, after: _Bill) -> Option:
    return Option(name, after.usd, _saved(before, after), after.hit_rate, after.unread)


class _Forecast:
    def __init__(self, diagnosed: DiagnosedLog, chosen: list[JudgedCall]) -> None:
        self._prices = diagnosed.diagnoser.prices
        self._reports = diagnosed.reports
        self._sent = diagnosed.sent()
        self._played = dict(zip(self._sent, simulate(self._sent), strict=True))
        served = [judged for judged in chosen if judged.judgement.verdict != "error"]
        self.measured = any(judged.usage for judged in served)
        self.billed = [judged for judged in served if judged.usage or not self.measured]
        self._bills = {judged: bill_of(judged, self._prices) for judged in self.billed}
        spent = {judged: self._reports[judged.id].cost_usd for judged in chosen}
        rest = [usd for judged, usd in spent.items() if judged not in self._bills]
        self.spent_usd, self._rest_usd = known_sum(spent.values()), known_sum(rest)
        self.left_out = rest.count(None)

    def is_warm(self, judged: JudgedCall) -> bool:
        return not judged.continues and judged.read_tokens > self._played[judged].read * (1 + TOLERANCE)

    def modelled(self) -> _Bill:
        # Usage that adds up the server's own passes says nothing that the model could match.
        own = (judged for judged in self.billed if not self.is_warm(judged) and not judged.reply.summed)
        return self.bill({judged: (judged, _usage(judged, self._played[judged])) for judged in own})

    def changed(self, codes: Collection[str], ttl: str | None) -> _Bill:
        whole = [judged for judged in self._sent if not judged.call.lacks_request] if codes else []
        rewritten = dict(zip(whole, fixed(whole, codes), strict=True))
        sent = [rewritten.get(judged, judged) for judged in self._sent]
        versions = dict(zip(self._sent, zip(sent, simulate(self._sent, sent, ttl), strict=True), strict=True))
        changes = {}
        for judged in self.billed:
            version, played = versions[judged]
            cause = judged.judgement.main_cause
            mended = cause is not None and (
                (cause.kind.code in codes and not (cause.facts.obstacle or obstacle(judged, cause.kind)))
                or (cause.kind is EXPIRED and ttl is not None)
            )
            # A suspect is no part of the model, so there only a changed request can show that it was undone.
            mended &= played != self._played[judged] or version.call.request != judged.call.request
            changes[judged] = (version, _corrected(judged, self._played[judged], played, mended=mended))
        return self.bill(changes)

    def bill(self, changes: dict[JudgedCall, tuple[JudgedCall, Usage]]) -> _Bill:
        """As recorded, apart from these calls."""
        bill = _Bill({}, {}, [], self._rest_usd)
        for judged in self.billed:
            recorded = judged.usage or _usage(judged, self._played[judged])
            version, usage = changes.get(judged) or (judged, recorded)
            cost = self._cost(judged, recorded, version, usage)
            if cost is None:
                bill.unpriced.append(judged)
            bill.usages[judged], bill.costs[judged] = usage, self._bills[judged].cost if cost is None else cost
        return bill

    def _cost(self, judged: JudgedCall, recorded: Usage, version: JudgedCall, usage: Usage) -> float | None:
        """The recorded cost, moved by what the change does to the prompt. Further passes and fees stay as they were."""
        bill = self._bills[judged]
        before, after = rates_of(judged, recorded.input, self._prices), rates_of(version, usage.input, self._prices)
        if bill.rates is None or before is None or after is None or after.read is None:
            return None
        if bill.cost is None:
            return None if judged.usage else after.cost(usage)
        if version.model == judged.model and usage == recorded:
            return bill.cost
        paid = bill.paid if judged.usage else recorded
        if version.model != judged.model:
            return after.cost(paid if usage == recorded else usage) + max(bill.cost - before.cost(paid), 0)
        share = bill.rates.input / before.input if before.input else 1
        return max(bill.cost + share * (after.cost(usage) - before.cost(paid)), 0)

    def accuracy(self) -> Accuracy:
        pairs = [
            (judged.usage.read or 0, self._played[judged].read)
            for judged in self.billed
            if judged.usage and judged.continues
        ]
        close = sum(abs(modelled - real) <= real * TOLERANCE for real, modelled in pairs)
        return Accuracy(len(pairs), close, sum(real for real, _ in pairs), sum(modelled for _, modelled in pairs))

    def call(self, judged: JudgedCall, bill: _Bill) -> CallForecast:
        report, usage = self._reports[judged.id], bill.usages[judged]
        return CallForecast(
            id=report.id,
            relation=report.relation,
            input_tokens=report.input_tokens,
            read_tokens=report.read_tokens,
            modelled_read_tokens=self._played[judged].read,
            warm=self.is_warm(judged),
            whatif_input_tokens=usage.input,
            whatif_read_tokens=usage.read,
            whatif_written_tokens=usage.write,
            actual_usd=report.cost_usd,
            whatif_usd=bill.costs[judged],
        )


def _usage(judged: JudgedCall, played: Played) -> Usage:
    return played.usage(judged.reply.usage.output if judged.reply.usage else 0)


def _corrected(judged: JudgedCall, before: Played, after: Played, *, mended: bool) -> Usage:
    """The recorded usage, moved by what the change does in the model, so that the model's errors are no saving."""
    usage = judged.usage
    if usage is None:
        return _usage(judged, after)
    if before == after and not mended:
        return usage
    real, tokens = usage.read or 0, usage.input + after.input - before.input
    if real >= before.read:
        read = max(real, after.read) if after.read >= before.read else after.read
    elif mended:
        read = after.read
    elif judged.judgement.verdict in ("miss", "uncached"):
        read = min(real, after.read)
    else:
        read = max(after.read - (before.read - real), 0)
    read = min(read, tokens)
    if not judged.breakpoints:
        return replace(usage, input=tokens, read=read)
    cached = real + (usage.write or 0) + after.cached - before.cached if before.cached else after.cached
    write = max(min(cached, tokens) - read, 0)
    long = write if after.long and after.long == after.cached else min(max(after.long - read, 0), write)
    return replace(usage, input=tokens, read=read, write=write, write_long=long)


def _saved(before: _Bill, after: _Bill) -> float | None:
    return None if before.usd is None or after.usd is None else round(before.usd - after.usd, 9)


def _offered(calls: Iterable[JudgedCall]) -> list[str]:
    return list(dict.fromkeys(ttl for judged in calls for ttl in lifetimes_offered(judged)))


def _notes(forecast: _Forecast, chosen: list[JudgedCall], bill: _Bill, ttl: str | None) -> Iterable[str]:
    if ttl and (others := sum(ttl not in lifetimes_offered(judged) for judged in chosen)):
        choice = f" Here the choice is {listed(offered)}." if (offered := _offered(chosen)) else ""
        yield f"{counted(others, 'call')} cannot ask for a lifetime of {ttl}, so --ttl leaves them as they are.{choice}"
    if any(judged.call.coding_agent for judged in chosen):
        yield "Dollars are list prices, whatever plan you are on. A transcript allows only --ttl, and no --fix."
    if ttl and any(judged.call.started is None for judged in chosen):
        yield "Some calls have no time, so nothing expires between them."
    if warm := sum(map(forecast.is_warm, forecast.billed)):
        yield (
            f"{counted(warm, 'call')} read more than the log accounts for, as from entries that were warm before it "
            "began. Those reads are taken as recorded."
        )
    if not forecast.measured and forecast.billed:
        yield "No call reports cached tokens, so both bills are the model's, with token counts estimated where missing."
    if left_out := forecast.left_out:
        yield f"The bills leave out {counted(left_out, 'call')} that failed or reported no cached tokens."
    if unpriced := sorted({judged.model or judged.reply.model or "this model" for judged in bill.unpriced}):
        yield no_price(unpriced)
