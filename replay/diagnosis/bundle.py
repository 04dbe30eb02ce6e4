"""A diagnosis that travels without its calls: what a bundle holds, and the checks on one from a stranger."""

from collections.abc import Callable, Container, Iterator
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from replay.diagnosis.comparison import Comparison, Picture
from replay.diagnosis.results import CallReport, Finding, ReleaseSummary, Totals
from replay.ingest.intake import Problem
from replay.store.bundle import BundleFile

_LAST_MOMENT = 2**35


class Extent(Struct, frozen=True, array_like=True):
    """A section of a prompt, without its text."""

    blocks: int
    size: int
    digest: str


class BundledCall(Struct, frozen=True, tag="call", omit_defaults=True):
    report: CallReport
    picture: Picture
    comparison: Comparison | None = None
    """Against its parent. A call that is only here as another's parent has none."""
    chosen: bool = False
    """The sender asked about this call."""
    sections: dict[str, Extent] = {}
    client: str = ""
    request_ids: list[str] = []


class Overview(Struct, frozen=True, tag="diagnosis"):
    """The figures are for all the calls that the sender chose, and `Finding.calls` names those in the bundle."""

    totals: Totals
    findings: list[Finding]
    releases: list[ReleaseSummary] = []
    notes: list[str] = []


class Bundle(Struct, frozen=True):
    calls: dict[str, BundledCall]
    """By id, in order of start."""
    overview: Overview | None

    def chosen(self) -> list[CallReport]:
        return [entry.report for entry in self.calls.values() if entry.chosen]

    def renamed(self, session_name: Callable[[str], str]) -> "Bundle":
        def new_id(call: str) -> str:
            session, _, turn = call.rpartition(":")
            return f"{session_name(session)}:{turn}"

        calls = {}
        for name, entry in self.calls.items():
            report, comparison, name = entry.report, entry.comparison, new_id(name)
            parent = report.parent and new_id(report.parent)
            report = replace(report, id=name, session=session_name(report.session), parent=parent)
            comparison = comparison and replace(
                comparison, before=comparison.before and new_id(comparison.before), after=name
            )
            calls[name] = replace(entry, report=report, comparison=comparison)
        sent = self.overview.findings if self.overview else ()
        findings = [replace(each, calls=list(map(new_id, each.calls)), example=new_id(each.example)) for each in sent]
        return Bundle(calls, self.overview and replace(self.overview, findings=findings))


def cut_loose(entry: BundledCall, held: Container[str]) -> BundledCall:
    """A report must name no parent that the bundle lacks."""
    report = entry.report
    if report.parent is None or report.parent in held:
        return entry
    notes = [*report.notes, f"its parent, {report.parent}, is not in the bundle"]
    return replace(entry, report=replace(report, parent=None, relation=None, notes=notes))


def read_bundle(file: BundleFile, problems: list[Problem]) -> Bundle:
    """A line that does not hold together is skipped, and named in `problems`."""
    calls, overview = dict[str, BundledCall](), None
    for line, fields in file.records:
        try:
            record = msgspec.convert(fields, BundledCall | Overview, strict=False)
            _check_figures(msgspec.to_builtins(record))
            if isinstance(record, Overview):
                overview = record
                continue
            _check_entry(record, calls)
        except ValueError as error:
            problems.append(Problem(file.source, line, str(error)[:200]))
            continue
        located = replace(record, report=replace(record.report, source=file.source, line=line))
        calls[record.report.id] = cut_loose(located, calls)  # A parent comes first, so there is no cycle.
    if overview and not all(_is_supported(finding, calls) for finding in overview.findings):
        cause = "its findings name calls that it lacks, so they are worked out from the calls that it has"
        problems.append(Problem(file.source, None, cause, skipped=False))
        overview = None
    return Bundle(calls, overview)


def _check_entry(entry: BundledCall, calls: Container[str]) -> None:
    report, picture = entry.report, entry.picture
    if report.id != f"{report.session}:{report.turn}" or report.turn < 1:
        raise ValueError("the call's id is not its session and its turn")
    if report.id in calls:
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


def _is_supported(finding: Finding, calls: dict[str, BundledCall]) -> bool:
    return finding.example in finding.calls and all(
        name in calls and any(map(finding.is_about, calls[name].report.causes)) for name in finding.calls
    )
