"""A diagnosis that travels without its calls: what a bundle holds, and the checks on one from a stranger."""

from collections.abc import Callable, Container, Iterator
from typing import Any

import msgspec
from msgspec import Struct

from replay.diagnosis.comparison import Comparison, Picture
from replay.diagnosis.results import CallReport, Finding, ReleaseSummary, Totals
from replay.ingest.intake import Problem
from replay.store.bundle import BundleFile

_LAST_MOMENT = 2**35


class Extent(Struct, array_like=True):
    """A section of a prompt, without its text."""

    blocks: int
    size: int
    digest: str


class Entry(Struct, tag="call", omit_defaults=True):
    report: CallReport
    picture: Picture
    comparison: Comparison | None = None
    """Against its parent. A call that is only here as another's parent has none."""
    chosen: bool = False
    """The sender asked about this call."""
    sections: dict[str, Extent] = {}
    client: str = ""
    request_ids: list[str] = []


class Overview(Struct, tag="diagnosis"):
    """The figures are for all the calls that the sender chose, and `Finding.calls` names those in the bundle."""

    totals: Totals
    findings: list[Finding]
    releases: list[ReleaseSummary] = []
    notes: list[str] = []


class Bundle(Struct):
    entries: dict[str, Entry]
    """By id, in order of start."""
    overview: Overview | None

    def chosen(self) -> list[CallReport]:
        return [entry.report for entry in self.entries.values() if entry.chosen]

    def rename(self, session_name: Callable[[str], str]) -> None:
        def renamed(call: str) -> str:
            session, _, turn = call.rpartition(":")
            return f"{session_name(session)}:{turn}"

        for entry in self.entries.values():
            report, comparison = entry.report, entry.comparison
            report.id, report.session = renamed(report.id), session_name(report.session)
            report.parent = report.parent and renamed(report.parent)
            if comparison:
                comparison.before, comparison.after = comparison.before and renamed(comparison.before), report.id
        for finding in self.overview.findings if self.overview else ():
            finding.calls, finding.example = list(map(renamed, finding.calls)), renamed(finding.example)
        self.entries = {entry.report.id: entry for entry in self.entries.values()}


def cut_loose(report: CallReport, held: Container[str]) -> None:
    """Every parent that a report names must be in its case."""
    if report.parent is not None and report.parent not in held:
        report.notes = [*report.notes, f"its parent, {report.parent}, is not in the bundle"]
        report.parent = report.relation = None


def read_bundle(file: BundleFile, problems: list[Problem]) -> Bundle:
    """A line that does not hold together is skipped, and named in `problems`."""
    bundle = Bundle({}, None)
    for line, fields in file.records:
        try:
            record = msgspec.convert(fields, Entry | Overview, strict=False)
            _check_figures(msgspec.to_builtins(record))
            if isinstance(record, Overview):
                bundle.overview = record
                continue
            _check_entry(record, bundle)
        except ValueError as error:
            problems.append(Problem(file.source, line, str(error)[:200]))
            continue
        record.report.source, record.report.line = file.source, line
        cut_loose(record.report, bundle.entries)  # A parent comes first, so there is no cycle.
        bundle.entries[record.report.id] = record
    if bundle.overview and not all(_is_supported(finding, bundle) for finding in bundle.overview.findings):
        cause = "its findings name calls that it lacks, so they are worked out from the calls that it has"
        problems.append(Problem(file.source, None, cause, skipped=False))
        bundle.overview = None
    return bundle


def _check_entry(entry: Entry, bundle: Bundle) -> None:
    report, picture = entry.report, entry.picture
    if report.id != f"{report.session}:{report.turn}" or report.turn < 1:
        raise ValueError("the call's id is not its session and its turn")
    if report.id in bundle.entries:
        raise ValueError("the call is in the bundle twice")
    shares = (picture.tools_end, picture.system_end, picture.read, picture.first_change, *picture.markers)
    if not all(0 <= (share or 0) <= 1 for share in shares):
        raise ValueError("a place in its picture is not between 0 and 1")


def _check_figures(record: dict[str, Any]) -> None:
    for name, figure in _figures("", record):
        low = 0 if name.endswith(("_tokens", "_unix_s")) else -(2**53)
        if not low <= figure < (_LAST_MOMENT if name.endswith("_unix_s") else 2**53):
            raise ValueError(f"{name} is out of range")


def _figures(name: str, node: object) -> Iterator[tuple[str, float]]:
    if isinstance(node, (int, float)):
        yield name, node
    elif isinstance(node, (dict, list, tuple)):
        for key, child in node.items() if isinstance(node, dict) else ((name, item) for item in node):
            yield from _figures(key, child)


def _is_supported(finding: Finding, bundle: Bundle) -> bool:
    return finding.example in finding.calls and all(
        name in bundle.entries and any(map(finding.is_about, bundle.entries[name].report.causes))
        for name in finding.calls
    )
