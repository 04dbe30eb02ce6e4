"""What the search for a finding's source adds to `why`, and what keeping the caller adds to a call."""

import subprocess
import sysconfig
import timeit
from itertools import cycle, islice
from pathlib import Path

from replay.record.stacks import current_stack
from tests.bench.tools import REPLAY, WORK, row, timed
from tests.support.conversations import Claude
from tests.support.repositories import git, with_clock

FILES, FILE_BYTES = 50_000, 4000


def repository():
    """The starts of real source files, and one prompt among them."""
    root = WORK / "repository"
    if not (root / ".git").exists():
        real = sorted(Path(sysconfig.get_path("purelib")).rglob("*.py"))
        for number, source in enumerate(islice(cycle(real), FILES)):
            (folder := root / f"part{number // 1000}" / f"unit{number // 25 % 40}").mkdir(parents=True, exist_ok=True)
            (folder / f"module{number}.py").write_bytes(source.read_bytes()[:FILE_BYTES])
        (root / "prompts.py").write_text('SYSTEM = f"{RULES}Be punctual. The time is {now:%H:%M:%S}."\n')
        for arguments in (["init"], ["add", "."], ["-c", "gc.auto=0", "commit", "-m", "Start"]):
            git("-C", str(root), *arguments)
    return root


def sources():
    (empty := WORK / "empty").mkdir(exist_ok=True)
    logs = {"a clock": with_clock("Be punctual. The time is {}."), "no finding": Claude().turns(3)}
    root = repository()
    for name, chat in logs.items():
        why = (REPLAY, "why", chat.save(WORK / "sources.jsonl"), "--repo")
        assert (b"prompts.py:1" in subprocess.check_output([*why, root])) is (name == "a clock")
        row(f"{name}, in {FILES:,} files", f"{timed(*why, root)[0] - timed(*why, empty)[0]:+.2f} s")

    layer = compile(
        "def layer(levels, run): return layer(levels - 1, run) if levels else run()", "/site-packages/a/b.py", "exec"
    )
    exec(layer, names := {})
    for depth in (30, 100):
        fresh = min(timeit.repeat(lambda depth=depth: names["layer"](depth, current_stack), number=200)) / 200
        bare = min(timeit.repeat(lambda depth=depth: names["layer"](depth, int), number=200)) / 200
        row(f"the stack, under {depth} frames", f"{(fresh - bare) * 1e6:.1f} µs")
