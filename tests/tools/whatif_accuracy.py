"""Measures how closely `replay whatif` reproduces the cached tokens in a folder of logs.

python -m tests.tools.whatif_accuracy FOLDER [--misses]
"""

import argparse
from collections import Counter, defaultdict
from pathlib import Path

from replay.errors import ReplayError
from replay.ingest.targets import log_files
from replay.rerun.whatif import TOLERANCE, what_if
from tests.support.opening import open_target


def measure(folder, show_misses=False):
    """Each file is played alone, from an empty cache."""
    counts = defaultdict(Counter)
    for path in log_files(folder):
        try:
            opened = open_target(path)
        except ReplayError:
            continue
        for call in what_if(opened.diagnosed, opened.calls).calls:
            if call.relation != "continues" or call.read_tokens is None:
                continue
            close = abs(call.modelled_read_tokens - call.read_tokens) <= call.read_tokens * TOLERANCE
            cached = bool(call.read_tokens or call.modelled_read_tokens)
            dialect = opened.diagnosed.judged(call.id).call.dialect.name
            counts[dialect].update(calls=1, close=close, cached=cached, cached_close=cached and close)
            if show_misses and not close:
                print(f"{dialect:10} {call.id}: read {call.read_tokens}, modelled {call.modelled_read_tokens}")
    return counts


def share(part, whole):
    return f"{part} of {whole} ({part / whole:.1%})" if whole else "none"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--misses", action="store_true", help="list the calls that are off by more than 2%%")
    arguments = parser.parse_args()
    for name, count in sorted(measure(arguments.folder, arguments.misses).items()):
        print(
            f"{name:10} within 2%: {share(count['close'], count['calls'])}; "
            f"without those where both are 0: {share(count['cached_close'], count['cached'])}"
        )
