"""Signs that a call reached another cache than its parent did."""

import re
from collections.abc import Iterator

from replay.analysis.causes.settings import changed_model
from replay.analysis.pair import Pair
from replay.analysis.stages import JudgedCall
from replay.diagnosis.results import Cause, Evidence, Excerpt
from replay.model import placeholders
from replay.model.jsontext import Json, dumps
from replay.providers.headers import CREDENTIAL_HEADERS, credential
from replay.wording import brief

_ACCOUNT_HEADERS = {
    "anthropic-workspace-id": "workspace",
    "anthropic-organization-id": "organisation",
    "openai-organization": "organisation",
    "openai-project": "project",
    "x-goog-user-project": "project",
    "x-litellm-model-id": "LiteLLM deployment",
    "x-ms-region": "region",
    "x-grok-conv-id": "x-grok-conv-id",
}


def identity_causes(pair: Pair) -> Iterator[Cause]:
    """Only the first sign is named."""
    old, new = pair.parent, pair.child
    same_origin = old.call.envelope == new.call.envelope and old.call.request.frame == new.call.request.frame
    if same_origin and (old.reply.upstream, _accounts(old)) == (new.reply.upstream, _accounts(new)):
        return
    if changed_model(old, new):
        return
    for what, path, before, after, evidence in _identities(old, new):
        if not placeholders.may_be_equal(before, after) and (path or (before and after)):
            told = f"{what} changed" if path else f"it went to another {what}"
            scope = "the whole conversation" if pair.continues else "all conversations that share this prefix"
            secret = what == "API key"
            yield Cause(
                "cache-identity",
                path,
                f"{told}, and each has its own cache"
                if evidence == "confirmed"
                else f"{told}, which may have its own cache",
                f"keep one {what} for {scope}" + ("; pin it with provider.order" if what == "upstream" else ""),
                excerpt=None
                if secret
                else Excerpt("", brief(str(before or "(not sent)")), brief(str(after or "(not sent)")), ""),
                evidence=evidence,
                place=what,
            )
            return


def has_other_keys(pair: Pair) -> bool:
    """Whether a secret that is the same in both calls, even just the API key, would look different."""
    old, new = (placeholders.masked_with(dumps(_accounts(node))) for node in (pair.parent, pair.child))
    return pair.other_keys or placeholders.other_keys(old, new)


def _identities(old: JudgedCall, new: JudgedCall) -> Iterator[tuple[str, str, Json, Json, Evidence]]:
    yield "upstream", "", old.reply.upstream, new.reply.upstream, "confirmed"
    yield "host", "", old.host, new.host, "confirmed"
    yield "project or region", "", _location(old.call.envelope.url), _location(new.call.envelope.url), "confirmed"
    before, after = _accounts(old), _accounts(new)
    for name, what in _ACCOUNT_HEADERS.items():
        yield what, "", before.get(name), after.get(name), "confirmed"
    for name in ("cache_salt", "id_slot", "prompt_cache_key"):
        certain = name != "prompt_cache_key" or new.rules.cache_key_separates
        yield (
            name,
            name,
            old.call.request.get(name),
            new.call.request.get(name),
            "confirmed" if certain else "suspected",
        )
    if "anthropic-workspace-id" not in before or "anthropic-workspace-id" not in after:
        for name in CREDENTIAL_HEADERS:  # Keys of one workspace share a cache, and tokens are renewed.
            yield "API key", "", credential(before.get(name, "")), credential(after.get(name, "")), "suspected"


def _accounts(node: JudgedCall) -> dict[str, str]:
    headers = node.call.headers
    return {name: value for name, value in headers.items() if name in _ACCOUNT_HEADERS or name in CREDENTIAL_HEADERS}


def _location(url: str) -> str:
    found = re.search(r"/projects/[^/]+/locations/[^/]+", url)
    return found[0] if found else ""
