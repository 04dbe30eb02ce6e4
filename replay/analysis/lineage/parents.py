"""Chooses a call's parent, given the calls of its own session. origins.py says what "stock" and "particular" mean."""

from replay.analysis.cache.rules import SHORTEST_LIFETIME_S
from replay.analysis.diffing.alignment import likeness
from replay.analysis.lineage.descendants import Descendants
from replay.analysis.lineage.histories import Histories
from replay.analysis.lineage.origins import TextOrigins
from replay.analysis.lineage.summaries import find_summary
from replay.analysis.pair import Match, Pair
from replay.analysis.stages import JudgedCall, ParsedCall
from replay.model.blocks import STOCK_SIZE, Block

_MOST_UNINDEXED = 16  # Calls. Indexing their texts is put off, but doing it late builds all their prompts again.
_RECENT = 4  # How many of the latest calls, siblings or repeats are compared, since each comparison takes time.
# A call that shares less than this share of its prompt, and less than this size, has no parent here.
_ENOUGH_SHARE = 0.2
_ENOUGH_SIZE = 4000  # About the least that a provider caches.
_NEARLY_EQUAL = 0.6  # Two texts that are less alike share only boilerplate.
_TEXTS_COMPARED = 4  # Only the largest, to save time.
_SAME_HEAD = 0.5  # A head that keeps this share of the smaller of two is that head edited.
# An edited block counts for a little less than an equal one, so that an exact match always wins.
_EDITED_WEIGHT, _ALIKE_WEIGHT = 0.9, 0.99


