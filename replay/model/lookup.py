"""A look-up in LangChain's response cache. It is stored among the calls, but no provider sees it."""

from collections.abc import Iterator

from replay.model.blocks import canonical
from replay.model.call import Logged, Lookup
from replay.model.jsontext import Json, as_text, parse_or_none
from replay.model.location import JsonPath

LOOKUP_URL = "langchain://local/langchain-response-cache"


class CacheLookup(Logged, frozen=True, kw_only=True, gc=False):
    """Its `request` is the cache's key: the model's settings as `llm_string`, and the `messages`."""

    result: Lookup

    @property
    def model(self) -> str:
        return as_text(self.request.outline().get("model"))

    def messages(self) -> list[bytes]:
        return self.request.pieces("messages", self.request.outline().get("messages"))

    def differing_parts(self, earlier: "CacheLookup") -> Iterator[tuple[JsonPath, Json, Json]]:
        """Where two keys may differ, with the earlier value and this one."""
        yield ("llm_string",), earlier.request.get("llm_string"), self.request.get("llm_string")
        for index, (before, after) in enumerate(zip(earlier.messages(), self.messages(), strict=False)):
            if before != after:
                yield ("messages", index), canonical(parse_or_none(before)), canonical(parse_or_none(after))
