"""The one layout of a diff, as rows. The terminal, the TUI, Markdown and HTML only draw it."""

import re
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from replay.analysis.diffing.sequences import common_ends
from replay.analysis.diffing.texts import aligned_lines
from replay.diagnosis.comparison import Comparison, Hunk
from replay.report.lines import Line, Span, Style, looks_alike, spelled_out, visible
from replay.wording import counted

_WORD = re.compile(r"\w+|\s+|.", re.DOTALL)
_MAX_WORDS_ALIGNED = 1500
_OPS = {"edited": "changed", "added": "added", "removed": "removed", "moved": "moved", "new": "new in this turn"}


class Look(Struct, frozen=True):
    context: int = 3
    """Equal lines shown around a change. The other limits below grow with it."""
    whitespace: bool = False

    @property
    def characters(self) -> int:
        """How much equal text is shown on each side of a change inside a long line."""
        return 30 + 10 * self.context**2

    @property
    def changed_lines(self) -> int:
        return 12 + 3 * self.context**2


class Side(Struct, gc=False):
    number: int
    text: Line


class Row(Struct, gc=False):
    kind: Literal["heading", "fold", "equal", "change"]
    """A heading or a fold has `note`. The others have one side or both."""
    note: Line = []
    before: Side | None = None
    after: Side | None = None
    path: str = ""


def diff_rows(comparison: Comparison, look: Look) -> Iterator[Row]:
    for hunk in comparison.hunks:
        if hunk.equal_blocks:
            yield _fold(counted(hunk.equal_blocks, "equal block"))
        yield from hunk_rows(hunk, look)
    if comparison.equal_blocks:
        yield _fold(counted(comparison.equal_blocks, "equal block"))


def hunk_rows(hunk: Hunk, look: Look) -> Iterator[Row]:
    about = hunk.title if hunk.op == "moved" else f"{hunk.title}, {_OPS[hunk.op]}"
    note = [Span(visible(hunk.path), "dim" if hunk.op == "new" else "path"), Span(visible(f"  {about}"), "dim")]
    yield Row("heading", note, path=hunk.path)
    old, new = (text.split("\n") if text else [] for text in (hunk.before, hunk.after))
    if hunk.op == "new":
        yield from (Row("equal", after=Side(n, [_plain(line, look)])) for n, line in enumerate(new[: look.context], 1))
        yield from [_fold(counted(len(new) - look.context, "more line"))] if len(new) > look.context else []
        return
    old_number = new_number = hunk.first_line
    stretches = _stretches(old, new)
    for index, (equal, gone, come) in enumerate(stretches):
        if equal:
            yield from _equal_rows(gone, old_number, new_number, look, index > 0, index < len(stretches) - 1)
        else:
            yield from _changed_rows(gone, come, old_number, new_number, look)
        old_number, new_number = old_number + len(gone), new_number + len(come)


def _stretches(old: list[str], new: list[str]) -> list[tuple[bool, list[str], list[str]]]:
    """Two texts as alternating equal and changed stretches: whether it is equal, its old lines and its new ones."""
    start, end = common_ends(list(map(hash, old)), list(map(hash, new)))
    gone, come = old[start : len(old) - end], new[start : len(new) - end]
    middle = aligned_lines(gone, come) if len(gone) + len(come) > 2 else [(False, gone, come)]
    parts = [(True, old[:start], new[:start]), *middle, (True, old[len(old) - end :], new[len(new) - end :])]
    return [part for part in parts if part[1] or part[2]]


def _equal_rows(lines: list[str], old: int, new: int, look: Look, follows: bool, precedes: bool) -> list[Row]:
    """Folded, but for the lines next to a change that they follow or precede."""
    head, tail = look.context * follows, look.context * precedes

    def row(index: int) -> Row:
        text = [_plain(lines[index], look)]
        return Row("equal", before=Side(old + index, text), after=Side(new + index, text))

    if len(lines) <= head + tail + 1:
        return [row(index) for index in range(len(lines))]
    fold = _fold(counted(len(lines) - head - tail, "equal line"))
    return [*map(row, range(head)), fold, *map(row, range(len(lines) - tail, len(lines)))]


