"""How two versions of a text differ."""

import re
from functools import lru_cache
from itertools import zip_longest
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from replay.analysis.blind_spots import Note
from replay.analysis.diffing.cuts import cut_between, with_later_mark
from replay.analysis.diffing.sequences import common_ends
from replay.analysis.diffing.volatile import steady, volatile_kind
from replay.model import placeholders
from replay.model.jsontext import dumps, parse_or_none
from replay.regex import compiled

Nature = Literal["volatile", "key-order", "shuffled", "spelling", "edit", "unseen"]
Detail = Literal[
    "",
    "json-keys",
    "json-spacing",
    "line-ends",
    "whitespace",
    "unicode-form",
    "invisible-characters",
    "lines-shuffled",
    "items-shuffled",
    "appended",
    "inserted",
    "removed",
    "shortened",
    "field-added",
    "field-removed",
    "role",
]

_CONTEXT = 40
_SHOWN = 120
_MAX_LINES_ALIGNED = 5000
_MAX_PLACES = 200
_WORTH_A_SHORTCUT = 2000  # Characters. A longer text has its lines cached, and is sampled before a diff.
_MAX_VOLATILE_STRETCH = 50_000
_LONG_TEXT, _SHORTENED = 200, 0.7  # A long text that is left with less than this share was cut down, not reworded.
_SAMPLES = 8
_PHRASE = r"\b[^\W\d]{1,20}(?: [^\W\d]{1,20}){3}\b"  # Four words, which no volatile value has.
_INVISIBLE = "[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe0f\ufeff]"


class Stretch(Struct, frozen=True, gc=False):
    """`before[start:end]` became `after[new_start:new_end]`."""

    start: int
    end: int
    new_start: int
    new_end: int


class Excerpt(Struct, frozen=True, gc=False):
    """A few characters around a change: `lead + removed + trail` became `lead + added + trail`."""

    lead: str
    removed: str
    added: str
    trail: str


class Difference(Struct, frozen=True, gc=False):
    nature: Nature
    detail: Detail = ""
    volatile_kind: str = ""
    """For a volatile value: "time", "id" and so on."""
    hidden_by: Note | None = None
    """For one that is unseen."""
    offset: int | None = None
    line: int | None = None
    excerpt: Excerpt | None = None
    anchor: str = ""
    """The first word of the line, which tells one place in a text from another."""
    lengths: tuple[int, int] = (0, 0)
    """Of the text before and after."""

    @property
    def is_edit(self) -> bool:
        return self.nature in ("edit", "spelling")


def stretches(before: str, after: str) -> list[Stretch]:
    """The places that differ, with equal lines between them left out."""
    return _stretches_in(before, after, _changed_part(before, after))


def _stretches_in(before: str, after: str, whole: Stretch) -> list[Stretch]:
    if before.find("\n", whole.start, whole.end) < 0 or after.find("\n", whole.new_start, whole.new_end) < 0:
        return [whole]
    old, new = before[whole.start : whole.end].splitlines(True), after[whole.new_start : whole.new_end].splitlines(True)
    found, at, new_at = [], whole.start, whole.new_start
    for equal, old_lines, new_lines in aligned_lines(old, new):
        paired = not equal and len(old_lines) == len(new_lines)
        for gone, come in (
            zip(old_lines, new_lines, strict=True) if paired else [("".join(old_lines), "".join(new_lines))]
        ):
            if gone != come:
                found.append(_trimmed(before, after, Stretch(at, at + len(gone), new_at, new_at + len(come))))
            at, new_at = at + len(gone), new_at + len(come)
    return found


def aligned_lines(old: list[str], new: list[str]) -> list[tuple[bool, list[str], list[str]]]:
    """Runs of lines, each either equal or not. Past a size, the whole is one unequal run."""
    if len(old) + len(new) > _MAX_LINES_ALIGNED:
        return [(False, old, new)]
    from difflib import SequenceMatcher

    return [(tag == "equal", old[i:j], new[k:m]) for tag, i, j, k, m in SequenceMatcher(None, old, new).get_opcodes()]


