"""Standard output and error: colour, width, the pager, and JSON."""

import os
import shlex
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress

import click

from replay import progress
from replay.model.jsontext import dumps
from replay.report.lines import Line, Span, Style, as_text, visible

_MAX_PROSE_WIDTH = 120
_PATIENCE_S = 1


def width() -> int | None:
    """None when the output is redirected, so that nothing is wrapped or cut."""
    if not sys.stdout.isatty():
        return None
    import shutil

    return max(shutil.get_terminal_size().columns, 40)


def prose_width() -> int | None:
    return (columns := width()) and min(columns, _MAX_PROSE_WIDTH)


def is_interactive() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def uses_colour() -> bool:
    choice = option("color") or "auto"
    if choice != "auto":
        return choice == "always"
    if os.environ.get("NO_COLOR"):
        return False
    return bool(os.environ.get("FORCE_COLOR")) or (sys.stdout.isatty() and os.environ.get("TERM") != "dumb")


def show(lines: Iterable[Line], *, page: bool = True) -> None:
    show_text(as_text(lines, colour=uses_colour()), page=page)


def show_text(text: str, *, page: bool = True) -> None:
    data = text.encode(sys.stdout.encoding or "utf-8", errors="replace")
    if not (page and is_interactive() and not option("no_pager") and _paged(data)):
        write(data)


def say(text: str, style: Style = "") -> None:
    show([[Span(visible(text), style)]], page=False)


def show_document(**fields: object) -> None:
    """A JSON object with these fields, after the number of its schema."""
    from replay.diagnosis.results import SCHEMA

    show_json({"schema": SCHEMA, **fields})


def show_json(value: object) -> None:
    _write_json(dumps(value) + b"\n")


def stream_json(fields: Mapping[str, object], name: str, lists: Iterable[bytes]) -> None:
    """An object whose field `name` is one list, which is written as these JSON lists come."""
    at, pairs, comma = list(fields).index(name), list(fields.items()), b""
    _write_json(dumps(dict([*pairs[:at], (name, [])]))[:-2])
    for some in lists:
        if some != b"[]":
            _write_json(comma + some[1:-1])
            comma = b","
    _write_json(b"]" + (b"," + dumps(dict(pairs[at + 1 :]))[1:] if pairs[at + 1 :] else b"}") + b"\n")


def _write_json(data: bytes) -> None:
    write(data.replace(b"##[", b"#\\u0023["))  # GitHub Actions obeys this anywhere in a line.


@contextmanager
def showing_progress() -> Iterator[None]:
    """On a terminal, once the work has taken a while."""
    began, is_shown = time.monotonic(), False

    def draw(doing: str, share: float) -> None:
        nonlocal is_shown
        if time.monotonic() - began > _PATIENCE_S:
            is_shown = True
            click.echo(f"\r{doing + '...':<16}{'#' * round(share * 20):-<20}{share:>5.0%}", err=True, nl=False)

    token = progress.listener.set(draw if sys.stderr.isatty() else None)
    try:
        yield
    finally:
        progress.listener.reset(token)
        if is_shown:
            click.echo(f"\r{' ' * 41}\r", err=True, nl=False)


def write(data: bytes) -> None:
    try:
        sys.stdout.flush()
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
    except BrokenPipeError:  # `| head` has seen enough. Left to click, this would exit with 1.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def warn(*messages: str) -> None:
    tell(*(f"warning: {message}" for message in messages))


def error(message: str, *more_lines: str) -> None:
    tell(f"error: {message}", *more_lines)


def tell(*lines: str) -> None:
    """Progress, warnings and hints go to standard error. A line break in a logged name is shown as a symbol."""
    click.echo(as_text([Span(visible(line))] for line in lines), err=True, nl=False)


def option(name: str) -> object:
    context = click.get_current_context(silent=True)
    return context and context.meta.get(name)


def _paged(data: bytes) -> bool:
    import shutil
    import subprocess

    pager = os.environ.get("REPLAY_PAGER", os.environ.get("PAGER", "less -FRX"))
    if not pager.strip() or data.count(b"\n") < shutil.get_terminal_size().lines - 1:
        return False
    try:
        process = subprocess.Popen(shlex.split(pager), stdin=subprocess.PIPE, env={"LESS": "-FRX", **os.environ})
    except (OSError, ValueError):
        return False
    with suppress(KeyboardInterrupt):  # Ctrl+C belongs to the pager.
        process.communicate(data)
    process.wait()
    return True
