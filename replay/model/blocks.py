"""Blocks: the units of a prompt, with everything that the provider does not hash taken out."""

from collections import deque
from collections.abc import Callable
from typing import Literal

from msgspec import Struct
from xxhash import xxh3_64_intdigest

from replay.model.jsontext import Json, JsonObject, as_dict, as_text, dumps, loads, members
from replay.model.location import JsonPath
from replay.model.placeholders import masked_with, true_size

Kind = Literal["tool", "text", "call", "result", "thinking", "media", "compaction", "other"]

DEFAULT_TTL = -1  # A marker that leaves its lifetime to the provider.
TTL_SECONDS = {"5m": 300, "30m": 1800, "1h": 3600, "12h": 43200}
MEDIA_SIZE = 4000  # An image costs about as many tokens as this much text, whatever its bytes.
STOCK_SIZE = 200  # A sentence or two, which any two conversations may have in common.

INSTRUCTING_ROLES = ("system", "developer")
MARKER_KEYS = ANTHROPIC_MARKER, OPENAI_MARKER = "cache_control", "prompt_cache_breakpoint"
"""The markers that are a field of a block. Gateways pass them on, so they count in every format."""
# Values that reach the model as JSON text, so that their key order counts.
_VERBATIM = frozenset(
    {
        *("args", "arguments", "input", "input_examples", "json", "response"),
        *("input_schema", "inputSchema", "output_schema", "responseJsonSchema", "schema"),
        *("parameters", "parameters_json_schema", "parametersJsonSchema"),
    }
)
_MEDIA_HINTS = (b'"base64"', b";base64,", b'"bytes":', b'"inlineData"', b'"inline_data"')
_CACHED_BYTES, _CACHED_INSTRUCTION_BYTES = 48 * 2**20, 4 * 2**20
_PART_BYTES = 1024  # About what the objects of a short message take.


class Block(Struct, gc=False):
    key: int
    """Equal for blocks that render alike."""
    ident: int
    """Equal for two versions of one thing, such as a tool and its edit. Otherwise the key."""
    role: str
    kind: Kind
    path: JsonPath
    """Its place inside its message or tool, such as `("content", 1)`."""
    value: Json
    size: int
    """A stand-in for its tokens: its length in bytes, with media weighed apart."""
    ttl: int = 0
    """Seconds that its cache marker asks for, DEFAULT_TTL, or 0 with no marker."""
    name: str = ""
    text_path: JsonPath = ()
    """Where the text sits inside a text block."""
    wrapped_text: bool = False
    """A result's text was sent as a list of one block, and `value` has the bare string."""


class Part(Struct, gc=False):
    """The blocks of one message, tool or system entry."""

    blocks: list[Block]
    markers: list[tuple[int, int]]
    """For each marker, how many of these blocks it covers, and its lifetime."""
    masked_with: frozenset[str] = frozenset()

    @classmethod
    def of(cls, blocks: list[Block]) -> "Part":
        part = cls([], [])
        for made in blocks:
            if made.size:  # Converse's cache points are markers with no content.
                part.blocks.append(made)
            if made.ttl:
                part.markers.append((len(part.blocks), made.ttl))
        return part

    @property
    def keys(self) -> list[int]:
        return [made.key for made in self.blocks]


ItemReader = Callable[[Json], list[Block]]


class PartCache(dict[bytes, Part]):
    """Parses each distinct piece once, and starts afresh when it is full.

    Instructions have less room, as a clock makes new ones for every call, and they would crowd out the messages.
    """

    __slots__ = ("_instructions", "_instructions_size", "_read", "_size")

    def __init__(self, read: ItemReader) -> None:
        self._read = read
        self._size = self._instructions_size = 0
        self._instructions: deque[bytes] = deque()

    def __missing__(self, piece: bytes) -> Part:
        try:
            blocks = self._read(loads(piece))
        except (ValueError, RecursionError):
            blocks = [block("", "other", (), piece.decode(errors="replace"))]
        part = Part.of(blocks)
        part.masked_with = masked_with(piece)
        if blocks and blocks[0].role in INSTRUCTING_ROLES:
            self._make_room_for_instructions(piece)
        else:
            if self._size > _CACHED_BYTES:
                self._start_afresh()
            self._size += len(piece) + _PART_BYTES
        self[piece] = part
        return part

    def _start_afresh(self) -> None:
        self.clear()
        self._instructions.clear()
        self._size = self._instructions_size = 0

    def _make_room_for_instructions(self, piece: bytes) -> None:
        while self._instructions_size > _CACHED_INSTRUCTION_BYTES:
            del self[oldest := self._instructions.popleft()]
            self._instructions_size -= len(oldest) + _PART_BYTES
        self._instructions.append(piece)
        self._instructions_size += len(piece) + _PART_BYTES


