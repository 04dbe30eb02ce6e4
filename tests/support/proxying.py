"""`replay proxy` and `replay run` as users start them, and the programs that they record."""

import re
import subprocess
import sys
import textwrap
import time
from contextlib import contextmanager
from pathlib import Path

from tests.support.commands import PROJECT, REPLAY, run
from tests.support.opening import open_target

REQUEST = {"model": "claude-sonnet-4-6", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}


@contextmanager
def proxy_to(url, **options):
    """Yields the process, with its address as `url`."""
    command = [*REPLAY, "proxy", "--to", url, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            process.url = re.search(r"Listening on (\S+)", process.stderr.readline())[1]
            yield process
        finally:
            process.kill()


def recorded(target=None):
    return [node.call for node in open_target(target).diagnosed.sent()]


def eventually(condition):
    deadline = time.monotonic() + 30
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def script(source, name="program.py"):
    path = Path(name).absolute()
    path.parent.mkdir(exist_ok=True)
    path.write_text(textwrap.dedent(source))
    return path


def python(source, name="program.py"):
    return [sys.executable, script(source, name)]


def loopback_variables(url):
    """Every variable that has a provider as its default, so that no test can reach one."""
    names = {"ANTHROPIC_BASE_URL": url, "OPENAI_BASE_URL": f"{url}/v1", "GOOGLE_GEMINI_BASE_URL": url}
    return names | {"PYTHONPATH": str(PROJECT)}


def run_program(url, *command, replies=None, env=None, **options):
    flags = ["--replies", replies] if replies else []
    return run("run", *flags, "--", *command, env=loopback_variables(url) | (env or {}), **options)
