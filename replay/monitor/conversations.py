"""Diagnoses an endless stream of calls in bounded memory.

A session is *at hand* while the diagnosis holds all of its calls. When it has been quiet for long, or room is short, it
is *shelved*: only its *tips* are kept, the calls that nothing has continued yet. They are diagnosed again if it goes
on, so its next turn still has its parent. Only when the shelf is full too is a session *forgotten*.
"""

from collections import OrderedDict
from collections.abc import Iterator, Sequence, Set

from msgspec import Struct

from replay.analysis.latest import Latest
from replay.analysis.stages import JudgedCall
from replay.diagnosis.results import CallReport
from replay.diagnosis.stream import Diagnoser, Result
from replay.model.call import Logged, session_of
from replay.monitor.alerts import EARLIER_TURNS
from replay.monitor.outlook import Outlook

Trail = tuple[CallReport, ...]
"""The last few calls of a lane. The last one is the call in question."""

LIMIT_BYTES = 2400 * 2**20
_SHARE_AT_HAND = 3 / 4
_SHARE_OF_A_HUGE_SESSION = 1 / 8
_SHARE_FOR_TIPS = 1 / 3  # Of what a large session took. It may be back at once, and must then have room to grow.
_QUIET_S = 3600
# Measured, without the text. `python -m tests.bench follow` shows what the limit then comes to.
_CALL_BYTES, _TIP_BYTES = 6000, 4500
_LARGE_TEXT_BYTES = 2**18
_LANES_SHELVED = 100
_PIECES_KNOWN = 50_000
_NAMES_KEPT = 200_000


class _Tip(Struct, frozen=True, gc=False):
    calls: tuple[tuple[Logged, int], ...]
    """With their turns. A call that lost tokens keeps its parent, since a value is volatile if it changes again."""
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
        self._forgotten_turns = Latest[str, int](_NAMES_KEPT)
        self._absent_histories = Latest[int, bool](_NAMES_KEPT)
        """Of tips that are not at hand. They show a conversation going on under another session's name."""
        self._was_forgotten = False
        """Whether the session of the call being diagnosed had been forgotten."""
        self._pieces_counted: set[int] = set()
        self._outlook = Outlook()
        self._now = 0.0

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
        while self._at_hand and 0 < next(iter(self._at_hand.values())).started < self._now - _QUIET_S:
            self._put_away(next(iter(self._at_hand)))
        spare = self._spare_sessions()
        while self._bytes_at_hand > self.limit_bytes * _SHARE_AT_HAND:
            self._put_away(next(spare))
        while self.held_bytes > self.limit_bytes:
            name, session = self._shelved.popitem(last=False)
            self._bytes_shelved -= session.size
            self._forgotten_turns.keep(name, session.turns)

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
        session.source = call.source
        session.started = self._now = call.started or 0
        self._outlook.add(report)
        session.calls_at_hand += 1
        session.text_bytes += self._new_bytes(call)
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
        if report.parent and judged.continues and (parents := self._at_hand.get(session_of(report.parent))):
            earlier = parents.tips.pop(report.parent, None)
        is_faulted = report.lost_tokens and not report.has_parent_elsewhere
        parent = earlier.calls[-1:] if earlier and is_faulted else ()
        return _Tip((*parent, (result.logged, report.turn)), judged.history_hash)

    def _goes_on_unseen(self, judged: JudgedCall) -> bool:
        if judged.continues or not self._absent_histories or judged.call.lacks_request:
            return False
        prompt = judged.keyless_prompt
        return not prompt.is_opening and self._absent_histories.pop(prompt.history_hash(prompt.newest_turn), False)

    def _new_bytes(self, call: Logged) -> int:
        """Requests share the very same pieces, so each counts once. A reply is held as it was logged, and parsed."""
        counted, size = self._pieces_counted, 2 * len(call.reply.frame) if call.reply else 0
        if len(counted) > _PIECES_KNOWN:
            counted.clear()
        for pieces in ([call.request.frame], *[items.tail for items in call.request.holes.values()]):
            for piece in pieces:
                if (key := id(piece) ^ hash(piece)) not in counted:
                    counted.add(key)
                    size += len(piece)
        return size

    def _spare_sessions(self) -> Iterator[str]:
        """Those that have likely ended, and then the longest quiet."""
        latest = self._outlook.latest_sessions()
        for name, turn in self._outlook.likely_ends():
            if name not in latest and (session := self._at_hand.get(name)) and session.turns == turn:
                yield name
        while True:
            name, session = next(iter(self._at_hand.items()))
            if name in latest and session.size <= _LARGE_TEXT_BYTES:
                latest.remove(name)
                self._at_hand.move_to_end(name)
            else:
                yield name

    def _put_away(self, name: str) -> None:
        if self._at_hand[name].size <= self.limit_bytes * _SHARE_OF_A_HUGE_SESSION:
            self._shelve(name)
            return
        # The diagnosis keeps a few calls of sessions that it has forgotten, and each of them holds its ancestors.
        for each in list(self._at_hand):
            self._shelve(each)
        self._diagnoser = Diagnoser()

    def _shelve(self, name: str) -> None:
        session = self._at_hand.pop(name)
        self._bytes_at_hand -= session.size
        self._diagnoser.forget(name, keep_counting=False)
        for tip in session.tips.values():
            self._absent_histories.keep(tip.history, True)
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
