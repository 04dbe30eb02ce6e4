"""The second stage: finds a call's parent among all the calls before it.

A *child* either *continues* its parent, as the next turn of one conversation, or *branches* from it: the two only share
a start. The parent is the first of these that exists:

1. The call that the request names, as with `previous_response_id`, or that the log names.
2. A call of any session whose whole history the child sends again (histories.py).
3. The call of its own session that shares the most, if the history was edited or is new (parents.py).
4. A call of another session that had the same *head*: the tools and the system prompt (shared_heads.py).
"""

from replay.analysis.lineage.descendants import Descendants
from replay.analysis.lineage.histories import Histories
from replay.analysis.lineage.parents import SessionParents
from replay.analysis.lineage.shared_heads import SharedHeads
from replay.analysis.pair import Match, Pair
from replay.analysis.stages import JudgedCall, ParsedCall
from replay.model.call import Call
from replay.model.frame_facts import frame_facts

NamedParent = tuple[JudgedCall, bool]
"""The parent that a log names for a call, and whether the call continues it."""


class _Session(SessionParents):
    """Also finds the call whose history a server holds."""

    __slots__ = ("_calls_on_server", "_on_server")

    def __init__(self, histories: Histories, descendants: Descendants) -> None:
        super().__init__(histories, descendants)
        self._on_server: dict[str, JudgedCall] = {}
        self._calls_on_server = 0

    def on_server(self, name: str) -> JudgedCall | None:
        """By the id of its reply, or of a conversation in which it is the latest. Most sessions never ask."""
        for judged in self.calls[self._calls_on_server :]:
            if judged.reply.id:
                self._on_server[judged.reply.id] = judged
            if (held := frame_facts(judged.call.dialect, judged.call.request).held) and held.grows:
                self._on_server[held.id] = judged
        self._calls_on_server = len(self.calls)
        return self._on_server.get(name)


class ParentFinder:
    def __init__(self) -> None:
        self.descendants = Descendants()
        self._histories = Histories(self.descendants)
        self._shared_heads = SharedHeads()
        self._sessions: dict[str, _Session] = {}

    def held_from(self, call: Call) -> JudgedCall | None:
        """The call whose history this request names instead of sending it."""
        held = frame_facts(call.dialect, call.request).held
        return self._session(call).on_server(held.id) if held else None

    def find(self, child: ParsedCall, named: NamedParent | None = None) -> Match | None:
        if child.held_from:
            return Match(Pair(child.held_from, child))
        found = self._session(child.call).find(child) or self._shared_heads.find(child)
        if named and (found is None or (found.pair.parent, found.continues) != named):
            return Match(Pair(named[0], child), continues=named[1])
        return found

    def remember(self, judged: JudgedCall, match: Match | None) -> None:
        """A call that failed left nothing in the cache, so it is nobody's parent."""
        if judged.failure:
            return
        if match:
            self.descendants.remember(judged, match)
        self._histories.remember(judged)
        self._shared_heads.remember(judged)
        self._session(judged.call).remember(judged, match)

    def forget(self, name: str) -> None:
        self._shared_heads.forget(name)
        for judged in session.calls if (session := self._sessions.pop(name, None)) else ():
            self._histories.forget(judged)
            self.descendants.forget(judged)

    def _session(self, call: Call) -> _Session:
        if (session := self._sessions.get(call.session)) is None:
            session = self._sessions[call.session] = _Session(self._histories, self.descendants)
        return session
