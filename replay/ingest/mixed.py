"""Finds records in a program's log: among other lines, behind a logger's prefix, or quoted in a logger's field."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress

from replay.model.jsontext import Json, JsonObject, as_dict, dumps, parse_or_none, utf8

_OBJECT = rb'\{\s*"'
_NO_PYTHON_DICT = rb"\{(?!')"
_OBJECT_OR_QUOTED = r"""\{\s*"|"\{\s*\\"|'\{\s*\""""
_FIELD_OF_A_DOCUMENT = rb'\s*"[^"]*"\s*:'
_PYTHON_STRING = r"'(?:[^'\\]++|\\.)*+'"
_MESSAGE_FIELDS = frozenset({"message", "@message", "msg", "log", "event", "line", "textpayload"})
_MOST_TRIED = 8  # Objects in one line.
_MOST_KEYS = 200


def unprefixed(line: bytes) -> bytes:
    """From its first object on, which is most often the record."""
    return line[found.start() :] if (found := re.search(_OBJECT, line)) else b""


def candidates(line: bytes, depth: int = 2) -> Iterator[tuple[bytes, Json]]:
    """The whole JSON objects in a line, each as text and parsed. What lies inside a broken one is left alone."""
    if b"{" not in line or re.match(_FIELD_OF_A_DOCUMENT, line):
        return
    for text, value in [(line, whole)] if (whole := parse_or_none(line)) is not None else _embedded(line):
        if type(value) is str:
            messages = [value]
        else:
            yield text, value
            fields = as_dict(value).items()
            messages = [each for key, each in fields if type(each) is str and key.lower() in _MESSAGE_FIELDS]
        for message in messages if depth else ():
            yield from candidates(utf8(message), depth - 1)


def _embedded(line: bytes) -> Iterator[tuple[bytes, Json]]:
    text, end = line.decode(errors="surrogateescape"), 0
    with suppress(ValueError, SyntaxError, RecursionError):
        for _ in range(_MOST_TRIED):
            if not (found := re.compile(_OBJECT_OR_QUOTED).search(text, end)):
                return
            start = found.start()
            if text[start] == "'" and (quoted := re.compile(_PYTHON_STRING).match(text, start)):
                from ast import literal_eval

                value, end = literal_eval(quoted[0]), quoted.end()
            else:
                value, end = json.JSONDecoder().raw_decode(text, start)
            if re.compile(r'\s*(?:\}|,\s*["{])').match(text, end):  # It is a part of something that was cut.
                return
            yield text[start:end].encode(errors="surrogateescape"), value


class Likeness:
    """Tells a damaged record from another kind of line, by the keys that made the file's first record one."""

    def __init__(self, first: Json, recognises: Callable[[Json], bool]) -> None:
        self._recognises = recognises
        needed: JsonObject = as_dict(first)
        for key in list(needed)[:_MOST_KEYS]:
            if recognises(fewer := {name: value for name, value in needed.items() if name != key}):
                needed = fewer
        self._keys = set(needed)
        self._in_text = re.compile(b"|".join(re.escape(dumps(key)[:-1]) + rb'\\?"\s*:' for key in needed))

    def is_meant_as_record(self, line: bytes) -> bool:
        found = [value for _, value in candidates(line)]
        if any(self._recognises(value) or self._keys <= as_dict(value).keys() for value in found):
            return True
        if type(whole := parse_or_none(unprefixed(line))) is dict:  # Only a record in its message can be damaged.
            return any(self._in_text.search(utf8(each)) for each in whole.values() if type(each) is str)
        return bool(self._in_text.search(line)) or (not found and re.match(_NO_PYTHON_DICT, line) is not None)
