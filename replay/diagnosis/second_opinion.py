"""The provider's own reason for a miss, set beside ours."""

from collections.abc import Sequence

from replay.analysis.cause import DetectedCause
from replay.causes.catalog import KINDS
from replay.model.location import path_text


def agrees(reason: str, causes: Sequence[DetectedCause]) -> bool | None:
    """None where the provider gave no opinion, such as `unavailable`."""
    if reason == "cache_hit":
        return not any(cause.kind.is_edit and cause.role == "counted" for cause in causes)
    if all(reason not in (*kind.provider_reasons, *kind.provider_reasons_at) for kind in KINDS.values()):
        return None
    return any(_is_meant(cause, reason) for cause in causes)


def _is_meant(cause: DetectedCause, reason: str) -> bool:
    if (field := cause.kind.provider_reasons_at.get(reason)) is not None:
        return path_text(cause.location.path).startswith(field)
    return reason in cause.kind.provider_reasons
