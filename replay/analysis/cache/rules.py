"""The rules of a prefix cache, applied to one call. The diagnosis and the what-if simulation both go by these."""

from bisect import bisect_left
from itertools import pairwise

from replay.analysis.cache.tolerances import DENSEST_BYTES_PER_TOKEN
from replay.analysis.stages import JudgedCall, LinkedCall, ParsedCall
from replay.model.blocks import DEFAULT_TTL
from replay.model.call import Call, Visible
from replay.model.prompt import Marker
from replay.model.rules import Rules

SHORTEST_LIFETIME_S = 240
"""No cache expires sooner than this."""
USUAL_LIFETIME_S, LONG_LIFETIME_S = 300, 3600
_STORAGE_STEP = 128
_ALL_VISIBLE = Visible.ALL  # Tested first, since the operators of a flag are slow.
_SHORT_TAIL = 16  # A provider counts a few tokens of its own behind a marker on the very last block.
_UNCACHED_TAIL = 512  # A provider may put fewer tokens of its own behind the last marker, as for a forced tool.


def uses_breakpoints(parsed: ParsedCall, parent: JudgedCall | None) -> bool:
    """The wire format does not say which kind of cache is behind it, so usage outranks the model's name."""
    usage, rules, self_hosted = parsed.usage, parsed.rules, parsed.reply.self_hosted
    if rules.implicit_breakpoints:
        inherited = parent is not None and parent.breakpoints and parent.rules is rules
        return bool(usage and usage.write) or inherited or parsed.options.explicit_only
    if rules.cache == "automatic":
        heeds_markers = usage is None or usage.write or (rules.markers_replace_automatic and usage.write is not None)
        return bool(heeds_markers and not self_hosted and parsed.prompt.markers)
    if usage is None:
        return not self_hosted
    if usage.write:
        return True
    if self_hosted or (usage.write is None and parsed.call.dialect.reports_writes):
        return False
    may_be_marked = bool(parsed.prompt.markers) or Visible.MARKERS not in parsed.call.visible
    return not _caches_unasked(parsed, parent) and (not usage.read or may_be_marked)


def _caches_unasked(parsed: ParsedCall, parent: JudgedCall | None) -> bool:
    """For a call that wrote nothing: whether its reads grow anyway, and stop short of its last marker."""
    if parent is None or parent.usage is None or (parent.host, parent.model) != (parsed.host, parsed.model):
        return False
    if not parent.breakpoints:
        return bool(parent.prompt.markers)
    return not parent.usage.write and parsed.read_tokens > parent.read_tokens and bool(ignored_tokens(parsed))


def ignored_tokens(parsed: ParsedCall) -> int:
    """The least that lies ahead of a request's last marker, and that was neither read nor written."""
    usage = parsed.usage
    if usage is None or usage.write is None or parsed.reply.summed:
        return 0
    cached = parsed.read_tokens + usage.write
    if usage.input - cached < _UNCACHED_TAIL or not (prompt := parsed.prompt).markers:
        return 0
    end = max(marker.end for marker in prompt.markers)
    if any(block.kind == "media" for _, block in prompt.blocks_from(end)):  # It may have any number of tokens.
        return 0
    marked = usage.input - (prompt.offsets[-1] - prompt.offsets[end]) // DENSEST_BYTES_PER_TOKEN
    return ignored if (ignored := cacheable(parsed, marked) - cached) >= _UNCACHED_TAIL else 0


def markers_of(parsed: ParsedCall) -> list[Marker]:
    """The request's markers, and those that the provider or a gateway adds."""
    prompt = parsed.prompt
    if parsed.rules.implicit_breakpoints and not parsed.options.explicit_only:
        ends = (index + 1 for index, block in prompt.blocks_backwards() if block.role in ("user", "tool"))
        end = next(ends, prompt.history_start)
        return [*(marker for marker in prompt.markers if marker.end != end), Marker(end, DEFAULT_TTL)]
    if parsed.call.visible is not _ALL_VISIBLE and Visible.MARKERS not in parsed.call.visible:
        return _markers_by_usage(parsed)
    if not prompt.markers and parsed.usage and (parsed.usage.write or parsed.usage.read):
        return [Marker(len(prompt.keys), DEFAULT_TTL)]
    return prompt.markers


