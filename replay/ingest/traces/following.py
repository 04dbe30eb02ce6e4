"""The traces of a followed folder. Its files share one intake, since a call's spans and events may lie in several."""

from collections.abc import Set
from typing import TYPE_CHECKING

from replay.ingest.intake import Intake
from replay.model.call import Logged

if TYPE_CHECKING:
    from replay.ingest.traces.gathering import Gathering

_POLLS_HELD = 10  # About five seconds, which is how often an exporter sends what it has.
_SPANS_KEPT = 50_000


class FollowedTraces:
    """If it `is_bounded`, old spans are forgotten, and a call waits for what other files have to say of it."""

    def __init__(self, intake: Intake, *, is_bounded: bool) -> None:
        self.intake = intake
        self._is_bounded = is_bounded
        self._polls_waited: dict[str, int] = {}

    def ripe_calls(self) -> list[Logged]:
        """To be asked once in each poll."""
        calls, wait = self.intake.calls, _POLLS_HELD if self._is_bounded else 0
        waited = self._polls_waited = {call.uid: self._polls_waited.get(call.uid, -1) + 1 for call in calls}
        ripe = [call for call in calls if waited[call.uid] >= wait]
        calls[:] = [call for call in calls if waited[call.uid] < wait]
        if self._is_bounded and (gathering := self._gathering()):
            gathering.keep_latest(_SPANS_KEPT)
        return ripe

    def forget(self, sources: Set[str]) -> None:
        """If the spans of these files come again, they are new."""
        if sources and (gathering := self._gathering()):
            gathering.forget(sources)

    def _gathering(self) -> "Gathering | None":
        if self.intake.spans is None:
            return None
        from replay.ingest.traces.gathering import gathering_for

        return gathering_for(self.intake)
