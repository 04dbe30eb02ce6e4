"""The real Node SDKs, installed on first use into a folder that git ignores."""

import fcntl
import os
import shutil
import subprocess
from functools import cache

import pytest

from tests.support.commands import PROJECT
from tests.support.proxying import script

_FOLDER = PROJECT / ".tools" / "node"
_PACKAGES = ("@anthropic-ai/sdk", "openai")
# Read on import, before conftest gives the tests a scratch HOME: npm finds its registry in the real ~/.npmrc.
_REAL_HOME = os.path.expanduser("~")


@cache
def _problem():
    if not (shutil.which("node") and shutil.which("npm")):
        return "node and npm are not on PATH"
    _FOLDER.mkdir(parents=True, exist_ok=True)
    with open(_FOLDER / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (_FOLDER / "installed").exists():
            flags = [
                "--no-save",
                "--no-package-lock",
                "--no-audit",
                "--no-fund",
                "--ignore-scripts",
                "--fetch-retries=0",
            ]
            command = ["npm", "install", "--prefix", _FOLDER, *flags, *_PACKAGES]
            if subprocess.run(command, env=os.environ | {"HOME": _REAL_HOME}, check=False).returncode:
                return "npm cannot install the Node SDKs"
            (_FOLDER / "installed").touch()
    return None


def node(source):
    """The command for an ES module that can import the SDKs."""
    if problem := _problem():
        pytest.skip(problem)
    path = script(source, "program.mjs")
    if not (modules := path.with_name("node_modules")).exists():
        modules.symlink_to(_FOLDER / "node_modules")
    return ["node", path]
