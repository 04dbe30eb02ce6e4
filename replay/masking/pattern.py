"""One rule for finding text to mask."""

import re
from collections.abc import Callable, Iterable
from functools import cached_property

from replay.masking.fields import Place

Span = tuple[int, int, str]
"""A start, a stop, and the kind of what lies between."""

# JSON inside a string keeps its `\n`, a URL its `%20`, and a terminal's output its `ESC[1m`.
WORD_START = (
    r"(?:(?<![A-Za-z0-9])|(?<=\\[a-z])|(?<=%[0-9A-Fa-f]{2})"
    r"|(?<=\[[mK])|(?<=[\[;]\d[mK])|(?<=[\[;]\d\dm)|(?<=[\[;]\d{3}m))"
)
LINE_BREAK = r"(?:\r?\n|(?:\\{1,8}+r)?\\{1,8}+n)"
LINE_NUMBER = r"(?:\d{1,6}+(?:[\t→]|\\{1,8}+(?:t|u2192)))"
QUOTE = r"""\\{0,15}+["'`]"""

LONG_WORD = b"\0long word"
"""A hint that the match has no space in it, and a run of at least 18 letters, digits, dashes and underscores."""
SIX_DIGITS = rb"\d(?:\D{0,6}+\d){5}"
"""A hint that the match has six digits close together."""


class Pattern:
    """Text to mask: the group `value` if the expression has one, else the whole match.

    `hints` are expressions over lower-cased bytes. One of them is in any text that matches, whether it is written
    plainly or as a JSON string. With none, every text is searched. A hint has its alternatives in
    brackets, and is quickest if it starts with a rare character.

    `field` finds the names of JSON fields whose whole value is of this kind. `spares` is given a field's name and its
    value, and tells whether to leave that value alone.
    """

    checks_hints = False
    """Whether `spans` starts from its hints, so that looking for them first would be work done twice."""

    def __init__(
        self,
        kind: str,
        expression: str | re.Pattern[str],
        hints: tuple[bytes, ...] = (),
        accepts: Callable[[re.Match[str]], bool] | None = None,
        field: re.Pattern[str] | None = None,
        spares: Callable[[str, str], bool] | None = None,
    ) -> None:
        self.kind = kind
        self.hints = hints
        self.accepts = accepts
        self.field = field
        self.spares = spares
        self._expression = expression

    @cached_property
    def regex(self) -> re.Pattern[str]:
        """Compiled on first use, so that a program pays only for the patterns that its texts come near."""
        return re.compile(self._expression, re.ASCII) if isinstance(self._expression, str) else self._expression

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
        """What to mask in a JSON value only because of where it stands."""
        if self.field and self.field.search(place.field) and any(map(str.isdigit, text)):
            return [(0, len(text), self.kind)]
        return []
