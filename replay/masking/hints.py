"""Rules out most patterns by their hints, which is far quicker than running them."""

import re
import string
from collections.abc import Sequence
from functools import lru_cache

from replay.masking.pattern import LONG_WORD, Pattern, Span
from replay.regex import compiled

_WORDS_TO_ZEROS = bytes(0 if chr(byte) in string.ascii_letters + string.digits + "_-" else 32 for byte in range(256))
_LONG_RUN = bytes(18)
_REST_OF_WORD = re.compile(rb'[^ "]*+')
_PLAIN_NAME = re.compile(
    rb"(?:toolu|call|msg|req|resp)_[A-Za-z0-9]++|"
    rb"[a-z]{0,15}+(?:[A-Z][a-z]{1,15}+|[_-]++(?:[a-z]{1,15}+|[A-Z]{2,15}+(?![a-z])|)|[A-Z]{2,15}+_)*+"
)
_CONTEXT = 60


class Sieve:
    def __init__(self, patterns: Sequence[Pattern], *, is_first_pass: bool = True) -> None:
        self.patterns = patterns
        self._always = {each for each in patterns if not each.hints or (each.checks_hints and not is_first_pass)}
        self._in_long_words = [each for each in patterns if LONG_WORD in each.hints]
        groups: dict[int | None, dict[bytes, set[Pattern]]] = {}
        for each in patterns:
            for hint in () if each in self._always else set(each.hints) - {LONG_WORD}:
                groups.setdefault(_first_byte(hint), {}).setdefault(hint, set()).add(each)
        self._gates = [(first, b"|".join(sorted(group)), group) for first, group in groups.items()]
        """Hints that start with the same byte are looked for in one pass."""

    def likely(self, data: bytes) -> tuple[Pattern, ...]:
        """The patterns that may match, in their order."""
        lowered, found = data.lower(), self._always.copy()
        for first, gate, group in self._gates:
            # Looking for one byte is many times faster than any search.
            if (first is None or first in lowered) and (hit := compiled(gate).search(lowered)):
                for hint, patterns in group.items():
                    if not patterns <= found and compiled(hint).search(lowered, hit.start()):
                        found |= patterns
        if self._in_long_words and (words := _long_words(data)):
            found.update(each for each in self._in_long_words if each.regex.search(words))
        return tuple(filter(found.__contains__, self.patterns)) if found else ()

    def spans(self, text: str, field: str = "") -> list[Span]:
        """What the patterns find in a text, which may be the value of a JSON field."""
        found: list[Span] = []
        for pattern in self.likely(text.encode(errors="replace")):
            if not (field and pattern.spares and pattern.spares(field, text)):
                found += pattern.spans(text)
        return found


@lru_cache(maxsize=256)
def second_pass(patterns: tuple[Pattern, ...]) -> Sieve:
    """A sieve for each string of a body, when the body as a whole has let only these patterns through."""
    return Sieve(patterns, is_first_pass=False)


def _first_byte(hint: bytes) -> int | None:
    found = re.match(rb"(?:\\(\W)|([^\\.^$(\[]))(?![?*{])", hint)
    return found[found.lastindex or 0][0] if found else None


def _long_words(data: bytes) -> str:
    """The words that may be tokens, each with what leads up to it. Names like `getUserById` and call ids are not."""
    shape, end, words = data.translate(_WORDS_TO_ZEROS), 0, []
    while (run := shape.find(_LONG_RUN, end)) >= 0:
        near, end = max(end, run - _CONTEXT), shape.find(b" ", run)
        end = len(data) if end < 0 else end
        if not _PLAIN_NAME.fullmatch(data, run, end):
            start = max(data.rfind(b" ", near, run), data.rfind(b'"', near, run), near)
            end = rest.end() if (rest := _REST_OF_WORD.match(data, end)) else end
            words.append(data[start:end])
    return b" ".join(words).decode("latin-1")
