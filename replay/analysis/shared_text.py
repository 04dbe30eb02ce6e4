"""What three prompts have in common: their start, and the fixed text that follows something which varies."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from replay.analysis.diffing.passages import Passages
from replay.analysis.diffing.sequences import common_prefix, common_suffix
from replay.analysis.lazy import lazy
from replay.model.prompt import Prompt


class Spot(Struct, frozen=True, order=True, gc=False):
    """A place in a prompt."""

    size: int
    """Of all that comes before it."""
    block: int
    character: int


class FixedText(Struct, frozen=True, gc=False):
    block: int
    character: int
    size: int


def first_difference(old: Prompt, new: Prompt) -> Spot:
    index = common_prefix(old.keys, new.keys)
    if index < min(len(old.keys), len(new.keys)):
        was, now = old.blocks[index], new.blocks[index]
        if type(was.value) is str and type(now.value) is str and was.role == now.role and now.value:
            same = common_prefix(was.value, now.value)
            return Spot(new.offsets[index] + same * now.size // len(now.value), index, same)
    return Spot(new.offsets[index], index, 0)


def common_ending(old: Prompt, new: Prompt) -> int:
    """The size of what both prompts end with."""
    blocks = common_suffix(old.keys, new.keys)
    size = new.offsets[-1] - new.offsets[len(new.keys) - blocks]
    if blocks < min(len(old.keys), len(new.keys)):
        was, now = old.blocks[-blocks - 1].value, new.blocks[-blocks - 1].value
        size += common_suffix(was, now) if type(was) is str and type(now) is str else 0
    return size


def fixed_texts(new: Prompt, start: Spot, earlier: Sequence[Prompt]) -> Iterator[FixedText]:
    """What `new` has from `start` on, and each earlier prompt has behind its own first difference."""
    rests = [_Rest(old, first_difference(old, new)) for old in earlier]
    for index, block in enumerate(new.blocks[start.block :], start.block):
        if all(block.key in rest.keys for rest in rests):
            yield FixedText(index, 0, block.size)
        elif type(text := block.value) is str:
            spans = [(start.character if index == start.block else 0, len(text))]
            for rest in rests:
                spans = [found for span in spans for found in rest.passages.repeated_in(text, *span)]
            yield from (FixedText(index, first, (stop - first) * block.size // len(text)) for first, stop in spans)


class _Rest:
    """A prompt from one spot on."""

    def __init__(self, prompt: Prompt, start: Spot) -> None:
        self.keys = set(prompt.keys[start.block :])
        self._texts = [block.value for block in prompt.blocks[start.block :] if type(block.value) is str]
        self._skipped = start.character

    @lazy
    def passages(self) -> Passages:
        return Passages("\n".join(self._texts)[self._skipped :])
