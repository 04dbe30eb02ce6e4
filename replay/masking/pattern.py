"""One rule for finding text to mask."""

import re
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import ClassVar

from msgspec import Struct

from replay.masking.fields import Place

Span = tuple[int, int, str]
"""A start, a stop, and the kind of what lies between."""

# A word also starts after an escape that ends in a letter or a digit: `\n`, `%20` or a terminal's `ESC[1m`.
WORD_START = (
    r"(?:(?<![A-Za-z0-9])|(?<=\\[a-z])|(?<=%[0-9A-Fa-f]{2})"
    r"|(?<=\[[mK])|(?<=[\[;]\d[mK])|(?<=[\[;]\d\dm)|(?<=[\[;]\d{3}m))"
)
# These three also match their escaped forms, as in JSON inside a string.
LINE_BREAK = r"(?:\r?\n|(?:\\{1,8}+r)?\\{1,8}+n)"
LINE_NUMBER = r"(?:\d{1,6}+(?:[\t→]|\\{1,8}+(?:t|u2192)))"
QUOTE = r"""\\{0,15}+["'`]"""

LONG_WORD = b"\0long word"
"""A hint that the match has no space in it, and a run of at least 18 letters, digits, dashes and underscores."""
SIX_DIGITS = rb"\d(?:\D{0,6}+\d){5}"
"""A hint that the match has six digits close together."""


class Pattern(Struct, eq=False, dict=True):
    """Masks the expression's group `value` if it has one, and else the whole match."""

    kind: str
    expression: str | re.Pattern[str]
    hints: tuple[bytes, ...] = ()
    """Cheap expressions over lower-cased bytes. If there are any, a text that has none of them is not searched.

    A hint must fit the text both plain and as a JSON string, and have no `|` outside brackets. It is quickest if it
    starts with a rare character.
    """
    accepts: Callable[[re.Match[str]], bool] | None = None
    """A further test of each match, such as a checksum."""
    spares: Callable[[str, str], bool] | None = None
    """Given a JSON field's name and value, whether to leave that value alone."""
    checks_hints: ClassVar[bool] = False
    """Whether `spans` starts from its hints, so that looking for them first would be work done twice."""

    @cached_property
    def regex(self) -> re.Pattern[str]:
        """Compiled on first use, since most patterns are never needed."""
        return re.compile(self.expression, re.ASCII) if isinstance(self.expression, str) else self.expression

    def spans(self, text: str) -> Iterable[Span]:
        at = 0
        while at <= len(text) and (match := self.regex.search(text, at)):
            start, stop = match.span("value" if "value" in self.regex.groupindex else 0)
            accepted = stop > start and (self.accepts is None or self.accepts(match))
            if accepted:
                yield start, stop, self.kind
            # A refused match may hide a true one, but only near its end: rescanning it all is quadratic.
            at = match.end() if accepted else max(match.start() + 1, match.end() - 256)

    def spans_at(self, place: Place, text: str) -> list[Span]:
        """What to mask in a JSON value because of where it stands, as in a field named `password`."""
        return []
