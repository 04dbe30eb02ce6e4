"""Runs `replay` as a user does, in a process of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

PROJECT = Path(__file__).parents[2]
SAMPLES = PROJECT / "captures" / "samples"
REPLAY = [sys.executable, "-m", "replay"]


def run(*args, status=0, env=None, stdin=None, text=True):
    done = subprocess.run(
        [*REPLAY, *map(str, args)],
        capture_output=True,
        text=text,
        timeout=120,
        env=os.environ | (env or {}),
        **({"stdin": subprocess.DEVNULL} if stdin is None else {"input": stdin}),
    )
    assert done.returncode == status, (done.stdout, done.stderr)
    return done


def run_json(*args, **options):
    return json.loads(run(*args, "--json", **options).stdout)
