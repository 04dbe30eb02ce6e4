"""Replaces secrets with keyed placeholders, and leaves every other byte as it was."""

import json
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from urllib.parse import unquote

from replay.dialects import marks
from replay.dialects.gemini import SIGNATURES
from replay.store.headers import CREDENTIAL_HEADERS, credential
from replay.store.masking.hints import has_assignment, likely
from replay.store.masking.keys import Key
from replay.store.masking.secrets import CREDENTIAL_FIELD, CREDENTIALS, Pattern

_Span = tuple[int, int, str]
_Field = tuple[str, re.Pattern[str]]

JSON_STRING = re.compile(rb'"([^"\\]*+(?:\\.[^"\\]*+)*+)"([ \t\r\n]*:)?', re.DOTALL)
_LONG_NUMBER = re.compile(rb"[ \t\r\n]*+(\d{6,}+)(?![.eE])")
_OPAQUE_FIELDS = frozenset({"signature", "encrypted_content", "redactedContent", *SIGNATURES})
_BASE64 = re.compile(r"[\w+/=\\-]*+", re.ASCII)
_SCHEMA_VALUES = ("default", "const", "example")  # In a schema, these hold a value of the field that is described.
_BLOB_START = re.compile(rb'"(?:data:[^,"]{1,100},)?(?!ABSK)[A-Za-z0-9+/]{512}')
_INLINE_BLOB = re.compile(r"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{200,}+")
_ESCAPED_ASCII = re.compile(rb"\\/|\\u00[2-7]")
_ESCAPE = re.compile(r"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}|\\.", re.DOTALL)
_URL_SECRET = re.compile(
    r"(?i)(?<=://)(?P<login>[^/?#]+)(?=@)|[?&][^=&#]*(?:key|token|sig|secret|code|auth|pass|cred)[^=&#]*=(?P<query>[^&#]+)"
)


class Masker:
    def __init__(self, key: Key, patterns: Sequence[Pattern] = CREDENTIALS) -> None:
        self.key = key
        self.patterns = patterns
        self.masked: Counter[str] = Counter()
        """How many values of each kind were replaced."""

    def placeholder(self, kind: str, value: str) -> str:
        self.masked[kind] += 1
        return f"[redacted:{kind}:{self.key.name}:{self.key.digest(value)}]"

    def text(self, text: str, known: Sequence[str] = ()) -> str:
        """`known` are secrets to mask whatever they look like."""
        data = text.encode(errors="replace")
        return _replaced(text, self._spans(text, likely(self.patterns, data, assigns=has_assignment(data)), known))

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
        escaped = _ESCAPED_ASCII.search(data) is not None
        named = escaped or has_assignment(data)
        patterns = self.patterns if escaped else likely(self.patterns, data, assigns=named)
        known = [secret for secret in known if escaped or secret.encode(errors="replace") in data]
        if not patterns and not known and not named:
            return data
        fields = [("key", CREDENTIAL_FIELD)] if named else []
        fields += [(each.kind, each.field) for each in patterns if each.field]
        kept, done, field, described, field_end, end = [], 0, "", "", -1, 0
        for token in JSON_STRING.finditer(data):
            raw, end = token[1].decode(errors="surrogateescape"), token.end()
            under = field if field_end >= 0 and not data[field_end : token.start()].strip() else ""
            field, field_end = (raw, end) if token[2] else ("", -1)
            if field and (number := _LONG_NUMBER.match(data, end)):
                digits = number[1].decode()
                if spans := self._value_spans(digits, field, fields, patterns, ()):
                    name = _replaced(raw, self._spans(raw, patterns, known)).encode(errors="surrogateescape")
                    kept += [data[done : token.start(1)], name, data[token.end(1) : number.start(1)]]
                    kept.append(f'"{_replaced(digits, spans)}"'.encode())
                    done = end = number.end()
                    continue
            if field and named and data[end : end + 8].lstrip().startswith(b"{"):
                described = field
            if len(raw) < 3 or (under in _OPAQUE_FIELDS and _is_ciphertext(raw, patterns, known)):
                continue
            under = described if under in _SCHEMA_VALUES else under
            text = unescaped(raw)
            if spans := self._value_spans(text, under, fields, patterns, known):
                masked = _replaced(raw, spans if text == raw else _in_raw(raw, spans))
                kept += [data[done : token.start(1)], masked.encode(errors="surrogateescape")]
                done = token.end(1)
        rest = data[end:]
        if b'"' in rest or len(rest) > 16:  # Cut off inside a string, or not JSON after all.
            rest = self.text(rest.decode(errors="surrogateescape"), known).encode(errors="surrogateescape")
        return b"".join([*kept, data[done:end], rest])

    def _value_spans(
        self, text: str, field: str, fields: list[_Field], patterns: Sequence[Pattern], known: Sequence[str]
    ) -> list[_Span]:
        for kind, names in fields if field else ():
            if names.search(field) and not marks.pattern(marks.REDACTED).fullmatch(text):
                return [(0, len(text), self.placeholder(kind, text))]
        return self._spans(text, patterns, known)

    def _spans(self, text: str, patterns: Sequence[Pattern], known: Sequence[str]) -> list[_Span]:
        found = [(*m.span(), "key") for secret in known for m in re.finditer(re.escape(secret), text)]
        for pattern in patterns:
            at = 0
            while at <= len(text) and (match := pattern.regex.search(text, at)):
                start, stop = match.span("value" if "value" in pattern.regex.groupindex else 0)
                accepted = stop > start and (pattern.accepts is None or pattern.accepts(match))
                if accepted:
                    found.append((start, stop, pattern.kind))
                # A refused match may hide a true one, but only near its start: rescanning it all is quadratic.
                at = match.end() if accepted else max(match.start() + 1, match.end() - 256)
        if not found:
            return []
        # A match may start where base64 does, as a long token does. It may not where a placeholder does.
        placeholders = (m for source in (marks.REDACTED, marks.HIDDEN) for m in marks.pattern(source).finditer(text))
        fences = sorted(
            [*(m.span() for m in _INLINE_BLOB.finditer(text)), *((m.start() - 1, m.end()) for m in placeholders)]
        )
        merged: list[_Span] = []
        for start, stop, kind in sorted(found, key=lambda span: (span[0], -span[1])):
            before = bisect_left(fences, (start,))
            if kind != "private-key" and before and stop <= fences[before - 1][1]:
                continue
            if merged and start < merged[-1][1]:
                merged[-1] = (merged[-1][0], max(stop, merged[-1][1]), merged[-1][2])
            else:
                merged.append((start, stop, kind))
        return [(start, stop, self.placeholder(kind, text[start:stop])) for start, stop, kind in merged]


