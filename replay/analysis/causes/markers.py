"""Causes in where the cache markers are, or are not."""

from collections.abc import Iterator

from replay.analysis.cache_model import (
    ESTIMATE_MARGIN,
    Entry,
    cached_end,
    lookback,
    markers,
    positions_between,
    tokens_in,
)
from replay.analysis.causes.places import position
from replay.analysis.pair import Pair
from replay.analysis.stages import JudgedCall
from replay.diagnosis.results import Cause
from replay.model.blocks import CONVERSE_MARKER
from replay.wording import brief


def too_many_markers(node: JudgedCall) -> Iterator[Cause]:
    most, found = node.rules.max_breakpoints, node.prompt.markers
    if most is not None and len(found) > most:
        yield Cause(
            "too-many-breakpoints",
            _marked_path(node, found[most].end),
            f"the request has {len(found)} cache markers, and the provider accepts {most}",
            "remove the markers of earlier turns, and check whether middleware adds its own",
        )


def why_not_cached(node: JudgedCall, tokens: int) -> list[Cause]:
    """For a call of `tokens` that neither read nor wrote."""
    rules, end, name = node.rules, cached_end(node), node.call.dialect.marker_name
    marked = tokens if end in (0, len(node.prompt.keys)) else tokens_in(node, end)
    causes = []
    if node.breakpoints and not end:
        how = "a cachePoint after" if name == CONVERSE_MARKER else f"{name} to"
        fix = f"add {how} the last system block and the newest message"
        if node.call.dialect.name == "anthropic" and "bedrock" not in node.host:
            fix += '; a top-level cache_control={"type": "ephemeral"} does the second'
        causes.append(Cause("no-breakpoint", "", "nothing in the request asks for caching", fix))
    if marked < rules.minimum_tokens * (ESTIMATE_MARGIN if marked != tokens else 1):
        late = tokens >= rules.minimum_tokens
        summary = (
            f"the {'marked ' if node.breakpoints and end else ''}prefix is shorter than the "
            f"{rules.minimum_tokens:,} tokens that {brief(node.model) or 'this model'} caches"
        )
        fix = (
            "put a marker on the newest message"
            if late
            else "nothing, unless you can add useful fixed text to reach the minimum"
        )
        causes.insert(0, Cause("below-minimum", "", summary, fix))
    return causes


def marker_causes(pair: Pair, entry: Entry) -> Iterator[Cause]:
    """Why this call's markers do not reach an entry that its prompt still starts with."""
    child, end = pair.child, entry.end
    if not child.breakpoints or not entry.owner.breakpoints or not end or not markers(child):
        return
    if end > pair.common:  # The entry's end has no certain place in an edited prompt.
        if not pair.same_history:
            return
        end += pair.new.history_start - pair.old.history_start
    reach = min((marker.end for marker in markers(child) if marker.end >= end), default=None)
    if reach is None:
        last = cached_end(child)
        yield Cause(
            "breakpoint-misplaced",
            _marked_path(child, last),
            "the last marker moved back, ahead of the entry that the parent wrote",
            f"keep a marker at or after {_marked_path(child, end)}",
            position=position(pair.old, last),
            place="moved back",
        )
        return
    distance = positions_between(child, end, reach, merge_runs=child.rules.merges_tool_runs)
    limit = lookback(child)
    certain = distance >= limit
    if not certain:
        distance = positions_between(child, end, reach, merge_runs=False)
    if distance >= limit:
        yield Cause(
            "lookback",
            "",
            f"the entry lies {distance} positions behind the marker, and the provider looks at {limit}"
            if limit > 1
            else "the marker moved on, and in explicit mode the provider reads only where a marker stands",
            f"keep a second marker on {_marked_path(child, end)}, where the previous request had its last",
            evidence="confirmed" if certain else "suspected",
            position=position(pair.old, end),
        )


def unmarked_share(pair: Pair, end: int, tokens: int, *, inside_block: bool = False) -> Cause:
    """Advice for a repeated prefix, of `end` blocks, that no marker ends."""
    path = _marked_path(pair.child, end)
    if inside_block:
        fix = f"split {pair.new.path(end)} where its fixed text ends, and put a marker on the fixed part"
    elif pair.continues:
        fix = "put a marker on the newest message of every request"
    else:
        fix = f"put a marker on {path}, the last block that these requests share"
    return Cause(
        "breakpoint-misplaced",
        pair.new.path(end) if inside_block else path,
        "the history is sent again after the last marker"
        if pair.continues
        else "the shared start of these requests never ends at a marker",
        fix,
        role="advice",
        position=position(pair.old, end),
        place="history" if pair.continues else "shared start",
        avoidable_tokens=tokens,
    )


def _marked_path(node: JudgedCall, end: int) -> str:
    return node.prompt.path(min(max(end, 1), len(node.prompt.keys)) - 1) if node.prompt.keys else ""
