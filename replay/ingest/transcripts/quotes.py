"""The text of a transcript's messages. A diagnosis steps over it, and only the TUI asks for it."""

from collections.abc import Iterator

from msgspec import Raw

from replay.model.jsontext import Json, as_dict, as_text, parse_or_none
from replay.model.said import Said, Speaker

_SPEAKERS: dict[str, Speaker] = {"user": "user", "assistant": "assistant", "gemini": "assistant"}
_ARGUMENTS = ("input", "arguments", "args")


def said_in(role: Json, content: Json | Raw) -> Iterator[Said]:
    """The agents' formats agree this far: a text or a list of parts, of which a call has a name and arguments."""
    content = parse_or_none(bytes(content)) if isinstance(content, Raw) else content
    by = _SPEAKERS.get(as_text(role), "other")
    for part in content if type(content) is list else [content]:
        fields = as_dict(part)
        arguments = next((fields[key] for key in _ARGUMENTS if fields.get(key) is not None), None)
        if (tool := as_text(fields.get("name"))) and arguments is not None:
            yield Said("assistant", arguments, tool)
            yield Said("other", fields.get("result"))
        elif type(text := fields.get("text", part)) is str:
            yield Said(by, text)
        else:
            yield Said("other" if by == "user" else by, part)
