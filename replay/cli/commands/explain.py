import click

from replay.cli import options, terminal


@click.command("explain")
@click.argument("code", required=False)
@options.as_json
@options.shared
def command(code: str | None, as_json: bool) -> None:
    """Explain a cause's code, with a broken example and its repair."""
    from msgspec.structs import asdict

    from replay.causes.catalog import KINDS, known_code
    from replay.diagnosis.results import SCHEMA
    from replay.report.explain_text import explanation_lines
    from replay.report.lines import Span, table

    if code is None:
        if as_json:
            terminal.show_json({"schema": SCHEMA, "codes": {name: kind.page for name, kind in KINDS.items()}})
        else:
            terminal.show(
                table(
                    ("code", "meaning"),
                    [[[Span(name, "warn")], [Span(kind.page.title)]] for name, kind in KINDS.items()],
                )
            )
        return
    code = known_code(code)
    if as_json:
        terminal.show_json({"schema": SCHEMA, "code": code} | asdict(KINDS[code].page))
    else:
        terminal.show(explanation_lines(KINDS[code], terminal.prose_width()))
