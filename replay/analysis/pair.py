"""A call beside an earlier one: what is equal, what changed, and where the new turn starts."""

from msgspec import Struct

from replay.analysis.diffing.alignment import Change, align_head, align_history, is_version
from replay.analysis.diffing.leaves import Leaf, leaves
from replay.analysis.diffing.sequences import common_prefix
from replay.analysis.diffing.texts import Difference
from replay.analysis.lazy import lazy
from replay.analysis.stages import JudgedCall, ParsedCall
from replay.model import placeholders
from replay.model.blocks import Block
from replay.model.headers import REQUEST_ID_HEADERS
from replay.model.jsontext import dumps

_DISTINCTIVE_SIZE = 48  # A shorter reply, such as "Done.", may be said again by chance.
_MAX_LEAVES = 20  # Only a block's first differences are examined, to bound the time.


class Pair:
    """`old` is the parent's prompt and `new` the child's. Each fact is worked out when it is first asked for."""

    def __init__(self, parent: JudgedCall, child: ParsedCall) -> None:
        self.parent = parent
        self.child = child
        self.same_session = parent.call.session == child.call.session
        self.other_keys = bool(parent.masked_with) and placeholders.other_keys(parent.masked_with, child.masked_with)
        """Two hosts masked them under different keys, so their placeholders are compared by kind and size alone."""
        self.is_opaque = self.other_keys and placeholders.ALL_HIDDEN in parent.masked_with & child.masked_with
        """Both were stored as hashes, under different keys, so only their sizes can be compared."""
        self.old = old = parent.keyless_prompt if self.other_keys else parent.prompt
        self.new = new = child.keyless_prompt if self.other_keys else child.prompt
        self.reply = parent.keyless_reply if self.other_keys else parent.reply.blocks
        history = old.keys[old.history_start :]
        self.same_head = old.keys[: old.history_start] == new.keys[: new.history_start]
        self.same_history = new.keys[new.history_start : new.history_start + len(history)] == history
        """The new history starts with the whole of the old one."""
        self.intact = self.same_head and self.same_history
        self.common = len(old.keys) if self.intact else common_prefix(old.keys, new.keys)
        """How many blocks both start with."""
        before, after = parent.call.started, child.call.started
        self.gap = None if before is None or after is None else after - before
        self._differences: dict[tuple[int, int], list[tuple[Leaf, Difference]]] = {}

    @property
    def same_tenant(self) -> bool:
        before, after = self.parent.call.envelope.tenant, self.child.call.envelope.tenant
        return before == after or placeholders.may_be_equal(before, after)

    @property
    def hides_secrets(self) -> bool:
        """Whether a secret that is the same in both calls, even just the API key, would look different."""
        old, new = self.parent.call.headers, self.child.call.headers
        if self.other_keys or old == new:
            return self.other_keys
        return placeholders.other_keys(placeholders.masked_with(dumps(old)), placeholders.masked_with(dumps(new)))

    @property
    def same_head_but_for_times(self) -> bool:
        """A time differs between any two calls, so it is overlooked. An id is not: it may tell two customers apart."""
        if self.same_head:
            return True
        for change in self.head_changes:
            if change.op != "edited" or any(each.volatile_kind != "time" for _, each in self.differences(change)):
                return False
        return True

    @property
    def overlaps(self) -> bool | None:
        """Whether the child started before the parent's reply began. None if the log does not tell."""
        outcome, gap = self.parent.call.outcome, self.gap
        began_ms = outcome.duration_ms if outcome.first_byte_ms is None else outcome.first_byte_ms
        if began_ms is not None and gap is not None and gap >= began_ms / 1000:
            return False
        if self.child.held_from or self.reply_at is not None:  # It has the reply, whatever the clocks say.
            return False
        return None if began_ms is None or gap is None else True

    @property
    def is_copy(self) -> bool:
        """Whether both are one call that was logged twice. Mocks repeat their ids, so the time must agree too."""
        if self.gap != 0 or self.parent.reply != self.child.reply or self.old.keys != self.new.keys:
            return False
        old, new = (
            [each.call.outcome.headers.get(name) for name in REQUEST_ID_HEADERS] for each in (self.parent, self.child)
        )
        return old == new and (bool(self.child.reply.id) or any(new))

    @lazy
    def old_keys(self) -> set[int]:
        return set(self.old.keys)

    @lazy
    def new_keys(self) -> set[int]:
        return set(self.new.keys)

    @lazy
    def reply_at(self) -> int | None:
        """Where the parent's reply starts in the new prompt, if it is there."""
        idents = {block.ident for block in self.reply}
        if self.same_history:
            for index, block in self.new.blocks_from(self.new_turn):
                if block.ident in idents:
                    return index
            return None
        # Look for the blocks that are new with the reply: an "OK" may be an earlier answer.
        fresh = {block.ident for block in self.reply if block.key not in self.old_keys}
        found = next((i for i, block in self.new.blocks_backwards() if block.ident in fresh), None) if fresh else None
        return self._repeated_reply_at(idents) if found is None else self._run_start(found)

    @property
    def lacks_reply(self) -> bool:
        """The log has the parent's reply, and the child does not."""
        return bool(self.reply) and self.reply_at is None

    @lazy
    def new_turn(self) -> int:
        """Where the blocks start that the parent cannot have had."""
        if self.same_history:
            return self.new.history_start + len(self.old.keys) - self.old.history_start
        if self.reply_at is not None:
            return self._past_displaced(self.reply_at)
        last = next((i for i, block in self.new.blocks_backwards() if block.role == "assistant"), None)
        if last is None or any(block.ident == self.new.blocks[last].ident for block in self.old.blocks):
            return len(self.new.keys)  # With no new answer, there is no new turn.
        return self._run_start(last)

    @lazy
    def head_changes(self) -> list[Change]:
        return [] if self.same_head else align_head(self.old, self.new)

    @lazy
    def history_changes(self) -> list[Change]:
        """What became of the parent's messages. Blocks added after them are no change."""
        if self.same_history:
            return []
        changes = align_history(self.old, self.new, self.new_turn)
        is_displaced = bool(changes) and self.reply_at is not None and self.reply_at < self.new_turn
        reply = {block.ident for block in self.reply} if is_displaced else ()
        return [
            change
            for change in changes
            if change.op != "added"
            or (change.old < len(self.old.keys) and self.new.blocks[change.new].ident not in reply)
        ]

    @lazy
    def fresh_blocks(self) -> list[tuple[int, Block]]:
        """The history's added and edited blocks, then the new turn, with indexes."""
        changes, new = self.history_changes, self.new
        changed = [(change.new, new.blocks[change.new]) for change in changes if change.op in ("added", "edited")]
        return changed + new.blocks_from(self.new_turn)

    def differences(self, change: Change) -> list[tuple[Leaf, Difference]]:
        """The first few ways in which an edited block differs."""
        key = (change.old, change.new)
        if key not in self._differences:
            found = leaves(self.old.blocks[change.old].value, self.new.blocks[change.new].value)[:_MAX_LEAVES]
            self._differences[key] = [(leaf, difference) for leaf in found for difference in leaf.differences()]
        return self._differences[key]

    def is_accident(self, change: Change) -> bool:
        """Whether it is a change of order or of a volatile value, which nobody means to make."""
        if change.op != "edited":
            return change.op == "moved"
        return not any(difference.is_edit for _, difference in self.differences(change))

    def _repeated_reply_at(self, reply: set[int]) -> int | None:
        """A reply that was given before is still the parent's if it follows a version of the parent's question."""
        old, new, start = self.old, self.new, self.new.newest_turn
        while start > new.history_start and new.blocks[start - 1].role == "assistant":
            start -= 1
        if start == new.history_start or new.blocks[start].ident not in reply or not old.keys:
            return None
        asked, answered = old.blocks[-1], new.blocks[start - 1]
        if asked.key != answered.key and not is_version(asked, answered):
            return None
        # If the history is unchanged up to and including it, it is the earlier answer: the user has gone back.
        unchanged = common_prefix(old.keys[old.history_start :], new.keys[new.history_start :])
        return start if start >= new.history_start + unchanged else None

    def _past_displaced(self, start: int) -> int:
        """If the newest exchange was sorted in ahead of older ones, the new turn starts only after those."""
        reply = {block.key for block in self.reply}
        old_replies = [
            index
            for index, block in self.new.blocks_from(start)
            if block.role == "assistant"
            and block.size >= _DISTINCTIVE_SIZE
            and block.key not in reply
            and block.key in self.old_keys
        ]
        if not old_replies or self.new.keys[old_replies[-1]] in self.new.keys[:start]:  # It was said again, not moved.
            return start
        end = old_replies[-1] + 1
        while end < len(self.new.keys) and self.new.keys[end] in self.old_keys:
            end += 1
        return end

    def _run_start(self, index: int) -> int:
        """The first of the new assistant blocks that lead up to this one."""
        while index > self.new.history_start and self.new.blocks[index - 1].role == "assistant":
            if self.new.keys[index - 1] in self.old_keys:
                break
            index -= 1
        return index


class Match(Struct, frozen=True):
    """The parent that was found for a call."""

    pair: Pair
    continues: bool = True
    summary: int | None = None
    """The block of the child that replaces the parent's history."""
