"""Plans a resend: which requests go where, and what they should cost. Nothing is sent here."""

import os
from collections.abc import Collection, Sequence
from copy import copy

import httpx2
from msgspec import Struct
from msgspec.structs import replace

from replay.analysis import cache_model
from replay.analysis.simulation import Played, simulate
from replay.analysis.stages import JudgedCall, host_of
from replay.diagnosis.diagnosed import DiagnosedLog
from replay.diagnosis.results import CallReport
from replay.errors import ReplayError
from replay.masking.masker import Masker
from replay.model.dialect import Reply
from replay.model.rates import Rates
from replay.model.usage import Usage
from replay.record.naming import Names
from replay.rerun.fixes.remedies import fixed
from replay.rerun.resend.destination import url_for
from replay.rerun.resend.outgoing import Outgoing

_SALT_TOKENS = 100
_HOUR_S = 3600


class Request(Struct):
    node: JudgedCall
    """The call as it will be sent. Its reply and its report are the original's."""
    names: Names
    expected: Usage
    worst: Usage
    """With nothing read, all written, and the output limit reached."""
    url: str = ""
    rates: Rates | None = None


class ResendPlan(Struct):
    salt: str
    requests: list[Request]
    masked_values: int
    lost_thinking: int
    spelled_out: int
    timed_causes: list[str]


def calls_to_send(diagnosed: DiagnosedLog, calls: Sequence[CallReport], *, one_turn: bool) -> list[CallReport]:
    """One turn needs its parent first, to write what it should read."""
    parents = [diagnosed.node(call.parent).report for call in calls if one_turn and call.parent]
    return [*parents, *calls]


def plan_resend(
    diagnosed: DiagnosedLog, calls: Sequence[CallReport], codes: Collection[str] | None, masker: Masker
) -> ResendPlan:
    recorded, nodes = diagnosed.sent(calls), diagnosed.sent()
    if not recorded:
        raise ReplayError("there is no call to a provider here: the response cache served all of it")
    versions = dict(zip(nodes, fixed(nodes, codes) if codes else nodes, strict=True))
    # The random part comes early, for caches that match token by token. A tool's name must start with a letter.
    salt = f"r{os.urandom(5).hex()}_resend"
    outgoing, requests = Outgoing(masker, salt), []
    for node, played in zip(recorded, simulate(recorded, _untimed([versions[node] for node in recorded])), strict=True):
        draft, output = outgoing.prepare(versions[node])
        envelope = node.call.envelope
        names = Names(node.call.session, envelope.agent, envelope.tenant).set_apart(f"resend-{salt[1:7]}")
        requests.append(Request(draft.finished(), names, played.usage(output), _worst(versions[node], played, output)))
    timed = {cause.code for call in calls for cause in call.causes} & {"expired", "concurrent"}
    changes = outgoing.changes
    return ResendPlan(salt, requests, masker.masked.total(), changes["thinking"], changes["history"], sorted(timed))


def addressed(plan: ResendPlan, diagnosed: DiagnosedLog, destination: httpx2.URL) -> list[Request]:
    """The requests with their URLs, and the prices there. The model that answered before may not be the one asked."""
    requests = []
    for request in plan.requests:
        url, there, tokens = url_for(destination, request.node), copy(request.node), request.worst.input
        there.host, there.call = host_of(url), replace(there.call, started=None)
        there.reply = Reply(service_tier=there.reply.service_tier)
        rates = diagnosed.engine.rates(there, tokens) or diagnosed.engine.rates(request.node, tokens)
        requests.append(replace(request, url=url, rates=rates))
    return requests


def _worst(node: JudgedCall, played: Played, output: int) -> Usage:
    # A log's own count is not trusted to be high enough.
    tokens = max(played.input, round(node.prompt.offsets[-1] / cache_model.BYTES_PER_TOKEN)) + _SALT_TOKENS
    lifetimes = (cache_model.lifetime(node, marker.end) or 0 for marker in cache_model.markers(node))
    return Usage(tokens, 0, tokens, output, tokens if max(lifetimes, default=0) >= _HOUR_S else 0)


def _untimed(nodes: list[JudgedCall]) -> list[JudgedCall]:
    """A resend keeps neither the pauses nor the overlaps of the recording."""
    versions: dict[JudgedCall, JudgedCall] = {}
    for node in nodes:
        version = versions[node] = copy(node)
        version.call, version.parent = replace(node.call, started=None), node.parent and versions.get(node.parent)
    return list(versions.values())
