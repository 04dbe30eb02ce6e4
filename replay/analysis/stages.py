"""What the analysis remembers about each call, and the prompts behind it."""

from collections import OrderedDict
from functools import lru_cache

from replay.diagnosis.results import CallReport
from replay.model.blocks import Block
from replay.model.call import Call
from replay.model.prompt import KeylessBuilder, Prompt, PromptBuilder
from replay.model.rules import Rulebook
from replay.model.usage import Usage

_PROMPTS_KEPT = 256


class JudgedCall:
    __slots__ = (
        "breakpoints",
        "call",
        "common",
        "head_hash",
        "heirs",
        "held_from",
        "history_hash",
        "host",
        "intact",
        "masked_with",
        "model",
        "order",
        "parent",
        "prompts",
        "reply",
        "report",
        "rules",
        "successor",
        "usage",
    )

    def __init__(self, call: Call, turn: int, order: int, rulebook: Rulebook, prompts: "Prompts") -> None:
        self.call = call
        self.order = order
        self.prompts = prompts
        self.reply = call.read_reply()
        self.usage: Usage | None = self.reply.usage if self.reply.usage and self.reply.usage.read is not None else None
        """Set only where it tells what was read."""
        self.model = call.dialect.model(call.request.outline(), call.envelope.url)
        self.host = host_of(call.envelope.url)
        self.rules = rulebook.lookup(
            self.reply.model or self.model or call.dialect.usual_model, self.host, call.started
        )
        self.parent: JudgedCall | None = None
        self.held_from: JudgedCall | None = None
        """The call whose prompt and reply the server prepends to this one."""
        self.intact = False
        """Its prompt starts with the whole of its parent's."""
        self.common = 0
        """How many blocks it starts with that its parent does too."""
        self.heirs: list[JudgedCall] = []
        """Later calls with this one as their parent."""
        self.successor: JudgedCall | None = None
        """The latest call that added a turn to this one."""
        self.head_hash = self.history_hash = 0
        self.masked_with: frozenset[str] = frozenset()
        """The keys behind its placeholders."""
        self.breakpoints = False
        """Entries end only at markers."""
        self.report = CallReport(f"{call.session}:{turn}", call.session, turn)

    @property
    def prompt(self) -> Prompt:
        return self.prompts.of(self)

    @property
    def keyless_prompt(self) -> Prompt:
        return self.prompts.keyless.of(self) if self.masked_with else self.prompt

    @property
    def keyless_reply(self) -> list[Block]:
        if not self.masked_with or not self.call.reply:
            return self.reply.blocks
        return self.call.read_reply(keyless=True).blocks

    @property
    def names_cached_content(self) -> bool:
        """Its prefix is an explicit cache on Gemini's server, of a size that the request does not show."""
        return "cachedContent" in self.call.request.outline()

    @property
    def failure(self) -> str:
        """Why there is no successful reply, or nothing."""
        outcome = self.call.outcome
        if outcome.status is not None and outcome.status >= 300:
            return f"HTTP {outcome.status}" + (f": {self.reply.error}" if self.reply.error else "")
        # A stream that broke after it reported usage was still served from the cache, and billed.
        return "" if self.reply.usage else outcome.error or self.reply.error


class Prompts:
    """Keeps the recently used prompts, and rebuilds any other from its pieces."""

    def __init__(self, *, keyless: bool = False) -> None:
        self._builder = KeylessBuilder() if keyless else PromptBuilder()
        self._kept: OrderedDict[JudgedCall, Prompt] = OrderedDict()
        self.keyless: Prompts = self if keyless else Prompts(keyless=True)

    def of(self, node: JudgedCall) -> Prompt:
        if (prompt := self._kept.get(node)) is not None:
            self._kept.move_to_end(node)
            return prompt
        chain = [node]
        while (earlier := chain[-1].held_from) and earlier not in self._kept:
            chain.append(earlier)
        for link in reversed(chain):
            held = (self.of(link.held_from), self._reply(link.held_from)) if link.held_from else None
            prompt = self._kept[link] = self._builder.build(link.call.dialect, link.call.request, held)
            if len(self._kept) > _PROMPTS_KEPT:
                self._kept.popitem(last=False)
        return self._kept[node]

    def forget(self, node: JudgedCall) -> None:
        self._kept.pop(node, None)
        self.keyless._kept.pop(node, None)

    def _reply(self, node: JudgedCall) -> list[Block]:
        return node.keyless_reply if self.keyless is self else node.reply.blocks


@lru_cache(maxsize=1024)
def host_of(url: str) -> str:
    return url.partition("://")[2].partition("/")[0].partition("?")[0].rpartition("@")[2].lower()
