"""The minutes in which a log has calls, and what any stretch of them holds."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import accumulate, pairwise

from replay.diagnosis.spending.split import Traffic
from replay.diagnosis.spending.tally import Amounts, Kind, SpendTally

DAY = 1440


class Minutes:
    """A stretch is given by its first slot and the one after its last. A slot is a place in `times`."""

    def __init__(self, tallies: Iterable[SpendTally]) -> None:
        cells = defaultdict[int, list[tuple[Kind, Amounts]]](list)
        for tally in tallies:
            for kind, minutes in tally.priced.items():
                for minute, amounts in minutes.items():
                    cells[minute].append((kind, amounts))
        self.times = sorted(cells)
        self._cells = [cells[minute] for minute in self.times]
        self.calls = self.per_slot(lambda _, amounts: amounts.calls)
        self.cost_usd = self.per_slot(lambda _, amounts: amounts.cost_usd)
        self.lost_usd = self.per_slot(lambda _, amounts: amounts.lost_usd)

    def slot_at(self, minute: int) -> int:
        return bisect_left(self.times, minute)

    def traffic(self, start: int, end: int) -> Traffic:
        """It lasts from its first call to its last, and one usual gap more. So a long pause after it does not count."""
        sums = defaultdict[Kind, Amounts](Amounts)
        for slot in self._cells[start:end]:
            for kind, amounts in slot:
                sums[kind].add(amounts)
        slots = end - start
        minutes = (self.times[end - 1] - self.times[start]) * slots / (slots - 1) if slots > 1 else 1
        return Traffic(dict(sums), minutes / 60)

    def per_slot(self, amount: Callable[[Kind, Amounts], float]) -> list[float]:
        return [sum([amount(*cell) for cell in slot]) for slot in self._cells]

    def durations(self) -> list[float]:
        """From each slot to the next. Over several days, an hour weighs as much as it is usually busy."""
        first, last = self.times[0], self.times[-1] + 1
        pace = [1.0] * 24
        if last - first >= 2 * DAY - 60:
            calls = [0.0] * 24
            for minute, count in zip(self.times, self.calls, strict=True):
                calls[minute % DAY // 60] += count
            # How often each hour of the day occurs in the log.
            pace = [
                calls[hour] / len(range(first // 60 + (hour - first // 60) % 24, -(-last // 60), 24))
                for hour in range(24)
            ]
        sums = [0.0, *accumulate(pace)]

        def clock(minute: int) -> float:
            hour = minute % DAY // 60
            return minute // DAY * sums[24] + sums[hour] + pace[hour] * (minute % 60) / 60

        return [later - earlier for earlier, later in pairwise(map(clock, [*self.times, last]))]
