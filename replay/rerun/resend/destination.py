"""Where a resend goes, and with which headers. The capture gives a path and nothing more."""

import os
import re
import socket
from collections.abc import Callable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

import httpx2

from replay.analysis.stages import JudgedCall
from replay.errors import ReplayError
from replay.providers.common.headers import CREDENTIAL_HEADERS, RESENT_HEADERS
from replay.providers.registry import dialect_at
from replay.rerun.fixes.drafts import writable_dialect

Resolver = Callable[[str], list[str]]

_METADATA_NAMES = ("metadata", "metadata.goog", "metadata.google.internal", "instance-data")
# Metadata services outside the link-local ranges: AWS and Google on IPv6, Alibaba, Azure and Oracle.
_METADATA = tuple(map(ip_network, ("fd00:ec2::/32", "fd20:ce::254", "100.100.100.200", "168.63.129.16", "192.0.0.192")))
_NAT64 = ip_network("64:ff9b::/96")
_KEPT_QUERY = ("beta", "api-version")


def resolve(host: str) -> list[str]:
    return [str(entry[4][0]) for entry in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]


def checked_destination(text: str, *, allow_http: bool = False, resolver: Resolver = resolve) -> httpx2.URL:
    """The URL of --to, parsed by the library that will connect to it. Nothing is connected to here."""
    try:
        url = httpx2.URL(text.strip())
        host = url.raw_host.decode().rstrip(".")
    except (httpx2.InvalidURL, UnicodeError) as error:
        raise ReplayError("--to is not a URL; it should look like https://api.anthropic.com") from error
    if url.scheme not in ("http", "https") or not host or (url.port or 0) > 65_535:
        raise ReplayError("--to must start with https:// or http://, and name a server")
    if url.userinfo or url.query or url.fragment:
        raise ReplayError("--to must have no user, password, query or fragment; name the key's variable with --key-env")
    if host in _METADATA_NAMES:
        raise ReplayError(f"--to {host} is a cloud's metadata service, and replay sends nothing there")
    try:
        addresses, named = [_address(host)], False
    except ValueError:
        addresses, named = [], True
    is_local = host == "localhost" if named else addresses[0].is_loopback
    if url.scheme == "http" and not is_local and not allow_http and not any(map(_is_off_limits, addresses)):
        raise ReplayError(
            f"plain http would show the key and the prompts to the network on the way to {host}.",
            "Use https, or add --allow-http if you trust that network.",
        )
    try:
        addresses = addresses or [_address(found) for found in resolver(host)]
    except (OSError, UnicodeError) as error:
        raise ReplayError(f"--to {host}: cannot find that server ({error})") from error
    if address := next(filter(_is_off_limits, addresses), None):
        raise ReplayError(f"--to {host} is a link-local, metadata or unspecified address ({address}); nothing was sent")
    return url


def read_key(variable: str | None, destination: httpx2.URL) -> str:
    """The one place where a resend reads a credential."""
    if variable is not None and not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,63}", variable):
        raise ReplayError("--key-env takes the name of an environment variable, not the key itself")
    key = os.environ.get(variable, "").strip() if variable else ""
    if variable and not key:
        shown = variable if variable.isupper() and not variable.startswith(("AKIA", "ASIA")) else "that variable"
        raise ReplayError(f"--key-env: {shown} is not set, or is empty")
    if not (key.isascii() and key.isprintable()):
        raise ReplayError(f"--key-env: the value of {variable} has characters that no key has")
    if destination.host.endswith(".amazonaws.com") and (not key or key.startswith(("AKIA", "ASIA"))):
        raise ReplayError(
            "replay does not sign requests with AWS access keys.",
            "Make a Bedrock API key and name it: --key-env AWS_BEARER_TOKEN_BEDROCK",
        )
    return key


def url_for(destination: httpx2.URL, judged: JudgedCall) -> str:
    """The destination with the call's path. An end that the path starts with, such as /v1, is not repeated."""
    dialect = writable_dialect(judged.call)
    # Not urlsplit, which takes a placeholder's brackets for a malformed address.
    path, _, recorded_query = re.sub(r"^[^/?#]*//[^/?#]*", "", judged.call.envelope.url).partition("?")
    path = path.replace("%3Astream", ":stream").rstrip("/")
    if dialect_at(path) is not dialect:
        if "{model}" in dialect.default_path and not judged.model:
            raise ReplayError(f"{judged.id} has no URL and names no model, so it has no path to be sent to")
        path = dialect.default_path.format(model=quote(judged.model.removeprefix("models/"), safe=""))
    for streamed, whole in dialect.unstreamed_paths:
        path = path.removesuffix(streamed) + whole if path.endswith(streamed) else path
    if ".." in re.split(r"[/\\]", unquote(path)):
        raise ReplayError(f"the recorded path of {judged.id} climbs out of its folder with `..`")
    base = destination.raw_path.decode().split("/")
    base, own = list(filter(None, base)), list(filter(None, quote(path, safe="/%:@").split("/")))
    overlap = next(size for size in range(len(base), -1, -1) if base[len(base) - size :] == own[:size])
    query = urlencode([pair for pair in parse_qsl(recorded_query) if pair[0] in _KEPT_QUERY])
    whole = "/" + "/".join(base + own[overlap:]) + (f"?{query}" if query else "")
    return str(destination.copy_with(raw_path=whole.encode()))


def headers_for(judged: JudgedCall, url: str, key: str) -> dict[str, str]:
    """Of the recorded headers, only those that are part of the cache key."""
    dialect, recorded, path = writable_dialect(judged.call), judged.call.envelope.headers, urlsplit(url).path
    headers = {"content-type": "application/json", "user-agent": "replay-resend"} | dialect.required_headers(path)
    headers |= {
        name: recorded[name] for name in RESENT_HEADERS if re.fullmatch(r"[!-~]+( +[!-~]+)*", recorded.get(name, ""))
    }
    if key:
        # A recorded credential tells by its header's name, never by its value, where the server expects a key.
        usual, used = dialect.key_header(path, recorded), [name for name in CREDENTIAL_HEADERS if name in recorded]
        name = usual if usual in used or not used else used[0]
        headers[name] = f"Bearer {key}" if name == "authorization" else key
    return headers


def _address(text: str) -> IPv4Address | IPv6Address:
    address = ip_address(text.partition("%")[0])
    if isinstance(address, IPv6Address):
        return IPv4Address(address.packed[-4:]) if address in _NAT64 else address.ipv4_mapped or address
    return address


def _is_off_limits(address: IPv4Address | IPv6Address) -> bool:
    special = address.is_link_local or address.is_multicast or address.is_unspecified
    return special or any(address in network for network in _METADATA)
