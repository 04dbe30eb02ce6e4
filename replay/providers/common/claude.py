"""Claude's reasoning, images and citations, in whichever wire format carries them."""

from replay.model.blocks import Block
from replay.model.jsontext import as_dict, as_list, dig, dumps, loads


def without_thinking(piece: bytes) -> bytes:
    """A message without Claude's reasoning, in any format that carries it. Empty if it had nothing else."""
    if b"thinking" not in piece and b"reasoning" not in piece:
        return piece
    message = as_dict(loads(piece))
    kept = {key: value for key, value in message.items() if key not in ("thinking_blocks", "reasoning_details")}
    if content := as_list(message.get("content")):
        types = ("thinking", "redacted_thinking")
        kept["content"] = [
            item for item in content if dig(item, "type") not in types and not dig(item, "reasoningContent")
        ]
    if kept == message:
        return piece
    return dumps(kept) if kept.get("content") or kept.get("tool_calls") else b""


def is_image(made: Block) -> bool:
    """Also a screenshot inside a tool's result, as Messages or Converse nests it."""
    if made.kind == "result":
        content = as_list(dig(made.value, "content") or dig(made.value, "toolResult.content"))
        return any(dig(item, "type") == "image" or dig(item, "image") for item in content)
    return made.kind == "media" and "image" in made.name


def has_citations(made: Block) -> bool:
    paths = ("citations.enabled", "document.citations.enabled")
    return made.kind == "media" and any(dig(made.value, path) for path in paths)
