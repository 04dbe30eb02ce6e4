import shlex
from typing import TYPE_CHECKING

import click

from replay.cli import fix_option, options, terminal
from replay.garbage import no_collection

if TYPE_CHECKING:
    from replay.loading import Filters


@click.command("whatif")
@click.argument("words", metavar="[TARGET]", nargs=-1)
@fix_option.fix
@click.option(
    "--ttl",
    type=click.Choice(["5m", "1h", "30m", "12h"], case_sensitive=False),
    help="Give every cache entry this lifetime: 5m or 1h on Claude, 30m or 12h on OpenAI.",
)
@options.within
@options.filters
@options.as_json
@options.shared
def command(
    words: tuple[str, ...], fix: tuple[str, ...], ttl: str | None, within: str | None, filters: "Filters", as_json: bool
) -> None:
    """Price a fix or another cache lifetime. Sends nothing.

    Plays the recorded requests, at their recorded times, through the cache model. With no option, it shows what
    --fix and each --ttl would save.
    """
    from replay.causes.catalog import KINDS
    from replay.rerun.whatif import what_if

    target, codes = fix_option.target_and_codes(words, fix, within)
    opened = options.open_and_warn(target, within, filters, with_payloads=False)
    with no_collection() as kept, terminal.showing_progress():
        kept.append(result := what_if(opened.diagnosed, opened.calls, codes, ttl))
    if as_json:
        terminal.show_json(result)
        return
    from replay.report.whatif_text import whatif_lines

    place = [*([target] if target else [str(opened.target.path)]), *(["--in", within] if within else [])]
    some = [",".join(sorted(codes))] if codes and codes != set(KINDS) else []
    resend = shlex.join(["replay", "resend", *place, "--fix", *some])
    terminal.show(whatif_lines(result, resend, terminal.prose_width()))
