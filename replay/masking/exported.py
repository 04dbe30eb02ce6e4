"""All that an export masks. That is more than a capture does, because an export leaves the machine."""

import re
from collections.abc import Iterator

from replay.masking.pattern import Pattern, Span
from replay.masking.personal import PERSONAL
from replay.masking.randomness import UUID, is_random
from replay.masking.secrets import CREDENTIALS
from replay.masking.vocabulary import ID_FIELDS, ID_PREFIXES, OPAQUE_FIELDS
from replay.regex import compiled

_SHORTEST = 20
_PROVIDERS_ID = rf"(?:{'|'.join(sorted(ID_PREFIXES))})[_-][\w-]++"
_RUN = rf"\\u[0-9a-fA-F]{{4}}|\\[^/]|(?P<run>(?:[\w+/~-]|\\/){{{_SHORTEST},}}+={{0,2}})"
_KEPT = rf"(?<![A-Za-z0-9])(?:{UUID}|(?<![_+-]){_PROVIDERS_ID})(?![A-Za-z0-9])"
_FOLDER = r"(?:^|\\?/)(?:[a-z][a-z_-]{2,24}+(?:\\?/|$))++"
# Models' and packages' names look random too, but come in short parts of one case.
_UNLIKE_A_NAME = r"[A-Za-z0-9]{14}|(?:[a-z][A-Z].{0,40}?){2}|(?:[A-Z\d]{4,6}-){3}"


class _RandomRuns(Pattern):
    def spans(self, text: str) -> Iterator[Span]:
        for found in self.regex.finditer(text):
            if found["run"] and not text.endswith(";base64,", 0, found.start()):
                for start, stop in _between(_KEPT, text, *found.span()):
                    yield from self._within(text, start, stop)

    def _within(self, text: str, start: int, stop: int) -> Iterator[Span]:
        """All of a run that is random throughout, and else its random parts, such as a hash in a path."""
        for begin, end in _between(_FOLDER, text, start, stop):
            if _looks_random(text[begin:end]):
                yield begin, end, self.kind
            else:
                parts = compiled(r"[A-Za-z0-9]++").finditer(text, begin, end)
                yield from ((*part.span(), self.kind) for part in parts if _looks_random(part[0]))


def _between(gaps: str, text: str, start: int, stop: int) -> Iterator[tuple[int, int]]:
    """What is left of a stretch of text without the matches of `gaps`."""
    at = start
    for gap in compiled(gaps).finditer(text[start:stop]):
        yield at, start + gap.start()
        at = start + gap.end()
    yield at, stop


def _looks_random(run: str) -> bool:
    if len(run) < _SHORTEST or not compiled(_UNLIKE_A_NAME).search(run[:200]):
        return False
    return is_random(run, 0.5 if run.isalpha() else 0.45)


def _is_the_apis(field: str, value: str) -> bool:
    """An id, a signature, or an attachment or reasoning that a provider would refuse if it were changed."""
    if field in ("data", "bytes"):
        return compiled(r"[\w+/=-]{200,}+").fullmatch(value) is not None
    return (field in ID_FIELDS or field in OPAQUE_FIELDS) and " " not in value


# An account's name inside a model's name or a URL.
_ACCOUNTS = {
    b"arn:aws": r"arn:aws[\w-]{0,10}:[\w-]{1,40}:[\w-]{0,30}:(?P<value>\d{12})",
    b"arn%3a": r"(?i)arn%3Aaws[\w-]{0,10}%3A[\w-]{1,40}%3A[\w-]{0,30}%3A(?P<value>\d{12})",
    b"ft:": r"\bft:[\w.-]{1,60}:(?P<value>[\w-]{1,60}):",
    b"/locations/": r"\bprojects/(?P<value>[\w.-]{1,60})/locations/",
}
_TENANTS = [Pattern("tenant", re.compile(expression), (hint,)) for hint, expression in _ACCOUNTS.items()]

RANDOM_RUNS = _RandomRuns("random", _RUN, spares=_is_the_apis)
EXPORTED = (*CREDENTIALS, *PERSONAL, *_TENANTS, RANDOM_RUNS)
