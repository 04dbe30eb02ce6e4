"""What the causes that show only across the turns of a conversation have in common."""

from collections.abc import Callable, Iterable, Iterator
from ipaddress import ip_address

from msgspec.structs import replace

from replay.analysis.blind_spots import Note
from replay.analysis.cause import DetectedCause, Revision
from replay.analysis.detection import Puzzle
from replay.analysis.stages import JudgedCall, LinkedCall
from replay.model.location import Location

_TURNS_SEEN = 12  # Enough for a rotation over eight replicas to come round.
_HIDING = {Note.CUT_BY_LOGGER, Note.DAMAGED}
_LOCAL_NAMES = (".local", ".internal", ".svc", ".lan")


def earlier_turns(call: LinkedCall) -> Iterator[JudgedCall]:
    """The latest first, for as long as each call only added to the one before it."""
    for _ in range(_TURNS_SEEN):
        if not (call.continues and call.intact) or (parent := call.parent) is None or parent.usage is None:
            return
        yield (call := parent)


def turns_to_learn_from(puzzle: Puzzle) -> list[JudgedCall]:
    """Those of the earlier turns that themselves only added to a turn, so that no edit decided how they fared."""
    return [turn for turn in earlier_turns(puzzle.step.child) if turn.continues and turn.intact]


def is_next_turn(puzzle: Puzzle) -> bool:
    """Whether the log shows that the call only adds to its parent, so that its miss is the server's doing."""
    step = puzzle.step
    may_hide_order = Note.SORTED_BY_LOGGER in puzzle.notes and step.child.breakpoints
    may_hide = step.pair.other_keys or may_hide_order or not _HIDING.isdisjoint(puzzle.notes)
    return step.continues and step.pair.intact and step.child.usage is not None and not may_hide


def missed(turn: JudgedCall) -> bool:
    """Whether it missed with no confirmed cause, such as an edit or a long pause."""
    cause = turn.judgement.main_cause
    return turn.judgement.verdict == "miss" and cause is not None and cause.evidence == "suspected"


def also_for(
    turns: Iterable[JudgedCall], cause: DetectedCause, where: Callable[[LinkedCall], Location] = lambda turn: Location()
) -> DetectedCause:
    """The cause, with revisions that make it these turns' cause too, where theirs was only a guess at no place."""
    guessed = ((turn, turn.judgement.main_cause) for turn in turns if missed(turn))
    revisions = (
        Revision(turn.id, was, replace(cause, role="counted", location=where(turn)))
        for turn, was in guessed
        if was and was.kind is not cause.kind and not was.location.path and not was.kind.outranks_suspects
    )
    return replace(cause, revisions=tuple(revisions))


def surer_way(call: LinkedCall) -> str:
    """What its provider offers against misses by chance, unless the call does that already."""
    return "" if call.options.has_routing_key else call.rules.surer_way


def is_own_server(call: LinkedCall) -> bool:
    """Whether it says so, or is on a private network and serves no model that only its maker hosts."""
    if call.reply.self_hosted:
        return True
    if call.rules.minimum_tokens:  # Only a hosted model has one.
        return False
    name = call.host.rpartition("]")[0].lstrip("[") or call.host.partition(":")[0]
    try:
        return not ip_address(name).is_global
    except ValueError:
        return bool(name) and ("." not in name or name.endswith(_LOCAL_NAMES))