class SessionParents:
    """One session may hold many conversations. `histories` and `descendants` are shared by all sessions."""

    __slots__ = ("_by_agent", "_by_head", "_descendants", "_histories", "_texts", "calls")

    def __init__(self, histories: Histories, descendants: Descendants) -> None:
        self.calls: list[JudgedCall] = []
        self._histories = histories
        self._descendants = descendants
        self._by_head: dict[int, JudgedCall] = {}
        self._by_agent: dict[str | int, JudgedCall] = {}
        self._texts: TextOrigins | None = None

    @property
    def _origins(self) -> TextOrigins:
        """Made when it is first needed. In most short sessions each call plainly extends the last, and it never is."""
        if self._texts is None:
            self._texts = TextOrigins(self._descendants)
            for judged in self.calls:
                pair = Pair(judged.parent, judged) if judged.parent and judged.continues else None
                self._texts.remember(judged, pair)
        return self._texts

    def remember(self, judged: JudgedCall, match: Match | None) -> None:
        pair = match.pair if match and match.continues else None
        # A parent in another session may be forgotten before it is asked for.
        if self._texts or len(self.calls) >= _MOST_UNINDEXED or (pair and not pair.same_session):
            self._origins.remember(judged, pair)
        self._by_head[judged.head_hash] = self._by_agent[_agent(judged)] = judged
        self.calls.append(judged)

    def find(self, child: ParsedCall) -> Match | None:
        """Prefer the call whose history the child extends. If there is none, or it is in doubt, allow for edits."""
        recent = self.calls[-_RECENT:]
        extended = self._histories.extended_by(child, recent)
        if not recent:  # The session has no call that could be closer.
            return extended
        if extended and extended.pair.same_session and not extended.pair.lacks_reply:  # The usual turn: no search.
            return self._or_closer_relative(extended)
        # An equal head or first message is found however long ago it was sent.
        same_start = (self._by_head.get(child.head_hash), self._origins.of_first_message(child))
        nearby = [*self._origins.of_newest_blocks(child), *filter(None, same_start), *recent]
        if extended:  # Where many sessions open alike, the index may have let go of this one's own call.
            extended = self._histories.extended_by(child, nearby)
        if extended and not self._may_be_coincidence(extended.pair):
            return self._or_closer_relative(extended)
        closest = self._closest(child, nearby)
        # An unchanged history gives way only to a call that is continued and, if it was edited, has its reply there.
        is_better = closest and closest.continues and (closest.pair.same_history or not closest.pair.lacks_reply)
        return closest if extended is None or is_better else self._or_closer_relative(extended)

    def _may_be_coincidence(self, extended: Pair) -> bool:
        """Whether the equal history may be a stranger's, who happened to say the same.

        That is so if it got another reply, or is of another session and has gone on since or agrees only in sizes.
        """
        is_doubtful = self._descendants.next_turn(extended.parent) is not None or extended.is_opaque
        return extended.lacks_reply or (not extended.same_session and is_doubtful)

    def _or_closer_relative(self, extended: Match) -> Match:
        """The extended call, unless a retry, a fork of the same turn or an earlier agent's call shares more."""
        parent, child = extended.pair.parent, extended.pair.child
        others = [*self._descendants.children(parent)[-_RECENT:], *self._histories.repeated_by(child)[-_RECENT:]]
        if not extended.pair.same_head:  # The conversation may be back with an agent that had it before.
            others.append(self._by_head.get(child.head_hash) or self._by_agent.get(_agent(child), parent))
        if not others:
            return extended
        pairs = _in_own_session([other for other in others if other is not parent], child)
        if not (relatives := [pair for pair in pairs if _may_be_closer(pair, parent)]):
            return extended
        pair = max([extended.pair, *relatives], key=self._rank)
        return Match(pair, continues=extended.continues and pair.same_history)  # A fork branches from its sibling.

    def _closest(self, child: ParsedCall, nearby: list[JudgedCall]) -> Match | None:
        """The call of this session that shares the most, wherever in the prompt that sits."""
        if nearby and self._plainly_continues(pair := Pair(nearby[0], child)):
            return self._with_summary(Match(pair))
        if not (pairs := _in_own_session([*nearby, *self._histories.repeated_by(child)[-_RECENT:]], child)):
            return None
        pair, *others = sorted(_of_this_run(pairs), key=self._rank, reverse=True)
        if pair.same_history and pair.new_turn == len(pair.new.keys):  # The very same messages again.
            match = self._repeated_opening(pair) if pair.new.is_opening else self._repeated_turn(pair)
        else:
            match = self._or_answered(pair, others)
        carries_reply = match.continues and match.pair.reply_at is not None  # Then it need share nothing else.
        if not carries_reply and self._shared(match.pair) < min(child.prompt.offsets[-1] * _ENOUGH_SHARE, _ENOUGH_SIZE):
            return None
        return self._with_summary(match)

    def _or_answered(self, best: Pair, others: list[Pair]) -> Match:
        """Prefer a call whose reply the child carries, since an earlier turn or another run can share as much."""
        if continues := self._continues(best):  # Then only its own next turn can be a better parent.
            next_turn = self._descendants.next_turn(best.parent)
            others = [pair for pair in others if pair.parent is next_turn and not self._was_detour(best, pair)]
        answered = (Match(pair) for pair in others if pair.reply_at is not None and self._continues(pair))
        return next(answered, Match(best, continues))

    def _was_detour(self, earlier: Pair, later: Pair) -> bool:
        """Whether the later call was another agent's, and the child is back with the earlier call's, edited or not."""
        if earlier.reply_at is None or later.same_head:
            return False
        return earlier.same_head or self._shared(earlier) - self._shared(later) >= _ENOUGH_SIZE

    def _plainly_continues(self, pair: Pair) -> bool:
        """A shortcut for an agent that edits its history on every turn.

        A call whose particular reply is there wins, unless a sibling or an earlier agent's call may share more.
        """
        may_be_back = not pair.same_head and pair.child.head_hash in self._by_head
        has_rival = may_be_back or self._descendants.children(pair.parent)
        return pair.same_tenant and not has_rival and self._origins.has_particular_reply(pair)

    def _repeated_opening(self, pair: Pair) -> Match:
        """The same first words are one request sent again, or two customers who both say "hi"."""
        child, new = pair.child, pair.new
        is_short = new.offsets[-1] - new.offsets[new.history_start] < STOCK_SIZE
        # A greeting must not look expired, or sent too early, because of another customer's.
        if is_short and (pair.overlaps or (pair.gap or 0) > SHORTEST_LIFETIME_S) and not pair.is_copy:
            latest = Pair(self._by_head.get(child.head_hash, pair.parent), child)
            if latest.same_tenant and (latest.parent is not pair.parent or pair.overlaps):
                return Match(latest, continues=False)  # Only the head has to be in the cache.
        if pair.is_opaque or pair.same_head_but_for_times:  # Equal sizes do not make two openings one request.
            return Match(pair, continues=not pair.is_opaque)
        # The head was edited, unless one question goes to many agents or this is another customer's greeting.
        repeats = self._histories.repeated_by(child)
        had_one_head = len({other.head_hash for other in repeats if other.call.session == child.call.session}) == 1
        has_others = self._origins.has_several_starts or self._descendants.next_turn(pair.parent) is not None
        return Match(pair, continues=had_one_head and not (is_short and has_others) and not _is_side_call(pair))

    def _repeated_turn(self, pair: Pair) -> Match:
        """A later turn is sent again. Its parent is the twin that sent it before, unless that may have expired.

        Then, if the whole task is running again, the parent is the turn before, and this run is blamed for its edits.
        """
        twin = pair.parent
        if (pair.gap or 0) > SHORTEST_LIFETIME_S and twin.parent and twin.continues:
            for other in self._histories.repeated_by(twin.parent)[-1:]:
                own = Pair(other, pair.child)
                if other.order > twin.order and own.same_session and own.same_tenant:
                    return Match(own)
        return Match(pair, continues=self._continues(pair) and not pair.is_opaque)

    def _continues(self, pair: Pair) -> bool:
        """Whether the child is the next turn of this call's conversation, and no branch."""
        if pair.intact:  # Where only sizes can be compared, the reply's size must agree too.
            return not (pair.is_opaque and (pair.new.is_opening or pair.lacks_reply))
        if not self._origins.ties(pair):
            return False
        if pair.reply_at is not None or pair.same_history:
            return True
        # No reply shows it, so the parent's newest turn must: it has been answered since, or is being asked again.
        old, new = pair.old, pair.new
        asked = {block.ident for block in old.blocks[old.newest_turn :]}
        if any(block.ident in asked for block in new.blocks[: new.newest_turn]):
            return True
        is_asked_again = asked <= {block.ident for block in new.blocks[new.newest_turn :]}
        # A judge asks every case the same, under one template, so it takes words of the assistant's too.
        return is_asked_again and any(block.role == "assistant" for block in self._origins.particular(pair))

    def _with_summary(self, match: Match) -> Match:
        """Mark the block that summarises the parent's history, if any. To quote a stock answer makes no summary."""
        pair = match.pair
        if pair.same_history:
            return match
        replies = (block for each in (*self.calls[-_RECENT:], pair.parent) for block in each.reply.blocks)
        particular = (block for block in replies if not self._origins.is_stock(block))
        summary = find_summary(pair, particular, lambda: self._origins.ties_firmly(pair))
        return match if summary is None else Match(pair, summary=summary)

    def _rank(self, pair: Pair) -> tuple[float, bool, bool, int]:
        """Of calls that share as much, the one whose entry can be read wins, and then the latest."""
        same_cache = pair.parent.model == pair.child.model and pair.parent.host == pair.child.host
        return self._shared(pair), same_cache, pair.intact, pair.parent.order

    def _shared(self, pair: Pair) -> float:
        """How many bytes the child has of the parent's prompt and reply. Stock after an edit is no evidence."""
        end = len(pair.new.keys) if pair.new.is_opening else pair.new.newest_turn  # That turn could be anybody's.
        known, rest = (
            {block.key: block for block in blocks if pair.same_history or not self._origins.is_stock(block)}
            for blocks in ((*pair.old.blocks[pair.common :], *pair.reply), pair.new.blocks[pair.common : end])
        )
        equal = sum(rest[key].size for key in known.keys() & rest.keys())
        gone, come = [known[key] for key in known.keys() - rest], [rest[key] for key in rest.keys() - known]
        return pair.new.offsets[pair.common] + equal + _nearly_shared(gone, come)


