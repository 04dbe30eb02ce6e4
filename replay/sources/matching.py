"""Lays a file's fragments over the text around a change, to find the line that wrote it."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from enum import IntEnum
from itertools import islice, takewhile

from msgspec import Struct

from replay.regex import compiled
from replay.sources.clues import BULLET, Clue
from replay.sources.fragments import Fragment
from replay.sources.unsent import is_sent

# All of these count letters and digits.
SURE = 20  # About five words, which two texts seldom share by chance.
_ENOUGH = 6  # "[elided]" or "Today is", if that is a whole sentence or the start of one.
LEAST = 4  # "Time: {now}", if the file is known to be part of the program.
_BEYOND_DOUBT = 40  # With so many, the next line may differ because the file was edited since.
_OTHER_STRING = 12  # After a hole and a quote, the next line may be code, such as `return`, unless it is this long.
_VALUE_WORDS = 3  # "Monday 5 January 2027 at 10:35". More words than that are another text.

_SENTENCE = r"[^=]*\w \w+,? \w[^=]*|[^=]*\w \w+[.!?]\s*"  # As against the line of code that opens a heredoc.
_BREAK = r"[\n。\[\]<>|…]|[.!?]\W"
_OTHER_TEXT = r"[^\W\d][.!?:] +\w|\n+"


class Fit(IntEnum):
    """How a line accounts for a change. A template may only pass on what a text elsewhere spells out."""

    SHORT_TEXT = 1
    TEMPLATE = 2
    TEXT = 3


class Match(Struct, frozen=True):
    fragment: Fragment
    """The text or the hole that has the change."""
    fit: Fit
    hole_size: int
    """How many letters it leaves unexplained. Of two nested templates, the inner one leaves fewer."""
    letters: int
    """How many fit in a row."""


class _Laid(Struct, frozen=True):
    """A fragment, on `Clue.letters[start:end]`."""

    index: int
    start: int
    end: int


def matches_in(fragments: Sequence[Fragment], lines: Sequence[str], clue: Clue, *, is_known: bool) -> list[Match]:
    """The best for each line. A file `is_known` if there is other evidence that the program uses it."""
    best: dict[int, Match] = {}
    tried = set[_Laid]()
    for anchor in _anchors(fragments, clue):
        if anchor in tried:
            continue
        chain = _Chain(fragments, clue, anchor)
        tried.update(chain.laid)
        if (match := chain.match(is_known)) and is_sent(match.fragment, lines, clue):
            line = match.fragment.line
            best[line] = max(match, best.get(line, match), key=strength)
    return list(best.values())


def strength(match: Match) -> tuple[int, int, int]:
    return match.fit, -match.hole_size, match.letters


def _anchors(fragments: Sequence[Fragment], clue: Clue) -> Iterator[_Laid]:
    """Each fragment where it occurs nearest to the change."""
    for index, fragment in enumerate(fragments):
        if (size := len(fragment.letters)) >= LEAST and fragment.letters in clue.letters:
            text, letters, spot = clue.letters, fragment.letters, clue.spot
            starts = {text.rfind(letters, 0, spot), text.rfind(letters, 0, spot + size), text.find(letters, spot)}
            yield from (_Laid(index, start, start + size) for start in starts - {-1})


class _Chain:
    """Fragments that follow each other both in the file and in the text."""

    def __init__(self, fragments: Sequence[Fragment], clue: Clue, anchor: _Laid) -> None:
        self._fragments, self._clue = fragments, clue
        self._is_contradicted = False
        self.laid = [*reversed(list(self._walk(anchor, -1))), anchor, *self._walk(anchor, 1)]
        self._letters = sum(each.end - each.start for each in self.laid)

    def _walk(self, last: _Laid, step: int) -> Iterator[_Laid]:
        fragments, letters = self._fragments, self._clue.letters
        has_hole = has_edge = False
        for index in range(last.index + step, len(fragments) if step > 0 else -1, step):
            fragment = fragments[index]
            has_edge = has_edge or fragments[max(index, index - step)].opens
            if fragment.is_hole:
                has_hole = True
                continue
            size, is_same_line = len(fragment.letters), fragment.line == fragments[last.index].line
            if not has_hole:
                start = last.end if step > 0 else last.start - size
                start = start if start >= 0 and letters.startswith(fragment.letters, start) else -1
            elif has_edge and size < (LEAST if is_same_line else _OTHER_STRING):
                return
            elif step > 0:
                start = letters.find(fragment.letters, last.end)
            else:
                start = letters.rfind(fragment.letters, 0, last.start)
            if start < 0:
                is_text = is_same_line or bool(compiled(_SENTENCE).fullmatch(fragment.text))
                self._is_contradicted |= is_text and not has_edge and fragment.letters not in letters
                return
            yield (last := _Laid(index, start, start + size))
            has_hole = has_edge = False

    def match(self, is_known: bool) -> Match | None:
        if self._is_contradicted and self._letters < _BEYOND_DOUBT:
            return None
        spot = self._clue.spot
        if covering := next((each for each in self.laid if each.start <= spot < each.end), None):
            return self._as_text(covering)
        return self._as_template(is_known)

    def _as_text(self, covering: _Laid) -> Match | None:
        clue, fragment = self._clue, self._fragments[covering.index]
        if clue.is_value or (clue.in_history and not self._begins_at_change(covering)):
            return None
        if self._letters >= SURE:
            return Match(fragment, Fit.TEXT, 0, self._letters)
        is_whole = self._fills_sentences() and not fragment.text.strip().isidentifier()
        if self._letters >= _ENOUGH and self._is_string(covering) and is_whole:
            return Match(fragment, Fit.SHORT_TEXT, 0, self._letters)
        return None

    def _is_string(self, laid: _Laid) -> bool:
        """Whether it follows a quote or a hole, and so is no code."""
        return self._fragments[laid.index].opens or self._hole_beside(laid, -1) is not None

    def _begins_at_change(self, covering: _Laid) -> bool:
        """Whether the code put this string here, and a message does not just quote it or end in the middle of it."""
        clue = self._clue
        lead = clue.text[: clue.places[covering.start]]
        return self._is_string(covering) and clue.spot - covering.start < LEAST and not lead.endswith(('"', "'", "`"))

    def _as_template(self, is_known: bool) -> Match | None:
        clue = self._clue
        left = next((each for each in reversed(self.laid) if each.end <= clue.spot), None)
        right = next((each for each in self.laid if each.start > clue.spot), None)
        near, step = (left, 1) if left else (self.laid[0], -1)
        if (hole := self._hole_beside(near, step)) is None:
            return None
        between = clue.text[clue.places[near.end - 1] + 1 : clue.start] if left else self._up_to(near, clue.start)
        if not (left and right) and not _are_values(between, self._holes(near, step), clue):
            return None
        # In a message, only a count can open what the code put there. Anything else was edited before it got here.
        if clue.in_history and (left or any(map(str.isalpha, between))):
            return None
        if self._letters < (SURE if not self._fills_sentences() else LEAST if is_known else _ENOUGH):
            return None
        line_start, line_end = clue.text.rfind("\n", 0, clue.start), (clue.text + "\n").find("\n", clue.start)
        start = left.end if left else bisect_left(clue.places, line_start)
        end = right.start if right else bisect_left(clue.places, line_end)
        return Match(hole, Fit.TEMPLATE, end - start, self._letters)

    def _up_to(self, laid: _Laid, start: int) -> str:
        return self._clue.text[start : self._clue.places[laid.start]]

    def _holes(self, laid: _Laid, step: int) -> int:
        """How many lie in a row beside it."""
        beyond = islice(self._fragments[laid.index :: step], 1, None)
        return len(list(takewhile(lambda each: each.is_hole, beyond))) if self._hole_beside(laid, step) else 0

    def _hole_beside(self, laid: _Laid, step: int) -> Fragment | None:
        index, fragments = laid.index + step, self._fragments
        if not (0 <= index < len(fragments) and fragments[index].is_hole):
            return None
        # After a quote, only the next two lines can go on with the same string.
        is_far = abs(fragments[index].line - fragments[laid.index].line) > 2
        return None if is_far and fragments[max(index, laid.index)].opens else fragments[index]

    def _fills_sentences(self) -> bool:
        """Whether the chain and its holes leave no word of their sentences unexplained."""
        clue, first, last = self._clue, self.laid[0], self.laid[-1]
        before = compiled(_BREAK).split(self._up_to(first, 0))[-1]
        rest = clue.text[clue.places[last.end - 1] + 1 :].lstrip(":")
        after = compiled(_BREAK).split(rest)[0]
        sides = (before, self._holes(first, -1)), (after, self._holes(last, 1))
        return all(_words(rest) <= _VALUE_WORDS * holes for rest, holes in sides)


def _are_values(between: str, holes: int, clue: Clue) -> bool:
    """Whether the text from a template's last known word to the change can be what fills its holes."""
    lines = [line for line in between.split("\n")[1:] if line.strip()]
    if lines and all(map(compiled(BULLET).match, lines)) and not clue.is_value:
        return True
    between = compiled(r"^[\W_]+|\s+$").sub("", between)
    return len(compiled(_OTHER_TEXT).findall(between)) < holes and _words(between) <= _VALUE_WORDS * holes


def _words(text: str) -> int:
    return len(compiled(r"\b[^\W\d]{2,}\b").findall(text))
