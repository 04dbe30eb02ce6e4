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


def steady(text: str) -> str:
    """The text with each volatile value blanked."""
    return compiled(_PATTERN).sub(_blank, text)


# What is new in one call is old in the next, so each stretch is met twice.
_steady_stretch = lru_cache(maxsize=64)(steady)


def volatile_kind(text: str, start: int, end: int, replacement: str) -> str | None:
    """The kind of value, such as "time", that replacing `text[start:end]` changes. None if it changes more."""
    lead, trail = (
        text[max(start - _CONTEXT, 0) : start].rpartition("\n")[2],
        text[end : end + _CONTEXT].partition("\n")[0],
    )
    old, new = lead + text[start:end] + trail, lead + replacement + trail
    if _steady_stretch(old) != _steady_stretch(new):
        return None
    kinds = (found.lastgroup for found in compiled(_PATTERN).finditer(new) if found.end() >= len(lead))
    return (next(kinds, None) or "value").replace("_", " ")


def _blank(found: re.Match[str]) -> str:
    if found.lastgroup == "counter":
        words = found.string[max(found.start() - 16, 0) : found.start()]
        if compiled(_STATED_LIMIT).search(words):
            return found[0]
    return "\0"
