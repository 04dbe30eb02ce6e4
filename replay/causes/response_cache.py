"""What goes wrong in LangChain's response cache, which sits in front of the provider's and has records of its own."""

from collections.abc import Iterator
from functools import lru_cache

from cachetools import LRUCache
from msgspec.structs import replace

from replay.analysis.cause import CauseKind, DetectedCause, Facts, Page, Quoting, Words
from replay.analysis.diffing.leaves import leaves
from replay.analysis.diffing.texts import overlap
from replay.analysis.diffing.volatile import steady
from replay.analysis.stages import JudgedCall
from replay.model.blocks import canonical
from replay.model.jsontext import Json, as_list, as_text, dig, dumps, parse_or_none
from replay.model.location import JsonPath, Location
from replay.model.lookup import CacheLookup
from replay.wording import listed

_NOT_THE_PROVIDERS = "it is in LangChain's cache, not the provider's"

RESPONSE_CACHE_MISS = CauseKind(
    code="response-cache-miss",
    concerns_parent=False,
    obstacle=_NOT_THE_PROVIDERS,
    page=Page(
        title="LangChain's response cache missed on a key that was nearly an earlier one.",
        meaning="Its key is the whole of each message, metadata and ids included, and all the model's settings. A hit "
        "there saves the whole call. replay sees it through replay.watch_cache.",
        broken='model.invoke([HumanMessage(question, additional_kwargs={"trace": trace_id})])',
        repaired='model.invoke([HumanMessage(question)], config={"metadata": {"trace": trace_id}})',
    ),
)
RESPONSE_CACHE_TENANT = CauseKind(
    code="response-cache-tenant",
    check="leak",
    concerns_parent=False,
    obstacle=_NOT_THE_PROVIDERS,
    page=Page(
        title="LangChain's response cache served one tenant an entry that another wrote.",
        meaning="The key does not say who asked. With a semantic cache, or a prompt that stands for private data, one "
        "customer can be given another's answer.",
        broken="set_llm_cache(shared_cache)",
        repaired="model = ChatAnthropic(model=name, cache=caches[tenant])",
    ),
)
RESPONSE_CACHE_TOOLS = CauseKind(
    code="response-cache-tools",
    check="unsafe",
    concerns_parent=False,
    obstacle=_NOT_THE_PROVIDERS,
    page=Page(
        title="Calls with different tools share a key in LangChain's response cache.",
        meaning="The cached reply may call a tool that this agent lacks, or ignore one that it has. It happens when a "
        "cache leaves llm_string out of its key, or when tools are added below the cache.",
        broken="def lookup(self, prompt, llm_string):\n    return self.entries.get(prompt)",
        repaired="def lookup(self, prompt, llm_string):\n    return self.entries.get((prompt, llm_string))",
    ),
)
RESPONSE_CACHE_PERSONAL_DATA = CauseKind(
    code="response-cache-personal-data",
    check="unsafe",
    concerns_parent=False,
    obstacle=_NOT_THE_PROVIDERS,
    page=Page(
        title="A key in LangChain's response cache holds personal data.",
        meaning="The cache stores each prompt as it reaches the model object. Redaction in an HTTP hook or a gateway "
        "comes too late for it, so addresses and numbers stay in the cache's database.",
        broken="model = ChatOpenAI(cache=cache, http_client=redacting_client)",
        repaired="chain = redact | ChatOpenAI(cache=cache)",
    ),
)

_REMEMBERED = 10_000
# Two models whose settings agree this far, give or take a few characters, were meant to be one.
_NEARLY_EQUAL, _FEW_CHARACTERS = 0.9, 40
_PERSONAL = {"email": "an e-mail address", "phone": "a phone number", "card": "a card number"}


class NearMiss(Facts, frozen=True):
    kind = RESPONSE_CACHE_MISS
    detail: JsonPath | None
    """Where the messages differ. None if the model's settings do."""
    before: Json
    after: Json
    """The message, or the settings, in each key."""

    def words(self, quote: Quoting) -> Words:
        summary = "LangChain's response cache missed, although its key differs from an earlier one only in a "
        field = "llm_string" if self.detail is None else "messages"
        leaf = next(iter(leaves(quote.value(field, self.before), quote.value(field, self.after))), None)
        excerpt = leaf.differences()[0].excerpt if leaf else None
        if self.detail is None:
            return Words(summary + "setting of the model", "build the model with the same settings every time", excerpt)
        fix = f"leave {quote.path(self.detail)} out of the messages, or keep it the same"
        return Words(summary + "detail of a message", fix, excerpt)


