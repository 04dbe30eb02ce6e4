"""What a wire format tells the rest of the program. A subclass in `replay.providers` is found by itself."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import ClassVar
from urllib.parse import unquote

from msgspec import Struct

from replay.model.blocks import Block, ItemReader, ttl_of
from replay.model.body import Body
from replay.model.charge import Charge
from replay.model.jsontext import Json, JsonObject, as_dict, as_text, dig
from replay.model.rules import Rules
from replay.model.settings import CacheOptions, Section, Setting
from replay.model.usage import Usage

NO_ARGUMENTS: JsonObject = {"type": "object", "properties": {}}


class Reply(Struct, gc=False):
    """What a reply says, in terms that fit any format."""

    blocks: list[Block] = []
    usage: Usage | None = None
    """For the prompt as it arrived."""
    charge: Charge = Charge()
    summed: bool = False
    """`usage` adds up several passes, so it overstates the prompt."""
    cached_tokens_left: int | None = None
    """What the server's last pass left in the cache for the next turn, where it made several and the reply tells."""
    id: str = ""
    model: str = ""
    error: str = ""
    upstream: str = ""
    """The provider to which a gateway passed the call."""
    service_tier: str = ""
    """The one that served the call: "standard", "batch", "flex", "priority", "fast" and so on. Empty if unstated."""
    short_retention: bool | None = None
    miss_reason: str = ""
    """The provider's own diagnosis."""
    server_edit: str = ""
    """The kinds of edit that the server itself made to the context."""
    dropped_thinking: bool = False
    keeps_thinking: bool | None = None
    self_hosted: bool = False


class HeldHistory(Struct, frozen=True):
    """A history that the server holds, and that a request names instead of sending it."""

    path: str
    id: str
    grows: bool = False
    """The id is a conversation's, and stands for its latest call. Otherwise it is one reply's."""


class MarkerSyntax(Struct, frozen=True):
    """How a cache marker is written: `{name: value}`, with a `ttl` in the value if it asks for a lifetime."""

    name: str
    value: JsonObject
    is_item: bool = False
    """It is a list item of its own after the block, not a field of the block."""
    accepts: Callable[[Block, str], bool] = lambda block, model: True


class Vocabulary(Struct, frozen=True, kw_only=True):
    """The field names that a capture of hashes leaves readable, separated by spaces.

    Those of the layout, the usage and the marker need no mention, nor the common ones in `masking/vocabulary.py`.
    """

    choices: str = ""
    """Fields, some with the field that holds them, whose value is a word of the API's own."""
    ids: str = ""
    opaque: str = ""
    """Fields that hold ciphertext, which the provider wants back unchanged."""
    figures: str = ""
    """Fields that hold only the provider's figures."""
    content: str = ""
    """Fields in whose object the application chooses the names and the numbers too."""
    others: str = ""


