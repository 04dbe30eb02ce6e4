"""Every cause and every detector that the modules of this package declare."""

from replay.analysis.cause import CauseKind, Page
from replay.analysis.detection import Detector, Detectors
from replay.errors import ReplayError
from replay.plugins import declared_in

_DECLARED = declared_in("replay.causes", but=__name__)
_FROM_LATER_RELEASE = CauseKind(
    code="", page=Page(title="The cause has no explanation.", meaning="", broken="", repaired=""), category="unknown"
)

KINDS = dict(sorted((kind.code, kind) for kind in _DECLARED if isinstance(kind, CauseKind)))
DETECTORS = Detectors(each for each in _DECLARED if isinstance(each, Detector))


def kind_of(code: str) -> CauseKind:
    """For a code in a result. A bundle may hold one that this release does not know."""
    return KINDS.get(code, _FROM_LATER_RELEASE)


def known_code(typed: str) -> str:
    """For a code as people type or paste it, such as `miss[expired]:`."""
    code = typed.strip().lower().replace("_", "-").rpartition("[")[2].rstrip("]:")
    if code not in KINDS:
        from difflib import get_close_matches

        guess = "".join(f" Did you mean {name}?" for name in get_close_matches(code, KINDS, 1, 0.5))
        raise ReplayError(f"{code} is not a code.{guess} `replay explain` lists them all.")
    return code
