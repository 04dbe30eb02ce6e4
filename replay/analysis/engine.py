"""Diagnoses calls one at a time, in the order in which they started."""

from collections import Counter

from replay.analysis import cache_model, second_opinion
from replay.analysis.blame import Habits
from replay.analysis.causes.blind_spots import other_keys_note
from replay.analysis.causes.identity import has_other_keys
from replay.analysis.causes.lookups import LookupAudit
from replay.analysis.causes.varying_start import VaryingStarts
from replay.analysis.lineage.histories import Histories
from replay.analysis.lineage.parents import Lineage
from replay.analysis.lineage.peers import Peers
from replay.analysis.pair import Pair
from replay.analysis.stages import JudgedCall, Prompts
from replay.analysis.verdicts import Judgement, judge
from replay.model import placeholders
from replay.model.call import Call, Lookup
from replay.model.rates import PriceLookup, Rates
from replay.model.rules import Rulebook
from replay.model.usage import Usage


class _Session:
    def __init__(self, histories: Histories) -> None:
        self.nodes: list[JudgedCall] = []
        self.lineage = Lineage(histories)
        self.habits = Habits()
        self.lanes: Counter[str] = Counter()


class Engine:
    def __init__(self, rulebook: Rulebook, prices: PriceLookup) -> None:
        self._rulebook = rulebook
        self._prices = prices
        self._prompts = Prompts()
        self._histories = Histories()
        self._peers = Peers()
        self._audit = LookupAudit()
        self._starts = VaryingStarts()
        self._sessions: dict[str, _Session] = {}
        self._calls = 0

    def add(self, call: Call) -> JudgedCall:
        if (session := self._sessions.get(call.session)) is None:
            session = self._sessions[call.session] = _Session(self._histories)
        self._calls += 1
        node = JudgedCall(call, len(session.nodes) + 1, self._calls, self._rulebook, self._prompts)
        session.nodes.append(node)
        if call.outcome.lookup:
            self._describe_lookup(node, call.outcome.lookup)
            return node
        if held := call.dialect.held_history(call.request.outline()):
            node.held_from = session.lineage.named(held[1])
        _fingerprint(node)
        pair = session.lineage.find(node) or self._peers.find(node)
        if pair:
            node.parent, node.intact, node.common = pair.parent, pair.intact, pair.common
        node.breakpoints = cache_model.uses_breakpoints(node)
        _describe(node)
        _relate(node, pair, session)
        judgement = judge(node, pair, session.habits)
        starts_anew = not (pair and pair.continues) and judgement.verdict in ("cold", "hit") and not judgement.causes
        if starts_anew and (advice := self._starts.advice(node)):
            judgement.causes = [advice]
        if pair and (judgement.lost or (pair.other_keys and node.usage is None)) and has_other_keys(pair):
            judgement.notes.append(other_keys_note(pair))
        self._conclude(node, judgement)
        if (missed := call.missed_lookup) and missed.outcome.lookup:
            self._add_lookup_causes(node, missed, missed.outcome.lookup)
        if not node.failure:
            if pair and (pair.continues or pair.parent.call.session == call.session):
                pair.parent.heirs.append(node)
            session.lineage.remember(node, pair)
            self._peers.remember(node)
        return node

    def nodes_of(self, session: str) -> list[JudgedCall]:
        return self._sessions[session].nodes if session in self._sessions else []

    def forget(self, session: str) -> None:
        """Let go of a session's calls. If it goes on, it starts again from turn 1."""
        self._peers.forget(session)
        for node in self.nodes_of(session):
            self._histories.forget(node)
            node.parent, node.held_from, node.successor, node.heirs = None, None, None, []
            self._prompts.forget(node)
        self._sessions.pop(session, None)

    def rates(self, node: JudgedCall, tokens: int) -> Rates | None:
        reply, started = node.reply, node.call.started
        rates = self._prices(reply.model or node.model, node.host, reply.service_tier, started, tokens)
        # A local server answers to any name, so the name that was asked for says nothing of its price.
        if rates is None and reply.model and reply.model != node.model and not reply.model.endswith(".gguf"):
            return self._prices(node.model, node.host, reply.service_tier, started, tokens)
        return rates

    def _describe_lookup(self, node: JudgedCall, lookup: Lookup) -> None:
        """A hit of the response cache, or a miss that no recorded call answered."""
        _describe(node)
        report = node.report
        report.verdict, report.lane, report.provider = "local" if lookup.hit else "cold", "response cache", ""
        report.causes = self._audit.causes(node.call, lookup, None)

    def _add_lookup_causes(self, node: JudgedCall, missed: Call, lookup: Lookup) -> None:
        found = self._audit.causes(missed, lookup, node)
        node.report.causes = [*node.report.causes, *found]
        for cause in found:
            if cause.code == "response-cache-miss":  # A hit would have saved the whole call.
                cause.avoidable_tokens, cause.avoidable_usd = node.report.input_tokens or 0, node.report.cost_usd

    def _conclude(self, node: JudgedCall, judgement: Judgement) -> None:
        report, usage = node.report, node.reply.usage
        report.verdict, report.evidence, report.estimated = judgement.verdict, judgement.evidence, judgement.estimated
        report.expected_tokens, report.lost_tokens = judgement.expected, judgement.lost
        report.causes, report.notes = judgement.causes, judgement.notes
        if usage:
            report.input_tokens, report.output_tokens = usage.input, usage.output
            report.read_tokens, report.written_tokens = usage.read, usage.write
        if reason := node.reply.miss_reason:
            report.provider_reason, report.provider_agrees = reason, second_opinion.agrees(reason, report)
        if judgement.verdict == "error" and not usage:
            report.expected_tokens = report.lost_tokens = None
            return
        tokens = cache_model.prompt_tokens(node)
        if (rates := self.rates(node, tokens)) is None:
            return
        if node.usage:
            report.cost_usd = rates.cost(node.reply.billed or node.usage)
        paid = node.usage or Usage(tokens, 0, tokens if node.breakpoints and judgement.verdict != "uncached" else 0)
        report.lost_usd = rates.waste(paid, judgement.lost) if judgement.lost else 0.0
        for cause in report.causes:
            if cause.avoidable_tokens:
                cause.avoidable_usd = rates.waste(paid, cause.avoidable_tokens)