class Dialect:
    """Enough to record and diagnose a format. It needs `name`, `endpoint`, `layout` and `read_reply`."""

    name: ClassVar[str]
    endpoint: ClassVar[str]
    """A pattern for the end of the URL's path."""
    telling_urls: ClassVar[tuple[str, ...]] = ()
    telling_keys: ClassVar[tuple[str, ...]] = ("model",)
    """Other services use the same paths, so a call's URL must hold a telling URL, or its body a telling key."""
    rank: ClassVar[int] = 0
    """Formats are tried from the lowest rank up, so one whose `fits` is loose has a high one."""

    layout: ClassVar[tuple[tuple[str, Section, ItemReader], ...]]
    """Where the prompt's items are in the body, in render order, and how to read one. The messages come last."""
    wrapper: ClassVar[str] = ""
    """A field in which some clients wrap the whole request."""
    model_fields: ClassVar[tuple[str, ...]] = ("model",)
    settings: ClassVar[tuple[Setting, ...]] = ()
    marker: ClassVar[MarkerSyntax | None] = None
    vocabulary: ClassVar[Vocabulary] = Vocabulary()
    usual_model: ClassVar[str] = ""
    """Whose rules apply where only a URL, which the log lacks, would name the model."""
    previous_reply_field: ClassVar[str] = ""
    """The dotted path at which a request names an earlier reply, instead of sending the history up to it."""
    inherits_head: ClassVar[bool] = False
    """Whether a request that names an earlier reply also takes over its tools and system prompt."""

    usage_fields: ClassVar[tuple[str, ...]] = ("usage",)
    """The fields of a reply that hold its token counts."""
    cache_report_fields: ClassVar[tuple[str, ...]] = ()
    """Its other fields that say how the request fared in the cache."""
    reports_writes: ClassVar[bool] = False
    """The format's own provider always counts writes, so a reply with no such count is from an imitating server."""
    last_events: ClassVar[tuple[str, ...]] = ()
    """The names of the events that end a stream."""
    ends_with_done: ClassVar[bool] = False
    """Whether its streams close with `data: [DONE]`."""

    usage_hint: ClassVar[str] = "Log each reply with its request."
    marker_advice: ClassVar[str] = "add cache_control to"
    request_marker: ClassVar[str] = ""
    """How to write a marker on the request itself, in a format that has one."""
    thinking_advice: ClassVar[str] = (
        "use a model that keeps reasoning across turns, and add no text to a turn of tool results"
    )

    def fits(self, request: JsonObject, reply: JsonObject) -> bool:
        """Whether a call with no telling URL is in this format."""
        return False

    def read_reply(self, reply: JsonObject) -> Reply:
        raise NotImplementedError

    def converted(self, reply: JsonObject, logged_as: str) -> JsonObject:
        """In this format, a reply that a gateway logged in the dialect of that name."""
        return reply

    def assemble(self, events: list[JsonObject]) -> JsonObject | None:
        """The body that a stream's events add up to, or None if they are another format's."""
        return None

    def root(self, request: JsonObject) -> str:
        """The path, with its final dot, of the object that holds the prompt."""
        return f"{self.wrapper}." if self.wrapper and self.wrapper in request else ""

    def model(self, request: JsonObject, url: str) -> str:
        for field in self.model_fields:
            if name := as_text(request.get(field)):
                return name
        return model_in_url(url)

    def held_history(self, request: JsonObject) -> HeldHistory | None:
        field = self.previous_reply_field
        return HeldHistory(field, previous) if field and (previous := as_text(dig(request, field))) else None

    def automatic_marker(self, request: JsonObject) -> int:
        """The lifetime of a marker that the provider puts on the last block, or 0."""
        marker = request.get(self.marker.name) if self.marker else None
        return ttl_of(marker) if type(marker) is dict else 0

    def cache_options(self, request: Body) -> CacheOptions:
        return CacheOptions()

    def lifetimes(self, rules: Rules) -> tuple[str, ...]:
        """Those that a request in this format can choose from, the default first."""
        return () if rules.implicit_breakpoints else rules.lifetimes

    def unhashed_lead(self, first_system_block: Block) -> bool:
        """Whether the provider removes this block before it hashes the prompt."""
        return False


class WritableDialect(Dialect):
    """A format that can also be written, which `whatif --fix`, `resend` and the streams of `run --replies` need."""

    default_path: ClassVar[str]
    """Where a call goes whose URL was not logged. It may hold `{model}`."""
    unstreamed_paths: ClassVar[tuple[tuple[str, str], ...]] = ()
    """Each end of a path that asks for a stream, with the one that does not."""
    text_type: ClassVar[str] = "text"
    """The `type` of a text block in a message."""
    lists_system: ClassVar[bool] = False
    """Whether a system prompt may be several items."""
    system_is_object: ClassVar[bool] = False
    """Whether a system prompt of one item is never put in a list."""
    signs_thinking: ClassVar[bool] = False
    """Whether reasoning is valid only behind the very prefix that it was written for."""
    thinking_budgets: ClassVar[tuple[str, ...]] = ()
    """The fields above which the output limit has to stay."""
    indivisible_fields: ClassVar[tuple[str, ...]] = ()
    """Objects whose settings are only valid together."""
    transport_fields: ClassVar[tuple[str, ...]] = ("stream", "stream_options", "background", "n", "diagnostics")
    """The fields that only say how to deliver the reply. A resend leaves them out."""
    stored_cache_field: ClassVar[str] = ""
    """Names a prefix that was stored on the server beforehand."""

    def events(self, reply: JsonObject) -> Iterator[JsonObject]:
        """The reverse of `assemble`: a stream that adds up to this body."""
        yield reply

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

    def single_tools(self, entry: Json) -> list[Json]:
        """An entry of the list of tools, as entries of one tool each."""
        return [entry]

    def grouped_tools(self, tools: list[Json]) -> list[Json]:
        """The reverse of `single_tools`, for a whole list."""
        return tools

    def required_headers(self, path: str) -> dict[str, str]:
        return {}

    def key_header(self, path: str, recorded: dict[str, str]) -> str:
        """Where the server at this path expects an API key, going by the recorded request's headers."""
        return "authorization"


def error_text(reply: JsonObject) -> str:
    if not (error := reply.get("error")):
        return ""
    return as_text(error) or as_text(as_dict(error).get("message")) or "error"


def append_text(holder: JsonObject, key: str, more: Json) -> None:
    if type(more) is str:
        holder[key] = as_text(holder.get(key)) + more


@lru_cache(maxsize=256)
def model_in_url(url: str) -> str:
    """Bedrock, Vertex and Gemini name the model in the path."""
    found = re.search(r"/model/(.+)/(?:invoke|converse)|/models/([^/:?]+):", url)
    return unquote(found[1] or found[2]) if found else ""
