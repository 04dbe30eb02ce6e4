import click

from replay.cli import options, terminal


@click.command("explain")
@click.argument("code", required=False)
@options.as_json
@options.shared
def command(code: str | None, as_json: bool) -> None:
    """Explain a cause's code, with a broken example and its repair."""
    from msgspec.structs import asdict

    from replay.diagnosis.results import SCHEMA
    from replay.report.codes import known_code
    from replay.report.explanations import EXPLANATIONS, explanation_lines
    from replay.report.lines import Span, table

    if code is None:
        if as_json:
            terminal.show_json({"schema": SCHEMA, "codes": EXPLANATIONS})
        else:
            terminal.show(
                table(
                    ("code", "meaning"),
                    [[[Span(name, "warn")], [Span(page.title)]] for name, page in EXPLANATIONS.items()],
                )
            )
        return
    code = known_code(code)
    if as_json:
        terminal.show_json({"schema": SCHEMA, "code": code} | asdict(EXPLANATIONS[code]))
    else:
        terminal.show(explanation_lines(code, terminal.prose_width()))
