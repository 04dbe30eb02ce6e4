"""Which headers are worth keeping. All others are dropped unread."""

import re
from collections.abc import Iterable

from replay.model.headers import REQUEST_ID_HEADERS

CREDENTIAL_HEADERS = ("x-api-key", "api-key", "x-goog-api-key", "authorization")

_MIN_KNOWN_SECRET = 12  # Dummy keys such as "test" would mask ordinary words.
_KEPT = frozenset(
    {
        *CREDENTIAL_HEADERS,
        *REQUEST_ID_HEADERS,
        # Part of the cache's key, or of whose cache it is.
        *("anthropic-version", "anthropic-beta", "anthropic-workspace-id", "anthropic-organization-id"),
        *("openai-beta", "openai-organization", "openai-project", "x-goog-user-project", "x-grok-conv-id"),
        *("x-litellm-model-id", "x-ms-region"),
        # The client, and its retries.
        *("user-agent", "x-stainless-retry-count", "amz-sdk-request", "retry-after", "content-type", "server"),
    }
)


def kept_headers(headers: Iterable[tuple[str, str]]) -> dict[str, str]:
    kept: dict[str, str] = {}
    for name, value in headers:
        if (name := name.lower()) in _KEPT:
            kept[name] = f"{kept[name]},{value}" if name in kept else value
    return kept


def credential(header_value: str) -> str:
    """The part of a credential header that stays the same from call to call."""
    if signed := re.search(r"Credential=(\w+)", header_value):
        return signed[1]
    return header_value.strip().rpartition(" ")[2]


def known_secrets(headers: dict[str, str]) -> list[str]:
    """A call's own credentials, which an error or a prompt may quote."""
    found = (credential(headers[name]) for name in CREDENTIAL_HEADERS if name in headers)
    return [secret for secret in found if len(secret) >= _MIN_KNOWN_SECRET]


def header_pairs(headers: object) -> Iterable[tuple[str, str]]:
    """Headers from a mapping or from a list of pairs, whose values may be lists or bytes."""
    pairs = headers.items() if isinstance(headers, dict) else headers if isinstance(headers, list) else ()
    for pair in pairs:
        if isinstance(pair, dict):
            pair = pair.get("name"), pair.get("value")
        name, values = pair if isinstance(pair, (list, tuple)) and len(pair) == 2 else (None, None)
        for value in values if isinstance(values, list) else [values]:
            if value is not None:
                yield str(name), value.decode("latin-1") if isinstance(value, bytes) else str(value)
