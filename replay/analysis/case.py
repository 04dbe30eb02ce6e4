"""A set of diagnosed calls, and the questions that the CLI, the TUI and reports ask of it."""

from collections.abc import Iterable, Sequence

from replay.analysis.comparison import Comparison, Picture, compare, picture
from replay.analysis.engine import Engine
from replay.analysis.findings import findings_of, summary_of, totals_of
from replay.analysis.node import Node
from replay.analysis.releases import release_summaries
from replay.analysis.results import SCHEMA, CallReport, Diagnosis, SessionSummary
from replay.analysis.retries import in_order
from replay.analysis.wording import counted, listed
from replay.errors import ReplayError
from replay.store.call import Call


class Case:
    def __init__(self, engine: Engine, warnings: Sequence[str] = ()) -> None:
        self.engine = engine
        self.warnings = list(warnings)
        self.reports: dict[str, CallReport] = {}
        """By id, in order of start."""
        self.sessions: dict[str, list[CallReport]] = {}
        self.nodes: dict[str, Node] = {}
        """The calls whose payload is at hand."""

    def add(self, calls: Iterable[Call]) -> list[CallReport]:
        """Diagnose more calls, which started after those already here."""
        nodes = [self.engine.add(call) for call in in_order(calls)]
        for node in nodes:
            self.nodes[node.report.id] = node
            self._register(node.report)
        return [node.report for node in nodes]

    def diagnosis(self, calls: Sequence[CallReport] | None = None) -> Diagnosis:
        calls = list(self.reports.values() if calls is None else calls)
        nodes = [self.nodes[call.id] for call in calls if call.id in self.nodes]
        findings, releases = findings_of(calls, self.reports), release_summaries(nodes)
        return Diagnosis(SCHEMA, totals_of(calls), findings, calls, releases, _notes(nodes), self.warnings)

    def summaries(self, calls: Iterable[CallReport] | None = None) -> list[SessionSummary]:
        sessions: dict[str, list[CallReport]] = {}
        for call in self.reports.values() if calls is None else calls:
            sessions.setdefault(call.session, []).append(call)
        return [summary_of(own) for own in sessions.values()]

    def node(self, call: str) -> Node:
        if call not in self.nodes:
            raise ReplayError(
                f"the payload of {call} is not here: a bundle holds it only if it was exported with --full"
            )
        return self.nodes[call]

    def compare(self, call: str, baseline: str | None = None) -> Comparison:
        """A call against its parent, or against any other."""
        node = self.node(call)
        return compare(self.node(baseline) if baseline else node.parent, node)

    def picture(self, call: str) -> Picture:
        return picture(self.node(call))

    def _register(self, report: CallReport) -> None:
        self.reports[report.id] = report
        self.sessions.setdefault(report.session, []).append(report)


def _notes(nodes: Sequence[Node]) -> list[str]:
    notes = []
    blind = [node for node in nodes if node.usage is None and node.report.verdict != "error"]
    if blind:
        hints = dict.fromkeys(
            node.call.dialect.usage_hint if node.call.reply else "Log each reply with its request." for node in blind
        )
        verb = "reports" if len(blind) == 1 else "report"
        notes.append(
            f"{counted(len(blind), 'call')} {verb} no cached tokens, so the verdict is predicted. {' '.join(hints)}"
        )
    if unpriced := sorted(
        {
            node.report.model or "this model"
            for node in nodes
            if node.report.lost_usd is None and node.report.lost_tokens
        }
    ):
        notes.append(f"No price is known for {listed(unpriced)}; set one under [tool.replay.prices].")
    return notes
