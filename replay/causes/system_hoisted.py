from collections.abc import Iterator

from replay.analysis.cache.entries import ESTIMATE_MARGIN, tokens_in
from replay.analysis.cache.tolerances import SLACK_TOKENS
from replay.analysis.cause import CauseKind, DetectedCause, Facts, Page, Quoting, Words
from replay.analysis.detection import UNEXPLAINED, Puzzle
from replay.analysis.stages import LinkedCall
from replay.causes._turns import also_for, is_next_turn, missed, turns_to_learn_from
from replay.model.blocks import INSTRUCTING_ROLES
from replay.model.call import Visible
from replay.model.location import Location

SYSTEM_HOISTED = CauseKind(
    code="system-hoisted",
    needs=Visible.HISTORY,
    obstacle="only you can tell whether the message may take another role",
    page=Page(
        title="The server moves a system message from the end of the conversation to its start.",
        meaning="Many gateways and chat templates gather all system messages at the front. A new one then lands "
        "ahead of the history, which is processed again, although the request only grew at its end.",
        broken='history.append({"role": "system", "content": reminder})',
        repaired='history.append({"role": "user", "content": f"<reminder>{reminder}</reminder>"})',
    ),
)


class AddsSystemMessage(Facts, frozen=True):
    kind = SYSTEM_HOISTED

    def words(self, quote: Quoting) -> Words:
        return Words(
            "the calls that miss add a system message, which the server seems to move ahead of the history",
            "send this message with the user role",
        )


@UNEXPLAINED.detector(order=10)
def adds_system_message(puzzle: Puzzle) -> Iterator[DetectedCause]:
    """Only if recent turns agree: those that added one missed, and no other did."""
    child, prompt = puzzle.step.child, puzzle.step.pair.new
    if not is_next_turn(puzzle) or (index := _added_system_message(child)) is None:
        return
    hoisted = sum(block.size for _, block in prompt.blocks_from(0) if block.role in INSTRUCTING_ROLES)
    front = tokens_in(child) * (prompt.offsets[prompt.history_start] + hoisted) / prompt.offsets[-1]
    turns = [turn for turn in turns_to_learn_from(puzzle) if turn.judgement.verdict == "hit" or missed(turn)]
    if child.read_tokens > front * ESTIMATE_MARGIN + SLACK_TOKENS:
        return
    if any(missed(turn) != (_added_system_message(turn) is not None) for turn in turns if _had_history_to_lose(turn)):
        return
    # A server that never reads anything proves nothing. A model's own maker does not hoist, so once may be chance.
    ever_read = child.read_tokens or any(turn.read_tokens for turn in turns)
    if ever_read and (not child.rules.ttl_documented or any(map(missed, turns))):
        position = puzzle.step.pair.old.position(prompt.history_start)
        cause = DetectedCause(AddsSystemMessage(), Location(prompt.path(index)), position, evidence="suspected")
        yield also_for(turns, cause, _where)


def _where(turn: LinkedCall) -> Location:
    index = _added_system_message(turn)
    return Location() if index is None else Location(turn.prompt.path(index))


def _added_system_message(call: LinkedCall) -> int | None:
    return next(
        (index for index, block in call.prompt.blocks_from(call.common) if block.role in INSTRUCTING_ROLES), None
    )


def _had_history_to_lose(turn: LinkedCall) -> bool:
    """A turn with a history shorter than the cache's step is a hit even if it loses all of it."""
    history = tokens_in(turn, turn.common) - tokens_in(turn, turn.prompt.history_start)
    return turn.breakpoints or history > turn.server.step_tokens
