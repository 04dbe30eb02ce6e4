import re
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from replay.cli import options, terminal
from replay.errors import ReplayError
from replay.report.lines import Span, table, visible
from replay.wording import counted

if TYPE_CHECKING:
    from replay.store.pruning import Stored

_UNITS = "BKMGT"


def _age(context: click.Context, option: click.Parameter, text: str | None) -> float | None:
    from replay.ingest.times import parse_duration

    try:
        return None if text is None else parse_duration(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from error


def _size(context: click.Context, option: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    # A bare 500 more likely means megabytes than bytes, and the wrong guess deletes everything.
    found = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?(?:B|([KMGT])(I?)B?)|0", text.strip().upper())
    if not found:
        raise click.BadParameter(f"{text!r} is not a size with a unit, such as 500MB or 2GB")
    return int(float(found[1] or 0) * (1024 if found[3] else 1000) ** _UNITS.index(found[2] or "B"))


@click.command("prune")
@click.argument("folder", required=False, type=click.Path(path_type=Path))
@click.option("--older-than", metavar="AGE", callback=_age, help="Files with no call for this long, such as 7d.")
@click.option("--max-size", metavar="SIZE", callback=_size, help="The oldest files, until this much is left: 2GB.")
@click.option("-n", "--dry-run", is_flag=True, help="Only show what would be deleted.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@options.as_json
@options.shared
def command(
    folder: Path | None, older_than: float | None, max_size: int | None, dry_run: bool, yes: bool, as_json: bool
) -> None:
    """Delete old calls from the capture folder.

    Only whole files go, and only those that replay recorded. It is safe while programs are recording.
    """
    from replay.folders import capture_folder
    from replay.store.pruning import outdated, remove, session_sizes, stored_in

    if older_than is None and max_size is None:
        raise click.UsageError("say what to delete, with --older-than 7d or --max-size 2GB")
    folder = folder or capture_folder()
    if not folder.is_dir():
        raise ReplayError(f"there is no capture folder at {folder}")
    stored = stored_in(folder)
    chosen = outdated(stored, None if older_than is None else time.time() - older_than, max_size)
    if not as_json:
        _show_plan(folder, chosen, stored)
    deletes = bool(chosen) and not dry_run
    if deletes and not yes and not _agreed(as_json):
        terminal.tell("Nothing was deleted.")
        return
    sizes = {each: session_sizes(each) for each in chosen} if as_json else {}
    if deletes:
        planned, chosen = _files(chosen), list(filter(remove, chosen))
        if _files(chosen) < planned:
            terminal.tell(f"Left {counted(planned - _files(chosen), 'file')} that changed in the meantime.")
        terminal.tell(f"Deleted {_amount(chosen)}.")
    if as_json:
        _show_json({each: sizes[each] for each in chosen}, stored, dry_run)


def _agreed(as_json: bool) -> bool:
    if as_json or not sys.stdin.isatty():
        raise ReplayError("nothing was deleted, since there is nobody to ask. Add --yes, or --dry-run to only look.")
    return click.confirm("Delete them?", err=True)


def _show_json(chosen: dict["Stored", dict[str, int]], stored: Sequence["Stored"], dry_run: bool) -> None:
    """`chosen` are the oldest first, each with the bytes of its sessions."""
    kept = [each for each in stored if each not in chosen]
    kept_sessions = {session for each in kept for session, _ in each.lines()}
    touched: dict[str, tuple[int, float]] = {}
    for each, sizes in chosen.items():
        for session, size in sizes.items():
            touched[session] = (size + touched.pop(session, (0, 0.0))[0], each.written)
    gone = [
        {"session": session, "size_bytes": size, "written_unix_s": written}
        for session, (size, written) in touched.items()
        if session not in kept_sessions
    ]
    terminal.show_document(
        dry_run=dry_run,
        sessions=gone,
        kept_sessions=len(kept_sessions),
        shortened_sessions=len(touched) - len(gone),
        files=[{"path": str(each.place), "size_bytes": each.size, "written_unix_s": each.written} for each in chosen],
    )


def _show_plan(folder: Path, chosen: Sequence["Stored"], stored: Sequence["Stored"]) -> None:
    from replay.report.figures import moment

    if not chosen:
        terminal.say(f"Nothing to delete: {folder} holds {_amount(stored)}.")
        return
    rows = [
        {
            "file": Span(visible(str(each.place.relative_to(folder)) + ("" if each.session is None else "/*"))),
            "last written": Span(moment(each.written)),
            "size": Span(_bytes(each.size)),
        }
        for each in chosen
    ]
    terminal.show(table(rows, right=("size",)), page=False)
    terminal.say(f"To delete: {_amount(chosen)}, of {_amount(stored)} in {folder}.", "bold")


def _files(stored: Sequence["Stored"]) -> int:
    return sum(len(each.paths) for each in stored)


def _amount(stored: Sequence["Stored"]) -> str:
    return f"{counted(_files(stored), 'file')} ({_bytes(sum(each.size for each in stored))})"


def _bytes(size: int) -> str:
    power = min((len(str(size)) - 1) // 3, len(_UNITS) - 1)
    return f"{size / 1000**power:.1f} {_UNITS[power]}B" if power else f"{size} B"
