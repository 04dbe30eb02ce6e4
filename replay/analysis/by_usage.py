"""All three stages for a call whose log lacks the request, as a transcript does. Its verdict comes from usage alone."""

from collections import deque
from collections.abc import Sequence
from weakref import ref

from msgspec.structs import replace

from replay.analysis.blind_spots import Note
from replay.analysis.cache.rules import LONG_LIFETIME_S, USUAL_LIFETIME_S, leaves_zero_out
from replay.analysis.cache.tolerances import ROUNDING_TOKENS, UNSTATED_MINIMUM
from replay.analysis.detection import LAPSED, SUMMARISED, Detectors, Lapse
from replay.analysis.lineage.lanes import LaneCounts, new_lane
from replay.analysis.parsing import Parser, host_of
from replay.analysis.stages import JudgedCall, Judgement, Link, Server, failure_of
from replay.model.blocks import DEFAULT_TTL
from replay.model.call import Call, Reported
from replay.model.dialect import Reply
from replay.model.placeholders import NOT_MASKED
from replay.model.prompt import Marker
from replay.model.rules import Rules
from replay.model.settings import CacheOptions
from replay.model.usage import Usage

_REWRITTEN_TOKENS = 2048  # Agents rewrite their latest message or two, so a smaller shortfall may all be new text.
_CALLS_TRIED = 8  # Of a thread, for a parent that the log does not name.
_LATE_HIT = 1.2  # An entry often lasts a little longer than promised, but not this many times as long.
_NOTHING_TOLD = Reported()
_NO_OPTIONS = CacheOptions()
_SHORT, _LONG = CacheOptions(lifetime_s=USUAL_LIFETIME_S), CacheOptions(lifetime_s=LONG_LIFETIME_S)
_COLD, _UNMEASURED = Judgement(verdict="cold"), Judgement(verdict="cold", evidence="predicted", estimated=True)
_UNSEEN_MARKER = (Marker(0, DEFAULT_TTL),)
_NO_SERVER = Server(0, 0)


class _Session:
    def __init__(self) -> None:
        self.uids: list[str] = []
        self.threads: dict[int, deque[JudgedCall]] = {}
        self.lanes: LaneCounts = {}
        self.last_used: dict[str, float | None] = {}
        """By lane. After a rewind, the calls that were dropped have still kept the entry warm."""


class UsageJudge:
    def __init__(self, parser: Parser, detectors: Detectors) -> None:
        self._parser = parser
        self._detectors = detectors
        self._by_uid: dict[str, JudgedCall] = {}
        self._sessions: dict[str, _Session] = {}

    def add(self, call: Call, turn: int, parent: JudgedCall | None = None) -> JudgedCall:
        if (session := self._sessions.get(call.session)) is None:
            session = self._sessions[call.session] = _Session()
        told, reply, host = call.outcome.reported or _NOTHING_TOLD, call.read_reply(), host_of(call.envelope.url)
        model = (call.envelope.url and call.dialect.model({}, call.envelope.url)) or reply.model
        rules = self._parser.rules(reply.model or model or call.dialect.usual_model, host, call.started)
        thread = session.threads.get(told.thread, ())
        if (usage := reply.usage) and usage.read is None:
            omits_zero = usage.write or leaves_zero_out(call, rules) or any(each.usage for each in thread)
            usage = reply.usage = replace(usage, read=0) if omits_zero else usage
        usage = usage if usage and usage.read is not None else None
        parent = parent or self._by_uid.get(told.follows) or (_likely_parent(thread, usage, model) if thread else None)
        same_session = parent is not None and parent.call.session == call.session
        lane = parent.lane if parent and same_session else new_lane(call.envelope.agent, session.lanes)
        breakpoints = _has_breakpoints(usage, rules, parent)
        judgement = _without_loss(call, reply, usage, breakpoints, rules, parent)
        judged = JudgedCall(  # By position, which is quicker.
            call,
            turn,
            self._parser.next_order(),
            reply,
            usage,
            model,
            host,
            rules,
            _options(call, usage, rules, parent, told) if usage else _NO_OPTIONS,
            None,  # held_from
            self._parser.prompts,
            0,  # head_hash
            0,  # history_hash
            NOT_MASKED,
            Link(parent if same_session else ref(parent), True, False, 0) if parent else None,
            _NO_SERVER,
            lane,
            breakpoints,
            _UNSEEN_MARKER if rules.implicit_breakpoints or not usage or usage.read or usage.write else (),
            0,  # cached_end
            None,  # shorter_entry
            0,  # generation
            judgement=judgement or _COLD,
        )
        if parent and usage and (judgement is None or "compaction" in told.events):
            judged = replace(judged, judgement=self._explained(judged, usage, parent, told, session, judgement))
        if judged.judgement.verdict != "error":
            self._remember(judged, told, session)
        return judged

    def forget(self, name: str) -> None:
        for uid in session.uids if (session := self._sessions.pop(name, None)) else ():
            self._by_uid.pop(uid, None)

    def _remember(self, judged: JudgedCall, told: Reported, session: _Session) -> None:
        call = judged.call
        session.last_used[judged.lane] = call.started
        if told.thread:
            session.threads.setdefault(told.thread, deque(maxlen=_CALLS_TRIED)).appendleft(judged)
        elif call.uid:
            self._by_uid[call.uid] = judged
            session.uids.append(call.uid)

    def _explained(
        self,
        child: JudgedCall,
        usage: Usage,
        parent: JudgedCall,
        told: Reported,
        session: _Session,
        without_loss: Judgement | None,
    ) -> Judgement:
        started, before = child.call.started, session.last_used.get(child.lane, parent.call.started)
        is_uncached = child.breakpoints and not usage.read and not usage.write
        left = _input_of(parent) if is_uncached else left_by(parent)
        expected = min(left, usage.input)
        lapse = Lapse(
            parent=parent,
            child=child,
            told=told,
            idle_s=None if started is None or before is None else started - before,
            lost_tokens=expected - child.read_tokens,
            removed_tokens=max(_input_of(parent) - usage.input, 0),
        )
        if without_loss:
            return replace(without_loss, causes=tuple(self._detectors.run(SUMMARISED, lapse)))
        found = self._detectors.run(LAPSED, lapse)
        counted, *others = [cause for cause in found if cause.evidence == "confirmed"] or found[:1]
        is_guess = bool(told.thread)  # The parent was found by its token counts.
        evidence = "suspected" if is_guess else counted.evidence
        return Judgement(
            verdict="uncached" if is_uncached else "miss",
            evidence=evidence,
            expected_tokens=expected,
            lost_tokens=lapse.lost_tokens,
            estimated=is_guess or left > usage.input,
            causes=(replace(counted, role="counted", evidence=evidence), *others),
            notes=(Note.PARENT_BY_COUNTS,) if is_guess else (),
        )


