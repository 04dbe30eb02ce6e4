"""A request as the provider renders it: one list of blocks."""

from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Iterable, Iterator

from msgspec import Struct

from replay.model.blocks import INSTRUCTING_ROLES, Block, ItemReader, Part, PartCache
from replay.model.body import Body, Items
from replay.model.dialect import Dialect
from replay.model.flat_parts import FlatParts, JoinedRuns, Run, RunningTotal
from replay.model.flat_parts import Marker as Marker
from replay.model.frame_facts import FrameFacts, Slot, frame_facts
from replay.model.location import JsonPath, Position, dotted
from replay.model.placeholders import keyless
from replay.model.settings import Section

_HEADS_KEPT = _RUNS_KEPT = 256
_FEWEST_SHARED_PARTS = 24  # A shorter history is quicker to copy than to share.
_HASHED_BLOCKS = 32


class PartSource(Struct, frozen=True, gc=False):
    """Where a run of parts came from."""

    first_part: int
    path: str
    indexed: bool
    held: bool = False
    """The server holds these parts, so the request shows only the field that names them."""


class Prompt(Struct, eq=False, gc=False):
    """Blocks come in render order: the tools, the system prompt, then the history. An index counts blocks from 0."""

    dialect: Dialect
    body: Body
    frame: FrameFacts
    runs: list[Run]
    """Its parts. A long history is a run that the calls of its conversation share."""
    whole: FlatParts | JoinedRuns
    """The runs, read as one."""
    spans: list[PartSource]
    keys: list[int]
    offsets: list[int] | RunningTotal
    """The size of the first n blocks, for each n."""
    tools_end: int
    history_start: int
    history_part: int
    """As `history_start`, but counted in parts."""
    held_part: int
    """From this part on, a server keeps the prompt for a later request that names this one."""
    unhashed: Block | None
    """A first system block that the provider removes."""
    partial: bool
    """Its history starts on the server, in a call that was not logged."""
    markers: list[Marker] = []
    newest_turn: int = 0
    """Where the blocks start that follow the assistant's last words. Words that end the prompt do not count."""

    @property
    def parts(self) -> list[Part]:
        return self.whole.parts

    @property
    def blocks(self) -> list[Block]:
        return self.whole.blocks

    @property
    def part_starts(self) -> list[int] | RunningTotal:
        return self.whole.starts

    @property
    def is_opening(self) -> bool:
        """The assistant has not spoken yet."""
        return self.newest_turn == self.history_start

    def history_hash(self, end: int) -> int:
        """Of the history up to block `end`, without any words of the assistant's that close it.

        The middle of a long one is left out, so equal hashes do not prove equal histories.
        """
        end = _start_of_stretch(self, min(end, len(self.keys)), by_assistant=True)
        start = self.history_start
        if end - start > 2 * _HASHED_BLOCKS:
            return hash(
                (end - start, *self.keys[start : start + _HASHED_BLOCKS], *self.keys[end - _HASHED_BLOCKS : end])
            )
        return hash(tuple(self.keys[start:end]))

    def head(self) -> list[int]:
        """The keys of the tools and the system prompt."""
        return self.keys[: self.history_start]

    def blocks_backwards(self) -> Iterator[tuple[int, Block]]:
        """The history from its end, with indexes. It costs only as much as is taken."""
        index = len(self.keys)
        for run, length in reversed(self.runs):
            for at in range(run.starts[length] - 1, -1, -1):
                if (index := index - 1) < self.history_start:
                    return
                yield index, run.blocks[at]

    def blocks_from(self, start: int) -> list[tuple[int, Block]]:
        """The history from `start` on, with indexes."""
        start, first = max(start, self.history_start), 0
        found: list[Block] = []
        for run, length in self.runs:
            if first + (size := run.starts[length]) > start:
                found += run.blocks[max(start - first, 0) : size]
            first += size
        return list(enumerate(found, start))

    def section(self, index: int) -> Section:
        return "tools" if index < self.tools_end else "system" if index < self.history_start else "messages"

    def section_start(self, section: Section) -> int:
        return 0 if section == "tools" else self.tools_end if section == "system" else self.history_start

    def part_of(self, index: int) -> int:
        return bisect_right(self.part_starts, index) - 1

    def path(self, index: int, inside: JsonPath | None = None) -> JsonPath:
        """The place of a block in the request as it was sent, or of something `inside` it."""
        part = self.part_of(index)
        span, block = self.span_of(part), self.blocks[index]
        if span.held:
            return dotted(span.path)
        if block.wrapped_text and inside in (("content",), ("output",)):
            inside += (0, "text")
        rest = block.path if inside is None else block.path + block.text_path + inside
        return dotted(span.path) + ((part - span.first_part, *rest) if span.indexed else rest)

    def position(self, block: int, characters: int = 0) -> Position:
        block = min(block, len(self.keys))
        return Position(block, min((self.offsets[block] + characters) / (self.offsets[-1] or 1), 1.0))

    def span_of(self, part: int) -> PartSource:
        return next(span for span in reversed(self.spans) if span.first_part <= part)


