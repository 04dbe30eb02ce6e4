from collections.abc import Iterator
from itertools import takewhile

from msgspec.structs import replace

from replay.analysis.blame import reads_past
from replay.analysis.cache.entries import tokens_in
from replay.analysis.cause import Category, CauseKind, DetectedCause, Facts, Page, Quoting, Words
from replay.analysis.detection import CHANGED, MISSED, REPLY_NOT_READ, UNEXPLAINED, Puzzle, Step
from replay.analysis.pair import Pair
from replay.causes._blocks import IN_HISTORY, change_cause
from replay.causes._turns import is_next_turn, turns_to_learn_from
from replay.model.blocks import Block
from replay.model.call import Visible
from replay.model.location import Location
from replay.wording import counted

THINKING_DROPPED = CauseKind(
    code="thinking-dropped",
    needs=Visible.HISTORY,
    is_edit=True,
    check="changed-request",
    provider_reasons=IN_HISTORY,
    remedy="the reasoning blocks stay",
    page=Page(
        title="Reasoning blocks left the history.",
        meaning="Either the client rebuilt the history without them, or the server removed them: older Claude models, "
        "and OpenAI models with reasoning.context set to current_turn, do so when a new user message arrives.",
        broken='history.append({"role": "assistant", "content": [b for b in reply.content if b.type != "thinking"]})',
        repaired='history.append({"role": "assistant", "content": reply.content})',
    ),
)

_SEND_BACK = "send assistant turns back exactly as they came, with their reasoning blocks and signatures"


class DroppedByClient(Facts, frozen=True):
    kind = THINKING_DROPPED
    count: int

    def words(self, quote: Quoting) -> Words:
        return Words(f"{counted(self.count, 'reasoning block')} left the history", _SEND_BACK)


class DroppedByServer(Facts, frozen=True):
    kind = THINKING_DROPPED
    obstacle = "the provider drops this reasoning itself"
    could_not_verify: bool
    advice: str

    @property
    def category(self) -> Category:
        return "provider"

    def words(self, quote: Quoting) -> Words:
        which = "that it cannot verify" if self.could_not_verify else "once a new user message arrives"
        return Words(f"the server drops earlier reasoning {which}", self.advice)


class NotSentBack(Facts, frozen=True):
    kind = THINKING_DROPPED
    obstacle = "the reasoning never entered the history"
    was_cached: bool

    def words(self, quote: Quoting) -> Words:
        why = "the provider had cached it" if self.was_cached else "this provider names that as a cause of misses"
        return Words(f"the last reply went back without its reasoning, and {why}", _SEND_BACK)


class DroppedByTemplate(Facts, frozen=True):
    kind = THINKING_DROPPED
    obstacle = "the server drops this reasoning itself"

    def words(self, quote: Quoting) -> Words:
        return Words(
            "it missed at a new user message, from which on many chat templates leave out earlier reasoning",
            "have the template keep it: preserve_thinking=true does that for Qwen, and clear_thinking=false for GLM",
        )


@REPLY_NOT_READ.detector(order=10)
def cached_reasoning_left_out(step: Step) -> Iterator[DetectedCause]:
    """For a reply that was cached along with the results of the server's tools."""
    pair, child = step.pair, step.child
    made = max((at for at, block in enumerate(pair.reply) if block.kind == "other"), default=0)
    if step.expected.has_reply and (reasoning := [block for block in pair.reply[:made] if block.kind == "thinking"]):
        location, end = Location(pair.new.path(pair.new_turn)), pair.old.position(len(pair.old.keys))
        if _lacks(pair, reasoning):
            yield DetectedCause(NotSentBack(was_cached=True), location, end, group=("reply",))
        elif _server_drops(step):
            facts = DroppedByServer(child.reply.dropped_thinking, child.call.dialect.thinking_advice)
            yield DetectedCause(facts, location, end, group=("server",))


