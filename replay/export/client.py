"""Which program sent a call, and in which version."""

import re

from replay.model.call import Logged
from replay.providers.anthropic import BILLING_HEADER

# Claude Code starts its system prompt with this, so it shows even in a log without headers.
_CLAUDE_CODE = re.compile(rb'(?<!\\)"%b ?cc_version=(\d+\.\d+\.\d+)' % BILLING_HEADER.encode())


def client_of(call: Logged) -> str:
    """Empty if the log does not tell."""
    if agent := call.coding_agent:
        return f"{agent.name} {call.origin.release}".strip()
    library = call.headers.get("user-agent", "")
    if found := _CLAUDE_CODE.search(call.request.raw()):
        version = found[1].decode()
        return f"Claude Code {version}" + (f", with {library}" if library and version not in library else "")
    return library
