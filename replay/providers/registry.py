"""The formats and vendors that the modules of this package declare, and which format a call is in."""

import re
from collections.abc import Iterable
from functools import lru_cache
from operator import attrgetter

from replay.model.body import Body
from replay.model.dialect import Dialect
from replay.model.jsontext import JsonObject, as_text, dumps
from replay.model.vendor import Vendor
from replay.plugins import declared_in
from replay.providers.anthropic import is_claude
from replay.providers.ollama import is_ollama_url

_DECLARED = declared_in("replay.providers", but=__name__)
_FORMATS = [each for each in _DECLARED if isinstance(each, type) and issubclass(each, Dialect)]

VENDORS = sorted((each for each in _DECLARED if isinstance(each, Vendor)), key=attrgetter("rank"))
# A class with no name is only a base for others.
DIALECTS: list[Dialect] = sorted((each() for each in _FORMATS if hasattr(each, "name")), key=attrgetter("rank"))
_BY_NAME = {dialect.name: dialect for dialect in DIALECTS}
CHAT, ANTHROPIC, OLLAMA = _BY_NAME["chat"], _BY_NAME["anthropic"], _BY_NAME["ollama"]

USAGE_FIELDS = frozenset(field for dialect in DIALECTS for field in dialect.usage_fields)
# What tells a call to a model from other traffic at the same path.
URL_SIGNS = [word for dialect in DIALECTS for word in dialect.telling_urls]
BODY_SIGNS = list(dict.fromkeys(dumps(key) for dialect in DIALECTS for key in dialect.telling_keys))

_COUNTS = frozenset({"input_tokens", "inputTokens", "totalTokens"})
_BESIDE_COUNTS = frozenset({"object", "context_management", "promptTokensDetails", "totalBillableCharacters"})
_NOT_A_CALL = (
    r"/(?:cachedContents|moderations|batches|runs|speech|tokenize[\w-]*)$|[tT]okens$|[eE]mbed(?:dings|Contents?)?$"
)


def any_of(patterns: Iterable[str]) -> str:
    """One pattern for those that are not empty, such as every vendor's `api_hosts`."""
    return f"(?:{'|'.join(filter(None, patterns))})"


@lru_cache(maxsize=1024)
def dialect_at(url: str) -> Dialect | None:
    """The dialect that a URL's path stands for."""
    path = _path(url)
    return next((dialect for dialect in DIALECTS if re.search(f"(?:{dialect.endpoint})$", path)), None)


def asks_a_model(url: str, body: bytes) -> bool:
    """A check without parsing, for a URL that has a dialect. Surveys and SMS gateways use the same paths."""
    if _is_shared_endpoint(url):
        return b'"messages"' in body
    if dialect_at(url) is OLLAMA:
        return b'"model"' in body and b'"messages"' in body
    if any(word in url for word in URL_SIGNS):
        return True
    return any(key in body[-512:] or key in body for key in BODY_SIGNS)  # SDKs put the model first or last.


def only_reply_tells(url: str) -> bool:
    """Many web apps have an `/api/chat` of their own, whose requests look just like Ollama's."""
    return dialect_at(url) is OLLAMA and not is_ollama_url(url)


def dialect_of(url: str, request: Body, reply: JsonObject | None = None) -> Dialect | None:
    """The dialect of a call, or None if it is no request to a model."""
    fields = request.outline()
    dialect = dialect_at(url)
    if dialect is OLLAMA:
        if not (request.holes.get("messages") or fields.get("messages")):
            return None  # It only loads or unloads a model.
        if reply is not None and only_reply_tells(url):
            return _fitting(fields, reply)
    if dialect is not None:
        if _is_shared_endpoint(url) and "anthropic_version" not in fields:
            return _by_shape(request, fields, reply or {}) if "messages" in fields else None
        return dialect
    only_counts = reply and not _COUNTS.isdisjoint(reply) and reply.keys() <= _COUNTS | _BESIDE_COUNTS
    return None if only_counts or re.search(_NOT_A_CALL, _path(url)) else _by_shape(request, fields, reply or {})


def usual_dialect(model: str) -> Dialect:
    """For a call of which the log shows neither the request nor the path."""
    return ANTHROPIC if is_claude(model) else CHAT


def _fitting(fields: JsonObject, reply: JsonObject) -> Dialect | None:
    return next((dialect for dialect in DIALECTS if dialect.fits(fields, reply)), None)


def _by_shape(request: Body, fields: JsonObject, reply: JsonObject) -> Dialect | None:
    found = _fitting(fields, reply)
    if found is not None or "messages" not in fields:
        return found
    # Only the messages are left to tell the two oldest formats apart.
    text = request.raw()
    if re.search(rb'"tool_calls"\s*:|"role"\s*:\s*"(?:system|developer|tool)"|"function"\s*:', text):
        return CHAT
    anthropic = is_claude(as_text(fields.get("model"))) or re.search(rb'"(?:input_schema|tool_use_id)"\s*:', text)
    return ANTHROPIC if anthropic else CHAT


def _is_shared_endpoint(url: str) -> bool:
    """Bedrock and Vertex serve every maker's models, and embeddings, under one path."""
    return _path(url).endswith(("/invoke", "/invoke-with-response-stream", "awPredict"))


def _path(url: str) -> str:
    return url.partition("?")[0].rstrip("/").replace("%3A", ":")
