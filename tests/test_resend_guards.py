"""The checks ahead of a resend, as functions of text. Nothing here resolves a name or opens a socket."""

import socket

import httpx2
import pytest

from replay.errors import ReplayError
from replay.rerun.resend.budget import Pace
from replay.rerun.resend.destination import checked_destination, headers_for, read_key, url_for
from tests.support.conversations import Claude
from tests.support.opening import open_target

NAMES = {
    "localhost": ["::1", "127.0.0.1"],
    "api.example": ["192.0.2.7"],
    "127.0.0.1.example": ["192.0.2.7"],
    "inner.example": ["192.0.2.7", "169.254.169.254"],
}


@pytest.fixture(autouse=True)
def _no_network(monkeypatch):
    def refuse(*args, **kwargs):
        raise AssertionError("a guard touched the network")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)


def check(url, **options):
    def look_up(host):
        if host not in NAMES:
            raise socket.gaierror("unknown name")
        return NAMES[host]

    return checked_destination(url, resolver=look_up, **options)


def node_at(url, headers=None):
    chat = Claude()
    chat.url, chat.fields = url, {"headers": headers or {}}
    return open_target(chat.turns(1).save()).diagnosed.judged("chat:1")


@pytest.mark.parametrize("url", ["https://api.example", "http://localhost:80", "http://127.0.0.2", "http://[::1]:8080"])
def test_https_and_loopback_pass(url):
    assert check(url) == httpx2.URL(url)


@pytest.mark.parametrize("url", ["http://api.example", "http://192.0.2.7:8000", "http://127.0.0.1.example"])
def test_plain_http_to_another_machine_needs_the_option(url):
    with pytest.raises(ReplayError, match="--allow-http"):
        check(url)
    assert check(url, allow_http=True).scheme == "http"


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize(
    "host",
    [
        *("169.254.169.254", "[fe80::1]", "[::ffff:169.254.169.254]", "[64:ff9b::a9fe:a9fe]", "[fd00:ec2::254]"),
        *("100.100.100.200", "0.0.0.0", "Metadata.Google.Internal.", "inner.example"),
    ],
)
def test_link_local_and_metadata_addresses_are_always_refused(scheme, host):
    with pytest.raises(ReplayError, match="metadata"):
        check(f"{scheme}://{host}", allow_http=True)


@pytest.mark.parametrize(
    "url",
    [
        *("https://me:hunter2@api.example", "https://api.example?key=hunter2", "https://api.example/#hunter2"),
        *("api.example", "ftp://api.example", "https://", "https://api.example:hunter2", "https://unknown.example"),
    ],
)
def test_other_urls_are_refused_without_being_echoed(url):
    with pytest.raises(ReplayError, match="--to") as refusal:
        check(url)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("to", "recorded", "url"),
    [
        ("", "https://other.example/v1/messages", "/v1/messages"),
        ("/v1/", "https://other.example/v1/messages", "/v1/messages"),
        ("/v1/messages", "https://other.example/v1/messages", "/v1/messages"),
        ("/gateway", "", "/gateway/v1/messages"),
        ("", "https://[redacted:key:0:0]@other.example//third.example/v1/messages", "/third.example/v1/messages"),
        ("", "@other.example/v1/messages?api-version=1&key=k", "/@other.example/v1/messages?api-version=1"),
    ],
)
def test_the_capture_gives_only_a_path(to, recorded, url):
    assert url_for(check(f"https://api.example{to}"), node_at(recorded)) == f"https://api.example{url}"


def test_a_recorded_path_cannot_climb():
    with pytest.raises(ReplayError, match="climbs"):
        url_for(check("https://api.example/team"), node_at("https://other.example/%2e%2e/v1/messages"))


def test_a_recorded_credential_lends_only_its_header_name():
    node = node_at(Claude.url, {"authorization": "Bearer old", "anthropic-beta": "a\r\nx-more: b"})
    headers = headers_for(node, Claude.url, "new")
    assert headers["authorization"] == "Bearer new"
    assert headers.keys() == {"authorization", "anthropic-version", "content-type", "user-agent"}


@pytest.mark.parametrize(
    ("variable", "value", "host", "told"),
    [
        ("MY_KEY", "", "api.example", "MY_KEY is not set"),
        ("sk-hunter2", "", "api.example", "not the key itself"),
        ("gsk_hunter2", "", "api.example", "not set"),
        ("MY_KEY", "hunter2\nx-more: b", "api.example", "characters"),
        ("MY_KEY", "AKIAhunter2", "bedrock-runtime.us-east-1.amazonaws.com", "does not sign"),
        (None, "", "bedrock-runtime.us-east-1.amazonaws.com", "Bedrock API key"),
    ],
)
def test_an_unusable_key_is_refused_without_being_echoed(monkeypatch, variable, value, host, told):
    monkeypatch.setenv("MY_KEY", value)
    with pytest.raises(ReplayError, match=told) as refusal:
        read_key(variable, httpx2.URL(f"https://{host}"))
    assert "hunter2" not in str(refusal.value)


def test_attempts_keep_to_the_rate_and_to_a_longer_retry_after():
    waits = []
    pace = Pace(30, lambda: sum(waits), waits.append)
    for asked in (0, 0, 7, 1):
        pace.hold(asked)
        pace.wait()
    assert waits == [0, 2, 7, 2]
