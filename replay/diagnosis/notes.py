"""What limits a diagnosis, in words: for one call, and for a whole target."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from replay.analysis.blind_spots import Note
from replay.analysis.stages import JudgedCall
from replay.causes._lapses import how_to_record
from replay.causes.not_visible import PART_NAMES
from replay.diagnosis.results import CallReport
from replay.model.call import WITHOUT_REQUEST, Logged, Visible, Writer
from replay.model.dialect import Dialect
from replay.wording import counted, listed, no_price

_OTHER_KEYS = (
    "the two calls were masked under different keys; with one REPLAY_KEY on every host, a change of {} would show"
)
NOTES = {
    Note.SORTED_BY_LOGGER: "the logger sorted the keys, so a change in their order cannot be seen",
    Note.CUT_BY_LOGGER: "the logger cut or masked text, so a change inside those parts cannot be seen",
    Note.REPLACED_BY_LOGGER: "a value that also changes on hits is left out: the logger or a gateway replaces it",
    Note.MASKED_OTHERWISE: "a value is masked in only one call, or under another key, so a change in it cannot be seen",
    Note.DAMAGED: "part of the request was lost with a damaged line, so a change there cannot be seen",
    Note.HISTORY_NOT_LOGGED: (
        "the history starts on the server, in a call that was not logged, so a change in it cannot be seen"
    ),
    Note.NO_TIMES: "the log has no times, so expiry and concurrency cannot be seen",
    Note.LOGGED_TWICE: "the log holds this call twice",
    Note.READ_TOO_LITTLE: "the provider read less than the usual rules leave readable after this change",
    Note.PARENT_BY_COUNTS: "only their token counts suggest that these two calls are turns of one conversation",
    Note.OTHER_KEY_HIDES_ALL: _OTHER_KEYS.format("any text, tool or API key"),
    Note.OTHER_KEY_HIDES_VALUES: _OTHER_KEYS.format("a masked value or API key"),
    Note.OTHER_KEY_HIDES_CREDENTIAL: _OTHER_KEYS.format("API key"),
}
_OTHER_KEY = {Note.OTHER_KEY_HIDES_ALL, Note.OTHER_KEY_HIDES_VALUES, Note.OTHER_KEY_HIDES_CREDENTIAL}


class Limits(Struct, frozen=True, array_like=True, gc=False):
    """What one call adds to the notes. Most calls of a log have equal ones."""

    visible: Visible
    writer: Writer | None
    host: str
    failed: bool
    has_counts: bool
    usage_hint: str
    """Set if it succeeded and reports no cached tokens."""
    counts_cache_twice: bool
    notes: tuple[Note, ...]
    self_hosted: bool

    @classmethod
    def of(cls, judged: JudgedCall) -> "Limits":
        call, failed = judged.call, bool(judged.failure)
        hint = "" if judged.usage or failed else call.dialect.usage_hint if call.reply else Dialect.usage_hint
        has_counts, twice = judged.reply.usage is not None, judged.server.counts_cache_twice
        return cls(
            call.visible,
            call.writer,
            judged.host,
            failed,
            has_counts,
            hint,
            twice,
            judged.judgement.notes,
            judged.reply.self_hosted,
        )


class Pricing(NamedTuple):
    """How far a call has a price."""

    model: str
    has_cost: bool
    lacks_loss: bool
    lacks_cost: bool


def pricings_of(calls: Sequence[CallReport], limits: Sequence[Limits]) -> set[Pricing]:
    """The two lists are of the same calls."""
    found = {
        (
            f"{call.model} on your own server" if kind.self_hosted and call.model else call.model,
            call.cost_usd is not None,
            call.lost_usd is None and not kind.failed,
            bool(call.lost_tokens),
            bool(call.input_tokens),
        )
        for call, kind in zip(calls, limits, strict=True)
    }
    return {
        Pricing(model, has_cost, is_unknown and lost, is_unknown and sent and not has_cost)
        for model, has_cost, is_unknown, lost, sent in found
    }


def notes_on(kinds: Counter[Limits], pricings: set[Pricing]) -> Iterator[str]:
    """What limits the diagnosis as a whole."""
    yield from _what_the_log_lacks(kinds)
    if blind := Counter({kind: count for kind, count in kinds.items() if kind.usage_hint}):
        count, hints = blind.total(), dict.fromkeys(kind.usage_hint for kind in blind)
        told = f"{counted(count, 'call reports', 'calls report')} no cached tokens, so the verdict is predicted."
        reporting = {kind.host for kind in kinds if kind.has_counts and not kind.usage_hint}
        if all(kind.has_counts and kind.host not in reporting for kind in blind):
            told = f"{counted(count, 'call')} went to a server that reports no cache figures at all."
        yield f"{told} {' '.join(hints)}"
    if any(kind.counts_cache_twice for kind in kinds):
        yield "The server counts cached tokens in its input too, so clients show twice the input. It is corrected here."
    if copies := sum(count for kind, count in kinds.items() if Note.LOGGED_TWICE in kind.notes):
        yield f"The log holds {counted(copies, 'call')} twice. A copy adds to what was spent, but is no miss."
    if unseen := sum(count for kind, count in blind.items() if not _OTHER_KEY.isdisjoint(kind.notes)):
        yield f"Changes may be unseen in {counted(unseen, 'call')}: set one REPLAY_KEY on every host."
    # Where some calls have a price, a bill that leaves the others out would mislead.
    partly = {each.model for each in pricings if each.has_cost}
    if unpriced := {each.model or "this model" for each in pricings if each.lacks_loss or (partly and each.lacks_cost)}:
        yield no_price([f"reads of {model}" if model in partly else model for model in sorted(unpriced)])


def without_request(call: Logged) -> str:
    """Why a command cannot work on this call, and what to do about that."""
    source = f"this log of {call.writer.name}" if call.writer else "this log"
    return f"{source} gives only the usage. To have the request next time, {how_to_record(call.writer)}"


def _what_the_log_lacks(kinds: Counter[Limits]) -> Iterator[str]:
    """One line, however many tools wrote the log."""
    lacking = Counter({kind: n for kind, n in kinds.items() if not all(part in kind.visible for part in PART_NAMES)})
    if not lacking:
        return
    usual = lacking.most_common(1)[0][0]
    share = "" if lacking.total() == kinds.total() else f" for {counted(lacking.total(), 'call')}"
    if usual.visible in WITHOUT_REQUEST:
        lacks = f"the requests{share}, so verdicts come from usage alone"
    else:
        lacks = listed([name for part, name in PART_NAMES.items() if part not in usual.visible], 6) + share
    yield f"This log lacks {lacks}. To see more next time, {how_to_record(usual.writer)}."
