"""A request as the provider renders it: one list of blocks."""

from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, islice

from msgspec import Struct

from replay.model.blocks import Block, ItemReader, Part, PartCache
from replay.model.body import Body, Items
from replay.model.dialect import Dialect
from replay.model.flat_parts import FlatParts, RunningTotal
from replay.model.jsontext import dig
from replay.model.location import JsonPath, Position, dotted
from replay.model.placeholders import keyless
from replay.model.settings import Section

_MAX_CACHED_BYTES = 48 * 2**20
_RUNS_KEPT = 256
_HASHED_BLOCKS = 32


class Marker(Struct, frozen=True, gc=False):
    end: int
    """How many blocks it covers."""
    ttl: int


class PartSource(Struct, frozen=True, gc=False):
    """Where a run of parts came from."""

    first_part: int
    path: str
    indexed: bool
    held: bool = False
    """The server holds these parts, so the request shows only the field that names them."""


class Prompt:
    def __init__(self, dialect: Dialect, body: Body) -> None:
        self.dialect = dialect
        self.body = body
        self.part_count = 0
        self.spans: list[PartSource] = []
        self.keys: list[int] = []
        self.tools_end = 0
        self.history_start = 0
        self.history_part = 0
        self.held_part = 0
        """The first part that a server keeps for a request that names this one."""
        self.unhashed: Block | None = None
        """A first system block that the provider removes."""
        self.partial = False
        """Its history starts on the server, in a call that was not logged."""
        self.offsets = RunningTotal()
        """The size of the first n blocks, for each n."""
        self.part_starts = RunningTotal()
        self._runs: list[tuple[FlatParts, int]] = []

    @cached_property
    def parts(self) -> list[Part]:
        return [part for run, length in self._runs for part in run.parts[:length]]

    @cached_property
    def blocks(self) -> list[Block]:
        blocks: list[Block] = []
        for run, length in self._runs:
            blocks += run.blocks[: run.starts[length]]
        return blocks

    @cached_property
    def markers(self) -> list[Marker]:
        found, first = [], 0
        for run, length in self._runs:
            for index in (first + part for part in run.marked if part < length):
                if index < self.history_part or not self.span_of(index).held:
                    found += [
                        Marker(self.part_starts[index] + end, ttl) for end, ttl in run.parts[index - first].markers
                    ]
            first += length
        if ttl := self.dialect.automatic_marker(self.body.outline()):
            end = len(self.blocks)
            while end and self.blocks[end - 1].kind == "thinking":
                end -= 1
            if not found or found[-1].end != end:
                found.append(Marker(end, ttl))
        return found

    @cached_property
    def newest_turn(self) -> int:
        """Where the blocks start that follow the assistant's last words. Words that end the prompt do not count."""
        passed_a_turn = False
        for index, block in self.blocks_backwards():
            if block.role == "assistant" and passed_a_turn:
                return index + 1
            passed_a_turn |= block.role != "assistant"
        return self.history_start

    @property
    def is_opening(self) -> bool:
        """The assistant has not spoken yet."""
        return self.newest_turn == self.history_start

    def history_hash(self, end: int) -> int:
        """Of the history up to block `end`, without any words of the assistant's that close it.

        The middle of a long one is left out, so equal hashes do not prove equal histories.
        """
        for index, block in self.blocks_backwards():
            if index < end:
                if block.role != "assistant":
                    break
                end = index
        start = self.history_start
        if end - start > 2 * _HASHED_BLOCKS:
            return hash(
                (end - start, *self.keys[start : start + _HASHED_BLOCKS], *self.keys[end - _HASHED_BLOCKS : end])
            )
        return hash(tuple(self.keys[start:end]))

    def masked_with(self) -> frozenset[str]:
        """As `placeholders.masked_with`."""
        return frozenset().union(*(run.masked_with for run, _ in self._runs))

    def head(self) -> list[int]:
        """The keys of the tools and the system prompt."""
        return self.keys[: self.history_start]

    def blocks_backwards(self) -> Iterator[tuple[int, Block]]:
        """The history from its end, with indexes. It costs only as much as is taken."""
        index = len(self.keys)
        for run, length in reversed(self._runs):
            for at in range(run.starts[length] - 1, -1, -1):
                if (index := index - 1) < self.history_start:
                    return
                yield index, run.blocks[at]

    def blocks_from(self, start: int) -> list[tuple[int, Block]]:
        """The history from `start` on, with indexes."""
        start, first = max(start, self.history_start), 0
        found: list[Block] = []
        for run, length in self._runs:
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

    def add(self, runs: list[tuple[FlatParts, int]], path: str, *, indexed: bool, held: bool = False) -> None:
        """Append the first so many parts of each run."""
        self.spans.append(PartSource(self.part_count, path, indexed, held))
        for run, length in runs:
            self.part_count += length
            self.keys += run.keys[: run.starts[length]]
            self.part_starts.append(run.starts, length)
            self.offsets.append(run.offsets, run.starts[length])
        self._runs += runs

    def take_leading_instructions(self) -> None:
        """Some formats put the system prompt, and sometimes tools, among the first messages."""
        parts = chain.from_iterable(islice(run.parts, length) for run, length in self._runs)
        for blocks in (part.blocks for part in islice(parts, self.history_part, None)):
            if blocks and blocks[0].kind == "tool":
                if self.tools_end == self.history_start:
                    self.tools_end += len(blocks)
            elif blocks and blocks[0].role not in ("system", "developer"):
                return
            self.history_part += 1
            self.history_start += len(blocks)

    def span_of(self, part: int) -> PartSource:
        return next(span for span in reversed(self.spans) if span.first_part <= part)


