"""A bug report as one page, which runs no script and asks for nothing outside itself."""

import re
from collections.abc import Mapping
from html import escape
from importlib.resources import files

from replay.export.document import Document, Fact, Section
from replay.export.svg_charts import spend_chart, token_chart
from replay.export.tables import Table
from replay.report.diff_layout import Row, Side
from replay.report.lines import Line, visible
from replay.wording import counted

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_TAGS = {"removed-word": "del", "added-word": "ins", "dim": "small"}


def page(document: Document) -> str:
    style = files("replay.export").joinpath("page.css").read_text(encoding="utf-8")
    sections = (_section(section, titled=document.has_headings) for section in document.sections)
    tables = (
        f"<h2>{heading}</h2>{_table(table)}{_paragraphs([table.note] * bool(table.note))}"
        for heading, table in document.tables.items()
    )
    left_out = document.findings - len(document.sections)
    notes = [f"{counted(left_out, 'smaller finding')} did not fit. A bundle holds them all."] if left_out > 0 else []
    lines = [
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n<link rel="icon" href="data:,">',
        f"<title>{_text(document.title)}</title>\n<style>\n{style}</style>",
        f"<header><h1>{_text(document.title)}</h1>{_paragraphs(document.headline)}</header>",
        spend_chart(document.spending) if document.spending else "",
        f"<dl>{_facts(document.changes)}</dl>" if document.changes else "",
        token_chart(document.bars, document.bar_unit) if document.bars else "",
        *((*tables, *sections) if document.spending else (*sections, *tables)),
        _paragraphs([*notes, *document.notes]),
        "<footer>Written by replay export. Placeholders hold keyed hashes: equal values have equal hashes.</footer>",
    ]
    return "\n".join(filter(None, lines)) + "\n</html>\n"


def _section(section: Section, *, titled: bool) -> str:
    rows = "\n".join(map(_row, section.rows))
    parts = [
        f"<h2>{_text(section.label)}: {_text(section.summary)}</h2>" if titled else "",
        f'<table class="diff"><col><col><col><col>\n{rows}</table>' if rows else "",
        _table(section.markers) if section.markers else "",
        f'<dl class="verdict">{_facts(section.cost_and_fix)}</dl>' if section.cost_and_fix else "",
        f"<dl>{_facts(section.facts)}</dl>",
        _table(section.turns) if section.turns else "",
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


def _table(table: Table) -> str:
    def cells(tag: str, row: Mapping[str, str]) -> str:
        figure = f'<{tag} class="figure">'
        return "".join(
            f"{figure if title in table.figures else f'<{tag}>'}{_prose(cell)}</{tag}>" for title, cell in row.items()
        )

    header = cells("th", {title: title for title in table.rows[0]})
    rows = (
        ('<tr class="subject">' if at == table.subject else "<tr>") + cells("td", row)
        for at, row in enumerate(table.rows)
    )
    return "\n".join([f'<div class="scroll"><table class="usage"><tr>{header}', *rows]) + "</table></div>"


def _facts(facts: list[Fact]) -> str:
    return "\n".join(f"<dt>{fact.label}</dt><dd>{_prose(fact.text)}</dd>" for fact in facts)


def _paragraphs(texts: list[str]) -> str:
    return "".join(f"<p>{_prose(text)}</p>" for text in texts)


def _prose(text: str) -> str:
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", _text(text))


def _text(text: str) -> str:
    return escape(visible(text), quote=False)
