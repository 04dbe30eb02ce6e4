"""The folder in which a program's source is looked for."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath

from replay.errors import ReplayError
from replay.sources.file_roles import NEVER_SEARCHED
from replay.sources.git import PATIENCE_S, git

_MOST_FILE_BYTES = 2**20  # A larger file is data or a build's output.
_GUESSED_PATIENCE_S = 1.0  # A working folder that is no repository may be as large as /tmp.
_GREP = ("grep", "-F", "-I", "-z", "--no-color", "-n", "--no-column", "--no-textconv", "-f", "-")


class Repository:
    def __init__(self, root: Path, *, is_named: bool = True) -> None:
        self.root = root.resolve()
        self.is_named = is_named
        """The user chose it, so it is this program's source even if nothing shows that."""
        self._is_git = os.path.exists(root / ".git")

    @classmethod
    def at(cls, named: str | os.PathLike[str] | None) -> "Repository | None":
        """By default the one around the working folder, or else that folder. A home folder is nobody's project."""
        if named is not None:
            if not os.path.isdir(named):
                raise ReplayError(f"the repository {os.fspath(named)} is not a folder")
            return cls(Path(named))
        here, home = Path.cwd(), Path(os.path.expanduser("~")).resolve()
        around = [folder for folder in (here, *here.parents) if not home.is_relative_to(folder)]
        roots = [folder for folder in around if os.path.exists(folder / ".git")] or around
        return cls(roots[0], is_named=False) if roots else None

    def lines_with(self, phrases: Collection[str], only: Sequence[str]) -> Iterator[tuple[str, int, str]]:
        """The file, number and text of each line that holds a phrase. Any patterns in `only` narrow the search."""
        scope = ("--untracked", "--no-recurse-submodules") if self._is_git else ("--no-index", "--exclude-standard")
        patience = PATIENCE_S if self._is_git or self.is_named else _GUESSED_PATIENCE_S
        paths = [*only, *(f":(exclude){pattern}" for pattern in NEVER_SEARCHED)]
        found = git(self.root, *_GREP, *scope, "--", *paths, lines=sorted(phrases), patience_s=patience) or b""
        for file, number, line in re.findall(r"([^\0]+)\0(\d+)\0(.*)\n", found.decode(errors="surrogateescape")):
            yield file, int(number), line

    def path(self, file: str) -> Path | None:
        """None unless it is a file in here. The name may come from a log, which anybody may have written."""
        path = Path(os.path.realpath(self.root / file)) if "\0" not in file else self.root
        return path if path.is_relative_to(self.root) and os.path.isfile(path) else None

    def text(self, file: str) -> str:
        try:
            path = self.path(file)
            is_source = path and path.stat().st_size <= _MOST_FILE_BYTES
            return path.read_bytes().decode("utf-8-sig", errors="replace") if path and is_source else ""
        except OSError:
            return ""

    def own_name(self, recorded: str) -> str | None:
        """The file that a program knew by this name, perhaps on another machine or from another working folder."""
        recorded = recorded.replace("\\", "/")
        parts = PurePosixPath(recorded).parts
        for start in range(len(parts) if os.path.isabs(recorded) or ":" in recorded else 1):
            if path := self.path("/".join(parts[start:])):
                return path.relative_to(self.root).as_posix()
        deeper = [file for file in self._tracked if file.endswith(f"/{recorded}")]
        return deeper[0] if len(deeper) == 1 else None

    @cached_property
    def _tracked(self) -> list[str]:
        return os.fsdecode(git(self.root, "ls-files", "-z") or b"").split("\0")
