"""Scratch git repositories, and logs of prompts that they may have written."""

import os
import subprocess
from pathlib import Path

from tests.support.conversations import Claude

AUTHOR = "Test Author"


def write(files, root="."):
    for name, text in files.items():
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())


def git(*arguments, date="2026-11-02T08:00:00Z"):
    identity = ["-c", f"user.name={AUTHOR}", "-c", "user.email=author@example.com"]
    env = os.environ | {"GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date}
    return subprocess.run(["git", *identity, *arguments], env=env, check=True, capture_output=True, text=True).stdout


def commit(files, subject="Write the agent", date="2026-11-02T08:00:00Z"):
    """In the working folder. Gives the commit's id."""
    write(files)
    git("init", "-q")
    git("add", "--", *files)
    git("commit", "-qm", subject, date=date)
    return git("rev-parse", "HEAD").strip()


def with_endings(*endings, chat=None):
    """A turn for each, with it at the end of the system prompt."""
    chat = chat or Claude()
    start = chat.system
    for ending in endings:
        chat.system = start + ending
        chat.turn()
    chat.system = start
    return chat


def with_clock(template="The time is {}.", chat=None):
    return with_endings(*(template.format(f"10:35:{second:02}") for second in (7, 14, 21)), chat=chat)
