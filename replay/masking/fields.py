"""Walks any stretch of JSON text, and tells where each string and long number stands."""

import json
import re
from collections.abc import Iterator

from msgspec import Struct

# A string, which may be cut off. If it is a field's name, also its colon, and its value if that is a long number.
_TOKEN = re.compile(
    r'"(?P<string>[^"\\]*+(?:\\.[^"\\]*+)*+)'
    r'(?:"(?:(?P<colon>[ \t\r\n]*+:)[ \t\r\n]*+(?P<number>\d{4,}+(?![.eE]))?)?|\\?\Z)',
    re.DOTALL,
)
_ESCAPE = re.compile(r"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}|\\.", re.DOTALL)
_ABOUT_THE_HOLDER = ("default", "const", "example", "examples", "value")
_ON_A_PAGE = ("selector", "locator", "element", "label", "field")
"""Fields by which a browser's tool names the box that it types its `text` into."""
_decode = json.JSONDecoder(strict=False).raw_decode
_SPACE = " \t\r\n"


class Place(Struct, gc=False):
    """Where a value stands in JSON."""

    field: str = ""
    """The field that it is the value of, alone or in a list."""
    subject: str = ""
    """The NAME in `{"name": NAME, "value": ...}` or `{NAME: {"default": ...}}`."""
    previous: str = ""
    """The item before it in a list."""
    is_item: bool = False
    is_number: bool = False
    in_key: bool = False
    """Whether an earlier value of this field began a private key, and none has ended it."""


NOWHERE = Place()


def values(text: str) -> Iterator[tuple[int, int, str, Place]]:
    """The start, stop, decoded text and place of each value. A field's name is yielded too, with `NOWHERE`."""
    field = holder = last = sibling = ""
    end, after_name, in_list = 0, False, False
    open_keys: dict[str, bool] = {}
    for token in _TOKEN.finditer(text):
        gap, end = text[end : token.start()].strip(_SPACE), token.end()
        value, colon, number = token.groups()
        start, stop = token.span("string")
        if "\\" in value:
            value = unescaped(value)
        if holder and "}" in gap:
            holder = ""
        if colon:
            if after_name and gap == "{":
                holder = field
            is_pair = value.endswith(("value", "Value")) or (value == "text" and field in _ON_A_PAGE)
            field, sibling = value, last if is_pair and gap == "," else ""
            last, after_name, in_list = "", not number, False
            yield start, stop, value, NOWHERE
            if not number:
                continue
            start, stop, value = *token.span("number"), number
        else:
            in_list = (after_name and gap == "[") or (in_list and gap == ",")
            if not (in_list or (after_name and not gap)):
                field = sibling = ""
            after_name = False
        subject = sibling or (holder if field in _ABOUT_THE_HOLDER else "")
        previous = last if gap == "," else ""
        yield start, stop, value, Place(field, subject, previous, in_list, bool(number), open_keys.get(field, False))
        if len(value) < 200 and "PRIVATE KEY" in value:
            open_keys[field] = "BEGIN " in value and "END " not in value
        last = value
    if len(text) - end > 16:  # Not JSON after all.
        yield end, len(text), text[end:], NOWHERE


def unescaped(raw: str) -> str:
    """What stands between a JSON string's quotes, without its escapes."""
    try:
        return str(_decode(f'"{raw}"')[0]) if "\\" in raw else raw
    except ValueError:
        return raw


def in_raw(raw: str, offsets: list[int]) -> list[int]:
    """Move rising offsets in a decoded string to the same characters of its escaped form."""
    escapes, shift, moved = _ESCAPE.finditer(raw), 0, []
    escape = next(escapes, None)
    for offset in offsets:
        while escape and escape.start() - shift < offset:
            shift += len(escape[0]) - 1
            escape = next(escapes, None)
        moved.append(offset + shift)
    return moved
