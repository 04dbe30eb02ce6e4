"""The page that `replay explain` shows for a cause."""

from replay.analysis.cause import CauseKind
from replay.report.lines import Line, Span, paragraph


def explanation_lines(kind: CauseKind, width: int | None) -> list[Line]:
    page = kind.page
    return [
        *paragraph([Span(kind.code, "warn"), Span(": ")], page.title, width, "bold"),
        [],
        *paragraph([], page.meaning, min(width or 100, 100)),
        [],
        [Span("Broken:", "bad")],
        *([Span(f"    {line}")] for line in page.broken.split("\n")),
        [],
        [Span("Repaired:", "good")],
        *([Span(f"    {line}")] for line in page.repaired.split("\n")),
    ]
