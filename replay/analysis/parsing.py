"""The first stage: reads a call's reply, model and options, and builds its prompt."""

from collections import deque
from collections.abc import Callable
from functools import lru_cache
from itertools import count

from msgspec.structs import asdict, replace

from replay.analysis.cache.entries import placed_anew
from replay.analysis.stages import JudgedCall, ParsedCall
from replay.model import placeholders
from replay.model.call import Call
from replay.model.prompt import KeylessBuilder, Prompt, PromptBuilder
from replay.model.rules import Rules

RulesLookup = Callable[[str, str, float | None], Rules]
"""By model, host and Unix time."""

_Key = int | tuple[int, JudgedCall]
_PROMPTS_KEPT = 256


class Prompts:
    """Keeps the latest prompts, and builds any other again from its request."""

    def __init__(self, *, keyless: bool = False) -> None:
        self._builder = KeylessBuilder() if keyless else PromptBuilder()
        # A plain dict, as it is asked many times for each call. A prompt holds its request, so the id stays taken.
        self._kept: dict[_Key, Prompt] = {}
        self._oldest_first: deque[_Key] = deque()
        self._kept_size = 0
        self.room = 0
        """More than the usual few are kept while their sizes add up to this, for whoever goes through them again."""
        self.keyless: Prompts = self if keyless else Prompts(keyless=True)

    def of(self, call: Call, held_from: JudgedCall | None) -> Prompt:
        key = id(call.request) if held_from is None else (id(call.request), held_from)
        if (prompt := self._kept.get(key)) is None:
            prompt = self._kept[key] = self._build(call, held_from)
            self._oldest_first.append(key)
            self._kept_size += prompt.offsets[-1]
            while len(self._kept) > _PROMPTS_KEPT and self._kept_size >= self.room:
                self._kept_size -= self._kept.pop(self._oldest_first.popleft()).offsets[-1]
        return prompt

    def _build(self, call: Call, held_from: JudgedCall | None) -> Prompt:
        if held_from is None:
            return self._builder.build(call.dialect, call.request)
        chain = [held_from]  # Not by recursion: a server can hold thousands of turns.
        while (earlier := chain[-1].held_from) and (id(chain[-1].call.request), earlier) not in self._kept:
            chain.append(earlier)
        for each in reversed(chain):
            before = self.of(each.call, each.held_from)
        reply = held_from.keyless_reply if self.keyless is self else held_from.reply.blocks
        return self._builder.build(call.dialect, call.request, (before, reply))


class Parser:
    def __init__(self, rules: RulesLookup) -> None:
        self.rules = rules
        self.prompts = Prompts()
        self.next_order = count(1).__next__

    def parse(self, call: Call, turn: int, held_from: JudgedCall | None) -> ParsedCall:
        return _parsed(call, turn, self.next_order(), held_from, self.prompts, self.rules)


def with_call(judged: JudgedCall, call: Call, held_from: JudgedCall | None) -> JudgedCall:
    """Another version of a call, such as a masked one, with the link and the judgement of the original."""
    if call.lacks_request:
        return replace(judged, call=call)
    parsed = _parsed(call, judged.turn, judged.order, held_from, judged.prompts, lambda *_: judged.rules)
    return placed_anew(replace(judged, **asdict(parsed)))


def _parsed(
    call: Call, turn: int, order: int, held_from: JudgedCall | None, prompts: Prompts, rules: RulesLookup
) -> ParsedCall:
    reply, host = call.read_reply(), host_of(call.envelope.url)
    prompt = prompts.of(call, held_from)
    model = call.dialect.model(prompt.frame.outline, call.envelope.url)
    masked_with = prompt.whole.masked_with | placeholders.masked_with(call.reply.frame if call.reply else b"")
    keyless = prompts.keyless.of(call, held_from) if masked_with else prompt
    return ParsedCall(
        call=call,
        turn=turn,
        order=order,
        reply=reply,
        usage=reply.usage if reply.usage and reply.usage.read is not None else None,
        model=model,
        host=host,
        rules=rules(reply.model or model or call.dialect.usual_model, host, call.started),
        options=prompt.frame.options or call.dialect.cache_options(call.request),
        held_from=held_from,
        prompts=prompts,
        head_hash=hash((model, *prompt.head())),
        history_hash=keyless.history_hash(len(prompt.keys)),
        masked_with=masked_with or placeholders.NOT_MASKED,
    )


@lru_cache(maxsize=1024)
def host_of(url: str) -> str:
    return url.partition("://")[2].partition("/")[0].partition("?")[0].rpartition("@")[2].lower()
