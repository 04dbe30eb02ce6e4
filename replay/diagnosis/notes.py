"""What limits a diagnosis, in words: for one call, and for a whole target."""

from collections import Counter
from collections.abc import Iterator, Sequence

from replay.analysis.blind_spots import Note
from replay.analysis.stages import JudgedCall
from replay.causes._lapses import how_to_record
from replay.causes.not_visible import PART_NAMES
from replay.diagnosis.results import CallReport
from replay.model.call import WITHOUT_REQUEST, Logged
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


def notes_on(calls: Sequence[tuple[JudgedCall, CallReport]]) -> Iterator[str]:
    """What limits the diagnosis as a whole."""
    sent = [judged for judged, _ in calls]
    yield from _what_the_log_lacks(sent)
    if blind := [judged for judged in sent if judged.usage is None and not judged.failure]:
        hints = dict.fromkeys(each.call.dialect.usage_hint if each.call.reply else Dialect.usage_hint for each in blind)
        verb = "reports" if len(blind) == 1 else "report"
        told = f"{counted(len(blind), 'call')} {verb} no cached tokens, so the verdict is predicted."
        if _never_reports(blind, sent):
            told = f"{counted(len(blind), 'call')} went to a server that reports no cache figures at all."
        yield f"{told} {' '.join(hints)}"
    if any(judged.server.counts_cache_twice for judged in sent):
        yield "The server counts cached tokens in its input too, so clients show twice the input. It is corrected here."
    if copies := sum(Note.LOGGED_TWICE in judged.judgement.notes for judged in sent):
        yield f"The log holds {counted(copies, 'call')} twice. A copy adds to what was spent, but is no miss."
    if unseen := sum(not _OTHER_KEY.isdisjoint(judged.judgement.notes) for judged in blind):
        yield f"Changes may be unseen in {counted(unseen, 'call')}: set one REPLAY_KEY on every host."
    # Where some calls have a price, a bill that leaves the others out would mislead.
    billed = any(report.cost_usd is not None for _, report in calls)
    unknown = (report for judged, report in calls if report.lost_usd is None and not judged.failure)
    if unpriced := {
        call.model or "this model"
        for call in unknown
        if call.lost_tokens or (billed and call.input_tokens and call.cost_usd is None)
    }:
        partly = {report.model for _, report in calls if report.cost_usd is not None}
        yield no_price([f"reads of {model}" if model in partly else model for model in sorted(unpriced)])


def without_request(call: Logged) -> str:
    """Why a command cannot work on this call, and what to do about that."""
    source = f"this log of {call.writer.name}" if call.writer else "this log"
    return f"{source} gives only the usage. To have the request next time, {how_to_record(call.writer)}"


def _what_the_log_lacks(sent: Sequence[JudgedCall]) -> Iterator[str]:
    """One line, however many tools wrote the log."""
    kinds = Counter((judged.call.visible, judged.call.writer) for judged in sent)
    partial = Counter({kind: count for kind, count in kinds.items() if not all(part in kind[0] for part in PART_NAMES)})
    if not partial:
        return
    visible, writer = partial.most_common(1)[0][0]
    share = "" if partial.total() == len(sent) else f" for {counted(partial.total(), 'call')}"
    if visible in WITHOUT_REQUEST:
        lacks = f"the requests{share}, so verdicts come from usage alone"
    else:
        lacks = listed([name for part, name in PART_NAMES.items() if part not in visible], 6) + share
    yield f"This log lacks {lacks}. To see more next time, {how_to_record(writer)}."


def _never_reports(blind: Sequence[JudgedCall], sent: Sequence[JudgedCall]) -> bool:
    """Whether these calls have token counts, and no call to their hosts has one for the cache."""
    reporting = {judged.host for judged in sent if judged.usage}
    return all(judged.reply.usage and judged.host not in reporting for judged in blind)
