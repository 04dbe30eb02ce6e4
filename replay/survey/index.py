"""Which sessions a large target holds, when each ran, and where its lines lie."""

import math
from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate, chain

from replay.ingest.intake import Intake, Problem
from replay.ingest.places import Extract, Log, Stretch

Extracts = list[tuple[Log, list[Extract]]]


class Index:
    """A session's *rank* is its place in the order in which sessions began. A *run* is its lines in one stretch."""

    def __init__(self, files: list[tuple[Log, list[Stretch]]]) -> None:
        self._stretches = [
            (log, stretch, before)
            for log, stretches in files
            for stretch, before in zip(
                stretches, accumulate((each.lines for each in stretches), initial=0), strict=False
            )
        ]
        self._first_runs = list(accumulate((len(stretch.sessions) for _, stretch, _ in self._stretches), initial=0))
        names = list(chain.from_iterable(stretch.sessions for _, stretch, _ in self._stretches))
        figures = array("d", b"".join(stretch.figures for _, stretch, _ in self._stretches))
        began, latest, weights = figures[0::3], figures[1::3], figures[2::3]
        by_start = sorted(range(len(names)), key=began.__getitem__)
        self.names = list(dict.fromkeys(map(names.__getitem__, by_start)))
        """By rank, as the three arrays below."""
        self.ranks = {name: rank for rank, name in enumerate(self.names)}
        rank_of_run = list(map(self.ranks.__getitem__, names))
        self._runs = array("I", sorted(by_start, key=rank_of_run.__getitem__))
        self._ranks_of_runs = array("I", map(rank_of_run.__getitem__, self._runs))
        self.began, self.latest, self.weights = (
            array("d", [start]) * len(self.names) for start in (math.inf, -math.inf, 0)
        )
        for rank, first, last, weight in zip(rank_of_run, began, latest, weights, strict=True):
            if first < self.began[rank]:
                self.began[rank] = first
            if last > self.latest[rank]:
                self.latest[rank] = last
            self.weights[rank] += weight
        self.end = max(chain(self.latest, [0.0]))
        """When the last call started."""

    @property
    def span(self) -> list[float]:
        """When the first call and the last started, if any has a time."""
        return [self.began[0], self.end] if self.end else []

    def between(self, since: float | None, until: float | None) -> Sequence[int]:
        """The sessions that may have a call in this time."""
        begun = range(len(self.names) if until is None else bisect_right(self.began, until))
        return begun if since is None else [rank for rank in begun if self.latest[rank] >= since]

    def extracts(self, ranks: Iterable[int]) -> Extracts:
        places = defaultdict[int, list[bytes]](list)
        for rank in ranks:
            for run in self._runs[bisect_left(self._ranks_of_runs, rank) : bisect_right(self._ranks_of_runs, rank)]:
                number = bisect_right(self._first_runs, run) - 1
                places[number].append(self._stretches[number][1].places_of(run - self._first_runs[number]))
        by_log = defaultdict[Log, list[Extract]](list)
        for number in sorted(places):
            log, stretch, before = self._stretches[number]
            by_log[log].append(Extract(stretch.end, stretch.seal, before, b"".join(places[number])))
        return list(by_log.items())

    def account_for_other_lines(self, account: Intake) -> None:
        for log, stretch, before in self._stretches:
            account.other_entries += stretch.other_entries
            account.other_lines += stretch.other_lines
            for line, cause, skipped in stretch.problems:
                account.problems.append(Problem(log.source, line and before + line, cause, skipped))
