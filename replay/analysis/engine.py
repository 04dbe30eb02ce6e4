"""Takes calls through the stages, one at a time and in the order in which they started."""

from weakref import ref
from zlib import crc32

from msgspec.structs import astuple, force_setattr, replace

from replay.analysis.blind_spots import Note
from replay.analysis.by_usage import UsageJudge
from replay.analysis.cache.entries import placed
from replay.analysis.cache.rules import uses_breakpoints
from replay.analysis.cache.servers import Servers
from replay.analysis.detection import Detectors
from replay.analysis.lineage.finder import NamedParent, ParentFinder
from replay.analysis.lineage.lanes import LaneCounts, lane_of
from replay.analysis.openings import Openings
from replay.analysis.pair import Match, Pair
from replay.analysis.parsing import Parser, RulesLookup
from replay.analysis.stages import JudgedCall, Judgement, Link, ParsedCall, Server
from replay.analysis.verdicts import Judge
from replay.model.call import Call, Reported, Visible
from replay.model.jsontext import utf8

_NOT_YET_JUDGED = Judgement(verdict="cold")


class _Session:
    __slots__ = ("judge", "lanes", "latest_turn")

    def __init__(self, judge: Judge) -> None:
        self.judge = judge
        self.lanes: LaneCounts = {}
        self.latest_turn: JudgedCall | None = None


class Engine:
    """It remembers each call for those that follow, until its session is forgotten."""

    def __init__(self, rules: RulesLookup, detectors: Detectors, servers: Servers | None = None) -> None:
        self._rules = rules
        self._detectors = detectors
        self._parser = Parser(rules)
        self._finder = ParentFinder()
        self._servers = servers or Servers()
        self._sessions: dict[str, _Session] = {}
        self._openings = Openings(detectors)
        self._by_usage = UsageJudge(self._parser, detectors)

    def add(self, call: Call, turn: int, named_parent: NamedParent | None = None) -> JudgedCall:
        if call.lacks_request:
            return self._by_usage.add(call, turn, named_parent and named_parent[0])
        if (session := self._sessions.get(call.session)) is None:
            session = self._sessions[call.session] = _Session(Judge(self._detectors, self._finder.descendants))
        parsed = self._parser.parse(call, turn, self._finder.held_from(call))
        if _is_stub(parsed):
            return self._by_usage.add(_without_request(call), turn, named_parent and named_parent[0])
        match = self._finder.find(parsed, named_parent)
        parsed, server = self._servers.learn(parsed, match)
        if match:
            match.pair.child = parsed
        judged = _linked(parsed, match, server, lane_of(parsed, match, session.lanes))
        judgement = self._openings.with_advice(judged, session.judge.judge(judged, match), session.latest_turn)
        # Set in place, since the judge and the openings keep this very object. They see only its `LinkedCall` fields.
        force_setattr(judged, "judgement", _with_key_note(judgement, match))
        self._finder.remember(judged, match)
        session.latest_turn = judged if judged.continues else session.latest_turn
        return judged

    def with_hindsight(self) -> "Engine | None":
        """A new engine that knows the servers from the start, if it would judge some of the same calls otherwise."""
        servers = self._servers.with_hindsight()
        return Engine(self._rules, self._detectors, servers) if servers else None

    def forget(self, session: str) -> None:
        self._finder.forget(session)
        self._by_usage.forget(session)
        self._sessions.pop(session, None)


def _is_stub(parsed: ParsedCall) -> bool:
    """The provider counted tokens, and the logged request neither has a prompt nor names one."""
    options, prompt = parsed.options, parsed.prompt
    is_empty = not (prompt.keys or prompt.partial or options.names_stored_cache or options.names_stored_prompt)
    return is_empty and parsed.usage is not None


def _without_request(call: Call) -> Call:
    """As a transcript would log it. Each agent's calls are one thread, whose number must not be 0."""
    reported = replace(call.outcome.reported or Reported(), thread=crc32(utf8(call.envelope.agent)) + 1)
    return replace(call, visible=call.visible & Visible.TIMES, outcome=replace(call.outcome, reported=reported))


def _linked(parsed: ParsedCall, match: Match | None, server: Server, lane: str) -> JudgedCall:
    link = parent = None
    if match:
        pair, parent = match.pair, match.pair.parent
        link = Link(parent if pair.same_session else ref(parent), match.continues, pair.intact, pair.common)
    breakpoints = uses_breakpoints(parsed, parent)
    entries = placed(parsed, link, parent, breakpoints=breakpoints)
    return JudgedCall(*astuple(parsed), link, server, lane, breakpoints, *entries, _NOT_YET_JUDGED)  # type: ignore[call-arg]


def _with_key_note(judgement: Judgement, match: Match | None) -> Judgement:
    """Placeholders made under different keys can hide the cause of a loss, or a loss where there is no usage."""
    if match is None or not (judgement.lost_tokens or (match.pair.other_keys and match.pair.child.usage is None)):
        return judgement
    if not match.pair.hides_secrets:
        return judgement
    return replace(judgement, notes=(*judgement.notes, _key_note(match.pair)))


def _key_note(pair: Pair) -> Note:
    if pair.is_opaque:
        return Note.OTHER_KEY_HIDES_ALL
    return Note.OTHER_KEY_HIDES_VALUES if pair.other_keys else Note.OTHER_KEY_HIDES_CREDENTIAL
