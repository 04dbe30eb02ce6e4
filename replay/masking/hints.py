"""Quick tests on bytes that spare most texts the patterns' own, far slower, search."""

import re
import string
from collections.abc import Sequence
from functools import cache

from replay.masking.pattern import LONG_WORD, Pattern

_WORDS_TO_ZEROS = bytes(0 if chr(byte) in string.ascii_letters + string.digits + "_-" else 32 for byte in range(256))
_LONG_RUN = bytes(18)
_REST_OF_WORD = re.compile(rb'[^ "]*+')
_PLAIN_NAME = re.compile(
    rb"(?:toolu|call|msg|req|resp)_[A-Za-z0-9]++|"
    rb"[a-z]{0,15}+(?:[A-Z][a-z]{1,15}+|[_-]++(?:[a-z]{1,15}+|[A-Z]{2,15}+(?![a-z])|)|[A-Z]{2,15}+_)*+"
)
_CONTEXT = 60
_SIEVES_REMEMBERED = 256


class Sieve:
    def __init__(self, patterns: Sequence[Pattern], *, is_first: bool = True) -> None:
        self.patterns = patterns
        self._always = {each for each in patterns if not each.hints or (each.checks_hints and not is_first)}
        self._in_long_words = [each for each in patterns if LONG_WORD in each.hints]
        groups: dict[int | None, dict[bytes, set[Pattern]]] = {}
        for each in patterns:
            for hint in () if each in self._always else set(each.hints) - {LONG_WORD}:
                groups.setdefault(_first_byte(hint), {}).setdefault(hint, set()).add(each)
        self._gates = [(first, b"|".join(sorted(group)), group) for first, group in groups.items()]
        """Hints that start with the same byte are looked for in one pass."""
        self._finer: dict[tuple[Pattern, ...], Sieve] = {}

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

    def of(self, patterns: tuple[Pattern, ...]) -> "Sieve":
        """A sieve for the parts of a text that let only these through."""
        if (finer := self._finer.get(patterns)) is None:
            if len(self._finer) >= _SIEVES_REMEMBERED:
                self._finer = {}
            finer = self._finer[patterns] = Sieve(patterns, is_first=False)
        return finer


@cache
def compiled(hint: bytes) -> re.Pattern[bytes]:
    return re.compile(hint)


def _first_byte(hint: bytes) -> int | None:
    found = re.match(rb"(?:\\(\W)|([^\\.^$(\[]))(?![?*{])", hint)
    return found[found.lastindex or 0][0] if found else None


def _long_words(data: bytes) -> str:
    """With what stands just before each. Plain names, of which source code has many, and calls' ids are left out."""
    shape, end, words = data.translate(_WORDS_TO_ZEROS), 0, []
    while (run := shape.find(_LONG_RUN, end)) >= 0:
        near, end = max(end, run - _CONTEXT), shape.find(b" ", run)
        end = len(data) if end < 0 else end
        if not _PLAIN_NAME.fullmatch(data, run, end):
            start = max(data.rfind(b" ", near, run), data.rfind(b'"', near, run), near)
            end = rest.end() if (rest := _REST_OF_WORD.match(data, end)) else end
            words.append(data[start:end])
    return b" ".join(words).decode("latin-1")
