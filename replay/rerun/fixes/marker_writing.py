"""Writes cache markers into a request, in each dialect's own spelling."""

import re
from collections import defaultdict
from collections.abc import Iterable

from replay.analysis.stages import JudgedCall
from replay.model.blocks import (
    ANTHROPIC_MARKER,
    CONVERSE_MARKER,
    MARKER_KEYS,
    OPENAI_MARKER,
    TTL_SECONDS,
    Block,
    ItemReader,
)
from replay.model.jsontext import Json, JsonObject, as_dict, as_list, dumps, loads
from replay.model.prompt import Marker
from replay.rerun.fixes.drafts import Draft, place_of

_TTL_NAMES = {seconds: name for name, seconds in TTL_SECONDS.items()}


def written_markers(node: JudgedCall) -> list[Marker]:
    """Those that stand on a block, without the one that a top-level field asks for."""
    prompt = node.prompt
    return [
        Marker(prompt.part_starts[index] + end, ttl)
        for index, part in enumerate(prompt.parts)
        if part.marks and place_of(prompt, index)
        for end, ttl in part.marks
    ]


def markable_end(node: JudgedCall, end: int) -> int:
    """The last place, up to `end` blocks, where the provider accepts a marker. 0 if there is none."""
    prompt = node.prompt
    while end and not (_takes_marker(node, prompt.blocks[end - 1]) and place_of(prompt, prompt.part_of(end - 1))):
        end -= 1
    return end


def with_markers(node: JudgedCall, wanted: Iterable[Marker]) -> JudgedCall:
    """The call with just these markers. Only the pieces whose markers change are rewritten."""
    prompt, present = node.prompt, written_markers(node)
    kept = {marker.end for marker in present}
    ttls = {marker.end if marker.end in kept else markable_end(node, marker.end): marker.ttl for marker in wanted}
    placed = [Marker(end, ttl) for end, ttl in sorted(ttls.items()) if end]
    if placed == present:
        return node
    marks: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
    for marker in placed:
        part = prompt.part_of(marker.end - 1)
        marks[part].append((marker.end - prompt.part_starts[part], marker.ttl))
    draft = Draft(node)
    readers = {draft.root + path: read for path, _, read in draft.dialect.layout}
    for part in sorted({*marks, *(index for index, each in enumerate(prompt.parts) if each.marks)}, reverse=True):
        if marks[part] != prompt.parts[part].marks and (place := place_of(prompt, part)):
            path, index = place
            item = loads(draft.pieces[path][index])
            item = draft.text_item(path, item) if type(item) is str else item
            draft.pieces[path][index : index + 1] = map(dumps, _remarked(node, item, readers[path], marks[part]))
    return draft.finished()


def with_split(node: JudgedCall, index: int, length: int) -> JudgedCall:
    """The call with one text block cut in two after `length` characters, so that a marker fits between."""
    prompt, block = node.prompt, node.prompt.blocks[index]
    if not _takes_marker(node, block) or not (place := place_of(prompt, prompt.part_of(index))):
        return node
    draft, (path, at) = Draft(node), place
    item = loads(draft.pieces[path][at])
    items = [draft.text_item(path, item) if type(item) is str else item]
    holder, position = _locate(node, items, block.path or (".content" if "role" in items[0] else ""))
    whole = holder[position]
    holder[position : position + 1] = [
        _unmarked(whole | {"text": whole["text"][:length]}),
        whole | {"text": whole["text"][length:]},
    ]
    draft.pieces[path][at : at + 1] = map(dumps, items)
    return draft.finished()


def _remarked(node: JudgedCall, item: Json, read: ItemReader, marks: list[tuple[int, int]]) -> list[Json]:
    items = [] if CONVERSE_MARKER in as_dict(item) else [_unmarked(item)]
    blocks = read(items[0]) if marks else []
    for count, ttl in reversed(marks):
        block, lifetime = blocks[count - 1], {"ttl": _TTL_NAMES[ttl]} if ttl in _TTL_NAMES else {}
        path = block.path
        if block.kind == "result" and block.role == "tool":  # OpenAI's formats mark a result's text.
            path = ".output" if "output" in item else ".content"
        holder, position = _locate(node, items, path)
        if node.call.dialect.marker_name == CONVERSE_MARKER:
            holder.insert(position + 1, {CONVERSE_MARKER: {"type": "default"} | lifetime})
        elif _uses_openai_markers(node):
            holder[position][OPENAI_MARKER] = {"mode": "explicit"} | lifetime
        else:
            holder[position][ANTHROPIC_MARKER] = {"type": "ephemeral"} | lifetime
    return items


def _locate(node: JudgedCall, items: list[Json], path: str) -> tuple[list[Json], int]:
    """The list and the index of the block at a path inside `items[0]`. A bare string becomes a text block."""
    if not (found := re.match(r"\.(\w+)(?:\[(\d+)\])?", path)):
        return items, 0
    item, key = items[0], found[1]
    if type(item.get(key)) is not list or not item[key]:
        item[key] = [{"type": node.call.dialect.text_type, "text": item.get(key) or ""}]
    return item[key], int(found[2]) if found[2] else len(item[key]) - 1


def _unmarked(item: Json) -> Json:
    if type(item) is not dict:
        return item
    bare: JsonObject = {key: value for key, value in item.items() if key not in MARKER_KEYS}
    for key in ("content", "output", "tool_calls"):
        if inner := as_list(bare.get(key)):
            bare[key] = [_unmarked(each) for each in inner if CONVERSE_MARKER not in as_dict(each)]
    return bare


def _uses_openai_markers(node: JudgedCall) -> bool:
    return node.call.dialect.marker_name == OPENAI_MARKER or node.rules.implicit_breakpoints


def _takes_marker(node: JudgedCall, block: Block) -> bool:
    if block.kind == "thinking" or not block.value or block.path == ".name":
        return False
    if _uses_openai_markers(node):
        is_content = block.path.startswith(".content") and block.role != "assistant"
        return is_content or (block.kind == "result" and not block.value.keys().isdisjoint(("content", "output")))
    if node.call.dialect.marker_name == CONVERSE_MARKER:
        return block.kind != "tool" or "nova" not in node.model
    return node.call.dialect.takes_markers
