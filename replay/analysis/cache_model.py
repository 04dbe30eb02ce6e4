"""What a call leaves in the provider's cache, by its usage where that tells and by the rules elsewhere."""

from itertools import pairwise

from msgspec import Struct

from replay.analysis.stages import JudgedCall
from replay.model.blocks import DEFAULT_TTL, TTL_SECONDS
from replay.model.jsontext import dig
from replay.model.prompt import Marker

BYTES_PER_TOKEN = 3.7
ESTIMATE_MARGIN = 1.25
"""How far a count that was estimated from sizes may be off."""
SHORTEST_LIFETIME_S = 240
"""No cache expires sooner than this."""
_MAX_ANCESTORS = 200


class Entry(Struct, frozen=True, gc=False):
    """A cached prefix of `owner`'s prompt."""

    owner: JudgedCall
    tokens: int
    exact: bool
    blocks: int | None = None
    """Its length in blocks, if it is not all that the owner cached."""

    @property
    def end(self) -> int:
        return cached_end(self.owner) if self.blocks is None else self.blocks


def uses_breakpoints(node: JudgedCall) -> bool:
    """The wire format does not say which kind of cache is behind it, so usage outranks the model's name."""
    usage, rules = node.usage, node.rules
    if rules.implicit_breakpoints:
        inherited = node.parent is not None and node.parent.breakpoints and node.parent.rules is rules
        return bool(usage and usage.write) or inherited or _explicit_only(node)
    if rules.cache == "automatic":
        return bool((usage is None or usage.write) and not node.reply.self_hosted and node.prompt.markers)
    if usage is None:
        return not node.reply.self_hosted
    if usage.write:
        return True
    if node.reply.self_hosted or (usage.write is None and node.call.dialect.name == "anthropic"):
        return False
    return not usage.read or bool(node.prompt.markers)


def markers(node: JudgedCall) -> list[Marker]:
    """The request's markers, and those that the provider or a gateway adds."""
    prompt = node.prompt
    if node.rules.implicit_breakpoints and not _explicit_only(node):
        end = next(
            (i + 1 for i, block in prompt.blocks_backwards() if block.role in ("user", "tool")), prompt.history_start
        )
        return [*(marker for marker in prompt.markers if marker.end != end), Marker(end, DEFAULT_TTL)]
    if not prompt.markers and node.usage and (node.usage.write or node.usage.read):
        return [Marker(len(prompt.keys), DEFAULT_TTL)]
    return prompt.markers


def cached_end(node: JudgedCall) -> int:
    """How many of a call's blocks it asks to have cached."""
    if not node.breakpoints:
        return len(node.prompt.keys)
    return max((marker.end for marker in markers(node)), default=0)


def tokens_in(node: JudgedCall, blocks: int | None = None, *, scale_of: JudgedCall | None = None) -> int:
    """An estimate for a prompt's first blocks, scaled by real usage where there is any."""
    offsets = node.prompt.offsets
    size = offsets[-1 if blocks is None else blocks]
    for source in (node, scale_of, node.parent):
        if source and source.reply.usage and not source.reply.summed and source.prompt.offsets[-1]:
            return round(size * source.reply.usage.input / source.prompt.offsets[-1])
    return round(size / BYTES_PER_TOKEN)


def prompt_tokens(node: JudgedCall) -> int:
    return node.reply.usage.input if node.reply.usage else tokens_in(node)


def stored(node: JudgedCall, reader: JudgedCall | None = None) -> Entry:
    """All that a call left for the next one. `reader` lends its scale to an estimate."""
    usage = node.reply.usage
    if usage and not node.reply.summed:
        if node.breakpoints and usage.read is not None and usage.write is not None:
            return Entry(node, usage.read + usage.write, True)
        if node.names_cached_content and usage.read is not None:
            return Entry(node, usage.read, True, 0)
        if not node.breakpoints:
            cacheable = usage.read or usage.input >= node.rules.minimum_tokens or node.reply.self_hosted
            return Entry(node, usage.input if cacheable else 0, True)
    tokens = min(tokens_in(node, cached_end(node), scale_of=reader), node.rules.max_cached_tokens or 2**53)
    if node.usage and node.usage.write is not None and node.breakpoints:
        tokens = min(tokens, (node.usage.read or 0) + node.usage.write)
    return Entry(node, tokens if tokens >= node.rules.minimum_tokens else 0, False)


