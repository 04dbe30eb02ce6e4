"""What a session would have cost with a fix or another lifetime."""

from collections.abc import Collection, Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from replay.analysis.simulation import Played, lifetimes_offered, simulate
from replay.analysis.stages import JudgedCall
from replay.diagnosis.diagnosed import DiagnosedLog
from replay.diagnosis.findings import known_sum
from replay.diagnosis.results import SCHEMA, CallReport
from replay.model.usage import Usage
from replay.rerun.fixes.remedies import REMEDIES, fixed, obstacle, remedies
from replay.rerun.whatif_results import Accuracy, CallForecast, Option, WhatIf
from replay.wording import counted, listed, no_price

TOLERANCE = 0.02


class _Bill(Struct):
    usages: dict[JudgedCall, Usage]
    costs: dict[JudgedCall, float | None]

    @property
    def usd(self) -> float | None:
        return known_sum(self.costs.values())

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
    """All of the case is played, since other sessions warm the cache, and only `calls` are billed."""
    chosen = diagnosed.sent(calls)
    forecast = _Forecast(diagnosed, chosen)
    before, modelled = forecast.bill({}), forecast.modelled()
    asked = codes is not None or ttl is not None
    after = forecast.changed(codes or (), ttl) if asked else modelled
    undone, not_undone = remedies(diagnosed, calls, (codes or ()) if asked else REMEDIES)
    options = []
    if not asked:
        bills = {"--fix": forecast.changed(REMEDIES, None)} if undone else {}
        bills |= {f"--ttl {each}": forecast.changed((), each) for each in _offered(chosen)}
        options = [
            Option(name, bill.usd, _saved(before, bill), bill.hit_rate, bill.unread) for name, bill in bills.items()
        ]
    measured = forecast.measured
    return WhatIf(
        SCHEMA,
        None if codes is None else sorted(codes),
        ttl,
        before.usd if measured else None,
        modelled.usd,
        after.usd,
        _saved(before, after) if asked else None,
        before.hit_rate if measured else None,
        modelled.hit_rate,
        after.hit_rate,
        before.unread if measured else None,
        modelled.unread,
        after.unread,
        after.input - before.input,
        forecast.accuracy(),
        undone,
        not_undone,
        options,
        [forecast.call(node, after) for node in forecast.billed],
        list(_notes(forecast, chosen, before, ttl)),
        diagnosed.warnings,
    )


class _Forecast:
    def __init__(self, diagnosed: DiagnosedLog, chosen: list[JudgedCall]) -> None:
        self._engine = diagnosed.engine
        self._nodes = diagnosed.sent()
        self._played = dict(zip(self._nodes, simulate(self._nodes), strict=True))
        served = [node for node in chosen if node.report.verdict != "error"]
        self.measured = any(node.usage for node in served)
        self.billed = [node for node in served if node.usage or not self.measured]

    def is_warm(self, node: JudgedCall) -> bool:
        read = (node.usage and node.usage.read) or 0
        return node.report.relation != "continues" and read > self._played[node].read * (1 + TOLERANCE)

    def modelled(self) -> _Bill:
        # Usage that adds up the server's own passes says nothing that the model could match.
        own = (node for node in self.billed if not self.is_warm(node) and not node.reply.summed)
        return self.bill({node: (node, _usage(node, self._played[node])) for node in own})

    def changed(self, codes: Collection[str], ttl: str | None) -> _Bill:
        sent = fixed(self._nodes, codes) if codes else self._nodes
        versions = dict(zip(self._nodes, zip(sent, simulate(self._nodes, sent, ttl), strict=True), strict=True))
        changes = {}
        for node in self.billed:
            version, played = versions[node]
            cause = node.report.main_cause
            mended = cause is not None and (
                (cause.code in codes and not obstacle(node, cause)) or (cause.code == "expired" and ttl is not None)
            )
            changes[node] = (version, _corrected(node, self._played[node], played, mended=mended))
        return self.bill(changes)

    def bill(self, changes: dict[JudgedCall, tuple[JudgedCall, Usage]]) -> _Bill:
        """As recorded, apart from these calls."""
        bill = _Bill({}, {})
        for node in self.billed:
            version, usage = changes.get(node) or (node, node.usage or _usage(node, self._played[node]))
            rates = self._engine.rates(version, usage.input)
            cost = None
            if rates and self._engine.rates(node, usage.input):
                passes = (
                    rates.cost(node.reply.billed) - rates.cost(node.usage) if node.reply.billed and node.usage else 0
                )
                cost = rates.cost(usage) + passes
            bill.usages[node], bill.costs[node] = usage, cost
        return bill

    def accuracy(self) -> Accuracy:
        pairs = [
            (node.usage.read or 0, self._played[node].read)
            for node in self.billed
            if node.usage and node.report.relation == "continues"
        ]
        close = sum(abs(modelled - real) <= real * TOLERANCE for real, modelled in pairs)
        return Accuracy(len(pairs), close, sum(real for real, _ in pairs), sum(modelled for _, modelled in pairs))

    def call(self, node: JudgedCall, bill: _Bill) -> CallForecast:
        report, usage = node.report, bill.usages[node]
        return CallForecast(
            report.id,
            report.relation,
            report.input_tokens,
            report.read_tokens,
            self._played[node].read,
            self.is_warm(node),
            usage.input,
            usage.read,
            usage.write,
            report.cost_usd,
            bill.costs[node],
        )


