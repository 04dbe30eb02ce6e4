"""`--fix [CODES]`, which whatif and resend share."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import click

_ALL = "all"

fix = click.option(
    "--fix",
    multiple=True,
    is_flag=False,
    flag_value=_ALL,
    metavar="[CODES]",
    help="Undo what the findings blame: all of it, or these codes, separated by commas.",
)


def target_and_codes(
    words: Sequence[str], fix: Sequence[str], within: str | None
) -> tuple[str | None, set[str] | None]:
    """Tells the TARGET from the codes, since click reads `--fix checkout` and `--fix expired` alike.

    The word after --fix is the TARGET if there is no other, unless it is a code and no file or session has that name.
    """
    from replay.causes.catalog import KINDS

    def is_codes(word: str) -> bool:
        return set(_codes(word)) <= {*KINDS, _ALL}

    targets = [word for word in words if not (fix and is_codes(word))] or list(words[-1:])
    named = [*fix, *(word for word in words if word not in targets)]
    if not targets:
        targets = [word for word in fix if word != _ALL and (not is_codes(word) or _exists(word, within))][-1:]
        named = [word for word in named if word not in targets]
    if len(targets) > 1:
        raise click.UsageError(f"give one TARGET, not {len(targets)}: {', '.join(targets)}")
    codes = {code for word in named for code in _codes(word)}
    if unknown := sorted(codes - {*KINDS, _ALL}):
        raise click.UsageError(f"--fix: {unknown[0]} is not a code. The codes are {', '.join(sorted(KINDS))}.")
    return next(iter(targets), None), (set(KINDS) if _ALL in codes or not codes else codes) if fix else None


def _codes(word: str) -> list[str]:
    return re.findall(r"[^,\s]+", word.lower().replace("_", "-"))


def _exists(name: str, within: str | None) -> bool:
    from replay.folders import capture_folder
    from replay.loading import has_session

    return os.path.exists(name) or has_session(Path(within or capture_folder()), name)
