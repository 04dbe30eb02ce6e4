"""Values that change by themselves: times, dates, ids, counters, temporary paths and signatures."""

import re
from functools import lru_cache

from replay.regex import compiled

_MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:t(?:ember)?)?"
    r"|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)"
)
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp]\.?[Mm]\b)?(?:Z|[+-]\d\d:?\d\d)?"
# The first kind that fits wins, so the most specific come first.
_KINDS = {
    "masked_value": r"\[redacted:[a-z-]+:\w{4}:\w{12}\]",
    "signature": r"(?<=[?&])(?i:[\w-]{0,12}(?:sig|signature|token|credential|expires|date|se|st))=[^&\s\"']+",
    "temporary_path": r"(?:/private)?/(?:tmp|var/folders|var/tmp)/[^\s\"'<>]+|\\Temp\\[^\s\"'<>]+",
    "time": rf"(?:\d{{4}}-\d\d-\d\d[T ])?{_CLOCK}|\b1\d{{9}}(?:\d{{3}}|\.\d+)?\b"
    r"|\b\d+ (?:second|minute|hour|day)s? ago\b",
    "date": rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?\b|\d\d?[/.]\d\d?[/.]\d{{4}}|\b{_MONTH}\b\.?(?= \d)|(?<=\d ){_MONTH}\b"
    r"|\b(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day\b|\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)(?=,? (?:\d|[A-Z][a-z]{2}))"
    r"|\b\d\d?(?:st|nd|rd|th)\b",
    "id": r"\b(?i:(?:user|customer|account|tenant|session|request|trace|thread|run|conversation)[ _-]?(?:id|name))"
    r"[\"']?(?: ?[:=]| is) ?[\"']?[\w.@-]+"
    r"|\b(?:Name|User|Customer): ?[\w.@-]+(?: [A-Z][\w'-]+){0,3}(?=[.,]?[ \t]*(?:\n|$))"
    r"|(?:(?<=/home/)|(?<=/Users/))[\w.-]+"
    r"|\b[\w.+-]{1,64}@[\w-]+\.[\w.-]+\w|\b(?=[\w-]{0,80}\d)(?=[\w-]{0,80}[A-Za-z])[\w-]{5,}|\b[a-f]{7,}\b",
    "counter": r"\d+(?:[.,]\d+)*",
}
_PATTERN = "|".join(f"(?P<{kind}>{source})" for kind, source in _KINDS.items())
# A number after these words is part of an instruction, and somebody edited it.
_STATED_LIMIT = (
    r"(?i)(?:\b(?:at most|at least|up to|max(?:imum)?(?: of)?|min(?:imum)?(?: of)?|limit(?: is| of)?|under|over|above"
    r"|below|than|within|exactly|exceed|version)[ :=]{1,3}[$€£]?|\bv)$"
)
_CONTEXT = 48
_LONGEST_KEPT = 400  # Characters, of a text whose search is kept.
_DIGITS_TO_ZEROS = str.maketrans("123456789", "000000000")
_UNIX_TIME_SHAPE = "0" * 10

_Value = tuple[int, int, str, bool]
"""Its start, its end, its kind, and whether it changes by itself."""


def steady(text: str) -> str:
    """The text with each volatile value blanked."""
    kept, done = [], 0
    for start, end, _, is_blanked in _values_in(text):
        if is_blanked:
            kept.append(text[done:start])
            done = end
    return "\0".join([*kept, text[done:]])


def volatile_kind(text: str, start: int, end: int, replacement: str, *, only_time: bool = False) -> str | None:
    """The kind of value, such as "time", that replacing `text[start:end]` changes. None if it changes more.

    With `only_time`, which is far quicker, any other kind may be given as None.
    """
    lead = text[max(start - _CONTEXT, 0) : start].rpartition("\n")[2]
    trail = text[end : end + _CONTEXT].partition("\n")[0]
    old, new = lead + text[start:end] + trail, lead + replacement + trail
    # No value spans two lines, and the first line nearly always settles it for a long stretch.
    if "\n" in new and steady(old.partition("\n")[0]) != steady(new.partition("\n")[0]):
        return None
    if (only_time and not compiled(_KINDS["time"]).search(new)) or steady(old) != steady(new):
        return None
    for _, value_end, kind, _ in _values_in(new):
        if value_end >= len(lead):
            return kind
    return "value"


def _values_in(text: str) -> list[_Value]:
    """Which digits a text has matters only in a Unix time, so one search serves for every reading of a clock."""
    if len(text) > _LONGEST_KEPT:
        return _search(text)
    shape = text.translate(_DIGITS_TO_ZEROS)
    return _kept_search(text if _UNIX_TIME_SHAPE in shape else shape)


def _search(text: str) -> list[_Value]:
    return [
        (*found.span(), (found.lastgroup or "").replace("_", " "), not _is_stated_limit(found))
        for found in compiled(_PATTERN).finditer(text)
    ]


_kept_search = lru_cache(maxsize=256)(_search)


def _is_stated_limit(found: re.Match[str]) -> bool:
    if found.lastgroup != "counter":
        return False
    return compiled(_STATED_LIMIT).search(found.string[max(found.start() - 16, 0) : found.start()]) is not None
