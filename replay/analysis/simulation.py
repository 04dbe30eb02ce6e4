"""Plays requests through the cache model, and predicts what each one reads and writes.

A call's own cached count never enters its prediction. It only teaches later calls how many tokens a prefix has.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, combinations, pairwise
from operator import attrgetter

from msgspec import Struct

from replay.analysis import cache_model
from replay.analysis.cache_model import ESTIMATE_MARGIN, Entry, lookback
from replay.analysis.causes.identity import identity_causes
from replay.analysis.causes.places import block_at
from replay.analysis.causes.server import altered_reply, server_edits
from replay.analysis.causes.settings import changed_model, setting_changes
from replay.analysis.causes.suspects import suspects
from replay.analysis.diffing.sequences import common_prefix
from replay.analysis.pair import Pair
from replay.analysis.stages import JudgedCall
from replay.model import placeholders
from replay.model.blocks import TTL_SECONDS, Block
from replay.model.jsontext import dumps
from replay.model.prompt import Prompt
from replay.model.usage import Usage

_STORAGE_STEP = 128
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


def lifetimes_offered(node: JudgedCall) -> tuple[str, ...]:
    """The lifetimes that a call can choose from, the default first."""
    if not node.breakpoints or "nova" in node.model:
        return ()
    if node.rules.implicit_breakpoints:
        return ("30m", "12h") if node.call.dialect.name == "responses" else ()
    return ("5m", "1h")


def simulate(
    recorded: Sequence[JudgedCall], sent: Sequence[JudgedCall] | None = None, ttl: str | None = None
) -> list[Played]:
    """From an empty cache. `sent` has a rewritten version of each recorded call, and `ttl` replaces its lifetimes."""
    keys = {node.masked_with for node in recorded}
    cache = _Cache(ttl, keyless=any(placeholders.other_keys(*pair) for pair in combinations(keys, 2)))
    return [cache.play(*versions) for versions in zip(recorded, recorded if sent is None else sent, strict=True)]


def _input_tokens(recorded: JudgedCall, sent: JudgedCall) -> int:
    """What a rewrite adds is counted. What it leaves out still counts, since the program has to say it somewhere."""
    tokens = cache_model.tokens_in(recorded)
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
        self._chains: dict[JudgedCall, list[int]] = {}
        self._caches_replies: set[str] = set()

    def play(self, recorded: JudgedCall, node: JudgedCall) -> Played:
        tokens = _input_tokens(recorded, node)
        if recorded.failure:
            return Played(tokens)
        play = self._at_breakpoints if node.breakpoints else self._automatic
        return play(recorded, node, self._chain(node), tokens)

    def _chain(self, node: JudgedCall) -> list[int]:
        """The running hash after each number of blocks. What the parent shares is not hashed again."""
        keys, chain = self._prompt_of(node).keys, [hash(node.call.dialect.name)]
        if node.parent in self._chains and node.parent.call.dialect is node.call.dialect:
            chain = self._chains[node.parent][: common_prefix(self._prompt_of(node.parent).keys, keys) + 1]
        chain[-1:] = accumulate(keys[len(chain) - 1 :], lambda before, key: hash((before, key)), initial=chain[-1])
        self._chains[node] = chain
        if len(self._chains) > _CHAINS_KEPT:
            del self._chains[next(iter(self._chains))]
        return chain

    def _at_breakpoints(self, recorded: JudgedCall, node: JudgedCall, chain: list[int], tokens: int) -> Played:
        now, ends = node.call.started, sorted({marker.end for marker in cache_model.markers(node)} - {0})
        read_end, hit = max(self._hits(node, chain, ends), key=lambda found: found[0], default=(0, None))
        read = cached = min(hit.tokens, tokens) if hit else 0
        if hit:
            for prefix in filter(self._marked.__contains__, chain[: read_end + 1]):
                for entry in self._marked[prefix]:
                    if entry.alive(now) and entry.owner.model == hit.owner.model:
                        entry.used = now
        long, written = 0, []
        for end in ends:
            if end > read_end:
                entry = self._write(node, chain[end], end, tokens)
                written.append(entry)
                if entry.tokens:
                    cached = max(cached, entry.tokens)
                    long = cached if (entry.ttl or 0) > (node.rules.ttl_s or 300) else long
        _learn(recorded, node, tokens, hit, written)
        return Played(tokens, read, cached, long)

    def _hits(self, node: JudgedCall, chain: list[int], ends: list[int]) -> Iterator[tuple[int, _Stored]]:
        """For each marker from the last, the longest entry in its reach, until one has any."""
        limit, reach = _left_by_server(node), lookback(node)
        for before, marker in reversed(list(pairwise([0, *ends]))):
            for end in range(min(marker, limit), before, -1):
                if chain[end] not in self._marked:
                    continue
                distance = cache_model.positions_between(node, end, marker, merge_runs=node.rules.merges_tool_runs)
                if distance >= reach:
                    break
                for entry in self._marked[chain[end]]:
                    if entry.tokens and _readable_blocks(entry, node) >= end:
                        yield end, entry
                        return

    def _write(self, node: JudgedCall, prefix: int, end: int, tokens: int) -> _Stored:
        rivals = self._marked.setdefault(prefix, [])
        known = next((each for each in rivals if each.exact and each.tokens and each.owner.model == node.model), None)
        size = min(known.tokens, tokens) if known else _share(node.prompt, node.prompt.offsets[end], tokens)
        if not known and size < node.rules.minimum_tokens:
            size = 0
        ttl = TTL_SECONDS[self._ttl] if self._ttl in lifetimes_offered(node) else cache_model.lifetime(node, end)
        entry = _Stored(node, min(size, node.rules.max_cached_tokens or size), bool(known), ttl, node.call.started)
        # The oldest stays too: of many calls that start together, it is the first to be readable.
        rivals[:] = [entry, *(each for each in rivals if each.alive(node.call.started))]
        del rivals[_RIVALS_KEPT - 1 : -1]
        return entry

    def _automatic(self, recorded: JudgedCall, node: JudgedCall, chain: list[int], tokens: int) -> Played:
        rules, parent = node.rules, node.parent
        if node.names_cached_content:
            read = cache_model.stored(recorded.parent).tokens if recorded.parent else 0
        else:
            deepest = bisect_right(chain, False, key=lambda prefix: prefix not in self._passed)
            latest = (self._passed.get(chain[end]) for end in (max(deepest - 1, 0), node.prompt.history_start))
            found = {entry.owner: entry for entry in (parent and self._whole.get(parent), *latest) if entry}
            read = max((self._shared_tokens(entry, node) for entry in found.values()), default=0)
            if rules.minimum_tokens and not node.reply.self_hosted:
                read = read - read % _STORAGE_STEP if read >= rules.minimum_tokens else 0
        entry = self._whole[node] = _Stored(node, tokens, True, cache_model.lifetime(node), node.call.started)
        self._passed.update(dict.fromkeys(chain, entry))
        before = recorded.parent and recorded.parent.usage
        if before and recorded.usage and recorded.intact and (recorded.usage.read or 0) > before.input:
            self._caches_replies.add(node.host)
        return Played(tokens, min(read, tokens), min(read, tokens))

    def _shared_tokens(self, entry: _Stored, node: JudgedCall) -> int:
        pair = Pair(entry.owner, node)
        old, limit = pair.old, min(_readable_blocks(entry, node), _left_by_server(node))
        if old.unhashed:
            spoiled = (cause for cause in suspects(pair, 0) if cause.evidence == "confirmed")
            limit = min(limit, old.tools_end) if any(spoiled) else limit
        if min(pair.common, limit) == len(old.keys):
            usage = entry.owner.reply.usage
            blamed = any(cause.code == "reply-altered" for cause in node.report.causes)
            keeps_reply = blamed or node.reply.self_hosted or node.host in self._caches_replies
            if usage and keeps_reply and pair.reply_at is not None and not altered_reply(pair):
                return entry.tokens + usage.output - usage.reasoning
            return entry.tokens
        if not node.rules.reads_branches:
            return 0
        size = old.offsets[min(pair.common, limit)]
        if pair.common < min(limit, len(pair.new.keys)):
            size += _common_size(old.blocks[pair.common], pair.new.blocks[pair.common])
        return _share(old, size, entry.tokens)


def _learn(recorded: JudgedCall, node: JudgedCall, tokens: int, hit: _Stored | None, written: list[_Stored]) -> None:
    """Replace estimated sizes with the provider's counts, for the calls that follow."""
    usage, left = recorded.usage, cache_model.stored(recorded)
    if usage is None or not left.exact:
        return
    added = tokens - usage.input
    if usage.read and node.prompt.keys == recorded.prompt.keys:
        # What was read is one of this prompt's entries, perhaps one that was warm before the log began.
        read = usage.read
        nearest = min(filter(None, (hit, *written)), key=lambda entry: abs(entry.tokens - read), default=None)
        if nearest and not nearest.exact and read / ESTIMATE_MARGIN <= nearest.tokens <= read * ESTIMATE_MARGIN:
            nearest.tokens, nearest.exact = read, True
    if written and _unmarked_size(node) == _unmarked_size(recorded):
        if left.tokens:
            written[-1].tokens, written[-1].exact = left.tokens + added, True
        elif not added:
            for entry in written:
                entry.tokens = 0


