"""What a wire format must tell the rest of the program."""

import re
from collections.abc import Iterator
from typing import ClassVar, Literal
from urllib.parse import unquote

from msgspec import Struct

from replay.dialects.blocks import Block, ItemReader
from replay.dialects.jsontext import Json, JsonObject, as_dict, as_text
from replay.dialects.usage import Usage

Section = Literal["tools", "system", "messages"]


class Setting(Struct, frozen=True):
    """A request parameter, or with `header:` a header, that is part of the cache key."""

    path: str
    spoils: Section
    """The first section that a change makes unreadable."""
    documented: bool = True
    default: Json = None


class Reply(Struct, gc=False):
    blocks: list[Block] = []
    usage: Usage | None = None
    """For the prompt as it arrived."""
    billed: Usage | None = None
    """With the server's own further passes, where it made any."""
    summed: bool = False
    """`usage` adds up several passes, so it overstates the prompt."""
    id: str = ""
    model: str = ""
    error: str = ""
    upstream: str = ""
    service_tier: str = ""
    retention: str = ""
    miss_reason: str = ""
    """The provider's own diagnosis."""
    server_edit: str = ""
    dropped_thinking: bool = False
    keeps_thinking: bool | None = None
    self_hosted: bool = False


class Dialect:
    name: ClassVar[str]
    endpoint: ClassVar[str]
    """A pattern for the end of the URL's path."""
    default_path: ClassVar[str]
    layout: ClassVar[tuple[tuple[str, Section, ItemReader], ...]]
    """Where the prompt's items are in the body, in render order, and how to read one."""
    settings: ClassVar[tuple[Setting, ...]] = ()
    usage_hint: ClassVar[str] = "Log each reply with its request."
    marker_name: ClassVar[str] = "cache_control"
    ends_with_done: ClassVar[bool] = False
    """Whether its streams close with `data: [DONE]`."""
    inherits_head: ClassVar[bool] = False
    """Whether a request that names an earlier reply also takes over its tools and system prompt."""

    def fits(self, request: JsonObject, reply: JsonObject) -> bool:
        """Whether a call with no telling URL is in this format."""
        raise NotImplementedError

    def read_reply(self, reply: JsonObject) -> Reply:
        raise NotImplementedError

    def assemble(self, events: list[JsonObject]) -> JsonObject | None:
        """The body that a stream's events add up to, or None if they are another format's."""
        raise NotImplementedError

    def events(self, reply: JsonObject) -> Iterator[JsonObject]:
        """The reverse of `assemble`: a stream that adds up to this body."""
        raise NotImplementedError

    def root(self, request: JsonObject) -> str:
        """The path, with its final dot, of the object that holds the prompt."""
        return ""

    def model(self, request: JsonObject, url: str) -> str:
        return as_text(request.get("model")) or model_in_url(url)

    def held_history(self, request: JsonObject) -> tuple[str, str] | None:
        """The path and value of the field that names a history on the server."""
        return None

    def automatic_marker(self, request: JsonObject) -> int:
        """The lifetime of a marker that the provider puts on the last block, or 0."""
        return 0

    def unhashed_lead(self, first_system_block: Block) -> bool:
        """Whether the provider removes this block before it hashes the prompt."""
        return False


def error_text(reply: JsonObject) -> str:
    error = reply.get("error")
    return as_text(error) or as_text(as_dict(error).get("message")) or ("error" if error else "")


def append_text(holder: JsonObject, key: str, more: Json) -> None:
    if type(more) is str:
        holder[key] = as_text(holder.get(key)) + more


def model_in_url(url: str) -> str:
    """Bedrock, Vertex and Gemini name the model in the path."""
    found = re.search(r"/model/(.+)/(?:invoke|converse)|/models/([^/:?]+):", url)
    return unquote(found[1] or found[2]) if found else ""
