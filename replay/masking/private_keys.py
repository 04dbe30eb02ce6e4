"""Finds the lines of a private key, whatever stands before each, and even if its start or its end is missing."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

from replay.masking.fields import Place
from replay.masking.pattern import LINE_BREAK, LONG_WORD, Pattern, Span
from replay.masking.randomness import is_random
from replay.regex import compiled

# A key's own first bytes, in base64: a DER sequence that starts with a version, OpenSSH's magic, or a PEM header.
KEY_START = (
    r"MII[\w+/]{2}[AQgw]IBA[AD]|MI[GH][\w+/]AgE[AB]|M[CEH][\w+/]CAQ[AE][wE]|b3BlbnNzaC1rZXktdjE"
    r"|LS0tLS1CRUdJTi[\w+/]{0,14}(?:UklWQVRF|UFJJVkFURS|SSVZBVEU)"
)
_MARKER = (
    rf"(?:BEGIN|END) (?:[A-Z0-9]{{1,12}}+ ){{0,3}}?(?:(?P<private>PRIVATE KEY)|CERTIFICATE|PUBLIC KEY)"
    rf"|Private-(?:Lines|MAC):|(?P<start>{KEY_START})"
)
_STARTS_A_WORD = r"(?<![A-Za-z0-9/])|(?<=\\[nt])"
_BASE64 = r"(?:[A-Za-z0-9+/]|\\{1,8}+(?:/|u002[bBfF]))"
_RUN = rf"(?<!\\){_BASE64}{{16,}}+={{0,2}}"
_LAST_WORD = r"(?<![A-Za-z0-9+/\\])([A-Za-z0-9+/]{2,15}+={0,2})[\s\"'`\\+,;.)-]{0,40}+$"
_ON_THE_SAME_LINE = r"(?<=[ \"'])[A-Za-z0-9+/]{2,15}+(?:==?(?![\w'])|(?=[\"'\\, ]{1,12}+-----$))"
_LINES_OF_HEADERS = 6
_LINES_OF_NOISE = 2

_Line = tuple[int, int]


class _PrivateKeys(Pattern):
    def spans(self, text: str) -> Iterator[Span]:
        markers = list(self.regex.finditer(text))
        edges = [0, *(marker.start() for marker in markers), len(text)]
        for previous, marker, following in zip(edges, markers, edges[2:], strict=False):
            if marker[0].startswith("END") and marker["private"]:  # Read upwards, in case the header was cut off.
                lines = list(_lines(text, previous, marker.start()))
                yield from self._body(text, sorted(_key_lines(text, reversed(lines))))
            elif marker["private"] or marker[0] == "Private-Lines:":
                yield from self._body(text, list(_key_lines(text, _lines(text, marker.end(), following))))
            elif marker["start"] and compiled(_STARTS_A_WORD).match(text, marker.start()):
                yield from self._body(text, list(_key_lines(text, _lines(text, marker.start(), following))))

    def spans_at(self, place: Place, text: str) -> list[Span]:
        """A key that comes as a list of lines."""
        runs = compiled(r"[A-Za-z0-9+/]{40,}+={0,2}|[A-Za-z0-9+/]{2,}+=++(?!\S)").finditer(text[:200])
        return [(*run.span(), self.kind) for run in runs] if place.in_key and len(text) < 200 else []

    def _body(self, text: str, runs: list[_Line]) -> Iterator[Span]:
        """Joins lines that have only white space between them. Line numbers, quotes and the like stay unmasked."""
        if not runs:
            return
        if last := _short_last_line(text, runs[-1][1]):
            runs.append(last)
        start, stop = runs[0]
        for run in runs[1:]:
            if not compiled(rf"(?:\s|{LINE_BREAK})*+").fullmatch(text, stop, run[0]):
                yield start, stop, self.kind
                start = run[0]
            stop = run[1]
        yield start, stop, self.kind


def _lines(text: str, start: int, stop: int) -> Iterator[_Line]:
    for found in compiled(rf"{LINE_BREAK}|&#(?:10|xA);|<br ?/?>").finditer(text, start, stop):
        yield start, found.start()
        start = found.end()
    yield start, stop


def _key_lines(text: str, lines: Iterable[_Line]) -> Iterator[_Line]:
    """The base64 in these lines, until too many in a row have none."""
    patience = _LINES_OF_HEADERS
    for start, stop in lines:
        line = _blanked(text[start:stop])
        runs = [(start + run.start(), start + run.end()) for run in compiled(_RUN).finditer(line) if _is_key(run)]
        yield from runs
        # A line of only quotes and signs does not count: source code has one between `\n` and the real line break.
        patience = _LINES_OF_NOISE if runs else patience - any(map(str.isalnum, line))
        if patience < 0:
            return


def _is_key(run: re.Match[str]) -> bool:
    """Not a path, a name or a hash. OpenSSH's keys have long stretches of zeros, which do not look random."""
    text = run[0]
    if re.fullmatch(r"[0-9a-f]*|[0-9A-F]{16,40}", text):
        return False
    return is_random(text, 0.5) or "AAAA" in text or (len(text) >= 60 and text.count("/") < 4)


def _short_last_line(text: str, at: int) -> _Line | None:
    """A key's last line may be too short to look random. Its `=` padding, or a footer after it, gives it away."""
    rest, *others = islice(_lines(text, at, min(at + 600, len(text))), 6)
    if word := compiled(_ON_THE_SAME_LINE).search(_blanked(text[slice(*rest)][:80]).partition("END ")[0]):
        return at + word.start(), at + word.end()
    lines = [(start, line) for start, stop in others if compiled(r"\w").search(line := _blanked(text[start:stop]))]
    if not lines or "END " in lines[0][1] or not (word := compiled(_LAST_WORD).search(lines[0][1])):
        return None
    before_end = any("END " in line for _, line in lines[1:3]) and not word[1].isdigit()
    if before_end or word[1].endswith("=") or is_random(word[1], 0.6):
        return lines[0][0] + word.start(1), lines[0][0] + word.end(1)
    return None


def _blanked(line: str) -> str:
    """Blanks escapes such as `\\t`, whose letters would be taken for base64. The length stays the same."""
    return compiled(r"\\(?:[tbf]|u(?!002[bBfF])[0-9a-fA-F]{4})").sub(lambda escape: " " * len(escape[0]), line)


PRIVATE_KEYS = _PrivateKeys("private-key", _MARKER, (rb"private(?: key|-lines)", LONG_WORD))
