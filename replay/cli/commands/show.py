import click

from replay.cli import options, terminal
from replay.errors import ReplayError
from replay.report.lines import visible


@click.command("show")
@click.argument("target")
@options.within
@click.option("--raw", is_flag=True, help="Print the request's bytes and nothing else.")
@options.as_json
@options.shared
def command(target: str, within: str | None, raw: bool, as_json: bool) -> None:
    """Show one call: its facts, its causes and its blocks."""
    from replay.report.listings import call_lines
    from replay.store.layout import is_whole

    opened = options.open_and_warn(target, within, with_payloads=False)
    call, diagnosed = opened.one_call(), opened.diagnosed
    if raw:
        request = diagnosed.with_request(call.id).request
        if not is_whole(request):
            raise ReplayError(
                f"{call.source}:{call.line}: the request of {call.id} does not match its checksum; the file is damaged"
            )
        if terminal.width():  # Bytes are exact in a pipe, but must not drive a terminal.
            terminal.write("\n".join(map(visible, request.raw().decode(errors="replace").split("\n"))).encode() + b"\n")
        else:
            terminal.write(request.raw())
    elif as_json:
        logged = diagnosed.results[call.id].logged if call.id in diagnosed.results else None
        terminal.show_document(
            call=call,
            url=logged and logged.envelope.url,
            request=logged.request.value() if logged and not logged.lacks_request else None,
            reply=logged and logged.reply and logged.reply.value(),
        )
    else:
        terminal.show(call_lines(diagnosed, call, terminal.prose_width(), terminal.width()))
