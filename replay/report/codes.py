"""Cause codes as people type them."""

from difflib import get_close_matches

from replay.errors import ReplayError
from replay.report.explanations import EXPLANATIONS


def known_code(typed: str) -> str:
    code = typed.strip().lower().replace("_", "-").rpartition("[")[2].rstrip("]:")  # As in `miss[expired]:`.
    if code not in EXPLANATIONS:
        guess = "".join(f" Did you mean {name}?" for name in get_close_matches(code, EXPLANATIONS, 1, 0.5))
        raise ReplayError(f"{code} is not a code.{guess} `replay explain` lists them all.")
    return code