class PromptBuilder:
    """Builds prompts, and parses only the pieces that it has not met."""

    def __init__(self) -> None:
        self._caches: dict[ItemReader, PartCache] = {}
        self._runs: OrderedDict[tuple[ItemReader, int], tuple[list[bytes], FlatParts]] = OrderedDict()
        """By the identity of a list of pieces, which is kept so that no other list takes its id."""

    def build(self, dialect: Dialect, body: Body, earlier: tuple[Prompt, list[Block]] | None = None) -> Prompt:
        """`earlier` is the prompt and the reply that the request names as its history."""
        prompt, fields = Prompt(dialect, body), body.outline()
        root, held = dialect.root(fields), dialect.held_history(fields)
        prompt.partial = held is not None and (earlier is None or earlier[0].partial)
        if held and earlier and dialect.inherits_head:
            prompt.add(_whole(earlier[0].parts[: earlier[0].history_part]), held.path, indexed=False, held=True)
            prompt.tools_end = earlier[0].tools_end
        for path, section, read in dialect.layout:
            if section == "messages":
                prompt.history_part, prompt.history_start = prompt.part_count, len(prompt.keys)
                if held and earlier:
                    before, reply = earlier
                    history = _whole([*before.parts[before.held_part :], Part.of(reply)])
                    prompt.add(history, held.path, indexed=False, held=True)
                prompt.held_part = prompt.history_part
            outlined = dig(fields, root + path)
            if outlined is None and root + path not in body.holes:
                continue
            items = body.holes.get(root + path) or Items([], 0, body.pieces(root + path, outlined))
            runs = [
                self._run(read, *each)
                for each in ((items.shared, items.count), (items.tail, len(items.tail)))
                if each[1]
            ]
            if section == "system" and runs and runs[0][0].blocks and dialect.unhashed_lead(runs[0][0].blocks[0]):
                prompt.unhashed = runs[0][0].blocks[0]
                parts = [part for run, length in runs for part in run.parts[:length]]
                runs = _whole([Part.of([]), *parts[1:]])
            if runs:
                prompt.add(runs, root + path, indexed=type(outlined) is list)
            if section == "tools":
                prompt.tools_end = len(prompt.keys)
        prompt.take_leading_instructions()
        return prompt

    def _run(self, read: ItemReader, pieces: list[bytes], length: int) -> tuple[FlatParts, int]:
        key = (read, id(pieces))
        if (known := self._runs.get(key)) is None:
            known = self._runs[key] = (pieces, FlatParts(self._parts(read, pieces[:length])))
            if len(self._runs) > _RUNS_KEPT:
                self._runs.popitem(last=False)
        else:
            self._runs.move_to_end(key)
            if len(known[1].parts) < length:
                known[1].extend(self._parts(read, pieces[len(known[1].parts) : length]))
        return known[1], length

    def _parts(self, read: ItemReader, pieces: list[bytes]) -> list[Part]:
        cache = self._caches.get(read)
        if cache is None or cache.size > _MAX_CACHED_BYTES:
            cache = self._caches[read] = PartCache(read)
        return list(map(cache.__getitem__, pieces))


class KeylessBuilder(PromptBuilder):
    """Builds prompts that can be compared although each host masked under a key of its own."""

    def _parts(self, read: ItemReader, pieces: list[bytes]) -> list[Part]:
        return super()._parts(read, list(map(keyless, pieces)))


def _whole(parts: list[Part]) -> list[tuple[FlatParts, int]]:
    return [(FlatParts(parts), len(parts))]
