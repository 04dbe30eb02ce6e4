"""Where coding agents keep their transcripts on this machine."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from replay.wording import counted

# The variable that moves an agent's folder, the folder without it, and the transcripts' place in there.
_HOMES = {
    "Claude Code": ("CLAUDE_CONFIG_DIR", "~/.claude", "projects", "*/*.jsonl"),
    "Codex": ("CODEX_HOME", "~/.codex", "sessions", "**/rollout-*.jsonl*"),
    "pi": ("PI_CODING_AGENT_DIR", "~/.pi/agent", "sessions", "*/*.jsonl"),
    "Gemini CLI": ("GEMINI_CLI_HOME", "~", ".gemini/tmp", "*/chats/session-*.json*"),
}


def ways_to_open() -> Iterator[str]:
    """A line for each agent that has transcripts here. It only lists folders, and opens no file."""
    for agent, (variable, usual, inside, pattern) in _HOMES.items():
        moved = os.environ.get(variable)
        folder = os.path.join(moved or usual, inside)
        if count := sum(1 for _ in Path(os.path.expanduser(folder)).glob(pattern)):
            found = counted(count, f"{agent} transcript")
            yield f"Found {found}: replay why {shlex.quote(folder) if moved else folder}"
