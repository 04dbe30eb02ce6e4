"""What went wrong in LangChain's response cache, which sits in front of the provider's."""

from collections import OrderedDict
from collections.abc import Iterator
from typing import TypeVar

from msgspec import Struct

from replay.analysis.diffing.leaves import leaves
from replay.analysis.diffing.texts import overlap
from replay.analysis.diffing.volatile import steady
from replay.analysis.stages import JudgedCall
from replay.diagnosis.results import Cause
from replay.model.blocks import Block
from replay.model.call import Call, Lookup
from replay.model.jsontext import as_list, as_text, dig, dumps
from replay.model.prompt import Prompt, PromptBuilder
from replay.wording import listed

WARNING_CODES = frozenset({"response-cache-tenant", "response-cache-tools", "response-cache-personal-data"})

_REMEMBERED = 10_000
_NEARLY_EQUAL = 0.9
_KIND_NAMES = {"email": "an e-mail address", "phone": "a phone number", "card": "a card number"}
_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


class _Entry(Struct):
    tenants: set[str]
    tools: set[str]


class LookupAudit:
    def __init__(self) -> None:
        self._builder = PromptBuilder()
        self._entries: OrderedDict[str, _Entry] = OrderedDict()
        self._by_meaning: OrderedDict[int, Call] = OrderedDict()
        self._tools_sent: OrderedDict[int, list[int]] = OrderedDict()
        self._meanings: OrderedDict[int, int] = OrderedDict()

    def causes(self, call: Call, facts: Lookup, answer: JudgedCall | None) -> list[Cause]:
        """For a look-up, and the call to the provider that followed its miss."""
        key = self._builder.build(call.dialect, call.request)
        found = [*self._shared_entry(call, facts), *self._near_miss(call, facts, key)]
        if answer:
            tools, name = answer.keyless_prompt.keys[: answer.prompt.tools_end], hash(tuple(key.keys))
            if sorted(self._tools_sent.get(name, tools)) != sorted(tools):
                found.append(_tools_cause("calls that sent different tools have one key in the response cache"))
            _remember(self._tools_sent, name, tools)
        if facts.personal:
            kinds = listed([_KIND_NAMES.get(kind, "personal data") for kind in facts.personal])
            summary = f"the response cache's key holds {kinds}, so any redaction runs after the cache"
            fix = "redact messages before they reach the model object, so that the cache never stores them"
            found.append(Cause("response-cache-personal-data", "", summary, fix))
        for cause in found:
            cause.role = "advice"
        return found

    def _shared_entry(self, call: Call, facts: Lookup) -> Iterator[Cause]:
        tenant, entry = call.envelope.tenant, self._entries.get(facts.entry)
        if not facts.hit:
            entry = entry or _Entry(set(), set())
            entry.tenants.add(tenant)
            entry.tools.add(facts.tools)
            _remember(self._entries, facts.entry, entry)
            return
        if entry and tenant not in entry.tenants and any(entry.tenants):
            summary = "the response cache served this tenant an entry that another tenant wrote"
            yield Cause(
                "response-cache-tenant", "", summary, "give each tenant a cache of its own, or put it in the key"
            )
        if entry and facts.tools not in entry.tools:
            yield _tools_cause("the response cache served an entry that was written for other tools")

    def _near_miss(self, call: Call, facts: Lookup, key: Prompt) -> Iterator[Cause]:
        messages = (self._meaning(block) for block in key.blocks if block.kind != "text")
        meaning = hash((call.envelope.tenant, as_text(call.request.outline().get("model")), facts.tools, *messages))
        earlier = self._by_meaning.get(meaning)
        _remember(self._by_meaning, meaning, call)
        if facts.hit or earlier is None:
            return
        old = self._builder.build(earlier.dialect, earlier.request)
        for index, (before, after) in enumerate(zip(old.blocks, key.blocks, strict=False)):
            leaf = next(leaves(before.value, after.value), None) if before.key != after.key else None
            if leaf is None or (difference := leaf.differences()[0]).nature == "unseen":
                continue
            in_settings = after.kind == "text"
            if in_settings and overlap(*leaf.texts()) < _NEARLY_EQUAL * max(map(len, leaf.texts())) - 40:
                return
            path = key.path(index, leaf.path)
            yield Cause(
                "response-cache-miss",
                path,
                f"LangChain's response cache missed, although its key differs from an earlier one only in "
                f"{'a setting of the model' if in_settings else 'a detail of a message'}",
                "build the model with the same settings every time"
                if in_settings
                else f"leave {path} out of the messages, or keep it the same",
                difference.offset,
                excerpt=difference.excerpt,
                place="llm_string" if in_settings else "messages",
            )
            return

    def _meaning(self, block: Block) -> int:
        """A hash of what a message says, without its ids, its metadata, its spacing or a system prompt's clock."""
        if (known := self._meanings.get(block.key)) is None:
            content = dig(block.value, "content") if type(block.value) is dict else block.value
            text = content if type(content) is str else dumps(content).decode()
            calls = [(dig(call, "name"), dig(call, "args")) for call in as_list(dig(block.value, "tool_calls"))]
            known = hash((block.role, *(steady(text) if block.role == "system" else text).split(), dumps(calls)))
            _remember(self._meanings, block.key, known)
        return known


def _tools_cause(summary: str) -> Cause:
    fix = "bind tools with bind_tools, and keep all of llm_string in the cache's key"
    return Cause("response-cache-tools", "", summary, fix)


def _remember(memory: OrderedDict[_Key, _Value], key: _Key, value: _Value) -> None:
    memory[key] = value
    memory.move_to_end(key)
    if len(memory) > _REMEMBERED:
        memory.popitem(last=False)
