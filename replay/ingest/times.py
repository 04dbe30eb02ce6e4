"""Times as logs and people write them."""

import re
import time
from contextlib import suppress
from datetime import UTC, datetime

from replay.model.jsontext import Json

_LATEST = 32_503_680_000  # The year 3000. A larger number is in a finer unit than seconds.
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_WRITTEN = r"(?:[A-Z]{3,9}, )?(?P<a>\w+)[-/. ]+(?P<b>\w+)[-/., ]+(?P<c>\d+)(?:[T ,]+(?P<clock>.+))?"
_DATES = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_CLOCKS = tuple(
    form.format(seconds) + zone
    for form in ("%H:%M{}", "%I:%M{}%p")
    for seconds in ("", ":%S", ":%S.%f")
    for zone in ("", "%z")
)


def parse_time(value: Json) -> float | None:
    """Unix time, from ISO 8601, an HTTP date or a number. With no zone it is UTC. Raises ValueError."""
    if value is None or value == "":
        return None
    if type(value) is str and value.endswith("Z") and "1970" <= value < "3000":  # As nearly all logs write it.
        try:
            return datetime.fromisoformat(value).timestamp()
        except ValueError:
            pass
    text = value.strip() if type(value) is str else ""
    if type(value) in (int, float) or re.fullmatch(r"\d{9,19}(\.\d+)?", text):
        number = float(text) if text else value
        seconds = float(number) if 0 <= number < 1e21 else -1.0
        while seconds > _LATEST:
            seconds /= 1000
    else:
        moment = _parse_text(text or repr(value))
        seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    if not 0 <= seconds <= _LATEST:
        raise ValueError(f"{value!r:.80} is not a time between 1970 and 3000")
    return seconds


def parse_duration(text: str) -> float:
    """Seconds, from a form such as `90s`, `15m`, `12h`, `7d` or `2w`. Raises ValueError."""
    if text.strip().endswith("M"):
        raise ValueError(f"{text!r} could be minutes or months; write 15m or 30d")
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])", text.strip().lower())
    if not found:
        raise ValueError(f"{text!r} is not a duration such as 15m, 12h or 7d")
    return float(found[1]) * _UNITS[found[2]]


def parse_moment(text: str) -> float | None:
    """A time, or a duration back from now."""
    try:
        return time.time() - parse_duration(text)
    except ValueError:
        return parse_time(text)


def _parse_text(text: str) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    if found := re.fullmatch(_WRITTEN, re.sub(r"(?:UTC|GMT|Z)$", "+00:00", " ".join(text[:80].upper().split()))):
        day, clock = " ".join(found.group("a", "b", "c")), (found["clock"] or "0:00").replace(" ", "")
        dates, clocks = _readings(day, _DATES), _readings(clock.replace(",", "."), _CLOCKS)
        if len(dates) > 1:
            raise ValueError(f"{text!r} could be day first or month first; write it as ISO 8601")
        if dates and clocks:
            return datetime.combine(dates.pop(), clocks.pop().timetz())
    raise ValueError(f"{text[:80]!r} is not a time; write it as ISO 8601 or Unix time")


def _readings(text: str, forms: tuple[str, ...]) -> set[datetime]:
    readings = set()
    for form in forms:
        with suppress(ValueError):
            readings.add(datetime.strptime(text, form))
    return readings
