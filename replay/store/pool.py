"""Puts bodies back together from their layouts."""

from collections.abc import Iterable

from replay.model.body import HOLE, Body, Items
from replay.model.jsontext import dumps
from replay.model.placeholders import LOST_TEXT
from replay.store.layout import Entry, Layout

LOST = dumps({"role": "user", "content": LOST_TEXT})
_MAX_LOST = 100_000  # A damaged number must not ask for unbounded memory.
_SHORT_LISTS_SHARED = 256


class Pool:
    """The pieces and lists of one file. LOST stands in for a piece whose line was damaged."""

    def __init__(self, interned: dict[bytes, bytes]) -> None:
        self._interned = interned
        self._pieces: dict[int, bytes] = {}
        self._lists: dict[int, Items] = {}
        self._short_lists: dict[tuple[int, ...], Items] = {}
        self._damaged = False

    def add(self, number: int, piece: bytes) -> None:
        self._pieces[number] = self._interned.setdefault(piece, piece)

    def add_from(self, first: int, pieces: Iterable[bytes]) -> None:
        """Pieces that are numbered in a row."""
        for number, piece in enumerate(pieces, first):
            self.add(number, piece)

    def piece(self, number: int) -> bytes:
        piece = self._pieces.get(number)
        return self._missing(number) if piece is None else piece

    def body(self, layout: Layout) -> Body:
        frame = self.piece(layout.frame)
        holes = {path: self._items(entry) for path, entry in layout.holes.items()}
        if not self._damaged:
            return Body(frame, holes, layout.checksum)
        damaged = frame is LOST or any(LOST in items.pieces() for items in holes.values())
        if frame is LOST:
            frame = b"{%b}" % b",".join(dumps(path) + b":[" + HOLE + b"]" for path in holes)
        return Body(frame, holes, layout.checksum, damaged)

    def _missing(self, number: int) -> bytes:
        self._damaged = True
        return LOST

    def _items(self, entry: Entry) -> Items:
        """A list that starts with the first `keep` pieces of its base shares them, and only its tail is new."""
        if isinstance(entry, tuple):
            if (items := self._short_lists.get(entry)) is None:
                if len(self._short_lists) >= _SHORT_LISTS_SHARED:
                    self._short_lists.clear()
                items = Items([], 0, [*map(self.piece, entry)])
                if not self._damaged:  # A lost piece may yet turn up.
                    self._short_lists[entry] = items
            return items
        if isinstance(entry, int):
            return self._base([entry], 1)
        separator = entry.separator.encode()
        runs = [item for item in entry.items if type(item) is tuple]
        base = self._base(entry.base, max(stop for _, stop in runs)) if runs else Items([], 0, [])
        keep = runs[0][1] if runs and entry.items[0] is runs[0] and runs[0][0] == 0 else 0
        earlier = base.pieces() if len(runs) > bool(keep) else []
        tail: list[bytes] = []
        for item in entry.items[bool(keep) :]:
            if isinstance(item, int):
                tail.append(self.piece(item))
            else:
                tail += earlier[item[0] : item[1]]
        items = self._lists[entry.number] = (
            base.continued(keep, tail, separator) if keep else Items([], 0, tail, separator)
        )
        return items

    def _base(self, numbers: list[int], length: int) -> Items:
        """The first of these lists that survives, padded if it stands in for a longer one."""
        base = self._lists.get(numbers[0]) if numbers else None
        if base is not None and len(base) >= length:
            return base
        self._damaged = True
        known = next((self._lists[number].pieces() for number in numbers if number in self._lists), [])
        return Items([], 0, known + [LOST] * min(length - len(known), _MAX_LOST))
