"""Gathers the causes that could explain a miss, and picks the one that the tokens read point to."""

from replay.analysis import cache_model
from replay.analysis.cache_model import Entry
from replay.analysis.causes import markers as marker_causes
from replay.analysis.causes import server as server_causes
from replay.analysis.causes import settings as setting_causes
from replay.analysis.causes import suspects
from replay.analysis.causes.compaction import compaction_item
from replay.analysis.causes.edits import edit_causes
from replay.analysis.causes.identity import identity_causes
from replay.analysis.causes.places import block_at
from replay.analysis.pair import Pair
from replay.diagnosis.results import EDIT_CODES, Cause

_SLACK_TOKENS = 512


class Habits:
    """What a session's hits have shown about its provider."""

    def __init__(self) -> None:
        self.caches_replies = False
        self.ever_read = False
        self.hits: list[Pair] = []
        """A few recent ones, to clear a change that also happens on hits."""


def request_changes(pair: Pair, end: int, notes: list[str]) -> list[Cause]:
    """The changes to the request. A branch is its own request, so only its accidents count."""
    if not pair.continues:
        return edit_causes(pair, end, notes)
    if pair.parent.call.dialect is not pair.child.call.dialect:
        return list(setting_causes.model_cause(pair))  # Every block differs in form, and none of that matters.
    if pair.summary is None:
        pair.summary = compaction_item(pair)
    found = [
        *setting_causes.model_cause(pair),
        *setting_causes.setting_causes(pair, end),
        *edit_causes(pair, end, notes),
    ]
    return sorted(found, key=lambda cause: cause.position)


def all_causes(pair: Pair, entry: Entry, notes: list[str]) -> list[Cause]:
    causes = [
        *request_changes(pair, entry.end, notes),
        *server_causes.expiry(pair, entry),
        *server_causes.concurrency(pair, entry),
        *identity_causes(pair),
        *marker_causes.marker_causes(pair, entry),
        *(
            server_causes.server_edits(pair, entry)
            if pair.continues
            else setting_causes.setting_causes(pair, entry.end)
        ),
        *suspects.suspects(pair, entry.end),
    ]
    if pair.child.breakpoints and not cache_model.cached_end(pair.child):
        causes += marker_causes.why_not_cached(pair.child, cache_model.prompt_tokens(pair.child))
    return causes


def without_harmless_values(causes: list[Cause], habits: Habits, notes: list[str]) -> list[Cause]:
    """A value that also changed on a hit, well inside what was read, changes only in the log."""
    harmless = set()
    for hit in habits.hits if any(cause.code == "volatile-value" for cause in causes) else ():
        changed = [] if hit.same_head else edit_causes(hit, hit.old.history_start, [])
        read = (hit.child.usage and hit.child.usage.read) or 0
        harmless |= {each.place for each in changed if each.code == "volatile-value" and _reads_past(hit, each, read)}
    kept = [cause for cause in causes if cause.code != "volatile-value" or cause.place not in harmless]
    if len(kept) < len(causes):
        notes.append("a value that also changes on hits is left out: the logger or a gateway replaces it")
    return kept


def likeliest(pair: Pair, entry: Entry, read: int, suspected: list[Cause], habits: Habits) -> list[Cause]:
    """The suspects that fit how far the provider read, and that did no harm on a recent hit."""
    if not suspected and (reshaped := suspects.reshaped_block(pair, entry.end)):
        suspected = [reshaped]
    if not suspected:
        return []
    cleared = set()
    for hit in habits.hits:
        end = len(hit.old.keys)
        harmless = [
            *setting_causes.setting_causes(hit, end),
            *suspects.suspects(hit, end),
            suspects.reshaped_block(hit, end),
        ]
        cleared |= {cause.place for cause in harmless if cause}
    fitting = [cause for cause in suspected if cause.place not in cleared and not _falls_short(pair, cause, read)]
    return [cause for cause in fitting if cause.place != "form" or not _reads_past(pair, cause, read)]


def choose_counted(pair: Pair, entry: Entry, read: int, causes: list[Cause], notes: list[str]) -> None:
    """The earliest cause that the provider did not read past bears the loss."""
    fitting = [cause for cause in causes if cause.code not in EDIT_CODES or not _reads_past(pair, cause, read)]
    counted = min(fitting or causes, key=lambda cause: (cause.evidence != "confirmed", cause.position))
    if counted.code in EDIT_CODES and _falls_short(pair, counted, read):
        # A gateway may render a setting anywhere, and some self-hosted models start afresh after any edit.
        if counted.code == "setting-changed" or pair.child.reply.self_hosted:
            counted.evidence = "suspected"
            notes.append("the provider read less than the usual rules leave readable after this change")
        else:
            counted = suspects.unexplained(pair, notes, ever_read=True)
            counted.summary = "the provider stopped reading well before the first change that we can see"
            causes.insert(0, counted)
    counted.role = "counted"


def readable_before(pair: Pair, cause: Cause) -> int:
    """What the rules say can still be read, with the prompt spoiled from this cause on."""
    if not pair.parent.breakpoints:
        return round(cause.position * cache_model.prompt_tokens(pair.parent))
    blocks = block_at(pair.old, cause.position)
    if cause.code == "lookback":
        blocks = max((m.end for m in cache_model.markers(pair.child) if m.end < blocks), default=0)
    return cache_model.entry_within(pair.parent, blocks, pair.child).tokens


def _reads_past(pair: Pair, cause: Cause, read: int) -> bool:
    tokens = cache_model.prompt_tokens(pair.parent)
    if pair.parent.breakpoints:
        return read > cause.position * tokens * cache_model.ESTIMATE_MARGIN + _SLACK_TOKENS
    # A chat template decides in which order tools and system prompt come.
    head = pair.old.offsets[pair.old.history_start] / (pair.old.offsets[-1] or 1)
    return read > max(cause.position, head) * tokens * cache_model.ESTIMATE_MARGIN + _SLACK_TOKENS


def _falls_short(pair: Pair, cause: Cause, read: int) -> bool:
    """Whether far less was read than this cause leaves readable."""
    if not cause.position or cause.position * pair.old.offsets[-1] < pair.old.offsets[pair.old.history_start] - 0.5:
        return False
    if pair.parent.breakpoints:
        return not read and bool(pair.parent.usage) and readable_before(pair, cause) > 0
    readable = readable_before(pair, cause)
    return readable > pair.child.rules.minimum_tokens * 2 and read < readable / 2 - pair.child.rules.step_tokens
