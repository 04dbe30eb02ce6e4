"""A bug report as one page, which runs no script and asks for nothing outside itself."""

from collections.abc import Iterable, Iterator
from html import escape
from importlib.resources import files

from replay.export.document import FIGURE_COLUMNS, USAGE_HEADER, Bar, Document, Fact, Section
from replay.report.diff_layout import Row, Side
from replay.report.lines import Line, visible
from replay.wording import counted

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_TAGS = {"removed-word": "del", "added-word": "ins", "dim": "small"}
_SERIES = ("read", "written", "uncached")
_HEIGHT = 200
_MAX_LABELS = 12


def page(document: Document) -> str:
    style = files("replay.export").joinpath("page.css").read_text(encoding="utf-8")
    sections = (_section(section, titled=document.findings != 1) for section in document.sections)
    left_out = document.findings - len(document.sections)
    notes = [f"{counted(left_out, 'smaller finding')} did not fit. A bundle holds them all."] if left_out > 0 else []
    lines = [
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n<link rel="icon" href="data:,">',
        f"<title>{_text(document.title)}</title>\n<style>\n{style}</style>",
        f"<header><h1>{_text(document.title)}</h1>{_paragraphs(document.headline)}</header>",
        _chart(document.bars, document.bar_unit),
        *sections,
        _paragraphs([*notes, *document.notes]),
        "<footer>Written by replay export. Placeholders hold keyed hashes: equal values have equal hashes.</footer>",
    ]
    return "\n".join(lines) + "\n</html>\n"


def _chart(bars: list[Bar], unit: str) -> str:
    top = max(bar.read + bar.written + bar.uncached for bar in bars)
    if not top:
        return ""
    shapes = dict.fromkeys((*_SERIES, "miss"), "")
    for index, bar in enumerate(bars):
        left, base = index * 10 + 1, float(_HEIGHT)
        for name, tokens in zip(_SERIES, (bar.read, bar.written, bar.uncached), strict=True):
            height = tokens / top * _HEIGHT
            shapes[name] += f"M{left} {base:.0f}V{base - height:.0f}h8V{base:.0f}z" if tokens else ""
            base -= height
        shapes["miss"] += f"M{left} {_HEIGHT + 4}h8v7h-8z" if bar.missed else ""
    paths = "".join(f'<path class="{name}" d="{shape}"/>' for name, shape in shapes.items() if shape)
    legend = "".join(f'<span class="{name}">{name}</span>' for name in shapes)
    every = -(-len(bars) // _MAX_LABELS)
    labels = "".join(f"<span>{'' if index % every else bar.number}</span>" for index, bar in enumerate(bars))
    return (
        f"<figure><figcaption>Input tokens by {unit}, up to {top:,} {legend}</figcaption>"
        f'<div style="max-width:{len(bars) * 4}rem"><svg role="img" aria-label="Input tokens by {unit}" '
        f'viewBox="0 0 {len(bars) * 10} {_HEIGHT + 11}" preserveAspectRatio="none">{paths}</svg>'
        f'<div class="axis">{labels}</div></div></figure>'
    )


def _section(section: Section, *, titled: bool) -> str:
    rows = "\n".join(map(_row, section.rows))
    turns = "\n".join(
        ('<tr class="subject">' if turn.is_subject else "<tr>") + "".join(_cells("td", turn.cells))
        for turn in section.turns
    )
    header = "".join(_cells("th", USAGE_HEADER))
    parts = [
        f"<h2>{_text(section.label)}: {_text(section.summary)}</h2>" if titled else "",
        f'<table class="diff"><col><col><col><col>\n{rows}</table>' if rows else "",
        f'<dl class="verdict">{_facts(section.cost_and_fix)}</dl>' if section.cost_and_fix else "",
        f"<dl>{_facts(section.facts)}</dl>",
        f'<div class="scroll"><table class="usage"><tr>{header}\n{turns}</table></div>' if turns else "",
    ]
    return "\n".join(["<section>", *filter(None, parts), "</section>"])


def _row(row: Row) -> str:
    if row.kind in ("heading", "fold"):
        return f'<tr><td colspan="4">{_line(row.note)}'
    changed = row.kind == "change"
    return f"<tr>{_side(row.before, 'old' * changed, '-')}{_side(row.after, 'new' * changed, '+')}"


def _side(side: Side | None, style: str, sign: str) -> str:
    if side is None:
        return "<td></td><td></td>"
    cell = f'<td class="{style}">' if style else "<td>"
    return f"{cell}{side.number} {sign if style else ' '}</td>{cell}{_line(side.text)}</td>"


def _line(line: Line) -> str:
    return "".join(
        f"<{tag}>{_text(text)}</{tag}>" if (tag := _TAGS.get(style)) else _text(text) for text, style in line if text
    )


def _cells(tag: str, cells: Iterable[str]) -> Iterator[str]:
    for column, cell in enumerate(cells):
        yield (f'<{tag} class="figure">' if column in FIGURE_COLUMNS else f"<{tag}>") + f"{_text(cell)}</{tag}>"


def _facts(facts: list[Fact]) -> str:
    return "\n".join(f"<dt>{fact.label}</dt><dd>{_text(fact.text)}</dd>" for fact in facts)


def _paragraphs(texts: list[str]) -> str:
    return "".join(f"<p>{_text(text)}</p>" for text in texts)


def _text(text: str) -> str:
    return escape(visible(text), quote=False)