class _Head(Struct, eq=False, gc=False):
    """The tools and the system prompt, or as many of their fields as have been read. Prompts share it."""

    flat: FlatParts
    spans: list[PartSource]
    tools_end: int = 0
    unhashed: Block | None = None


_NO_HEAD = _Head(FlatParts.of(()), [])


class PromptBuilder:
    """Builds prompts, and parses only the pieces that it has not met."""

    def __init__(self) -> None:
        self._caches: dict[ItemReader, PartCache] = {}
        self._heads: dict[tuple[object, ...], _Head] = {}
        """By the head that each extends, and the field and pieces with which it does."""
        self._runs: OrderedDict[tuple[ItemReader, int], tuple[list[bytes], FlatParts]] = OrderedDict()
        """By the identity of a list of pieces, which is kept so that no other list takes its id."""

    def build(self, dialect: Dialect, body: Body, earlier: tuple[Prompt, list[Block]] | None = None) -> Prompt:
        """`earlier` is the prompt and the reply that the request names as its history."""
        frame = frame_facts(dialect, body)
        held, head = frame.held, _NO_HEAD
        if held and earlier and dialect.inherits_head:
            inherited = FlatParts.of(earlier[0].parts[: earlier[0].history_part])
            head = _Head(inherited, [PartSource(0, held.path, False, True)], earlier[0].tools_end)
        for slot in frame.head:
            head = self._extended(head, dialect, slot, body.pieces(slot.path, slot.outlined))
        own, spans = head.flat.copy(), head.spans.copy()
        head_parts, head_blocks = len(own.parts), len(own.keys)
        if held and earlier:
            before, reply = earlier
            spans.append(PartSource(head_parts, held.path, False, True))
            own.extend([*before.parts[before.held_part :], Part.of(reply)])
        first_sent = len(own.parts)
        runs = self._with_history(own, frame.history, body)
        if len(runs) > 1 or len(own.parts) > first_sent:
            spans.append(PartSource(first_sent, frame.history.path, type(frame.history.outlined) is list))
        whole = own if len(runs) == 1 else JoinedRuns(runs)
        prompt = Prompt(
            dialect,
            body,
            frame,
            runs,
            whole,
            spans,
            whole.keys,
            whole.offsets,
            tools_end=head.tools_end,
            history_start=head_blocks,
            history_part=head_parts,
            held_part=head_parts,
            unhashed=head.unhashed,
            partial=held is not None and (earlier is None or earlier[0].partial),
        )
        _take_leading_instructions(prompt)
        said_end = _start_of_stretch(prompt, len(whole.keys), by_assistant=True)
        prompt.newest_turn = _start_of_stretch(prompt, said_end, by_assistant=False)
        for part, marker in whole.markers:
            if not prompt.history_part <= part < first_sent:  # Those in a held history were for earlier calls.
                prompt.markers.append(marker)
        if frame.automatic_marker:
            _mark_last_block(prompt, frame.automatic_marker)
        return prompt

    def _extended(self, head: _Head, dialect: Dialect, slot: Slot, pieces: list[bytes]) -> _Head:
        indexed = type(slot.outlined) is list
        key = (head, dialect, slot.path, indexed, *pieces)
        if known := self._heads.get(key):
            return known
        parts, unhashed = list(self._parts(slot.read, pieces)), head.unhashed
        if slot.section == "system":
            first = next((part.blocks[0] for part in parts if part.blocks), None)
            if first and dialect.unhashed_lead(first):
                unhashed, parts[0] = first, Part.of([])
        flat = head.flat.copy().extend(parts)
        spans = [*head.spans, PartSource(len(head.flat.parts), slot.path, indexed)] if parts else head.spans
        if len(self._heads) >= _HEADS_KEPT:
            self._heads.clear()
        tools_end = len(flat.keys) if slot.section == "tools" else head.tools_end
        extended = self._heads[key] = _Head(flat, spans, tools_end, unhashed)
        return extended

    def _with_history(self, start: FlatParts, slot: Slot, body: Body) -> list[Run]:
        """A short history is added to `start`. A long one follows it, in a run that its conversation shares."""
        items = body.holes.get(slot.path)
        if items is None or items.count < _FEWEST_SHARED_PARTS:
            start.extend(self._parts(slot.read, body.pieces(slot.path, slot.outlined)))
            return [(start, len(start.parts))]
        shared, tail = self._shared_run(slot.read, items), FlatParts.of(self._parts(slot.read, items.tail))
        return [(start, len(start.parts)), (shared, items.count), (tail, len(items.tail))]

    def _shared_run(self, read: ItemReader, items: Items) -> FlatParts:
        key = (read, id(items.shared))
        if key not in self._runs:
            self._runs[key] = (items.shared, FlatParts.of(()))
            if len(self._runs) > _RUNS_KEPT:
                self._runs.popitem(last=False)
        self._runs.move_to_end(key)
        run = self._runs[key][1]
        return run.extend(self._parts(read, items.shared[len(run.parts) : items.count]))

    def _parts(self, read: ItemReader, pieces: list[bytes]) -> Iterable[Part]:
        if (cache := self._caches.get(read)) is None:
            cache = self._caches[read] = PartCache(read)
        return map(cache.__getitem__, pieces)