@UNEXPLAINED.detector(order=15)
def dropped_by_template(puzzle: Puzzle) -> Iterator[DetectedCause]:
    """For an open model, whose chat template we do not know. Only if recent turns with a new question missed too."""
    step, old = puzzle.step, puzzle.step.pair.old
    if step.child.rules.minimum_tokens or not is_next_turn(puzzle) or (first := _first_stale(step)) is None:
        return
    cause = DetectedCause(DroppedByTemplate(), Location(old.path(first)), old.position(first), "suspected")
    hits = (turn for turn in turns_to_learn_from(puzzle) if turn.judgement.verdict == "hit")
    steps = (Step.between(turn.parent, turn) for turn in hits if turn.parent)
    if not reads_past(step, cause) and not any(map(_read_stale_reasoning, steps)):
        yield replace(cause, group=("server",))


def _read_stale_reasoning(step: Step) -> bool:
    first = _first_stale(step)
    return first is not None and step.read_tokens > tokens_in(step.parent, first + 1) + step.child.server.step_tokens


def _first_stale(step: Step) -> int | None:
    return _first_rendered(step, since_question=True) if _has_new_question(step.pair) else None


@UNEXPLAINED.detector(order=50)
def needed_reasoning_left_out(puzzle: Puzzle) -> Iterator[DetectedCause]:
    pair, child = puzzle.step.pair, puzzle.step.child
    reasoning = [block for block in pair.reply if block.kind == "thinking"]
    if child.rules.needs_reasoning and reasoning and pair.reply_at is not None and _lacks(pair, reasoning):
        location = Location(pair.new.path(pair.reply_at))
        yield DetectedCause(NotSentBack(was_cached=False), location, evidence="suspected", group=("reply",))


def _lacks(pair: Pair, reasoning: list[Block]) -> bool:
    """Whether the new turn has fewer blocks of reasoning. Clients rebuild them, so their keys tell nothing."""
    return sum(block.kind == "thinking" for _, block in pair.new.blocks_from(pair.new_turn)) < len(reasoning)


@CHANGED.detector(order=32)
def dropped_by_client(step: Step) -> Iterator[DetectedCause]:
    if dropped := step.changes.reasoning:
        yield change_cause(step, dropped[0], DroppedByClient(len(dropped)))


@MISSED.detector(order=51)
def dropped_by_server(step: Step) -> Iterator[DetectedCause]:
    child, old = step.child, step.pair.old
    # Without the system prompt, any reasoning seems to lie at the start, where it would explain every miss.
    if step.continues and Visible.SYSTEM in step.visible and (first := _first_dropped(step)) is not None:
        yield DetectedCause(
            DroppedByServer(child.reply.dropped_thinking, child.call.dialect.thinking_advice),
            Location(old.path(first)),
            old.position(first),
            evidence="confirmed" if child.reply.dropped_thinking or child.rules.cache == "breakpoint" else "suspected",
            group=("server",),
        )


def _first_dropped(step: Step) -> int | None:
    """The first reasoning block that the server rendered for the parent, and no longer does."""
    return _first_rendered(step, since_question=not step.child.reply.dropped_thinking) if _server_drops(step) else None


def _first_rendered(step: Step, *, since_question: bool) -> int | None:
    """A server that drops reasoning at each question did not render, for the parent, any before its last one."""
    pair, end = step.pair, step.expected.end
    rendered = takewhile(lambda entry: not (since_question and _is_from_user(entry[1])), pair.old.blocks_backwards())
    return min(
        (i for i, block in rendered if block.kind == "thinking" and i < end and block.key in pair.new_keys),
        default=None,
    )


def _server_drops(step: Step) -> bool:
    child = step.child
    keeps = child.rules.keeps_thinking if child.reply.keeps_thinking is None else child.reply.keeps_thinking
    drops_at_question = not (keeps or child.options.keeps_thinking)
    return child.reply.dropped_thinking or (drops_at_question and _has_new_question(step.pair))


def _has_new_question(pair: Pair) -> bool:
    return any(_is_from_user(block) for _, block in pair.new.blocks_from(pair.new_turn))


def _is_from_user(block: Block) -> bool:
    return block.role == "user" and block.kind in ("text", "media")
