"""What a request's frame tells, worked out once for the many requests that share it.

The frame is the body without its tools, system prompt and messages. See `Body`.
"""

from functools import lru_cache

from msgspec import Struct

from replay.model.blocks import ItemReader
from replay.model.body import Body, Items
from replay.model.dialect import Dialect, HeldHistory
from replay.model.jsontext import Json, JsonObject, dig
from replay.model.settings import CacheOptions, Section


class Slot(Struct, frozen=True, gc=False):
    """A field of the request that holds items of its prompt."""

    path: str
    section: Section
    read: ItemReader
    outlined: Json
    """Its value in the request's outline."""


class FrameFacts(Struct, frozen=True, gc=False):
    outline: JsonObject
    head: list[Slot]
    """Those for tools and the system prompt that the request has."""
    history: Slot
    held: HeldHistory | None
    automatic_marker: int
    options: CacheOptions | None
    """None where a hole might hold one of them."""


def frame_facts(dialect: Dialect, body: Body) -> FrameFacts:
    # With no holes, the frame is the whole request, which is large and seldom comes again.
    return _shared_facts(dialect, body.frame, *body.holes) if body.holes else _facts(dialect, body)


@lru_cache(maxsize=256)
def _shared_facts(dialect: Dialect, frame: bytes, *holes: str) -> FrameFacts:
    return _facts(dialect, Body(frame, dict.fromkeys(holes, Items([], 0, []))))


def _facts(dialect: Dialect, body: Body) -> FrameFacts:
    outline = body.outline()
    root = dialect.root(outline)
    slots = [Slot(root + path, section, read, dig(outline, root + path)) for path, section, read in dialect.layout]
    shows_options = body.holes.keys() <= {slot.path for slot in slots}
    return FrameFacts(
        outline,
        [slot for slot in slots[:-1] if slot.outlined is not None or slot.path in body.holes],
        slots[-1],
        dialect.held_history(outline),
        dialect.automatic_marker(outline),
        dialect.cache_options(body) if shows_options else None,
    )