class KeylessBuilder(PromptBuilder):
    """Builds prompts that can be compared although each host masked under a key of its own."""

    def _parts(self, read: ItemReader, pieces: list[bytes]) -> Iterable[Part]:
        return super()._parts(read, list(map(keyless, pieces)))


def _take_leading_instructions(prompt: Prompt) -> None:
    """Some formats put the system prompt, and sometimes tools, among the first messages."""
    index = prompt.history_part
    for run, length in prompt.runs:
        while index < length:
            blocks = run.parts[index].blocks
            if blocks and blocks[0].kind == "tool":
                if prompt.tools_end == prompt.history_start:
                    prompt.tools_end += len(blocks)
            elif blocks and blocks[0].role not in INSTRUCTING_ROLES:
                return
            prompt.history_part += 1
            prompt.history_start += len(blocks)
            index += 1
        index = 0


def _start_of_stretch(prompt: Prompt, end: int, *, by_assistant: bool) -> int:
    """Goes back through the history from block `end`, for as long as the blocks are the assistant's, or are not."""
    first = len(prompt.keys)
    for run, length in reversed(prompt.runs):
        first -= run.starts[length]
        while end > first:
            if end <= prompt.history_start or (run.blocks[end - first - 1].role == "assistant") != by_assistant:
                return end
            end -= 1
    return end


def _mark_last_block(prompt: Prompt, ttl: int) -> None:
    end = len(prompt.blocks)
    while end and prompt.blocks[end - 1].kind == "thinking":
        end -= 1
    if not prompt.markers or prompt.markers[-1].end != end:
        prompt.markers.append(Marker(end, ttl))