def left_by(judged: JudgedCall) -> int:
    """How many tokens a call left in the cache for its next turn."""
    usage = judged.usage
    if usage is None or judged.reply.cached_tokens_left is not None:
        return judged.reply.cached_tokens_left or 0
    if judged.breakpoints:
        return (usage.read or 0) + (usage.write or 0)
    return usage.input if usage.read or usage.input >= (judged.rules.minimum_tokens or UNSTATED_MINIMUM) else 0


def keeps_history(call: Call, tokens: int, parent: JudgedCall) -> bool:
    """Not after a compaction, nor if the prompt has halved: then nobody can tell how much of it was sent before."""
    told = call.outcome.reported
    return not (told and "compaction" in told.events) and tokens * 2 > _input_of(parent)


def _input_of(judged: JudgedCall) -> int:
    return judged.usage.input if judged.usage else 0


def _without_loss(
    call: Call,
    reply: Reply,
    usage: Usage | None,
    breakpoints: bool,
    rules: Rules,
    parent: JudgedCall | None,
) -> Judgement | None:
    """None if the call read clearly less than it sent again."""
    if failure_of(call.outcome, reply):
        return Judgement(verdict="error")
    if usage is None:
        return _UNMEASURED
    read, expected = usage.read or 0, 0
    if parent and keeps_history(call, usage.input, parent):
        expected = min(left_by(parent), usage.input)
        if breakpoints and not read and not usage.write and min(_input_of(parent), usage.input) >= rules.minimum_tokens:
            return None
        step = rules.step_tokens if read and not breakpoints else 0
        if expected - read > min(_REWRITTEN_TOKENS, expected // 2) + step:
            return None
    return Judgement(verdict="hit", expected_tokens=min(expected, read)) if read else _COLD


def _has_breakpoints(usage: Usage | None, rules: Rules, parent: JudgedCall | None) -> bool:
    if usage is None or usage.write is None:
        return False
    return (
        usage.write > 0 or rules.cache == "breakpoint" or bool(parent and parent.breakpoints and parent.rules is rules)
    )


def _options(call: Call, usage: Usage, rules: Rules, parent: JudgedCall | None, told: Reported) -> CacheOptions:
    """The lifetime that the request must have asked for."""
    if rules.cache != "breakpoint":
        usual = told.writer and not usage.write and not rules.implicit_breakpoints and told.writer.usual_lifetime_s
        return CacheOptions(lifetime_s=usual) if usual else _NO_OPTIONS
    if usage.write and (usage.write_long or told.splits_writes):
        return _LONG if usage.write_long == usage.write else _SHORT
    if parent is None or parent.rules.cache != "breakpoint":
        return _NO_OPTIONS
    gap = call.started - parent.call.started if call.started and parent.call.started else 0
    outlived = gap > USUAL_LIFETIME_S * _LATE_HIT and (usage.read or 0) >= left_by(parent) > 0
    return _LONG if outlived and parent.options is _NO_OPTIONS else parent.options


def _likely_parent(thread: Sequence[JudgedCall], usage: Usage | None, model: str) -> JudgedCall | None:
    """The call whose entry it read, or else the latest that it may have added one turn to. `thread` is latest first.

    A thread may also hold a router's calls or a second agent's, so a prompt that more than doubled continues none.
    """
    if usage is None:
        return None
    alike = [each for each in thread if each.model == model and each.usage and each.usage.input <= usage.input]
    followed = {each.parent for each in thread}
    free = [each for each in alike if each not in followed]
    for each in free:
        if usage.read and abs(left_by(each) - usage.read) <= ROUNDING_TOKENS:
            return each
    return next((each for each in free if _input_of(each) < usage.input <= 2 * _input_of(each)), None)
