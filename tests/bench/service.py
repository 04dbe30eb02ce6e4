"""A service's day, at three sizes: time, memory and disk, beside tokenbill."""

import asyncio
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tests.bench.tools import PASS, REPLAY, WORK, made, row, size_of
from tests.support import day as traffic
from tests.support.commands import PROJECT

SIZES = [int(size) for size in os.environ.get("BENCH_DAY_CALLS", "15000,150000,1000000").split(",")]
MOST_FOR_PEER = 150_000  # tokenbill holds all calls in memory.
IN_TUI = 30_000


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    """Of all its processes together, with each shared page counted once."""

    def __add__(self, other):
        return Cost(self.seconds + other.seconds, self.cpu_seconds + other.cpu_seconds, max(self[2], other[2]))


def measured(*command, runs=1, one_core=False, keep_index=False, env=None):
    """The run of median CPU time. Linux only."""
    costs = []
    for _ in range(runs):
        if not keep_index:
            shutil.rmtree(WORK / "cache" / "replay" / "indexes", ignore_errors=True)
        words = ["taskset", "-c", min(os.sched_getaffinity(0)), *command] if one_core else command
        start, peak, samples = time.perf_counter(), 0, 0
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        process = subprocess.Popen(list(map(str, words)), cwd=WORK, env=os.environ | (env or {}), **quiet)
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            peak = max(peak, _kilobytes(process.pid)) if (samples := samples + 1) % 20 == 0 else peak
            time.sleep(0.01)
        process.returncode = os.waitstatus_to_exitcode(ended[1])
        assert process.returncode == (2 if "no-such-session" in command else "check" in command), command
        costs.append(Cost(time.perf_counter() - start, ended[2].ru_utime + ended[2].ru_stime, peak / 1024))
    return sorted(costs, key=lambda cost: cost.cpu_seconds)[runs // 2]


def _kilobytes(process):
    with suppress(OSError, IndexError):
        own = int(Path(f"/proc/{process}/smaps_rollup").read_text().split("Pss:")[1].split()[0])
        children = Path(f"/proc/{process}/task/{process}/children").read_text().split()
        return own + sum(map(_kilobytes, children))
    return 0


def inputs(calls):
    log = made(f"day-{calls}.jsonl", traffic.day(calls), traffic)
    return log, made(f"day-{calls}", traffic.day(calls), traffic)


def day():
    from tests.bench.core import peer_recording  # Its imports would count against the TUI, below.

    for calls in SIZES:
        log, store = inputs(calls)
        runs = 3 if calls < 100_000 else 1
        unit = measured(sys.executable, "-c", PASS, log, runs=runs).cpu_seconds

        def tell(what, cost, more="", unit=unit):
            figures = f"{cost.cpu_seconds / unit:.2f} passes of CPU, {cost.seconds:.2f} s, {cost.megabytes:.0f} MB"
            row(f"  {what}", figures + more)
            return cost

        row(f"{calls:,} calls", f"the pass takes {unit:.2f} s over {size_of(log) / 1e6:,.0f} MB")
        row("  our store", f"{size_of(store) / size_of(log):.1%} in {len(list(store.rglob('*.jsonl')))} files")
        for name, target in (("store", store), ("plain log", log)):
            alone = tell(f"why, {name}, one core", measured(REPLAY, "why", target, runs=runs, one_core=True))
            both = measured(REPLAY, "why", target, runs=runs)
            tell(f"why, {name}, all cores", both, f"; {both.seconds / alone.seconds:.2f} of one core's time")
            late = measured(REPLAY, "why", target, "--since", traffic.START + 86_400 * 99 // 100, runs=runs)
            tell(f"why --since, {name}, no index yet", late, f"; {late.seconds / both.seconds:.0%} of the time")
        tell("why --json, store", measured(REPLAY, "why", store, "--json"))
        tell("check, store", measured(REPLAY, "check", store))
        tell("ls --by hour, store", measured(REPLAY, "ls", store, "--by", "hour"))
        tell("whatif --fix, store", measured(REPLAY, "whatif", store, "--fix"))
        tell("export, store", measured(REPLAY, "export", store))
        tell("ls, store", measured(REPLAY, "ls", store))
        again = {"keep_index": True, "runs": 3}
        tell("ls, again", measured(REPLAY, "ls", store, **again))
        tell("a mistyped session, again", measured(REPLAY, "why", "no-such-session", "--in", store, **again))
        tell("one session, again", measured(REPLAY, "why", next(traffic.day(calls)).session, "--in", store, **again))
        if calls <= MOST_FOR_PEER:
            program, files, _ = peer_recording("tokenbill", log)
            row("  tokenbill's store, with no text", f"{sum(map(size_of, files)) / size_of(log):.1%}")
            (ledger := WORK / "tokenbill.db").unlink(missing_ok=True)
            ingest = measured(program, "ingest", "--db", ledger, *files, env={"HOME": str(WORK)})
            findings = measured(program, "findings", "--db", ledger, env={"HOME": str(WORK)})
            tell("tokenbill ingest and findings", ingest + findings)
    loaded = measured(sys.executable, "-m", __name__, inputs(IN_TUI)[1], runs=3, env={"PYTHONPATH": str(PROJECT)})
    row(f"the TUI, fully loaded, on {IN_TUI:,} calls", f"{loaded.seconds:.2f} s, {loaded.megabytes:.0f} MB")


def _load_in_tui(target):
    """As `replay browse` does, but without a terminal."""
    from replay.survey.workers import Workers
    from replay.tui.source import Source

    source = Source(target, None, Workers(is_own_program=True))
    source.start_workers()
    from replay.tui.app import ReplayApp

    async def until_loaded(app):
        async with app.run_test(size=(160, 48)):
            while app.browser.snapshot.partial or not app.browser.snapshot.totals:
                await asyncio.sleep(0.02)
            assert app.browser.snapshot.totals.calls == IN_TUI
            os._exit(0)

    asyncio.run(until_loaded(ReplayApp(source)))


if __name__ == "__main__":
    _load_in_tui(sys.argv[1])
