"""Styled lines that any medium can draw. Captured text passes through `visible` on its way in."""

import re
import textwrap
from bisect import bisect_left, bisect_right
from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Literal, NamedTuple

from replay.regex import compiled

Style = Literal[
    "",
    "dim",
    "bold",
    "path",
    "good",
    "warn",
    "bad",
    "removed",
    "added",
    "removed-word",
    "added-word",
    "read",
    "written",
    "uncached",
]


class Span(NamedTuple):
    text: str
    style: Style = ""


Line = list[Span]

_UNSEEN = (
    "[\x00-\x1f\x7f-\xa0\xad\u034f\u061c\u115f\u1160\u180e\u2000-\u200f\u2028-\u202f\u205f-\u206f\u3164"
    "\ud800-\udfff\ufe00-\ufe0f\ufeff\uffa0\ufff9-\ufffb\U000e0000-\U000e01ef]"
)
_CI_COMMAND = r"(?m)^ *:(?=:)|#(?=#(?:vso|teamcity)?\[)"  # What GitHub Actions, Azure and TeamCity obey in a log.
_SYMBOLS = {"\t": "→", "\n": "↵", "\x7f": "␡"}
_ANSI: dict[Style, str] = {
    "dim": "2",
    "bold": "1",
    "path": "36",
    "good": "32",
    "warn": "1;33",
    "bad": "1;31",
    "removed": "31",
    "added": "32",
    "removed-word": "1;7;31",
    "added-word": "1;7;32",
    "read": "32",
    "written": "33",
    "uncached": "31",
}


def visible(text: str) -> str:
    """Text with a symbol for each character that a terminal would obey, drop or hide."""
    return text if text.isascii() and text.isprintable() else compiled(_UNSEEN).sub(_symbol, text)


def spelled_out(text: str, *, code_points: bool = False) -> str:
    """For changed characters: spaces are shown too and, on request, all that is not ASCII."""
    if code_points:
        text = re.sub(r"[^\x00-\x7f]", _symbol, text)
    return visible(text).replace(" ", "·") if not text.strip() or code_points else visible(text)


def looks_alike(before: str, after: str) -> bool:
    """Whether two different texts may be drawn the same, as with é in one code point or two."""
    if before == after or (before.isascii() and after.isascii()):
        return False
    from unicodedata import normalize

    return normalize("NFKC", before) == normalize("NFKC", after)


def cells(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def line_width(line: Iterable[Span]) -> int:
    return sum(cells(span.text) for span in line)


def split_at(text: str, width: int) -> tuple[str, str]:
    """The longest start that fits in `width` cells, and the rest."""
    end = max(min(width, len(text)), 0)
    while end and cells(text[:end]) > width:
        end -= max((cells(text[:end]) - width) // 2, 1)
    return text[:end], text[end:]


def clipped(line: Line, width: int) -> Line:
    """Cut to `width` cells, with an ellipsis. A span may hold megabytes, so only its start is measured."""
    starts = [Span(span.text[: width + 1], span.style) for span in line]
    if line_width(starts) <= width and all(len(span.text) <= width * 2 for span in line):
        return line
    fits = split_at("".join(span.text for span in starts), max(width - 1, 1))[0]
    places = list(accumulate((len(span.text) for span in starts), initial=0))
    return [*_between(starts, places, 0, len(fits)), Span("…", "dim")]


def padded(line: Line, width: int) -> Line:
    return [*line, Span(" " * (width - line_width(line)))]


def wrapped(line: Line, width: int) -> list[Line]:
    """Breaks after a space where there is one, and loses no character, since in a diff any may be the change."""
    text, width = "".join(span.text for span in line), max(width, 2)
    ends = [0]
    while (start := ends[-1]) < len(text):
        fits = split_at(text[start : start + width], width)[0]
        splits_word = text[start + len(fits) : start + len(fits) + 1].strip()
        space = fits.rfind(" ", len(fits) // 2) if splits_word else -1  # A very long word is broken after all.
        ends.append(start + (space + 1 or len(fits)))
    starts = list(accumulate((len(span.text) for span in line), initial=0))
    rows = (_between(line, starts, start, end) for start, end in pairwise(ends))
    return list(rows) or [[]]


def _between(line: Line, starts: list[int], start: int, end: int) -> Line:
    """A stretch of a line's characters. `starts` are those of its spans."""
    spans = range(bisect_right(starts, start) - 1, bisect_left(starts, end))
    return [
        Span(text, line[at].style)
        for at in spans
        if (text := line[at].text[max(start - starts[at], 0) : end - starts[at]])
    ]


def label(word: str, style: Style = "dim") -> Span:
    return Span(f"{word:>7}: ", style)


def paragraph(lead: Line, text: str, width: int | None, style: Style = "") -> list[Line]:
    """Prose after a label, wrapped at spaces with a hanging indent. With no width it stays one line."""
    indent, text = line_width(lead), visible(text)
    if width is None or indent + cells(text) <= width:
        return [[*lead, Span(text, style)]]
    room = max(width - indent, 20)
    parts = textwrap.wrap(text, room, break_on_hyphens=False)
    rows = [row for words in parts for row in wrapped([Span(words, style)], room)]  # Wide characters may not fit yet.
    return [[*(lead if index == 0 else [Span(" " * indent)]), *row] for index, row in enumerate(rows)]


def table(rows: Sequence[Mapping[str, Span]], right: Container[str] = ()) -> list[Line]:
    """Each row maps the columns' titles to its cells. Empty columns are left out, and those in `right` hold figures."""
    titles = [title for title in (rows[0] if rows else ()) if any(row[title].text for row in rows)]
    grid = [{title: Span(title, "dim") for title in titles}, *rows]
    widths = {title: max(cells(row[title].text) for row in grid) for title in titles}
    lines = []
    for row in grid:
        line: Line = []
        for title in titles:
            gap = Span(" " * (widths[title] - cells(row[title].text)))
            line += [gap, row[title], Span("  ")] if title in right else [row[title], gap, Span("  ")]
        lines.append(line)
    return lines


def as_text(lines: Iterable[Line], *, colour: bool = False) -> str:
    rows = ("".join(drawn(*span) if colour else span.text for span in line) for line in lines)
    return harmless_in_ci("".join(row.rstrip(" ") + "\n" for row in rows))


def drawn(text: str, style: Style) -> str:
    return f"\x1b[{_ANSI[style]}m{text}\x1b[0m" if style and text else text


def harmless_in_ci(text: str) -> str:
    return compiled(_CI_COMMAND).sub(_disarmed, text) if "::" in text or "##" in text else text


def _disarmed(found: re.Match[str]) -> str:
    return found[0][:-1] + _code_point(found[0][-1])


def _code_point(character: str) -> str:
    return f"‹U+{ord(character):04X}›"


def _symbol(found: re.Match[str]) -> str:
    character = found[0]
    return _SYMBOLS.get(character) or (chr(0x2400 + ord(character)) if character < " " else _code_point(character))
