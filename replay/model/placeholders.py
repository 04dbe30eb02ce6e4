"""Marks that a logger, a framework or our own redaction leaves in place of text."""

import re

from replay.model.jsontext import Json, dumps
from replay.regex import compiled

# Ours. `redacted` stands for a secret; `hidden` for a whole text of known length, in hashes-only captures.
REDACTED = r"\[redacted:(?P<kind>[a-z-]+):(?P<key>[0-9a-f]{4}):(?P<digest>[0-9a-f]{12})\]"
HIDDEN = r"\[hidden:(?P<length>\d{1,12}):(?P<key>[0-9a-f]{4}):(?P<digest>[0-9a-f]{12}):(?P<steady>[0-9a-f]{8})\]"
HIDDEN_START = b"[hidden:"
_PLACEHOLDER_START, _LONGEST_START = re.compile(rb"\[(?:redacted|hidden):"), len("[redacted:")
ALL_HIDDEN = "hidden"
_HIDDEN_FIELD = r'"k[0-9a-f]{10}"'
NOT_MASKED: frozenset[str] = frozenset()  # One for all calls, since each empty set takes memory.
LOST_TEXT = "[lost with a damaged line of the capture]"
# Those that only a logger writes, in place of text that it cut off. Two of them state how much that was.
_COUNTED_CUT = (
    r"…?〔已截断,原长 (?P<was>\d{1,12}) 字符〕"  # claude-tap
    r"|\.\.\. ?\(litellm_truncated skipped (?P<skipped>\d{1,12}) chars[^)]{0,300}\)(?: ?\.\.\.)?"
)
CUT = "|".join(
    (
        _COUNTED_CUT,
        r"\.\.\.truncated by litellm, this logger does not support large content",
        r"\[base64_data truncated: [\w. ]{1,20}\]",  # LiteLLM
        r"<truncated due to size exceeding limit>|@@@langfuseMedia:[^@]{1,200}@@@",  # Langfuse
        r"<helicone-asset-id key=[^>]{1,80}>(?:</helicone-asset-id>)?",
        r"\[Blob substitute\]",  # Sentry
        r"\[This value has been dropped because this span's size exceeds[^\]]{1,40}\]",  # Datadog
    )
)
_AMOUNT = r"\b\d[\d,.]{0,17} ?(?:[a-z]{1,12} )?(?:char(?:acter)?s?|bytes?|(?:[km]i?)?b|lines?)\b"
_GONE_WORDS = ("truncat", "omit", "elid", "snip", "clipped", "trimmed", "skipped", "shortened", "截断", "省略")
_HELD_WORDS = ("more", "hidden", "removed", "dropped", "redacted", "cut", "not shown")
_GONE = rf"(?!snippet)(?:{'|'.join(_GONE_WORDS)})[a-z]{{0,5}}"
_HELD_BACK = rf"(?:{'|'.join(_HELD_WORDS)})\b"
_INSIDE = r"[^][<>(){}\n]{0,100}"
# What loggers and programs alike write where they cut a text. An amount alone may be an instruction: "(100 lines)".
CUT_REMARK = (
    rf"(?i:[\[<({{](?:(?={_INSIDE}?(?:{_GONE}|base64))|(?={_INSIDE}?\b{_HELD_BACK})(?={_INSIDE}?{_AMOUNT})"
    rf"|(?=\.\.\.|…|\+\d)|(?:(?<=\.\.\..)|(?<=\.\.\. .)|(?<=….)|(?<=… .))(?={_INSIDE}?{_AMOUNT})){_INSIDE}[\]>)}}]"
    rf"|{_AMOUNT} (?:{_GONE})|\b(?:{_GONE}):? {_AMOUNT}|\b\d[\d,]{{0,14}} more (?:char\w*|bytes|lines)|\btruncated)"
)
CUT_HINTS = (*_GONE_WORDS, *_HELD_WORDS, "...", "…", "+", "base64", "@@@", "<helicone", "[blob")
"""Every CUT and CUT_REMARK has one of these, in either case. Looking for them is many times faster."""
_UNIT_SIZES = {"k": 2**10, "m": 2**20, "l": 40}  # In characters, by the unit's initial. Lines vary, of course.
MASKED = r"redacted-by-litellm|\[?<?(?:__)?(?:REDACTED|SCRUBBED|FILTERED)\w*>?\]?|\[Filtered\]"
MASKED_HINTS = ("redacted", "scrubbed", "filtered")
# How frameworks head the text that stands for a compacted history.
SUMMARY_HEADING = (
    r"summary of (?:the |our )?(?:previous |earlier |prior )?conversation|conversation summary"
    r"|continued from a previous conversation"
)
_CUT_SIGN = "〔已截断".encode()
_PARENTHESIS = ord("(")


