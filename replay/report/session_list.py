"""The table of sessions. It may have a third of a million rows, so it is made in pieces, column by column."""

from collections.abc import Iterator, Sequence
from itertools import repeat

from replay.diagnosis.results import SessionSummary
from replay.report.lines import Style, cells, drawn
from replay.report.listings import session_cells

Column = tuple[int, list[str], list[Style]]
"""A width, then each cell's text, padded to that, and its style."""
Piece = dict[str, Column]
"""Some rows, by the columns' titles."""

_LEFT = ("session", "started")


def piece_of(summaries: Sequence[SessionSummary]) -> Piece:
    rows, piece = list(map(session_cells, summaries)), Piece()
    for title in rows[0] if rows else ():
        texts, styles = [row[title].text for row in rows], [row[title].style for row in rows]
        widths = {text: cells(text) for text in set(texts)}
        width = max(widths.values())
        padded = {text: _padded(title, text, width - own) for text, own in widths.items()}
        piece[title] = (width, list(map(padded.__getitem__, texts)), styles)
    return piece


def session_table(pieces: Sequence[Piece], *, colour: bool) -> Iterator[str]:
    """As text, piece by piece. Empty columns are left out."""
    pieces = list(filter(None, pieces))
    widths = {title: max(piece[title][0] for piece in pieces) for title in pieces[0]}
    widths = {title: max(width, len(title)) for title, width in widths.items() if width}
    for piece in ({title: (len(title), [title], list[Style](["dim"])) for title in widths}, *pieces):
        columns = []
        for title in widths:
            _, texts, styles = piece[title]
            shown = {cell: drawn(*cell) for cell in set(zip(texts, styles, strict=True))} if colour else None
            columns.append(map(shown.__getitem__, zip(texts, styles, strict=True)) if shown else iter(texts))
        row = "  ".join(_padded(title, "%s", width - piece[title][0]) for title, width in widths.items())
        yield "\n".join(map(str.rstrip, map(row.__mod__, zip(*columns, strict=True)), repeat(" "))) + "\n"


def _padded(title: str, text: str, gap: int) -> str:
    return text + " " * gap if title in _LEFT else " " * gap + text
