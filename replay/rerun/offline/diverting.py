"""Sends a Python process's model calls to the recorded replies, whatever URL it gave them."""

import json
import os
import re
import socket
import sys
from collections.abc import Mapping
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from replay.record.adapters.patching import Patcher
from replay.record.frameworks.adapters import NAMING_ADAPTERS
from replay.record.naming import current_names
from replay.record.run.children import prepare_children
from replay.record.run.plan import Plan
from replay.rerun.offline.environment import keep_keys_out, offline_environment

HEADER = "x-replay-call"
"""Holds a diverted request's own URL, its process and its names, as JSON."""


class Diversion(NamedTuple):
    """Where to send which requests. diverting.cjs reads the same fields."""

    server: str
    path: str
    """A pattern for the paths of models. Other services use some of them too."""
    url_sign: str
    body_sign: str
    """So the URL or the body must also match its pattern for a model call."""

    def applies_to(self, method: str, url: str, body: object) -> bool:
        """Whether a request may be for a model. A body that we cannot read, streamed or compressed, counts as one."""
        if method.upper() != "POST" or not re.search(self.path, url.partition("?")[0]):
            return False
        text = body.decode(errors="replace") if isinstance(body, (bytes, bytearray)) else body
        if not isinstance(text, str) or "\ufffd" in text[:8]:
            return True
        return bool(re.search(self.url_sign, url) or re.search(self.body_sign, text))


_diversion: Diversion


def start(plan: Plan) -> None:
    global _diversion
    _diversion = Diversion(**plan.diversion)
    Patcher(
        {"httpx": _httpx, "httpx2": _httpx, "aiohttp": _aiohttp, "urllib3": _urllib3, "http.client": _stdlib}, _give_up
    ).install()
    Patcher(NAMING_ADAPTERS, lambda error: None).install()  # As when the calls were recorded.
    plan.restore_variables()
    keep_keys_out(plan)
    prepare_children(partial(offline_environment, plan))


def _give_up(error: Exception) -> None:
    sys.exit(f"replay: cannot keep this program's model calls off the network ({error!r})")


def _diversion_header(method: str, url: str, body: object) -> dict[str, str]:
    """The header that a diverted request gets, or nothing for a request that is left alone."""
    if not _diversion.applies_to(method, url, body):
        return {}
    return {HEADER: json.dumps({"url": url, "process": os.getpid(), **current_names()._asdict()})}


def _httpx(httpx: ModuleType, patcher: Patcher) -> None:
    """httpx and httpx2. A client of our own takes the call, since the program's transport may lead anywhere."""

    def diverted(request: Any) -> Any:
        try:
            body = request.content
        except httpx.RequestNotRead:
            body = None
        if not (header := _diversion_header(request.method, str(request.url), body)):
            return None
        headers = [*request.headers.raw, *header.items()]
        return httpx.Request("POST", f"{_diversion.server}/", headers=headers, stream=request.stream)

    # For one plain request: nothing is kept open, and loading certificates would only be slow.
    plain = {"verify": False, "trust_env": False, "timeout": None, "limits": httpx.Limits(max_keepalive_connections=0)}
    real_send, real_async_send = httpx.Client.send, httpx.AsyncClient.send

    @patcher.replaces(httpx.Client, "send")
    def send(client: Any, request: Any, **options: Any) -> Any:
        if (ours := diverted(request)) is None:
            return real_send(client, request, **options)
        response = real_send(httpx.Client(**plain), ours, stream=options.get("stream", False))
        response.request = request
        return response

    @patcher.replaces(httpx.AsyncClient, "send")
    async def async_send(client: Any, request: Any, **options: Any) -> Any:
        if (ours := diverted(request)) is None:
            return await real_async_send(client, request, **options)
        response = await real_async_send(httpx.AsyncClient(**plain), ours, stream=options.get("stream", False))
        response.request = request
        return response


def _aiohttp(aiohttp: ModuleType, patcher: Patcher) -> None:
    real_request = aiohttp.ClientSession._request

    @patcher.replaces(aiohttp.ClientSession, "_request")
    async def request(session: Any, method: str, str_or_url: Any, **options: Any) -> Any:
        url = session._build_url(str_or_url).extend_query(options.get("params") or {})
        body = options.get("data") if options.get("json") is None else json.dumps(options["json"], default=str)
        if header := _diversion_header(method, str(url), body):
            options |= {"headers": {**(options.get("headers") or {}), **header}, "params": None, "proxy": None}
            str_or_url = f"{_diversion.server}/"
        return await real_request(session, method, str_or_url, **options)


def _urllib3(urllib3: ModuleType, patcher: Patcher) -> None:
    """botocore and requests."""
    real_urlopen = urllib3.HTTPConnectionPool.urlopen

    @patcher.replaces(urllib3.HTTPConnectionPool, "urlopen")
    def urlopen(
        pool: Any, method: str, url: str, body: Any = None, headers: Any = None, *args: Any, **options: Any
    ) -> Any:
        if header := _diversion_header(method, _absolute(pool.scheme, pool.host, pool.port, url), body):
            headers = {**(headers or pool.headers), **header, "connection": "close"}
            pool, url = urllib3.HTTPConnectionPool(*_address()), "/"
        return real_urlopen(pool, method, url, body, headers, *args, **options)


def _stdlib(client: ModuleType, patcher: Patcher) -> None:
    """http.client, and so urllib."""
    real_request = client.HTTPConnection.request

    @patcher.replaces(client.HTTPConnection, "request")
    def request(
        link: Any, method: str, url: str, body: Any = None, headers: Mapping[str, str] = {}, **options: Any
    ) -> Any:
        scheme = "https" if link.default_port == client.HTTPS_PORT else "http"
        host, port = (link._tunnel_host, link._tunnel_port) if link._tunnel_host else (link.host, link.port)
        if header := _diversion_header(method, _absolute(scheme, host, port, url), body):
            link.close()
            link.sock = socket.create_connection(_address())
            url, headers = "/", {**headers, **header, "Connection": "close"}
        return real_request(link, method, url, body, headers, **options)


def _absolute(scheme: str, host: str, port: int | None, target: str) -> str:
    if not target.startswith("/"):
        return target
    usual = port in (None, 443 if scheme == "https" else 80)
    return f"{scheme}://{f'[{host}]' if ':' in host else host}{'' if usual else f':{port}'}{target}"


def _address() -> tuple[str, int]:
    parts = urlsplit(_diversion.server)
    return parts.hostname or "", parts.port or 0
