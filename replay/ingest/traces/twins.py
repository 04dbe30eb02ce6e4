"""Finds the spans that show the same call, as when an SDK and a framework each write one."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator

from replay.ingest.traces.sightings import Sighting
from replay.ingest.traces.tree import Tree

_SLACK_S = 1.0  # An event is written just after its call, and two processes' clocks differ a little.
_NEIGHBOURS = 16  # Spans of one call start together, so a common key need not be compared in all pairs.


class _Groups:
    def __init__(self, sightings: list[Sighting]) -> None:
        self.sightings = sightings
        self.of = {seen: [seen] for seen in sightings}

    def all(self) -> list[list[Sighting]]:
        return list({id(group): group for group in self.of.values()}.values())

    def join(self, one: Sighting, other: Sighting) -> None:
        if (group := self.of[one]) is not (joining := self.of[other]):
            group += joining
            self.of.update(dict.fromkeys(joining, group))

    def join_by(self, key: Callable[[Sighting], Hashable], are_twins: Callable[[Sighting, Sighting], bool]) -> None:
        earlier = defaultdict[Hashable, list[Sighting]](list)
        for seen in self.sightings:
            if value := key(seen):
                for other in reversed(earlier[value][-_NEIGHBOURS:]):
                    if self.of[other] is self.of[seen] or are_twins(other, seen):
                        self.join(other, seen)
                        break
                earlier[value].append(seen)

    def reply_ids(self, seen: Sighting) -> set[str]:
        return {each.reply_id for each in self.of[seen] if each.reply_id}

    def have_other_replies(self, one: Sighting, other: Sighting) -> bool:
        ours, theirs = self.reply_ids(one), self.reply_ids(other)
        return bool(ours and theirs) and ours.isdisjoint(theirs)

    def is_end_of_stream(self, earlier: Sighting, later: Sighting) -> bool:
        return later.ends_stream and not any(each.ends_stream for each in self.of[earlier])

    def are_two_views(self, one: Sighting, other: Sighting) -> bool:
        """No library writes two unrelated spans for one call, but it does for equal calls that run side by side."""
        scopes = {each.scope for each in self.of[one]}
        is_apart = any(each.scope in scopes for each in self.of[other]) or self.have_other_replies(one, other)
        return not is_apart and _overlap(one, other)


def calls_among(sightings: list[Sighting], tree: Tree) -> list[list[Sighting]]:
    """Each call's spans, the outermost first. A span that only adds up the calls inside it is left out."""
    groups = _Groups(sorted(sightings, key=_outermost_first))
    groups.join_by(lambda seen: seen.span and (seen.trace, seen.span), lambda *_: True)
    groups.join_by(lambda seen: seen.reply_id, _overlap)  # Some servers give every reply the same id.
    groups.join_by(_half_of_stream, groups.is_end_of_stream)
    totals = set(_join_nested(groups, tree))
    groups.join_by(lambda seen: seen.counts and (seen.counts.input, seen.counts.read or 0), groups.are_two_views)
    calls = (sorted(set(group) - totals, key=_outermost_first) for group in groups.all())
    return [call for call in calls if call]


def _join_nested(groups: _Groups, tree: Tree) -> Iterator[Sighting]:
    """Joins each span with the one call inside it, and yields those that hold several."""
    by_span = {(seen.trace, seen.span): seen for seen in groups.sightings if seen.span}
    inside = defaultdict[Sighting, list[Sighting]](list)
    for seen in groups.sightings:
        for span in tree.upwards(seen.trace, seen.parent):
            if outer := by_span.get((seen.trace, span)):
                inside[outer].append(seen)
                break
    for outer in sorted(inside, key=_outermost_first, reverse=True):
        inner = [seen for seen in inside[outer] if not groups.have_other_replies(outer, seen)]
        served = {id(groups.of[seen]) for seen in inner if not seen.error}  # The others are attempts that failed.
        if len(served) > 1:
            yield outer
        else:
            for seen in inner:
                groups.join(outer, seen)


def _outermost_first(seen: Sighting) -> tuple[float, float, str]:
    return seen.started or 0, -(seen.ended or 0), seen.span


def _overlap(earlier: Sighting, later: Sighting) -> bool:
    return earlier.ended is None or later.started is None or later.started <= earlier.ended + _SLACK_S


def _half_of_stream(seen: Sighting) -> Hashable:
    """Logfire writes a stream's start and its end apart, and in two traces if no span is open around them."""
    if seen.request is None or (not seen.ends_stream and (seen.counts or seen.error)):
        return None
    return seen.scope, seen.parent, hash(seen.request.body.raw())