def _usage(node: JudgedCall, played: Played) -> Usage:
    return played.usage(node.reply.usage.output if node.reply.usage else 0)


def _corrected(node: JudgedCall, before: Played, after: Played, *, mended: bool) -> Usage:
    """The recorded usage, moved by what the change does in the model, so that the model's errors are no saving."""
    usage = node.usage
    if usage is None:
        return _usage(node, after)
    if before == after:
        return usage
    real, tokens = usage.read or 0, usage.input + after.input - before.input
    if real >= before.read:
        read = max(real, after.read) if after.read >= before.read else after.read
    elif mended:
        read = after.read
    elif node.report.verdict in ("miss", "uncached"):
        read = min(real, after.read)
    else:
        read = max(after.read - (before.read - real), 0)
    read = min(read, tokens)
    if not node.breakpoints:
        return replace(usage, input=tokens, read=read)
    cached = real + (usage.write or 0) + after.cached - before.cached if before.cached else after.cached
    write = max(min(cached, tokens) - read, 0)
    long = write if after.long and after.long == after.cached else min(max(after.long - read, 0), write)
    return replace(usage, input=tokens, read=read, write=write, write_long=long)


def _saved(before: _Bill, after: _Bill) -> float | None:
    return None if before.usd is None or after.usd is None else round(before.usd - after.usd, 9)


def _offered(nodes: Iterable[JudgedCall]) -> list[str]:
    return list(dict.fromkeys(ttl for node in nodes for ttl in lifetimes_offered(node)))


def _notes(forecast: _Forecast, chosen: list[JudgedCall], bill: _Bill, ttl: str | None) -> Iterable[str]:
    if ttl and (others := sum(ttl not in lifetimes_offered(node) for node in chosen)):
        choice = f" Here the choice is {listed(offered)}." if (offered := _offered(chosen)) else ""
        yield f"{counted(others, 'call')} cannot ask for a lifetime of {ttl}, so --ttl leaves them as they are.{choice}"
    if ttl and any(node.call.started is None for node in chosen):
        yield "Some calls have no time, so nothing expires between them."
    if warm := sum(map(forecast.is_warm, forecast.billed)):
        yield (
            f"{counted(warm, 'call')} read more than the log accounts for, as from entries that were warm before it "
            "began. Those reads are taken as recorded."
        )
    if not forecast.measured and forecast.billed:
        yield "No call reports cached tokens, so both bills are the model's, with token counts estimated where missing."
    if left_out := len(chosen) - len(forecast.billed):
        yield f"The bills leave out {counted(left_out, 'call')} that failed or reported no cached tokens."
    if unpriced := sorted({node.report.model or "this model" for node, usd in bill.costs.items() if usd is None}):
        yield no_price(unpriced)
