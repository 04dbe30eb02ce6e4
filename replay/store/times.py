"""Times as logs and people write them."""

import re
import time
from datetime import UTC, datetime

from replay.dialects.jsontext import Json

_LATEST = 32_503_680_000  # The year 3000. A larger number is in a finer unit than seconds.
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_SPELLED = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d-%b-%Y")


def parse_time(value: Json) -> float | None:
    """Unix time, from ISO 8601, an HTTP date or a number. With no zone it is UTC. Raises ValueError."""
    if value is None or value == "":
        return None
    text = value.strip() if type(value) is str else ""
    if type(value) in (int, float) or re.fullmatch(r"\d{9,19}(\.\d+)?", text):
        seconds = float(value) if 0 <= float(value) < 1e21 else -1.0
        while seconds > _LATEST:
            seconds /= 1000
    else:
        moment = _parse_text(text or repr(value))
        seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    if not 0 <= seconds <= _LATEST:
        raise ValueError(f"{value!r} is not a time between 1970 and 3000")
    return seconds


def parse_duration(text: str) -> float:
    """Seconds, from a form such as `90s`, `15m`, `12h`, `7d` or `2w`. Raises ValueError."""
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
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        pass
    plain = re.sub(r" ?(?:UTC|GMT|Z)$", "+00:00", text.upper())
    if year_first := re.match(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(.*)", plain):
        year, month, day, rest = year_first.groups()
    elif year_last := re.match(r"(\d\d?)([-/.])(\d\d?)\2(\d{4})(.*)", plain):
        day, _, month, year, rest = year_last.groups()
        if day != month and max(int(day), int(month)) <= 12:
            raise ValueError(f"{text!r} could be day first or month first; write it as ISO 8601")
        if int(month) > 12:
            day, month = month, day
    else:
        (year, month, day), rest = _spelled_date(plain, text)
    try:
        return datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}{_clock(rest)}")
    except ValueError:
        raise ValueError(f"{text!r} is not a time; write it as ISO 8601 or Unix time") from None


def _spelled_date(plain: str, text: str) -> tuple[list[str], str]:
    found = re.match(r"(?:[A-Z]{3,9}, )?(\w+[ -]\w+,?[ -]\d{4})(.*)", plain)
    for form in _SPELLED if found else ():
        try:
            assert found is not None
            return datetime.strptime(found[1].replace(",", ""), form).date().isoformat().split("-"), found[2]
        except ValueError:
            continue
    raise ValueError(f"{text!r} is not a time; write it as ISO 8601 or Unix time")


def _clock(rest: str) -> str:
    found = re.fullmatch(r"[T ,]+(\d\d?)(:[\d:.,]+) ?([AP]M)? ?([-+][\d:]+)?", rest)
    if not found:
        return rest
    hour = int(found[1]) % 12 + 12 * (found[3] == "PM") if found[3] else int(found[1])
    return f"T{hour:02}{found[2]}{found[4] or ''}"