def _in_own_session(others: list[JudgedCall], child: ParsedCall) -> list[Pair]:
    """The child beside each of those that have its session and its tenant."""
    pairs = [Pair(other, child) for other in dict.fromkeys(others) if other.call.session == child.call.session]
    return [pair for pair in pairs if pair.same_tenant]


def _agent(parsed: ParsedCall) -> str | int:
    """An agent with no name is known by its tools, which outlast a clock in its system prompt."""
    if name := parsed.call.envelope.agent:
        return name
    prompt = parsed.prompt
    return hash(tuple(prompt.keys[: prompt.tools_end]))


def _may_be_closer(pair: Pair, extended: JudgedCall) -> bool:
    """Whether this other call can have left more in the cache than the call whose history the child extends."""
    if pair.is_opaque:
        return False
    if pair.new_turn < len(pair.new.keys) and pair.same_history:  # An earlier turn, with the agent that has it again.
        return pair.same_head or _agent(pair.parent) == _agent(pair.child) != _agent(extended)
    if pair.parent.order < extended.order or (pair.overlaps and not pair.is_copy):
        return False  # It is of an older conversation, or was still in flight and could not be read.
    if pair.same_history:  # An earlier try of this turn. A stranger's, under another head, has nothing more to read.
        return pair.parent.parent is extended or pair.same_head
    return pair.new.offsets[pair.common] - pair.new.offsets[pair.new.newest_turn] >= STOCK_SIZE  # A fork's sibling.


