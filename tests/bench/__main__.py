"""Runs every section, or those named: `python -m tests.bench why tui`."""

import compileall
import logging
import os
import sys

from tests.bench import core, interfaces, logs
from tests.bench.follow import follow
from tests.bench.readers import readers
from tests.bench.service import day
from tests.bench.slow_disk import slow_disk
from tests.bench.sources import sources
from tests.bench.tools import WORK, peer_environment, row
from tests.bench.traces import traces
from tests.bench.transcripts import transcripts
from tests.support.commands import PROJECT


def proxy():
    from tests.bench.proxy import measure

    bodies = [request for _, _, request, _ in logs.session(0, turns=200)][100:]
    for name, added in measure(bodies, peer_environment("claude-tap", "claude-tap") / "claude-tap").items():
        row(name, f"{added:.2f} ms before the first byte")


SECTIONS = (
    core.hook,
    slow_disk,
    core.store,
    core.why,
    sources,
    day,
    follow,
    transcripts,
    traces,
    readers,
    proxy,
    interfaces.commands,
    interfaces.tui,
    interfaces.scale,
)

compileall.compile_dir(PROJECT / "replay", quiet=1)  # As an installation does.
WORK.mkdir(parents=True, exist_ok=True)
os.environ |= {"REPLAY_KEY": "bench", "XDG_CACHE_HOME": str(WORK / "cache"), "PYDANTIC_DISABLE_PLUGINS": "1"}
logging.getLogger("replay").setLevel(logging.WARNING)
for section in SECTIONS:
    if section.__name__ in sys.argv[1:] or not sys.argv[1:]:
        print(section.__name__)
        section()
