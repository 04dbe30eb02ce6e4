"""Diagnoses an endless stream of calls in bounded memory.

A session is *at hand* while the diagnosis holds all of its calls. When it has been quiet for long, or room is short, it
is *shelved*: only its *tips* are kept, the calls that nothing has continued yet. They are diagnosed again if it goes
on, so its next turn still has its parent. Only when the shelf is full too is a session *forgotten*.
"""

from collections import OrderedDict
from collections.abc import Iterator, Sequence, Set
from typing import TypeVar

from msgspec import Struct

from replay.analysis.stages import JudgedCall
from replay.diagnosis.results import CallReport
from replay.diagnosis.stream import Diagnoser, Result
from replay.model.body import Body
from replay.model.call import Logged
from replay.monitor.alerts import EARLIER_TURNS

Trail = tuple[CallReport, ...]
"""A call, behind the last few of its lane."""
Key = TypeVar("Key")

LIMIT_BYTES = 3 * 2**30
_SHARE_AT_HAND = 1 / 2
_SHARE_OF_A_HUGE_SESSION = 1 / 16
_SHARE_FOR_TIPS = 1 / 3  # Of what a large session took. It may be back at once, and must then have room to grow.
_QUIET_S = 3600
# Measured, without the text. `python -m tests.bench follow` shows what the limit then comes to.
_CALL_BYTES, _TIP_BYTES = 7000, 4500
_LARGE_TEXT_BYTES = 2**18
_LANES_SHELVED = 100
_PIECES_KNOWN = 50_000
_NAMES_KEPT = 200_000


class _Tip(Struct, frozen=True, gc=False):
    calls: tuple[tuple[Logged, int], ...]
    """With their turns. One that was faulted comes behind its parent, since a value is volatile if it changes again."""
    history: int


class _Session(Struct, gc=False):
    turns: int = 0
    source: str = ""
    started: float = 0
    """These two are of its latest call."""
    calls_at_hand: int = 0
    text_bytes: int = 0
    tips: dict[str, _Tip] = {}
    lanes: dict[str, Trail] = {}
    faulted: dict[str, Result] | None = None

    @property
    def size(self) -> int:
        return self.text_bytes + (self.calls_at_hand * _CALL_BYTES or (len(self.tips) or 1) * _TIP_BYTES)


