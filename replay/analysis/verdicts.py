"""Judges one call against its parent: the verdict, the tokens lost, and the cause that counted."""

from msgspec import Struct
from msgspec.structs import replace

from replay.analysis import cache_model
from replay.analysis.blame import (
    Habits,
    all_causes,
    choose_counted,
    likeliest,
    readable_before,
    request_changes,
    without_harmless_values,
)
from replay.analysis.cache_model import Entry
from replay.analysis.causes import markers as marker_causes
from replay.analysis.causes import server as server_causes
from replay.analysis.causes import suspects
from replay.analysis.causes.blind_spots import LOGGED_TWICE
from replay.analysis.causes.edits import compaction_cause
from replay.analysis.claims import Claim, claim_of
from replay.analysis.pair import Pair
from replay.analysis.stages import JudgedCall
from replay.diagnosis.results import Cause, Evidence, Verdict

STEP_TOKENS = 256
"""What an automatic cache may fall short by, since it stores in steps."""
# The share of an estimated claim that must be read. With nothing to blame, the estimate gets more doubt.
_ESTIMATE_IF_CHANGED, _ESTIMATE_IF_INTACT = 0.85, 0.65
_ROUNDING_TOKENS = 8
_TEMPLATE_TOKENS = 128
_UNSTATED_MINIMUM = 1024


class Judgement(Struct, gc=False):
    verdict: Verdict
    evidence: Evidence
    expected: int = 0
    lost: int = 0
    estimated: bool = False
    causes: list[Cause] = []
    notes: list[str] = []


def judge(node: JudgedCall, pair: Pair | None, habits: Habits) -> Judgement:
    habits.ever_read |= bool(node.usage and node.usage.read)
    if node.failure:
        return _failed(node, pair)
    if node.usage is None and (refused := list(marker_causes.too_many_markers(node))):
        refused[0].role, refused[0].evidence = "counted", "predicted"
        return Judgement("error", "predicted", causes=refused)
    if pair is None:
        return _untroubled(node, 0, [])
    if pair.is_copy:
        return replace(_untroubled(node, 0, []), notes=[LOGGED_TWICE])
    claim = claim_of(pair)
    if _cannot_be_cached(node, claim):
        return _uncached(pair, claim)
    advice = [claim.advice] if claim.advice else []
    if not claim.entry.tokens:
        return _untroubled(node, 0, advice)
    if node.usage is None:
        return _predicted(pair, claim, advice)
    return _observed(pair, claim, node.usage.read or 0, advice, habits)


def _untroubled(node: JudgedCall, expected: int, advice: list[Cause], *, estimated: bool = False) -> Judgement:
    if node.usage is None:
        return Judgement("hit" if expected else "cold", "predicted", expected, 0, True, advice)
    # A server that matches token by token always reads the start of its chat template.
    read = (node.usage.read or 0) >= (1 if expected or node.breakpoints else _TEMPLATE_TOKENS)
    return Judgement("hit" if read else "cold", "confirmed", expected, 0, estimated, advice)


def _failed(node: JudgedCall, pair: Pair | None) -> Judgement:
    notes: list[str] = []
    causes = list(marker_causes.too_many_markers(node))
    if causes:
        causes[0].role = "counted"
    if pair and pair.continues:
        changes = [cause for cause in request_changes(pair, len(pair.old.keys), notes) if cause.evidence == "confirmed"]
        bound = "bound to a different conversation" in node.failure
        for cause in changes:
            cause.evidence = "confirmed" if bound else "predicted"
        if bound and changes and not causes:
            changes[0].role = "counted"
        causes += changes
    return Judgement("error", "confirmed", causes=causes, notes=notes)


def _cannot_be_cached(node: JudgedCall, claim: Claim) -> bool:
    usage = node.usage
    if usage and (usage.read or usage.write or node.reply.self_hosted):
        return False
    if node.names_cached_content:
        return False
    if node.breakpoints and usage and usage.write is not None:
        return True
    return not cache_model.stored(node).tokens and not (usage and claim.entry.tokens)


def _uncached(pair: Pair, claim: Claim) -> Judgement:
    node, notes = pair.child, list[str]()
    asked = node.breakpoints and bool(cache_model.cached_end(node))
    cacheable = claim.shared_tokens >= node.rules.minimum_tokens
    marked_share = asked and any(marker.end <= (claim.shared_blocks or 0) for marker in cache_model.markers(node))
    if not pair.continues and not cacheable and not marked_share:
        return _untroubled(node, 0, [])
    causes = marker_causes.why_not_cached(node, cache_model.prompt_tokens(node))
    if not causes:
        causes = [suspects.unexplained(pair, notes, ever_read=False)]
    end = len(pair.old.keys) if claim.shared_blocks is None else claim.shared_blocks
    if asked:
        end = min(end, cache_model.cached_end(pair.parent)) if pair.parent.breakpoints else end
    causes[0].role = "counted"
    causes = [cause for cause in request_changes(pair, end, notes) if cause.evidence == "confirmed"] + causes
    # A prompt too short to cache has lost nothing, unless the program asked for caching and believes it has it.
    lost = claim.shared_tokens if cacheable or asked else 0
    if asked and pair.parent.breakpoints:
        lost = min(lost, cache_model.tokens_in(pair.parent, end))
    estimated = node.usage is None or not (pair.continues and pair.intact)
    return _concluded(node, Judgement("uncached", "confirmed", lost, lost, estimated, causes, notes))


