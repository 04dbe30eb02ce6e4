"""A folder of Claude Code transcripts, against the two tools that are made for them."""

import random
import sys
import sysconfig
from pathlib import Path

from tests.bench.tools import REPLAY, WORK, peer_environment, row, size_of, timed
from tests.support.transcripts import HEAD, START, ClaudeCode

_PASS = """
import json, pathlib, sys
for path in pathlib.Path(sys.argv[1]).rglob('*.jsonl'):
    for line in open(path, 'rb', buffering=1 << 20): json.loads(line)
"""


def made(name, files, calls):
    """Tool results are pieces of Python's own source. Sessions differ in length, and one call in forty misses."""
    folder = WORK / name
    if (WORK / f"{name}.ready").exists():
        return folder
    chance, library = random.Random(0), sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    source = "".join(path.read_text(errors="replace") for path in library)

    def text(mean):
        start = chance.randrange(len(source) - 200_000)
        return source[start : start + 20 + min(int(chance.expovariate(1 / mean)), 200_000)]

    weights = [chance.expovariate(1) for _ in range(files)]
    for number, weight in enumerate(weights):
        chat = ClaudeCode(text(200), start=START + number * 3000, cwd=f"/home/dev/project-{number % 12}")
        for _ in range(max(round(calls * weight / sum(weights)), 1)):
            if chance.random() < 0.1:
                chat.line("system", subtype="turn_duration", durationMs=9000).wait(chance.expovariate(1 / 200))
                chat.prompt(text(200)).records.append(
                    {"type": "file-history-snapshot", "messageId": "", "snapshot": {}}
                )
            if chat.tokens > 160_000:
                chat.line("system", subtype="compact_boundary").tokens = HEAD
            if misses := chance.random() < 0.025:
                chat.wait(chance.choice((0, 5000))).prompt(text(200))
            chat.call(chance.randrange(200, 3000), HEAD if misses else None, said=text(900), result=text(5600))
            for _ in range(2):
                chat.line("progress", data={"type": "hook_progress", "hookName": "PostToolUse:Bash", "command": "lint"})
        chat.save(folder / f"-home-dev-project-{number % 12}" / f"{chat.id}.jsonl")
    (WORK / f"{name}.ready").touch()
    return folder


def transcripts():
    peers, home = peer_environment("transcript-peers", "kvleak==0.12.0", "cachemiss==0.2.0"), {"HOME": str(WORK)}
    for name, files, calls in (("380-transcripts", 380, 27_000), ("1-transcript", 1, 3000), ("3000-short", 3000, 9000)):
        folder = made(name, files, calls)
        a_pass = timed(sys.executable, "-c", _PASS, folder, runs=3).seconds
        row(f"{files:,} files, {calls:,} calls, {size_of(folder) / 1e6:.0f} MB: the pass", f"{a_pass:.2f} s")
        for tool, command in {
            "replay": (REPLAY, "why", folder),
            "kvleak": (peers / "kvleak", "audit", "--path", folder),
            "cachemiss": (peers / "cachemiss", "--root", folder, "ledger", "--since", "all"),
        }.items():
            seconds, megabytes = timed(*command, env=home)
            row(f"  {tool}", f"{seconds / a_pass:.2f} passes, {seconds:.2f} s, {megabytes:.0f} MB")
