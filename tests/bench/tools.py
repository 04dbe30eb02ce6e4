"""Inputs that are made once and kept, and the timing of whole processes."""

import os
import shutil
import statistics
import subprocess
import sys
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from tests.bench import logs
from tests.support.commands import PROJECT

WORK = Path(os.environ.get("BENCH_DIR", PROJECT / ".tools" / "bench"))
REPLAY = str(Path(sys.executable).with_name("replay"))
PASS = "import json, sys\nfor line in open(sys.argv[1], 'rb', buffering=1 << 20): json.loads(line)"
_LAUNCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
done = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
assert done.returncode == 0 or (done.returncode == 1 and "check" in sys.argv), done
print(seconds, peak / (2**20 if sys.platform == "darwin" else 2**10))
"""


class Timing(NamedTuple):
    seconds: float
    megabytes: float


def made(name, calls, writer=logs):
    """A plain log if the name ends in .jsonl, else a capture folder. `calls` is only run if it is not there yet."""
    path = WORK / name
    if not path.exists():
        WORK.mkdir(parents=True, exist_ok=True)
        draft = WORK / "unfinished"
        shutil.rmtree(draft) if draft.is_dir() else draft.unlink(missing_ok=True)
        (writer.write_plain if name.endswith(".jsonl") else writer.write_capture)(draft, calls)
        draft.rename(path)
    return path


def sessions(count, **options):
    return chain.from_iterable(logs.session(seed, **options) for seed in range(count))


def short_sessions(count):
    return sessions(count, turns=1, habit="clock", tools=3, system_size=5000, head_seed=0)


def timed(*command, runs=5, env=None, before=None):
    """The median wall time of a whole process, and its peak memory."""
    results = []
    for _ in range(runs):
        if before:
            before()
        # A child inherits its parent's peak memory, so a small process starts it.
        launch = [sys.executable, "-S", "-c", _LAUNCH, *map(str, command)]
        printed = subprocess.check_output(launch, cwd=WORK, env=os.environ | (env or {}), stdin=subprocess.DEVNULL)
        results.append(Timing(*map(float, printed.split())))
    return statistics.median_low(results)


def the_pass(log, runs=5):
    return timed(sys.executable, "-c", PASS, log, runs=runs).seconds


def peer_environment(name, *packages):
    """A virtual environment of its own, so that peers never shape our dependencies."""
    folder = WORK / name
    if not (folder / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin" / "pip", "install", "-q", *packages], check=True, capture_output=True)
        (folder / "ready").touch()
    return folder / "bin"


def size_of(path):
    return sum(file.stat().st_size for file in path.rglob("*.jsonl")) if path.is_dir() else path.stat().st_size


def row(what, figure):
    print(f"  {what:<58}{figure}", flush=True)
