"""Tells a program, as it sends a request, that a lane's prefix has changed. It is told no content."""

from collections import OrderedDict
from collections.abc import Callable
from inspect import iscoroutinefunction
from typing import Literal

import msgspec
from msgspec import Raw, Struct
from xxhash import xxh3_64_intdigest

from replay.errors import ReplayError
from replay.masking.masker import Masker
from replay.model.blocks import ItemReader, Part, PartCache
from replay.model.body import HOLE, Body, Items
from replay.model.jsontext import dumps
from replay.model.prompt import Prompt, PromptBuilder
from replay.providers.registry import dialect_of
from replay.record.naming import Names
from replay.record.recorder import log

_AGENTS_REMEMBERED = 1024
_LANES_REMEMBERED = 8
_PARTS_REMEMBERED = 20_000
_NEWEST_BLOCKS = 3

_members = msgspec.json.Decoder(dict[str, Raw]).decode
_items = msgspec.json.Decoder(list[Raw]).decode


class PrefixChange(Struct, frozen=True):
    """What `on_change` is told: the names as they are stored, and keyed hashes of the first part that changed."""

    session: str
    agent: str
    tenant: str
    part: Literal["model", "tools", "system", "history"]
    before: str
    after: str


class _Prefix(Struct, gc=False):
    model: str
    tools: list[int]
    system: list[int]
    system_size: int
    history: list[int]
    cached: int
    """How many blocks of the history it asks to have cached. What follows the last marker may change freely."""
    answered: int
    """How many blocks of the history lead up to the assistant's last words. 0 in the first call of a conversation."""
    is_unedited: bool = False
    """Its history was sent before, or only adds a turn to one that was, if perhaps by another customer."""


class PrefixWatch:
    """Takes no lock, so forks are safe. Threads that race on one agent of one session can miss a change."""

    def __init__(self, masker: Masker, on_change: Callable[[PrefixChange], object]) -> None:
        if not callable(on_change) or iscoroutinefunction(on_change):
            raise ReplayError("on_change must be a plain function: it is called, and never awaited")
        self._masker = masker
        self._on_change = on_change
        self._warned = False
        self._builder = _HashingBuilder()
        self._lanes: OrderedDict[tuple[Names, bool], list[_Prefix]] = OrderedDict()
        self._histories: OrderedDict[int, None] = OrderedDict()

    def notice(self, names: Names, url: str, data: bytes) -> None:
        """Never raises."""
        try:
            if change := self._follow(names, url, data):
                self._on_change(change)
        except Exception as error:
            if not self._warned:
                self._warned = True
                log.warning("replay: on_change failed (%r). Calls go on, and so does on_change.", error)

    def _follow(self, names: Names, url: str, data: bytes) -> PrefixChange | None:
        body = _in_pieces(data)
        if (dialect := dialect_of(url, body)) is None:
            return None
        prompt = self._builder.build(dialect, body)
        if prompt.partial and dialect.inherits_head:
            return None
        new, agent = _prefix_of(prompt, dialect.model(body.outline(), url)), (names, prompt.partial)
        own, extended = (hash((names, prompt.history_hash(end))) for end in (len(prompt.keys), prompt.newest_turn))
        new.is_unedited = own in self._histories or extended in self._histories
        self._histories[own] = None
        if len(self._histories) > _PARTS_REMEMBERED:
            self._histories.popitem(last=False)
        lanes = self._lanes.pop(agent, [])
        # Unnamed sub-agents often share a system prompt, and differ in their tools or their model.
        tests = (_extends, _goes_on, _same_head, _starts_alike, *([_same_system] if names.agent else []))
        old = next((lane for fits in tests for lane in lanes if fits(lane, new)), None)
        goes_on = old is not None and (_extends(old, new) or _goes_on(old, new))
        self._lanes[agent] = [new, *(lane for lane in lanes if lane is not old or not goes_on)][:_LANES_REMEMBERED]
        if len(self._lanes) > _AGENTS_REMEMBERED:
            self._lanes.popitem(last=False)
        return self._change(names, old, new, goes_on) if old else None

    def _change(self, names: Names, old: _Prefix, new: _Prefix, goes_on: bool) -> PrefixChange | None:
        kept = old.cached if goes_on and not new.is_unedited else 0
        parts: tuple[tuple[Literal["model", "tools", "system", "history"], object, object], ...] = (
            ("model", old.model, new.model),
            ("tools", old.tools, new.tools),
            ("system", old.system, new.system),
            ("history", old.history[:kept], new.history[:kept]),
        )
        for part, before, after in parts:
            if before != after:
                session, agent, tenant = map(self._masker.text, names)
                digest = self._masker.key.digest
                return PrefixChange(session, agent, tenant, part, digest(repr(before)), digest(repr(after)))
        return None


