"""A loopback port in place of each base URL that a program may read."""

import os
import re
import socket
from collections.abc import Mapping
from urllib.parse import parse_qs, urlsplit

from replay.errors import ReplayError
from replay.providers.headers import CREDENTIAL_HEADERS
from replay.providers.registry import dialect_at
from replay.record.proxy.asgi import Exchange, RefusedError
from replay.record.proxy.serving import LOOPBACK, listen
from replay.record.proxy.upstream import ANTHROPIC, Upstream
from replay.record.run.dotenv import Assignment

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
"""A client that finds both variables of a pair ignores the second."""
_KEY_SHAPES = {
    "ANTHROPIC_BASE_URL": r"sk-ant-",
    "OPENAI_BASE_URL": r"sk-(?:proj|svcacct|admin)-|T3BlbkFJ",
    "GOOGLE_GEMINI_BASE_URL": r"AIza|\bAQ\.|\bya29\.",
}


class Routes:
    def __init__(self, dotenv: list[Assignment], defaults: Mapping[str, str | None] = BASE_URLS) -> None:
        self.listeners: list[socket.socket] = []
        self.upstreams: dict[int, Upstream] = {}
        self.swapped: dict[str, tuple[str | None, str]] = {}
        self.only_in_dotenv: list[str] = []
        self._assumed: dict[int, str] = {}
        """By port, the variables that were not set, and for which we assume the provider's own URL."""
        in_dotenv = {assignment.name for assignment in dotenv}
        for name, default in defaults.items():
            value, outranked = os.environ.get(name, ""), _OUTRANKS.get(name, "")
            if value.strip():
                self._take_over(name, value.strip())
            # Our default must not win over a URL of the user's, or their key would go to another server.
            elif default and not value and in_dotenv & {name, outranked}:
                self.only_in_dotenv.append(name)
            elif default and not os.environ.get(outranked):
                self._assumed[self._take_over(name, default)] = name
        if "ANTHROPIC_BASE_URL" in self._assumed.values() and "ENABLE_TOOL_SEARCH" not in os.environ:
            # Behind a base URL Claude Code turns this off, and so would send another prompt than without us.
            self.swapped["ENABLE_TOOL_SEARCH"] = (None, "true")

    def bypass_outer_proxy(self) -> None:
        """Add our address to NO_PROXY, since a company's proxy cannot reach it."""
        if any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in os.environ):
            hosts = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
            ours = hosts if hosts == "*" else f"{hosts},{LOOPBACK}" if hosts else LOOPBACK
            self.swapped |= {name: (os.environ.get(name), ours) for name in ("no_proxy", "NO_PROXY")}

    def upstream_for(self, exchange: Exchange) -> Upstream:
        """Where we only assumed the provider, refuses a request without its kind of key: that is another server's."""
        upstream, name = self.upstreams[exchange.port], self._assumed.get(exchange.port)
        keys = [exchange.header[each] for each in CREDENTIAL_HEADERS if each in exchange.header]
        keys += parse_qs(exchange.target.partition("?")[2]).get("key", [])
        is_private = keys or dialect_at(upstream.url_for(exchange.target))
        if name and is_private and not re.search(_KEY_SHAPES[name], " ".join(keys)):
            raise RefusedError(
                400,
                f"a request was not sent to {upstream.url}, since it has no key of that provider. "
                f"Export {name} with the URL that the program is meant to call.",
            )
        return upstream

    def _take_over(self, name: str, url: str) -> int:
        """Point a variable at a new port, which is returned. Only the host changes, so paths stay as they were."""
        try:
            parts = urlsplit(url)
            user, at, host = parts.netloc.rpartition("@")
            upstream = Upstream(f"{parts.scheme}://{host}")
        except (ValueError, ReplayError):
            raise ReplayError(f"{name} is set, but not to an http or https URL. Mend it, or unset it.") from None
        self.listeners.append(listen())
        port: int = self.listeners[-1].getsockname()[1]
        self.upstreams[port] = upstream
        ours = parts._replace(scheme="http", netloc=f"{user}{at}{LOOPBACK}:{port}").geturl()
        self.swapped[name] = (os.environ.get(name), ours)
        return port
