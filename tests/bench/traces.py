"""`replay why` on OTLP, beside one `json.loads` pass over the same file."""

import json
from itertools import count

from tests.bench import logs
from tests.bench.tools import REPLAY, WORK, row, the_pass, timed
from tests.support.spans import anthropic_call, batch, span

_SPANS_A_LINE = 64


def write_otlp(path, size, convention, turns):
    """Sessions of a coding agent, one in ten with a clock, until the file has `size` bytes."""
    with open(path, "wb") as log:
        for seed in count():
            spans = list(_spans(seed, convention, turns))
            for start in range(0, len(spans), _SPANS_A_LINE):
                log.write(logs.compact(batch(*spans[start : start + _SPANS_A_LINE])) + b"\n")
            if log.tell() >= size:
                return


def _spans(seed, convention, turns):
    """Each turn is a trace: the SDK's own span, inside the instrumentation's, inside one with the session."""
    for name, started, request, reply in logs.session(seed, turns, "clock" * (seed % 10 == 9), head_seed=0):
        trace, request, reply = f"{name}-{started}", json.loads(request), json.loads(reply)
        yield span("sdk", anthropic_call(None, reply), trace=trace, parent="call", started=started)
        yield span("call", anthropic_call(request, reply, convention), trace=trace, parent="turn", started=started)
        yield span("turn", {"session.id": name}, trace=trace, started=started)


def traces(size=10**9):
    for convention, turns in (("genai", 100), ("genai", 20), ("openinference", 100)):
        path = WORK / f"{convention}-{turns}-{size}.otlp.jsonl"
        if not path.exists():
            write_otlp(draft := WORK / "unfinished.otlp", size, convention, turns)
            draft.rename(path)
        took, one_pass = timed(REPLAY, "why", path, runs=3), the_pass(path, runs=3)
        row(
            f"why, {size / 1e9:g} GB of OTLP ({convention}, sessions of {turns} turns)",
            f"{took.seconds:.2f} s, {took.seconds / one_pass:.2f} passes, {took.megabytes:.0f} MB",
        )
