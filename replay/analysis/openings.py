"""Compares the calls that start a conversation with each other, for advice on what they could have shared.

Such calls often have no parent, and other agents' calls come between them. So each is indexed by bits of the text that
it did not read, and is compared only with the calls that had the same bits.
"""

from collections import Counter, deque

from msgspec import Struct
from msgspec.structs import replace

from replay.analysis.cache.entries import prompt_tokens
from replay.analysis.cache.expectation import WORTH_ADVICE_TOKENS
from replay.analysis.cache.rules import lifetime
from replay.analysis.cause import DetectedCause
from replay.analysis.detection import Detectors, Occasion
from replay.analysis.diffing.passages import anchors
from replay.analysis.latest import Latest
from replay.analysis.lazy import lazy
from replay.analysis.shared_text import FixedText, Spot, first_difference, fixed_texts
from replay.analysis.stages import Judgement, LinkedCall
from replay.model import placeholders
from replay.model.blocks import STOCK_SIZE
from replay.model.call import Visible

WORTH_MOVING_TOKENS = WORTH_ADVICE_TOKENS // 2
"""Fixed text that is moved joins the start that is shared already, so it need not reach a cache's minimum alone."""
# The index starts afresh after so many calls or bits, and only the one before it is kept, to bound memory.
_CALLS_INDEXED, _BITS_INDEXED = 128, 50_000
_RECENT = 8  # Each is compared, which takes time.


class Opening(Struct, frozen=True, dict=True):
    """A call that continues none, and two earlier ones of its agent that had text which it did not read."""

    call: LinkedCall
    previous: LinkedCall
    oldest: LinkedCall
    settled_tokens: int
    """Of its start: those that it read, or that another cause accounts for."""
    recent: tuple[LinkedCall, ...]
    """The latest openings of any agent."""

    @property
    def visible(self) -> Visible:
        return self.call.visible

    @lazy
    def differences(self) -> tuple[Spot, Spot, Spot]:
        """Where the call parts from the previous one and from the oldest, and where those two part."""
        new, previous, oldest = self.call.prompt, self.previous.prompt, self.oldest.prompt
        return first_difference(previous, new), first_difference(oldest, new), first_difference(oldest, previous)

    @lazy
    def fixed(self) -> list[FixedText]:
        """The text that all three have, behind what varies."""
        earlier = (self.previous.prompt, self.oldest.prompt)
        return list(fixed_texts(self.call.prompt, max(self.differences[:2]), earlier))

    def tokens(self, size: int) -> int:
        return round(size * prompt_tokens(self.call) / self.call.prompt.offsets[-1])


OPENING = Occasion[Opening]()
"""For advice on a call that starts a conversation, and is not blamed for an edit."""


class SideCall(Struct, frozen=True):
    """A call that continues none, beside the latest turn of its session, whose entry it could have read."""

    call: LinkedCall
    conversation: LinkedCall
    unread_tokens: int

    @property
    def visible(self) -> Visible:
        return self.call.visible & self.conversation.visible


SIDE_CALL = Occasion[SideCall]()
"""For advice on such a call."""


class _Indexed(Struct, frozen=True, eq=False):
    call: LinkedCall
    previous: LinkedCall | None