def _markers_by_usage(parsed: ParsedCall) -> list[Marker]:
    """For a log that may have lost some. The last one is about where the tokens that were read or written end."""
    usage, prompt = parsed.usage, parsed.prompt
    end, ttl = len(prompt.keys), prompt.markers[-1].ttl if prompt.markers else DEFAULT_TTL
    if usage and not (usage.read or usage.write):
        return []
    if usage and usage.write is not None and usage.input - (cached := parsed.read_tokens + usage.write) >= _SHORT_TAIL:
        size = prompt.offsets[-1] * cached / usage.input
        after = min(bisect_left(prompt.offsets, size), end)
        end = min((max(after - 1, 0), after), key=lambda each: abs(prompt.offsets[each] - size)) or after
    return [*(marker for marker in prompt.markers if marker.end < end), Marker(end, ttl)]


def leaves_zero_out(call: Call, rules: Rules) -> bool:
    """Whether a missing count of cached tokens is zero. A tracing library may drop it, whatever the provider sent."""
    return rules.omits_zero and not call.writer


def cacheable(parsed: ParsedCall, tokens: int) -> int:
    """How much of a prefix of this size the provider stores."""
    tokens = min(tokens, parsed.rules.max_cached_tokens or tokens)
    return tokens if tokens >= parsed.rules.minimum_tokens else 0


def in_whole_steps(parsed: ParsedCall, tokens: int) -> int:
    """How much of a matching prefix an automatic cache reads. A server of one's own matches token by token."""
    if not parsed.rules.minimum_tokens or parsed.reply.self_hosted:
        return tokens
    return tokens - tokens % _STORAGE_STEP if tokens >= parsed.rules.minimum_tokens else 0


def lifetime(linked: LinkedCall, end: int | None = None) -> int | None:
    """How long the entry that covers `end` blocks usually outlasts its last use."""
    if linked.reply.self_hosted:
        return None
    if linked.options.lifetime_s:
        return linked.options.lifetime_s
    if not linked.breakpoints:
        return USUAL_LIFETIME_S if _has_short_retention(linked) else linked.rules.ttl_s
    covering = None
    for covering in linked.markers:
        if end is not None and covering.end >= end:
            break
    if covering and covering.ttl != DEFAULT_TTL:
        return covering.ttl
    # A gateway that adds the markers chooses their lifetime, and only the usage shows which.
    wrote_long = linked.usage and linked.usage.write_long and linked.usage.write_long == linked.usage.write
    return LONG_LIFETIME_S if wrote_long and not linked.prompt.markers else default_lifetime(linked)


def default_lifetime(parsed: ParsedCall) -> int:
    """Of a marker that asks for none. Any longer one is billed at the higher price."""
    return parsed.rules.ttl_s or USUAL_LIFETIME_S


def longest_lifetime(linked: LinkedCall, end: int | None = None) -> int | None:
    """After this, the entry is gone for certain. None where the provider does not say."""
    if not linked.rules.ttl_documented:
        return None
    if linked.breakpoints:
        return lifetime(linked, end)
    return LONG_LIFETIME_S if _has_short_retention(linked) else linked.rules.max_ttl_s


def lifetimes_offered(linked: LinkedCall) -> tuple[str, ...]:
    """The lifetimes that a call can choose from, the default first."""
    return linked.call.dialect.lifetimes(linked.rules) if linked.breakpoints else ()


def lookback(linked: LinkedCall) -> int:
    """At how many positions a marker looks for an entry, its own included."""
    explicit = linked.options.explicit_only and (linked.parent or linked).options.explicit_only
    return 1 if explicit and linked.rules.implicit_breakpoints else linked.rules.lookback


def is_in_reach(linked: LinkedCall, entry_end: int, marker_end: int) -> bool:
    return positions_between(linked, entry_end, marker_end, merge_runs=linked.rules.merges_tool_runs) < lookback(linked)


def positions_between(linked: LinkedCall, start: int, end: int, *, merge_runs: bool) -> int:
    """How many lookback positions lie after block `start`, up to block `end`."""
    blocks = linked.prompt.blocks[start:end]
    if linked.rules.implicit_breakpoints:
        roles = [*(block.role for block in blocks), ""]
        return sum(role in ("user", "tool") and role != following for role, following in pairwise(roles))
    repeats = sum(block.kind == after.kind and block.kind in ("call", "result") for block, after in pairwise(blocks))
    return len(blocks) - (repeats if merge_runs else 0)


def _has_short_retention(parsed: ParsedCall) -> bool:
    granted = parsed.reply.short_retention
    return parsed.options.short_retention if granted is None else granted
