"""An example of a vendor with a wire format of its own. Copied into `replay/providers/`, it works as it is.

POST https://api.toy.example/v1/answer
    {"engine": "toy-1", "brief": "Be kind.", "turns": [{"who": "user", "says": "Hello?"}]}
    {"says": "Hello.", "meter": {"seen": 3000, "remembered": 2900}}
"""

from replay.model.blocks import Block, text_block
from replay.model.dialect import Dialect, Reply, Vocabulary
from replay.model.jsontext import Json, JsonObject, as_text, dig
from replay.model.rules import Rule
from replay.model.usage import Usage, first_count
from replay.model.vendor import BaseUrl, Vendor, under

TOY = Vendor(
    api_hosts=r"api\.toy\.example",
    public_hosts=under("toy.example"),
    base_urls=(BaseUrl("TOY_BASE_URL", default="https://api.toy.example"),),
    key_shape="toy-key-",
    key_header="x-toy-key",
    account_headers={"x-toy-team": "team"},
    rules=(Rule({"minimum_tokens": 256, "step_tokens": 64, "ttl_s": 60, "ttl_documented": True}, models=("toy-",)),),
)


def read_brief(text: Json) -> list[Block]:
    return [text_block("system", (), text)]


def read_turn(turn: Json) -> list[Block]:
    return [text_block(as_text(dig(turn, "who")), ("says",), dig(turn, "says"))]


class Toy(Dialect):
    name = "toy"
    endpoint = r"/v1/answer"
    telling_keys = model_fields = ("engine",)
    layout = (("brief", "system", read_brief), ("turns", "messages", read_turn))
    usage_fields = ("meter",)
    vocabulary = Vocabulary(choices="engine who", others="says")

    def read_reply(self, reply: JsonObject) -> Reply:
        seen, remembered = first_count(reply, "meter.seen"), first_count(reply, "meter.remembered")
        usage = Usage(input=seen, read=remembered, write=None) if seen else None
        return Reply(read_turn(reply | {"who": "assistant"}), usage)