def text_differences(before: str, after: str) -> list[Difference]:
    """One difference, or two where a clock ticks in a text that was also edited."""
    whole = _changed_part(before, after)
    if unseen := _behind_placeholders(before, after, whole.start):
        return [unseen]
    places, kinds = _places(before, after, whole)
    if set(kinds) != {"time"}:  # No mark holds a time, and a clock is the commonest change by far.
        if (cut := cut_between(before, after)) and cut.is_loggers:
            return [Difference("unseen", hidden_by=Note.CUT_BY_LOGGER)]
        if not cut and (recut := with_later_mark(before, after)) not in (before, after):
            before, (places, kinds) = recut, _places(recut, after, _changed_part(recut, after))
    if all(kinds):
        return [_at(before, after, places[0], Difference("volatile", volatile_kind=kinds[0] or ""))]
    if unobvious := _unobvious(before, after):
        return [_at(before, after, places[0], unobvious)]
    edited = kinds.index(None)
    found = {edited: _at(before, after, places[edited], Difference("edit", _shape(before, after, places)))}
    if "time" in kinds:
        clock = kinds.index("time")
        found[clock] = _at(before, after, places[clock], Difference("volatile", volatile_kind="time"))
    return [found[index] for index in sorted(found)]


def _places(before: str, after: str, whole: Stretch) -> tuple[list[Stretch], list[str | None]]:
    """Where two texts differ, and for the first such places the kind of volatile value there.

    Behind a place that has none, only a time matters.
    """
    places, kinds, is_edited = _stretches_in(before, after, whole), [], False
    for place in places[:_MAX_PLACES]:
        kinds.append(_volatile(before, after, place, only_time=is_edited))
        is_edited = is_edited or kinds[-1] is None
    return places, kinds


def overlap(before: str, after: str) -> int:
    """Roughly how many characters two texts have in common."""
    ends = sum(common_ends(before, after))
    if ends * 10 > len(after) * 9:
        return ends
    shared = _lines(before) & _lines(after)
    return max(ends, sum(map(len, shared)) + len(shared))


def are_unrelated(before: str, after: str) -> bool:
    """Whether two long texts have most of their wording apart, by a sample of phrases. Far quicker than a diff."""
    if len(before) < _WORTH_A_SHORTCUT:
        return False
    search, step = compiled(_PHRASE).search, len(before) // _SAMPLES
    phrases = [found[0] for start in range(0, step * _SAMPLES, step) if (found := search(before, start, start + step))]
    return len(phrases) > _SAMPLES // 2 and sum(phrase in after for phrase in phrases) * 4 <= len(phrases)


def _lines(text: str) -> frozenset[str]:
    return _kept_lines(text) if len(text) > _WORTH_A_SHORTCUT else _split(text)


def _split(text: str) -> frozenset[str]:
    return frozenset(filter(None, text.split("\n")))


_kept_lines = lru_cache(maxsize=16)(_split)  # The same few system prompts are compared with each other again and again.


def excerpt_of(before: str, after: str, place: Stretch | None = None) -> Excerpt:
    place = place or _changed_part(before, after)
    removed, added = before[place.start : place.end], after[place.new_start : place.new_end]
    lead = after[max(place.new_start - _CONTEXT - 1, 0) : place.new_start].rpartition("\n")[2]
    trail = after[place.new_end : place.new_end + _CONTEXT + 1].partition("\n")[0]
    return Excerpt(
        "…" + lead[-_CONTEXT:] if len(lead) > _CONTEXT else lead,
        _clipped(removed),
        _clipped(added),
        trail[:_CONTEXT] + "…" if len(trail) > _CONTEXT else trail,
    )


def _clipped(text: str) -> str:
    return text if len(text) <= _SHOWN + 30 else f"{text[:_SHOWN]}… ({len(text) - _SHOWN:,} more characters)"


def _changed_part(before: str, after: str) -> Stretch:
    start, end = common_ends(before, after)
    return Stretch(start, len(before) - end, start, len(after) - end)


def _trimmed(before: str, after: str, place: Stretch) -> Stretch:
    start, end = common_ends(before[place.start : place.end], after[place.new_start : place.new_end])
    return Stretch(place.start + start, place.end - end, place.new_start + start, place.new_end - end)


def _volatile(before: str, after: str, place: Stretch, *, only_time: bool) -> str | None:
    old, new = place.end - place.start, place.new_end - place.new_start
    if max(old, new) > _MAX_VOLATILE_STRETCH or abs(old - new) > 64 + min(old, new):
        return None
    return volatile_kind(before, place.start, place.end, after[place.new_start : place.new_end], only_time=only_time)