def hidden_in(text: str) -> re.Match[str] | None:
    """The placeholder that stands for this text. A few words that the analysis needs may lead it."""
    return compiled(HIDDEN).search(text) if len(text) < 128 and "[hidden:" in text else None


def _has_placeholder(encoded: bytes) -> bool:
    # Searching for one byte is many times faster than for a word, so the last bracket limits the search.
    last = encoded.rfind(b"[")
    return last >= 0 and _PLACEHOLDER_START.search(encoded, 0, last + _LONGEST_START) is not None


def masked_with(encoded: bytes) -> frozenset[str]:
    """The names of the keys behind its placeholders, and ALL_HIDDEN if it comes from a capture of hashes."""
    if not _has_placeholder(encoded):
        return NOT_MASKED
    text = encoded.decode("latin-1")
    hidden = {found["key"] for found in compiled(HIDDEN).finditer(text)}
    redacted = {found["key"] for found in compiled(REDACTED).finditer(text)}
    return frozenset(redacted | hidden | {ALL_HIDDEN} if hidden else redacted)


def other_keys(first: frozenset[str], second: frozenset[str]) -> bool:
    """For two results of `masked_with`: whether equal values would have unequal placeholders."""
    return bool(first and second) and first & second <= {ALL_HIDDEN}


def keyless(encoded: bytes) -> bytes:
    """With all that depends on the key blanked. Each placeholder keeps its kind or its size."""
    if not (keys := masked_with(encoded)):
        return encoded
    text = compiled(REDACTED).sub(rf"[redacted:\g<kind>:0000:{0:012}]", encoded.decode("latin-1"))
    if ALL_HIDDEN in keys:
        text = compiled(HIDDEN).sub(rf"[hidden:\g<length>:0000:{0:012}:{0:08}]", text)
        text = compiled(_HIDDEN_FIELD).sub(f'"k{0:010}"', text)
    return text.encode("latin-1")


def may_be_equal(before: Json, after: Json) -> bool:
    """Placeholders that were made under different keys are no evidence of a change."""
    if before == after:
        return True
    old, new = dumps(before), dumps(after)
    return other_keys(masked_with(old), masked_with(new)) and keyless(old) == keyless(new)


def size_stated_in(mark: str) -> tuple[int, bool]:
    """How many characters a cut's mark tells of, or 0, and whether it counts them one by one."""
    found = re.search(r"(?i)(\d[\d,]{0,14}(?:\.\d{1,3})?) ?(?:[a-z]{1,12} )?(char|字符|byte|[km]i?b\b|b\b|line)", mark)
    if found is None:
        return 0, False
    unit = found[2][0].lower()
    return round(float(found[1].replace(",", "")) * _UNIT_SIZES.get(unit, 1)), unit in "c字"


def true_size(encoded: bytes) -> int:
    """How long this JSON was before a logger shortened it, as far as its marks tell."""
    size = len(encoded)
    # Searching for one byte is many times faster than for a word, and faster still if it is given as a number.
    if not (
        (encoded.rfind(b"[") > 0 and HIDDEN_START in encoded)
        or (_PARENTHESIS in encoded and b"(litellm_truncated" in encoded)
        or (0xE3 in encoded and _CUT_SIGN in encoded)
    ):
        return size
    text = encoded.decode(errors="replace")
    size += sum(int(found["length"]) - len(found[0]) for found in compiled(HIDDEN).finditer(text))
    size += sum(int(found["was"] or found["skipped"]) for found in compiled(_COUNTED_CUT).finditer(text))
    return max(size, 1)