def _is_ciphertext(raw: str, patterns: Sequence[Pattern], known: Sequence[str]) -> bool:
    """A tool may have a field named `signature` too. Ciphertext can hold anything by chance, but not start with it."""
    return bool(_BASE64.fullmatch(raw)) and raw not in known and not any(each.regex.match(raw) for each in patterns)


def _around_blobs(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Pairs of JSON text and the base64 string that follows it, which is skipped at the speed of memchr."""
    done = at = 0
    while len(data) > 1024 and (found := _BLOB_START.search(data, at)):
        start, at = found.start(), data.find(b'"', found.end()) + 1
        if not at:
            break
        if data[start - 1 : start] != b"\\" and all(data.find(byte, found.end(), at) < 0 for byte in (b" ", b"\\")):
            yield data[done:start], data[start:at]
            done = at
    yield data[done:], b""


def unescaped(raw: str) -> str:
    """What stands between a JSON string's quotes, without its escapes."""
    try:
        return str(json.loads(f'"{raw}"', strict=False)) if "\\" in raw else raw
    except ValueError:
        return raw


def _in_raw(raw: str, spans: list[_Span]) -> list[_Span]:
    """Move spans of a decoded string to the same characters of its escaped form."""
    escapes, shift, moved = _ESCAPE.finditer(raw), 0, []
    escape = next(escapes, None)
    for offset in (edge for start, stop, _ in spans for edge in (start, stop)):
        while escape and escape.start() - shift < offset:
            shift += len(escape[0]) - 1
            escape = next(escapes, None)
        moved.append(offset + shift)
    return [(start, stop, span[2]) for start, stop, span in zip(moved[::2], moved[1::2], spans, strict=True)]


def _replaced(text: str, spans: list[_Span]) -> str:
    kept, done = [], 0
    for start, stop, placeholder in spans:
        kept += [text[done:start], placeholder]
        done = stop
    return "".join([*kept, text[done:]])
