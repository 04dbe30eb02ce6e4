"""Suspects under `cache-identity`: the server has several caches, and nothing in the log says which one answered."""

from collections import Counter
from collections.abc import Iterator
from math import gcd

from replay.analysis.cache.entries import stored
from replay.analysis.cache.tolerances import BLOCK_TOKENS, ROUNDING_TOKENS
from replay.analysis.cause import DetectedCause, Facts, Quoting, Words
from replay.analysis.detection import SHORT_READ, UNEXPLAINED, Puzzle, Step
from replay.analysis.stages import JudgedCall, LinkedCall
from replay.causes._turns import also_for, earlier_turns, is_next_turn, is_own_server, missed, turns_to_learn_from
from replay.causes.cache_identity import CACHE_IDENTITY
from replay.model.rules import Rules

# One read often matches an older turn by chance. It takes two that lag by the same number of turns, or any three.
_LEAST_ALIKE, _LEAST_UNLIKE = 2, 3
_NO_PIN = "only the server or its balancer decides where a request goes"


class ReadsAnOlderTurn(Facts, frozen=True):
    kind = CACHE_IDENTITY
    obstacle = _NO_PIN
    turns_back: int
    is_own_server: bool
    rules: Rules

    def words(self, quote: Quoting) -> Words:
        fix = "make the gateway keep each conversation on one account or deployment"
        if self.is_own_server:
            fix = "route each conversation to one replica: by a session header, or with a prefix-aware balancer"
        elif self.rules.affinity:
            fix = _pin_with(self.rules.affinity)
        elif self.rules.cache == "automatic" and self.rules.surer_way:
            fix = f"{fix}; {self.rules.surer_way}"
        return Words(
            f"calls read only what the one {self.turns_back} turns back had left, as when they reach several replicas",
            fix,
        )


class NoAffinity(Facts, frozen=True):
    kind = CACHE_IDENTITY
    obstacle = _NO_PIN
    names: tuple[str, ...]

    def words(self, quote: Quoting) -> Words:
        summary = f"each of this provider's machines has its own cache, and the log shows no {self.names[0]}"
        return Words(summary, _pin_with(self.names))


def _pin_with(names: tuple[str, ...]) -> str:
    return f"send a constant {' or '.join(names)} with all calls of a conversation"


@UNEXPLAINED.detector(order=20)
def reads_an_older_turn(puzzle: Puzzle) -> Iterator[DetectedCause]:
    child = puzzle.step.child
    # Where steps are large, a read that is one step behind always matches some turn.
    if is_next_turn(puzzle) and child.server.step_tokens <= Rules().step_tokens:
        yield from _rotation(child, [turn for turn in turns_to_learn_from(puzzle) if missed(turn)])


@SHORT_READ.detector()
def lags_by_short_turns(step: Step) -> Iterator[DetectedCause]:
    """Only on a server of one's own that may have replicas, and whose reads show that its blocks are small."""
    child = step.child
    if is_own_server(child) and not child.reply.self_hosted:
        turns = list(earlier_turns(child))
        if gcd(child.read_tokens, *(turn.read_tokens for turn in turns)) <= BLOCK_TOKENS:
            yield from _rotation(child, [turn for turn in turns if missed(turn) or _fell_short(turn)])


def _fell_short(turn: JudgedCall) -> bool:
    return turn.judgement.verdict == "hit" and turn.judgement.expected_tokens - turn.read_tokens > BLOCK_TOKENS


def _rotation(child: LinkedCall, short: list[JudgedCall]) -> Iterator[DetectedCause]:
    """`short` are the earlier turns that read too little."""
    if back := _turns_back(child):
        earlier = {turn.read_tokens: _turns_back(turn) for turn in short}
        lags = Counter(filter(None, (earlier | {child.read_tokens: back}).values()))
        if lags[back] >= _LEAST_ALIKE or lags.total() >= _LEAST_UNLIKE:
            facts = ReadsAnOlderTurn(back, is_own_server(child), child.rules)
            yield also_for(short, DetectedCause(facts, evidence="suspected", group=("replicas",)))


def _turns_back(call: LinkedCall) -> int:
    """To the turn whose entry it read, if that is not its parent. Else 0."""
    read = call.read_tokens
    for back, turn in enumerate(earlier_turns(call) if read else (), 1):
        left, said = stored(turn).tokens, turn.usage.output if turn.usage else 0
        short, over = (ROUNDING_TOKENS, ROUNDING_TOKENS) if turn.breakpoints else (BLOCK_TOKENS, said)
        if back > 1 and left - short <= read <= left + over:
            return back
    return 0


@UNEXPLAINED.detector(order=55)
def no_affinity(puzzle: Puzzle) -> Iterator[DetectedCause]:
    child = puzzle.step.child
    headers, names = child.call.envelope.headers, child.rules.affinity
    if names and not any(name in headers or child.call.request.get(name) for name in names):
        yield DetectedCause(NoAffinity(names), evidence="suspected", group=("affinity",))
