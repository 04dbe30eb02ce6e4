"""What a TARGET on the command line stands for, and the one way to read it."""

import math
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from msgspec import Struct

from replay.errors import ReplayError
from replay.folders import capture_folder
from replay.ingest import batches
from replay.ingest.files import LogFile, pass_over
from replay.ingest.intake import Intake
from replay.ingest.names import is_log, may_hold_logs, reading_order
from replay.ingest.transcripts.homes import ways_to_open
from replay.store.disk import background


class Target(Struct, frozen=True):
    path: Path
    """The file or folder to read."""
    name: str | None = None
    """A session to pick out of it, possibly still with its `:TURN`."""
    turn: int | None = None
    within: Path | None = None
    """Where the name was looked up."""


def resolve(text: str | None, within: Path | None, has_session: Callable[[Path, str], bool]) -> Target:
    """`text` is a path or a session, either with an optional `:TURN`. `within` is where to look a session up."""
    background.flush()  # This process may have recorded the calls just now.
    folder = within or capture_folder()
    if within and not within.exists():
        raise ReplayError(f"--in {within}: no such file or folder")
    if not text:
        if not folder.exists():
            raise _nothing_recorded(folder)
        return Target(folder)
    if text == "-":
        return Target(Path("/dev/stdin"))
    stem, turn = split_turn(text)
    readings = [(text, None), (stem, turn)] if turn is not None else [(text, None)]
    for name, number in readings:
        # `exists` swallows the errors of a name that is too long or holds a NUL.
        if os.path.exists(name) and not (within and "/" not in name):
            # A session is often named after its project, as a folder is.
            is_word = os.path.isdir(name) and "/" not in name and name.strip(".") and folder.exists()
            if not (is_word and not folder.samefile(name) and has_session(folder, name)):
                return Target(Path(name), turn=number)
    if os.path.isfile(log := text.rpartition(":")[0]):
        raise ReplayError(f"{text.rpartition(':')[2]!r} is not a turn. Give one number from 1, as in {log}:2")
    if not folder.exists():
        raise ReplayError(
            f"{text} is not a file or a folder, and there is no capture folder at {folder} to find it in."
        )
    return Target(folder, text, within=folder)


def split_turn(text: str) -> tuple[str, int | None]:
    found = re.fullmatch(r"(?s)(.+):([0-9]{1,9})", text)
    return (found[1], int(found[2])) if found else (text, None)


def log_files(path: Path, account: Intake | None = None) -> Iterator[Path]:
    """The file itself, or those under a folder that are named like logs. The others are counted in `account`.

    A capture folder's samples are left out.
    """
    if not path.is_dir():
        yield path
        return
    for root, folders, names in os.walk(path):
        folders[:] = sorted(name for name in folders if may_hold_logs(name, path if root == str(path) else None))
        for name in sorted(names, key=reading_order) if len(names) > 1 else names:
            if is_log(name):
                yield Path(root, name)
            elif account:
                pass_over(Path(root, name), account)


def read(*paths: Path, lenient: bool = False, most_calls: float = math.inf) -> Intake:
    """The calls in these files and folders, or about the first `most_calls` of them.

    A file that cannot be read is only a warning if it was found in a folder, or with `lenient`.
    """
    background.flush()
    intake = Intake()
    files: Iterable[Path] = (file for path in paths for file in log_files(path, intake))
    if most_calls == math.inf:  # The first calls must not wait for a large folder to be listed.
        intake.names.expect(files := list(files))
    named = set(paths)
    for file in files:
        log = LogFile(file, intake, lenient=lenient or file not in named, most_calls=most_calls)
        log.read(growing=most_calls < math.inf)  # A reply that lies past the limit is not missing.
        if len(intake.calls) >= most_calls:
            break
    batches.join(intake, paths)
    return intake


def no_calls(path: Path, intake: Intake) -> ReplayError:
    if path.is_dir() and not intake.warnings():
        return _nothing_recorded(path)
    advice = 'A plain log has one {"request": BODY, "response": BODY} a line. `replay demo` records an example.'
    return ReplayError(f"{path} holds no calls to a model.", *intake.warnings(), advice)


def _nothing_recorded(folder: Path) -> ReplayError:
    return ReplayError(
        f"no calls are recorded in {folder}.",
        *(ways_to_open() if folder == capture_folder() else ()),
        "Add `import replay; replay.capture()` to your program, name a log or a trace, or try `replay demo`.",
    )
