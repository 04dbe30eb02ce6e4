"""The capture files that one run wrote, in whichever process and to whichever folder."""

import os
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any

from replay.store.writer import FileWriter


def keep_journal(journal: str) -> None:
    """From now on, note each new file of any recorder in this process, the program's own included."""
    original = FileWriter.__init__

    @wraps(original)
    def start(writer: FileWriter, *args: Any, **kwargs: Any) -> None:
        original(writer, *args, **kwargs)
        with suppress(OSError), open(journal, "ab", buffering=0) as notes:  # It is gone once the run has ended.
            notes.write(os.fsencode(writer.path) + b"\0")

    FileWriter.__init__ = start  # type: ignore[method-assign,assignment]


def files_in(journal: str) -> list[Path]:
    with suppress(FileNotFoundError):
        return [Path(os.fsdecode(name)) for name in Path(journal).read_bytes().split(b"\0") if os.path.isfile(name)]
    return []