def _at(before: str, after: str, place: Stretch, difference: Difference) -> Difference:
    line = after[after.rfind("\n", 0, place.new_start) + 1 : place.new_start]
    word, space, _ = line[:_CONTEXT].partition(" ")
    return replace(
        difference,
        offset=place.new_start,
        line=after.count("\n", 0, place.new_start) + 1,
        excerpt=excerpt_of(before, after, place),
        anchor=word if space and steady(word) == word else "",
        lengths=(len(before), len(after)),
    )


def _unobvious(before: str, after: str) -> Difference | None:
    """A change that a reader would not see, or would take for none."""
    old = parse_or_none(before) if before.lstrip()[:1] in ("{", "[") else None
    if old is not None and old == (new := parse_or_none(after)):
        same_order = dumps(old) == dumps(new)
        return Difference("spelling", "json-spacing") if same_order else Difference("key-order", "json-keys")
    if before.replace("\r", "") == after.replace("\r", ""):
        return Difference("spelling", "line-ends")
    if abs(len(before) - len(after)) <= max(len(before), len(after)) // 2 + 8:  # Else it is not worth splitting.
        if "".join(before.split()) == "".join(after.split()):
            return Difference("spelling", "whitespace")
        if len(before) == len(after) and sorted(before.split("\n")) == sorted(after.split("\n")):
            return Difference("shuffled", "lines-shuffled")
    if not (before.isascii() and after.isascii()):
        import unicodedata

        if unicodedata.normalize("NFKC", before) == unicodedata.normalize("NFKC", after):
            return Difference("spelling", "unicode-form")
        if compiled(_INVISIBLE).sub("", before) == compiled(_INVISIBLE).sub("", after):
            return Difference("spelling", "invisible-characters")
    return None


def _shape(before: str, after: str, places: list[Stretch]) -> Detail:
    if len(before) > _LONG_TEXT and len(after) < len(before) * _SHORTENED:
        return "shortened"
    if len(places) == 1 and places[0].start == places[0].end:
        return "appended" if places[0].start == len(before) else "inserted"
    return "removed" if len(places) == 1 and places[0].new_start == places[0].new_end else ""


def _behind_placeholders(before: str, after: str, start: int) -> Difference | None:
    """A difference in what a logger or our redaction left is no evidence of one in what was sent."""
    if (old := placeholders.hidden_in(before)) and (new := placeholders.hidden_in(after)):
        if old["key"] != new["key"]:
            return Difference("unseen", hidden_by=Note.MASKED_OTHERWISE)
        return Difference("volatile", volatile_kind="value") if old["steady"] == new["steady"] else Difference("edit")
    near = before[max(start - 40, 0) : start + 80] + after[max(start - 40, 0) : start + 80]
    if "[redacted:" in near:
        if _may_stand_for(before, after) or _may_stand_for(after, before):
            return Difference("unseen", hidden_by=Note.MASKED_OTHERWISE)
    elif any(map(near.lower().__contains__, placeholders.MASKED_HINTS)) and _unmasked(before) == _unmasked(after):
        return Difference("unseen", hidden_by=Note.CUT_BY_LOGGER)
    return None


def _may_stand_for(masked: str, other: str) -> bool:
    """Whether each placeholder could hide what the other text has there. One under the same key can be compared."""
    ours, done, at = compiled(placeholders.REDACTED), 0, 0
    found = list(ours.finditer(masked))
    for mark, following in zip_longest(found, found[1:]):
        if not other.startswith(masked[done : mark.start()], at):
            return False
        at, done = at + mark.start() - done, mark.end()
        if theirs := ours.match(other, at):
            if theirs["key"] == mark["key"] and theirs[0] != mark[0]:
                return False
            at = theirs.end()
        elif following is None:
            return other.endswith(masked[done:]) and _is_one_value(other[at : len(other) - len(masked) + done], mark)
        elif (end := other.find(masked[done : following.start()], at + 1)) >= 0 and _is_one_value(other[at:end], mark):
            at = end
        else:
            return False
    return masked[done:] == other[at:]


def _is_one_value(text: str, mark: re.Match[str]) -> bool:
    return bool(text) and ("\n" not in text or mark["kind"] == "private-key")


def _unmasked(text: str) -> str:
    return compiled(placeholders.MASKED).sub("", text)
