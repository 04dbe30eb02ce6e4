"""What the analysis remembers about each call, and the prompts behind it."""

from collections import OrderedDict
from functools import lru_cache

from replay.analysis.results import CallReport
from replay.dialects.base import Reply
from replay.dialects.prompt import Prompt, PromptBuilder
from replay.dialects.rules import Rulebook
from replay.dialects.usage import Usage
from replay.store.call import Call

_PROMPTS_KEPT = 256


class Node:
    __slots__ = (
        *(
            "breakpoints",
            "call",
            "common",
            "heirs",
            "held_from",
            "host",
            "intact",
            "model",
            "order",
            "parent",
            "prompts",
        ),
        *("reply", "report", "rules", "usage"),
    )

    def __init__(self, call: Call, turn: int, order: int, rulebook: Rulebook, prompts: "Prompts") -> None:
        self.call = call
        self.order = order
        self.prompts = prompts
        self.reply = call.dialect.read_reply(call.reply.outline()) if call.reply else Reply()
        self.usage: Usage | None = self.reply.usage if self.reply.usage and self.reply.usage.read is not None else None
        """Set only where it tells what was read."""
        self.model = call.dialect.model(call.request.outline(), call.envelope.url)
        self.host = host_of(call.envelope.url)
        self.rules = rulebook.lookup(
            self.reply.model or self.model or call.dialect.usual_model, self.host, call.started
        )
        self.parent: Node | None = None
        self.held_from: Node | None = None
        """The call whose prompt and reply the server prepends to this one."""
        self.intact = False
        """Its prompt starts with the whole of its parent's."""
        self.common = 0
        """How many blocks it starts with that its parent does too."""
        self.heirs: list[Node] = []
        """Later calls with this one as their parent."""
        self.breakpoints = False
        """Entries end only at markers."""
        self.report = CallReport(f"{call.session}:{turn}", call.session, turn)

    @property
    def prompt(self) -> Prompt:
        return self.prompts.of(self)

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

    def __init__(self) -> None:
        self._builder = PromptBuilder()
        self._kept: OrderedDict[Node, Prompt] = OrderedDict()

    def of(self, node: Node) -> Prompt:
        if (prompt := self._kept.get(node)) is not None:
            self._kept.move_to_end(node)
            return prompt
        chain = [node]
        while (earlier := chain[-1].held_from) and earlier not in self._kept:
            chain.append(earlier)
        for link in reversed(chain):
            held = (self.of(link.held_from), link.held_from.reply.blocks) if link.held_from else None
            prompt = self._kept[link] = self._builder.build(link.call.dialect, link.call.request, held)
            if len(self._kept) > _PROMPTS_KEPT:
                self._kept.popitem(last=False)
        return self._kept[node]

    def forget(self, node: Node) -> None:
        self._kept.pop(node, None)


@lru_cache(maxsize=1024)
def host_of(url: str) -> str:
    return url.partition("://")[2].partition("/")[0].partition("?")[0].rpartition("@")[2].lower()
