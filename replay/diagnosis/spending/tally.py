"""Adds calls up by the minute, so that the parts of a large log can be joined."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from replay.diagnosis.results import CallReport
from replay.model.rates import Rates


class Kind(NamedTuple):
    """What calls have in common when they are added up."""

    agent: str
    release: str
    model: str
    rates: Rates | None


class Amounts(Struct, array_like=True, gc=False):
    calls: int = 0
    cost_usd: float = 0.0
    lost_usd: float = 0.0
    input: int = 0
    read: int = 0
    written: int = 0
    output: int = 0

    def add(self, other: "Amounts") -> None:
        self.calls += other.calls
        self.cost_usd += other.cost_usd
        self.lost_usd += other.lost_usd
        self.input += other.input
        self.read += other.read
        self.written += other.written
        self.output += other.output


class SpendTally(Struct, frozen=True):
    priced: dict[Kind, dict[int, Amounts]]
    """By the minute, counted from 1970."""
    left_out: int


def spend_tally(calls: Iterable[CallReport]) -> SpendTally:
    priced: dict[tuple[str, str, str, Rates | None], dict[int, Amounts]] = {}
    left_out = 0
    for call in calls:
        if call.cost_usd is None or call.started_unix_s is None:
            left_out += call.verdict not in ("error", "local")
            continue
        if (minutes := priced.get(kind := (call.owner, call.release or "", call.model, call.rates))) is None:
            minutes = priced[kind] = {}
        tokens = call.input_tokens or 0, call.read_tokens or 0, call.written_tokens or 0, call.output_tokens or 0
        own = Amounts(1, call.cost_usd, call.lost_usd or 0.0, *tokens)
        if (known := minutes.setdefault(int(call.started_unix_s // 60), own)) is not own:
            known.add(own)
    return SpendTally({Kind(*kind): minutes for kind, minutes in priced.items()}, left_out)
