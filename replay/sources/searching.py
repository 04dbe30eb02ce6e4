"""Finds the one line that wrote a clue's text, among all files. If two fit alike, there is no answer."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from msgspec import Struct

from replay.sources.clues import Clue
from replay.sources.file_roles import role_of
from replay.sources.fragments import Fragment, fragments_of
from replay.sources.matching import LEAST, SURE, matches_in, strength
from replay.sources.packages import is_in_docstring
from replay.sources.repository import Repository

_LONGEST_LINE = 20_000  # A longer one was written by a program.
_NEAR_LINES = 40  # Of a file, around each line that has a phrase.
_PASSAGE_LINES = 4
_MOST_FILES = 300  # A text that so many files hold singles none out.
_WITH_KEYS = (".yaml", ".yml", ".ini", ".cfg", ".env", ".properties")


class Candidate(Struct, frozen=True):
    folder: Repository
    file: str
    text: str
    """The whole line."""
    fragment: Fragment
    in_package: bool
    rank: tuple[int, ...]


class Search:
    """One pass over a folder, for all clues. With `packages`, over those of a folder of installed ones."""

    def __init__(self, folder: Repository, clues: Sequence[Clue], packages: Sequence[str] = ()) -> None:
        self._folder, self._in_package = folder, bool(packages)
        self._hits = {clue: defaultdict[str, list[int]](list) for clue in clues}
        phrases = {phrase for clue in clues for phrase in clue.phrases}
        paths = [f"{package}/*.py" for package in packages]
        for file, number, line in folder.lines_with(phrases, paths) if phrases else ():
            if len(line) <= _LONGEST_LINE:
                self._consider(file, number, line)

    def _consider(self, file: str, number: int, line: str) -> None:
        """Most lines only share a phrase with the prompt by chance, and their files need not be read."""
        texts = [each for each in _fragments(file, line) if len(each.letters) >= LEAST]
        for clue, hits in self._hits.items():
            if any(each.letters in clue.letters and any(map(each.text.__contains__, clue.phrases)) for each in texts):
                hits[file].append(number)

    def candidates(self, clue: Clue, running: Collection[str]) -> Iterator[Candidate]:
        """The `running` files were on the call's stack."""
        hits: dict[str, list[int]] = self._hits.get(clue, {})
        files = [file for file in hits if file in running or role_of(file) in ("code", "prose")]
        for file in files if len(files) <= _MOST_FILES else ():
            source = self._folder.text(file)
            if (role := "code" if file in running else role_of(file, source)) == "log":
                continue
            lines = source.split("\n")
            near = {number + step for number in hits[file] for step in range(-_NEAR_LINES, _NEAR_LINES + 1)}
            fragments = _fragments(file, "\n".join(text * (number in near) for number, text in enumerate(lines, 1)))
            has_more = any(len(each.letters) >= SURE and each.letters in clue.letters for each in fragments)
            for match in matches_in(fragments, lines, clue, is_known=has_more or file in running):
                (fit, tightness, letters), line = strength(match), match.fragment.line
                if role == "prose" and not _is_mostly_sent(fragments, line, clue):
                    continue
                if not (self._in_package and is_in_docstring(source, line)):
                    rank = (fit, role == "code", tightness, letters, not self._in_package, file in running, has_more)
                    yield Candidate(self._folder, file, lines[line - 1], match.fragment, self._in_package, rank)


def _is_mostly_sent(fragments: Sequence[Fragment], line: int, clue: Clue) -> bool:
    """Around this line. A prompt file is, and a note that quotes a prompt is not."""
    near = [each.letters for each in fragments if abs(each.line - line) <= _PASSAGE_LINES]
    return sum(len(letters) for letters in near if letters in clue.letters) * 2 > sum(map(len, near))


def _fragments(file: str, text: str) -> list[Fragment]:
    return fragments_of(text, has_keys=file.endswith(_WITH_KEYS))


def sole_best(candidates: Collection[Candidate]) -> Candidate | None:
    best = max((each.rank for each in candidates), default=None)
    tied = [each for each in candidates if each.rank == best]
    return tied[0] if len(tied) == 1 else None
