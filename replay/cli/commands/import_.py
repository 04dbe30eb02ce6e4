import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from replay.cli import options, terminal
from replay.errors import ReplayError
from replay.wording import counted, listed

if TYPE_CHECKING:
    from replay.ingest.importer import Importer

_STEPS_PER_FILE = 1000


@click.command("import")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@options.as_json
@options.shared
def command(paths: tuple[Path, ...], as_json: bool) -> None:
    """Copy logs into the capture folder, with secrets masked.

    A PATH is a file in any format that replay reads, or a folder of them. Importing again adds only what is new.
    """
    from replay.folders import capture_folder
    from replay.ingest.importer import Importer
    from replay.masking.keys import Key
    from replay.masking.masker import Masker

    folder = capture_folder()
    importer = Importer(folder, Masker(Key.of_user()))
    try:
        _copy(importer, paths)
    except ReplayError:
        if importer.added and not as_json:
            _summarise(importer, folder)
        raise
    warnings = importer.account.warnings()
    terminal.warn(*warnings)
    if not importer.added and not importer.already_there:
        raise ReplayError(f"no call to a model could be imported from {', '.join(map(str, paths))}")
    if as_json:
        added, known = importer.added, importer.already_there
        terminal.show_document(added_calls=added.total(), known_calls=known, sessions=dict(added), warnings=warnings)
    else:
        _summarise(importer, folder)


def _copy(importer: "Importer", paths: tuple[Path, ...]) -> None:
    from replay.ingest.targets import log_files

    files = [(found, found != path) for path in paths for found in log_files(path, importer.account)]
    importer.account.names.expect(path for path, _ in files)
    steps, hidden = len(files) * _STEPS_PER_FILE, not sys.stderr.isatty()
    with click.progressbar(length=steps, label="Importing", file=sys.stderr, hidden=hidden) as bar:
        for path, in_folder in files:
            calls, shown = importer.read(path, lenient=in_folder), 0
            for done, _ in enumerate(importer.copy(calls), 1):
                if (reached := done * _STEPS_PER_FILE // len(calls)) > shown:
                    bar.update(reached - shown)
                    shown = reached
            bar.update(_STEPS_PER_FILE - shown)
    for _ in importer.copy(importer.read_rest(paths)):
        pass


def _summarise(importer: "Importer", folder: Path) -> None:
    sessions = list(importer.added)
    if not sessions:
        terminal.say(f"Nothing new: {folder} already holds {counted(importer.already_there, 'call')} of these.")
        return
    known = f" It already held {counted(importer.already_there, 'call')}." if importer.already_there else ""
    names = f"the session{'s' * (len(sessions) > 1)} {listed(sessions)}"
    terminal.say(f"Imported {counted(importer.added.total(), 'call')} to {folder}, as {names}.{known}")
    named = ["--"] * sessions[0].startswith("-") + sessions if len(sessions) == 1 else []
    terminal.tell(f"Next: {shlex.join(['replay', 'why', *named])}")
