"""Every other command, the TUI, and ten times the usual size."""

import asyncio
import gc
import os
import shutil
import statistics
import sys
import time
from contextlib import chdir
from tempfile import TemporaryDirectory

from tests.bench import logs
from tests.bench.service import inputs
from tests.bench.tools import REPLAY, WORK, made, row, sessions, short_sessions, timed
from tests.support.commands import PROJECT, SAMPLES

# Each starts where the one before it ends. No turn holds the text that is searched for.
_ACTIONS = {
    "overview": ["0"],
    "costliest": ["dollar_sign"],
    "next miss": ["n"],
    "sort": ["1", "o"],
    "baseline": ["3", "b"],
    "zoom": ["z"],
    "payload": ["z", "3", "p"],
    "help": ["escape", "question_mark"],
    "export": ["escape", "e", "enter"],
    "search of all turns": ["1", "slash", "7", "z", "q"],
}


def commands():
    large, plain = made("one-clock", sessions(1, habit="clock")), made("one.jsonl", sessions(1))
    small, scratch = SAMPLES / "clock-in-system.jsonl", WORK / "scratch"

    def clear():
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()

    for name, words in {
        "why --json": ["why", "{}", "--json"],
        "ls": ["ls", "{}"],
        "ls --by": ["ls", "{}", "--by", "model"],
        "diff": ["diff", "{}:4"],
        "show": ["show", "{}:4"],
        "show --raw": ["show", "{}:4", "--raw"],
        "check": ["check", "{}"],
        "export, Markdown": ["export", "{}"],
        "export, HTML": ["export", "{}", "-o", "scratch/a.html"],
        "export, bundle": ["export", "{}", "-o", "scratch/a.jsonl"],
        "whatif --fix": ["whatif", "{}", "--fix"],
    }.items():
        both = [timed(REPLAY, *(word.format(path) for word in words), runs=3, before=clear) for path in (small, large)]
        row(name, f"{both[0].seconds:.2f} s on 4 calls, {both[1].seconds:.2f} s on 300")
    env = {"REPLAY_DIR": str(scratch)}
    row("import of the plain log", f"{timed(REPLAY, 'import', plain, runs=3, env=env, before=clear).seconds:.2f} s")
    row("demo", f"{timed(REPLAY, 'demo', env=env).seconds:.2f} s")
    row(
        "run, around an empty program", f"{timed(REPLAY, 'run', '--', sys.executable, '-c', '', env=env).seconds:.2f} s"
    )
    library = f"import replay; replay.why({str(large)!r})"
    row("replay.why() in a new process", f"{timed(sys.executable, '-c', library).seconds:.2f} s")


def scale():
    for name, capture in {
        "300 turns": made("one", sessions(1)),
        "3,000 turns": made("long", sessions(1, turns=3000)),
        "10,000 sessions of one call, all missing": made("many", short_sessions(10_000)),
        "100,000 such sessions": made("most", short_sessions(100_000)),
        "10 turns with 2 MB of images": made("image", sessions(1, turns=10, image_size=2 * 2**20)),
        "10 turns with 20 MB of images": made("images", sessions(1, turns=10, image_size=20 * 2**20)),
    }.items():
        timing = timed(REPLAY, "why", capture, runs=1 if "100,000" in name else 3)
        row(f"why, {name}", f"{timing.seconds:.2f} s, {timing.megabytes:.0f} MB")


def tui():
    def as_one_session(calls):
        return (("long", logs.START + index * 10, *call[2:]) for index, call in enumerate(calls))

    many_turns = as_one_session(sessions(100, turns=100, habit="clock", turn_size=500, head_seed=0))
    for name, target in {
        "300 turns of 400 KB": made("one-clock", sessions(1, habit="clock")),
        "10,000 turns": made("turns", many_turns),
        "10,000 sessions": made("many", short_sessions(10_000)),
        "a day of 15,000 calls": inputs(15_000)[1],
        "a system prompt of 5 MB": made("line", sessions(1, turns=8, habit="clock", system_size=5 * 2**20)),
    }.items():
        env = {"PYTHONPATH": str(PROJECT)}
        first = timed(sys.executable, "-m", __name__, target, runs=3, env=env).seconds
        with TemporaryDirectory() as folder, chdir(folder):  # The export is written here.
            row(name, f"answer on screen {first:.2f} s; " + asyncio.run(drive(target, keys=True)))


async def drive(target, *, keys):
    """Opens the TUI and waits for the answer. With `keys`, times each action until its result is drawn."""
    from replay.tui.app import ReplayApp
    from replay.tui.source import Source

    gc.set_threshold(50_000)  # As the command does.
    app = ReplayApp(Source(str(target), None))
    async with app.run_test(size=(160, 48)):
        diff = app.browser.diff

        async def drawn(earlier):
            while diff.lines is earlier or not diff.lines:
                await asyncio.sleep(0.001)
            painted = asyncio.Event()
            app.browser.call_after_refresh(painted.set)
            await painted.wait()

        await drawn(None)
        if not keys:
            os._exit(0)  # The rest of a large target is still being read.
        while any(not worker.is_finished for worker in app.workers):
            await asyncio.sleep(0.05)
        several = len(app.browser.snapshot.sessions) > 1
        app.browser.action_pane("sessions" if several else "turns")
        await asyncio.sleep(0.3)
        waits = {}
        for name, pressed in {"next": ["j", "k"] * 10, "others": ["s", "s", "w", "w", "}", "{", "v", "v"]}.items():
            for key in pressed:
                start, earlier = time.perf_counter(), diff.lines
                app.simulate_key({"}": "right_curly_bracket", "{": "left_curly_bracket"}.get(key, key))
                await drawn(earlier)
                waits.setdefault(name, []).append((time.perf_counter() - start) * 1000)
                await asyncio.sleep(0.05)
        actions = ", ".join([f"{name} {await _until_done(app, *keys):.0f}" for name, keys in _ACTIONS.items()])
    return (
        f"key to next diff {statistics.median(waits['next']):.0f} ms (worst {max(waits['next']):.0f}); "
        f"view keys {statistics.median(waits['others']):.0f} ms; in ms: {actions}"
    )


async def _until_done(app, *keys):
    """Milliseconds from the last key until its work is done and drawn."""
    for key in keys:
        await asyncio.sleep(0.3)
        start, painted = time.perf_counter(), asyncio.Event()
        app.simulate_key(key)
        await asyncio.sleep(0.002)
        while any(not worker.is_finished for worker in app.workers):
            await asyncio.sleep(0.001)
        app.screen.call_after_refresh(painted.set)
        await painted.wait()
    return (time.perf_counter() - start) * 1000


if __name__ == "__main__":
    asyncio.run(drive(sys.argv[1], keys=False))