def entry_within(node: JudgedCall, blocks: int, reader: JudgedCall) -> Entry:
    """The longest prefix, of at most so many blocks, that this call or its ancestors left."""
    if blocks >= cached_end(node):
        return stored(node, reader)
    end = blocks
    if node.breakpoints:
        end = max((marker.end for marker in markers(node) if marker.end <= blocks), default=0)
        ancestor, shared = node, blocks
        for _ in range(_MAX_ANCESTORS):
            if ancestor.parent is None or (shared := min(shared, ancestor.common)) < max(end, 1):
                break
            ancestor = ancestor.parent
            if cached_end(ancestor) <= shared:
                if cached_end(ancestor) >= end and (entry := stored(ancestor, reader)).tokens:
                    return entry
                break
    tokens = min(tokens_in(node, end, scale_of=reader), stored(node, reader).tokens)
    return Entry(node, tokens if tokens >= node.rules.minimum_tokens * ESTIMATE_MARGIN else 0, False, end)


def lifetime(node: JudgedCall, end: int | None = None) -> int | None:
    """How long the entry that covers `end` blocks usually outlasts its last use."""
    fields = node.call.request.outline()
    if node.reply.self_hosted:
        return None
    if asked := TTL_SECONDS.get(str(dig(fields, "prompt_cache_options.ttl"))):
        return asked
    if not node.breakpoints:
        return 300 if _in_memory(node) else node.rules.ttl_s
    found = markers(node)
    covering = [marker for marker in found if end is not None and marker.end >= end][:1] or found[-1:]
    if covering and covering[0].ttl != DEFAULT_TTL:
        return covering[0].ttl
    long = node.usage and node.usage.write_long and node.usage.write_long == node.usage.write
    return 3600 if long and not node.prompt.markers else node.rules.ttl_s or 300


def longest_lifetime(node: JudgedCall, end: int | None = None) -> int | None:
    """After this, the entry is gone for certain. None where the provider does not say."""
    if not node.rules.ttl_documented:
        return None
    if node.breakpoints:
        return lifetime(node, end)
    return 3600 if _in_memory(node) else node.rules.max_ttl_s


def last_use(node: JudgedCall, blocks: int) -> float | None:
    """When a call last read or wrote the first blocks of this one's prompt. A read renews an entry."""
    latest, waiting = node.call.started, [node]
    while waiting and latest is not None:
        for heir in waiting.pop().heirs:
            if heir.common >= blocks:
                latest = max(latest, heir.call.started or latest)
                waiting.append(heir)
    return latest


def lookback(node: JudgedCall) -> int:
    """How many positions a marker reads, its own included."""
    explicit = node.rules.implicit_breakpoints and _explicit_only(node) and _explicit_only(node.parent or node)
    return 1 if explicit else node.rules.lookback


def positions_between(node: JudgedCall, start: int, end: int, *, merge_runs: bool) -> int:
    """How many lookback positions lie after block `start`, up to block `end`."""
    blocks = node.prompt.blocks[start:end]
    if node.rules.implicit_breakpoints:
        following = [*(block.role for block in blocks[1:]), ""]
        return sum(b.role in ("user", "tool") and b.role != after for b, after in zip(blocks, following, strict=False))
    kinds = [block.kind for block in blocks]
    repeats = sum(kind == after and kind in ("call", "result") for kind, after in pairwise(kinds))
    return len(blocks) - (repeats if merge_runs else 0)


def _explicit_only(node: JudgedCall) -> bool:
    return bool(dig(node.call.request.outline(), "prompt_cache_options.mode") == "explicit")


def _in_memory(node: JudgedCall) -> bool:
    retention = node.reply.retention or str(node.call.request.outline().get("prompt_cache_retention"))
    return retention in ("in_memory", "in-memory")
