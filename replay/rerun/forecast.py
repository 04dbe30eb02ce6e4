"""Plays one part of a log with some changes, and bills its calls. What it gives adds up over the parts."""

from collections import Counter
from collections.abc import Collection, Sequence

from msgspec import Struct
from msgspec.structs import replace

from replay.analysis.cache.rules import lifetimes_offered
from replay.analysis.stages import JudgedCall
from replay.causes.expired import EXPIRED
from replay.diagnosis.diagnosed import DiagnosedLog
from replay.diagnosis.pricing import bill_of, rates_of
from replay.diagnosis.results import CallReport
from replay.diagnosis.totals import known_sum
from replay.model.usage import Usage
from replay.rerun.fixes.remedies import Prospects, fixed, obstacle, prospects_of
from replay.rerun.simulation import Played, simulate
from replay.rerun.whatif_results import Accuracy, CallForecast

TOLERANCE = 0.02
_PROMPT_BYTES_KEPT = 200 * 2**20  # A part of a large log and its rewritten versions. They share most of that.


class Alternative(Struct, frozen=True):
    """The codes to undo, and the lifetime to ask for."""

    codes: frozenset[str] = frozenset()
    ttl: str | None = None


class Question(Struct, frozen=True, kw_only=True):
    alternatives: list[Alternative]
    is_measured: bool
    """Some call reports cached tokens. Those that do not are then left out."""
    is_asked: bool = False
    """The user named the one alternative. Otherwise a part that has no use for one skips it."""


class Sums(Struct, frozen=True):
    """Of one bill."""

    known_usd: float | None
    has_price: bool
    input: int
    unread: int

    @classmethod
    def of_parts(cls, parts: Sequence["Sums"]) -> "Sums":
        usd, has_price = known_sum(each.known_usd for each in parts), any(each.has_price for each in parts)
        return cls(usd, has_price, sum(each.input for each in parts), sum(each.unread for each in parts))

    @property
    def usd(self) -> float | None:
        return self.known_usd if self.has_price else None

    @property
    def hit_rate(self) -> float | None:
        return 1 - self.unread / self.input if self.input else None


class Bills(Struct, frozen=True):
    recorded: Sums
    changed: dict[Alternative, Sums]
    """Without the alternatives that were skipped."""


class Forecast(Struct, frozen=True, kw_only=True):
    bills: Bills
    modelled: Sums
    accuracy: Accuracy
    calls: list[CallForecast]
    prospects: Prospects
    lifetimes: Counter[tuple[str, ...]]
    """How many calls have each choice of lifetimes."""
    left_out: int
    unpriced_models: set[str]


def bills_of(question: Question, diagnosed: DiagnosedLog, calls: list[CallReport]) -> Bills:
    """All of the part is played, since other sessions warm the cache, and only `calls` are billed."""
    chosen = diagnosed.sent(calls)
    player = _Player(diagnosed, chosen, measured=question.is_measured)
    changed = {each: player.changed(each.codes, each.ttl).sums() for each in _of_use(question, chosen)}
    return Bills(player.bill({}).sums(), changed)


def forecast_of(question: Question, diagnosed: DiagnosedLog, calls: list[CallReport]) -> Forecast:
    """As `bills_of`, with what it takes to judge the model."""
    chosen = diagnosed.sent(calls)
    player = _Player(diagnosed, chosen, measured=question.is_measured)
    recorded = player.bill({})
    shown = modelled = player.modelled()
    changed = {}
    for each in _of_use(question, chosen):
        changed[each] = (bill := player.changed(each.codes, each.ttl)).sums()
        shown = bill if question.is_asked else modelled
    return Forecast(
        bills=Bills(recorded.sums(), changed),
        modelled=modelled.sums(),
        accuracy=player.accuracy(),
        calls=[player.call(judged, shown) for judged in player.billed],
        prospects=prospects_of(diagnosed, calls),
        lifetimes=Counter(tuple(lifetimes_offered(judged)) for judged in chosen),
        left_out=player.left_out,
        unpriced_models={judged.model or judged.reply.model or "this model" for judged in recorded.unpriced},
    )


def _of_use(question: Question, chosen: list[JudgedCall]) -> list[Alternative]:
    offered = {ttl for judged in chosen for ttl in lifetimes_offered(judged)}
    causes = (cause for judged in chosen if not judged.call.lacks_request for cause in judged.judgement.causes)
    found = {cause.kind.code for cause in causes if cause.kind.remedy}
    return [each for each in question.alternatives if question.is_asked or each.ttl in offered or each.codes & found]


class _Bill(Struct):
    usages: dict[JudgedCall, Usage]
    costs: dict[JudgedCall, float | None]
    unpriced: list[JudgedCall]
    """No change to these can be priced, so they cost what the provider said, if it did."""
    rest_usd: float | None
    """For the calls that are not played, since they failed or report no cached tokens."""

    def sums(self) -> Sums:
        tokens, read = (
            sum(getattr(usage, field) or 0 for usage in self.usages.values()) for field in ("input", "read")
        )
        return Sums(
            known_sum((*self.costs.values(), self.rest_usd)),
            len(self.unpriced) < len(self.costs),
            tokens,
            tokens - read,
        )


class _Player:
    def __init__(self, diagnosed: DiagnosedLog, chosen: list[JudgedCall], *, measured: bool) -> None:
        self._prices = diagnosed.diagnoser.prices
        self._reports = diagnosed.reports
        self._sent = diagnosed.sent()
        for judged in self._sent[:1]:
            judged.prompts.room = _PROMPT_BYTES_KEPT
        self._played = dict(zip(self._sent, simulate(self._sent), strict=True))
        served = [judged for judged in chosen if judged.judgement.verdict != "error"]
        self.billed = [judged for judged in served if judged.usage or not measured]
        self._bills = {judged: bill_of(judged, self._prices) for judged in self.billed}
        rest = [self._reports[judged.id].cost_usd for judged in chosen if judged not in self._bills]
        self._rest_usd, self.left_out = known_sum(rest), rest.count(None)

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
