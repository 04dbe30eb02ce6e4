"""The `spending` of `replay why --json`."""

from typing import Annotated

from msgspec import Meta, Struct

from replay.diagnosis.spending.change_points import LEAST_RATIO

MOST_COLUMNS = 60

_Dollars = Annotated[float, Meta(ge=0)]
_Columns = Annotated[list[_Dollars], Meta(min_length=1, max_length=MOST_COLUMNS)]


class Period(Struct, frozen=True, kw_only=True):
    since_unix_s: float
    until_unix_s: float
    calls: int
    usd_per_hour: _Dollars
    usd_per_call: _Dollars


class Split(Struct, frozen=True):
    """Dollars an hour. They add up to the difference between two periods."""

    calls: float
    models: float
    prompts: float
    misses: float
    replies: float
    cold: float
    """Prompts of the same length, of which less had ever been sent before. That is no miss."""


class Change(Struct, frozen=True, kw_only=True):
    before: Period
    after: Period
    split_usd_per_hour: Split
    release: str | None = None
    model: str | None = None
    """The release and the model that came at that time."""
    former_model: str | None = None
    """The one that `model` took calls from. It is the same if only its price changed."""
    agent: str | None = None
    """The one that accounts for most of the change, if there are several."""
    agent_is_new: bool = False
    is_only_traffic: bool = False
    """Nothing came with it, and it is just the number of calls, as on any morning."""
    is_gradual: bool = False
    """The periods are the two ends of the log, and the spend moved evenly between them."""

    @property
    def usd_per_hour(self) -> float:
        return self.after.usd_per_hour - self.before.usd_per_hour

    @property
    def usd(self) -> float:
        """What it has added to the bill. A slope adds half as much as a step would."""
        since = self.before.since_unix_s if self.is_gradual else self.after.since_unix_s
        hours = (self.after.until_unix_s - since) / 3600 / (1 + self.is_gradual)
        dearer = 1 - self.before.usd_per_call / (self.after.usd_per_call or 1)
        return hours * (self.usd_per_hour if self.shows_in_bill else self.after.usd_per_hour * dearer)

    @property
    def is_rise(self) -> bool:
        """In the bill, or in the cost of a call."""
        was, now = self.before, self.after
        is_dearer = not self.is_only_traffic and now.usd_per_call > was.usd_per_call * LEAST_RATIO
        return is_dearer or now.usd_per_hour > was.usd_per_hour * LEAST_RATIO

    @property
    def shows_in_bill(self) -> bool:
        """The traffic can hide a change in the cost of a call, as after a release in the evening."""
        low, high = (self.before, self.after) if self.is_rise else (self.after, self.before)
        return high.usd_per_hour > low.usd_per_hour * LEAST_RATIO


class Spending(Struct, frozen=True, kw_only=True):
    since_unix_s: float
    step_s: Annotated[int, Meta(gt=0, le=2**30)]
    cost_usd: _Columns
    lost_usd: _Columns
    """For each step. The loss is a part of the cost."""
    changes: list[Change]
    """In order of time."""
    calls_left_out: int
    """Those with no time, or no known cost."""

    @property
    def steps(self) -> list[Change]:
        return [change for change in self.changes if not change.is_gradual]
