"""The real Node SDKs, installed on first use into a folder that git ignores."""

import fcntl
import shutil
import subprocess
from functools import cache

import pytest

from tests.support.commands import PROJECT
from tests.support.proxying import script

_HOME = PROJECT / ".tools" / "node"
_PACKAGES = ("@anthropic-ai/sdk", "openai")


@cache
def _problem():
    if not (shutil.which("node") and shutil.which("npm")):
        return "node and npm are not on PATH"
    _HOME.mkdir(parents=True, exist_ok=True)
    with open(_HOME / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (_HOME / "installed").exists():
            flags = [
                "--no-save",
                "--no-package-lock",
                "--no-audit",
                "--no-fund",
                "--ignore-scripts",
                "--fetch-retries=0",
            ]
            if subprocess.run(["npm", "install", "--prefix", _HOME, *flags, *_PACKAGES], check=False).returncode:
                return "npm cannot install the Node SDKs"
            (_HOME / "installed").touch()
    return None


def node(source):
    """The command for an ES module that can import the SDKs."""
    if problem := _problem():
        pytest.skip(problem)
    path = script(source, "program.mjs")
    if not (modules := path.with_name("node_modules")).exists():
        modules.symlink_to(_HOME / "node_modules")
    return ["node", path]
