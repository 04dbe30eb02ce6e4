"""The text around a change, and the phrases of it that source code is likely to hold."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property

from replay.analysis.stages import JudgedCall
from replay.causes.compaction import COMPACTION
from replay.causes.history_edited import HISTORY_EDITED
from replay.causes.system_changed import SYSTEM_CHANGED
from replay.causes.tools_changed import TOOLS_CHANGED
from replay.causes.volatile_value import VOLATILE_VALUE
from replay.diagnosis.results import Cause
from replay.model.jsontext import Json
from replay.model.location import JsonPath, path_text
from replay.regex import compiled

BULLET = r"\s*([-*•]|\d+[.)])\s"
_IN_HISTORY = (HISTORY_EDITED.code, COMPACTION.code)
_WRITTEN = (*_IN_HISTORY, SYSTEM_CHANGED.code, TOOLS_CHANGED.code, VOLATILE_VALUE.code)
_REACH = 2000  # Characters on each side of the change.
_NEAR = 100  # Phrases come from this close to it.
_PAIR = r"""(?<![^\W\d_])(?=([^\W\d_]{1,20}[^\w\n"'`\\{}%$]{1,3}[^\W\d_]{1,20}))"""
_WORD = r"[^\W\d_]{4,}:?"
_HEADING = r"\s*(#.*|.*:|<\w+>)\s*"
_SHORTEST_PAIR = 7  # "of the" is in every file.


class Clue:
    def __init__(self, text: str, start: int, *, is_value: bool = False, in_history: bool = False) -> None:
        cut = max(start - _REACH, 0)
        self.text = text[cut : start + _REACH]
        self.start = start - cut
        """Of the change."""
        self.is_value = is_value
        """It keeps changing, so no file spells it out."""
        self.in_history = in_history
        """Messages quote all kinds of things, the repository's own files included."""
        self.places = [index for index, character in enumerate(self.text) if character.isalnum()]
        """Where each of `letters` is in `text`."""
        self.letters = "".join(map(self.text.__getitem__, self.places))
        self.spot = bisect_left(self.places, self.start)
        """The change, in `letters`."""

    @cached_property
    def phrases(self) -> set[str]:
        """Several, since any one of them may be part of a value, or be split over two lines of source."""
        *above, before = self.text[: self.start].split("\n")
        after = self.text[self.start :].lstrip().partition("\n")[0][:_NEAR]
        below = self.text[self.start :].partition("\n")[2].lstrip()[:_NEAR].partition("\n")[0]
        phrases = {
            *_nearest(before[-_NEAR:], -1),
            *(_nearest(after, 1) or _nearest(below, 1)),
            *_nearest(before[:_NEAR], 1)[:1],
        }
        phrases.update(word for word in compiled(_WORD).findall(before[-_NEAR:])[-3:] if word.endswith(":"))
        if not _nearest(before, -1) or compiled(BULLET).match(before or after):  # The value may follow a heading.
            headings = (line for line in reversed(above) if line.strip() and not compiled(BULLET).match(line))
            phrases.update(_nearest(next(headings, "")[-_NEAR:], -1))
        heading = next(filter(compiled(_HEADING).fullmatch, reversed(above)), "")  # Or a value of many lines.
        return phrases.union(_nearest(heading[-_NEAR:], -1)[:1])


def _nearest(text: str, direction: int) -> list[str]:
    """The longest of the pairs of words at one end of a text. If it has none, a word."""
    pairs = [pair for pair in compiled(_PAIR).findall(text)[::direction] if len(pair) >= _SHORTEST_PAIR][:3]
    words = [word.rstrip(":") for word in compiled(_WORD).findall(text)[::direction]]
    # A script without spaces has whole sentences for words.
    ends = [word if word.isascii() else word[::direction][:6][::direction] for word in words]
    return list(dict.fromkeys([*pairs[:1], *sorted(pairs, key=len)[-1:]])) or ends[:1]


def clues_of(judged: JudgedCall, cause: Cause) -> Iterator[Clue]:
    """The likeliest first. None for a cause that lies in no text, such as tools in another order."""
    excerpt, locations = cause.excerpt, (each.location for each in judged.judgement.causes)
    path = next((location.path for location in locations if path_text(location.path) == cause.path), None)
    if cause.code not in _WRITTEN or excerpt is None or path is None:
        return
    if cause.offset is None and cause.code == TOOLS_CHANGED.code:  # A tool's definition is not what binds it.
        return
    is_value, in_history = cause.code == VOLATILE_VALUE.code, cause.code in _IN_HISTORY
    if not excerpt.added and judged.parent and cause.code != COMPACTION.code:
        before = _text_at(judged.parent.call.request.value(), path)
        lead = excerpt.lead.removeprefix("…")
        if (found := before.find(lead + excerpt.removed[:20])) >= 0:
            yield Clue(before, found + len(lead), is_value=is_value, in_history=in_history)
    if excerpt.added or (cause.offset is not None and not in_history):
        after = _text_at(judged.call.request.value(), path)
        if after.startswith(excerpt.added[:20], start := cause.offset or 0) or cause.offset is None:
            yield Clue(after, start, is_value=is_value, in_history=in_history)


def _text_at(value: Json, path: JsonPath) -> str:
    """For a block or a message, the longest text in it."""
    for step in path:
        if isinstance(value, dict) and isinstance(step, str):
            value = value.get(step)
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
    return max(_texts(value), key=len, default="")


def _texts(value: Json) -> Iterator[str]:
    waiting = [value]
    while waiting:
        if isinstance(value := waiting.pop(), str):
            yield value
        elif isinstance(value, dict):
            waiting += (each for name, each in value.items() if not re.fullmatch(r"type|role|.*id", name))
        elif isinstance(value, list):
            waiting += value