class OtherTenantsEntry(Facts, frozen=True):
    kind = RESPONSE_CACHE_TENANT

    def words(self, quote: Quoting) -> Words:
        summary = "the response cache served this tenant an entry that another tenant wrote"
        return Words(summary, "give each tenant a cache of its own, or put it in the key")


class OtherTools(Facts, frozen=True):
    kind = RESPONSE_CACHE_TOOLS
    was_served: bool

    def words(self, quote: Quoting) -> Words:
        summary = "calls that sent different tools have one key in the response cache"
        if self.was_served:
            summary = "the response cache served an entry that was written for other tools"
        return Words(summary, "bind tools with bind_tools, and keep all of llm_string in the cache's key")


class PersonalData(Facts, frozen=True):
    kind = RESPONSE_CACHE_PERSONAL_DATA
    kinds: tuple[str, ...]

    def words(self, quote: Quoting) -> Words:
        kinds = listed([_PERSONAL.get(kind, "personal data") for kind in self.kinds])
        summary = f"the response cache's key holds {kinds}, so any redaction runs after the cache"
        return Words(summary, "redact messages before they reach the model object, so that the cache never stores them")


class LookupAudit:
    """Compares each look-up with the earlier ones."""

    def __init__(self) -> None:
        self._writers = LRUCache[str, set[tuple[str, str]]](_REMEMBERED)
        """By entry, the tenant and the tools of each look-up that wrote it."""
        self._by_meaning = LRUCache[int, CacheLookup](_REMEMBERED)
        self._tools_sent = LRUCache[int, list[int]](_REMEMBERED)
        self._meaning = lru_cache(_REMEMBERED)(_meaning)

    def causes(self, lookup: CacheLookup, answer: JudgedCall | None = None) -> list[DetectedCause]:
        """`answer` is the call to the provider that followed a miss."""
        found = [*map(DetectedCause, self._shared_entry(lookup))]
        if near_miss := self._near_miss(lookup):  # A hit would have saved the whole call.
            usage = answer.reply.usage if answer else None
            found.append(replace(near_miss, avoidable_tokens=usage.input if usage else 0))
        if answer:
            key = hash((as_text(lookup.request.get("llm_string")), *lookup.messages()))
            tools = sorted(answer.keyless_prompt.keys[: answer.prompt.tools_end])
            if self._tools_sent.get(key, tools) != tools:
                found.append(DetectedCause(OtherTools(was_served=False)))
            self._tools_sent[key] = tools
        if lookup.result.personal:
            found.append(DetectedCause(PersonalData(tuple(lookup.result.personal))))
        return [replace(cause, role="advice") for cause in found]

    def _shared_entry(self, lookup: CacheLookup) -> Iterator[Facts]:
        result, tenant = lookup.result, lookup.envelope.tenant
        if not result.hit:
            self._writers.setdefault(result.entry, set()).add((tenant, result.tools))
        elif writers := self._writers.get(result.entry):
            tenants, tools = zip(*writers, strict=True)
            if tenant not in tenants and any(tenants):
                yield OtherTenantsEntry()
            if result.tools not in tools:
                yield OtherTools(was_served=True)

    def _near_miss(self, lookup: CacheLookup) -> DetectedCause | None:
        meaning = hash(
            (lookup.envelope.tenant, lookup.model, lookup.result.tools, *map(self._meaning, lookup.messages()))
        )
        earlier, self._by_meaning[meaning] = self._by_meaning.get(meaning), lookup
        if lookup.result.hit or earlier is None:
            return None
        for path, before, after in lookup.differing_parts(earlier):
            leaf = next(iter(leaves(before, after, path)), None)
            if leaf is None or (difference := leaf.differences()[0]).hidden_by:
                continue
            in_settings = len(path) == 1
            if in_settings and overlap(*leaf.texts()) < _NEARLY_EQUAL * max(map(len, leaf.texts())) - _FEW_CHARACTERS:
                return None
            facts = NearMiss(None if in_settings else leaf.path, before, after)
            return DetectedCause(facts, Location(leaf.path, difference.offset), group=(str(path[0]),))
        return None


def _meaning(piece: bytes) -> int:
    """A hash of what a message says, without its ids, its metadata, its spacing or a system prompt's clock."""
    message = canonical(parse_or_none(piece))
    role, content = as_text(dig(message, "type")), dig(message, "content") if type(message) is dict else message
    text = content if type(content) is str else dumps(content).decode()
    calls = [(dig(call, "name"), dig(call, "args")) for call in as_list(dig(message, "tool_calls"))]
    return hash((role, *(steady(text) if role == "system" else text).split(), dumps(calls)))
