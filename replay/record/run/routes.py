"""A loopback port in place of each base URL that a program may read."""

import os
import re
import socket
from collections.abc import Iterable
from urllib.parse import parse_qs, urlsplit

from replay.errors import ReplayError
from replay.model.vendor import BaseUrl, Vendor
from replay.providers.common.headers import CREDENTIAL_HEADERS
from replay.providers.registry import VENDORS, dialect_at
from replay.record.proxy.asgi import Exchange, RefusedError
from replay.record.proxy.serving import LOOPBACK, listen
from replay.record.proxy.upstream import Upstream
from replay.record.run.dotenv import Assignment


class Routes:
    def __init__(self, dotenv: list[Assignment], vendors: Iterable[Vendor] = VENDORS, *, offline: bool = False) -> None:
        self.listeners: list[socket.socket] = []
        self.upstreams: dict[int, Upstream] = {}
        self.swapped: dict[str, tuple[str | None, str]] = {}
        self.only_in_dotenv: list[str] = []
        self._assumed: dict[int, tuple[str, str]] = {}
        """By port, each variable that was not set, for which we assume the vendor's own URL, and its keys' shape."""
        in_dotenv = {assignment.name for assignment in dotenv}
        for vendor in vendors:
            for base in vendor.base_urls:
                if offline or not base.is_signed:
                    self._route(base, vendor.key_shape, in_dotenv)

    def _route(self, base: BaseUrl, key_shape: str, in_dotenv: set[str]) -> None:
        name, value, default = base.variable, os.environ.get(base.variable, ""), base.default_url()
        if value.strip():
            self._take_over(name, value.strip())
        # Our default must not win over a URL of the user's, or their key would go to another server.
        elif default and not value and in_dotenv & {name, base.outranks}:
            self.only_in_dotenv.append(name)
        elif default and not os.environ.get(base.outranks):
            self._assumed[self._take_over(name, default)] = name, key_shape
            self.swapped |= {other: (None, ours) for other, ours in base.also_set.items() if other not in os.environ}

    def bypass_outer_proxy(self) -> None:
        """Add our address to NO_PROXY, since a company's proxy cannot reach it."""
        if any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in os.environ):
            hosts = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
            ours = hosts if hosts == "*" else f"{hosts},{LOOPBACK}" if hosts else LOOPBACK
            self.swapped |= {name: (os.environ.get(name), ours) for name in ("no_proxy", "NO_PROXY")}

    def upstream_for(self, exchange: Exchange) -> Upstream:
        """Where we only assumed the provider, refuses a request without its kind of key: that is another server's."""
        upstream, (name, shape) = self.upstreams[exchange.port], self._assumed.get(exchange.port, ("", ""))
        keys = [exchange.header[each] for each in CREDENTIAL_HEADERS if each in exchange.header]
        keys += parse_qs(exchange.target.partition("?")[2]).get("key", [])
        is_private = keys or dialect_at(upstream.url_for(exchange.target))
        if name and is_private and not (shape and re.search(shape, " ".join(keys))):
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
