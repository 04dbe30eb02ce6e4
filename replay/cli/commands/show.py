import click

from replay.cli import options, terminal
from replay.errors import ReplayError
from replay.report.lines import clipped, visible


@click.command("show")
@click.argument("target")
@options.within
@click.option("--raw", is_flag=True, help="Print the request's bytes and nothing else.")
@options.as_json
@options.shared
def command(target: str, within: str | None, raw: bool, as_json: bool) -> None:
    """Show one call: its facts, its causes and its blocks."""
    from replay.report.listings import block_table, call_facts
    from replay.report.pictures import prefix_lines
    from replay.report.why_text import cause_lines
    from replay.store.layout import is_whole

    opened = options.open_and_warn(target, within)
    call = opened.one_call()
    result = opened.diagnosed.results.get(call.id)
    logged = result.logged if result else None
    if raw:
        request = opened.diagnosed.result(call.id).logged.request
        if not is_whole(request):
            raise ReplayError(
                f"{call.source}:{call.line}: the request of {call.id} does not match its checksum; the file is damaged"
            )
        if terminal.width():  # Bytes are exact in a pipe, but must not drive a terminal.
            terminal.write("\n".join(map(visible, request.raw().decode(errors="replace").split("\n"))).encode() + b"\n")
        else:
            terminal.write(request.raw())
    elif as_json:
        terminal.show_document(
            call=call,
            url=logged and logged.envelope.url,
            request=logged and logged.request.value(),
            reply=logged and logged.reply and logged.reply.value(),
        )
    else:
        width, judged = terminal.prose_width(), result.judged if result else None
        lines = [
            *call_facts(call, logged, width),
            [],
            *prefix_lines(opened.diagnosed.picture(call.id), min(width or 80, 80)),
        ]
        for cause in call.causes:
            lines += [[], *cause_lines(call, cause, width)]
        if judged:
            columns = terminal.width()
            lines += [[], *(clipped(line, columns) if columns else line for line in block_table(judged))]
        terminal.show(lines)
