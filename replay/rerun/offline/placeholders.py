"""Finds where a recorded reply lacks what the model really wrote."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from replay.model import placeholders
from replay.model.jsontext import Json, JsonObject, as_text, dig, dumps
from replay.regex import compiled

_CAUSES = {
    placeholders.REDACTED: "a value that was masked in the recording",
    placeholders.HIDDEN: "text that was recorded only as a hash",
    placeholders.CUT: "text that the logger cut off",
    re.escape(placeholders.LOST_TEXT): "text that was lost from the recording",
}
_CALL_FIELDS = frozenset({"tool_calls", "function_call", "functionCall", "toolUse"})
_CALL_TYPES = ("tool_use", "_call", "_approval_request")
# The provider has run these already. A kind that is not listed counts as the program's to run.
_HOSTED = re.compile(
    r"(server|mcp)_tool_use|(web_search|file_search|code_interpreter|image_generation|mcp)_call"
    r"|(google_search|google_maps|url_context|code_execution|mcp_server_tool)_call"
)


class Placeholder(NamedTuple):
    text: str
    cause: str

    def __str__(self) -> str:
        return f"{self.text} in place of {self.cause}"


def placeholder_in(value: Json) -> Placeholder | None:
    text = dumps(value).decode(errors="replace")
    found = ((compiled(source).search(text), cause) for source, cause in _CAUSES.items())
    return next((Placeholder(match[0], cause) for match, cause in found if match), None)


def harm_of(reply: JsonObject) -> str:
    """Why the program must not get this reply, if it must not."""
    if found := tool_call_with_placeholder(reply):
        tool, placeholder = found
        return f"its reply calls the tool {tool} with {placeholder}, and the real tool would act on that"
    is_hidden = compiled(placeholders.HIDDEN).search(dumps(reply).decode(errors="replace"))
    return "its reply was recorded without its text" if is_hidden else ""


def tool_call_with_placeholder(reply: JsonObject) -> tuple[str, Placeholder] | None:
    """The tool's name and what it would get. Every choice and candidate counts, whatever the wire format."""
    for call in _tool_calls(reply):
        if placeholder := placeholder_in(call):
            names = (as_text(dig(call, path)) for path in ("name", "function.name", "custom.name", "type"))
            return next(filter(None, names), "with no name"), placeholder
    return None


def _tool_calls(value: Json, field: str = "") -> Iterator[JsonObject]:
    if type(value) is list:
        for item in value:
            yield from _tool_calls(item, field)
    elif type(value) is dict:
        kind = as_text(value.get("type"))
        if field not in _CALL_FIELDS and not kind.endswith(_CALL_TYPES):
            for name, member in value.items():
                yield from _tool_calls(member, name)
        elif not _HOSTED.fullmatch(kind):
            yield value
