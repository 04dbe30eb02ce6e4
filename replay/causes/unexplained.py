from collections.abc import Iterator

from replay.analysis.blind_spots import Note
from replay.analysis.cause import CauseKind, DetectedCause, Facts, Page, Quoting, Words
from replay.analysis.detection import UNEXPLAINED, Puzzle
from replay.causes._lapses import RECORD
from replay.causes._turns import is_own_server, missed, surer_way, turns_to_learn_from
from replay.wording import duration

UNEXPLAINED_MISS = CauseKind(
    code="unexplained",
    category="unknown",
    obstacle="nothing that we can see caused it",
    page=Page(
        title="The provider missed, and nothing that replay can see accounts for it.",
        meaning="Automatic caches are best effort: entries are evicted, and requests land on other machines. A few "
        "such misses are normal there. On Claude they are rare, so look for a gateway that changes requests after "
        "they were logged.",
        broken="client.responses.create(model=model, input=history)",
        repaired="client.responses.create(model=model, input=history, prompt_cache_key=thread_id)",
    ),
)

_LONG_PAUSE_S = 120  # From here on, a pause makes an eviction likely enough to mention.
_FIRST_TURNS = 2  # An automatic cache may take this long to warm up.
_OFTEN_MISSES, _OFTEN_SHARE = 3, 0.4  # Healthy automatic caches miss on up to a quarter of the turns.
_NEXT_STEPS = {
    "other-keys": "set one REPLAY_KEY on every host, so that the next such miss can be explained",
    "lossy-log": RECORD,
    "batch": "a batch's requests run in any order and many at once: send one alone first, with the longest lifetime",
    "gateway": "look for a gateway that rewrites requests or switches accounts; else ask the provider",
    "never-read": (
        "check that this endpoint caches prompts of this size at all: nothing in the session had been read by then"
    ),
    "own-server": "see the server's log: it may have restarted, or served requests that are not in this log",
    "often": "this is too frequent for eviction: look for a balancer or gateway in between, or ask the provider",
    "eviction": "nothing, while it stays rare: automatic caches evict and reroute without notice",
}


class NoCause(Facts, frozen=True):
    kind = UNEXPLAINED_MISS
    next_step: str
    stopped_early: bool
    gap_s: float

    def words(self, quote: Quoting) -> Words:
        summary, fix = "the provider missed, although nothing that we can see changed", self.next_step
        if self.stopped_early:
            summary = "the provider stopped reading well before the first change that we can see"
        is_long = fix == _NEXT_STEPS["eviction"] and self.gap_s > _LONG_PAUSE_S
        return Words(summary, f"{fix}, here after {duration(self.gap_s)} idle" if is_long else fix)


@UNEXPLAINED.detector()
def no_cause(puzzle: Puzzle) -> Iterator[DetectedCause]:
    guess = _best_guess(puzzle)
    own = surer_way(puzzle.step.child) if guess in ("never-read", "often", "eviction") else ""
    facts = NoCause(own or _NEXT_STEPS[guess], puzzle.stopped_early, puzzle.step.pair.gap or 0)
    yield DetectedCause(facts, evidence="suspected")


def _best_guess(puzzle: Puzzle) -> str:
    pair, child = puzzle.step.pair, puzzle.step.child
    if pair.other_keys or (child.breakpoints and pair.hides_secrets):
        return "other-keys"
    if Note.SORTED_BY_LOGGER in puzzle.notes and child.breakpoints:
        return "lossy-log"
    if pair.parent.reply.service_tier == child.reply.service_tier == "batch":
        return "batch"
    if child.breakpoints and not child.rules.implicit_breakpoints:
        return "gateway"
    if is_own_server(child):
        return "own-server"
    if not puzzle.session_ever_read and child.turn > _FIRST_TURNS:
        return "never-read"
    turns = turns_to_learn_from(puzzle)
    misses = 1 + sum(map(missed, turns))
    return "often" if misses >= _OFTEN_MISSES and misses > len(turns) * _OFTEN_SHARE else "eviction"