def _fingerprint(node: JudgedCall) -> None:
    prompt, reply = node.prompt, node.call.reply
    if masked_with := prompt.masked_with() | placeholders.masked_with(reply.frame if reply else b""):
        node.masked_with = masked_with
    node.head_hash = hash((node.model, *prompt.head()))
    node.history_hash = node.keyless_prompt.history_hash(len(prompt.keys), ends_only=True)


def _describe(node: JudgedCall) -> None:
    call, report = node.call, node.report
    report.uid, report.source, report.line = call.uid, call.source, call.line
    report.agent, report.model, report.provider = call.envelope.agent, node.model or node.reply.model, node.host
    report.started_unix_s, report.attempts = call.started, call.attempts
    report.latency_ms = call.outcome.duration_ms or call.outcome.first_byte_ms
    report.limiter_wait_ms = call.outcome.waited_ms
    report.error = node.failure or call.outcome.error or None
    report.release = call.origin.release or None
    if call.origin.process is not None:
        report.worker = f"{call.origin.host}/{call.origin.process}"


def _relate(node: JudgedCall, pair: Pair | None, session: _Session) -> None:
    report = node.report
    report.lane = _lane(node, pair, session)
    if pair:
        report.parent, report.gap_s = pair.parent.report.id, pair.gap
        report.relation = "continues" if pair.continues else "branches"
        if (report.gap_s or 0) > cache_model.SHORTEST_LIFETIME_S:
            report.lifetime_s = cache_model.lifetime(pair.parent)


def _lane(node: JudgedCall, pair: Pair | None, session: _Session) -> str:
    agent = node.call.envelope.agent
    if pair and pair.parent.call.session == node.call.session and pair.parent.call.envelope.agent == agent:  # noqa: SIM102
        if pair.continues or pair.same_head or agent:
            return pair.parent.report.lane
    session.lanes[agent] += 1
    number = session.lanes[agent]
    return agent if agent and number == 1 else f"{agent or 'lane'}-{number}"
