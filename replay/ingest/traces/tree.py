"""Which span lies in which, so that a call takes its session and its agent from the spans around it."""

from collections.abc import Collection, Iterator
from itertools import islice
from typing import TypeVar

from replay.ingest.traces.spans import NO_NAMES, Names

Key = TypeVar("Key")

_DEEPEST = 1000  # A damaged file can make a span its own ancestor.
_MIXED = "\0"


class Tree:
    def __init__(self) -> None:
        self._spans: dict[tuple[str, str], tuple[str, Names]] = {}
        self._traces: dict[str, Names] = {}

    def add(self, trace: str, span: str, parent: str, names: Names) -> None:
        if span:
            self._spans[trace, span] = (parent, names)
        if trace and (names.session or names.release):
            known = self._traces.get(trace, names)
            # A trace with several sessions, such as a batch job's, says nothing of a call that has none.
            is_mixed = bool(known.session and names.session) and known.session != names.session
            session = _MIXED if is_mixed else known.session or names.session
            self._traces[trace] = Names(session, release=known.release or names.release)

    def keep_latest(self, spans: int) -> None:
        for span in oldest(self._spans, spans):
            del self._spans[span]
        for trace in oldest(self._traces, spans):
            del self._traces[trace]

    def upwards(self, trace: str, span: str) -> Iterator[str]:
        """This span and its ancestors, as far as they are known."""
        for _ in range(_DEEPEST):
            if (known := self._spans.get((trace, span))) is None:
                return
            yield span
            span = known[0]

    def names_at(self, trace: str, span: str) -> Names:
        """Each from the nearest span that gives it."""
        names = NO_NAMES
        for each in self.upwards(trace, span):
            if (found := self._spans[trace, each][1]) is not NO_NAMES:
                names |= found
        return names

    def names_of_trace(self, trace: str) -> Names:
        names = self._traces.get(trace, NO_NAMES)
        return Names(release=names.release) if names.session == _MIXED else names


def oldest(keys: Collection[Key], kept: int) -> list[Key]:
    """All but the last so many."""
    return list(islice(keys, max(len(keys) - kept, 0)))
