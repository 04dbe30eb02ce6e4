"""Replaces all text by sizes and keyed hashes, and keeps the structure that a diagnosis needs."""

import re
from collections.abc import Callable, Sequence
from typing import Literal

from msgspec import Struct

from replay.masking import vocabulary
from replay.masking.fields import unescaped
from replay.masking.keys import Key
from replay.masking.masker import Masker
from replay.masking.pattern import Pattern
from replay.masking.secrets import CREDENTIALS
from replay.model import placeholders
from replay.model.blocks import MEDIA_SIZE
from replay.model.jsontext import utf8
from replay.model.placeholders import SUMMARY_HEADING
from replay.providers.anthropic import BILLING_HEADER
from replay.providers.gemini import SIGNATURES, plain_signature
from replay.regex import compiled

_TOKEN = re.compile(
    r'"(?P<string>[^"\\]*+(?:\\.[^"\\]*+)*+)"(?P<colon>[ \t\r\n]*+:)?|(?P<number>-?\d[\d.eE+-]*+)'
    r"|(?P<opening>[{\[])|(?P<closing>[}\]])|(?:[ \t\r\n,\0]|true|false|null|NaN|-?Infinity)++|(?P<rest>.+)",
    re.DOTALL,
)
_WORD = re.compile(r"[\w.:/@+-]{1,200}", re.ASCII)
_NAME = re.compile(r"[\w .()/-]{1,40}", re.ASCII)
_STEP = re.compile(r'\["(?P<quoted>(?:[^"\\]|\\.)*+)"\]|\[\d+\]|(?P<dot>\.?)(?P<plain>[^.\[]+)')
_NAMED_BY_PROMPT = re.compile(r"[^/]+/[^\s/@]*@[0-9a-f]{5}")
_SUMMARY_HEADING = re.compile(rf"(?i).{{0,40}}?(?:{SUMMARY_HEADING})")

_Zone = Literal["api", "counts", "content"]
"""Whose words an object holds: the API's own, the provider's figures, or the application's."""


class _Level(Struct, gc=False):
    """The object or list that is being read."""

    zone: _Zone
    holder: str
    """The field that it is the value of."""
    field: str
    """The field being read. The items of a list count as values of its holder."""


class Hider(Masker):
    """`steady` blanks a text's volatile values, so that a clock can still be told from an edit."""

    hides_text = True

    def __init__(self, key: Key, steady: Callable[[str], str], patterns: Sequence[Pattern] = CREDENTIALS) -> None:
        super().__init__(key, patterns)
        self._steady = steady

    def text(self, text: str, known: Sequence[str] = ()) -> str:
        return super().text(self.without_prompt(text), known)

    def without_prompt(self, name: str) -> str:
        """A transcript's session is named after its project and its first prompt."""
        return f"session-{self.key.digest(name, 6)}" if _NAMED_BY_PROMPT.fullmatch(name) else name

    def hidden(self, text: str) -> str:
        if not text:
            return ""
        if earlier := compiled(placeholders.HIDDEN).fullmatch(text):  # Hidden once already, in a capture.
            if earlier["key"] == self.key.name:
                return text
            digests = f"{self.key.digest(earlier['digest'])}:{self.key.digest(earlier['steady'], 4)}"
            return f"[hidden:{earlier['length']}:{self.key.digest(earlier['key'], 2)}:{digests}]"
        size, is_blob = len(utf8(text)), len(text) > MEDIA_SIZE and text.isascii() and " " not in text
        # An attachment weighs the same in a prompt whatever its bytes.
        size, steady = (MEDIA_SIZE, text) if is_blob else (size, self._steady(text))
        return f"[hidden:{size}:{self.key.name}:{self.key.digest(text)}:{self.key.digest(steady, 4)}]"

    def path(self, path: str) -> str:
        """A place in a request, as it is named once the request is hidden."""
        if path.startswith("headers."):
            return path
        level, steps = _Level("api", "", ""), []
        for step in _STEP.finditer(path):
            name = step["plain"] or (step["quoted"] and unescaped(step["quoted"]))
            if name is None:
                steps.append(step[0])
                continue
            level.field = name
            steps.append(("." if steps else "") + self._field(level))
            level = _inner(level, "[" if re.match(r"\[\d", path[step.end() :]) else "{", len(steps) == 1)
        return "".join(steps)

    def body(self, data: bytes, known: Sequence[str] = ()) -> bytes:
        """Hide a whole body, a piece of one, or a frame with holes."""
        text = data.decode(errors="surrogateescape")
        if text.lstrip()[:1] not in ("{", "[", '"'):
            return (text if text in ("", "null", "true", "false") else f'"{self.hidden(text)}"').encode()
        levels, kept = [_Level("api", "", "")], []
        for token in _TOKEN.finditer(text):
            level, shown = levels[-1], token[0]
            if token["colon"]:
                level.field = unescaped(token["string"])
                shown = f'"{self._field(level)}"{token["colon"]}'
            elif token["string"]:
                shown = f'"{self._value(level, unescaped(token["string"]), known)}"'
            elif token["opening"]:
                levels.append(_inner(level, shown, len(levels) == 2))
            elif token["closing"] and len(levels) > 1:
                levels.pop()
            elif token["rest"] or (token["number"] and not _holds_figures(level)):
                shown = f'"{self.hidden(shown)}"'
            kept.append(shown)
        return "".join(kept).encode()

    def _field(self, level: _Level) -> str:
        name = level.field
        if level.zone == "content":
            is_ours = name in vocabulary.SCHEMA_WORDS and level.holder not in vocabulary.NAMING
        else:
            is_ours = name in vocabulary.FIELDS or (level.zone == "counts" and name.isascii() and name.isidentifier())
        return name if is_ours else f"k{self.key.digest(name, 5)}"

    def _value(self, level: _Level, text: str, known: Sequence[str]) -> str:
        field = level.field
        if level.zone == "content":
            return text if field == "type" and text in vocabulary.SCHEMA_WORDS else self.hidden(text)
        is_choice = field in vocabulary.CHOICES or f"{level.holder}.{field}" in vocabulary.CHOICES
        if is_choice and (_NAME if field == "provider" else _WORD).fullmatch(text):
            return self.text(text, known)
        if text.startswith(BILLING_HEADER):
            return BILLING_HEADER + self.hidden(text.removeprefix(BILLING_HEADER))
        if _SUMMARY_HEADING.match(text):  # Once hashed, only its heading shows that a history was compacted.
            return "Conversation summary " + self.hidden(text)
        return self.hidden(plain_signature(text) if field in SIGNATURES else text)


def _inner(level: _Level, bracket: str, at_top: bool) -> _Level:
    """The level that this bracket opens."""
    field, zone = level.field, level.zone
    if zone == "api" and field:
        # At the top, `input` is a list of messages and `response` wraps a reply. Deeper, both are a tool's data.
        is_envelope = at_top and (field, bracket) in (("input", "["), ("response", "{"))
        if field in vocabulary.COUNTS:
            zone = "counts"
        elif field not in vocabulary.FIELDS or (field in vocabulary.CONTENT and not is_envelope):
            zone = "content"
        elif is_envelope:
            field = ""
    return _Level(zone, field, field if bracket == "[" else "")


def _holds_figures(level: _Level) -> bool:
    is_setting = level.field in vocabulary.FIELDS and level.field not in vocabulary.CARRIERS
    return level.zone == "counts" or (level.zone == "api" and is_setting)
