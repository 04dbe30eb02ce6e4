"""Finds where a rate, such as dollars a call, moves to another level and stays there."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate, pairwise
from math import sqrt

LEAST_RATIO = 1.25  # Below this, nobody asks why.
# Neighbouring calls cost alike, so the noise is measured between batches of them, on each side of a cut.
BATCHES = 5
# In standard errors. More are needed of the best of all cuts than of one that was named beforehand.
_ERRORS_OF_BEST, _ERRORS_OF_NAMED = 5.5, 3.5
_ROUNDS = 3

Stretch = tuple[int, int]
"""A first slot, and the one after the last."""


class Series:
    """Slots in order of time, each with an amount and a weight. The rate of a stretch is its amount by its weight."""

    def __init__(self, amounts: Sequence[float], weights: Sequence[float]) -> None:
        self._amounts, self._weights = [0.0, *accumulate(amounts)], [0.0, *accumulate(weights)]

    def cuts(self, start: int, end: int) -> list[int]:
        """The ends of the stretch that stands out most between these slots, as far as they are lasting changes."""
        stretches = [self._outstanding(start, end, sign) for sign in (1, -1)]
        first, last = max(stretches, key=lambda stretch: self._explained(start, *stretch, end))
        sides = ((start, first, last), (first, last, end))
        cuts = [edges[1] for edges in sides if self.is_lasting(*edges, _ERRORS_OF_BEST)]
        return cuts if len(cuts) == 2 else [cut for cut in cuts if self.is_lasting(start, cut, end, _ERRORS_OF_BEST)]

    def slope_ends(self, start: int, end: int) -> tuple[Stretch, Stretch] | None:
        """The first fifth and the last, if the rate clearly follows a line, and does so better than any one step."""
        if end - start < (count := 2 * BATCHES) * BATCHES:
            return None
        edges = self._batches(start, end, count)
        rates, places = [self._rate(*batch) for batch in pairwise(edges)], range(count)
        slope = sum((place - (count - 1) / 2) * rate for place, rate in enumerate(rates)) / _spread(places)
        off_line = _spread([rate - slope * place for place, rate in enumerate(rates)])
        off_step = min(_spread(rates[:cut]) + _spread(rates[cut:]) for cut in range(1, count))
        error = sqrt(off_line / (count - 2) / _spread(places))
        is_line = off_line < off_step and abs(slope) > error * _ERRORS_OF_BEST
        return ((start, edges[2]), (edges[-3], end)) if is_line else None

    def is_marked(self, start: int, cut: int, end: int) -> bool:
        low, high = sorted((self._rate(start, cut), self._rate(cut, end)))
        return high > low * LEAST_RATIO

    def is_lasting(self, start: int, cut: int, end: int, errors: float = _ERRORS_OF_NAMED) -> bool:
        """Whether the rates on the two sides differ markedly, and by more than their noise."""
        if min(cut - start, end - cut) < BATCHES or not self.is_marked(start, cut, end):
            return False
        error = sqrt(self._squared_error(start, cut) + self._squared_error(cut, end))
        return abs(self._rate(start, cut) - self._rate(cut, end)) > error * errors

    def _amount(self, start: int, end: int) -> float:
        return self._amounts[end] - self._amounts[start]

    def _weight(self, start: int, end: int) -> float:
        return self._weights[end] - self._weights[start]

    def _rate(self, start: int, end: int) -> float:
        return self._amount(start, end) / (self._weight(start, end) or 1)

    def _outstanding(self, start: int, end: int, sign: int) -> Stretch:
        """The stretch that lies furthest above a level, or with a sign of -1 below it.

        The level starts at the mean. Midway between the stretch and the rest, it places the ends best.
        """
        level, found = self._rate(start, end), (start, end)
        sums = list(zip(self._amounts[start : end + 1], self._weights[start : end + 1], strict=True))
        for _ in range(_ROUNDS):
            excess = [sign * (amount - level * weight) for amount, weight in sums]
            gains = [each - lowest for each, lowest in zip(excess, accumulate(excess, min), strict=True)]
            last = gains.index(max(gains))
            earlier, found = found, (start + excess.index(min(excess[: last + 1])), start + last)
            if found == earlier or (rest := self._weight(start, end) - self._weight(*found)) <= 0:
                break
            level = (self._rate(*found) + (self._amount(start, end) - self._amount(*found)) / rest) / 2
        return found

    def _explained(self, *edges: int) -> float:
        """It grows as the squared error shrinks, when each stretch between these edges is given its own rate."""
        return sum(self._amount(*stretch) * self._rate(*stretch) for stretch in pairwise(edges))

    def _squared_error(self, start: int, end: int) -> float:
        """Of a stretch's rate."""
        mean, batches = self._rate(start, end), pairwise(self._batches(start, end, BATCHES))
        return sum((self._rate(*batch) - mean) ** 2 for batch in batches) / (BATCHES * (BATCHES - 1))

    def _batches(self, start: int, end: int, count: int) -> list[int]:
        """Their edges. They weigh alike, as far as each can have a slot."""
        edges, share = [start], self._weight(start, end) / count
        for number in range(1, count):
            even = bisect_left(self._weights, self._weights[start] + share * number)
            edges.append(min(max(even, edges[-1] + 1), end - count + number))
        return [*edges, end]


def _spread(values: Sequence[float]) -> float:
    mean = sum(values) / len(values)
    return sum((value - mean) ** 2 for value in values)
