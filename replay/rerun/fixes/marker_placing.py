"""Adds the cache markers that the findings miss, and removes those that are too many."""

from collections.abc import Collection, Sequence

from replay.analysis.cache_model import Entry, cached_end, prompt_tokens
from replay.analysis.causes.markers import marker_causes
from replay.analysis.claims import claim_of
from replay.analysis.diffing.sequences import common_prefix
from replay.analysis.pair import Pair
from replay.analysis.stages import JudgedCall
from replay.model.blocks import DEFAULT_TTL
from replay.model.prompt import Marker
from replay.rerun.fixes.drafts import relinked
from replay.rerun.fixes.marker_writing import markable_end, with_markers, with_split, written_markers

_MOST_MARKERS = 4
_WORTH_A_SPLIT = 2000  # Characters.

SharedStarts = dict[int, dict[int, str]]
"""By a prefix's length in blocks and its hash, the text with which the next block always starts."""


def needing_newest_marker(nodes: Sequence[JudgedCall], codes: Collection[str]) -> set[JudgedCall]:
    """The calls of each conversation whose history is sent again with no marker behind it."""
    needy: set[JudgedCall] = set()
    for node in nodes:
        if node.report.relation == "continues" and (node.parent in needy or _history_is_unmarked(node, codes)):
            link: JudgedCall | None = node
            while link and link not in needy:
                needy.add(link)
                link = link.parent if link.report.relation == "continues" else None
    return needy


def with_markers_fixed(
    recorded: Sequence[JudgedCall], nodes: Sequence[JudgedCall], codes: Collection[str], newest: set[JudgedCall]
) -> list[JudgedCall]:
    """`nodes` are the recorded calls with their edits undone."""
    starts, versions = _shared_starts(nodes, codes), dict[JudgedCall, JudgedCall]()
    for original, node in zip(recorded, nodes, strict=True):
        fixed = relinked(node, versions)
        if fixed.breakpoints:
            fixed, ends = _with_shared_starts(fixed, starts)
            if original in newest:
                ends = [len(fixed.prompt.keys), *ends, *([] if fixed.prompt.markers else [fixed.prompt.history_start])]
            if ends or ("too-many-breakpoints" in codes and _blamed(node, "too-many-breakpoints")):
                fixed = _with_more(fixed, ends)
            if (fixed is not original or node.report.causes) and (end := _out_of_reach(fixed, codes)):
                fixed = _with_more(fixed, [end, *ends])
        versions[node] = fixed
    return list(versions.values())


def _blamed(node: JudgedCall, code: str, place: str = "") -> bool:
    return any(cause.code == code and cause.place == place for cause in node.report.causes)


def _history_is_unmarked(node: JudgedCall, codes: Collection[str]) -> bool:
    if prompt_tokens(node) < node.rules.minimum_tokens or not node.breakpoints:
        return False
    places = (("no-breakpoint", ""), ("below-minimum", ""), ("breakpoint-misplaced", "history"))
    return any(code in codes and _blamed(node, code, place) for code, place in places)


def _shared_starts(nodes: Sequence[JudgedCall], codes: Collection[str]) -> SharedStarts:
    starts: SharedStarts = {}
    places = (("no-breakpoint", ""), ("below-minimum", ""), ("breakpoint-misplaced", "shared start"))
    for node in nodes:
        wanted = any(code in codes and _blamed(node, code, place) for code, place in places)
        if not wanted or node.parent is None or node.report.relation != "branches" or not node.breakpoints:
            continue
        pair = Pair(node.parent, node, continues=False)
        claim = claim_of(pair)
        if claim.shared_tokens < node.rules.minimum_tokens:
            continue
        end = min(claim.shared_blocks or 0, pair.common)
        texts = [prompt.blocks[end].value for prompt in (pair.old, pair.new) if end < len(prompt.keys)]
        text = _common_text(*texts) if [type(text) for text in texts] == [str, str] else ""
        known, prefix = starts.setdefault(end, {}), hash(tuple(node.prompt.keys[:end]))
        known[prefix] = _common_text(known[prefix] + ".", text + ",") if known.get(prefix, text) != text else text
    return starts


def _common_text(first: str, second: str) -> str:
    """Up to the last line end, or else the last space, that leaves something of both."""
    shared = first[: min(common_prefix(first, second), len(first.rstrip()) - 1, len(second.rstrip()) - 1)]
    cuts = (shared[: shared.rfind(gap) + 1] for gap in "\n ")
    return next((cut for cut in cuts if len(cut) >= max(_WORTH_A_SPLIT, len(shared) * 0.9)), "")


def _with_shared_starts(node: JudgedCall, starts: SharedStarts) -> tuple[JudgedCall, list[int]]:
    """Every request with such a start gets the marker, as it would once the program is mended."""
    ends: list[int] = []
    for end in sorted(starts, reverse=True):
        prompt = node.prompt
        if (text := starts[end].get(hash(tuple(prompt.keys[:end])))) is None:
            continue
        value = prompt.blocks[end].value if text and end < len(prompt.keys) else None
        if type(value) is str and value.startswith(text) and value[len(text) :].strip():
            node = with_split(node, end, len(text))
        grown = len(node.prompt.keys) - len(prompt.keys)
        ends = [*(later + grown for later in ends), end + grown]
    return node, ends


def _out_of_reach(node: JudgedCall, codes: Collection[str]) -> int:
    """The end of the parent's entry, if this call still starts with it and no marker reaches it."""
    if node.parent is None:
        return 0
    pair, end = Pair(node.parent, node), cached_end(node.parent)
    causes = marker_causes(pair, Entry(node.parent, 0, False))
    return end if end <= pair.common and any(cause.code in codes for cause in causes) else 0


def _with_more(node: JudgedCall, ends: list[int]) -> JudgedCall:
    """Add markers, the most needed first. Past the limit, the oldest in the history go, then those in the head."""
    prompt, written = node.prompt, {marker.end: marker for marker in written_markers(node)}
    automatic = [marker for marker in prompt.markers if marker.end not in written]
    head = [end for end in written if end <= prompt.history_start]
    ranked = [
        *([] if automatic else list(written)[-1:]),
        *(markable_end(node, end) for end in ends),
        *reversed(head),
        *reversed(written),
    ]
    free = [end for end in dict.fromkeys(ranked) if end and all(marker.end != end for marker in automatic)]

    def marker_at(end: int) -> Marker:
        # Long lifetimes must come first, which holds if it copies the next marker's.
        following = [marker for marker in prompt.markers if marker.end >= end][:1] or prompt.markers[-1:]
        return Marker(end, following[0].ttl if following else DEFAULT_TTL)

    room = (node.rules.max_breakpoints or _MOST_MARKERS) - len(automatic)
    return with_markers(node, map(marker_at, free[:room]))
