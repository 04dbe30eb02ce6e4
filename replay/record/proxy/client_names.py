"""The session and the agent of a call that arrives over HTTP."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial

import msgspec

from replay.model.jsontext import Json, dig
from replay.providers.common.agent_headers import names_from
from replay.record.naming import Names


class _InnerRequest(msgspec.Struct):
    session_id: Json = None


class _Outline(msgspec.Struct):
    """Only the fields that can name a session. The decoder skips the prompt."""

    metadata: Json = None
    request: _InnerRequest | None = None


_decode = msgspec.json.Decoder(_Outline).decode


def client_names(headers: Mapping[str, str], body: bytes) -> Names:
    names = names_from(headers)
    if not names[0] and b"session_" in body:
        with suppress(ValueError, RecursionError):
            names = names_from(headers, partial(dig, msgspec.to_builtins(_decode(body))))
    return Names(*names)