def _readable_blocks(entry: _Stored, node: JudgedCall) -> int:
    """How far this call may read in an entry, if their blocks are equal."""
    owner = entry.owner
    if not entry.alive(node.call.started) or changed_model(owner, node):
        return 0
    pair = Pair(owner, node)
    if pair.overlaps or any(cause.evidence == "confirmed" for cause in identity_causes(pair)):
        return 0
    spoiled = (change.setting.spoils for change in setting_changes(owner, node) if change.setting.documented)
    return min(map(pair.old.section_start, spoiled), default=len(pair.old.keys))


def _left_by_server(node: JudgedCall) -> int:
    """How many blocks come before the first that the provider itself edits."""
    if node.parent is None or node.report.relation != "continues":
        return len(node.prompt.keys)
    pair = Pair(node.parent, node)
    edits = server_edits(pair, Entry(node.parent, 0, False))
    first = min((cause.position for cause in edits if cause.evidence == "confirmed"), default=None)
    return len(node.prompt.keys) if first is None else block_at(pair.old, first)


def _share(prompt: Prompt, size: int, tokens: int) -> int:
    return round(tokens * size / (prompt.offsets[-1] or 1))


def _common_size(old: Block, new: Block) -> int:
    before, after = (dumps((block.role, block.value)).decode("latin-1") for block in (old, new))
    return old.size * common_prefix(before, after) // len(before)


def _unmarked_size(node: JudgedCall) -> int:
    return node.prompt.offsets[-1] - node.prompt.offsets[cache_model.cached_end(node)]


def _section_sizes(prompt: Prompt) -> list[int]:
    edges = (prompt.offsets[end] for end in (0, prompt.tools_end, prompt.history_start, len(prompt.keys)))
    return [stop - start for start, stop in pairwise(edges)]
