"""What the `.env` files around the working folder would set, if the program loads them."""

import re
from pathlib import Path
from typing import NamedTuple

_ASSIGNMENT = re.compile(r"""(?m)^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*[=:][ \t]*(?:"([^"\n]*)"|'([^'\n]*)'|(\S*))""")


class Assignment(NamedTuple):
    file: Path
    name: str
    value: str


def dotenv_assignments() -> list[Assignment]:
    """The nearest folder's come first."""
    assignments: list[Assignment] = []
    for file in (file for folder in (Path.cwd(), *Path.cwd().parents) for file in sorted(folder.glob(".env*"))):
        try:
            is_used = file.is_file() and file.suffix not in (".example", ".sample", ".template")
            text = file.read_text(encoding="utf-8-sig", errors="replace") if is_used else ""
        except OSError:
            continue
        assignments += (Assignment(file, name, "".join(value)) for name, *value in _ASSIGNMENT.findall(text))
    return assignments
