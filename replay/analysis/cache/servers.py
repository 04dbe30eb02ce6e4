"""What a log shows of each server's ways: its storage step, how it counts, and how busy it is.

The declared rules are the starting point. Each call adds to what is known for the calls after it, and a whole log
is judged again if that came too late for some.
"""

from itertools import pairwise
from math import gcd

from msgspec.structs import replace

from replay.analysis.cache.rules import leaves_zero_out
from replay.analysis.cache.tolerances import DRIFT_TOKENS
from replay.analysis.latest import Latest
from replay.analysis.pair import Match, Pair
from replay.analysis.stages import ParsedCall, Server
from replay.model.usage import Usage

_SERVERS_KEPT = 1024
_READS_KEPT = 32
_SMALLEST_BLOCK = 16  # Servers that store in blocks use a multiple of this many tokens.
_LARGEST_GUESS, _LARGEST_STEP = 2304, 16384  # Steps above the first are rare, and need three reads to be believed.
_OFF_STEP = 0.06  # How far from a whole number of steps such a server's reads may move, as a share of one step.


class _Seen:
    """Of one model on one host, in one wire format."""

    def __init__(self) -> None:
        self.reads: dict[int, bool] = {}
        """The latest counts of tokens read, each with whether it stayed level from one turn to the next."""
        self.gave_zero = False
        self.counts_cache_twice = False
        # Of the calls that were judged before all this was known:
        self.had_no_count = self.may_have_counted_twice = False
        self.least_shortfall = _LARGEST_STEP

    def step(self, *, may_guess: bool) -> int:
        return max(_exact_step(self.reads, may_guess=may_guess), _rough_step(self.reads)) if self.reads else 0

    @property
    def came_late(self) -> bool:
        """Whether an earlier call would now be judged otherwise."""
        return (
            (self.had_no_count and bool(self.reads) and not self.gave_zero)
            or (self.may_have_counted_twice and self.counts_cache_twice)
            or self.least_shortfall < self.step(may_guess=False)
        )


class Servers:
    def __init__(self) -> None:
        self._seen = Latest[tuple[str, str, str], _Seen](_SERVERS_KEPT)
        self._work = Latest[str, int](_SERVERS_KEPT)

    def with_hindsight(self) -> "Servers | None":
        """What to start from if the same calls are judged again. None if that would change nothing."""
        if not any(seen.came_late for seen in self._seen.values()):
            return None
        again = Servers()
        again._seen = self._seen
        return again

    def learn(self, parsed: ParsedCall, match: Match | None) -> tuple[ParsedCall, Server]:
        """The call with its usage in our terms, and what is known of its server."""
        key = (parsed.host, parsed.model, parsed.call.dialect.name)
        self._seen.keep(key, seen := self._seen.get(key) or _Seen())
        pair = match.pair if match and match.continues and match.pair.intact else None
        usage, work, step = parsed.reply.usage, self._work.get(parsed.host, 0), parsed.rules.step_tokens
        if usage is None:
            return parsed, Server(step, work)
        if (meant := _as_meant(usage, parsed, pair, seen)) is not usage:
            parsed = replace(parsed, usage=meant, reply=replace(parsed.reply, usage=meant))
        self._work.keep(parsed.host, work + meant.input - (meant.read or 0))
        if meant.read is None:
            seen.had_no_count = True
            return parsed, Server(step, work)
        seen.gave_zero |= usage.read == 0
        if meant.read and not meant.write and not parsed.reply.summed:
            is_level = pair is not None and abs(meant.read - pair.parent.read_tokens) <= DRIFT_TOKENS
            seen.reads[meant.read] = seen.reads.pop(meant.read, False) or is_level
            if len(seen.reads) > _READS_KEPT:
                del seen.reads[next(iter(seen.reads))]
        parent = match.pair.parent if match else None
        if parent and parent.usage and parent.usage.input - meant.read > step:  # Else the declared step will do.
            may_guess = not parsed.rules.minimum_tokens and parent.judgement.verdict != "miss"
            step = max(step, seen.step(may_guess=may_guess))
            if (shortfall := parent.usage.input - meant.read) > step:
                seen.least_shortfall = min(seen.least_shortfall, shortfall)
        return parsed, Server(step, work, counts_cache_twice=seen.counts_cache_twice)


def _as_meant(usage: Usage, parsed: ParsedCall, pair: Pair | None, seen: _Seen) -> Usage:
    """The usage, corrected for this server's way of counting. `pair` is set if the call only adds to its parent."""
    if usage.read is None:
        omits_zero = (leaves_zero_out(parsed.call, parsed.rules) or bool(seen.reads)) and not seen.gave_zero
        return replace(usage, read=0) if omits_zero else usage
    cached = usage.read + (usage.write or 0)
    if usage.read > usage.input + DRIFT_TOKENS:  # Its input count must leave the cache out.
        return replace(usage, input=usage.input + cached)
    if not cached or usage.input < 2 * cached or parsed.reply.summed or not parsed.call.dialect.reports_writes:
        return usage
    seen.counts_cache_twice |= pair is not None and _counts_cache_twice(usage, pair)
    seen.may_have_counted_twice |= not seen.counts_cache_twice
    return replace(usage, input=usage.input - cached) if seen.counts_cache_twice else usage


def _counts_cache_twice(usage: Usage, pair: Pair) -> bool:
    """Whether the count that should leave cached tokens out is really the whole prompt.

    Then a call reads about that count of its parent's, and only that count grows as the prompt does.
    """
    before, read = pair.parent.usage, usage.read or 0
    if before is None or pair.parent.reply.summed or read <= (before.read or 0):
        return False
    if any(block.kind not in ("text", "call", "result") for _, block in pair.new.blocks_from(pair.new_turn)):
        return False
    was, now = (each.input - (each.read or 0) - (each.write or 0) for each in (before, usage))
    growth = pair.new.offsets[-1] / (pair.old.offsets[-1] or 1)
    fits_better = abs(now / (was or 1) - growth) < abs(usage.input / before.input - growth)
    return was - pair.child.rules.step_tokens <= read <= was + before.output and was <= now and fits_better


def _exact_step(reads: dict[int, bool], *, may_guess: bool) -> int:
    """The size of the blocks of which every read is a whole number. With few reads, the largest that is usual."""
    common = gcd(*reads)
    if not common or common % _SMALLEST_BLOCK:
        return 0
    if len(reads) >= 3 and common <= _LARGEST_STEP:
        return common
    sizes = range(_LARGEST_GUESS, 0, -_SMALLEST_BLOCK) if may_guess else ()
    return next((size for size in sizes if common % size == 0), 0)


def _rough_step(reads: dict[int, bool]) -> int:
    """For reads that stay level while a prompt grows, and then jump by about the same amount each time."""
    jumps = [after - before for before, after in pairwise([0, *sorted(reads)]) if after - before > DRIFT_TOKENS]
    if len(jumps) < 2 or not any(reads.values()) or (step := min(jumps)) > _LARGEST_GUESS:
        return 0
    fits = all(abs(jump / step - round(jump / step)) <= _OFF_STEP for jump in jumps)
    return round(step * (1 + _OFF_STEP)) if fits else 0