class Openings:
    def __init__(self, detectors: Detectors) -> None:
        self._detectors = detectors
        self._index: dict[int, _Indexed] = {}
        """By the hash of a bit of text, the latest call that had it."""
        self._older_index: dict[int, _Indexed] = {}
        self._calls_indexed = 0
        self._recent: deque[LinkedCall] = deque(maxlen=_RECENT)
        self._head_used = Latest[int, float](2 * _CALLS_INDEXED)
        """When each indexed head was last sent. The later turns of a conversation keep its start in the cache."""

    def with_advice(self, linked: LinkedCall, judgement: Judgement, turn: LinkedCall | None) -> Judgement:
        """`turn` is the latest call of its session that continued a conversation."""
        if linked.continues:
            if linked.head_hash in self._head_used:
                self._head_used.keep(linked.head_hash, linked.call.started or 0)
            return judgement
        settled = max(linked.read_tokens, judgement.expected_tokens)
        for cause in judgement.causes:
            if cause.kind.is_edit:
                return judgement
            settled += cause.avoidable_tokens
        total = prompt_tokens(linked)
        if judgement.verdict == "error" or total < WORTH_ADVICE_TOKENS or total - settled < WORTH_MOVING_TOKENS:
            return judgement
        if turn and (advice := self._advice_on_side_call(linked, turn, total - settled)):
            return replace(judgement, causes=(*judgement.causes, *advice))
        bits = _bits(linked, settled / total)
        closest, recent = self._closest(bits), tuple(self._recent)
        self._remember(_Indexed(linked, closest.call if closest else None), bits)
        if closest is None or closest.previous is None or not self._could_read(linked, closest.call, closest.previous):
            return judgement
        advice = self._detectors.run(OPENING, Opening(linked, closest.call, closest.previous, settled, recent))
        return replace(judgement, causes=(*judgement.causes, *advice))

    def _advice_on_side_call(self, linked: LinkedCall, turn: LinkedCall, unread_tokens: int) -> list[DetectedCause]:
        is_warm = (turn.model, turn.host) == (linked.model, linked.host) and self._could_read(linked, turn, turn)
        return self._detectors.run(SIDE_CALL, SideCall(linked, turn, unread_tokens)) if is_warm else []

    def _closest(self, bits: dict[int, int]) -> _Indexed | None:
        newer = self._index.keys() & bits.keys()
        shared = Counter[_Indexed]()
        for index, found in ((self._index, newer), (self._older_index, (self._older_index.keys() & bits) - newer)):
            for bit in found:
                shared[index[bit]] += bits[bit]
        best = max(shared, key=lambda each: (shared[each], each.call.order), default=None)
        return best if best and shared[best] >= STOCK_SIZE else None

    def _remember(self, indexed: _Indexed, bits: dict[int, int]) -> None:
        if self._calls_indexed >= _CALLS_INDEXED or len(self._index) >= _BITS_INDEXED:
            self._older_index, self._index, self._calls_indexed = self._index, {}, 0
        self._index.update(dict.fromkeys(bits, indexed))
        self._calls_indexed += 1
        self._recent.append(indexed.call)
        if indexed.call.head_hash not in self._head_used:
            self._head_used.keep(indexed.call.head_hash, 0)

    def _could_read(self, linked: LinkedCall, previous: LinkedCall, oldest: LinkedCall) -> bool:
        """Whether an entry of the previous call's would still be there, and the three can be compared."""
        used = max(previous.call.started or 0, self._head_used.get(previous.head_hash, 0))
        gap = (linked.call.started or 0) - used
        other_keys = any(placeholders.other_keys(each.masked_with, linked.masked_with) for each in (previous, oldest))
        return gap <= (lifetime(previous) or gap) and not other_keys


def _bits(linked: LinkedCall, settled_share: float) -> dict[int, int]:
    """The size of each bit of the unsettled text, by a hash that differs from agent to agent."""
    prompt, envelope = linked.prompt, linked.call.envelope
    agent = hash((envelope.agent, envelope.tenant, linked.model, linked.host, *prompt.keys[: prompt.tools_end]))
    first = max(prompt.tools_end, linked.common if settled_share else 0)
    skipped = settled_share * prompt.offsets[-1] - prompt.offsets[first]
    bits: dict[int, int] = {}
    for block in prompt.blocks[first:]:
        if skipped < block.size:
            text = block.value if type(block.value) is str else ""
            found = anchors(text[max(round(len(text) * skipped / block.size), 0) :])
            bits.update(zip(map(agent.__xor__, map(hash, found)), map(len, found), strict=True))
            if skipped < block.size / 2:  # An image, or a text that was stored as a hash, only has this one.
                bits[agent ^ block.key] = block.size
        skipped -= block.size
    return bits
