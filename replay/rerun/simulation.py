"""Plays requests through the rules in `analysis.cache`, and predicts what each one reads and writes.

A call's own cached count never enters its prediction. It only teaches later calls how many tokens a prefix has.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, combinations, pairwise
from operator import attrgetter

from cachetools import FIFOCache
from msgspec import Struct

from replay.analysis.by_usage import keeps_history, left_by
from replay.analysis.cache.entries import ESTIMATE_MARGIN, prompt_tokens, stored, tokens_in
from replay.analysis.cache.rules import (
    cacheable,
    default_lifetime,
    ignored_tokens,
    in_whole_steps,
    is_in_reach,
    lifetime,
    lifetimes_offered,
)
from replay.analysis.detection import Detector, Step
from replay.analysis.diffing.alignment import common_size
from replay.analysis.diffing.sequences import common_prefix
from replay.analysis.diffing.settings import changed_model, first_spoiled_block
from replay.analysis.pair import Pair
from replay.analysis.stages import JudgedCall
from replay.causes.breakpoint_misplaced import is_passed_over
from replay.causes.cache_identity import changed_scope
from replay.causes.reply_altered import REPLY_ALTERED, altered_reply
from replay.causes.server_edit import server_edits
from replay.causes.thinking_dropped import dropped_by_server
from replay.causes.volatile_value import billing_header
from replay.model import placeholders
from replay.model.blocks import TTL_SECONDS
from replay.model.prompt import Prompt
from replay.model.usage import Usage

_RIVALS_KEPT = 8  # Entries for one prefix, under different models, settings or accounts.
_CHAINS_KEPT = 64


class Played(Struct, frozen=True, gc=False):
    """Token counts, each from the start of the prompt."""

    input: int
    read: int = 0
    cached: int = 0
    """Read or written."""
    long: int = 0
    """Covered by a marker with the long lifetime."""

    def usage(self, output: int) -> Usage:
        return Usage(self.input, self.read, self.cached - self.read, output, max(self.long - self.read, 0))


class _Stored(Struct, gc=False):
    owner: JudgedCall
    tokens: int
    exact: bool
    ttl: int | None
    used: float | None

    def alive(self, now: float | None) -> bool:
        return self.ttl is None or now is None or self.used is None or now - self.used <= self.ttl


def simulate(
    recorded: Sequence[JudgedCall], sent: Sequence[JudgedCall] | None = None, ttl: str | None = None
) -> list[Played]:
    """From an empty cache. `sent` has a rewritten version of each recorded call, and `ttl` replaces its lifetimes."""
    keys = {each.masked_with for each in recorded}
    cache = _Cache(ttl, keyless=any(placeholders.other_keys(*pair) for pair in combinations(keys, 2)))
    return [cache.play(*versions) for versions in zip(recorded, recorded if sent is None else sent, strict=True)]


def _input_tokens(recorded: JudgedCall, sent: JudgedCall) -> int:
    """What a rewrite adds is counted. What it leaves out still counts, since the program has to say it somewhere."""
    if recorded.call.lacks_request:
        return prompt_tokens(recorded)
    tokens = tokens_in(recorded)
    if sent is recorded:
        return tokens
    sizes = zip(_section_sizes(recorded.prompt), _section_sizes(sent.prompt), strict=True)
    added = sum(max(after - before, 0) for before, after in sizes)
    return tokens + round(added * tokens / (recorded.prompt.offsets[-1] or 1))


class _Cache:
    def __init__(self, ttl: str | None, *, keyless: bool) -> None:
        """`keyless` is for calls that were masked under different keys, whose placeholders cannot be compared."""
        self._ttl = ttl
        self._prompt_of: Callable[[JudgedCall], Prompt] = attrgetter("keyless_prompt" if keyless else "prompt")
        self._marked: dict[int, list[_Stored]] = {}
        """By the hash of the prefix that ends at a marker."""
        self._passed: dict[int, _Stored] = {}
        """For automatic caches: by the hash of any prefix, the latest prompt that starts with it."""
        self._whole: dict[JudgedCall, _Stored] = {}
        self._chains = FIFOCache[JudgedCall, list[int]](_CHAINS_KEPT)
        self._caches_replies: set[str] = set()

    def play(self, recorded: JudgedCall, sent: JudgedCall) -> Played:
        tokens = _input_tokens(recorded, sent)
        if recorded.failure:
            return Played(tokens)
        if recorded.call.lacks_request:
            return self._by_usage(recorded, tokens)
        play = self._at_breakpoints if sent.breakpoints else self._automatic
        return play(recorded, sent, self._chain(sent), tokens)

    def _by_usage(self, recorded: JudgedCall, tokens: int) -> Played:
        """With no request to go by, a call reads what its parent left, if that is still there and still its history."""
        parent, read = recorded.parent, 0
        if parent and parent.model == recorded.model and keeps_history(recorded.call, tokens, parent):
            entry = _Stored(parent, left_by(parent), True, self._lifetime(parent), parent.call.started)
            read = min(entry.tokens, tokens) if entry.alive(recorded.call.started) else 0
        if not recorded.breakpoints:
            return Played(tokens, *[in_whole_steps(recorded, read)] * 2)
        cached = max(min(left_by(recorded), tokens), read)
        return Played(tokens, read, cached, cached * ((self._lifetime(recorded) or 0) > default_lifetime(recorded)))

    def _lifetime(self, sent: JudgedCall, end: int | None = None) -> int | None:
        return TTL_SECONDS[self._ttl] if self._ttl and self._ttl in lifetimes_offered(sent) else lifetime(sent, end)

    def _chain(self, sent: JudgedCall) -> list[int]:
        """The running hash after each number of blocks. What the parent shares is not hashed again."""
        keys, chain = self._prompt_of(sent).keys, [hash(sent.call.dialect.name)]
        if (parent := sent.parent) and parent in self._chains and parent.call.dialect is sent.call.dialect:
            chain = self._chains[parent][: common_prefix(self._prompt_of(parent).keys, keys) + 1]
        chain[-1:] = accumulate(keys[len(chain) - 1 :], lambda before, key: hash((before, key)), initial=chain[-1])
        self._chains[sent] = chain
        return chain

    def _at_breakpoints(self, recorded: JudgedCall, sent: JudgedCall, chain: list[int], tokens: int) -> Played:
        now, ends = sent.call.started, sorted({marker.end for marker in sent.markers} - {0})
        read_end, hit = max(self._hits(sent, chain, ends), key=lambda found: found[0], default=(0, None))
        read = cached = min(hit.tokens, tokens) if hit else 0
        if hit:
            for prefix in filter(self._marked.__contains__, chain[: read_end + 1]):
                for entry in self._marked[prefix]:
                    if entry.alive(now) and entry.owner.model == hit.owner.model:
                        entry.used = now
        long, written = 0, []
        for end in ends:
            if end > read_end:
                entry = self._write(sent, chain[end], end, tokens)
                written.append(entry)
                if entry.tokens:
                    cached = max(cached, entry.tokens)
                    long = cached if (entry.ttl or 0) > default_lifetime(sent) else long
        _learn(recorded, sent, tokens, hit, written)
        if recorded.parent and ignored_tokens(recorded.parent):  # This call's marker will be dropped as well.
            return Played(tokens, read, read)
        return Played(tokens, read, cached, long)

    def _hits(self, sent: JudgedCall, chain: list[int], ends: list[int]) -> Iterator[tuple[int, _Stored]]:
        """For each marker from the last, the longest entry in its reach, until one has any."""
        limit = _blocks_server_keeps(sent)
        for before, marker in reversed(list(pairwise([0, *ends]))):
            for end in range(min(marker, limit), before, -1):
                if chain[end] not in self._marked or is_passed_over(sent, end):
                    continue
                if not is_in_reach(sent, end, marker):
                    break
                for entry in self._marked[chain[end]]:
                    if entry.tokens and _readable_blocks(entry, sent) >= end:
                        yield end, entry
                        return

    def _write(self, sent: JudgedCall, prefix: int, end: int, tokens: int) -> _Stored:
        rivals = self._marked.setdefault(prefix, [])
        known = next((each for each in rivals if each.exact and each.tokens and each.owner.model == sent.model), None)
        size = (
            min(known.tokens, tokens)
            if known
            else cacheable(sent, _share(sent.prompt, sent.prompt.offsets[end], tokens))
        )
        entry = _Stored(sent, size, bool(known), self._lifetime(sent, end), sent.call.started)
        # The oldest stays too: of many calls that start together, it is the first to be readable.
        rivals[:] = [entry, *(each for each in rivals if each.alive(sent.call.started))]
        del rivals[_RIVALS_KEPT - 1 : -1]
        return entry

    def _automatic(self, recorded: JudgedCall, sent: JudgedCall, chain: list[int], tokens: int) -> Played:
        parent = sent.parent
        if sent.options.names_stored_cache:
            read = stored(recorded.parent).tokens if recorded.parent else 0
        else:
            deepest = bisect_right(chain, False, key=lambda prefix: prefix not in self._passed)
            latest = (self._passed.get(chain[end]) for end in (max(deepest - 1, 0), sent.prompt.history_start))
            found = {entry.owner: entry for entry in (parent and self._whole.get(parent), *latest) if entry}
            read = in_whole_steps(sent, max((self._shared_tokens(entry, sent) for entry in found.values()), default=0))
        entry = self._whole[sent] = _Stored(sent, tokens, True, lifetime(sent), sent.call.started)
        self._passed.update(dict.fromkeys(chain, entry))
        before = recorded.parent and recorded.parent.usage
        if before and recorded.usage and recorded.intact and (recorded.usage.read or 0) > before.input:
            self._caches_replies.add(sent.host)
        return Played(tokens, min(read, tokens), min(read, tokens))

    def _shared_tokens(self, entry: _Stored, sent: JudgedCall) -> int:
        step = Step.between(entry.owner, sent)
        pair, old = step.pair, step.pair.old
        limit = min(_readable_blocks(entry, sent), _blocks_server_keeps(sent), _first_spoiled(step, billing_header))
        if min(pair.common, limit) == len(old.keys):
            usage = entry.owner.reply.usage
            blamed = any(cause.kind is REPLY_ALTERED for cause in sent.judgement.causes)
            keeps_reply = blamed or sent.reply.self_hosted or sent.host in self._caches_replies
            if usage and keeps_reply and pair.reply_at is not None and not any(altered_reply.detect(step)):
                return entry.tokens + usage.output - usage.reasoning
            return entry.tokens
        if not sent.rules.reads_branches:
            return 0
        size = old.offsets[min(pair.common, limit)]
        if pair.common < min(limit, len(pair.new.keys)):
            size += common_size(old.blocks[pair.common], pair.new.blocks[pair.common])
        return _share(old, size, entry.tokens)


def _learn(recorded: JudgedCall, sent: JudgedCall, tokens: int, hit: _Stored | None, written: list[_Stored]) -> None:
    """Replace estimated sizes with the provider's counts, for the calls that follow."""
    usage, left = recorded.usage, stored(recorded)
    if usage is None or not left.exact:
        return
    added = tokens - usage.input
    if usage.read and sent.prompt.keys == recorded.prompt.keys:
        # What was read is one of this prompt's entries, perhaps one that was warm before the log began.
        read = usage.read
        nearest = min(filter(None, (hit, *written)), key=lambda entry: abs(entry.tokens - read), default=None)
        if nearest and not nearest.exact and read / ESTIMATE_MARGIN <= nearest.tokens <= read * ESTIMATE_MARGIN:
            nearest.tokens, nearest.exact = read, True
    if written and _unmarked_size(sent) == _unmarked_size(recorded):
        if left.tokens:
            written[-1].tokens, written[-1].exact = left.tokens + added, True
        elif not added:
            for entry in written:
                entry.tokens = 0


