"""The one server that a proxy forwards to."""

import re
from contextlib import suppress
from functools import cached_property
from ipaddress import ip_address, ip_network
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import httpx2

from replay.errors import ReplayError
from replay.providers.registry import VENDORS
from replay.record.proxy.asgi import RefusedError


class Upstream:
    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url.strip())
            usable = parts.scheme in ("http", "https") and parts.port != 0 and httpx2.URL(url.strip()).host
        except (ValueError, httpx2.InvalidURL):
            usable = False
        if not usable:
            raise ReplayError("the upstream must be an http or https URL, such as https://api.anthropic.com")
        if parts.username is not None or parts.query or parts.fragment:
            raise ReplayError("the upstream's URL cannot hold a password or a query: the client sends its own")
        self.url = f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/')}"
        self._parts = parts
        known = (base for vendor in VENDORS for base in vendor.base_urls if base.default == self.url)
        self._prefixes = next((base.missing_prefixes for base in known), {})

    def url_for(self, target: str) -> str:
        """Where a request goes. No target can lead to another host, or out of the upstream's path."""
        if not target.startswith("/"):
            raise RefusedError(400, f"this proxy forwards only to {self.url}. Use it as a base URL, not as HTTP_PROXY.")
        if ".." in re.split(r"[/\\;]", unquote(target.partition("?")[0])):
            raise RefusedError(400, "a path with `..` in it is not forwarded")
        prefix = next((prefix for start, prefix in self._prefixes.items() if target.startswith(start)), "")
        return self.url + prefix + target

    @cached_property
    def transport(self) -> httpx2.AsyncHTTPTransport:
        """Not a client, which would add headers, keep cookies and decode bodies."""
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=32, keepalive_expiry=30)
        return httpx2.AsyncHTTPTransport(limits=limits, proxy=outer_proxy(self._parts))


def outer_proxy(url: SplitResult, also_exempt: str = "") -> str | None:
    """The proxy through which this machine reaches a URL, if it needs one. `also_exempt` adds to NO_PROXY."""
    proxies, host = getproxies(), url.hostname
    found = proxies.get(url.scheme) or proxies.get("all")
    if not found or not host or is_loopback(host) or proxy_bypass(host):
        return None
    entries = re.findall(r"[^,\s]+", f"{proxies.get('no', '')},{also_exempt}".lower())
    if any(_exempts(entry, host, port_of(url)) for entry in entries):
        return None
    return found if "://" in found else f"http://{found}"


def _exempts(entry: str, host: str, port: int) -> bool:
    """Whether an entry of NO_PROXY covers a host. It may be a domain, have a wildcard or a port, or be a range."""
    name = entry.rpartition("://")[2].removesuffix(f":{port}").strip("[]")
    with suppress(ValueError):
        return ip_address(host) in ip_network(name, strict=False)
    return name == "*" or f".{host}".endswith(f".{name.lstrip('*.')}")


def port_of(url: SplitResult) -> int:
    return url.port or (443 if url.scheme == "https" else 1080 if url.scheme.startswith("socks") else 80)


def is_loopback(host: str) -> bool:
    return re.fullmatch(r"localhost|::1|127(\.\d+){3}", host) is not None