def _same_head(old: _Prefix, new: _Prefix) -> bool:
    return (old.model, old.tools, old.system) == (new.model, new.tools, new.system)


def _extends(old: _Prefix, new: _Prefix) -> bool:
    return _same_head(old, new) and old.history[: old.cached] == new.history[: old.cached]


def _goes_on(old: _Prefix, new: _Prefix) -> bool:
    """It repeats the lane's newest turn, whatever changed above. A rewind or a new conversation does not."""
    newest = old.history[-_NEWEST_BLOCKS if len(new.history) > len(old.history) else -1 :]
    if not new.answered:  # A title generator is sent the user's first words too, under a prompt of its own.
        shares_head = (old.tools and old.tools == new.tools) or (old.system and old.system == new.system)
        return bool(shares_head and old.history and old.history == new.history)
    return not set(newest).isdisjoint(new.history[: new.answered]) or old.history[-2:] == new.history[-2:]


def _starts_alike(old: _Prefix, new: _Prefix) -> bool:
    """Another conversation of the same agent, which should read the tools and system prompt."""
    same_kit = old.model == new.model and sorted(old.tools) == sorted(new.tools)
    return same_kit and abs(old.system_size - new.system_size) <= 20 + old.system_size // 50


def _same_system(old: _Prefix, new: _Prefix) -> bool:
    return bool(old.system) and old.system == new.system


def _prefix_of(prompt: Prompt, model: str) -> _Prefix:
    # Where the server holds the history, instructions at the start of the messages are a new turn.
    start = prompt.part_starts[prompt.held_part] if prompt.partial else prompt.history_start
    system = slice(min(prompt.tools_end, start), start)
    history = [] if prompt.partial else prompt.keys[start:]
    cached = max(prompt.markers[-1].end - start, 0) if prompt.markers else len(history)
    answered = prompt.newest_turn - prompt.history_start
    size = sum(block.size for block in prompt.blocks[system])
    return _Prefix(model, prompt.keys[: system.start], prompt.keys[system], size, history, cached, answered)


def _in_pieces(data: bytes) -> Body:
    """Cuts the top-level lists into items, without parsing any."""
    try:
        members = _members(data)
        lists = {name: _items(raw) for name, raw in members.items() if memoryview(raw)[0] == ord("[")}
    except ValueError:  # A lone surrogate, which the slower parser takes.
        return Body(data)
    holes = {name: Items([], 0, list(map(bytes, items))) for name, items in lists.items() if items}
    fields = (dumps(name) + b":" + (b"[%b]" % HOLE if name in holes else raw) for name, raw in members.items())
    return Body(b"{%b}" % b",".join(fields), holes)


class _HashingBuilder(PromptBuilder):
    """Knows a piece by its hash, and lets go of its text."""

    runs_kept = 0

    def __init__(self) -> None:
        super().__init__()
        self._known: dict[ItemReader, dict[int, Part]] = {}

    def _parts(self, read: ItemReader, pieces: list[bytes]) -> list[Part]:
        known = self._known.get(read)
        if known is None or len(known) > _PARTS_REMEMBERED:
            known = self._known[read] = {}
        parts = []
        for piece in pieces:
            if (part := known.get(digest := xxh3_64_intdigest(piece))) is None:
                part = known[digest] = PartCache(read)[piece]
                for block in part.blocks:  # A dialect knows the block that its provider ignores by its first words.
                    block.value = block.value[:40] if type(block.value) is str else None
            parts.append(part)
        return parts
