"""Lists that a writer spread over numbered attributes, such as `llm.input_messages.0.message.role`."""

import re

from replay.ingest.traces.spans import decoded
from replay.model.jsontext import Json, JsonObject, as_dict, as_list

_WRAPPERS = frozenset({"message", "message_content", "tool_call", "tool"})
_BLOCK_TYPES = ("text", "tool_use", "tool_result", "image", "image_url", "document", "thinking", "input_text")


class IncompleteError(ValueError):
    """A number is missing, so an item was dropped."""


def messages(attributes: JsonObject, *prefixes: str) -> list[JsonObject]:
    """Raises IncompleteError."""
    return [message | _as_blocks(message.get("content")) for message in _items(attributes, prefixes)]


def tools(attributes: JsonObject) -> list[Json]:
    """Raises IncompleteError."""
    found = _items(attributes, ("llm.tools.", "llm.request.functions."))
    return [decoded(tool.get("json_schema")) or {key: decoded(each) for key, each in tool.items()} for tool in found]


def _items(attributes: JsonObject, prefixes: tuple[str, ...]) -> list[JsonObject]:
    tree: JsonObject = {}
    for key in [key for key in attributes if key.startswith(prefixes)]:
        if numbered := re.search(r"\.(\d{1,6}\..+)", key):
            *path, last = (step for step in numbered[1].split(".") if step not in _WRAPPERS)
            node = tree
            for step in path:
                node[step] = inner = as_dict(node.get(step))
                node = inner
            node[last] = attributes[key]
    if any(str(number) not in tree for number in range(len(tree))):
        raise IncompleteError
    return [as_dict(item) for item in as_list(_with_lists(tree))]


def _with_lists(node: Json) -> Json:
    if type(node) is not dict:
        return node
    if all(map(str.isdecimal, node)):
        return [_with_lists(node[key]) for key in sorted(node, key=int)]
    return {key: _with_lists(node[key]) for key in sorted(node)}


def _as_blocks(content: Json) -> JsonObject:
    """OpenLLMetry writes a list of blocks as JSON text. A marker that moves in it must not pass for an edit."""
    blocks = as_list(decoded(content)) if type(content) is str and content.startswith("[{") else []
    return {"content": blocks} if blocks and as_dict(blocks[0]).get("type") in _BLOCK_TYPES else {}
