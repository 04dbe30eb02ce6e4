"""A list of the capture files that one run wrote, in whichever process and to whichever folder."""

import os
from contextlib import suppress
from pathlib import Path

from replay.store.capture_files import new_file_listeners


def list_new_files(file_list: str) -> None:
    """From now on, list each new file of any recorder in this process, the program's own included."""

    def note(path: Path) -> None:
        with suppress(OSError), open(file_list, "ab", buffering=0) as notes:  # It is gone once the run has ended.
            notes.write(os.fsencode(path) + b"\0")

    new_file_listeners.append(note)


def listed_files(file_list: str) -> list[Path]:
    with suppress(FileNotFoundError):
        return [Path(os.fsdecode(name)) for name in Path(file_list).read_bytes().split(b"\0") if os.path.isfile(name)]
    return []
