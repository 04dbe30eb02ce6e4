"""A judged call as its report: the one place where causes and notes are put into words, and tokens into dollars."""

from collections.abc import Sequence
from functools import lru_cache

from msgspec.structs import replace

from replay.analysis.cache.rules import SHORTEST_LIFETIME_S, lifetime
from replay.analysis.cause import DetectedCause, Quoting
from replay.analysis.stages import JudgedCall
from replay.diagnosis.handoffs import as_part_of, handoff_of
from replay.diagnosis.notes import NOTES
from replay.diagnosis.pricing import Bill, bill_of
from replay.diagnosis.results import LOOKUP_LANE, CallReport, Cause
from replay.diagnosis.second_opinion import agrees
from replay.model.call import Logged
from replay.model.lookup import CacheLookup
from replay.providers.common.prices import PriceBook

_AS_CAPTURED = Quoting()


def report_of_call(judged: JudgedCall, of_lookup: Sequence[DetectedCause], prices: PriceBook | None) -> CallReport:
    """`of_lookup` are the causes of the look-up in the response cache that this call answered."""
    judgement, reply, usage, parent = judged.judgement, judged.reply, judged.reply.usage, judged.parent
    is_served = judgement.verdict != "error" or usage is not None
    bill = bill_of(judged, prices if is_served else None)
    causes = _causes(judged, of_lookup, bill) if judgement.causes or of_lookup else []
    started, before = judged.call.started, parent.call.started if parent else None
    gap = None if started is None or before is None else started - before
    # In two steps, since Python takes five times as long over a call with more than 15 keywords.
    counted = replace(
        _as_logged(judged.call, judged.turn),
        input_tokens=usage.input if usage else None,
        read_tokens=usage.read if usage else None,
        written_tokens=usage.write if usage else None,
        output_tokens=usage.output if usage else None,
        expected_tokens=judgement.expected_tokens if is_served else None,
        lost_tokens=judgement.lost_tokens if is_served else None,
        estimated=judgement.estimated,
        cost_usd=bill.cost,
        lost_usd=bill.waste(judgement.lost_tokens),
        gap_s=gap,
        lifetime_s=lifetime(parent) if parent and (gap or 0) > SHORTEST_LIFETIME_S else None,
        attempts=judged.call.attempts,
        rates=bill.list_prices,
    )
    return replace(
        counted,
        parent=parent.id if parent else None,
        relation=("continues" if judged.continues else "branches") if parent else None,
        lane=judged.lane,
        model=judged.model or reply.model,
        provider=judged.host,
        verdict=judgement.verdict,
        evidence=judgement.evidence,
        error=judged.failure or judged.call.outcome.error or None,
        provider_reason=reply.miss_reason or None,
        provider_agrees=agrees(reply.miss_reason, judgement.causes) if reply.miss_reason else None,
        causes=causes,
        notes=[NOTES[note] for note in judgement.notes] if judgement.notes else [],
    )


def _causes(judged: JudgedCall, of_lookup: Sequence[DetectedCause], bill: Bill) -> list[Cause]:
    own = judged.judgement.causes
    handoff = handoff_of(judged, own)
    causes = [as_part_of(handoff, worded(each, bill.saving(each))) for each in own]
    if of_lookup:
        causes += [worded(each, bill.cost if each.avoidable_tokens else None) for each in of_lookup]
    return causes


def report_of_lookup(lookup: CacheLookup, turn: int, causes: Sequence[DetectedCause]) -> CallReport:
    """For a hit of the response cache, or a miss that no recorded call answered."""
    return replace(
        _as_logged(lookup, turn),
        lane=LOOKUP_LANE,
        model=lookup.model,
        verdict="local" if lookup.result.hit else "cold",
        causes=[worded(cause, None) for cause in causes],
    )


def worded(cause: DetectedCause, avoidable_usd: float | None, quote: Quoting = _AS_CAPTURED) -> Cause:
    words = cause.facts.words(quote)
    described = Cause(
        code=cause.kind.code,
        category=cause.facts.category,
        path=quote.path(cause.location.path),
        summary=words.summary + (f" (and {cause.more_alike} more like it)" if cause.more_alike else ""),
        fix=words.fix,
        offset=cause.location.offset,
        text_line=cause.location.line,
        excerpt=cause.excerpt or words.excerpt,
        evidence=cause.evidence,
        role=cause.role,
        position=cause.position.share,
        place=cause.place,
        variant=cause.variant,
        program=cause.program,
        volatile_kind=cause.volatile_kind,
    )
    return replace(described, avoidable_tokens=cause.avoidable_tokens, avoidable_usd=avoidable_usd)


def _as_logged(logged: Logged, turn: int) -> CallReport:
    outcome, origin, agent = logged.outcome, logged.origin, logged.outcome.reported and logged.coding_agent
    return CallReport(
        id=f"{logged.session}:{turn}",
        session=logged.session,
        turn=turn,
        uid=logged.uid,
        source=logged.source,
        line=logged.line,
        agent=logged.envelope.agent,
        tenant=logged.envelope.tenant,
        started_unix_s=logged.started,
        latency_ms=outcome.latency_ms,
        limiter_wait_ms=outcome.waited_ms,
        worker=None if origin.process is None else _worker(origin.host, origin.process),
        release=origin.release or None,
        request_logged=not logged.lacks_request,
        coding_agent=agent.name if agent else None,
    )


@lru_cache(maxsize=1024)
def _worker(host: str, process: int) -> str:
    """One string for all its calls."""
    return f"{host}/{process}"
