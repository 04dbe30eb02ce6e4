"""A loopback port in place of each base URL that a program may read."""

import os
import re
import socket
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from replay.errors import ReplayError
from replay.record.proxy.serving import LOOPBACK, listen
from replay.record.proxy.upstream import ANTHROPIC, Upstream

BASE_URLS: dict[str, str | None] = {
    "ANTHROPIC_BASE_URL": ANTHROPIC,
    "OPENAI_BASE_URL": "https://api.openai.com/v1",
    "GOOGLE_GEMINI_BASE_URL": "https://generativelanguage.googleapis.com",
    # With no default, these are taken over only where they are set.
    **dict.fromkeys(("ANTHROPIC_API_URL", "ANTHROPIC_VERTEX_BASE_URL", "ANTHROPIC_FOUNDRY_BASE_URL")),
    **dict.fromkeys(("OPENAI_API_BASE", "AZURE_OPENAI_ENDPOINT", "GOOGLE_VERTEX_BASE_URL", "CODE_ASSIST_ENDPOINT")),
}
"""Each variable, and where its clients go when it is not set."""

_OUTRANKS = {"ANTHROPIC_BASE_URL": "ANTHROPIC_API_URL", "OPENAI_BASE_URL": "OPENAI_API_BASE"}


class Routes:
    def __init__(self, defaults: Mapping[str, str | None] = BASE_URLS) -> None:
        self.listeners: list[socket.socket] = []
        self.upstreams: dict[int, Upstream] = {}
        self.swapped: dict[str, tuple[str | None, str]] = {}
        self.left_alone: list[str] = []
        """Variables that only a `.env` file sets."""
        for name, default in defaults.items():
            # Our default would win over the user's own value, and send their key to another server.
            hidden = bool(os.environ.get(_OUTRANKS.get(name, "")))
            if default and not os.environ.get(name) and _in_dotenv(name, _OUTRANKS.get(name, name)):
                hidden = True
                self.left_alone.append(name)
            if url := os.environ.get(name, "").strip() or (None if hidden else default):
                self._take_over(name, url)

    def bypass_outer_proxy(self) -> None:
        """A company's proxy cannot reach our ports."""
        if any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in os.environ):
            hosts = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
            ours = hosts if hosts == "*" else f"{hosts},{LOOPBACK}" if hosts else LOOPBACK
            self.swapped |= {name: (os.environ.get(name), ours) for name in ("no_proxy", "NO_PROXY")}

    def _take_over(self, name: str, url: str) -> None:
        """Only the host changes, so a client builds the same paths as before."""
        try:
            parts = urlsplit(url)
            user, at, host = parts.netloc.rpartition("@")
            upstream = Upstream(f"{parts.scheme}://{host}")
        except (ValueError, ReplayError):
            raise ReplayError(f"{name} is set, but not to an http or https URL. Mend it, or unset it.") from None
        self.listeners.append(listen())
        port = self.listeners[-1].getsockname()[1]
        self.upstreams[port] = upstream
        ours = parts._replace(scheme="http", netloc=f"{user}{at}{LOOPBACK}:{port}").geturl()
        self.swapped[name] = (os.environ.get(name), ours)


def _in_dotenv(*names: str) -> bool:
    assignment = re.compile(rb"(?m)^(?:\xef\xbb\xbf)?\s*(?:export\s+)?(?:%b)\s*[=:]" % "|".join(names).encode())
    for file in (file for folder in (Path.cwd(), *Path.cwd().parents) for file in folder.glob(".env*")):
        with suppress(OSError):
            if file.is_file() and file.suffix not in (".example", ".sample") and assignment.search(file.read_bytes()):
                return True
    return False
