"""What a call leaves in the provider's cache, by its usage where that tells and by the rules elsewhere."""

from functools import lru_cache
from operator import attrgetter
from weakref import ref

from msgspec import Struct
from msgspec.structs import replace

from replay.analysis.cache.rules import cacheable, markers_of
from replay.analysis.stages import JudgedCall, Link, LinkedCall, ParsedCall
from replay.model.prompt import Marker

BYTES_PER_TOKEN = 3.7
"""For a call with no usage, and none nearby. English prose and JSON lie on either side of it."""
ESTIMATE_MARGIN = 1.25
"""How far a count that was estimated from sizes may be off."""
_MAX_ANCESTORS = 200
_END = attrgetter("end")


class Entry(Struct, frozen=True, gc=False):
    """A cached prefix of `owner`'s prompt."""

    owner: LinkedCall
    tokens: int
    exact: bool
    """`tokens` is the provider's count, and no estimate."""
    blocks: int | None = None
    """Its length in blocks, if it is not all that the owner cached."""
    has_reply: bool = False
    """It reaches into the owner's reply, as when the server ran a tool and cached the result."""

    @property
    def end(self) -> int:
        return self.owner.cached_end if self.blocks is None else self.blocks


def placed(
    parsed: ParsedCall, link: Link | None, parent: JudgedCall | None, *, breakpoints: bool
) -> tuple[tuple[Marker, ...], int, "ref[JudgedCall] | None", int]:
    """Where a call's entries lie, and those before it: the last fields of a `LinkedCall`."""
    markers, end = _shared_markers(*markers_of(parsed))
    end = end if breakpoints else len(parsed.prompt.keys)
    if link is None or parent is None:
        return markers, end, None, 0
    shorter = _first_within(parent, min(link.common, end - 1)) if link.common else None
    return markers, end, ref(shorter) if shorter else None, parent.generation + 1


def placed_anew(judged: JudgedCall) -> JudgedCall:
    """For a version of a call that was given another request, another parent or other rules."""
    markers, end, shorter, generation = placed(judged, judged.link, judged.parent, breakpoints=judged.breakpoints)
    return replace(judged, markers=markers, cached_end=end, shorter_entry=shorter, generation=generation)


@lru_cache(maxsize=256)
def _shared_markers(*markers: Marker) -> tuple[tuple[Marker, ...], int]:
    """One tuple for all calls that have these markers, and the furthest end."""
    return markers, max(map(_END, markers), default=0)


def _first_within(judged: JudgedCall | None, blocks: int) -> JudgedCall | None:
    """This call, or else the nearest of its shorter entries, that cached at most so many blocks."""
    while judged and judged.cached_end > blocks:
        judged = judged.shorter_entry() if judged.shorter_entry else None
    return judged


def tokens_in(linked: LinkedCall, blocks: int | None = None, *, scale_of: LinkedCall | None = None) -> int:
    """An estimate for a prompt's first blocks, scaled by real usage where there is any."""
    size = linked.prompt.offsets[-1 if blocks is None else blocks]
    for source in (linked, scale_of, linked.parent):
        if source and source.reply.usage and not source.reply.summed and (whole := source.prompt.offsets[-1]):
            return round(size * source.reply.usage.input / whole)
    return round(size / BYTES_PER_TOKEN)


def prompt_tokens(linked: LinkedCall) -> int:
    """Of the prompt as it arrived. Usage that adds up the server's own passes only bounds that."""
    if (usage := linked.reply.usage) is None:
        return tokens_in(linked)
    return min(usage.input, tokens_in(linked)) if linked.reply.summed else usage.input


def is_surely_cacheable(linked: LinkedCall, estimate: int) -> bool:
    return estimate >= linked.rules.minimum_tokens * ESTIMATE_MARGIN


def stored(linked: LinkedCall, reader: LinkedCall | None = None) -> Entry:
    """All that a call left for the next one. If it has no usage, `reader`'s scales the estimate."""
    usage = linked.reply.usage
    if usage and not linked.reply.summed:
        if linked.breakpoints and usage.read is not None and usage.write is not None:
            return Entry(linked, usage.read + usage.write, True)
        if linked.options.names_stored_cache and usage.read is not None:
            return Entry(linked, usage.read, True, 0)
        if not linked.breakpoints:
            is_cached = usage.read or usage.input >= linked.rules.minimum_tokens or linked.reply.self_hosted
            return Entry(linked, usage.input if is_cached else 0, True)
    tokens = tokens_in(linked, linked.cached_end, scale_of=reader)
    if linked.usage and linked.usage.write is not None and linked.breakpoints:
        tokens = min(tokens, linked.read_tokens + linked.usage.write)
    return Entry(linked, cacheable(linked, tokens), False)


def stored_with_reply(judged: JudgedCall, reader: LinkedCall) -> Entry | None:
    """What a call left if the server made further passes, each of which extends the entry."""
    usage, left = judged.usage, judged.reply.cached_tokens_left
    if left is not None:
        return Entry(judged, left, True, has_reply=True)
    if not (usage and usage.write and judged.reply.summed and judged.breakpoints):
        return None
    # No token is written twice, so the entry is all the writes and what the first pass read. Each pass read that.
    first = judged.judgement.expected_tokens - judged.judgement.lost_tokens
    fits = 2 * first <= judged.read_tokens and (reader.usage is None or first + usage.write <= reader.usage.input)
    return Entry(judged, usage.write + (first if fits else 0), False, has_reply=True)


def entry_within(linked: LinkedCall, blocks: int, reader: LinkedCall) -> Entry:
    """The longest prefix, of at most so many blocks, that this call or its ancestors left."""
    if blocks >= linked.cached_end:
        return stored(linked, reader)
    end = blocks
    if linked.breakpoints:
        end = max([marker.end for marker in linked.markers if marker.end <= blocks], default=0)
        owner = _first_within(linked.shorter_entry(), blocks) if linked.shorter_entry and blocks else None
        is_near = owner and owner.cached_end >= end and linked.generation - owner.generation <= _MAX_ANCESTORS
        if owner and is_near and (entry := stored(owner, reader)).tokens:
            return entry
    tokens = min(tokens_in(linked, end, scale_of=reader), stored(linked, reader).tokens)
    return Entry(linked, tokens if is_surely_cacheable(linked, tokens) else 0, False, end)