def _predicted(pair: Pair, claim: Claim, advice: list[Cause]) -> Judgement:
    entry, notes = claim.entry, list[str]()
    causes = [
        cause for cause in all_causes(pair, entry, notes) if cause.evidence == "confirmed" or cause.code == "key-order"
    ]
    if not causes:
        judgement = _untroubled(pair.child, entry.tokens, advice)
        judgement.notes = notes
        return judgement
    first = min(causes, key=lambda cause: cause.position)
    first.role = "counted"
    readable = readable_before(pair, first) if first.position else 0
    return _concluded(
        pair.child,
        Judgement("miss", "predicted", entry.tokens, max(entry.tokens - readable, 0), True, causes + advice, notes),
    )


def _observed(pair: Pair, claim: Claim, read: int, advice: list[Cause], habits: Habits) -> Judgement:
    node, entry, notes = pair.child, claim.entry, list[str]()
    if altered := _lost_reply(pair, entry, read, habits):
        return altered
    if read >= _least_read(pair, entry, changed=True):
        return _hit(pair, entry, read, advice, habits)
    causes = without_harmless_values(all_causes(pair, entry, notes), habits, notes)
    certain = [cause for cause in causes if cause.evidence == "confirmed" or cause.code in ("key-order", "expired")]
    if not certain:
        if read >= _least_read(pair, entry, changed=False) and read:
            return _hit(pair, entry, read, advice, habits)
        if not read and not node.breakpoints and entry.tokens < _UNSTATED_MINIMUM and not node.reply.self_hosted:
            return _untroubled(node, 0, advice)
    causes = (
        certain
        or likeliest(pair, entry, read, causes, habits)
        or [suspects.unexplained(pair, notes, ever_read=habits.ever_read)]
    )
    choose_counted(pair, entry, read, causes, notes)
    return _concluded(
        node, Judgement("miss", "confirmed", entry.tokens, entry.tokens - read, not entry.exact, causes + advice, notes)
    )


def _hit(pair: Pair, entry: Entry, read: int, advice: list[Cause], habits: Habits) -> Judgement:
    if pair.summary is not None:
        advice = [compaction_cause(pair, pair.summary), *advice]
        advice[0].role = "advice"
    habits.hits[:] = [*habits.hits[-2:], pair]
    # What an estimate or a storage step leaves short was never there to read.
    return _untroubled(
        pair.child, entry.tokens if entry.exact and read else min(entry.tokens, read), advice, estimated=not entry.exact
    )


def _least_read(pair: Pair, entry: Entry, *, changed: bool) -> float:
    """The fewest tokens that still count as a hit."""
    tokens = entry.tokens if entry.exact else entry.tokens * (_ESTIMATE_IF_CHANGED if changed else _ESTIMATE_IF_INTACT)
    if entry.owner.breakpoints and pair.child.breakpoints:
        return tokens if changed else tokens - _ROUNDING_TOKENS
    return tokens - (STEP_TOKENS if changed else pair.child.rules.step_tokens)


def _lost_reply(pair: Pair, entry: Entry, read: int, habits: Habits) -> Judgement | None:
    """A server that keeps its reply in the cache owes that too, but only a changed reply can be blamed."""
    usage = pair.parent.usage
    if entry.owner.breakpoints or usage is None or not pair.intact or not entry.exact or pair.child.held_from:
        return None
    habits.caches_replies |= read > usage.input and not pair.parent.heirs and len(pair.new.keys) > len(pair.old.keys)
    expected = min(usage.input + usage.output - usage.reasoning, cache_model.prompt_tokens(pair.child))
    if (
        not (habits.caches_replies or pair.child.reply.self_hosted)
        or not usage.input - STEP_TOKENS <= read < expected - STEP_TOKENS
    ):
        return None
    if (cause := server_causes.altered_reply(pair)) is None:
        return None
    cause.role = "counted"
    return Judgement("miss", "confirmed", expected, expected - read, False, [cause])


def _concluded(node: JudgedCall, judgement: Judgement) -> Judgement:
    if node.usage is None:
        for cause in judgement.causes:
            cause.evidence = "predicted"
    judgement.evidence = next(cause.evidence for cause in judgement.causes if cause.role == "counted")
    judgement.notes = list(dict.fromkeys(judgement.notes))
    return judgement
