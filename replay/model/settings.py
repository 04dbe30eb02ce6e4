"""What a request says about caching outside its prompt."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from replay.model.jsontext import Json
from replay.model.location import JsonPath, dotted
from replay.model.rules import Rules

Section = Literal["tools", "system", "messages"]


class Setting(Struct, frozen=True):
    """A parameter or a header that is part of the cache key."""

    name: str
    """A header's name, or a parameter's dotted path."""
    spoils: Section
    """The first section that a change makes unreadable."""
    documented: bool = True
    default: Json = None
    models_default: Callable[[Rules], Json] | None = None
    """For a default that depends on the model."""
    is_header: bool = False
    is_unordered: bool = False
    """It is a list whose order does not count."""
    switch: str = ""
    """The setting that turns this one on and off. When that changes, this one is not blamed as well."""

    @property
    def path(self) -> JsonPath:
        return ("headers", self.name) if self.is_header else dotted(self.name)


class CacheOptions(Struct, frozen=True, kw_only=True, gc=False):
    """What a request asks of the cache, in terms that fit any provider."""

    lifetime_s: int | None = None
    explicit_only: bool = False
    """The provider is to add no marker of its own."""
    short_retention: bool = False
    names_stored_cache: bool = False
    """Its prefix is a cache that was made on the server beforehand, of a size that the request does not show."""
    names_stored_prompt: bool = False
    has_routing_key: bool = False
    truncates: bool = False
    """The server may drop the oldest messages."""
    keeps_thinking: bool = False
