"""Replaces secrets with keyed placeholders, and leaves every other byte as it was."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import ClassVar
from urllib.parse import unquote

from replay.masking import fields
from replay.masking.hints import Sieve, second_pass
from replay.masking.keys import Key
from replay.masking.names import role_of
from replay.masking.pattern import Pattern, Span
from replay.masking.private_keys import KEY_START
from replay.masking.secrets import CREDENTIALS
from replay.masking.vocabulary import OPAQUE_FIELDS
from replay.model import placeholders
from replay.providers.common.headers import CREDENTIAL_HEADERS, credential
from replay.regex import compiled

_Edit = tuple[int, int, str]
"""A start, a stop, and what takes the place of the text between."""

_BASE64 = re.compile(r"[\w+/=-]*+", re.ASCII)
_BLOB_START = re.compile(rb'"(?:data:[^,"]{1,100},)?[A-Za-z0-9+/]{512}')
_FIELD_BEFORE = r'"([^"]*+)"\s*+:\s*+$'
_INLINE_BLOB = r"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{200,}+"
_NAME_BEFORE = r'(?<!\\)(\\*+") ?: ?$'
_ESCAPED_ASCII = re.compile(rb"\\(?:/|u00[2-7])")
_SHORT = 24
_SHORT_TEXTS_REMEMBERED = 4096
_URL_SECRET = re.compile(
    r"(?i)(?<=://)(?P<login>[^/?#]+)(?=@)|[?&][^=&#]*(?:key|token|sig|secret|code|auth|pass|cred)[^=&#]*=(?P<query>[^&#]+)"
)


class Masker:
    hides_text: ClassVar[bool] = False
    """Whether it stores all text as hashes, and not only secrets."""

    def __init__(self, key: Key, patterns: Sequence[Pattern] = CREDENTIALS) -> None:
        self.key = key
        self.patterns = patterns
        self.masked: Counter[str] = Counter()
        """How many values of each kind were replaced."""
        self._sieve = sieve = Sieve(patterns)
        # Short texts, such as fields' names, come again and again.
        self._is_harmless = lru_cache(_SHORT_TEXTS_REMEMBERED)(lambda text: not sieve.spans(text))

    def placeholder(self, kind: str, value: str) -> str:
        self.masked[kind] += 1
        return f"[redacted:{kind}:{self.key.name}:{self.key.digest(value)}]"

    def text(self, text: str, known: Sequence[str] = ()) -> str:
        """`known` are secrets to mask whatever they look like."""
        spans = self._spans(text, self._sieve, known)
        return _replaced(text, self._edits(text, spans)) if spans else text

    def url(self, url: str) -> str:
        found = ((match, match.lastgroup or "") for match in _URL_SECRET.finditer(url))
        return self.text(
            _replaced(url, [(*m.span(group), self.placeholder("key", unquote(m[group]))) for m, group in found])
        )

    def headers(self, headers: dict[str, str], known: Sequence[str] = ()) -> dict[str, str]:
        return {
            name: self.placeholder("key", credential(value)) if name in CREDENTIAL_HEADERS else self.text(value, known)
            for name, value in headers.items()
        }

    def body(self, data: bytes, known: Sequence[str] = ()) -> bytes:
        """Mask a whole body, which may not be JSON."""
        if data.lstrip()[:1] in (b"{", b"[", b'"'):
            return self.json(data, known)
        return self.text(data.decode(errors="surrogateescape"), known).encode(errors="surrogateescape")

    def json(self, data: bytes, known: Sequence[str] = ()) -> bytes:
        """Mask the decoded strings of any stretch of JSON text."""
        kept: list[bytes] = []
        for stretch, blob in _around_blobs(data):
            kept += [self._strings(stretch, known), blob]
        return b"".join(kept)

    def _strings(self, data: bytes, known: Sequence[str]) -> bytes:
        if _ESCAPED_ASCII.search(data):  # A hint would miss `\/` or `\u0041`, so each string is decoded first.
            sieve = self._sieve
        else:
            known = [secret for secret in known if secret.encode(errors="replace") in data]
            if not (patterns := self._sieve.likely(data)) and not known:
                return data
            sieve = second_pass(patterns)
        whole, edits = data.decode(errors="surrogateescape"), []
        for start, stop, text, place in fields.values(whole):
            if not (spans := self._value_spans(text, place, sieve, known)):
                continue
            inner = self._edits(text, spans)
            if place.is_number:
                edits.append((start, stop, f'"{_replaced(text, inner)}"'))
                continue
            edges = [edge for begin, end, _ in inner for edge in (begin, end)]
            edges = edges if len(text) == stop - start else fields.in_raw(whole[start:stop], edges)
            for begin, end, (_, _, new) in zip(edges[::2], edges[1::2], inner, strict=True):
                edits.append((start + begin, start + end, new.replace("\\", "\\\\").replace('"', '\\"')))
        return _replaced(whole, edits).encode(errors="surrogateescape") if edits else data

    def _value_spans(self, text: str, place: fields.Place, sieve: Sieve, known: Sequence[str]) -> list[Span]:
        """What is found depends only on the text and its place, so it is the same in a reply and in a request."""
        if len(text) < 3:
            return []
        placed = [] if place is fields.NOWHERE else [s for each in sieve.patterns for s in each.spans_at(place, text)]
        spans = self._spans(text, sieve, known, place.field)
        # Ciphertext may hold a token's shape by chance. If it starts with one, it is a tool's field of the same name.
        if spans and place.field in OPAQUE_FIELDS and _BASE64.fullmatch(text) and min(spans)[0] > 0:
            return []
        return spans + placed

    def _spans(self, text: str, sieve: Sieve, known: Sequence[str], field: str = "") -> list[Span]:
        found: list[Span] = []
        for secret in known:
            if secret in text:
                found += [(*match.span(), "key") for match in re.finditer(re.escape(secret), text)]
        return found if len(text) < _SHORT and self._is_harmless(text) else found + sieve.spans(text, field)

    def _edits(self, text: str, spans: list[Span]) -> list[_Edit]:
        edits = []
        for start, stop, kind in _merged(text, spans):
            new = self.placeholder(kind, text[start:stop])
            # A number in JSON inside the text has to become a string.
            is_number = text[start:stop].isdigit() and text[stop : stop + 1] in (",", "}", " ", "\n", "\\")
            if is_number and (name := compiled(_NAME_BEFORE).search(text[max(start - 20, 0) : start])):
                new = name[1] + new + name[1]
            edits.append((start, stop, new))
        return edits


def _merged(text: str, spans: list[Span]) -> list[Span]:
    """Sorts the spans, joins those that overlap, and drops those that lie inside base64 or a placeholder."""
    # A span that starts at a fence's start is kept, as a long token must be. So a placeholder's fence starts early.
    masked = (m for source in (placeholders.REDACTED, placeholders.HIDDEN) for m in compiled(source).finditer(text))
    blobs = compiled(_INLINE_BLOB).finditer(text)
    fences = sorted([*(m.span() for m in blobs), *((m.start() - 1, m.end()) for m in masked)])
    merged: list[Span] = []
    for start, stop, kind in sorted(spans, key=lambda span: (span[0], -span[1])):
        before = bisect_left(fences, (start,))
        if kind != "private-key" and before and stop <= fences[before - 1][1]:
            continue
        if merged and start < merged[-1][1]:
            merged[-1] = (merged[-1][0], max(stop, merged[-1][1]), merged[-1][2])
        else:
            merged.append((start, stop, kind))
    return merged


def _around_blobs(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Splits JSON into pairs of text to search and a base64 string to skip, so that a large image costs little."""
    done = at = 0
    while len(data) > 1024 and (found := _BLOB_START.search(data, at)):
        start, at = found.start(), data.find(b'"', found.end()) + 1
        if not at:
            break
        is_whole = data[start - 1 : start] != b"\\" and all(data.find(each, found.end(), at) < 0 for each in b" \\")
        if is_whole and not _may_be_secret(data, start):
            yield data[done:start], data[start:at]
            done = at
    yield data[done:], b""


def _may_be_secret(data: bytes, quote: int) -> bool:
    """Session tokens and encoded private keys are long base64 too."""
    field = compiled(_FIELD_BEFORE).search(data[max(quote - 80, 0) : quote].decode("latin-1"))
    start = data[quote + 1 : quote + 64].decode("latin-1")
    return bool((field and role_of(field[1])) or compiled(f"ABSK|{KEY_START}").match(start))


def _replaced(text: str, edits: Iterable[_Edit]) -> str:
    kept, done = [], 0
    for start, stop, new in edits:
        kept += [text[done:start], new]
        done = stop
    return "".join([*kept, text[done:]])
