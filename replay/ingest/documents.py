"""Parses a log that is not one record a line."""

import json
import re
from collections.abc import Iterator

from replay.model.jsontext import Json, loads

_JSON_START = rb'\s*(?:\{\s*["}]|\[\s*(?:[\[\]{"\d]|$))'
CASSETTE_KEY = rb"""(?m)^["']?(?:http_)?interactions["']?:"""
GZIP_START = b"\x1f\x8b"


def starts_as_json(start: bytes) -> bool:
    return re.match(_JSON_START, start) is not None


def opens_document(first_line: bytes) -> bool:
    """Whether it starts an array, or an object that goes on below. A cut record is longer, or ends elsewhere."""
    return re.match(rb'\s*(?:\[\s*(?:[\[\]{]|$)|\{(?:\s*".{0,200}[{\[,])?\s*$)', first_line) is not None


def documents(data: bytes) -> Iterator[Json]:
    """Usually one, but `jq` and Firehose write one after another. Raises ValueError or RecursionError."""
    if not starts_as_json(data):
        from replay.ingest.safe_yaml import load_yaml

        yield load_yaml(data)
        return
    try:
        try:
            whole = loads(data)
        except json.JSONDecodeError as error:
            if error.msg != "Extra data":
                raise
            yield from _in_a_row(error.doc)
        else:
            yield whole
    except json.JSONDecodeError as error:
        raise ValueError(f"it is broken JSON ({error})") from None


def _in_a_row(text: str) -> Iterator[Json]:
    at, next_start, decoder = 0, re.compile(r"\S").search, json.JSONDecoder()
    while start := next_start(text, at):
        document, at = decoder.raw_decode(text, start.start())
        yield document
