"""A JSON body held as pieces, so that calls share the history that they repeat."""

from functools import lru_cache

from msgspec import Struct

from replay.model.jsontext import Json, JsonObject, as_dict, dig, dumps, parse_or_none

HOLE = b"\0"  # Valid JSON never holds this byte.


class Items(Struct, gc=False):
    """The pieces that fill one hole: `shared[:count]`, then `tail`.

    A conversation's calls all point into one growing `shared` list, so memory is linear in its length.
    """

    shared: list[bytes]
    count: int
    tail: list[bytes]
    separator: bytes = b","

    def __len__(self) -> int:
        return self.count + len(self.tail)

    def pieces(self) -> list[bytes]:
        return self.shared[: self.count] + self.tail

    def continued(self, keep: int, tail: list[bytes], separator: bytes) -> "Items":
        """The first `keep` of these pieces, then `tail`."""
        shared = self.shared
        if keep > self.count:
            settled = self.tail[: keep - self.count]
            if len(shared) == self.count:
                shared += settled
            elif shared[self.count : keep] != settled:
                shared = shared[: self.count] + settled
        return Items(shared, keep, tail, separator)


class Body(Struct, gc=False):
    """`frame` is the body with a HOLE where each entry of `holes`, keyed by dotted path, belongs."""

    frame: bytes
    holes: dict[str, Items] = {}
    checksum: str | None = None
    damaged: bool = False

    @classmethod
    def of(cls, value: Json) -> "Body":
        return cls(dumps(value))

    def raw(self) -> bytes:
        if not self.holes:
            return self.frame
        first, *gaps = self.frame.split(HOLE)
        fillings = (items.separator.join(items.pieces()) for items in self.holes.values())
        return first + b"".join(filling + gap for filling, gap in zip(fillings, gaps, strict=False))

    def outline(self) -> JsonObject:
        """The top-level fields, with null in each hole. Shared between bodies: do not change it."""
        return _outline(self.frame) if self.holes else as_dict(parse_or_none(self.frame))

    def value(self) -> Json:
        """The whole body decoded afresh, or None if it is not JSON."""
        return parse_or_none(self.raw())

    def pieces(self, path: str, outlined: Json) -> list[bytes]:
        """The JSON of each item at `path`, where the outline has `outlined`. A lone value is one item."""
        if (items := self.holes.get(path)) is not None and (pieces := items.pieces()):
            return pieces
        if type(outlined) is list:
            return [dumps(item) for item in outlined]
        return [] if outlined is None else [dumps(outlined)]

    def get(self, path: str) -> Json:
        """The decoded value at a dotted path, or None."""
        for hole, items in self.holes.items():
            if path == hole or path.startswith(hole + "."):
                values = [parse_or_none(piece) for piece in items.pieces()]
                whole = values if type(dig(self.outline(), hole)) is list else values[0]
                return whole if path == hole else dig(whole, path[len(hole) + 1 :])
        return dig(self.outline(), path)


@lru_cache(maxsize=256)
def _outline(frame: bytes) -> JsonObject:
    return as_dict(parse_or_none(frame.replace(HOLE, b"null")))
