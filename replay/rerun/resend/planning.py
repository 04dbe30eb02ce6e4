"""Plans a resend: which requests go where, and what they should cost. Nothing is sent here."""

import os
from collections.abc import Collection, Sequence

import httpx2
from msgspec import Struct
from msgspec.structs import replace

from replay.analysis.cache.entries import BYTES_PER_TOKEN, placed_anew
from replay.analysis.cache.rules import LONG_LIFETIME_S, lifetime
from replay.analysis.parsing import host_of
from replay.analysis.stages import JudgedCall
from replay.causes.catalog import kind_of
from replay.diagnosis.diagnosed import DiagnosedLog
from replay.diagnosis.pricing import rates_of
from replay.diagnosis.results import CallReport
from replay.errors import ReplayError
from replay.masking.masker import Masker
from replay.model.charge import Charge
from replay.model.dialect import Reply
from replay.model.rates import Rates
from replay.model.usage import Usage
from replay.record.naming import Names
from replay.rerun.fixes.drafts import started_at
from replay.rerun.fixes.remedies import fixed
from replay.rerun.resend.destination import url_for
from replay.rerun.resend.outgoing import Outgoing
from replay.rerun.simulation import Played, simulate

_SALT_TOKENS = 100


class Request(Struct, frozen=True, kw_only=True):
    judged: JudgedCall
    """The call as it will be sent. Its reply and its judgement are the original's."""
    names: Names
    expected: Usage
    worst: Usage
    """With nothing read, all written, and the output limit reached."""
    url: str = ""
    rates: Rates | None = None


class ResendPlan(Struct, frozen=True, kw_only=True):
    salt: str
    requests: list[Request]
    masked_values: int
    lost_thinking: int
    spelled_out: int
    timed_causes: list[str]


def calls_to_send(diagnosed: DiagnosedLog, calls: Sequence[CallReport], *, one_turn: bool) -> list[CallReport]:
    """A single turn is sent after its parent, which fills the cache for it."""
    parents = [diagnosed.result(call.parent).report for call in calls if one_turn and call.parent]
    return [*parents, *calls]


def plan_resend(
    diagnosed: DiagnosedLog, calls: Sequence[CallReport], codes: Collection[str] | None, masker: Masker
) -> ResendPlan:
    recorded, sent = diagnosed.sent(calls), diagnosed.sent()
    if not recorded:
        raise ReplayError("there is no call to a provider here: the response cache served all of it")
    versions = dict(zip(sent, fixed(sent, codes) if codes else sent, strict=True))
    # The random part comes early, for caches that match token by token. A tool's name must start with a letter.
    salt = f"r{os.urandom(5).hex()}_resend"
    outgoing, requests = Outgoing(masker, salt), []
    forecasts = simulate(recorded, _untimed([versions[judged] for judged in recorded]))
    for judged, played in zip(recorded, forecasts, strict=True):
        draft, output = outgoing.prepare(versions[judged])
        envelope = judged.call.envelope
        names = Names(judged.call.session, envelope.agent, envelope.tenant).set_apart(f"resend-{salt[1:7]}")
        worst = _worst(versions[judged], played, output)
        requests.append(Request(judged=draft.finished(), names=names, expected=played.usage(output), worst=worst))
    timed = {cause.code for call in calls for cause in call.causes if kind_of(cause.code).is_timed}
    return ResendPlan(
        salt=salt,
        requests=requests,
        masked_values=masker.masked.total(),
        lost_thinking=outgoing.changes["thinking"],
        spelled_out=outgoing.changes["history"],
        timed_causes=sorted(timed),
    )


def addressed(plan: ResendPlan, diagnosed: DiagnosedLog, destination: httpx2.URL) -> list[Request]:
    """The requests with their URLs, and the prices there. The model that answered before may not be the one asked."""
    requests = []
    for request in plan.requests:
        url, tokens, prices = url_for(destination, request.judged), request.worst.input, diagnosed.diagnoser.prices
        reply = request.judged.reply
        tier = "" if reply.service_tier == "batch" else reply.service_tier  # A resend is never part of a batch.
        unanswered = Reply(service_tier=tier, charge=Charge(region=reply.charge.region))
        there = replace(started_at(request.judged, None), host=host_of(url), reply=unanswered)
        as_before = replace(request.judged, reply=replace(unanswered, model=reply.model))
        rates = rates_of(there, tokens, prices) or rates_of(as_before, tokens, prices)
        requests.append(replace(request, url=url, rates=rates))
    return requests


def _worst(judged: JudgedCall, played: Played, output: int) -> Usage:
    # A log's own count is not trusted to be high enough.
    tokens = max(played.input, round(judged.prompt.offsets[-1] / BYTES_PER_TOKEN)) + _SALT_TOKENS
    lifetimes = (lifetime(judged, marker.end) or 0 for marker in judged.markers)
    long = tokens if max(lifetimes, default=0) >= LONG_LIFETIME_S else 0
    return Usage(input=tokens, read=0, write=tokens, output=output, write_long=long)


def _untimed(sent: list[JudgedCall]) -> list[JudgedCall]:
    """The calls with no times, and no parent that is not sent: a resend keeps neither pauses nor overlaps."""
    versions: dict[JudgedCall, JudgedCall] = {}
    for judged in sent:
        parent = judged.parent and versions.get(judged.parent)
        link = parent and judged.link and replace(judged.link, parent=parent)
        versions[judged] = placed_anew(replace(started_at(judged, None), link=link))
    return list(versions.values())
