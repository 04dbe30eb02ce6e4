"""Options that several commands share, and opening a command's target."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, TypeVar

import click

from replay.cli import terminal
from replay.garbage import no_collection

if TYPE_CHECKING:
    from replay.loading import Filters, Loader, Opened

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


def shared(command: Command) -> Command:
    """The options of every command. It is not given their values: `terminal` looks them up."""
    option = partial(click.option, expose_value=False, callback=_remember)
    colours = click.Choice(["auto", "always", "never"])
    command = option("--debug", is_flag=True, help="Show a traceback on errors.")(command)
    command = option("--no-pager", is_flag=True, help="Never use a pager.")(command)
    return option("--color", type=colours, default="auto", help="When to use colour.")(command)


within = click.option("--in", "within", metavar="PATH", help="The file or folder to look a session's name up in.")
cluster = click.option(
    "--cluster",
    metavar="ADDRESS",
    expose_value=False,
    callback=_remember,
    help="Work on the Dask cluster of this scheduler.",
)
repo = click.option(
    "--repo",
    metavar="DIR",
    type=click.Path(exists=True, file_okay=False),
    help="The program's source.  [default: the repository around here]",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")


def filters(command: Callable[..., Any]) -> Callable[..., Any]:
    """Three options, which the command is given as one argument, `filters`."""
    moment = partial(click.option, metavar="TIME", callback=_moment)

    @moment("--since", help="Only calls from this time (UTC), or age such as 2h, on.")
    @moment("--until", help="Only calls up to this time or age.")
    @click.option("--agent", metavar="NAME", help="Only calls of this agent or lane.")
    @wraps(command)
    def with_filters(since: float | None, until: float | None, agent: str | None, **others: Any) -> Any:
        from replay.loading import Filters

        return command(filters=Filters(since=since, until=until, agent=agent), **others)

    return with_filters


@contextmanager
def loading(
    target: str | None, within: str | None, filters: "Filters | None" = None
) -> Iterator[tuple["Loader", list[object]]]:
    """With a list for what is loaded, as in `no_collection`."""
    from replay.loading import NO_FILTERS, Loader
    from replay.survey.workers import Workers

    address = str(terminal.option("cluster") or "")
    with no_collection() as kept, terminal.showing_progress(), Workers(address, is_own_program=True) as workers:
        kept.append(loader := Loader(target, within, filters or NO_FILTERS, workers))
        if address:
            workers.start(1)
            if not loader.survey:
                terminal.warn(f"{loader.target.path} cannot be read in parts, so the cluster is not used")
        yield loader, kept


def open_and_warn(
    target: str | None, within: str | None, filters: "Filters | None" = None, *, with_payloads: bool = True
) -> "Opened":
    with loading(target, within, filters) as (loader, kept):
        kept.append(opened := loader.open(with_payloads=with_payloads))
    terminal.warn(*opened.diagnosed.warnings)
    return opened
