"""Options that several commands share, and opening a command's target."""

import shlex
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from replay.cli import terminal
from replay.garbage import no_collection

if TYPE_CHECKING:
    from replay.diagnosis.results import CallReport
    from replay.ingest.targets import Target
    from replay.loading import Opened

Command = TypeVar("Command", bound=Callable[..., Any])


def _remember(context: click.Context, option: click.Parameter, value: object) -> None:
    context.meta[option.name or ""] = value


def _moment(context: click.Context, option: click.Parameter, value: str | None) -> float | None:
    if value is None:
        return None
    from replay.ingest.times import parse_moment

    try:
        return parse_moment(value)
    except ValueError as error:
        raise click.BadParameter(f"{error}, or as an age such as 2h") from error


def _together(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


_REMEMBERED: dict[str, Any] = {"expose_value": False, "callback": _remember}

shared = _together(
    click.option(
        "--color",
        type=click.Choice(["auto", "always", "never"]),
        default="auto",
        help="When to use colour.",
        **_REMEMBERED,
    ),
    click.option("--no-pager", is_flag=True, help="Never use a pager.", **_REMEMBERED),
    click.option("--debug", is_flag=True, help="Show a traceback on errors.", **_REMEMBERED),
)
within = click.option("--in", "within", metavar="PATH", help="The file or folder to look a session's name up in.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
filters = _together(
    click.option(
        "--since", metavar="TIME", callback=_moment, help="Only calls from this time (UTC), or age such as 2h, on."
    ),
    click.option("--until", metavar="TIME", callback=_moment, help="Only calls up to this time or age."),
    click.option("--agent", metavar="NAME", help="Only calls of this agent or lane."),
)


def open_and_warn(
    target: str | None,
    within: str | None,
    since: float | None = None,
    until: float | None = None,
    agent: str | None = None,
) -> "Opened":
    from replay.loading import Filters, open_target

    with no_collection():
        opened = open_target(target, within, Filters(since, until, agent))
    for warning in opened.diagnosed.warnings:
        terminal.complain("warning", warning)
    return opened


def command_for(name: str, target: "Target", *addresses: str) -> str:
    """A command that can be pasted, with `--in` where the addresses need it."""
    from replay.folders import capture_folder

    place = target.within or target.path
    options = [] if place.resolve() == capture_folder().resolve() else ["--in", str(place)]
    words = [*options, "--", *addresses] if any(word.startswith("-") for word in addresses) else [*addresses, *options]
    return shlex.join(["replay", name, *words])


def diff_command(target: "Target", call: "CallReport") -> str:
    elsewhere = [call.parent] if call.parent and call.parent.rpartition(":")[0] != call.session else []
    return command_for("diff", target, call.id, *elsewhere)
