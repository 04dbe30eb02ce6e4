import math
import sys
from collections.abc import Callable
from typing import Any

import click

from replay.cli import fix_option, options, terminal
from replay.cli.commands.why import print_diagnosis
from replay.errors import ReplayError


def _finite(context: click.Context, option: click.Parameter, value: float) -> float:
    if isinstance(value, float) and not math.isfinite(value):
        raise click.BadParameter("it must be a finite number")
    return value


def _limit(
    name: str, default: float, kind: click.ParamType[Any], meaning: str, unit: str = "N"
) -> Callable[[Any], Any]:
    return click.option(
        name, type=kind, default=default, show_default=True, metavar=unit, callback=_finite, help=meaning
    )


@click.command("resend")
@click.argument("words", metavar="TARGET", nargs=-1)
@click.option("--to", metavar="URL", required=True, help="The server. Each call's recorded path is added to it.")
@click.option("--key-env", metavar="NAME", help="The environment variable with the API key. Without it, none is sent.")
@fix_option.fix
@_limit("--max-usd", 1.0, click.FloatRange(0), "Stop before an attempt that could take the cost past this.", "USD")
@_limit("--max-tokens", 200_000, click.IntRange(0), "The same in tokens, for all calls whose price is not known.")
@_limit("--rate", 60, click.FloatRange(0.01), "The most requests a minute.")
@click.option("--allow-http", is_flag=True, help="Allow plain http to another machine.")
@click.option("-y", "--yes", is_flag=True, help="Send without asking.")
@options.within
@options.as_json
@options.shared
def command(
    words: tuple[str, ...],
    to: str,
    key_env: str | None,
    fix: tuple[str, ...],
    max_usd: float,
    max_tokens: int,
    rate: float,
    allow_http: bool,
    yes: bool,
    within: str | None,
    as_json: bool,
) -> None:
    """Send calls again, to confirm a miss or its fix. Spends money.

    Records the result as a new session and prints its diagnosis. For SESSION:TURN, it sends the turn's parent and
    then the turn.
    """
    from replay.folders import capture_folder
    from replay.loading import open_recorded
    from replay.masking.keys import Key
    from replay.masking.masker import Masker
    from replay.record.recorder import Recorder
    from replay.report.resend_text import plan_text, spent_text
    from replay.rerun.fixes.remedies import remedies
    from replay.rerun.resend.budget import Budget, Pace
    from replay.rerun.resend.destination import checked_destination, read_key
    from replay.rerun.resend.planning import addressed, calls_to_send, plan_resend
    from replay.rerun.resend.sending import Sender

    target, codes = fix_option.target_and_codes(words, fix, within)
    if target is None:
        raise click.UsageError("name the TARGET to send again: a session, SESSION:TURN or a file")
    opened = options.open_and_warn(target, within)
    calls = calls_to_send(opened.diagnosed, opened.calls, one_turn=opened.turn is not None)
    for call in calls:
        opened.diagnosed.with_request(call.id)
    masker, budget = Masker(Key.of_user()), Budget(max_usd, max_tokens)
    plan = plan_resend(opened.diagnosed, calls, codes, masker)
    destination = checked_destination(to, allow_http=allow_http)
    key = read_key(key_env, destination)
    requests = addressed(plan, opened.diagnosed, destination)
    terminal.tell(*plan_text(plan, requests, budget, key_env, *remedies(opened.diagnosed, calls, codes or ())))
    budget.check(calls[0].id, requests[0].worst, requests[0].rates)
    if not yes:
        if not sys.stdin.isatty():
            raise ReplayError("nothing was sent: there is no terminal to ask in. Add --yes to send.")
        click.confirm("Send them?", abort=True, err=True)
    sender = Sender(key, budget, Pace(rate), Recorder(capture_folder(), masker=masker), terminal.tell)
    try:
        sender.send_all(requests)
    finally:  # What was paid for is diagnosed, whatever stopped the rest.
        if resent := open_recorded([capture_folder()], {request.names.session for request in requests}):
            terminal.tell(spent_text(budget, list(resent.diagnosed.sessions)), "")
            print_diagnosis(resent, as_json=as_json)
    if resent is None or all(call.verdict == "error" for call in resent.calls):
        raise ReplayError("no call was both answered and recorded")