def _changed_rows(gone: list[str], come: list[str], old: int, new: int, look: Look) -> Iterator[Row]:
    count = max(len(gone), len(come))
    for index in range(min(count, look.changed_lines)):
        if index < len(gone) and index < len(come):
            before, after = _emphasised(gone[index], come[index], look)
            yield Row("change", before=Side(old + index, before), after=Side(new + index, after))
        elif index < len(gone):
            yield Row("change", before=Side(old + index, _whole(gone[index], "removed", look)))
        else:
            yield Row("change", after=Side(new + index, _whole(come[index], "added", look)))
    if count > look.changed_lines:
        yield _fold(counted(count - look.changed_lines, "more changed line"))


def _emphasised(before: str, after: str, look: Look) -> tuple[Line, Line]:
    old: Line = []
    new: Line = []
    pieces = _pieces(before, after)
    for index, (gone, come) in enumerate(pieces):
        if gone == come:
            keep_start, keep_end = index > 0, index < len(pieces) - 1
            old += _shortened(gone, "removed", look, keep_start, keep_end)
            new += _shortened(come, "added", look, keep_start, keep_end)
        else:
            alike = looks_alike(gone, come)
            old += _changed(gone, "removed-word", look, alike)
            new += _changed(come, "added-word", look, alike)
    return old, new


def _pieces(before: str, after: str) -> list[tuple[str, str]]:
    """Two lines as alternating equal and changed stretches of whole words."""
    start, end = common_ends(before, after)
    start -= len(re.split(r"\W", before[max(start - 20, 0) : start])[-1])
    end -= len(re.split(r"\W", before[len(before) - end : len(before) - end + 20])[0])
    gone, come = before[start : len(before) - end], after[start : len(after) - end]
    middle = [(gone, come)]
    if len(gone) + len(come) < _MAX_WORDS_ALIGNED * 8 and gone and come:
        old, new = _WORD.findall(gone), _WORD.findall(come)
        if 2 < len(old) + len(new) < _MAX_WORDS_ALIGNED:
            words = [("".join(left), "".join(right)) for _, left, right in aligned_lines(old, new)]
            # Lines that share only stray words read better as one change.
            if sum(len(left) for left, right in words if left == right) * 2 >= min(len(gone), len(come)):
                middle = words
    pieces = [(before[:start], after[:start]), *middle, (before[len(before) - end :], after[len(after) - end :])]
    return [piece for piece in pieces if piece[0] or piece[1]]


def _shortened(text: str, style: Style, look: Look, keep_start: bool, keep_end: bool) -> Line:
    head, tail = look.characters * keep_start, look.characters * keep_end
    if len(text) <= head + tail + 30:
        return [_plain(text, look, style)]
    skipped = Span(f"‹{len(text) - head - tail:,} characters›", "dim")
    return [_plain(text[:head], look, style), skipped, _plain(text[len(text) - tail :], look, style)]


def _changed(text: str, style: Style, look: Look, alike: bool = False) -> Line:
    most = look.characters * 5
    shown = spelled_out(text[:most], code_points=alike)
    line = [Span(shown.replace(" ", "·") if look.whitespace else shown, style)]
    return [*line, Span(f"‹{len(text) - most:,} more characters›", "dim")] if len(text) > most else line


def _whole(text: str, style: Style, look: Look) -> Line:
    return _changed(text if text.strip() else text + "\n", style, look)


def _plain(text: str, look: Look, style: Style = "") -> Span:
    shown = text[: look.characters * 5]
    shown = visible(shown).replace(" ", "·") if look.whitespace else visible(shown.replace("\t", "    "))
    return Span(shown + ("…" if len(text) > look.characters * 5 else ""), style)


def _fold(what: str) -> Row:
    return Row("fold", [Span(f"⋯ {what}", "dim")])
