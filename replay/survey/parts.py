"""Cuts a target into parts of whole sessions, and diagnoses one part.

The cuts depend only on the log, so the answer is the same for any number of workers.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

from msgspec import Struct

from replay.analysis.cache.rules import LONG_LIFETIME_S
from replay.analysis.stages import JudgedCall
from replay.config import Config
from replay.diagnosis.diagnosed import DiagnosedLog
from replay.diagnosis.stream import Diagnoser
from replay.ingest.intake import Intake
from replay.ingest.places import read_extracts
from replay.model.call import Logged
from replay.survey.index import Extracts, Index

PART_WEIGHT = 160e6
"""About 4,000 calls of 20 KB, which take a second and 50 MB."""
_CONTEXT_SHARE = 0.04


class Part(Struct, frozen=True):
    """Sessions by their ranks. Those of the `context` are diagnosed too, as parents, and count in another part."""

    own: Sequence[int]
    context: list[int]


class Job(Struct, frozen=True):
    """All that a worker needs for one part."""

    own: dict[str, int]
    context: set[str]
    own_lines: Extracts
    context_lines: Extracts
    log_end: float
    config: Config

    @classmethod
    def of(cls, part: Part, index: Index, config: Config) -> "Job":
        own, context = {index.names[rank]: rank for rank in part.own}, {index.names[rank] for rank in part.context}
        return cls(own, context, index.extracts(part.own), index.extracts(part.context), log_end(part, index), config)


def log_end(part: Part, index: Index) -> float:
    """As far as it matters to this part: by then, all that it wrote has expired."""
    return min(index.end, max(map(index.latest.__getitem__, part.own)) + 2 * LONG_LIFETIME_S)


def plan(index: Index, ranks: Sequence[int]) -> list[Part]:
    """The parts of a log that has grown are mostly the same as before."""
    totals, cuts = list(accumulate(map(index.weights.__getitem__, ranks), initial=0.0)), [0]
    while cuts[-1] < len(ranks):
        cuts.append(min(max(bisect_left(totals, totals[cuts[-1]] + PART_WEIGHT), cuts[-1] + 1), len(ranks)))
    return [part_of(index, ranks[start:stop]) for start, stop in pairwise(cuts)]


def sessions_before(index: Index, rank: int, weight: float, heaviest: float = math.inf) -> list[int]:
    """Those that began just before this one, up to that weight in all. Any above the `heaviest` is left out."""
    found = []
    while weight > 0 and (rank := rank - 1) >= 0:
        weight -= min(index.weights[rank], heaviest)
        if index.weights[rank] <= heaviest:
            found.append(rank)
    return found


def diagnose(job: Job, watch: Callable[[JudgedCall], None] | None = None) -> tuple[DiagnosedLog, Intake]:
    calls, account = read(job)
    return DiagnosedLog(calls, (), Diagnoser(config=job.config), log_end=job.log_end, watch=watch), account


def read(job: Job) -> tuple[list[Logged], Intake]:
    """With the account of its own lines."""
    account, context = Intake(), Intake()
    context.interned = account.interned
    for intake, extracts in ((context, job.context_lines), (account, job.own_lines)):
        for log, own in extracts:
            read_extracts(log, own, intake)
    calls = [call for call in context.calls if call.session in job.context]
    calls += [call for call in account.calls if call.session in job.own]
    if any(call.started is None for call in calls):  # Then their order is that of the lines.
        context.calls = calls = sorted(calls, key=lambda call: call.line or 0)
        context.sort_calls(0, {log.source: log.place for log, _ in job.context_lines + job.own_lines})
    account.calls, account.interned = [], {}
    return calls, account


def part_of(index: Index, own: Sequence[int]) -> Part:
    """Its context is the short sessions that began just before its first, and before its last unbroken row of ranks."""
    row = bisect_left(range(len(own)), own[-1] - len(own) + 1, key=lambda at: own[at] - at)
    room = PART_WEIGHT * _CONTEXT_SHARE
    before = {rank for first in {own[0], own[row]} for rank in sessions_before(index, first, room, room / 4)}
    return Part(own, sorted(before.difference(own[:row])))