def _readable_blocks(entry: _Stored, sent: JudgedCall) -> int:
    """How far this call may read in an entry, if their blocks are equal."""
    owner = entry.owner
    if not entry.alive(sent.call.started) or changed_model(owner, sent):
        return 0
    if Pair(owner, sent).overlaps or ((scope := changed_scope(owner, sent)) and scope.is_certain):
        return 0
    spoiled = first_spoiled_block(owner, sent)
    return len(owner.prompt.keys) if spoiled is None else spoiled


def _blocks_server_keeps(sent: JudgedCall) -> int:
    """How many blocks come before the first that the provider itself edits."""
    if sent.parent is None or not sent.continues:
        return len(sent.prompt.keys)
    return _first_spoiled(Step.between(sent.parent, sent), server_edits, dropped_by_server)


def _first_spoiled(step: Step, *detectors: Detector[Step]) -> int:
    """The first block that these causes spoil for certain, or else the end of the child."""
    found = (cause for detector in detectors for cause in detector.detect(step))
    return min((each.position.block for each in found if each.evidence == "confirmed"), default=len(step.pair.new.keys))


def _share(prompt: Prompt, size: int, tokens: int) -> int:
    return round(tokens * size / (prompt.offsets[-1] or 1))


def _unmarked_size(sent: JudgedCall) -> int:
    return sent.prompt.offsets[-1] - sent.prompt.offsets[sent.cached_end]


def _section_sizes(prompt: Prompt) -> list[int]:
    edges = (prompt.offsets[end] for end in (0, prompt.tools_end, prompt.history_start, len(prompt.keys)))
    return [stop - start for start, stop in pairwise(edges)]
