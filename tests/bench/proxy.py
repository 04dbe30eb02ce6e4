"""The time that a proxy adds before the first byte of a reply's body.

python -m tests.bench.proxy [PATH_OF_CLAUDE_TAP]
"""

import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

from tests.bench import logs
from tests.support.commands import REPLAY
from tests.support.llama import free_port
from tests.support.proxying import eventually
from tests.support.server import Answer, LoopbackServer, message, message_events

_WARM_UP = 3
_PAUSE_S = 0.03  # Lets a proxy finish its own writing, which would otherwise slow the next one's turn.
_HEADERS = {"content-type": "application/json", "x-api-key": "dummy"}


def measure(bodies: list[bytes], claude_tap: Path | None, upstream_s: float = 0) -> dict[str, float]:
    """Median added milliseconds under "replay" and, given its executable, "claude-tap".

    Each body, a request to the Messages API, goes straight to a loopback upstream and through each proxy in turn.
    The upstream answers after `upstream_s`, with a stream if the first body asks for one.
    """
    with ExitStack() as stack:
        home, upstream = stack.enter_context(tempfile.TemporaryDirectory()), stack.enter_context(LoopbackServer())
        events, streamed = message_events("Hello."), json.loads(bodies[0]).get("stream")
        upstream.respond = lambda request: time.sleep(upstream_s) or Answer(iter(events) if streamed else message())
        commands = {"replay": [*REPLAY, "proxy", "--to", upstream.url, "--port"]}
        if claude_tap:
            flags = f"--tap-no-launch --tap-no-live --tap-no-open --tap-host 127.0.0.1 --tap-target {upstream.url}"
            commands["claude-tap"] = [claude_tap.absolute(), *flags.split(), "--tap-port"]
        links = {name: stack.enter_context(_started(command, home)) for name, command in commands.items()}
        direct, added = HTTPConnection(upstream.url.removeprefix("http://")), {name: [] for name in links}
        for body in [*bodies[:1] * _WARM_UP, *bodies]:
            baseline = _first_byte_ms(direct, body)
            for name, link in links.items():
                added[name].append(_first_byte_ms(link, body) - baseline)
            upstream.received.clear()
        direct.close()
    return {name: statistics.median(times[_WARM_UP:]) for name, times in added.items()}


@contextmanager
def _started(command, home):
    port, quiet = free_port(), subprocess.DEVNULL
    environment = {"PATH": os.environ["PATH"], "HOME": home}
    with subprocess.Popen([*command, str(port)], cwd=home, env=environment, stdout=quiet, stderr=quiet) as process:
        try:
            eventually(lambda: _listens(port))
            yield HTTPConnection("127.0.0.1", port)
        finally:
            process.kill()


def _listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


def _first_byte_ms(link, body):
    time.sleep(_PAUSE_S)
    began = time.perf_counter()
    link.request("POST", "/v1/messages", body, _HEADERS)
    reply = link.getresponse()
    reply.read(1)
    elapsed = time.perf_counter() - began
    assert reply.status == 200 and b"Hello." in reply.read()
    return elapsed * 1000


if __name__ == "__main__":
    whole = [request for _, _, request, _ in logs.session(0, turns=180)][120:]
    streamed = [b'{"stream":true,' + body[1:] for body in whole]
    for kind, bodies, wait in (
        ("whole", whole, 0),
        ("streamed", streamed, 0),
        ("streamed after 20 ms", streamed, 0.02),
    ):
        for proxy, ms in measure(bodies, Path(sys.argv[1]) if sys.argv[1:] else None, wait).items():
            print(f"{proxy}, {kind}: {ms:.2f} ms added")