def block(
    role: str, kind: Kind, path: JsonPath, value: Json, *, ttl: int = 0, name: str = "", ident: str = ""
) -> Block:
    encoded = dumps((role, value))
    key = xxh3_64_intdigest(encoded)
    identity = xxh3_64_intdigest(dumps((kind, ident))) if ident else key
    return Block(key, identity, role, kind, path, value, _size(kind, value, encoded), ttl, name)


def text_block(role: str, path: JsonPath, text: Json, *, text_path: JsonPath = (), ttl: int = 0) -> Block:
    encoded = dumps((role, text))
    key = xxh3_64_intdigest(encoded)
    return Block(key, key, role, "text", path, text, true_size(encoded), ttl, "", text_path)


def tool_block(path: JsonPath, tool: Json, name: str) -> Block:
    return block("", "tool", path, canonical(tool), ttl=marker_ttl(tool), name=name, ident=name)


def canonical(node: Json, ignore: frozenset[str] = frozenset()) -> Json:
    """An envelope with sorted keys, and without markers, nulls or the keys in `ignore`."""
    if type(node) is not dict:
        return [canonical(item) for item in node] if type(node) is list else node
    fields = {}
    for key in sorted(node):
        if (value := node[key]) is not None and key not in ignore and key not in MARKER_KEYS:
            fields[key] = value if type(value) is str or key in _VERBATIM else canonical(value)
    return fields


def result_block(role: str, path: JsonPath, value: JsonObject, key: str, *, ttl: int, ident: str) -> Block:
    """A tool's result. One text block under `key` equals the bare string."""
    content = value.get(key)
    wrapped = type(content) is list and len(content) == 1 and as_dict(content[0]).keys() == {"text", "type"}
    made = block(role, "result", path, value | {key: value[key][0]["text"]} if wrapped else value, ttl=ttl, ident=ident)
    made.wrapped_text = wrapped
    return made


def is_ciphertext(field: str) -> bool:
    """Whether a field of this name holds a signature, which differs whenever the provider makes it anew."""
    return field.lower().endswith(("signature", "encrypted_content"))


def marker_ttl(node: Json) -> int:
    """The lifetime asked for by a marker on this node or on its content, or 0."""
    if type(node) is not dict:
        return 0
    for key in MARKER_KEYS:
        if key in node and type(marker := node[key]) is dict:
            return ttl_of(marker)
    content = node.get("content") or node.get("output")
    return max(filter(None, map(marker_ttl, content)), default=0) if type(content) is list else 0


def ttl_of(marker: JsonObject) -> int:
    return TTL_SECONDS.get(as_text(marker.get("ttl")), DEFAULT_TTL)


def _size(kind: Kind, value: Json, encoded: bytes) -> int:
    if kind == "media":
        return min(len(encoded), MEDIA_SIZE) if b'"text"' not in encoded else len(encoded)
    if kind == "thinking":
        return true_size(encoded) // 2 + 1  # Signatures and ciphertext are longer than what they stand for.
    if len(encoded) > MEDIA_SIZE and kind == "result" and any(hint in encoded for hint in _MEDIA_HINTS):
        return _size_without_base64(value)
    return true_size(encoded)


def _size_without_base64(node: Json) -> int:
    if type(node) is str:
        return len(node) if " " in node[:MEDIA_SIZE] else min(len(node), MEDIA_SIZE)
    return 8 + sum(map(_size_without_base64, members(node)))
