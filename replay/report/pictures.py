"""Bars that show tokens and prefixes to scale. Their characters carry the meaning without colour."""

from itertools import groupby

from replay.diagnosis.comparison import Picture
from replay.diagnosis.results import CallReport
from replay.report.figures import percent
from replay.report.lines import Line, Span, Style

READ, WRITTEN, UNCACHED = "█", "▒", "░"


def token_bar(call: CallReport, largest: int, width: int) -> Line:
    """`largest` tokens fill the width."""
    if call.input_tokens is None or call.read_tokens is None:
        return [Span("·" * min(width, 3), "dim")]
    scale = width / max(largest, call.input_tokens, 1)
    total = max(round(call.input_tokens * scale), 1)
    read = round(call.read_tokens * scale)
    cached = min(round((call.read_tokens + (call.written_tokens or 0)) * scale), total)
    if total == 1 and not cached:
        read = cached = call.read_tokens * 2 > call.input_tokens
    return [
        Span(READ * read, "read"),
        Span(WRITTEN * (cached - read), "written"),
        Span(UNCACHED * (total - cached), "uncached"),
    ]


def prefix_lines(picture: Picture, width: int) -> list[Line]:
    """Three rows: the sections, how far the provider read, and the markers and first change."""
    how_far = " no usage" if picture.read is None else f" {percent(picture.read):>3} read"
    width -= len(how_far)

    def column(share: float) -> int:
        return min(round(share * width), width)

    names = ""
    for name, end in (("tools", picture.tools_end), ("system", picture.system_end), ("messages", 1.0)):
        if room := column(end) - len(names):
            names += f"├{name if room > len(name) else name[0]}"[:room].ljust(room, "─")
    read = 0 if picture.read is None else column(picture.read)
    bar = [
        Span(READ * read, "read"),
        Span(("·" if picture.read is None else UNCACHED) * (width - read) + how_far, "dim"),
    ]
    if not picture.has_sections:
        return [bar]
    signs: list[tuple[str, Style]] = [(" ", "")] * width
    for share in picture.markers:
        signs[max(column(share) - 1, 0)] = ("◆", "path")
    if picture.first_change is not None:
        at = min(column(picture.first_change), width - 1)
        signs[at] = ("▲", "bad") if picture.blames_change else ("△", "dim")
        _write_beside(signs, at, "first change" if picture.blames_change else "new from here", signs[at][1])
    if picture.markers:
        _write_beside(signs, max(column(picture.markers[-1]) - 1, 0), "marker", "dim")
    below = [Span("".join(sign for sign, _ in run), style) for style, run in groupby(signs, key=lambda entry: entry[1])]
    return [[Span(names, "dim")], bar, below]


def _write_beside(signs: list[tuple[str, Style]], at: int, words: str, style: Style) -> None:
    for start in (at + 2, at - len(words) - 1):
        room = signs[max(start - 1, 0) : start + len(words) + 1]
        if start >= 0 and start + len(words) <= len(signs) and all(sign == " " for sign, _ in room):
            signs[start : start + len(words)] = [(letter, style) for letter in words]
            return
