"""Token counts, normalised once for every provider."""

from msgspec import Struct

from replay.model.jsontext import Json, as_count, dig


class Usage(Struct, gc=False):
    input: int
    """All prompt tokens, cached or not."""
    read: int | None
    write: int | None
    """None where the provider does not report writes."""
    output: int = 0
    write_long: int = 0
    """The part of `write` that was billed at the long lifetime."""
    reasoning: int = 0


def cache_on_top(*, plain: Json, read: Json, write: Json, output: Json, long: Json) -> Usage | None:
    """For APIs whose input count leaves cached tokens out."""
    plain, read, write = as_count(plain), as_count(read), as_count(write)
    total = (plain or 0) + (read or 0) + (write or 0)
    if plain is None or not total:
        return None
    long = as_count(long) if long else 0
    return Usage(total, 0 if read is None and write else read, write, as_count(output) or 0, long or 0)


def first_count(holder: Json, *paths: str) -> int | None:
    """The count at the first of these dotted paths that has a value."""
    if type(holder) is dict:
        for path in paths:
            if (value := dig(holder, path) if "." in path else holder.get(path)) is not None:
                return as_count(value)
    return None
