"""Keeps secrets and personal data out of alerts, which end up in CI logs that many people can read."""

from msgspec.structs import replace

from replay.analysis.diffing.texts import Excerpt
from replay.diagnosis.results import CallReport
from replay.diagnosis.stream import Result
from replay.masking.starring import Starrer
from replay.model.body import Body
from replay.providers.common.headers import known_secrets

_TELLING_CHARACTERS = 6


def scrubbed(call: CallReport, result: Result | None) -> CallReport:
    """An excerpt may hold only the middle of a secret, so secrets are looked for in the texts that it was cut from.

    Where those are no longer at hand, nothing is quoted.
    """
    judged = result.judged if result else None
    if judged is None or (judged.link and not judged.parent):
        return replace(call, error=call.error and "it failed", causes=[replace(c, excerpt=None) for c in call.causes])
    finder, known = Starrer(), known_secrets(judged.call.envelope.headers)
    own, parents = _pieces(judged.call.request), _pieces(judged.parent.call.request) if judged.parent else set()
    for piece in own ^ parents:
        finder.body(piece, known)
    causes = [replace(cause, excerpt=cause.excerpt and _starred(cause.excerpt, finder.values)) for cause in call.causes]
    return replace(call, error=call.error and finder.text(call.error, known), causes=causes)


def _pieces(body: Body) -> set[bytes]:
    return {body.frame}.union(*(items.pieces() for items in body.holes.values()))


def _starred(excerpt: Excerpt, secrets: set[str]) -> Excerpt:
    lead, trail, changed = excerpt.lead, excerpt.trail, []
    for middle in (excerpt.removed, excerpt.added):
        line = _with_stars(excerpt.lead + middle + excerpt.trail, secrets)
        start, end = len(lead), len(line) - len(trail)
        changed.append(line[start:end])
        lead, trail = _stars_of_both(lead, line[:start]), _stars_of_both(trail, line[end:])
    return Excerpt(lead, changed[0], changed[1], trail)


def _with_stars(text: str, secrets: set[str]) -> str:
    characters = list(text)
    for secret in secrets:
        size = min(len(secret), _TELLING_CHARACTERS)
        for start in range(len(text) - size + 1):
            if text[start : start + size] in secret:
                characters[start : start + size] = "*" * size
    return "".join(characters)


def _stars_of_both(first: str, second: str) -> str:
    return "".join(one if one == other else "*" for one, other in zip(first, second, strict=True))
