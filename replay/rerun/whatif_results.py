"""What `replay whatif --json` prints. None means unknown."""

from msgspec import Struct

from replay.rerun.fixes.remedies import Remedy


class Accuracy(Struct):
    """The model's cached tokens against the provider's, on the calls that continue a parent and report usage."""

    calls: int
    within_2_percent: int
    read_tokens: int
    modelled_read_tokens: int


class Option(Struct):
    option: str
    whatif_usd: float | None
    saved_usd: float | None
    hit_rate: float | None
    unread_tokens: int


class CallForecast(Struct, frozen=True, kw_only=True, gc=False):
    id: str
    relation: str | None
    input_tokens: int | None
    read_tokens: int | None
    modelled_read_tokens: int
    """For the unchanged request, without a look at `read_tokens`."""
    warm: bool
    """It read an entry from outside the log, so its bill takes the recorded read."""
    whatif_input_tokens: int
    whatif_read_tokens: int | None
    whatif_written_tokens: int | None
    actual_usd: float | None
    whatif_usd: float | None


class WhatIf(Struct, frozen=True, kw_only=True):
    schema: int
    fix: list[str] | None
    ttl: str | None
    actual_usd: float | None
    modelled_usd: float | None
    """The model's figure for the unchanged requests."""
    whatif_usd: float | None
    saved_usd: float | None
    actual_hit_rate: float | None
    modelled_hit_rate: float | None
    whatif_hit_rate: float | None
    actual_unread_tokens: int | None
    modelled_unread_tokens: int
    whatif_unread_tokens: int
    added_tokens: int
    accuracy: Accuracy
    undone: list[Remedy]
    not_undone: list[Remedy]
    options: list[Option]
    calls: list[CallForecast]
    notes: list[str]
    warnings: list[str]
