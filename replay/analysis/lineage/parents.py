"""Finds the earlier call that a call continues or branches from."""

from collections import deque

from replay.analysis.cache_model import SHORTEST_LIFETIME_S
from replay.analysis.causes.compaction import find_summary
from replay.analysis.diffing.alignment import likeness
from replay.analysis.lineage.histories import Histories
from replay.analysis.lineage.sources import Sources
from replay.analysis.pair import Pair
from replay.analysis.stages import JudgedCall
from replay.model.blocks import STOCK_SIZE, Block

_RECENT = 4
_ENOUGH_SHARE = 0.2
_ENOUGH_SIZE = 4000  # About the least that a provider caches.
_NEARLY_EQUAL = 0.6


class Lineage:
    """For one session, which may hold many conversations. `histories` is shared by all sessions."""

    def __init__(self, histories: Histories) -> None:
        self._histories = histories
        self._sources = Sources()
        self._by_head: dict[int, JudgedCall] = {}
        self._by_first_message: dict[int, JudgedCall] = {}
        self._by_name: dict[str, JudgedCall] = {}
        self._recent: deque[JudgedCall] = deque(maxlen=_RECENT)

    def named(self, name: str) -> JudgedCall | None:
        """The call behind a reply's id, or the latest in a conversation on the server."""
        return self._by_name.get(name)

    def remember(self, node: JudgedCall, pair: Pair | None) -> None:
        self._histories.remember(node)
        self._sources.remember(node, pair)
        self._by_head[node.head_hash] = self._by_first_message[_first_message(node)] = node
        self._recent.append(node)
        if pair and pair.continues and pair.new_turn < pair.new.newest_turn:
            pair.parent.successor = node
        if node.reply.id:
            self._by_name[node.reply.id] = node
        held = node.call.dialect.held_history(node.call.request.outline())
        if held and held[0] == "conversation":
            self._by_name[held[1]] = node

    def find(self, node: JudgedCall) -> Pair | None:
        """An edit is looked for only if no call's history is there unchanged."""
        if node.held_from:
            return Pair(node.held_from, node)
        extended = self._histories.extended_by(node, self._recent)
        if extended and extended.parent.call.session == node.call.session and not extended.lacks_reply:
            return self._nearest_kin(extended)
        same_start = (self._by_head.get(node.head_hash), self._by_first_message.get(_first_message(node)))
        nearby = [*self._sources.holders(node), *filter(None, same_start), *self._recent]
        if extended:  # Where many sessions open alike, the index may have let go of this one's own call.
            extended = self._histories.extended_by(node, nearby)
        if extended and not _may_be_coincidence(extended):
            return self._nearest_kin(extended)
        closest = self._closest(node, nearby)
        if extended is None or (closest and closest.continues and (closest.same_history or not closest.lacks_reply)):
            return closest
        return self._nearest_kin(extended)

    def _nearest_kin(self, extended: Pair) -> Pair:
        """The extended call, unless a retry, a fork of the same turn or an earlier agent's call shares more."""
        parent, node = extended.parent, extended.child
        others = {*parent.heirs[-_RECENT:], *self._histories.repeated_by(node)[-_RECENT:]}
        if not extended.same_head:  # The conversation may be back with an agent that had it before.
            others |= {self._by_head.get(node.head_hash, parent)} - {parent}
        pairs = (Pair(other, node) for other in others if other.call.session == node.call.session)
        if not (kin := [pair for pair in pairs if _is_nearer_kin(pair, extended)]):
            return extended
        pair = max([extended, *kin], key=self._rank)
        pair.continues = extended.continues and pair.same_history
        return pair

    def _closest(self, node: JudgedCall, nearby: list[JudgedCall]) -> Pair | None:
        """The call of this session that shares the most, wherever in the prompt that sits."""
        if nearby and self._plainly_continues(pair := Pair(nearby[0], node)):
            return self._with_summary(pair)
        pairs = [Pair(other, node) for other in {*nearby, *self._histories.repeated_by(node)[-_RECENT:]}]
        pairs = [pair for pair in pairs if pair.same_tenant and pair.parent.call.session == node.call.session]
        if not pairs:
            return None
        pair, *others = sorted(_of_this_run(pairs), key=self._rank, reverse=True)
        if pair.same_history and pair.new_turn == len(pair.new.keys):
            pair = self._repeated_opening(pair) if pair.new.is_opening else self._repeated_turn(pair)
        else:
            # An earlier turn, or another run of the same task, can share as much as the call that this one answers.
            pair.continues = self._continues(pair)
            rivals = (other for other in others if not pair.continues or other.parent is pair.parent.successor)
            answered = (other for other in rivals if other.reply_at is not None and not other.same_history)
            pair = next(filter(self._continues, answered), pair)
        is_carried = pair.continues and pair.reply_at is not None
        if not is_carried and self._shared(pair) < min(node.prompt.offsets[-1] * _ENOUGH_SHARE, _ENOUGH_SIZE):
            return None
        return self._with_summary(pair)

    def _plainly_continues(self, pair: Pair) -> bool:
        """The usual turn of an agent that edits its history, settled without scoring: nothing else can share more."""
        may_be_back = not pair.same_head and pair.child.head_hash in self._by_head
        return pair.same_tenant and not (pair.parent.heirs or may_be_back) and self._sources.has_particular_reply(pair)

    def _repeated_opening(self, pair: Pair) -> Pair:
        """The same first words are one request sent again, or two customers who both say "hi"."""
        node, new = pair.child, pair.new
        is_short = new.offsets[-1] - new.offsets[new.history_start] < STOCK_SIZE
        if is_short and (pair.overlaps or (pair.gap or 0) > SHORTEST_LIFETIME_S) and not pair.is_copy:
            latest = Pair(self._by_head.get(node.head_hash, pair.parent), node, continues=False)
            if latest.same_tenant and (latest.parent is not pair.parent or pair.overlaps):
                return latest  # Only the head has to be in the cache.
        if pair.is_opaque:
            pair.continues = False
        elif not pair.same_head_but_for_times:
            repeats = self._histories.repeated_by(node)
            had_one_head = len({other.head_hash for other in repeats if other.call.session == node.call.session}) == 1
            may_be_greeting = is_short and (len(self._by_first_message) > 1 or pair.parent.successor is not None)
            pair.continues = had_one_head and not may_be_greeting and not _is_side_call(pair)
        return pair

    def _repeated_turn(self, pair: Pair) -> Pair:
        """A task that runs again after a while makes the same edits, to the calls of its own run."""
        twin = pair.parent
        if (pair.gap or 0) > SHORTEST_LIFETIME_S and twin.parent and twin.report.relation == "continues":
            for other in self._histories.repeated_by(twin.parent)[-1:]:
                own = Pair(other, pair.child)
                if other.order > twin.order and other.call.session == twin.call.session and own.same_tenant:
                    return own
        pair.continues = self._continues(pair) and not pair.is_opaque
        return pair

    def _continues(self, pair: Pair) -> bool:
        if pair.intact:
            return not (pair.is_opaque and (pair.new.is_opening or pair.lacks_reply))
        if pair.new.is_opening or not self._sources.ties(pair):
            return False
        if pair.reply_at is not None or pair.same_history:
            return True
        # No reply shows it, so the parent's newest turn must: it has been answered since, or is being asked again.
        old, new = pair.old, pair.new
        asked = {block.ident for block in old.blocks[old.newest_turn :]}
        if any(block.ident in asked for block in new.blocks[: new.newest_turn]):
            return True
        is_asked_again = asked <= {block.ident for block in new.blocks[new.newest_turn :]}
        return is_asked_again and any(block.role == "assistant" for block in self._sources.particular(pair))

    def _with_summary(self, pair: Pair) -> Pair:
        if not pair.same_history:
            replies = (block for node in {*self._recent, pair.parent} for block in node.reply.blocks)
            particular = (block for block in replies if not self._sources.is_stock(block))
            pair.summary = find_summary(pair, particular, lambda: self._sources.ties_firmly(pair))
            pair.continues |= pair.summary is not None
        return pair

    def _rank(self, pair: Pair) -> tuple[float, bool, bool, int]:
        same_cache = pair.parent.model == pair.child.model and pair.parent.host == pair.child.host
        return self._shared(pair), same_cache, pair.intact, pair.parent.order

    def _shared(self, pair: Pair) -> float:
        """The size of what the child has of the parent's prompt and reply. Past the first change, stock is left out."""
        end = len(pair.new.keys) if pair.new.is_opening else pair.new.newest_turn  # That turn could be anybody's.
        known, rest = (
            {block.key: block for block in blocks if pair.same_history or not self._sources.is_stock(block)}
            for blocks in ((*pair.old.blocks[pair.common :], *pair.reply), pair.new.blocks[pair.common : end])
        )
        equal = sum(rest[key].size for key in known.keys() & rest.keys())
        gone, come = [known[key] for key in known.keys() - rest], [rest[key] for key in rest.keys() - known]
        return pair.new.offsets[pair.common] + equal + _nearly_shared(gone, come)


