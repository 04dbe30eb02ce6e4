"""Writes cache markers into a request, in each dialect's own spelling."""

from collections import defaultdict
from collections.abc import Iterable

from replay.analysis.stages import JudgedCall
from replay.model.blocks import MARKER_KEYS, TTL_SECONDS, Block, ItemReader
from replay.model.jsontext import Json, JsonObject, as_dict, as_list, dumps, loads
from replay.model.location import JsonPath
from replay.model.prompt import Marker
from replay.providers.openai import BREAKPOINT
from replay.providers.registry import DIALECTS
from replay.rerun.fixes.drafts import Draft, place_of, writable_dialect

_TTL_NAMES = {seconds: name for name, seconds in TTL_SECONDS.items()}
_MARKER_ITEMS = {dialect.marker.name for dialect in DIALECTS if dialect.marker and dialect.marker.is_item}
_MARKER_FIELDS = {*MARKER_KEYS, *(dialect.marker.name for dialect in DIALECTS if dialect.marker)} - _MARKER_ITEMS


def written_markers(version: JudgedCall) -> list[Marker]:
    """Those that stand on a block, without the one that a top-level field asks for."""
    prompt = version.prompt
    return [
        Marker(prompt.part_starts[index] + end, ttl)
        for index, part in enumerate(prompt.parts)
        if part.markers and place_of(prompt, index)
        for end, ttl in part.markers
    ]


def markable_end(version: JudgedCall, end: int) -> int:
    """The last place, up to `end` blocks, where the provider accepts a marker. 0 if there is none."""
    prompt = version.prompt
    while end and not (_takes_marker(version, prompt.blocks[end - 1]) and place_of(prompt, prompt.part_of(end - 1))):
        end -= 1
    return end


def with_markers(version: JudgedCall, wanted: Iterable[Marker]) -> JudgedCall:
    """The call with just these markers. Only the pieces whose markers change are rewritten."""
    prompt, present = version.prompt, written_markers(version)
    kept = {marker.end for marker in present}
    ttls = {marker.end if marker.end in kept else markable_end(version, marker.end): marker.ttl for marker in wanted}
    placed = [Marker(end, ttl) for end, ttl in sorted(ttls.items()) if end]
    if placed == present:
        return version
    by_part: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
    for marker in placed:
        part = prompt.part_of(marker.end - 1)
        by_part[part].append((marker.end - prompt.part_starts[part], marker.ttl))
    draft = Draft(version)
    readers = {draft.root + path: read for path, _, read in draft.dialect.layout}
    for part in sorted({*by_part, *(index for index, each in enumerate(prompt.parts) if each.markers)}, reverse=True):
        if by_part[part] != prompt.parts[part].markers and (place := place_of(prompt, part)):
            path, index = place
            item = loads(draft.pieces[path][index])
            item = draft.text_item(path, item) if type(item) is str else item
            draft.pieces[path][index : index + 1] = map(dumps, _remarked(version, item, readers[path], by_part[part]))
    return draft.finished()


def with_split(version: JudgedCall, index: int, length: int) -> JudgedCall:
    """The call with one text block cut in two after `length` characters, so that a marker fits between."""
    prompt, block = version.prompt, version.prompt.blocks[index]
    if not _takes_marker(version, block) or not (place := place_of(prompt, prompt.part_of(index))):
        return version
    draft, (path, at) = Draft(version), place
    item = loads(draft.pieces[path][at])
    items = [draft.text_item(path, item) if type(item) is str else item]
    holder, position = _locate(version, items, block.path or (("content",) if "role" in items[0] else ()))
    whole = holder[position]
    holder[position : position + 1] = [
        _without_marker(whole | {"text": whole["text"][:length]}),
        whole | {"text": whole["text"][length:]},
    ]
    draft.pieces[path][at : at + 1] = map(dumps, items)
    return draft.finished()


def _remarked(version: JudgedCall, item: Json, read: ItemReader, wanted: list[tuple[int, int]]) -> list[Json]:
    """An item with these markers and no others. Where a marker is an item of its own, that makes more or fewer."""
    items, own = _unmarked([item]), version.call.dialect.marker
    syntax = own if own and (own.is_item or not version.rules.implicit_breakpoints) else BREAKPOINT
    blocks = read(items[0]) if wanted else []
    for count, ttl in reversed(wanted):
        block, lifetime = blocks[count - 1], {"ttl": _TTL_NAMES[ttl]} if ttl in _TTL_NAMES else {}
        path = block.path
        if block.kind == "result" and block.role == "tool":  # OpenAI's formats mark a result's text.
            path = ("output",) if "output" in item else ("content",)
        holder, position = _locate(version, items, path)
        marker = {syntax.name: syntax.value | lifetime}
        if syntax.is_item:
            holder.insert(position + 1, marker)
        else:
            holder[position] |= marker
    return items


def _locate(version: JudgedCall, items: list[Json], path: JsonPath) -> tuple[list[Json], int]:
    """The list and the index of the block at a path inside `items[0]`. A bare string becomes a text block."""
    if not path:
        return items, 0
    item, key = items[0], path[0]
    if type(item.get(key)) is not list or not item[key]:
        item[key] = [{"type": writable_dialect(version.call).text_type, "text": item.get(key) or ""}]
    return item[key], int(path[1]) if path[1:] else len(item[key]) - 1


def _unmarked(items: list[Json]) -> list[Json]:
    return [_without_marker(item) for item in items if _MARKER_ITEMS.isdisjoint(as_dict(item))]


def _without_marker(item: Json) -> Json:
    if type(item) is not dict:
        return item
    bare: JsonObject = {key: value for key, value in item.items() if key not in _MARKER_FIELDS}
    return bare | {key: _unmarked(bare[key]) for key in ("content", "output", "tool_calls") if as_list(bare.get(key))}


def _takes_marker(version: JudgedCall, block: Block) -> bool:
    if block.kind == "thinking" or not block.value or block.path == ("name",):
        return False
    # A model that places markers by itself takes them where OpenAI says, in whichever format it is asked.
    syntax = BREAKPOINT if version.rules.implicit_breakpoints else version.call.dialect.marker
    return syntax is not None and syntax.accepts(block, version.model)
