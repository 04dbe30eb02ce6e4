"""Money, rates, times and turn numbers as people read them."""

import math
import time
from collections.abc import Sequence

from replay.analysis.stages import Verdict
from replay.diagnosis.results import CallReport
from replay.report.lines import Span, Style
from replay.wording import counted, dollars

UNKNOWN = "–"
_RANGES_SHOWN = 6

_VERDICT_STYLES: dict[Verdict, Style] = {
    "hit": "good",
    "miss": "bad",
    "cold": "dim",
    "uncached": "warn",
    "error": "bad",
    "local": "good",
}


def usd(amount: float | None) -> str:
    return UNKNOWN if amount is None else dollars(amount)


def decimals(amount: float) -> int:
    """How many `usd` shows."""
    return len(dollars(amount).partition(".")[2])


def adding_up(amounts: Sequence[float], total: int) -> list[int]:
    """Whole numbers near these amounts that make up `total`, which is within one of their sum."""
    shown = [math.floor(each) for each in amounts]
    by_rest = sorted(range(len(shown)), key=lambda index: shown[index] - amounts[index])
    for index in by_rest[: max(total - sum(shown), 0)]:
        shown[index] += 1
    shown[max(range(len(shown)), key=lambda index: abs(shown[index]))] += total - sum(shown)
    return shown


def amount(in_usd: float | None, tokens: int) -> str:
    """In tokens only if there is no price."""
    return dollars(in_usd) if in_usd else counted(tokens, "token")


def percent(share: float | None) -> str:
    if share is None:
        return UNKNOWN
    return "99%" if 0.99 < share < 1 else "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def number(count: int | None) -> str:
    return UNKNOWN if count is None else f"{count:,}"


def moment(unix_s: float | None) -> str:
    """In UTC, in the form that `--since` takes."""
    return clock(unix_s, "%Y-%m-%dT%H:%M:%SZ") or UNKNOWN


def minute(unix_s: float) -> str:
    return clock(unix_s, "%Y-%m-%d %H:%M UTC")


def clock(unix_s: float | None, pattern: str) -> str:
    return "" if unix_s is None else time.strftime(pattern, time.gmtime(unix_s))


def turn_ranges(turns: Sequence[int]) -> str:
    """Such as `2-4, 7`."""
    ranges: list[list[int]] = []
    for turn in turns:
        if ranges and ranges[-1][1] == turn - 1:
            ranges[-1][1] = turn
        else:
            ranges.append([turn, turn])
    told = ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in ranges[:_RANGES_SHOWN])
    return told + (", …" if len(ranges) > _RANGES_SHOWN else "")


def verdict(call: CallReport) -> Span:
    """A question mark says that no usage confirms it."""
    harmless = call.verdict == "uncached" and not call.lost_tokens
    doubt = "?" if call.evidence == "predicted" else ""
    return Span(call.verdict + doubt, "dim" if harmless else _VERDICT_STYLES[call.verdict])
