"""The commit that brought a line, and the releases that it lies between."""

import os
import re
from datetime import datetime

from replay.diagnosis.results import Commit, ReleaseSummary
from replay.sources.git import git
from replay.sources.repository import Repository

_REVISION = r"\w[\w.+/-]{0,100}"


def commit_of(
    repository: Repository, file: str, line: int, releases: tuple[ReleaseSummary, ReleaseSummary] | None
) -> Commit | None:
    """`releases` are the last healthy one and the first broken one. None for a line that is not committed."""
    root, wanted = repository.root, repository.text(file).split("\n")[line - 1].strip()
    # Blaming the working copy would run the repository's filters, so the line is looked up in the last commit.
    committed = (git(root, "cat-file", "blob", f"HEAD:./{file}") or b"").decode("utf-8-sig", errors="replace")
    same = [number for number, text in enumerate(committed.split("\n"), 1) if text.strip() == wanted]
    if not same:
        return None
    line = min(same, key=lambda number: abs(number - line))
    options = ("--porcelain", "--no-textconv", "--encoding=UTF-8", "-w", "-M", "-C", f"-L{line},{line}")
    if not (blamed := git(root, "blame", *options, "HEAD", "--", file)):
        return None
    first, *rest = blamed.decode(errors="replace").split("\n")
    name, fields = first.split()[0], dict(each.partition(" ")[::2] for each in rest)
    # A shallow clone, as in CI, blames all that is older on its first commit.
    if "boundary" in fields and git(root, "rev-parse", "--is-shallow-repository") != b"false\n":
        return None
    zone = datetime.strptime(fields["author-tz"], "%z").tzinfo
    date = datetime.fromtimestamp(int(fields["author-time"]), zone).date().isoformat()
    if releases and _lies_between(repository, name, int(fields["committer-time"]), *releases):
        return Commit(name, date, fields["summary"], (releases[0].release, releases[1].release))
    return Commit(name, date, fields["summary"])


def _lies_between(
    repository: Repository, commit: str, time: int, healthy: ReleaseSummary, broken: ReleaseSummary
) -> bool:
    """By the history if git knows the releases' names, and else by when each first ran."""
    old, new = (_revision(repository, each.release) for each in (healthy, broken))
    if old and new:
        return commit in os.fsdecode(git(repository.root, "rev-list", f"{old}..{new}") or b"")
    return 0 < (healthy.started_unix_s or 0) < time <= (broken.started_unix_s or 0)


def _revision(repository: Repository, release: str) -> str | None:
    names = [f"{prefix}{release}^{{commit}}" for prefix in ("", "v")] if re.fullmatch(_REVISION, release) else []
    answers = os.fsdecode(git(repository.root, "cat-file", "--batch-check", lines=names) or b"")
    return next(iter(re.findall(r"(?m)^(\w+) commit ", answers)), None)
