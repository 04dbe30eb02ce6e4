"""Marks that a logger, a framework or our own redaction leaves in place of text."""

import re
from functools import cache

# Ours. `redacted` stands for a secret; `hidden` for a whole text of known length, in hashes-only captures.
REDACTED = r"\[redacted:(?P<kind>[a-z-]+):(?P<key>[0-9a-f]{4}):(?P<digest>[0-9a-f]{12})\]"
HIDDEN = r"\[hidden:(?P<length>\d{1,12}):(?P<key>[0-9a-f]{4}):(?P<digest>[0-9a-f]{12}):(?P<steady>[0-9a-f]{8})\]"
HIDDEN_START = b"[hidden:"
LOST_TEXT = "[lost with a damaged line of the capture]"
# Other tools'. A cut states how long the text was, or how much went.
CUT = (
    r"…?〔已截断,原长 (?P<was>\d{1,12}) 字符〕"
    r"|\.\.\. ?\(litellm_truncated skipped (?P<skipped>\d{1,12}) chars[^)]{0,300}\)(?: ?\.\.\.)?"
)
MASKED = r"redacted-by-litellm|\[?<?(?:REDACTED|SCRUBBED|FILTERED)\w*>?\]?"
FOREIGN_HINTS = ("redacted", "scrubbed", "filtered", "litellm_truncated", "已截断")
# How frameworks head the text that stands for a compacted history.
SUMMARY_HEADING = (
    r"summary of (?:the |our )?(?:previous |earlier |prior )?conversation|conversation summary"
    r"|continued from a previous conversation"
)
_CUT_SIGN = "〔已截断".encode()


@cache
def pattern(source: str) -> re.Pattern[str]:
    """Compiled on first use: most runs meet no mark at all."""
    return re.compile(source)


def hidden_in(text: str) -> re.Match[str] | None:
    """The placeholder that stands for this text. A few words that the analysis needs may lead it."""
    return pattern(HIDDEN).search(text) if len(text) < 128 and "[hidden:" in text else None


def true_size(encoded: bytes) -> int:
    """How long this JSON was before a logger shortened it, as far as its marks tell."""
    size = len(encoded)
    # Searching for one byte is many times faster than for a word.
    hidden = b"[" in encoded[1:] and HIDDEN_START in encoded
    if not (
        hidden or (b"(" in encoded and b"(litellm_truncated" in encoded) or (0xE3 in encoded and _CUT_SIGN in encoded)
    ):
        return size
    text = encoded.decode(errors="replace")
    size += sum(int(found["length"]) - len(found[0]) for found in pattern(HIDDEN).finditer(text))
    size += sum(int(found["was"] or found["skipped"]) for found in pattern(CUT).finditer(text))
    return max(size, 1)