class Conversations:
    def __init__(self, limit_bytes: int = LIMIT_BYTES) -> None:
        self.lost = 0
        """How many conversations went on after they were forgotten."""
        self.limit_bytes = limit_bytes
        self._diagnoser = Diagnoser()
        self._at_hand: OrderedDict[str, _Session] = OrderedDict()
        self._shelved: OrderedDict[str, _Session] = OrderedDict()
        """In both, the longest quiet comes first."""
        self._bytes_at_hand = self._bytes_shelved = 0
        self._forgotten_turns: OrderedDict[str, int] = OrderedDict()
        self._absent_histories: OrderedDict[int, int] = OrderedDict()
        """Of tips that are not at hand. They show a conversation going on under another session's name."""
        self._was_forgotten = False
        """The session of the call being diagnosed."""
        self._pieces_counted: set[int] = set()

    @property
    def held_bytes(self) -> int:
        """An estimate."""
        return self._bytes_at_hand + self._bytes_shelved

    def diagnose(self, entries: Sequence[Logged]) -> list[Trail]:
        """Their results are at hand until `make_room`."""
        return [self._remember(result) for result in self._diagnoser.stream(entries, self._next_turn)]

    def result(self, call: CallReport) -> Result | None:
        """Of a call that has a cause. None if its payload has been let go."""
        session = self._at_hand.get(call.session)
        return session.faulted.get(call.id) if session and session.faulted else None

    def make_room(self) -> None:
        now = next(reversed(self._at_hand.values())).started if self._at_hand else 0
        while self._at_hand:
            name, session = next(iter(self._at_hand.items()))
            if self._bytes_at_hand <= self.limit_bytes * _SHARE_AT_HAND and not 0 < session.started < now - _QUIET_S:
                break
            if session.size > self.limit_bytes * _SHARE_OF_A_HUGE_SESSION:
                self._start_afresh()
            else:
                self._shelve(name)
        while self.held_bytes > self.limit_bytes:
            name, session = self._shelved.popitem(last=False)
            self._bytes_shelved -= session.size
            _note(self._forgotten_turns, name, session.turns)

    def end(self, deleted: Set[str]) -> None:
        """A session whose latest call was in one of these files starts again at turn 1."""
        for name in [name for name, session in self._at_hand.items() if session.source in deleted]:
            self._bytes_at_hand -= self._at_hand.pop(name).size
            self._diagnoser.forget(name, keep_counting=False)
        for name in [name for name, session in self._shelved.items() if session.source in deleted]:
            self._bytes_shelved -= self._shelved.pop(name).size

    def _next_turn(self, name: str) -> int:
        if session := self._at_hand.get(name):
            self._at_hand.move_to_end(name)
        else:
            session = self._at_hand[name] = self._taken_down(name) or self._new_session(name)
            self._bytes_at_hand += session.size
        session.turns += 1
        return session.turns

    def _new_session(self, name: str) -> _Session:
        turns = self._forgotten_turns.pop(name, 0)
        self._was_forgotten = turns > 0
        return _Session(turns)

    def _taken_down(self, name: str) -> _Session | None:
        if (session := self._shelved.pop(name, None)) is None:
            return None
        self._bytes_shelved -= session.size
        for tip in session.tips.values():
            self._absent_histories.pop(tip.history, None)
        for turn, call in sorted({turn: call for tip in session.tips.values() for call, turn in tip.calls}.items()):
            self._diagnoser.diagnose(call, turn)
            session.calls_at_hand += 1
        return session

    def _remember(self, result: Result) -> Trail:
        report, call = result.report, result.logged
        session = self._at_hand[report.session]
        before = session.size
        session.source, session.started = call.source, call.started or 0
        session.calls_at_hand += 1
        # A reply is held twice: as it was logged, and parsed.
        session.text_bytes += self._new_bytes(call.request) + (2 * self._new_bytes(call.reply) if call.reply else 0)
        if report.causes or report.error:
            session.faulted = session.faulted or {}
            session.faulted[report.id] = result
        trail = (*session.lanes.pop(report.lane, ())[-EARLIER_TURNS:], report)
        session.lanes[report.lane] = trail[:-1] if report.verdict == "error" else trail
        if result.judged:
            self.lost += self._goes_on_unseen(result.judged) or self._was_forgotten
            if report.verdict != "error":
                session.tips[report.id] = self._tip(result, result.judged)
        self._was_forgotten = False
        self._bytes_at_hand += session.size - before
        return trail

    def _tip(self, result: Result, judged: JudgedCall) -> _Tip:
        """It takes the place of the one that it continues."""
        report, earlier = result.report, None
        if report.parent and judged.continues and (parents := self._at_hand.get(report.parent.rpartition(":")[0])):
            earlier = parents.tips.pop(report.parent, None)
        is_faulted = report.lost_tokens and not report.has_parent_elsewhere
        parent = earlier.calls[-1:] if earlier and is_faulted else ()
        return _Tip((*parent, (result.logged, report.turn)), judged.history_hash)

    def _goes_on_unseen(self, judged: JudgedCall) -> bool:
        if judged.continues or not self._absent_histories or judged.call.lacks_request:
            return False
        prompt = judged.keyless_prompt
        return not prompt.is_opening and bool(self._absent_histories.pop(prompt.history_hash(prompt.newest_turn), 0))

    def _new_bytes(self, body: Body) -> int:
        """Calls share the very same pieces, so each counts once."""
        counted, size = self._pieces_counted, 0
        if len(counted) > _PIECES_KNOWN:
            counted.clear()
        for piece in [body.frame, *[piece for items in body.holes.values() for piece in items.tail]]:
            if (key := id(piece) ^ hash(piece)) not in counted:
                counted.add(key)
                size += len(piece)
        return size

    def _start_afresh(self) -> None:
        """The diagnosis keeps a few calls of sessions that it has forgotten, and each of them holds its ancestors."""
        for name in list(self._at_hand):
            self._shelve(name)
        self._diagnoser = Diagnoser()

    def _shelve(self, name: str) -> None:
        session = self._at_hand.pop(name)
        self._bytes_at_hand -= session.size
        self._diagnoser.forget(name, keep_counting=False)
        for tip in session.tips.values():
            _note(self._absent_histories, tip.history, 1)
        if session.size > _LARGE_TEXT_BYTES:
            _trim(session, session.size * _SHARE_FOR_TIPS)
        session.calls_at_hand, session.faulted = 0, None
        self._shelved[name] = session
        self._bytes_shelved += session.size


def _trim(session: _Session, room: float) -> None:
    """Keeps the latest tips that fit, and counts only their text."""
    kept, counted, text_bytes = list[tuple[str, _Tip]](), set[int](), 0
    for name, tip in reversed(session.tips.items()):
        if text_bytes + len(kept) * _CALL_BYTES > room:
            break
        kept.append((name, tip))
        for piece in _pieces(tip):
            text_bytes += len(piece) * (id(piece) not in counted)
            counted.add(id(piece))
    session.tips, session.text_bytes = dict(reversed(kept)), text_bytes
    session.lanes = dict(list(session.lanes.items())[-_LANES_SHELVED:])


def _pieces(tip: _Tip) -> Iterator[bytes]:
    for body in (body for call, _ in tip.calls for body in (call.request, call.reply) if body):
        yield body.frame
        for items in body.holes.values():
            yield from items.pieces()


def _note(latest: OrderedDict[Key, int], key: Key, value: int) -> None:
    latest[key] = value
    if len(latest) > _NAMES_KEPT:
        latest.popitem(last=False)
