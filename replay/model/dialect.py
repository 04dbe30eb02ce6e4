"""What a wire format must tell the rest of the program."""

import re
from collections.abc import Iterator
from typing import ClassVar
from urllib.parse import unquote

from msgspec import Struct

from replay.model.blocks import ANTHROPIC_MARKER, Block, ItemReader, ttl_of
from replay.model.body import Body
from replay.model.jsontext import Json, JsonObject, as_dict, as_text
from replay.model.rules import Rules
from replay.model.settings import CacheOptions, Section, Setting
from replay.model.usage import Usage

NO_ARGUMENTS: JsonObject = {"type": "object", "properties": {}}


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
    short_retention: bool | None = None
    miss_reason: str = ""
    """The provider's own diagnosis."""
    server_edit: str = ""
    dropped_thinking: bool = False
    keeps_thinking: bool | None = None
    self_hosted: bool = False


class HeldHistory(Struct, frozen=True):
    """A history that the server holds, and that a request names instead of sending it."""

    path: str
    id: str
    grows: bool = False
    """The id is a conversation's, and stands for its latest call. Otherwise it is one reply's."""


class Dialect:
    name: ClassVar[str]
    endpoint: ClassVar[str]
    """A pattern for the end of the URL's path."""
    default_path: ClassVar[str]
    layout: ClassVar[tuple[tuple[str, Section, ItemReader], ...]]
    """Where the prompt's items are in the body, in render order, and how to read one."""
    settings: ClassVar[tuple[Setting, ...]] = ()
    usual_model: ClassVar[str] = ""
    """Whose rules apply where only a URL, which the log lacks, would name the model."""
    usage_hint: ClassVar[str] = "Log each reply with its request."
    marker_name: ClassVar[str] = ANTHROPIC_MARKER
    marker_advice: ClassVar[str] = "add {name} to"
    request_marker: ClassVar[str] = ""
    """How to write a marker on the request itself, in a format that has one."""
    thinking_advice: ClassVar[str] = (
        "use a model that keeps reasoning across turns, and add no text to a turn of tool results"
    )
    takes_markers: ClassVar[bool] = False
    reports_writes: ClassVar[bool] = False
    """Its own provider always counts writes, so a reply with no such count comes from a server that imitates it."""
    text_type: ClassVar[str] = "text"
    """The `type` of a text block in a message."""
    signs_thinking: ClassVar[bool] = False
    """Whether reasoning is valid only behind the very prefix that it was written for."""
    lists_system: ClassVar[bool] = False
    """Whether a system prompt may be several items."""
    ends_with_done: ClassVar[bool] = False
    """Whether its streams close with `data: [DONE]`."""
    inherits_head: ClassVar[bool] = False
    """Whether a request that names an earlier reply also takes over its tools and system prompt."""

    def fits(self, request: JsonObject, reply: JsonObject) -> bool:
        """Whether a call with no telling URL is in this format."""
        raise NotImplementedError

    def read_reply(self, reply: JsonObject) -> Reply:
        raise NotImplementedError

    def converted(self, reply: JsonObject, logged_as: str) -> JsonObject:
        """In this format, a reply that a gateway logged in the dialect of that name."""
        return reply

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

    def held_history(self, request: JsonObject) -> HeldHistory | None:
        return None

    def automatic_marker(self, request: JsonObject) -> int:
        """The lifetime of a marker that the provider puts on the last block, or 0."""
        marker = request.get(self.marker_name) if self.takes_markers else None
        return ttl_of(marker) if type(marker) is dict else 0

    def cache_options(self, request: Body) -> CacheOptions:
        return CacheOptions()

    def lifetimes(self, rules: Rules) -> tuple[str, ...]:
        """Those that a request in this format can choose from, the default first."""
        return () if rules.implicit_breakpoints else rules.lifetimes

    def unhashed_lead(self, first_system_block: Block) -> bool:
        """Whether the provider removes this block before it hashes the prompt."""
        return False

    # What-if and resend write requests with the rest.

    def reply_items(self, reply: JsonObject) -> list[Json]:
        """A reply as the items that a client sends back."""
        raise NotImplementedError

    def output_limit(self, request: JsonObject, model: str, least: int) -> dict[str, int | None]:
        """The fields that ask for the shortest reply of `least` tokens or more, its length first. None removes one."""
        raise NotImplementedError

    def text_item(self, text: str, section: Section) -> JsonObject:
        """What a bare string in this section is short for."""
        return {"role": "user", "content": text} if section == "messages" else {"type": "text", "text": text}

    def system_item(self, text: str) -> Json:
        return text

    def with_tool(self, tools: list[Json], named: JsonObject, path: str) -> list[Json]:
        """The list at `path`, headed by a function that has this name and description, and no arguments."""
        return [{"type": "function", **named, "parameters": NO_ARGUMENTS}, *tools]

    def key_header(self, path: str) -> str:
        """Where the server at this path expects an API key."""
        return "api-key" if "/deployments/" in path else "authorization"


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
