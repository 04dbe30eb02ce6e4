import click
from msgspec.structs import asdict

from replay.cli import options, terminal
from replay.report.lines import Span, table


@click.command("explain")
@click.argument("code", required=False)
@options.as_json
@options.shared
def command(code: str | None, as_json: bool) -> None:
    """Explain a cause's code, with a broken example and its repair."""
    from replay.causes.catalog import KINDS, known_code
    from replay.report.explain_text import explanation_lines

    kind = None if code is None else KINDS[known_code(code)]
    if kind and as_json:
        terminal.show_document(code=kind.code, **asdict(kind.page))
    elif kind:
        terminal.show(explanation_lines(kind, terminal.prose_width()))
    elif as_json:
        terminal.show_document(codes={name: each.page for name, each in KINDS.items()})
    else:
        rows = [{"code": Span(name, "warn"), "meaning": Span(each.page.title)} for name, each in KINDS.items()]
        terminal.show(table(rows))
