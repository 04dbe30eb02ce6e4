"""Marks that a logger, a framework or our own redaction leaves in place of text."""

import re

from replay.model.jsontext import Json, dumps
from replay.regex import compiled

# Ours. `redacted` stands for a secret; `hidden` for a whole text of known length, in hashes-only captures.
REDACTED = r"\[redacted:(?P<kind>[a-z-]+):(?P<key>[0-9a-f]{4}):(?P<digest>[0-9a-f]{12})\]"
HIDDEN = r"\[hidden:(?P<length>\d{1,12}):(?P<key>[0-9a-f]{4}):(?P<digest>[0-9a-f]{12}):(?P<steady>[0-9a-f]{8})\]"
HIDDEN_START = b"[hidden:"
ALL_HIDDEN = "hidden"
_HIDDEN_FIELD = r'"k[0-9a-f]{10}"'
_NOT_MASKED: frozenset[str] = frozenset()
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


def hidden_in(text: str) -> re.Match[str] | None:
    """The placeholder that stands for this text. A few words that the analysis needs may lead it."""
    return compiled(HIDDEN).search(text) if len(text) < 128 and "[hidden:" in text else None


def masked_with(encoded: bytes) -> frozenset[str]:
    """The names of the keys behind its placeholders, and ALL_HIDDEN if it comes from a capture of hashes."""
    if b"[redacted:" not in encoded and HIDDEN_START not in encoded:
        return _NOT_MASKED
    text = encoded.decode("latin-1")
    hidden = {found["key"] for found in compiled(HIDDEN).finditer(text)}
    return frozenset(
        {*(found["key"] for found in compiled(REDACTED).finditer(text)), *hidden, *(hidden and [ALL_HIDDEN])}
    )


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
    size += sum(int(found["length"]) - len(found[0]) for found in compiled(HIDDEN).finditer(text))
    size += sum(int(found["was"] or found["skipped"]) for found in compiled(CUT).finditer(text))
    return max(size, 1)