def _first_message(node: JudgedCall) -> int:
    prompt = node.prompt
    return hash(tuple(prompt.keys[prompt.history_start : prompt.history_start + 1]))


def _may_be_coincidence(extended: Pair) -> bool:
    """It got another reply. Or it is of another session, and has gone on already or matches only in its sizes."""
    is_elsewhere = extended.parent.call.session != extended.child.call.session
    return extended.lacks_reply or (is_elsewhere and (extended.parent.successor is not None or extended.is_opaque))


def _is_nearer_kin(pair: Pair, extended: Pair) -> bool:
    if not pair.same_tenant or pair.parent is extended.parent or pair.is_opaque:
        return False
    if pair.new_turn < len(pair.new.keys) and pair.same_history:
        return pair.same_head
    if pair.parent.order < extended.parent.order or (pair.overlaps and not pair.is_copy):
        return False
    if pair.same_history:
        return pair.parent.parent is extended.parent or pair.same_head
    new = pair.new
    return new.offsets[pair.common] - new.offsets[new.newest_turn] >= STOCK_SIZE


def _is_side_call(pair: Pair) -> bool:
    """A title generator or a classifier gets the user's words under a prompt of its own."""
    old, new = pair.old, pair.new
    if pair.parent.model == pair.child.model and old.offsets[-1] - old.offsets[old.history_start] >= _ENOUGH_SIZE:
        return False
    gone, come = old.blocks[: old.history_start], new.blocks[: new.history_start]
    equal = sum(block.size for block in come if block.key in pair.old_keys)
    near = _nearly_shared(
        [b for b in gone if b.key not in pair.new_keys], [b for b in come if b.key not in pair.old_keys]
    )
    smaller = min(old.offsets[old.history_start], new.offsets[new.history_start])
    return (equal + near) * 2 < smaller or bool(gone) != bool(come)


def _of_this_run(pairs: list[Pair]) -> list[Pair]:
    """When a task runs twice, the first run shares the user's words. Only the replies tell the two runs apart."""
    last = next((block for _, block in pairs[0].new.blocks_backwards() if block.role == "assistant"), None)
    if last is None or not any(last.ident in {block.ident for block in pair.reply} for pair in pairs):
        return pairs
    return [pair for pair in pairs if pair.reply_at is not None or any(b.ident == last.ident for b in pair.old.blocks)]


def _nearly_shared(gone: list[Block], come: list[Block]) -> float:
    versions = {block.ident: block for block in gone}
    total = 0.9 * sum(min(block.size, versions[block.ident].size) for block in come if block.ident in versions)
    old_texts, new_texts = (
        sorted((block for block in blocks if block.kind == "text"), key=lambda block: (-block.size, block.key))[:4]
        for blocks in (gone, come)
    )
    for block in new_texts:
        alike = max((likeness(other, block) for other in old_texts if other.role == block.role), default=0.0)
        total += 0.99 * alike * block.size if alike >= _NEARLY_EQUAL else 0
    return total