def _is_side_call(pair: Pair) -> bool:
    """Whether it sends the user's words under a head of its own, as a title generator does, and has edited nothing."""
    old, new = pair.old, pair.new
    if pair.parent.model == pair.child.model and old.offsets[-1] - old.offsets[old.history_start] >= _ENOUGH_SIZE:
        return False  # A document that large could have been read, under the same head.
    gone, come = old.blocks[: old.history_start], new.blocks[: new.history_start]
    equal = sum(block.size for block in come if block.key in pair.old_keys)
    near = _nearly_shared(
        [b for b in gone if b.key not in pair.new_keys], [b for b in come if b.key not in pair.old_keys]
    )
    smaller = min(old.offsets[old.history_start], new.offsets[new.history_start])
    return equal + near < smaller * _SAME_HEAD or bool(gone) != bool(come)


def _of_this_run(pairs: list[Pair]) -> list[Pair]:
    """The calls that wrote or sent the child's last answer, if one wrote it. Nothing else tells two runs apart."""
    last = next((block for _, block in pairs[0].new.blocks_backwards() if block.role == "assistant"), None)
    if last is None or not any(last.ident in {block.ident for block in pair.reply} for pair in pairs):
        return pairs
    return [pair for pair in pairs if pair.reply_at is not None or any(b.ident == last.ident for b in pair.old.blocks)]


def _nearly_shared(gone: list[Block], come: list[Block]) -> float:
    """How many bytes unequal blocks still have in common: those with one id, and texts that are nearly equal."""
    versions = {block.ident: block for block in gone}
    total = _EDITED_WEIGHT * sum(min(each.size, versions[each.ident].size) for each in come if each.ident in versions)
    old_texts = _largest_texts(gone)
    for block in _largest_texts(come):
        alike = max((likeness(other, block) for other in old_texts if other.role == block.role), default=0.0)
        total += _ALIKE_WEIGHT * alike * block.size if alike >= _NEARLY_EQUAL else 0
    return total


def _largest_texts(blocks: list[Block]) -> list[Block]:
    texts = (block for block in blocks if block.kind == "text")
    return sorted(texts, key=lambda block: (-block.size, block.key))[:_TEXTS_COMPARED]
