"""A look-up in LangChain's response cache, recorded as a call whose prompt is the cache's key."""

from collections.abc import Iterator

from replay.model.blocks import Block, block, canonical, text_block
from replay.model.dialect import Dialect, Reply
from replay.model.jsontext import Json, JsonObject, as_text, dig

URL = "langchain://local/langchain-response-cache"


def read_llm_string(text: Json) -> list[Block]:
    return [text_block("model", "", text)]


def read_message(message: Json) -> list[Block]:
    role = as_text(dig(message, "type"))
    return [block(role, "other", "", canonical(message), name="message")]


class ResponseCache(Dialect):
    name = "response-cache"
    endpoint = r"/langchain-response-cache"
    default_path = URL
    layout = (("llm_string", "system", read_llm_string), ("messages", "messages", read_message))

    def fits(self, request: JsonObject, reply: JsonObject) -> bool:
        return False

    def read_reply(self, reply: JsonObject) -> Reply:
        return Reply()

    def assemble(self, events: list[JsonObject]) -> JsonObject | None:
        return None

    def events(self, reply: JsonObject) -> Iterator[JsonObject]:
        yield from ()
