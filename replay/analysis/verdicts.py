"""The last stage: a call's verdict, the tokens that it lost, and the cause that counted."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from replay.analysis import blame
from replay.analysis.blind_spots import Note
from replay.analysis.cache import expectation
from replay.analysis.cache.entries import Entry, prompt_tokens, stored, tokens_in
from replay.analysis.cache.expectation import Expectation
from replay.analysis.cache.resent import paid_twice
from replay.analysis.cache.tolerances import BLOCK_TOKENS, ROUNDING_TOKENS, UNSTATED_MINIMUM
from replay.analysis.cause import DetectedCause
from replay.analysis.detection import (
    ADVICE,
    HIT,
    REFUSED,
    REPLY_NOT_READ,
    SHORT_READ,
    UNCACHED,
    UNEXPLAINED,
    Detectors,
    Puzzle,
    Step,
)
from replay.analysis.lineage.descendants import Descendants
from replay.analysis.loggers import what_may_hide_a_cause
from replay.analysis.pair import Match
from replay.analysis.stages import Judgement, LinkedCall, Verdict

# The share of an estimated entry that must be read. With nothing to blame, the estimate gets more doubt.
_ESTIMATE_IF_CHANGED, _ESTIMATE_IF_INTACT = 0.85, 0.65
_TEMPLATE_TOKENS = 128  # A server that matches token by token always reads the start of its chat template.
_HITS_KEPT = 3


class Judge:
    """For the calls of one session, from which it learns how that session's provider behaves."""

    __slots__ = ("_caches_replies", "_descendants", "_detectors", "_ever_read", "_hits")

    def __init__(self, detectors: Detectors, descendants: Descendants) -> None:
        self._detectors = detectors
        self._descendants = descendants
        self._caches_replies = False
        self._ever_read = False
        self._hits: tuple[LinkedCall, ...] = ()

    def judge(self, child: LinkedCall, match: Match | None) -> Judgement:
        self._ever_read = self._ever_read or child.read_tokens > 0
        if child.failure:
            return self._failed(child, match)
        if child.usage is None and (refused := self._detectors.run(REFUSED, child)):
            return _blaming("error", child, refused[0], refused)
        if match is None:
            return _no_loss(child)
        if match.pair.is_copy:
            return replace(_no_loss(child), notes=(Note.LOGGED_TWICE,))
        expected = (expectation.of_continuation if match.continues else expectation.of_branch)(match.pair, child)
        step = self._step(child, match, expected)
        if _cannot_be_cached(child, expected):
            return self._uncached(step, expected)
        advice = self._detectors.run(ADVICE, step)
        if not expected.entry.tokens:
            return _no_loss(child, advice=advice)
        return self._predicted(step, advice) if child.usage is None else self._observed(step, advice)

    def _step(self, child: LinkedCall, match: Match, expected: Expectation) -> Step:
        return Step(
            pair=match.pair,
            child=child,
            expected=expected.entry,
            continues=match.continues,
            found_summary=match.summary,
            unmarked=expected.unmarked,
            left_tokens=expected.left_tokens,
            descendants=self._descendants,
        )

    def _confirmed_changes(self, step: Step) -> list[DetectedCause]:
        return [cause for cause in blame.request_changes(self._detectors, step) if cause.evidence == "confirmed"]

    def _failed(self, child: LinkedCall, match: Match | None) -> Judgement:
        """Changes are listed even so, since a provider may refuse a call for them."""
        causes, notes = self._detectors.run(REFUSED, child), tuple[Note, ...]()
        counted = causes[:1]
        if match and match.continues:
            step = self._step(child, match, Expectation(Entry(match.pair.parent, 0, False, len(match.pair.old.keys))))
            changes, notes, words = self._confirmed_changes(step), step.changes.notes, child.rules.changed_prefix_error
            if words and words in child.failure:
                counted = counted or changes[:1]
            else:
                changes = [replace(cause, evidence="predicted") for cause in changes]
            causes += changes
        causes = [replace(cause, role="counted") if cause in counted else cause for cause in causes]
        return Judgement(verdict="error", causes=tuple(causes), notes=_distinct(notes))

    def _uncached(self, step: Step, expected: Expectation) -> Judgement:
        """For a call that neither reads nor writes. It loses what it repeats of its parent."""
        parent, child, shared_blocks = step.parent, step.child, expected.shared_blocks
        asked = child.breakpoints and bool(child.cached_end)
        is_long_enough = expected.shared_tokens >= child.rules.minimum_tokens
        marks_shared_part = asked and any(marker.end <= (shared_blocks or 0) for marker in child.markers)
        if not step.continues and not is_long_enough and not marks_shared_part:
            return _no_loss(child)
        # A prompt too short to cache has lost nothing, unless the program asked for caching and believes it has it.
        lost = expected.shared_tokens if is_long_enough or asked else 0
        end = len(step.pair.old.keys) if shared_blocks is None else shared_blocks
        if asked and parent.breakpoints:
            end = min(end, parent.cached_end)
            lost = min(lost, tokens_in(parent, end))
        step = replace(step, expected=Entry(parent, lost, False, end), left_tokens=tokens_in(parent, end))
        lost, notes = paid_twice(step, 0), list[Note]()
        causes = self._detectors.run(UNCACHED, child) or [self._unexplained(step, notes, ever_read=False)]
        notes += step.changes.notes
        return replace(
            _blaming("uncached", child, causes[0], self._confirmed_changes(step) + causes, notes),
            expected_tokens=lost,
            lost_tokens=lost,
            estimated=child.usage is None or not (step.continues and step.pair.intact),
        )

    def _predicted(self, step: Step, advice: list[DetectedCause]) -> Judgement:
        """With no usage, only what the rules are sure of makes a miss."""
        found, tokens = blame.all_causes(self._detectors, step), step.expected.tokens
        causes = [cause for cause in found if cause.evidence == "confirmed" or cause.kind.predicts_miss]
        if not causes:
            return replace(_no_loss(step.child, tokens, advice), notes=_distinct(step.changes.notes))
        first = min(causes, key=lambda cause: cause.position.share)
        readable = blame.readable_before(step, first) if first.position.share else 0
        lost = paid_twice(step, readable)
        if not lost and readable < tokens:
            return _no_loss(step.child, readable, [*map(_harmless, causes), *advice])
        judgement = _blaming("miss", step.child, first, causes + advice, step.changes.notes)
        return replace(judgement, expected_tokens=min(readable + lost, tokens), lost_tokens=lost, estimated=True)

    def _observed(self, step: Step, advice: list[DetectedCause]) -> Judgement:
        """With usage. Each harmless reason for a short read is tried before the call is judged a miss."""
        child, read, expected = step.child, step.read_tokens, step.expected
        if altered := self._lost_reply(step, read):
            return altered
        if read >= _least_read(step, changed=True):
            return self._hit(step, advice)
        found = blame.all_causes(self._detectors, step)
        causes = blame.without_loggers_values(self._detectors, found, self._hits)
        notes = list(step.changes.notes)
        if len(causes) < len(found):
            notes.append(Note.REPLACED_BY_LOGGER)
        certain = [cause for cause in causes if cause.evidence == "confirmed" or cause.kind.outranks_suspects]
        if read and read >= _least_read(step, changed=False) and all(blame.reads_past(step, each) for each in certain):
            certain = self._detectors.run(SHORT_READ, step)
            if not certain:
                return self._hit(step, advice)
        is_hosted_automatic = not child.breakpoints and not child.reply.self_hosted
        if not certain and not read and is_hosted_automatic and expected.tokens < _least_stored(child):
            return _no_loss(child, advice=advice)
        lost = paid_twice(step, read)
        if lost < expected.tokens - read and lost <= (ROUNDING_TOKENS if child.breakpoints else BLOCK_TOKENS):
            return _no_loss(child, read, [*map(_harmless, certain), *advice], estimated=True)
        suspects = [] if certain else blame.likeliest(self._detectors, step, causes, self._hits)
        causes = certain or blame.as_provider_told(self._detectors, step, suspects)
        return replace(
            self._miss(step, causes, advice, notes),
            expected_tokens=read + lost,
            lost_tokens=lost,
            estimated=not expected.exact or child.reply.summed or read + lost < expected.tokens,
        )

    def _miss(
        self, step: Step, causes: list[DetectedCause], advice: list[DetectedCause], notes: list[Note]
    ) -> Judgement:
        causes = causes or [self._unexplained(step, notes, ever_read=self._ever_read)]
        counted = blame.first_to_strike(step, causes)
        if counted.kind.is_edit and (blame.stops_well_before(step, counted) or _spoils_nothing(step, counted)):
            # Some self-hosted models start afresh after any edit.
            if counted.kind.may_strike_earlier or step.child.reply.self_hosted:
                at, counted = causes.index(counted), replace(counted, evidence="suspected")
                causes[at] = counted
                notes.append(Note.READ_TOO_LITTLE)
            else:
                causes.insert(0, counted := self._unexplained(step, notes, ever_read=True, stopped_early=True))
        return _blaming("miss", step.child, counted, causes + advice, notes)

    def _unexplained(
        self, step: Step, notes: list[Note], *, ever_read: bool, stopped_early: bool = False
    ) -> DetectedCause:
        """Adds to `notes` what may be hiding the real cause."""
        notes += what_may_hide_a_cause(step.pair)
        puzzle = Puzzle(step=step, notes=tuple(notes), session_ever_read=ever_read, stopped_early=stopped_early)
        return self._detectors.run(UNEXPLAINED, puzzle)[0]

    def _hit(self, step: Step, advice: list[DetectedCause]) -> Judgement:
        self._hits = (*self._hits[1 - _HITS_KEPT :], step.child)
        entry, read = step.expected, step.read_tokens
        # What an estimate or a storage step leaves short was never there to read.
        tokens = entry.tokens if entry.exact and read else min(entry.tokens, read)
        return _no_loss(step.child, tokens, self._detectors.run(HIT, step) + advice, estimated=not entry.exact)

    def _lost_reply(self, step: Step, read: int) -> Judgement | None:
        """Some servers cache their own reply too. Only a reply that came back changed is blamed for losing it."""
        tokens = self._tokens_with_reply(step)
        if read >= tokens - BLOCK_TOKENS:
            return None
        prompt = stored(step.parent)
        if read < prompt.tokens * (1 if prompt.exact else _ESTIMATE_IF_INTACT) - BLOCK_TOKENS:
            return None
        if not (causes := self._detectors.run(REPLY_NOT_READ, step)):
            return None
        judgement = _blaming("miss", step.child, causes[0], causes)
        return replace(judgement, expected_tokens=tokens, lost_tokens=tokens - read, estimated=not step.expected.exact)

    def _tokens_with_reply(self, step: Step) -> int:
        """The size of the parent's entry if it reaches into the reply, or else 0."""
        pair, usage = step.pair, step.pair.parent.usage
        if usage is None or not pair.intact or step.child.held_from:
            return 0
        if step.expected.owner.breakpoints or not step.expected.exact:
            return step.expected.tokens if step.expected.has_reply else 0
        # No sibling can have cached what lies past the parent's prompt, so that must be its reply.
        is_first_child = not self._descendants.children(step.parent) and len(pair.new.keys) > len(pair.old.keys)
        self._caches_replies |= step.child.read_tokens > usage.input and is_first_child
        if not (self._caches_replies or step.child.reply.self_hosted):
            return 0
        return min(usage.input + usage.output - usage.reasoning, prompt_tokens(step.child))


