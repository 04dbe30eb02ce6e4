"""Groups things that are tied to each other, directly or through others."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import TypeVar

Item = TypeVar("Item")


def tied(items: list[tuple[Item, list[Hashable]]]) -> Iterable[tuple[list[Item], list[Hashable]]]:
    """The items in groups that share no tie with each other, each group with all of its ties."""
    leaders: dict[Hashable, Hashable] = {}

    def leader(member: Hashable) -> Hashable:
        while (above := leaders.setdefault(member, member)) != member:
            leaders[member] = member = leaders.setdefault(above, above)
        return member

    for first, *others in dict.fromkeys(tuple(ties) for _, ties in items):
        for tie in others:
            leaders[leader(tie)] = leader(first)
    groups: defaultdict[Hashable, tuple[list[Item], list[Hashable]]] = defaultdict(lambda: ([], []))
    for item, ties in items:
        groups[leader(ties[0])][0].append(item)
    for tie in leaders:
        groups[leader(tie)][1].append(tie)
    return groups.values()
