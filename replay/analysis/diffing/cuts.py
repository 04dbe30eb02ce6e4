"""Two versions of a text that differ only in what was cut from them, and in the marks that were left there."""

import re
from functools import lru_cache
from itertools import pairwise

from msgspec import Struct

from replay.analysis.diffing.sequences import common_ends
from replay.model import placeholders
from replay.regex import compiled

_MARK = f"(?P<loggers>{placeholders.CUT})|{placeholders.CUT_REMARK}"
_LONGEST_MARK = 400
_LONGEST_HINT = max(map(len, placeholders.CUT_HINTS))
_AROUND_MARKS = " \t\r\n.…-=*~"
_LEAST_KEPT = 20  # Characters. A text that keeps fewer ahead of bare dots was replaced, not cut.
_PROBE = 32  # Characters, which are enough to find one place in two versions of a text.


class Mark(Struct, frozen=True, gc=False):
    """`text[start:end]` stands for what was cut, with the dots and spaces around it."""

    start: int
    end: int
    length: int = 0
    """Without those dots and spaces, which may be the text's own."""
    wording: str = ""
    """Without its numbers."""
    is_loggers: bool = False
    """No program writes such a mark."""
    characters: int = 0
    """How many it says were cut, or how long the text was: marks do either."""
    is_exact: bool = False


class Cut(Struct, frozen=True, gc=False):
    old: Mark | None
    new: Mark | None
    shortened: int
    """By how many characters the new version shows less than the old."""

    @property
    def is_loggers(self) -> bool:
        return all(mark.is_loggers for mark in (self.old, self.new) if mark)

    @property
    def hidden_growth(self) -> int:
        """By how many characters the whole text grew, if the marks show that it changed."""
        old, new = self.old, self.new
        if not (old and new and old.characters and new.characters) or old.characters == new.characters:
            return 0
        is_too_rough = self.shortened and not (old.is_exact and new.is_exact)
        return 0 if is_too_rough else new.characters - old.characters - self.shortened


def cut_between(before: str, after: str) -> Cut | None:
    """None if they also differ in something that both show."""
    if not _may_have_mark(before, after):
        return None
    start, end = common_ends(before, after)
    if min(len(before), len(after)) - start - end > 4 * _LONGEST_MARK and not _has_mark_at(start, before, after):
        return None  # A cut starts where the texts part, and searching all of two long texts takes milliseconds.
    olds, news = (_marks(text, start, len(text) - end) for text in (before, after))
    if pairs := _paired(olds, news):
        (first_old, first_new), (last_old, last_new) = pairs[0], pairs[-1]
        short_tail, long_tail = sorted((before[last_old.end :], after[last_new.end :]), key=len)
        if start >= min(first_old.start, first_new.start) and long_tail.endswith(short_tail):
            return _between_marks(before, after, pairs)
        return None
    short, marks = (after, news) if len(after) < len(before) else (before, olds)
    covering = (mark for mark in marks if mark.start <= start and mark.end >= len(short) - end)
    if (mark := next(covering, None) or _bare_dots(short, start, len(short) - end)) is None:
        return None
    return Cut(None, mark, len(before) - len(after)) if short is after else Cut(mark, None, len(before) - len(after))


def with_later_mark(before: str, after: str) -> str:
    """`before`, cut as `after` is. An edit behind a cut moves the cut and its number, and those are not the edit."""
    if not _may_have_mark(before, after):
        return before
    start, end = common_ends(before, after)
    pairs = _paired(*(_marks(text, start, min(start + _LONGEST_MARK, len(text) - end)) for text in (before, after)))
    old, new = pairs[0] if pairs else (None, None)
    if not (old and new and old.characters and new.characters) or start < min(old.start, new.start):
        return before
    old_tail, new_tail = before[old.end :], after[new.end :]
    if (only_in_old := old_tail.find(new_tail[:_PROBE])) >= 0:
        return after[: new.end] + old_tail[only_in_old:]
    return after[: new.end + max(new_tail.find(old_tail[:_PROBE]), 0)] + old_tail


@lru_cache(maxsize=2)  # It is asked several times in a row for one pair of texts.
def _may_have_mark(before: str, after: str) -> bool:
    start, end = common_ends(before, after)
    low = max(start - _LONGEST_MARK, 0)
    old = before[max(start - _LONGEST_HINT, 0) : len(before) - end + _LONGEST_HINT]
    near = f"{old}\n{after[low : len(after) - end + _LONGEST_MARK]}".lower()
    return any(map(near.__contains__, placeholders.CUT_HINTS))


def _has_mark_at(start: int, *texts: str) -> bool:
    return any(mark.start <= start for text in texts for mark in _marks(text, start, start + _LONGEST_MARK))


def _between_marks(before: str, after: str, pairs: list[tuple[Mark, Mark]]) -> Cut | None:
    for (old, new), (next_old, next_new) in pairwise(pairs):
        if before[old.end : next_old.start] != after[new.end : next_new.start]:
            return None
    shortened = len(before) - len(after) + sum(new.length - old.length for old, new in pairs)
    cut = Cut(*max(pairs, key=lambda pair: pair[0].characters != pair[1].characters), shortened)
    # A number that is no size, as in "(3 tests skipped)", is part of the text.
    return cut if cut.is_loggers or cut.shortened or cut.hidden_growth else None


def _paired(olds: list[Mark], news: list[Mark]) -> list[tuple[Mark, Mark]]:
    """The marks that both versions have. Any other is a part of the text that only one shows."""
    shared = {mark.wording for mark in olds} & {mark.wording for mark in news}
    olds, news = ([mark for mark in marks if mark.wording in shared] for marks in (olds, news))
    return list(zip(olds, news, strict=True)) if len(olds) == len(news) else []


def _marks(text: str, start: int, end: int) -> list[Mark]:
    """Those that touch `text[start:end]`."""
    low, high = max(start - _LONGEST_MARK, 0), end + _LONGEST_MARK
    found = compiled(_MARK).finditer(text, low, high)
    return [mark for mark in map(_mark_of, found) if mark.start <= end and mark.end >= start]


def _mark_of(found: re.Match[str]) -> Mark:
    is_loggers = found["loggers"] is not None
    wording = "logger" if is_loggers else re.sub(r"[\d,.]+", "", found[0])
    start, end = _widened(found.string, *found.span())
    return Mark(start, end, len(found[0]), wording, is_loggers, *placeholders.size_stated_in(found[0]))


def _bare_dots(text: str, start: int, end: int) -> Mark | None:
    if start < _LEAST_KEPT or text[start:end].strip(_AROUND_MARKS):
        return None
    start, end = _widened(text, start, end)
    return Mark(start, end) if "..." in text[start:end] or "…" in text[start:end] else None


def _widened(text: str, start: int, end: int) -> tuple[int, int]:
    lead, trail = text[max(start - _LONGEST_MARK, 0) : start], text[end : end + _LONGEST_MARK]
    return start - len(lead) + len(lead.rstrip(_AROUND_MARKS)), end + len(trail) - len(trail.lstrip(_AROUND_MARKS))