def _no_loss(
    child: LinkedCall, expected: int = 0, advice: Sequence[DetectedCause] = (), *, estimated: bool = False
) -> Judgement:
    least = 1 if expected or child.breakpoints else _TEMPLATE_TOKENS
    is_hit = child.read_tokens >= least if child.usage else expected > 0
    return Judgement(
        verdict="hit" if is_hit else "cold",
        evidence="confirmed" if child.usage else "predicted",
        expected_tokens=expected,
        estimated=estimated or not child.usage,
        causes=tuple(advice),
    )


def _blaming(
    verdict: Verdict, child: LinkedCall, counted: DetectedCause, causes: list[DetectedCause], notes: Iterable[Note] = ()
) -> Judgement:
    """`counted` is the one of `causes` that bears the loss. With no usage, nothing is more than predicted."""
    told = (
        replace(
            each,
            role="counted" if each is counted else each.role,
            evidence=each.evidence if child.usage else "predicted",
        )
        for each in causes
    )
    evidence = counted.evidence if child.usage else "predicted"
    return Judgement(verdict=verdict, evidence=evidence, causes=tuple(told), notes=_distinct(notes))


def _spoils_nothing(step: Step, cause: DetectedCause) -> bool:
    """Whether nothing behind an edit of the history was sent again, so that what was lost lies ahead of it."""
    is_in_history = cause.position.block >= step.pair.old.history_start
    if step.parent.breakpoints or not is_in_history or not step.child.rules.reads_branches:
        return False
    readable = blame.readable_before(step, cause)
    return readable - step.read_tokens > BLOCK_TOKENS and not paid_twice(step, readable)


