"""A bug report to paste into a GitHub issue."""

import re
from collections.abc import Iterator

from replay.export.document import Document, Fact, Section
from replay.export.tables import Table
from replay.report.diff_text import diff_lines
from replay.report.lines import as_text, visible
from replay.report.spend_chart import chart_lines
from replay.wording import counted

MAX_BYTES = 60_000  # GitHub takes 65,536 characters, and the sender adds a few words.

# Any other word could be a mention, a reference, a link, a tag or markup.
_PLAIN_WORD = re.compile(
    r"(?!GH-)\(?(?:[+-]?\$)?[^\W_](?:[^\W_]|['%×-]|[.,](?=\d)|(?<=\d):(?=\d\d\b))*[).,;:?!]*|[–=◆]"
)
_COMMAND = r"`[^`\\]+`[.,;:]?(?!\S)"  # It is a code span already.


def markdown(document: Document) -> tuple[str, list[Section]]:
    """The text, and the sections that fitted into it."""
    parts = [f"# {_inline(document.title)}", "\\\n".join(map(_inline, document.headline))]
    tables = [f"## {heading}\n\n{_table(table)}\n\n{table.note}".strip() for heading, table in document.tables.items()]
    if document.spending:
        parts += [
            f"```text\n{as_text(chart_lines(document.spending, None))}```",
            "\n".join(map(_item, document.changes)),
        ]
        parts += tables
    closing = [*([] if document.spending else tables), *(f"Note: {_inline(note)}" for note in document.notes)]
    room = MAX_BYTES - len("".join(parts + closing).encode()) - 500
    shown: list[Section] = []
    for section in document.sections:
        text = "\n\n".join(_section(section, titled=document.has_headings))
        if (room := room - len(text.encode()) - 2) < 0 and shown:
            break
        parts.append(text)
        shown.append(section)
    if (left_out := document.findings - len(shown)) > 0:
        parts.append(f"{counted(left_out, 'smaller finding')} did not fit. A `.jsonl` bundle holds them all.")
    footer = "<sub>Written by `replay export`. Placeholders hold keyed hashes: equal values have equal hashes.</sub>"
    return "\n\n".join(filter(None, [*parts, *closing, footer])) + "\n", shown


def _section(section: Section, *, titled: bool) -> Iterator[str]:
    if titled:
        yield f"## {_inline(f'{section.label}: {section.summary}')}"
    if section.rows:
        yield _diff(section)
    if section.markers:
        yield _table(section.markers)
    yield "\n".join(map(_item, (*section.cost_and_fix, *section.facts)))
    if section.turns:
        yield _table(section.turns)


def _table(table: Table) -> str:
    header = list(table.rows[0])
    rule = ["--:" if title in table.figures else "---" for title in header]
    rows = [
        [f"**{cell}**" if at == table.subject and cell else cell for cell in map(_inline, row.values())]
        for at, row in enumerate(table.rows)
    ]
    return "\n".join(
        "| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in (header, rule, *rows)
    )


def _diff(section: Section) -> str:
    lines = []
    for row, line in diff_lines(section.rows, None):
        if row.kind == "heading":
            lines.append(f"@@ {''.join(span.text for span in line).strip()} @@")
        else:  # The sign comes first, which is where GitHub looks for it. The gutter goes.
            lines.append(("  " if row.kind == "fold" else "") + "".join(span.text for span in line[1:]))
    text = "\n".join(lines)
    fence = _fence(text, 3)
    return f"{fence}diff\n{text}\n{fence}"


def _item(fact: Fact) -> str:
    return f"- **{fact.label}:** {_inline(fact.text)}"


def _inline(text: str) -> str:
    words = re.findall(rf"{_COMMAND}|\S+", " ".join(visible(text).split()))
    return " ".join(
        word if _PLAIN_WORD.fullmatch(word) or re.fullmatch(_COMMAND, word) else _code(word) for word in words
    )


def _code(word: str) -> str:
    opening = "(" if word.startswith("(") and ")" not in word else ""
    core = word.removeprefix(opening).rstrip(".,;:" if "(" in word[1:] else ".,;:)") or word
    opening = "" if core is word else opening
    fence, padding = _fence(core, 1), " " * ("`" in core)
    return f"{opening}{fence}{padding}{core}{padding}{fence}{word[len(opening) + len(core) :]}"


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
