"""A set of diagnosed calls, and the questions that the CLI, the TUI and reports ask of it."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, count

from msgspec.structs import replace

from replay.analysis.causes.blind_spots import LOGGED_TWICE
from replay.analysis.engine import Engine
from replay.analysis.stages import JudgedCall
from replay.diagnosis.bundle import Bundle, Entry
from replay.diagnosis.comparison import Comparison, Picture, compare, picture
from replay.diagnosis.findings import findings_of, summary_of, totals_of
from replay.diagnosis.releases import release_summaries
from replay.diagnosis.results import SCHEMA, CallReport, Diagnosis, SessionSummary
from replay.errors import ReplayError
from replay.ingest.ordering import in_order
from replay.model.call import Call
from replay.model.dialect import Dialect
from replay.wording import counted, no_price


class DiagnosedLog:
    def __init__(self, engine: Engine, warnings: Sequence[str] = ()) -> None:
        self.engine = engine
        self.warnings = list(warnings)
        self.notes: list[str] = []
        self.reports: dict[str, CallReport] = {}
        """By id, in order of start."""
        self.sessions: dict[str, list[CallReport]] = {}
        self.nodes: dict[str, JudgedCall] = {}
        """The calls whose payload is at hand."""
        self.entries: dict[str, Entry] = {}
        """The calls that came in a bundle."""
        self._bundles: list[Bundle] = []

    def add(self, calls: Iterable[Call]) -> list[CallReport]:
        """Diagnose more calls, which started after those already here."""
        nodes = [self.engine.add(call) for call in in_order(calls)]
        for node in nodes:
            self.nodes[node.report.id] = node
            self._register(node.report)
        return [node.report for node in nodes]

    def adopt(self, bundle: Bundle, payloads: Mapping[str, Call]) -> None:
        """Take a bundle's diagnosis as it stands. A session whose name is taken gets a number."""
        calls = [payloads.get(name) for name in bundle.entries]
        bundle.rename(self._free_name)
        self._bundles.append(bundle)
        self.entries |= bundle.entries
        for entry, call in zip(bundle.entries.values(), calls, strict=True):
            report = entry.report
            self._register(report)
            if call:
                started, visible = report.started_unix_s, call.visible.given_start(report.started_unix_s)
                call = replace(call, session=report.session, started=started, uid=report.uid, visible=visible)
                node = self.nodes[report.id] = self.engine.add(call)
                node.report, node.parent = report, self.nodes.get(report.parent or "")

    def chosen(self, calls: Iterable[CallReport]) -> list[CallReport]:
        """Without those that a bundle holds only as parents."""
        return [call for call in calls if call.id not in self.entries or self.entries[call.id].chosen]

    def diagnosis(self, calls: Sequence[CallReport] | None = None) -> Diagnosis:
        calls = self.chosen(self.reports.values()) if calls is None else list(calls)
        for bundle in self._bundles:
            if (sent := bundle.overview) and calls == bundle.chosen():
                return Diagnosis(SCHEMA, sent.totals, sent.findings, calls, sent.releases, sent.notes, self.warnings)
        nodes = [self.nodes[call.id] for call in calls if call.id in self.nodes]
        findings, releases = findings_of(calls, self.reports), release_summaries(nodes)
        notes = [*_notes(nodes), *self.notes]
        return Diagnosis(SCHEMA, totals_of(calls), findings, calls, releases, notes, self.warnings)

    def summaries(self, calls: Iterable[CallReport] | None = None) -> list[SessionSummary]:
        sessions: dict[str, list[CallReport]] = {}
        for call in self.reports.values() if calls is None else calls:
            sessions.setdefault(call.session, []).append(call)
        return [summary_of(own) for own in sessions.values()]

    def node(self, call: str) -> JudgedCall:
        if call not in self.nodes:
            raise ReplayError(
                f"the payload of {call} is not here: a bundle holds it only if it was exported with --full"
            )
        return self.nodes[call]

    def sent(self, calls: Iterable[CallReport] | None = None) -> list[JudgedCall]:
        """The calls that went to a provider, with their payloads. Look-ups in a response cache did not."""
        nodes = self.nodes.values() if calls is None else (self.node(call.id) for call in calls)
        return [node for node in nodes if node.call.outcome.lookup is None]

    def compare(self, call: str, baseline: str | None = None) -> Comparison:
        """A call against its parent, or against any other."""
        entry = self.entries.get(call)
        if entry and entry.comparison and call not in self.nodes and baseline in (None, entry.comparison.before):
            return entry.comparison
        node = self.node(call)
        return compare(self.node(baseline) if baseline else node.parent, node)

    def picture(self, call: str) -> Picture:
        return self.entries[call].picture if call in self.entries else picture(self.node(call))

    def _free_name(self, session: str) -> str:
        names = chain([session], (f"{session}~{number}" for number in count(2)))
        return next(name for name in names if name not in self.sessions)

    def _register(self, report: CallReport) -> None:
        self.reports[report.id] = report
        self.sessions.setdefault(report.session, []).append(report)


def _notes(nodes: Sequence[JudgedCall]) -> list[str]:
    notes = []
    blind = [node for node in nodes if node.usage is None and not node.failure and not node.call.outcome.lookup]
    if blind:
        hints = dict.fromkeys(node.call.dialect.usage_hint if node.call.reply else Dialect.usage_hint for node in blind)
        verb = "reports" if len(blind) == 1 else "report"
        notes.append(
            f"{counted(len(blind), 'call')} {verb} no cached tokens, so the verdict is predicted. {' '.join(hints)}"
        )
    if copies := sum(LOGGED_TWICE in node.report.notes for node in nodes):
        notes.append(f"The log holds {counted(copies, 'call')} twice. A copy adds to what was spent, but is no miss.")
    if unseen := sum(any("REPLAY_KEY" in note for note in node.report.notes) for node in blind):
        notes.append(f"Changes may be unseen in {counted(unseen, 'call')}: set one REPLAY_KEY on every host.")
    # Where some calls have a price, a bill that leaves the others out would mislead.
    billed = any(node.report.cost_usd is not None for node in nodes)
    unknown = (node.report for node in nodes if node.report.lost_usd is None and not node.failure)
    if unpriced := sorted(
        {call.model or "this model" for call in unknown if call.lost_tokens or (billed and call.input_tokens)}
    ):
        notes.append(no_price(unpriced))
    return notes