def _harmless(cause: DetectedCause) -> DetectedCause:
    """For a change behind which nothing was sent again. A trade-off, such as a compaction, is still shown as advice."""
    return replace(cause, role="advice") if cause.facts.category == "tradeoff" else cause


def _distinct(notes: Iterable[Note]) -> tuple[Note, ...]:
    return tuple(dict.fromkeys(notes))


def _cannot_be_cached(child: LinkedCall, expected: Expectation) -> bool:
    usage = child.usage
    if child.options.names_stored_cache or (usage and (usage.read or usage.write)):
        return False
    if child.breakpoints and usage and usage.write is not None:
        return True
    return not stored(child).tokens and not (usage and expected.entry.tokens)


def _least_stored(child: LinkedCall) -> int:
    """An automatic cache holds nothing of a shorter prompt. A step that the log has shown is its minimum too."""
    is_learned = child.server.step_tokens > child.rules.step_tokens
    return child.server.step_tokens if is_learned else UNSTATED_MINIMUM


def _least_read(step: Step, *, changed: bool) -> float:
    """The fewest tokens that still count as a hit. There is more leeway where no change could be blamed."""
    entry = step.expected
    tokens = entry.tokens if entry.exact else entry.tokens * (_ESTIMATE_IF_CHANGED if changed else _ESTIMATE_IF_INTACT)
    if entry.owner.breakpoints and step.child.breakpoints:
        return tokens if changed else tokens - ROUNDING_TOKENS
    return tokens - (BLOCK_TOKENS if changed else step.child.server.step_tokens)
