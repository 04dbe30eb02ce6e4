"""The `replay` command: finds the subcommand, and turns every failure into a message and an exit code."""

import gc
import os
import sys
from importlib import import_module
from itertools import takewhile

import click

from replay.cli import commands
from replay.errors import ReplayError

_SHARED_FLAGS = ("--debug", "--no-pager")
# A trailing underscore keeps a module's name from being a keyword, as in `import_`.
_MODULES = {
    name.removesuffix(".py").rstrip("_"): name.removesuffix(".py")
    for name in os.listdir(commands.__path__[0])
    if name.endswith(".py") and not name.startswith("_")
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_MODULES, key=lambda name: (name != "why", name))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{commands.__name__}.{_MODULES[cmd_name]}").command if cmd_name in _MODULES else None

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Shared options may come before the command, and with no command the TUI opens."""
        start = 0
        while start < len(args) and (args[start] in _SHARED_FLAGS or args[start].startswith("--color")):
            start += 2 if args[start] == "--color" else 1
        first = args[start] if start < len(args) else ""
        if first in _MODULES:
            args = [first, *args[:start], *args[start + 1 :]]
        elif first not in ("-h", "--help", "--version"):
            _refuse_typo(first)
            args = ["browse", *args]
        return super().parse_args(ctx, args)


def _refuse_typo(word: str) -> None:
    from difflib import get_close_matches

    from replay.folders import capture_folder

    near = get_close_matches(word, _MODULES, 1, 0.65) if word.isalpha() else []
    if not near or "--in" in sys.argv or os.path.exists(word):
        return
    from replay.loading import has_session

    if not has_session(capture_folder(), word):
        raise ReplayError(f"{word} is not a command, a file or a session. Did you mean `replay {near[0]}`?")


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]}, subcommand_metavar="[COMMAND] [TARGET]"
)
@click.version_option(package_name="cache-replay", message="replay %(version)s")
def replay() -> None:
    """Find the prefix change that cost you the prompt cache.

    A TARGET is a file, a folder or a session's name, optionally followed by :TURN. With none, it is the capture
    folder: $REPLAY_DIR, else ./captures. With no COMMAND, the TUI opens.

    Start with `replay demo`, then `replay why`.
    """


def main() -> None:
    gc.set_threshold(50_000)  # By default, the imports alone set off dozens of collections that find nothing.
    debug = "--debug" in takewhile(lambda word: word != "--", sys.argv)
    try:
        status = replay.main(prog_name="replay", standalone_mode=False)
        sys.stdout.flush()
    except (click.Abort, KeyboardInterrupt):
        status = 130
    except click.ClickException as error:
        error.show()
        status = 2
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 0
    except Exception as error:
        if debug:
            raise
        from replay.cli import terminal

        if isinstance(error, ReplayError):
            terminal.error(*error.args)
        elif isinstance(error, OSError):
            terminal.error(str(error))
        else:
            terminal.error(repr(error), "This is a bug in replay. Add --debug to see where.")
        status = 2
    sys.exit(status or 0)
