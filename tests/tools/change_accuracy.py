"""How often the overview finds a planted change, and one that is not there."""

import math
import random
import statistics

from replay.diagnosis.results import CallReport
from replay.diagnosis.spending.tally import spend_tally
from replay.diagnosis.spending.timeline import spending_from

HOUR = 3600
LOGS = 200


def calls(chance, count, hours, *, swing, ratio=1.0, at=0.0):
    """Conversations of five calls, whose costs vary tenfold. From `at` on, each costs `ratio` times as much."""
    while count > 0:
        began, usual = chance.uniform(0, hours * HOUR), chance.lognormvariate(-4, 0.6)
        if chance.random() * (1 + swing) < 1 + swing * math.cos((began / HOUR - 14) / 12 * math.pi):
            count -= 5
            for started in (began + turn * 20 for turn in range(5)):
                cost = usual * chance.lognormvariate(0, 0.4) * (ratio if started >= at else 1)
                yield CallReport("a:1", "a", 1, started_unix_s=started, cost_usd=cost, input_tokens=int(cost * 1e6))


def changes(*shape, **options):
    return [each for each in spending_from([spend_tally(calls(*shape, **options))]).changes if not each.is_only_traffic]


def main():
    chance = random.Random(1)
    for count, hours in ((100, 24), (1000, 24), (10_000, 24), (10_000, 168)):
        invented = sum(bool(changes(chance, count, hours, swing=0.8)) for _ in range(LOGS))
        told = [f"{count:,} calls in {hours} h: a change in {invented} of {LOGS} steady logs"]
        for ratio in (1.5, 3):
            errors = []
            for _ in range(LOGS):
                at = chance.uniform(0.25, 0.75) * hours * HOUR
                rises = [each for each in changes(chance, count, hours, swing=0.8, ratio=ratio, at=at) if each.is_rise]
                errors += [min(abs(each.after.since_unix_s - at) for each in rises) / 60] if rises else []
            median = statistics.median(errors or [math.nan])
            told.append(f"{ratio}× found in {len(errors)}, median error {median:.0f} min")
        print("; ".join(told))


if __name__ == "__main__":
    main()
